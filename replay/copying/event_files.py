"""Reading a file from `saol export --events` into a log, which then has the same head."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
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
from saol_es.replay.copying.event_format import Preface
from saol_es.replay.copying.event_reading import EventFile, Streams
from saol_es.replay.verify.due import check_due
from saol_es.replay.verify.texts import UsedTexts
from saol_es.storage import Location
from saol_es.storage.block import Block, unpack_commits
from saol_es.storage.sealed import BEGUN, COUNTS, LEAST_SIZE, TIMEZONE, pack_note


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
        file = EventFile(opened, os.fspath(source))
        _check(log, file, file.streams(on_progress and (lambda share: on_progress(share / 2))))
        with exclusive_store(log, sources=[source]) as store:
            _require_same_settings(held := log_in(store), file.eras)
            notes = {
                name: pack_note(name, note) for name, note in file.notes.items() if not store.note(*name)
            }
            copier = adopt_settings(store, held, file.eras, notes)
            streams = file.streams(on_progress and (lambda share: on_progress(0.5 + share / 2)))
            added = sum(_add_stream(copier, *stream) for stream in streams)
            if added:
                size = sum(tip.events for tip in copier.tips.values()), len(copier.tips)
                marks = {LEAST_SIZE: size} | ({BEGUN: True} if file.was_shared else {})
                copier.change.notes |= {name: pack_note(name, mark) for name, mark in marks.items()}
            copier.commit()
            head = History(store).head()
    return Import(events=file.events, added=added, head=head, same_head=head == file.head)


def _check(log: Location | Ledger, file: EventFile, streams: Streams) -> None:
    """Read the whole file, and compare it with what the log holds, if there is one."""
    for era in file.eras:
        init(era.settings)  # A missing plugin is refused before the log exists.
    with ExitStack() as opened:
        history = None
        with suppress(InputError):  # There is no log yet, or opening it for writing will say why.
            history = opened.enter_context(reading(log))
        _require_same_settings(history, file.eras)
        for name, preface, blocks in streams:
            used, held = UsedTexts(), history.stream_at(name) if history else None
            _require_same_past(held, preface.cut, None)
            for block in blocks:
                settings = file.eras[block.header.era].settings
                check_due(settings, file.notes.get(TIMEZONE), block.header, block.events.records)
                used.add(settings.layout, block.events)
                _require_same_past(held, preface.cut, block)
            used.require_named(name, dict(preface.names))


def _require_same_past(held: StreamHistory | None, cut: Tip, block: Block | None) -> None:
    """Refuse a block of the file that contradicts the log's stream; or with none, the file's pruned start."""
    if held is None:
        return
    before, head = (block.header.events_before, block.header.previous) if block else (cut.events, cut.head)
    end = block.tip if block else cut
    is_closed = held.name in held.blocks.log.erased or (block and end.block < held.blocks.first)
    if 0 < held.size < cut.events or (end.events > held.size and is_closed):
        raise _conflict(held, "do not meet, as events were pruned or erased. An archive may bridge them")
    if (shared := min(held.size, end.events)) >= max(1, before, held.pruned.events):
        head = block.head_after(shared - before) if block and shared > before else head
        if head != held.head_after(shared):
            raise _conflict(held, f"differ by event {shared:,}, so they are two histories")


def _conflict(held: StreamHistory, cause: str) -> ConflictError:
    log = held.blocks.log.name
    return ConflictError(f"{stream_prefix(held.name)}{log} and the file {cause}. Name a new log.")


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


def _add_stream(copier: Copier, name: str, preface: Preface, blocks: Iterator[Block]) -> int:
    """Add each block that the log lacks, once its decisions have come out again. Count the new events."""
    before, unsnapped_bytes = copier.tip(name).events, 0
    block = next((one for one in blocks if one.tip.events > before), None)
    if before and not block:
        return 0
    cursor = Cursor(ours := copier.stored(name))
    _require_same_past(ours, preface.cut, block)  # A writer may have come since the first look.
    known = ours.blocks.log.names(name) if preface.names else {}
    record_names(copier.change, name, {key: text for key, text in preface.names if key not in known})
    if preface.start and not before:
        _begin_at_cut(copier, cursor, preface.start, preface.counts)
    else:
        cursor.seek(before)
    while block:
        held, following, counts = copier.tip(name), next(blocks, None), cursor.state.counts
        if held.events and block.header.era != held.era:
            cursor.history = copier.stored(name)  # A new rule first learns from the events so far.
        events = block.events.slice(held.events - block.header.events_before, len(block.events))
        try:
            cursor.take(block.header, events)
        except DamagedLogError as error:
            if held.events == before > 0 and (preface.start or ours.pruned.events):
                raise _conflict(ours, "go on from other states, as pruning may reset one") from None
            raise DamagedLogError(
                f"the file records decisions that its rule does not make: {error.message} "
                "That block was not written."
            ) from None
        state, commits = cursor.state, _commits(cursor.history, block, held)
        tip = block.tip._replace(committed=int(commits[-1, 1]), state=b"" if following else state.digest())
        if state.counts != counts:
            copier.change.notes[COUNTS, name] = pack_note((COUNTS, name), state.counts)
        copier.add(evolve(block, tip=tip, packed_commits=commits.tobytes()))
        block, unsnapped_bytes = following, unsnapped_bytes + events.records.nbytes
        if unsnapped_bytes >= bytes_between_snapshots(state, is_closing=not following):
            copier.put(*pack_snapshot(name, tip.events, tip.head, state.pieces()))
            unsnapped_bytes = 0
        if not following and (sums := state.net_sums()):
            copier.put(pack_net_sums(name, tip.head, sums))
    return copier.tip(name).events - max(before, preface.cut.events)


def _begin_at_cut(copier: Copier, cursor: Cursor, start: PrunedStart, counts: Sequence[int] | None) -> None:
    """Give the log what a stream kept of its pruned events, and have the cursor stand after them."""
    name, (_, _, columns, labels, *_) = cursor.history.name, start.kept
    era = cursor.history.blocks.log.eras[start.tip.era]
    state = State.from_bytes(era.settings, name, states_in(start.kept)[era.number])
    cursor.stand(start.tip.events, state, era, columns, labels)
    copier.lay_pruned_start(name, start)
    if counts:
        copier.change.notes[COUNTS, name] = pack_note((COUNTS, name), counts)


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
