"""Following a growing JSON Lines file through half-written lines, rotation and truncation."""

import gzip
import hashlib
import os
import re
import shutil
import tempfile
import threading
import warnings
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import msgpack

from saol_es.inputs.dialect import Dialect
from saol_es.inputs.formats.lines import BLOCK_BYTES, Lines
from saol_es.inputs.formats.records import RecordParser
from saol_es.inputs.reading import convert_separately
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_LINE_BYTES

_POLL_SECONDS = 0.05
_WITNESS_BYTES = 4_096
_NOT_FOLLOWED = (".csv", ".tsv", ".parquet", ".gz")


class _Position(NamedTuple):
    """A place in a file, which is recognised by its content since inodes are reused and files rewritten."""

    inode: int = 0
    offset: int = 0
    lines_read: int = 0
    # A hash of the file's first bytes and of those before the offset.
    witness: bytes = b""
    # Whether the offset is within an over-long line, which has been rejected already.
    is_skipping: bool = False


class _File:
    """One open file of the feed, and what it held when last looked at. A compressed one reads as its text."""

    def __init__(self, path: Path) -> None:
        # A buffer would keep showing bytes that the file has lost.
        self._stored = path.open("rb", buffering=0)
        self._text: IO[bytes] = tempfile.TemporaryFile() if path.suffix == ".gz" else self._stored  # noqa: SIM115
        try:
            if self._text is not self._stored:
                shutil.copyfileobj(gzip.GzipFile(fileobj=self._stored), self._text)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.close()
            raise InputError(f"{path} is cut off or damaged: {error}. Mend it, or move it away.") from None

    def status(self) -> os.stat_result:
        return os.fstat(self._stored.fileno())

    def look(self, position: _Position, size: int = 0) -> bool:
        """Read so many bytes past the position, and say whether the file still has what was taken from it."""
        self._position, behind = (
            position._replace(inode=self.status().st_ino),
            min(position.offset, _WITNESS_BYTES),
        )
        # One read, so that the new bytes cannot come from a file truncated after the check.
        self._text.seek(position.offset - behind)
        data = self._text.read(behind + size)
        self._text.seek(0)
        self._head, self._behind, self.ahead = self._text.read(_WITNESS_BYTES), data[:behind], data[behind:]
        return not position.offset or self.after(0).witness == position.witness

    def after(self, size: int, lines: int = 0) -> _Position:
        """The position after some of the bytes ahead, which hold so many lines."""
        start, taken = self._position, memoryview(self.ahead)[:size]
        offset = start.offset + len(taken)
        recent = (self._behind + taken[-_WITNESS_BYTES:])[-_WITNESS_BYTES:]
        witness = hashlib.sha256(self._head[:offset] + recent).digest()
        is_skipping = taken[-1] != ord("\n") if taken else start.is_skipping
        return _Position(start.inode, offset, start.lines_read + lines, witness, is_skipping)

    def close(self) -> None:
        self._text.close()
        self._stored.close()


def tail(
    path: str | os.PathLike[str],
    cursor: bytes | None,
    request: Request,
    *,
    stop: threading.Event,
    until_idle: bool = False,
) -> Iterator[tuple[Rows, bytes]]:
    """Yield the records after a cursor, each batch with its own cursor, until told to stop."""
    parser, start = RecordParser(request), _Position(*msgpack.unpackb(cursor) if cursor else ())
    try:
        _require_followable(Path(path), request.dialect)
        for file, lines in _follow(Path(path), start, stop, until_idle=until_idle):
            for cells, done in parser.parse(lines):
                position = file.after(int(lines.bounds[done]), done)
                yield convert_separately(cells, request), msgpack.packb(position)
    except OSError as error:
        raise InputError(f"{request.source} cannot be read: {error.strerror or error}.") from None


def _require_followable(path: Path, dialect: Dialect) -> None:
    is_json = dialect.format == "jsonl" or not (dialect.format or path.suffix.lower() in _NOT_FOLLOWED)
    has_wide_line_feeds = b"\0" in "\n".encode(dialect.codec)
    if not is_json or has_wide_line_feeds or (path.exists() and not path.is_file()):
        raise InputError(
            f"{path} cannot be followed: only a plain JSON Lines file can, in UTF-8 or a one-byte "
            "encoding. Use `saol ingest` for other files and for pipes."
        )


