"""Deleting a log's oldest blocks, with no change to its head, its state or any later decision."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from saol_es.display import Displayed, View, fields_of
from saol_es.history import History, Span, StreamHistory, Tip, reading, record_change
from saol_es.history.alignment import joined, union
from saol_es.history.blocks import commit_times
from saol_es.history.cursor import Cursor
from saol_es.history.ids import pack_hashes
from saol_es.history.kept import Kept, PrunedStart, kept_note, read_kept
from saol_es.history.snapshots import pack_snapshot
from saol_es.history.stream import is_among
from saol_es.history.tree import positions_touching
from saol_es.ledger import Ledger
from saol_es.model.errors import ConflictError, InputError
from saol_es.model.events import DECIDED, KIND, OBSERVED, ROUND, TIME, Events
from saol_es.model.options import Option
from saol_es.model.zones import Zone
from saol_es.replay.copying.copier import Copier, adopt_settings, exclusive_store, log_in
from saol_es.replay.ranges import parse_span, zone_of
from saol_es.replay.verify.archives import mismatch
from saol_es.storage import MEMORY, Location, is_server
from saol_es.storage.codec import pack_chunk
from saol_es.storage.sealed import ARCHIVE, pack_note, pack_pruned_row, portable_notes
from saol_es.storage.store import Change, Put, Row, Table
from saol_es.writing.changes import announcement
from saol_es.writing.commit.creation import is_due_a_revision
from saol_es.writing.names import ROUNDS_OF_ABSENCE


@frozen(kw_only=True)
class Pruning(Displayed):
    """What `prune` did.

    Attributes:
        events, rounds: How many were deleted by this call.
        streams: How many streams they were in.
        older_events_kept: Events from before the time that stay, because they share a block with later ones.
        archive: The log that now holds the deleted events, if any.
        head: The log's head, which is as it was, unless there is a notice.
        notice: What to tell the user if the log first made the move to a newer rule that it was due.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.decide({"a": 1.0}, time="2020-01-01")
    ...     done = saol_es.prune(ledger, "2021-01-01")
    >>> done.events, done.older_events_kept
    (0, 1)
    """

    events: int
    rounds: int
    streams: int
    older_events_kept: int
    archive: str | None
    head: str
    notice: str | None = None

    def view(self) -> View:
        why = "Only whole blocks are pruned, and never a stream's newest rounds, so some older events stay."
        notes = [why] * bool(self.older_events_kept) + ([self.notice] if self.notice else [])
        return View("Pruned", fields_of(self, "notice"), notes=notes)


def prune(
    log: Location | Ledger,
    before: str | date,
    *,
    archive: Location | None = None,
    timezone: Zone = None,
    wait: float = 10.0,
    on_progress: Callable[[float], object] | None = None,
) -> Pruning:
    """Delete each stream's leading blocks whose events all lie before a time, and free their space.

    Args:
        log: A path, a URL or an open ledger.
        before: A time, or a date or period, which stands for its start. An event with no time counts at
            the time of its commit.
        archive: A log to copy the events to first. It is made if there is none, and else continued.
        timezone: For a time that names no zone. The log's, if None.
        wait: Seconds to wait for another writer to leave a file.
        on_progress: Told the share that is done.

    >>> import numpy as np, pyarrow as pa
    >>> hours = np.datetime64("2020-01-01T00", "s") + 3600 * np.arange(9000)
    >>> with saol_es.open("load.saol") as ledger:
    ...     _ = ledger.ingest(pa.table({"time": hours, "y": np.ones(9000), "a": np.ones(9000)}))
    >>> saol_es.prune("load.saol", "2020-07-01", archive="old.saol").rounds
    4096
    """
    with reading(log) as history:  # Opening for writing would make a log that is not there.
        moment = parse_span(before, None, zone_of(history, timezone)).earliest
    if moment == -np.inf:
        raise InputError(
            Option("before"), f" takes a time, not {before!r}. Write a year's start like 2024-01-01."
        )
    with exclusive_store(log, wait) as store:
        notice = _move_if_due(History(store), moment, archive, wait)
        history = History(store)
        pruner, events, rounds, streams, older_kept = Copier(store, history), 0, 0, 0, 0
        with _opened_archive(history, archive, wait) as archiver:
            for passed, stream in enumerate(map(history.stream, history.tips()), 1):
                cut, rows, awaited, older = _survey(stream, moment)
                if rows:
                    _cut(stream, cut, rows, awaited, pruner, archiver)
                elif archiver and cut.events and archiver.tip(stream.name).events:
                    _archive(stream, cut, archiver)  # Late outcomes may have come since the last pruning.
                events, rounds = (
                    events + cut.events - stream.pruned.events,
                    rounds + cut.rounds - stream.pruned.rounds,
                )
                streams, older_kept = streams + bool(rows), older_kept + older
                if on_progress:
                    on_progress(passed / len(history.tips()))
            pruner.commit()
        if events:
            store.compact()
        return Pruning(
            events=events,
            rounds=rounds,
            streams=streams,
            older_events_kept=older_kept,
            archive=archiver.store.name if archiver else None,
            head=history.head(),
            notice=notice,
        )


@contextmanager
def _opened_archive(log: History, location: Location | None, wait: float) -> Iterator[Copier | None]:
    """A new log with the same settings, or one that an earlier pruning of this log made."""
    if location is None:
        yield None
        return
    target, source = os.fspath(location), log.store.location
    is_file = not is_server(target) and Path(target).exists() and Path(source).exists()
    if target in (MEMORY, source) or (is_file and Path(target).samefile(source)):
        raise InputError("the archive must be another log, in a file or a database. Nothing was pruned.")
    with exclusive_store(target, wait, [source]) as store:
        held = log_in(store)
        # An archive of a log that had no events yet follows it to whatever settings it then took.
        is_free = not store.streams() and store.note(*ARCHIVE)
        if held and not is_free and (cause := mismatch(held, log, held.tips())):
            raise ConflictError(f"{cause}. Nothing was pruned. Name a new archive.")
        notes = portable_notes(log.store) | {ARCHIVE: pack_note(ARCHIVE, True)}
        yield adopt_settings(store, held, log.eras, notes)


def _move_if_due(log: History, moment: float, archive: Location | None, wait: float) -> str | None:
    """If the next event would move the log to a newer rule, move now, so that it learns from every event."""
    if not (is_due_a_revision(log) and any(_survey(log.stream(name), moment)[1] for name in log.tips())):
        return None
    revised, change = log.settings.upgraded(), Change()
    # An archive that is refused must leave the log as it was.
    with _opened_archive(log, archive, wait):
        record_change(log, change, revised)
        log.store.commit(change)
    return announcement(log.settings, revised)


def _survey(stream: StreamHistory, moment: float) -> tuple[Tip, list[Row], Events, int]:
    """Read, and so check, the blocks that can go.

    Return the tip after them, their rows once pruned, the decisions that still await their outcomes then,
    and how many events from before the moment must stay.
    """
    blocks, layout, cut = stream.blocks, stream.settings.layout, stream.pruned
    rows: list[Row] = []
    decisions, settled, older = [read_kept(blocks).awaited] if cut.events else [], [np.empty(0)], 0
    for block, _, _ in stream.parts():
        times = block.events.records[:, TIME]
        is_older = np.where(np.isnan(times), commit_times(block), times) < moment
        # Whether a column leaves is decided from the latest rounds, so those always stay.
        if older or not is_older.all() or stream.round_count - block.tip.rounds < ROUNDS_OF_ABSENCE:
            older += int(is_older.sum())
            if is_older.all():
                continue
            break
        events, cut = blocks.events_of(block), block.tip
        position, envelope, _ = pack_chunk(block.header, cut, block.events, block.packed_commits)
        rows.append(pack_pruned_row(stream.name, position, envelope, pack_hashes(events)))
        kinds = events.records[:, KIND]
        settled.append(events.records[kinds == OBSERVED, ROUND])
        opened = np.flatnonzero((kinds == DECIDED) & ~np.isin(events.records[:, ROUND], settled[-1]))
        if len(opened):
            decisions.append(events.take(opened))
    numbers = np.sort(np.concatenate(settled))
    awaited = [part.take(np.flatnonzero(~is_among(part.records[:, ROUND], numbers))) for part in decisions]
    awaited = [part for part in awaited if len(part)]
    return cut, rows, joined(layout, awaited, union(part.columns for part in awaited), ()), older


def _cut(
    stream: StreamHistory, cut: Tip, rows: list[Row], awaited: Events, pruner: Copier, archiver: Copier | None
) -> None:
    """Prune a stream in one commit, which short streams share, once the archive has its events."""
    name, log, cursor = stream.name, stream.blocks.log, Cursor(stream)
    states = cursor.states_at(cut.events, log.eras)
    kept = Kept(states, cursor.columns, cursor.labels, evolve(awaited, labels=cursor.labels))
    if archiver:
        _archive(stream, cut, archiver, pack_snapshot(name, cut.events, cut.head, states[cut.era]))
    pruner.remove(Table.SNAPSHOTS, name, 0, cut.events)
    pruner.remove(Table.ID_HASHES, name, 0, cut.block)
    for first, last in positions_touching(cut.block + 1):
        pruner.remove(Table.SUMS, name, first, last)
    pruner.lay_pruned_start(name, PrunedStart(rows, cut, kept_note(log, cut.events, kept)))


def _archive(stream: StreamHistory, cut: Tip, archiver: Copier, *snapshots: Put) -> None:
    """Make the events durable as far as the last that belongs to a round before the cut.

    That may be a late outcome or a correction, without which the archive's audits would be wrong.
    """
    # What an interrupted run left there is about to be the only copy, so it is read back.
    for _ in archiver.stored(stream.name).parts(stream.pruned.events, cut.events):
        pass
    last = stream.last_event_of(Span(last=cut.rounds))
    archiver.copy(stream.blocks, stream.blocks.number_with_event(last) if last > cut.events else cut.block)
    archiver.put(*snapshots)
    archiver.commit()
