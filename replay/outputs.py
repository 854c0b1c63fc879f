"""The one way that a result reaches a file: whole or not at all, and never over a file of another kind."""

import json
import os
import re
import secrets
import signal
import sys
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from operator import and_
from pathlib import Path
from typing import BinaryIO

from saol_es.model.errors import InputError
from saol_es.storage import Location, is_server

STANDARD_OUTPUT = "-"

_LOG_ENDINGS = (".saol", "-wal", "-shm", ".lock")
_LOG, _EXPORT, _DECISIONS, _EVENTS = "a log", "an export", "a file of decisions", "an export of events"
# How each kind of file starts.
_OPENINGS = {
    _LOG: rb"SQLite format 3\0",
    _EVENTS: rb'\{"saol_events":',
    "a checkpoint": rb'\{\s*"saol_checkpoint":',
    # The second mark is that of release 1.0's reports.
    "a report": rb'<!doctype html>.{0,999}content="(saol-es|default-src .none.; script-src .unsafe-inline)',
}
_LONGEST_FIRST_LINE = 8 << 20


@contextmanager
def opened(out: Location, inputs: Sequence[Location], mode: str = "replace") -> Iterator[BinaryIO]:
    """Open OUT, which may be none of the inputs. A file that is there must be of the kind that is written.

    It is as private as the inputs. In the mode "replace" it is renamed into place once it is whole.
    The modes "wb" and "ab" are for decisions, which are written at once.
    """
    if os.fspath(out) == STANDARD_OUTPUT:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = Path(out)
    _refuse_mistakes(path, inputs)
    is_device = path.exists() and not path.is_file()
    if is_device or mode != "replace":
        _require_replaceable(path, _DECISIONS)
        if not is_device:
            keep_private(path, inputs)
        with path.open("ab") if mode == "ab" else path.open("wb") as file:
            yield file
        return
    _require_replaceable(path)
    try:
        with draft_of(target := path.resolve()) as draft:
            keep_private(draft, inputs, replacing=target)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                _require_replaceable(path, _kind_of(draft) or "this output")
            draft.replace(target)
            sync_folder(target.parent)
    except OSError as error:
        raise InputError(
            f"{out} could not be written: {error.strerror or error}. It is as it was."
        ) from error


def keep_private(path: Path, sources: Sequence[Location], replacing: Path | None = None) -> None:
    """Make the file if need be, and close it to whoever cannot read the sources of what it will hold.

    A database has no mode to follow, so a file made from one is its owner's alone. A file that is
    `replacing` another is no more open than that was.
    """
    files = [Path(source).stat() for source in sources if not is_server(source) and Path(source).is_file()]
    allowed = 0o600 | reduce(
        and_, (file.st_mode for file in files), 0 if any(map(is_server, sources)) else 0o666
    )
    earlier = replacing.stat().st_mode | 0o600 if replacing and replacing.exists() else None
    if not path.exists():
        path.touch(allowed & (earlier or 0o666), exist_ok=False)
    made = path.stat()
    # To a source that belongs to another group, this file's group counts among "others".
    if any(file.st_gid != made.st_gid for file in files):
        allowed &= 0o606 | (allowed & 0o006) << 3
    if (mode := (earlier or made.st_mode) & allowed) != made.st_mode & 0o777:
        path.chmod(mode)


def _refuse_mistakes(path: Path, inputs: Sequence[Location]) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file in it.")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be made, because its folder does not exist.")
    # This comes before any look inside, since closing a second handle on a log would drop SQLite's locks.
    if path.exists() and any(Path(other).exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is being read, so it cannot be written over. Choose another name.")
    if path.name.endswith(_LOG_ENDINGS) or Path(f"{path.resolve()}-wal").exists() or _kind_of(path) == _LOG:
        raise InputError(
            f"{path} looks like a log or a part of one, and was left alone. Choose another name."
        )


def _require_replaceable(path: Path, kind: str | None = None) -> None:
    """Until the `kind` that is written is known, any of this product's outputs passes."""
    if not path.is_file() or not path.stat().st_size:
        return
    found = _kind_of(path)
    if found is None or kind not in (None, found):
        what = f"{found}, not {kind}" if found else "not an earlier output of this kind"
        raise InputError(f"{path} is {what}, and was left alone. Choose another name, or remove it first.")


def _kind_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(2048)
    for kind, opening in _OPENINGS.items():
        if re.match(opening, start, re.DOTALL):
            return kind
    try:
        names = _column_names(path, start)
    except (ValueError, KeyError, RecursionError, OSError, zipfile.BadZipFile):
        return None
    if names[:3] == ["stream", "kind", "round"] and "head" in names:
        return _EVENTS
    if names[:3] == ["stream", "round", "id"] and {"loss", "origin"} <= set(names):
        return _DECISIONS if "weights" in names else _EXPORT
    return None


def _column_names(path: Path, start: bytes) -> list[str]:
    if start.startswith(b"PAR1"):
        import pyarrow.parquet as pq

        return list(pq.read_schema(path).names)
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as book:
            shared = "xl/sharedStrings.xml"
            with book.open(shared if shared in book.namelist() else "xl/worksheets/sheet1.xml") as texts:
                return re.findall(r"<t\b[^>]*>([^<]*)</t>", texts.read(1 << 16).decode(errors="replace"))
    with path.open("rb") as file:
        line = file.readline(_LONGEST_FIRST_LINE).decode("utf-8-sig")
    return list(json.loads(line)) if line.startswith("{") else line.strip().replace('"', "").split(",")


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A hidden name beside the path. What is under it at the end, or at a SIGTERM, is removed."""
    draft = path.with_name(f".{path.name[:64]}.{secrets.token_hex(4)}.partial")

    def remove() -> None:
        for ending in ("", "-wal", "-shm", ".lock"):  # A draft of a log has companions.
            with suppress(OSError):
                Path(f"{draft}{ending}").unlink()

    def remove_and_end(number: int, frame: object) -> None:
        remove()
        signal.signal(number, earlier)
        signal.raise_signal(number)

    # A handler of the program's own decides for itself whether the work goes on.
    earlier = signal.getsignal(signal.SIGTERM)
    would_end = earlier == signal.SIG_DFL or getattr(earlier, "__module__", None) == __name__
    is_guarded = would_end and threading.current_thread() is threading.main_thread()
    if is_guarded:
        signal.signal(signal.SIGTERM, remove_and_end)
    try:
        yield draft
    finally:
        remove()
        if is_guarded and signal.getsignal(signal.SIGTERM) is remove_and_end:
            signal.signal(signal.SIGTERM, earlier)


def sync_folder(folder: Path) -> None:
    """Make a renaming in the folder durable."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
