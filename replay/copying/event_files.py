"""Reading a file from `saol export --events` into a log, which then has the same head."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import chain, groupby, pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from attrs import asdict, evolve, frozen

from saol_es.display import Displayed
from saol_es.history import Era, History, StreamHistory, Tip, reading, stream_prefix
from saol_es.history.catalog import record_names
from saol_es.history.cursor import Cursor
from saol_es.history.kept import PrunedStart, states_in
from saol_es.history.net_sums import pack_net_sums
from saol_es.history.snapshots import bytes_between_snapshots, pack_snapshot
from saol_es.ledger import Ledger
from saol_es.model.errors import ConflictError, DamagedLogError, InputError
from saol_es.model.events import Ints
from saol_es.model.settings import Settings
from saol_es.reducer import State, init
from saol_es.replay.copying.copier import Copier, adopt_settings, exclusive_store, log_in
from saol_es.replay.copying.event_reading import EventFile, FileBlock
from saol_es.replay.verify.due import check_due
from saol_es.replay.verify.texts import UsedTexts
from saol_es.storage import Location
from saol_es.storage.codec import Block, unpack_commits
from saol_es.storage.sealed import BEGUN, COUNTS, LEAST_SIZE, TIMEZONE, pack_note
from saol_es.storage.store import Change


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
            for read in file.blocks():
                yield read
                passed += len(read.block.events) if read.block else 0
                if on_progress:
                    on_progress(min(1.0, passed / max(1, 2 * file.events)))

        for era in file.eras:
            init(era.settings)  # A missing plugin is refused before the log exists.
        _check(log, file, blocks())
        with exclusive_store(log, sources=[source]) as store:
            _require_same_settings(held := log_in(store), file.eras)
            notes = {
                name: pack_note(name, value) for name, value in file.notes.items() if not store.note(*name)
            }
            copier = adopt_settings(store, held, file.eras, notes)
            streams = groupby(blocks(), lambda read: read.stream)
            added = sum(_add_stream(copier, name, its_blocks, file.name) for name, its_blocks in streams)
            copier.commit()
            history = History(store)
            if added:
                size = sum(tip.events for tip in history.tips().values()), len(history.tips())
                marks = {LEAST_SIZE: size} | ({BEGUN: True} if file.was_shared else {})
                store.commit(Change(notes={name: pack_note(name, mark) for name, mark in marks.items()}))
            return Import(
                events=file.events, added=added, head=history.head(), same_head=history.head() == file.head
            )


def _check(log: Location | Ledger, file: EventFile, blocks: Iterator[FileBlock]) -> None:
    """Read the whole file, and compare it with what the log holds, if there is one."""
    with ExitStack() as opened:
        history = None
        with suppress(InputError):  # There is no log yet, or opening it for writing will say why.
            history = opened.enter_context(reading(log))
        _require_same_settings(history, file.eras)
        for stream, reads in groupby(blocks, lambda read: read.stream):
            names, used = dict[float, str](), UsedTexts()
            for read in reads:
                names.update(read.preface.names)
                if block := read.block:
                    settings = file.eras[block.header.era].settings
                    check_due(settings, file.notes.get(TIMEZONE), block.header, block.events.records)
                    used.add(settings.layout, block.events)
                if history:
                    _require_same_past(history.stream_at(stream), read, file.name)
            used.require_named(stream, names)


def _require_same_past(held: StreamHistory, read: FileBlock, source: str) -> None:
    """Refuse a block that contradicts the log's stream, or that leaves a gap after it."""
    block, place, log = read.block, stream_prefix(held.name), held.blocks.log
    start = read.start.tip if read.start else Tip()
    before, head, end = (
        (block.header.events_before, block.header.previous, block.tip)
        if block
        else (start.events, start.head, start)
    )
    if 0 < held.size < start.events:
        raise ConflictError(
            f"{place}{source} is pruned up to event {before:,}, but {log.name} ends at event {held.size:,}. "
            "Nothing was written. Import the archive's events first, or name a new log."
        )
    if end.events > held.size and (end.block < held.blocks.first or held.name in log.erased):
        raise ConflictError(
            f"{place}{source} goes on from events that {log.name} has pruned or erased to their end. "
            "Nothing was written. Name a new log."
        )
    if (shared := min(held.size, end.events)) >= max(1, before, held.pruned.events):
        head = block.head_after(shared - before) if block and shared > before else head
        if head != held.head_after(shared):
            raise ConflictError(
                f"{place}{log.name} and {source} differ by event {shared:,}, so they are two histories. "
                "Nothing was written. Name a new log."
            )


