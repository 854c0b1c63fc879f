"""Following a growing JSON Lines file through half-written lines, rotation and truncation."""

import gzip
import hashlib
import io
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
from typing import BinaryIO, NamedTuple, Self, Unpack

import msgpack
from attrs import frozen

from saol_es.inputs.dialect import Dialect
from saol_es.inputs.formats.lines import BLOCK_BYTES, Lines
from saol_es.inputs.formats.records import RecordParser
from saol_es.inputs.reading import convert_separately
from saol_es.inputs.request import Reading, Request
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


@frozen
class _Window:
    """What a file holds around a position."""

    position: _Position
    head: bytes
    before: bytes
    after: bytes

    @classmethod
    def read(cls, file: BinaryIO, position: _Position, size: int) -> Self | None:
        """None if the file no longer has what was read from it."""
        behind = min(position.offset, _WITNESS_BYTES)
        # One read, so that the new bytes cannot come from a file truncated after the check.
        file.seek(position.offset - behind)
        data = file.read(behind + size)
        file.seek(0)
        head = file.read(_WITNESS_BYTES)
        window = cls(
            position._replace(inode=os.fstat(file.fileno()).st_ino), head, data[:behind], data[behind:]
        )
        return window if not position.offset or window.advanced(0).witness == position.witness else None

    def advanced(self, size: int, lines: int = 0) -> _Position:
        """The position after some more bytes, which hold so many more lines."""
        taken = memoryview(self.after)[:size]
        offset = self.position.offset + len(taken)
        recent = (self.before + taken[-_WITNESS_BYTES:])[-_WITNESS_BYTES:]
        witness = hashlib.sha256(self.head[:offset] + recent).digest()
        is_skipping = taken[-1] != ord("\n") if taken else self.position.is_skipping
        return _Position(self.position.inode, offset, self.position.lines_read + lines, witness, is_skipping)


def tail(
    path: str | os.PathLike[str],
    cursor: bytes | None,
    *,
    stop: threading.Event,
    until_idle: bool = False,
    **reading: Unpack[Reading],
) -> Iterator[tuple[Rows, bytes]]:
    """Yield the records after a cursor, each batch with its own cursor, until told to stop."""
    request = Request(source=os.fspath(path), is_feed=True, **reading)
    parser, start = RecordParser(request), _Position(*msgpack.unpackb(cursor) if cursor else ())
    try:
        _require_followable(Path(path), request.dialect)
        for window, lines in _follow(Path(path), start, stop, until_idle=until_idle):
            for cells, done in parser.parse(lines):
                position = window.advanced(int(lines.bounds[done]), done)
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
) -> Iterator[tuple[_Window, Lines]]:
    file: BinaryIO | None = None
    try:
        while not stop.is_set():
            if file is None:
                file, position = _reopen(path, position)
            if file is not None:
                # Look before reading, so that the old file is read to its end after the writer left it.
                successor = _successor(path, file)
                window = _Window.read(file, position, BLOCK_BYTES)
                if window is None:
                    file.close()
                    file = None
                    continue
                if position.is_skipping and window.after:
                    position = window.advanced(window.after.find(b"\n") + 1 or len(window.after))
                    continue
                lines = _whole_lines(window, is_final=successor is not None)
                # A file that is still empty is marked, so that it is found again if it is filled and rotated.
                if lines or not (successor or position.inode):
                    yield window, lines
                    position = window.advanced(int(lines.bounds[-1]), len(lines))
                    continue
                if successor is not None:
                    was_replaced = not os.fstat(file.fileno()).st_nlink
                    file.close()
                    file = _open(successor)
                    # rsync and editors replace a file with a longer copy of it.
                    if not (was_replaced and file and _Window.read(file, position, 0)):
                        position = _Position()
                    continue
            if until_idle:
                if file is None and not position.inode:
                    warnings.warn(f"{path} does not exist, so nothing was read.", stacklevel=1)
                return
            stop.wait(_POLL_SECONDS)
    finally:
        if file is not None:
            file.close()


def _whole_lines(window: _Window, *, is_final: bool) -> Lines:
    """The ended lines. An unended one counts once it is past the limit, or will never be ended."""
    data = window.after
    if data and b"\n" not in data and (is_final or len(data) > MAX_LINE_BYTES):
        data += b"\n"
    return Lines.split(data, window.position.lines_read + 1)


class _Unzipped(io.FileIO):
    """A compressed rotation, which has its own inode but reads and seeks as its text."""

    def __init__(self, path: Path) -> None:
        self._text = tempfile.TemporaryFile()  # noqa: SIM115
        super().__init__(path)
        try:
            with gzip.open(path) as zipped:
                shutil.copyfileobj(zipped, self._text)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.close()
            raise InputError(f"{path} is cut off or damaged: {error}. Mend it, or move it away.") from None

    def read(self, size: int | None = -1) -> bytes:
        return self._text.read(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._text.seek(offset, whence)

    def close(self) -> None:
        self._text.close()
        super().close()


def _open(path: Path) -> BinaryIO | None:
    with suppress(FileNotFoundError):
        if path.suffix == ".gz":
            return _Unzipped(path)
        # A buffer would keep showing bytes that the file has lost.
        return path.open("rb", buffering=0)
    return None


def _reopen(path: Path, position: _Position) -> tuple[BinaryIO | None, _Position]:
    """Open the file that holds a position, under whichever name it now has, or else start afresh."""
    if not position.inode:
        return _open(path), position
    relatives = _relatives(path, position.inode)

    def rank(name: Path) -> tuple[int, ...]:
        """The same inode, the followed name, the fullest plain copy, and then the newest compressed one."""
        status, is_zipped = relatives[name], name.suffix == ".gz"
        merit = status.st_mtime_ns if is_zipped else status.st_size
        return is_zipped, status.st_ino != position.inode, name != path, -merit

    for candidate in sorted(relatives, key=rank):
        if (file := _open(candidate)) is not None:
            if _Window.read(file, position, 0):
                return file, position
            file.close()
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


def _successor(path: Path, file: BinaryIO) -> Path | None:
    """The file to read after this one, once the writer has moved on."""
    current = os.fstat(file.fileno())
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
