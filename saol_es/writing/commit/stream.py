"""A stream that is open for writing: its reducer state, and what a new event is checked against."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from saol_es.history import History, Span, StreamHistory, Tip
from saol_es.history.cursor import Cursor
from saol_es.history.eras import Era
from saol_es.history.ids import opening_hashes, stored_hashes_of
from saol_es.history.kept import read_kept
from saol_es.history.snapshots import bytes_between_snapshots
from saol_es.history.tally import tallied
from saol_es.history.warm_start import follow_columns, warm_state
from saol_es.model.events import DECIDED, DECISION, KIND, ROUND, TIME, Counts, Events, Floats, Ints
from saol_es.model.names import Names
from saol_es.model.settings import Settings
from saol_es.model.timing import issue_moments
from saol_es.reducer import State, init
from saol_es.storage.sealed import PARKED
from saol_es.writing.commit.id_index import IdIndex
from saol_es.writing.commit.journal import Entry, Journal, Piece
from saol_es.writing.live.decision import Decision, decide_each
from saol_es.writing.names import ROUNDS_OF_ABSENCE, Lineup, last_uses_in, lined_up, offer_everyone
from saol_es.writing.series_index import SeriesIndex

# A batch stores the hash of a state up to this size. Where there is none, a reader works it out.
_QUICKLY_HASHED_BYTES = 64 << 10
_PYTHON_OVERHEAD_BYTES = 2_500
_TEXT_BYTES = 150
_NO_TIP = Tip()
_MANY_BYTES = 1 << 62


class FirstRound(NamedTuple):
    """How a stream's first round is identified, which shows how its sources have named their rounds."""

    id: str = ""
    has_time: bool = False

    @classmethod
    def of(cls, events: Events) -> Self:
        first_id = events.packed_ids[: events.packed_ids.find(0)].decode()
        return cls(first_id, not np.isnan(events.records[0, TIME]))


class Added(NamedTuple):
    """New events as they were reduced, their counts, and the columns that joined with them."""

    events: Events
    tally: Tip
    newcomers: Names


