"""The one way that a result reaches a file: whole or not at all, and never over a file of another kind."""

import json
import os
import re
import shutil
import signal
import sys
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, reduce
from operator import and_
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from saol_es.model.errors import InputError
from saol_es.storage import Location, is_server

STANDARD_OUTPUT = "-"

_LOG_ENDINGS = (".saol", "-wal", "-shm", ".lock")
_LOG, _DECISIONS, _FOREIGN = "a log", "a file of decisions", "no earlier output"
# How each kind of file starts, without its quotes. A table starts with the names of its columns.
_OPENINGS = {
    _LOG: r"SQLite format 3\0",
    _DECISIONS: r"stream,round,id,(.*,)?loss,(.*,)?origin,(.*,)?weights\b",
    "an export": r"stream,round,id,(.*,)?loss,(.*,)?origin\b",
    "an export of events": r"\{saol_events:|stream,kind,round,.*,head\b",
    "a checkpoint": r"\{\s*saol_checkpoint:",
    # The second mark is that of release 1.0's reports.
    "a report": r"(?s)<!doctype html>.{0,999}content=(saol-es|default-src .none.; script-src .unsafe-inline)",
}
_LONGEST_FIRST_LINE = 8 << 20


@contextmanager
def opened(out: Location, inputs: Sequence[Location], mode: str = "replace") -> Iterator[BinaryIO]:
    """Open OUT, which may be none of the inputs. A file that is there must be of the kind that is written.

    It is as private as the inputs. In the mode "replace" it is renamed into place once it is whole.
    The modes "wb" and "ab" are for decisions, which are written at once.
    """
    path = Path(out)
    if os.fspath(out) == STANDARD_OUTPUT:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    _refuse_mistakes(path, inputs)
    is_device = path.exists() and not path.is_file()
    _require_replaceable(path, None if mode == "replace" else _DECISIONS)
    if is_device or mode != "replace":
        if not is_device:
            _keep_private(path, inputs)
        with path.open("ab") if mode == "ab" else path.open("wb") as file:
            yield file
        return
    try:
        with drafted(path.resolve(), inputs) as draft, draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if path.exists():
                _require_replaceable(path, _kind_of(draft) or _FOREIGN)
    except OSError as error:
        raise InputError(
            f"{out} could not be written: {error.strerror or error}. It is as it was."
        ) from error


@contextmanager
def drafted(path: Path, sources: Sequence[Location]) -> Iterator[Path]:
    """An empty file, as private as the `sources`, that takes the place of the path if all goes well.

    It lies in a hidden folder beside the path, which is removed at the end, or at a SIGTERM.
    """
    with TemporaryDirectory(".partial", f".{path.name[:64]}.", path.parent) as folder, ExitStack() as cleanup:
        # A handler of the program's own decides for itself whether the work goes on.
        would_end = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        if would_end and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, partial(_remove_and_end, folder))
            cleanup.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        draft = Path(folder, "draft.partial")
        _keep_private(draft, sources, replacing=path)
        yield draft
        draft.replace(path)
        if os.name == "posix":  # A renaming is durable once its folder is.
            parent = os.open(path.parent, os.O_RDONLY)
            cleanup.callback(os.close, parent)
            os.fsync(parent)


def _remove_and_end(folder: str, number: int, frame: object) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _keep_private(path: Path, sources: Sequence[Location], replacing: Path | None = None) -> None:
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
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path} is a folder, or lies in one that does not exist. Name a file in a folder.")
    # This comes before any look inside, since closing a second handle on a log would drop SQLite's locks.
    is_input = path.exists() and any(Path(other).exists() and path.samefile(other) for other in inputs)
    if is_input or path.name.endswith(_LOG_ENDINGS) or Path(f"{path.resolve()}-wal").exists():
        raise InputError(
            f"{path} is being read, or looks like a part of a log, and was left alone. Choose another name."
        )


def _require_replaceable(path: Path, kind: str | None) -> None:
    """Until the `kind` that is written is known, any of this product's outputs passes."""
    found = _kind_of(path)
    if found in (_LOG, _FOREIGN) or (kind and found and found != kind):
        raise InputError(
            f"{path} is {found}, and was left alone: an output replaces only one of its own kind. "
            "Choose another name."
        )


def _kind_of(path: Path) -> str | None:
    """None where there is nothing to lose."""
    if not (path.is_file() and path.stat().st_size):
        return None
    with suppress(ValueError, KeyError, RecursionError, OSError, zipfile.BadZipFile):
        opening = _opening_of(path).replace('"', "")
        return next((kind for kind, pattern in _OPENINGS.items() if re.match(pattern, opening)), _FOREIGN)
    return _FOREIGN


def _opening_of(path: Path) -> str:
    with path.open("rb") as file:
        line = file.readline(_LONGEST_FIRST_LINE)
        start = line + file.read(2048)
    if line.startswith(b"PAR1"):
        import pyarrow.parquet as pq

        return ",".join(pq.read_schema(path).names)
    if line.startswith(b"PK"):
        with zipfile.ZipFile(path) as book:
            shared = "xl/sharedStrings.xml"
            with book.open(shared if shared in book.namelist() else "xl/worksheets/sheet1.xml") as texts:
                start = b",".join(re.findall(rb"<t\b[^>]*>([^<]*)<", texts.read(1 << 16)))
    is_json_row = line.startswith(b'{"stream"')
    return ",".join(json.loads(line)) if is_json_row else start.decode("utf-8-sig", "replace")
