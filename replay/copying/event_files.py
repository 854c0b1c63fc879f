"""Reading a file from `saol export --events` into a log, which then has the same head."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from attrs import asdict, frozen

from saol_es.display import Displayed
from saol_es.history import Era, History, Tip, reading
from saol_es.history.eras import record_change, record_creation
from saol_es.ledger import Ledger
from saol_es.model.errors import ConflictError, InputError
from saol_es.model.settings import Settings
from saol_es.reducer import init
from saol_es.replay.copying.event_copying import copy_blocks, require_same_past
from saol_es.replay.copying.event_reading import EventFile, FileBlock
from saol_es.replay.exclusive import exclusive_store
from saol_es.replay.verify.due import DueCheck
from saol_es.storage import Location
from saol_es.storage.sealed import ERAS, LEAST_SIZE, SETTINGS, TIMEZONE, pack_note
from saol_es.storage.store import Change, Store


@frozen(kw_only=True)
class Import(Displayed):
    """What `import_events` did.

    Attributes:
        events: How many the file holds.
        added: How many of them the log did not hold yet.
        head: The log's head.
        same_head: Whether that is the file's, as it is unless the log holds more.

    >>> with saol_es.open("first.saol") as ledger:
    ...     _ = ledger.decide({"a": 1.0})
    >>> _ = saol_es.export("first.saol", "events.jsonl", events=True)
    >>> done = saol_es.import_events("first.saol", "events.jsonl")
    >>> done.events, done.added
    (1, 0)
    """

    events: int
    added: int
    head: str
    same_head: bool


def import_events(
    log: Location | Ledger, source: Location, *, on_progress: Callable[[float], object] | None = None
) -> Import:
    """Add the events that a log lacks, with their commit times. Every decision is made again, and must agree.

    The whole file is checked first. The log gets the file's settings, and no newer ones.

    Args:
        log: A path, a URL or an open ledger. The log is made if there is none.
        source: A file from `export(..., events=True)`, or "-".
        on_progress: Told the share that is done.

    >>> with saol_es.open("first.saol") as ledger:
    ...     _ = ledger.decide({"a": 1.0})
    >>> _ = saol_es.export("first.saol", "events.jsonl", events=True)
    >>> saol_es.import_events("second.saol", "events.jsonl").same_head
    True
    """
    with _seekable(source) as opened:
        file, passed = EventFile(opened, os.fspath(source)), 0

        def blocks() -> Iterator[FileBlock]:
            nonlocal passed
            for block in file.blocks():
                yield block
                passed += len(block.events)
                if on_progress:
                    on_progress(min(1.0, passed / max(1, 2 * file.events)))

        for era in file.eras:
            init(era.settings)  # A missing plugin is refused before the log exists.
        _check(log, file, blocks())
        with exclusive_store(log) as store:
            _adopt_settings(store, file)
            added = copy_blocks(store, blocks(), file.name)
            history = History(store)
            if added:
                size = sum(tip.events for tip in history.tips().values()), len(history.tips())
                store.commit(Change(notes={LEAST_SIZE: pack_note(LEAST_SIZE, size)}))
            return Import(
                events=file.events, added=added, head=history.head(), same_head=history.head() == file.head
            )


def _check(log: Location | Ledger, file: EventFile, blocks: Iterator[FileBlock]) -> None:
    """Read the whole file, and compare it with what the log holds, if there is one."""
    with ExitStack() as opened:
        history = None
        with suppress(InputError):  # There is no log yet, or opening it for writing will say why.
            history = opened.enter_context(reading(log))
        if history and history.tips():
            _require_same_settings(history, file.eras)
        due = DueCheck(file.notes.get(TIMEZONE))
        for block in blocks:
            header = block.header
            due.add(file.eras[header.era].settings, header.stream, block.events.records)
            if history:
                require_same_past(history, history.tips().get(header.stream, Tip()), block, file.name)
        due.finish()


def _require_same_settings(history: History, eras: tuple[Era, ...]) -> None:
    for ours, theirs in zip(history.eras, eras, strict=False):
        if ours.hash != theirs.hash:
            require_equal(ours.settings, theirs.settings)
            raise ConflictError("the log has had other changes of settings than the file. Name a new log.")
    for era in eras[len(history.eras) :]:
        if any(era.starts.get(name, (0, 0))[0] < cut.events for name, cut in history.pruned.items()):
            raise ConflictError(
                f"the file changes the settings, and its new rule learned from events that {history.name} "
                "has pruned. Nothing was written. Name a new log."
            )


def require_equal(ours: Settings, theirs: Settings) -> None:
    for name, value in asdict(ours).items():
        if value != getattr(theirs, name):
            raise ConflictError(f"the log has {name} {value}, not {getattr(theirs, name)}. Name a new log.")


def _adopt_settings(store: Store, file: EventFile) -> None:
    """Give the store the file's eras, and the notes that it lacks. With no events, it takes any."""
    change, known = Change(), file.eras[:1]
    if store.note(*SETTINGS) is None and not store.streams():
        record_creation(change, known[0].settings)
    elif (history := History(store)).era.number or history.tips():
        _require_same_settings(history, file.eras)
        change.expected_notes[ERAS], known = history.packed_note(ERAS), history.eras
    elif history.origin != known[0].hash:
        record_change(history, change, known[0].settings)
    if later := file.eras[len(known) :]:
        change.notes[ERAS] = pack_note(ERAS, [era.as_stored() for era in (*known[1:], *later)])
        change.format = 2
    notes = {name: value for name, value in file.notes.items() if not store.note(*name)}
    change.notes |= {name: pack_note(name, value) for name, value in notes.items()}
    if change.notes:
        store.commit(change)


@contextmanager
def _seekable(source: Location) -> Iterator[IO[bytes]]:
    is_piped = os.fspath(source) == "-"
    if not is_piped and (Path(source).is_dir() or not Path(source).exists()):
        raise InputError(f"there is no file at {source}.")
    with nullcontext(sys.stdin.buffer) if is_piped else Path(source).open("rb") as file:
        if not is_piped and file.seekable():
            yield file
            return
        with TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy
