"""Deleting a log's old events, with no change to its head or its state."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from saol_es.display import Displayed, View, fields_of
from saol_es.history import History, Span, StreamHistory, Tip, reading, record_change
from saol_es.history.cursor import Cursor
from saol_es.history.kept import PrunedStart, kept_note
from saol_es.history.snapshots import pack_snapshot
from saol_es.ledger import Ledger
from saol_es.model.errors import ConflictError, InputError, StaleWriteError
from saol_es.model.options import Option
from saol_es.model.times import DAY
from saol_es.model.zones import Zone
from saol_es.replay.copying.copier import Copier, adopt_settings, exclusive_store, log_in
from saol_es.replay.copying.cutting import blank, closed, forget_notes, latest_cut
from saol_es.replay.ranges import parse_span, zone_of
from saol_es.replay.verify.archives import mismatch
from saol_es.storage import MEMORY, Location, is_server
from saol_es.storage.sealed import (
    ARCHIVE,
    COUNTS,
    PARKED,
    checked_notes,
    names_kind,
    pack_note,
    portable_notes,
    unpack_note,
)
from saol_es.storage.store import Change, Store
from saol_es.writing.changes import announcement
from saol_es.writing.commit.creation import is_due_a_revision

# A stream that ended this long before the time loses what it has learned too.
_MONTH = 28 * DAY
# Other writers may add to a stream while it is being cut. Small commits seldom lose to them.
_STREAMS_PER_SHARED_COMMIT, _ATTEMPTS = 64, 10
# But each rewrites the note of all the cuts, so until one has lost there are only so many.
_SHARED_COMMITS = 16


@frozen(kw_only=True)
class Pruning(Displayed):
    """What `prune` did.

    Attributes:
        events, rounds: How many were deleted by this call.
        streams: How many streams they were in.
        rejects: How many records that had been set aside were deleted.
        older_events_kept: Earlier events that stay, as they await outcomes or lie among later ones.
        archive: The log that now holds the deleted events, if any.
        head: The log's head, which is as it was, unless there is a notice.
        notice: What to tell the user if the log first made the move to a newer rule that it was due.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.decide({"a": 1.0}, time="2020-01-01")
    ...     done = saol_es.prune(ledger, "2021-01-01")
    >>> done.events, done.older_events_kept
    (1, 0)
    """

    events: int
    rounds: int
    streams: int
    rejects: int
    older_events_kept: int
    archive: str | None
    head: str
    notice: str | None = None

    def view(self) -> View:
        why = "Some older events stay, because they await their outcomes or lie among later ones."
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
    """Delete the events and rejects from before a time, and free their space.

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
    4224
    """
    with reading(log) as history:  # Opening for writing would make a log that is not there.
        moment = parse_span(before, None, zone_of(history, timezone)).earliest
    if moment == -np.inf:
        raise InputError(
            Option("before"), f" takes a time, not {before!r}. Write a year's start like 2024-01-01."
        )
    with exclusive_store(log, wait) as store:
        notice = _move_if_due(History(store), moment, archive, wait)
        earlier = History(store).pruned
        with _opened_archive(History(store), archive, wait) as archiver:
            older_kept = _prune_streams(store, moment, archiver, on_progress)
            rejects = _prune_notes(history := History(store), moment, archiver)
        store.compact()
        cuts = [(earlier.get(name, Tip()), cut) for name, cut in history.pruned.items()]
        return Pruning(
            events=sum(new.events - old.events for old, new in cuts),
            rounds=sum(new.rounds - old.rounds for old, new in cuts),
            streams=sum(new.events > old.events for old, new in cuts),
            rejects=rejects,
            older_events_kept=older_kept,
            archive=archiver.store.name if archiver else None,
            head=history.head(),
            notice=notice,
        )


def _prune_streams(
    store: Store,
    moment: float,
    archiver: Copier | None,
    on_progress: Callable[[float], object] | None,
    attempts: int = _ATTEMPTS,
) -> int:
    """Return how many older events stay."""
    history, older_kept = History(store), 0
    pruner, names = Copier(store, history, archiver), sorted(history.tips().keys() - history.erased.keys())
    step = max(_STREAMS_PER_SHARED_COMMIT, len(names) // _SHARED_COMMITS if attempts == _ATTEMPTS else 0)
    try:
        for passed, name in enumerate(names, 1):
            stream = history.stream_at(name, history.read_tips([name])[name])
            older_kept += _prune_stream(stream, moment, pruner)
            if passed == len(names) or (store.shared and not passed % step):
                pruner.commit()
            if on_progress:
                on_progress(passed / len(names))
    except StaleWriteError:
        if attempts == 1:
            raise
        return _prune_streams(store, moment, archiver, on_progress, attempts - 1)
    return older_kept


def _prune_stream(stream: StreamHistory, moment: float, pruner: Copier) -> int:
    """Cut a stream in one commit, which short streams share, once the archive has its events."""
    blocks, cut, cursor, archiver = stream.blocks, latest_cut(stream, moment), Cursor(stream), pruner.archiver
    tip, rows, kept, is_new = cut.tip, cut.rows, cut.kept, cut.tip.events > stream.pruned.events
    is_whole, end = tip.events == stream.size, tip.latest_time if tip.latest_time > -np.inf else tip.committed
    forgets = is_whole and end < moment - _MONTH and not (archiver or (not is_new and kept.is_final))
    if is_new and not forgets:
        kept = evolve(kept, states=cursor.states_at(tip.events, blocks.log.eras), is_final=bool(archiver))
    # Where the cut stays, late outcomes may have come since the last pruning.
    if archiver and (is_new or (tip.events and archiver.tip(stream.name).events)):
        _archive(cursor, tip, archiver)
        if is_new:
            archiver.put(*pack_snapshot(stream.name, tip.events, tip.head, [kept.states[tip.era]]))
    if forgets:
        kept = blank(blocks, kept.columns, kept.labels)
        forget_notes(pruner.change, blocks.store, stream.name)
    if is_new or forgets:
        if is_whole:
            last, tip = closed(stream, rows[-1] if rows else blocks.pruned_row(blocks.last)[0])
            rows = [*rows[:-1], last]
        pruner.cut(blocks, PrunedStart(rows, tip, kept_note(blocks.log, tip.events, kept)), cut.rest)
    return cut.older_events + len(kept.awaited)


def _prune_notes(log: History, moment: float, archiver: Copier | None) -> int:
    """Delete the rejects and the parked outcomes from before the moment, and count the rejects."""
    change = Change()
    old = {
        name: pack_note(name, note)
        for name, note in log.reject_notes().items()
        if note.set_aside < moment or (note.time is not None and note.time < moment)
    }
    if archiver:
        archiver.store.commit(Change(notes=dict(old)))
    for name, packed in log.store.notes(PARKED).items():
        # Each begins with its round's id or time.
        later = [one for one in unpack_note(name, packed) if isinstance(one[0], str) or one[0] >= moment]
        if (new := pack_note(name, later) if later else None) != packed:
            change.expected_notes[name], change.notes[name] = packed, new
    change.notes |= dict.fromkeys(old)
    log.store.commit(change)
    return len(old)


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
    streams = map(log.stream, log.stream_names() if is_due_a_revision(log) else ())
    if not any(latest_cut(stream, moment).tip.events > stream.pruned.events for stream in streams):
        return None
    revised, change = log.settings.upgraded(), Change()
    # An archive that is refused must leave the log as it was.
    with _opened_archive(log, archive, wait):
        record_change(log, change, revised)
        log.store.commit(change)
    return announcement(log.settings, revised)


def _archive(cursor: Cursor, cut: Tip, archiver: Copier) -> None:
    """Copy a stream's events as far as the last that belongs to a round before the cut.

    That may be a late outcome or a correction, without which the archive's audits would be wrong.
    """
    stream, name = cursor.history, cursor.history.name
    held = archiver.stored(name)
    # What an interrupted run left there is about to be the only copy, so it is read back.
    for _ in held.parts(stream.pruned.events, cut.events):
        pass
    last = max(cut.events, stream.last_event_of(Span(last=cut.rounds)))
    if last > max(held.size, stream.pruned.events):
        archiver.change.notes |= checked_notes(stream.blocks.store, names_kind(name))
        archiver.copy(stream.blocks, stream.blocks.number_with_event(last))
        counts = cursor.seek(archiver.tip(name).events).counts
        archiver.change.notes[COUNTS, name] = pack_note((COUNTS, name), counts) if any(counts) else None
