"""Deleting a log's oldest blocks, with no change to its head, its state or any later decision."""

from collections.abc import Callable
from contextlib import nullcontext
from datetime import date

import numpy as np
from attrs import evolve, frozen

from saol_es.display import Displayed, View, fields_of
from saol_es.history import History, StreamHistory, Tip, reading
from saol_es.history.alignment import joined, union
from saol_es.history.blocks import commit_times
from saol_es.history.cursor import Cursor
from saol_es.history.eras import record_change
from saol_es.history.ids import pack_hashes
from saol_es.history.kept import Kept, pack_kept, read_kept
from saol_es.history.stream import is_among
from saol_es.history.tree import positions_touching
from saol_es.history.warm_start import warm_state
from saol_es.ledger import Ledger
from saol_es.model.errors import InputError
from saol_es.model.events import DECIDED, KIND, OBSERVED, ROUND, TIME, Bools, Events
from saol_es.model.zones import Zone
from saol_es.replay.copying.archive import opened_archive
from saol_es.replay.exclusive import exclusive_store
from saol_es.replay.ranges import parse_span, zone_of
from saol_es.storage import Location
from saol_es.storage.codec import Block, pack_chunk
from saol_es.storage.sealed import ERAS, KEPT, PRUNED, pack_note, pack_pruned_row
from saol_es.storage.store import Change, Row, Table
from saol_es.writing.changes import announcement
from saol_es.writing.commit.revision import is_due_a_revision
from saol_es.writing.names import ROUNDS_OF_ABSENCE

_BYTES_PER_COMMIT = 16 << 20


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
        raise InputError(f"--before takes a time, not {before!r}. Write a year's start like 2024-01-01.")
    with exclusive_store(log, wait) as store:
        notice = _move_if_due(History(store), moment, archive, wait)
        history = History(store)
        done, kept_older = _Batch(history), 0
        with opened_archive(history, archive, wait) if archive is not None else nullcontext() as target:
            for passed, name in enumerate(history.tips(), 1):
                stream = history.stream(name)
                cut, rows, awaited, older = _survey(stream, moment)
                kept_older += older
                if rows:
                    kept = _kept(stream, cut, awaited)
                    if target:
                        target.take(stream, cut, kept.states[cut.era])
                    done.add(stream, cut, rows, kept)
                elif target:
                    target.catch_up(stream)
                if on_progress:
                    on_progress(passed / len(history.tips()))
            done.commit()
        if done.events:
            store.compact()
        return Pruning(
            events=done.events,
            rounds=done.rounds,
            streams=done.streams,
            older_events_kept=kept_older,
            archive=target.name if target else None,
            head=history.head(),
            notice=notice,
        )


def _move_if_due(log: History, moment: float, archive: Location | None, wait: float) -> str | None:
    """Record the move to a newer rule that the next event would bring, while it can learn from all events."""
    if not (is_due_a_revision(log) and any(_survey(log.stream(name), moment)[1] for name in log.tips())):
        return None
    revised, change = log.settings.changed(revision=log.settings.newest_revision), Change()
    # An archive that is refused must leave the log as it was.
    with opened_archive(log, archive, wait) if archive is not None else nullcontext():
        record_change(log, change, revised)
        log.store.commit(change)
    return announcement(log.settings, revised)


def _is_older(block: Block, moment: float) -> Bools:
    times = block.events.records[:, TIME]
    return np.where(np.isnan(times), commit_times(block), times) < moment


def _survey(stream: StreamHistory, moment: float) -> tuple[Tip, list[Row], Events, int]:
    """Check the blocks that can go. Return the tip after them, their rows once pruned, the decisions that
    still await their outcomes then, and how many older events the blocks after them hold."""
    blocks, layout, cut = stream.blocks, stream.settings.layout, stream.pruned
    rows: list[Row] = []
    decisions, settled, older = [read_kept(blocks).awaited] if cut.events else [], [np.empty(0)], 0
    for block, _, _ in stream.parts():
        is_older = _is_older(block, moment)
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


def _kept(stream: StreamHistory, cut: Tip, awaited: Events) -> Kept:
    cursor = Cursor(stream)
    states = {cut.era: cursor.seek(cut.events).to_bytes()}
    for era in stream.blocks.log.eras[cut.era + 1 :]:
        if era.starts.get(stream.name, (0, 0))[0] < cut.events:
            states[era.number] = warm_state(stream, era, cut.events).to_bytes()
    return Kept(states, cursor.columns, cursor.labels, evolve(awaited, labels=cursor.labels))


class _Batch:
    """Each stream is pruned in one commit, which short ones share."""

    def __init__(self, log: History) -> None:
        self._log, self._change, self._bytes = log, Change(), 0
        self._cuts, self._note = dict(log.pruned), log.packed_note(PRUNED)
        self.events = self.rounds = self.streams = 0

    def add(self, stream: StreamHistory, cut: Tip, rows: list[Row], kept: Kept) -> None:
        name, change = stream.name, self._change
        change.puts += [(Table.EVENTS, name, *row) for row in rows]
        change.notes[KEPT, name] = packed = pack_kept(self._log, name, cut.events, kept)
        change.removals += [(Table.SNAPSHOTS, name, 0, cut.events), (Table.ID_HASHES, name, 0, cut.block)]
        change.removals += [(Table.SUMS, name, *ends) for ends in positions_touching(cut.block + 1)]
        self._cuts[name], self._bytes = cut, self._bytes + len(packed) + sum(len(row[2]) for row in rows)
        self.events += cut.events - stream.pruned.events
        self.rounds += cut.rounds - stream.pruned.rounds
        self.streams += 1
        if self._bytes >= _BYTES_PER_COMMIT:
            self.commit()

    def commit(self) -> None:
        if (change := self._change).puts:
            change.expected_notes = {PRUNED: self._note, ERAS: self._log.packed_note(ERAS)}
            change.notes[PRUNED] = self._note = pack_note(PRUNED, sorted(self._cuts.items()))
            change.format = 2
            self._log.store.commit(change)
            self._change, self._bytes = Change(), 0