def _follow(
    path: Path, position: _Position, stop: threading.Event, *, until_idle: bool
) -> Iterator[tuple[_File, Lines]]:
    file: _File | None = None
    try:
        while not stop.is_set():
            if file is None:
                file, position = _reopen(path, position)
            # Asked before reading, so that the old file is read to its end after the writer left it.
            successor = _successor(path, file.status()) if file else None
            if file and not file.look(position, BLOCK_BYTES):
                file.close()
                file = None
                continue
            if file and position.is_skipping and file.ahead:
                position = file.after(file.ahead.find(b"\n") + 1 or len(file.ahead))
                continue
            lines = _whole_lines(file.ahead if file else b"", position, is_final=successor is not None)
            # A file that is still empty is marked, so that it is found again if it is filled and rotated.
            if file and (lines or not (successor or position.inode)):
                yield file, lines
                position = file.after(int(lines.bounds[-1]), len(lines))
            elif file and successor:
                was_replaced = not file.status().st_nlink
                file.close()
                file = _open(successor)
                # rsync and editors replace a file with a longer copy of it.
                position = position if was_replaced and file and file.look(position) else _Position()
            elif until_idle or stop.wait(_POLL_SECONDS):
                break
        if until_idle and not (position.inode or path.exists()):
            warnings.warn(f"{path} does not exist, so nothing was read.", stacklevel=1)
    finally:
        if file:
            file.close()


def _whole_lines(data: bytes, position: _Position, *, is_final: bool) -> Lines:
    """The ended lines. An unended one counts once it is past the limit, or will never be ended."""
    if data and b"\n" not in data and (is_final or len(data) > MAX_LINE_BYTES):
        data += b"\n"
    return Lines.split(data, position.lines_read + 1)


def _open(path: Path) -> _File | None:
    try:
        return _File(path)
    except FileNotFoundError:
        return None


def _reopen(path: Path, position: _Position) -> tuple[_File | None, _Position]:
    """Open the file that holds a position, under whichever name it now has, or else start afresh."""
    if not position.inode:
        return _open(path), position
    relatives = _relatives(path, position.inode)

    def rank(name: Path) -> tuple[int, ...]:
        """The same inode, the followed name, the fullest plain copy, and then the newest compressed one."""
        status, is_zipped = relatives[name], name.suffix == ".gz"
        merit = status.st_mtime_ns if is_zipped else status.st_size
        return is_zipped, status.st_ino != position.inode, name != path, -merit

    for found in filter(None, map(_open, sorted(relatives, key=rank))):
        if found.look(position):
            return found, position
        found.close()
    file = _open(path)
    if file is None:
        return None, position
    warnings.warn(
        f"{path} was truncated or replaced after line {position.lines_read}, and no rotated copy "
        "beside it holds that line. It is being read from its start.",
        stacklevel=1,
    )
    return file, _Position()


def _relatives(path: Path, inode: int) -> dict[Path, os.stat_result]:
    """The file itself, and those beside it that have the inode or are named as its rotated copies are.

    No other is opened: closing a handle on the log's own files would drop SQLite's locks.
    """
    stamp = r"[-._](\d[-._\dT]*|old|bak)"
    rotated = re.compile(
        rf"{re.escape(path.name)}({stamp}(\.gz)?)?|{re.escape(path.stem)}{stamp}{re.escape(path.suffix)}(\.gz)?"
    )
    found = {}
    for sibling in path.parent.glob("*"):
        with suppress(FileNotFoundError):
            status = sibling.stat()
            is_renamed = status.st_ino == inode and not sibling.name.endswith(("-wal", "-shm", "lock"))
            if (rotated.fullmatch(sibling.name) or is_renamed) and sibling.is_file():
                found[sibling] = status
    # While a rotation is being compressed, it is there in both forms.
    return {name: found[name] for name in found if name.suffix != ".gz" or name.with_suffix("") not in found}


def _successor(path: Path, current: os.stat_result) -> Path | None:
    """The file to read after the current one, once the writer has moved on."""
    try:
        newest = path.stat()
    except FileNotFoundError:
        return None
    if os.path.samestat(current, newest):
        return None
    # A writer keeps to the old file until it has written to the new.
    live = path if newest.st_size else None
    # There may have been several rotations. Their names differ from this file's only in the digits.
    relatives = _relatives(path, current.st_ino)
    own = next((name for name, status in relatives.items() if os.path.samestat(status, current)), None)
    if own is None:
        return live
    shapes = {name: re.sub(r"\d+", "0", name.name.removesuffix(".gz")) for name in relatives}
    series = [name for name in relatives if name != path and shapes[name] == shapes[own]]
    series.sort(key=lambda name: (relatives[name].st_mtime_ns, _age_order(name, path)))
    return [*series, live][series.index(own) + 1] if own in series else live


def _age_order(rotated: Path, path: Path) -> int:
    """Oldest first, among files written in one tick of the clock: counters fall, and dates rise."""
    digits = re.sub(r"\D", "", rotated.name.removeprefix(path.stem))
    return int(digits or 0) * (1 if len(digits) >= 6 else -1)