def _require_same_settings(history: History | None, eras: tuple[Era, ...]) -> None:
    if not (history and history.tips()):
        return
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


def _add_stream(copier: Copier, name: str, blocks: Iterator[FileBlock], source: str) -> int:
    """Add each block that the log lacks, once its decisions have come out again. Count the new events."""
    cursor, added, unsnapped_bytes, names = None, 0, 0, dict[float, str]()
    for read, following in pairwise(chain(blocks, [None])):
        assert read is not None
        names.update(read.preface.names)
        if read.start and not copier.tip(name).events:
            cursor = _begin_at_cut(copier, read, read.start)
        block, held = read.block, copier.tip(name)
        if not block or block.tip.events <= held.events:
            continue
        if cursor is None:
            cursor = Cursor(copier.stored(name))
            _require_same_past(cursor.history, read, source)  # A writer may have come since the first look.
            cursor.seek(held.events)
        elif block.header.era != held.era:
            cursor.history = copier.stored(name)  # A new rule first learns from the events so far.
        if names and not added:
            known = cursor.history.blocks.log.names(name)
            record_names(copier.change, name, {key: text for key, text in names.items() if key not in known})
        counts = cursor.state.counts
        events = block.events.slice(held.events - block.header.events_before, len(block.events))
        try:
            cursor.take(block.header, events)
        except DamagedLogError as error:
            if not added and (read.start or name in cursor.history.blocks.log.pruned) and held.events:
                raise ConflictError(
                    f"{stream_prefix(name)}{source} does not go on from the state that the log has, which "
                    "pruning may have reset in one of them. That block was not written. Name a new log."
                ) from None
            raise DamagedLogError(
                f"{source} records decisions that its rule does not make: {error.message} "
                "That block was not written."
            ) from None
        state, tip, commits = cursor.state, block.tip, _commits(cursor.history, block, held)
        tip = tip._replace(committed=int(commits[-1, 1]), state=b"" if following else state.digest())
        if state.counts != counts:
            copier.change.notes[COUNTS, name] = pack_note((COUNTS, name), state.counts)
        copier.add(evolve(block, tip=tip, packed_commits=commits.tobytes()))
        added, unsnapped_bytes = added + len(events), unsnapped_bytes + events.records.nbytes
        if unsnapped_bytes >= bytes_between_snapshots(state, is_closing=not following):
            copier.put(pack_snapshot(name, tip.events, tip.head, state.to_bytes()))
            unsnapped_bytes = 0
        if not following and (sums := state.net_sums()):
            copier.put(pack_net_sums(name, tip.head, sums))
    return added


def _begin_at_cut(copier: Copier, read: FileBlock, start: PrunedStart) -> Cursor:
    """Give the log what a stream kept of its pruned events, and return a cursor that stands after them."""
    name, (_, _, columns, labels, *_) = read.stream, start.kept
    cursor = Cursor(copier.stored(name))
    era = cursor.history.blocks.log.eras[start.tip.era]
    state = State.from_bytes(era.settings, name, states_in(start.kept)[era.number])
    cursor.stand(start.tip.events, state, era, columns, labels)
    copier.lay_pruned_start(name, start)
    if not read.block:
        record_names(copier.change, name, dict(read.preface.names))
    if read.preface.counts:
        copier.change.notes[COUNTS, name] = pack_note((COUNTS, name), read.preface.counts)
    return cursor


def _commits(stream: StreamHistory, block: Block, held: Tip) -> Ints:
    """The block's commits: the log's own as far as `held`, and then the file's, none earlier than those."""
    header, theirs = block.header, unpack_commits(block.packed_commits)
    size = header.skipped + held.events - header.events_before
    is_held = held.block == header.number
    ours = (
        unpack_commits(stream.blocks.as_of_tip(held.block).packed_commits)
        if is_held
        else theirs[theirs[:, 0] <= size]
    )
    later = np.maximum(theirs[theirs[:, 0] > size], [1, held.committed])
    return np.vstack([ours, np.maximum.accumulate(later)])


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