class OpenStream:
    def __init__(self, log: History, name: str, tip: Tip | None, finish_commit: Callable[[], None]) -> None:
        self._log, self._finish_commit, self._era = log, finish_commit, log.era
        self.name, self.settings = name, log.settings
        self.columns: Names = ()
        self.labels: Names = ()
        self.latest_time = self.latest_issue = -np.inf
        self.parked_note: bytes | None = None
        self.cached_bytes = self._unsnapped_bytes = self.most_pending = 0
        self.has_new_events, self._counts = False, Counts()
        self._ids: IdIndex | None = None
        self.series_index = SeriesIndex()
        self._first_round: FirstRound | None = None
        self._texts: dict[float, str] | None = None if tip else {}
        self._new_texts: dict[float, str] = {}
        if tip is None:
            self.state, self.journal = init(log.settings, name), Journal(log, name, None)
            return
        cursor = Cursor(self._reach(tip))
        cursor.approach(cursor.history.size)
        self._replay(cursor)

    def _reach(self, tip: Tip) -> StreamHistory:
        """Move the journal to the tip, or past it if another writer has just added to that block."""
        history = self._log.stream_at(self.name, tip)
        blocks = history.blocks
        last = blocks[blocks.last] if blocks.last >= blocks.first else None  # None once all was pruned.
        self.journal = Journal(self._log, self.name, last)
        end = self.journal.tip
        self.latest_time, self.latest_issue = end.latest_time, end.latest_issue
        self.most_pending = end.rounds - end.settled
        return history if end == tip else self.history()

    def _replay(self, cursor: Cursor) -> None:
        for events in cursor.advance():
            self._unsnapped_bytes += events.records.nbytes
            if self._ids:
                self._ids.extend(opening_hashes(events))
        self.state, self._era, self.columns, self.labels = (
            cursor.state,
            cursor.era,
            cursor.columns,
            cursor.labels,
        )
        self._counts = self.state.counts

    def catch_up(self) -> bool:
        """Take in what other writers have added, and say whether there was any."""
        self.parked_note = self._log.store.note(PARKED, self.name)
        tip, known = self._log.read_tips([self.name]).get(self.name, _NO_TIP), self.journal.tip.events
        if tip.events > known:
            cursor = Cursor(self._reach(tip))
            cursor.stand(known, self.state, self._era, self.columns, self.labels)
            self._replay(cursor)
        return tip.events > known

    def state_for_new_events(self) -> State:
        """After a change of settings, the new rule first learns from the stream's events so far."""
        if self._era.number != self._log.era.number:
            cursor = Cursor(self.history())
            cursor.stand(cursor.history.size, self.state, self._era, self.columns, self.labels)
            self.state, self._era = cursor.enter(self._log.era), self._log.era
            # So that no later opening has to learn it all again.
            self._unsnapped_bytes = _MANY_BYTES
        return self.state

    def stands_at(self, tip: Tip) -> bool:
        """Whether its state is the one after that tip's last event."""
        return self.journal.tip.head == tip.head and self._era.number == tip.era

    def history(self) -> StreamHistory:
        """What is committed, once any commit in flight has ended."""
        self._finish_commit()
        return self._log.stream_at(self.name, self.journal.tip)

    def index(self) -> IdIndex:
        if self._ids is None:
            self._ids = IdIndex(self.history() if self.state.rounds else None)
        return self._ids

    @property
    def texts(self) -> dict[float, str]:
        """The names of series and the categories, by their numbers. A rival's newest may be missing."""
        if self._texts is None:
            self._texts = self._log.names(self.name)
        return self._texts

    def introduce(self, texts: Mapping[float, str]) -> None:
        """Those that the stream lacks are committed with its next events."""
        for key, text in texts.items():
            if key not in self.texts:
                self.texts[key] = self._new_texts[key] = text

    @property
    def pruned(self) -> Tip:
        return self._log.pruned.get(self.name, _NO_TIP)

    @property
    def first_round(self) -> FirstRound:
        """Where it was pruned, the first that is kept stands in for its id, if it had one."""
        if self._first_round is None and self.state.rounds:
            history = self.history()
            first = next(history.events(self.pruned.events), None)
            self._first_round = FirstRound.of(first) if first else FirstRound()
            if self.pruned.rounds:
                had_id = stored_hashes_of(history.blocks, 0)[:1].any()
                self._first_round = FirstRound(
                    (self._first_round.id or "?") if had_id else "", self.pruned.latest_time > -np.inf
                )
        return self._first_round or FirstRound()

    @property
    def nbytes(self) -> int:
        overhead = _PYTHON_OVERHEAD_BYTES + _TEXT_BYTES * len(self._texts or ())
        return (
            self.state.nbytes + (self._ids.nbytes if self._ids else 0) + self.series_index.nbytes + overhead
        )

    def last_times(self) -> dict[float, float] | None:
        """By series, the latest time among the rounds of the latest issue; or None if some were pruned."""
        blocks, found = self.history().blocks, dict[float, float]()
        for number in range(blocks.last, blocks.first - 1, -1):
            if (block := blocks[number]).tip.latest_issue < self.latest_issue:
                break
            records = block.events.records[issue_moments(block.events.records) == self.latest_issue]
            series = self._log.layouts[block.header.era].series(records)
            for key, time in zip(series.tolist(), records[:, TIME].tolist(), strict=True):
                found[key] = max(time, found.get(key, time))
        return found if self.pruned.latest_issue < self.latest_issue else None

    def lined_up(self, events: Events) -> tuple[Events, list[Lineup]]:
        return lined_up(self.settings, events, self.columns, self.labels, self._absences)

    def _absences(self) -> dict[str, int]:
        """For each column that was present of late, how many rounds it has missed since."""
        history, rounds = self.history(), self.state.rounds
        last_uses = dict(read_kept(history.blocks).last_uses) if self.pruned.rounds else {}
        for part in history.rounds(Span(max(rounds - ROUNDS_OF_ABSENCE, self.pruned.rounds) + 1)):
            last_uses |= last_uses_in(self._log.settings.layout, part)
        return {name: rounds - last for name, last in last_uses.items()}

    def trial(self, settings: Settings) -> Self:
        """A copy that takes events which will never be committed, under the log's settings or its next."""
        if settings is self.settings or settings == self.settings:
            state = self.state_for_new_events().copy()
        else:
            history, pruned, log = self.history(), self.pruned, self._log
            era = Era(
                len(log.eras), settings, b"", log.zone or "UTC", {self.name: (pruned.events, pruned.rounds)}
            )
            state = warm_state(history, era, history.size) if history.size else init(settings, self.name)
            state.widen(len(self.columns), len(self.labels))
        trial = copy(self)
        trial.settings, trial.state, trial._era = settings, state, self._log.era
        trial._ids, trial._unsnapped_bytes = None, -_MANY_BYTES
        return trial

    def extend(
        self,
        events: Events,
        decisions: dict[int, Decision] | None = None,
        expects_more: bool = False,
    ) -> tuple[Added, Entry]:
        """Reduce adopted events, which have their DUE, in place. A dict gets the decisions, by round."""
        layout, rounds, known = self.settings.layout, self.state_for_new_events().rounds, self.columns
        events, lineups = self.lined_up(events)
        records = events.records
        offer_everyone(self.settings, records, lineups)
        if self._ids:
            self._ids.extend(opening_hashes(events))
        if not rounds:
            self._first_round = FirstRound.of(events)
        # An outcome in the same batch as its decision repeats what the reducer has yet to write there.
        late, openers = _settled_in_batch(records, rounds)
        layout.context(records)[late] = layout.context(records)[openers]
        stretches = (
            events.split([*(each.start for each in lineups), len(events)]) if lineups[1:] else [events]
        )
        marks = [
            self._reduce(each, stretch, decisions) for each, stretch in zip(lineups, stretches, strict=True)
        ]
        for written in (layout.context(records), layout.quantiles(records), records[:, DECISION]):
            written[late] = written[openers]
        pieces: list[Piece] = []
        for lineup, stretch, (reduced, snapshots) in zip(lineups, stretches, marks, strict=True):
            reduced = lineup.part_of(layout, stretch) if len(late) else reduced
            parts = reduced.split([0, *snapshots]) if len(snapshots) > 1 else [reduced]
            pieces += map(Piece, parts, snapshots.values())
        tally = tallied(records, rounds)
        self.latest_time, self.latest_issue = (
            max(self.latest_time, tally.latest_time),
            max(self.latest_issue, tally.latest_issue),
        )
        self.most_pending += tally.rounds - tally.settled
        newcomers = {name: None for each in lineups if each.columns != known for name in each.columns}
        # A stream that is dropped from memory gets no other chance, and `status` would have to replay it.
        worth_hashing = 0 if expects_more else _QUICKLY_HASHED_BYTES * min(len(events), 16)
        entry = self._entry(pieces, max(records.nbytes, worth_hashing))
        return Added(events, tally, tuple(sorted(newcomers.keys() - set(known))) if newcomers else ()), entry

    def _reduce(
        self, lineup: Lineup, stretch: Events, decisions: dict[int, Decision] | None
    ) -> tuple[Events, dict[int, bytes | None]]:
        """Return the events under the lineup's names, and the rows where it paused, with any snapshots."""
        layout, state = self.settings.layout, self.state
        follow_columns(state, self.columns, lineup.columns, lineup.labels)
        self.columns, self.labels = lineup.columns, lineup.labels
        events, snapshots, start = lineup.part_of(layout, stretch), {}, 0
        records, record_bytes = events.records, 8 * events.records.shape[1]
        while start < len(records):
            stop = min(len(records), start + max(1, self._bytes_to_snapshot() // record_bytes))
            if decisions is None:
                state.apply(records, start, stop)
            else:
                decisions |= decide_each(self.name, state, events.slice(start, stop))
            snapshots[stop], start = self._snapshot_if_due((stop - start) * record_bytes), stop
        if records is not stretch.records:
            written = records.shape[1] if layout.is_paired else layout.header
            stretch.records[:, :written] = records[:, :written]
        return events, snapshots

    def _bytes_to_snapshot(self) -> int:
        return bytes_between_snapshots(self.state, is_closing=False) - self._unsnapped_bytes

    def _snapshot_if_due(self, added_bytes: int) -> bytes | None:
        self._unsnapped_bytes += added_bytes
        if self._bytes_to_snapshot() > 0:
            return None
        self._unsnapped_bytes = 0
        return self.state.to_bytes()

    def _entry(self, pieces: list[Piece], bytes_worth_hashing: int) -> Entry:
        self.has_new_events = True
        digest = self.state.digest() if self.state.nbytes <= bytes_worth_hashing else b""
        noted, self._counts = self._counts, self.state.counts
        texts, self._new_texts = self._new_texts, {}
        return Entry(self.journal, pieces, digest, None if self._counts == noted else self._counts, texts)

    def entry_for(self, reduced: Events) -> Entry:
        """For events that the state has already taken, one call at a time."""
        size = reduced.records.nbytes
        # Counting them would take longer than the check that it could save.
        self.most_pending += len(reduced)
        return self._entry([Piece(reduced, self._snapshot_if_due(size))], size)

    def tidying(self) -> Entry | None:
        """What would make the next opening quicker, if anything: a merge, or the state's hash."""
        tip = self.journal.tip
        is_untidy = self.journal.is_fragmented or (tip.events and not tip.state)
        return Entry(self.journal, [], self.state.digest()) if is_untidy and self._is_in_newest_era else None

    def claim_snapshot(self, is_forced: bool) -> bool:
        """Whether a snapshot is due on closing. If so, the caller stores it."""
        least = 1 if is_forced else bytes_between_snapshots(self.state, is_closing=True)
        is_due = self._is_in_newest_era and self._unsnapped_bytes >= least
        if is_due:
            self._unsnapped_bytes = 0
        return is_due

    @property
    def _is_in_newest_era(self) -> bool:
        return self.journal.tip.era == self._log.era.number


def _settled_in_batch(records: Floats, rounds_before: int) -> tuple[Ints, Ints]:
    """The rows with outcomes of rounds that the batch itself opens, and the rows that open those."""
    [late] = (records[:, KIND] > DECIDED).nonzero()
    # A round opens before its outcome, so a batch with no outcomes needs no second pass.
    late, openers = (
        late[records[late, ROUND] > rounds_before],
        np.flatnonzero(records[: late.max(initial=0), KIND] <= DECIDED),
    )
    return late, openers[records[late, ROUND].astype(np.int64) - rounds_before - 1]
