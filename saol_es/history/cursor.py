"""The one way to replay a stream's past: from the nearest snapshot, across joins, leaves and eras.

Every recorded decision that a cursor passes is made again, and must come out with the same bits.
"""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from saol_es.history.alignment import places_of
from saol_es.history.eras import Era
from saol_es.history.kept import read_kept
from saol_es.history.snapshots import newest_snapshot
from saol_es.history.stream import StreamHistory, is_among
from saol_es.history.warm_start import follow_columns, warm_state
from saol_es.model.errors import DamagedLogError
from saol_es.model.events import ABSENT, DECIDED, DECISION, KIND, ROUND, Events, Floats
from saol_es.reducer import State, Trace, init
from saol_es.storage.block import Header
from saol_es.storage.codec import stream_prefix

# Over a gap of more events than this, a snapshot is likely to be nearer.
_WORTH_A_SNAPSHOT = 1 << 13


class Cursor:
    """A state that moves through one stream. It is the cursor's own, so copy it to keep it.

    `history` may be replaced by a longer one of the same stream.
    """

    def __init__(self, history: StreamHistory) -> None:
        self.history = history
        # How many events the state has taken, and its era, columns and labels.
        self.events, self.era = 0, history.blocks.log.eras[0]
        self.columns: tuple[str, ...] = ()
        self.labels: tuple[str, ...] = ()
        # None before the first move, and after one that broke off.
        self._state: State | None = None
        # Whether the state already has the next event's era or columns, and so is not the one after `events`.
        self._is_ahead = False

    @property
    def state(self) -> State:
        return self._state or self.seek(self.events or self.history.pruned.events)

    @property
    def nbytes(self) -> int:
        return self._state.nbytes if self._state else 0

    def seek(self, events: int) -> State:
        """The state after that many events."""
        self.approach(events)
        deque(self.advance(events), maxlen=0)
        return self.state

    def approach(self, events: int) -> None:
        """Jump to the last stored state at or before that many events, unless this one is near enough."""
        history, pruned = self.history, self.history.pruned
        if events < pruned.events:
            raise history.blocks.pruned_error()
        can_go_on = self._state is not None and self.events + self._is_ahead <= events
        if can_go_on and events - self.events <= _WORTH_A_SNAPSHOT:
            return
        blocks, eras = history.blocks, history.blocks.log.eras
        if found := newest_snapshot(history, self.events if can_go_on else pruned.events, events):
            header = blocks[blocks.number_with_event(found[0])].header
            self.stand(*found, eras[header.era], header.columns, header.labels)
        elif can_go_on:
            return
        elif pruned.events:
            kept, era = read_kept(blocks), eras[pruned.era]
            state = State.from_bytes(era.settings, history.name, kept.states[era.number])
            self.stand(pruned.events, state, era, kept.columns, kept.labels)
        else:
            era = eras[blocks[0].header.era] if blocks.tip.era else eras[0 if blocks.tip.events else -1]
            self.stand(0, init(era.settings, history.name), era, (), ())

    def stand(
        self, events: int, state: State, era: Era, columns: tuple[str, ...], labels: tuple[str, ...]
    ) -> None:
        """Go on from a state that has taken that many events."""
        self.events, self._state, self.era = events, state, era
        self.columns, self.labels, self._is_ahead = columns, labels, False

    def advance(self, through: int | None = None) -> Iterator[Events]:
        """Replay, and yield each batch, in the layout of `era`, once its decisions have come out again."""
        if self._state is None:
            self.seek(self.events or self.history.pruned.events)
        for block, start, stop in self.history.parts(self.events, through) if through != 0 else ():
            events = block.events.slice(start, stop)
            self.take(block.header, events)
            yield events

    def take(self, header: Header, events: Events, describes: bool = False) -> Floats | None:
        """Replay the next events, of the block with that header.

        If it `describes`, return a row for each event: for a decision, its weights and last its offset.
        """
        self._require_indexes(events)
        state, records = self._ready_for(header), events.records.copy()
        self._state = None
        described = (state.describe if describes else state.apply)(records)
        _require_same_bits(self.history.name, self.events, events.records, records)
        self.events, self._state, self._is_ahead = self.events + len(events), state, False
        return described

    def _require_indexes(self, events: Events) -> None:
        """Kernels do not check an index of a column or a label, and a log may come from anyone."""
        problem = self.history.settings.problem_type
        if fields := problem.column_fields + problem.label_fields:
            indexes = events.records[:, fields]
            if ((indexes < 0) | (indexes >= len(problem.weight_names(events.columns, events.labels)))).any():
                raise DamagedLogError(
                    f"{stream_prefix(self.history.name)}one of the events after the first {self.events:,} "
                    "names a column or a label that the stream does not have."
                )

    def enter(self, era: Era) -> State:
        """Move to a later era, whose rule first learns from the events so far."""
        state = self.state
        if era.number != self.era.number:
            state = (
                warm_state(self.history, era, self.events)
                if self.events
                else init(era.settings, self.history.name)
            )
            # A warm start on no kept events has met no columns.
            state.widen(len(self.columns), len(self.labels))
            self._state, self.era, self._is_ahead = state, era, True
        return state

    def _ready_for(self, header: Header) -> State:
        state = self.enter(self.history.blocks.log.eras[header.era])
        if self.columns != header.columns or self.labels != header.labels:
            self._state = None
            follow_columns(state, self.columns, header.columns, header.labels)
            self._state, self.columns, self.labels, self._is_ahead = (
                state,
                header.columns,
                header.labels,
                True,
            )
        return state

    def states_at(self, events: int, eras: Sequence[Era]) -> dict[int, bytes]:
        """By era, the states after that many events: of the rule then, and of later rules' warm starts."""
        state = self.seek(events)
        states = {self.era.number: state.to_bytes()}
        for era in eras[self.era.number + 1 :]:
            if era.starts.get(self.history.name, (0, 0))[0] < events:
                states[era.number] = warm_state(self.history, era, events).to_bytes()
        return states

    def before(self, event: int) -> tuple[State, Events]:
        """The state that took the event, and the event, in the layout of that state's settings."""
        block, start, stop = next(self.history.parts(event - 1, event))
        if not (self._state and self.events == event - 1):
            self.seek(event - 1)
        return self._ready_for(block.header), block.events.slice(start, stop)

    def before_round(self, round_number: int) -> tuple[State, Events]:
        """The state that decided the round, and the event that opened it."""
        return self.before(self.history.event_opening(round_number))

    def trace(self, round_number: int) -> Trace:
        """The account of a round's decision. Its weights are for `columns`, or `labels`."""
        state, opening = self.before_round(round_number)
        record = opening.records[0].copy()
        record[KIND] = DECIDED  # Its outcome would only be weighed for wildness, which is slow.
        return state.explain(record)

    def weights(self, rounds: Events) -> Floats:
        """For rounds in order: the weights of those present, ABSENT for the others, and last the offset."""
        history, wanted = self.history, np.ascontiguousarray(rounds.records[:, ROUND])
        problem = history.settings.problem_type
        names = problem.weight_names(rounds.columns, rounds.labels)
        weights = np.full((len(rounds), len(names) + 1), ABSENT)
        self.seek(history.event_opening(int(wanted[0])) - 1)
        for block, start, stop in history.parts(self.events, history.event_opening(int(wanted[-1]))):
            events = block.events.slice(start, stop)
            numbers = events.records[:, ROUND]
            rows = np.flatnonzero((events.records[:, KIND] <= DECIDED) & is_among(numbers, wanted))
            if (found := self.take(block.header, events, describes=len(rows) > 0)) is not None:
                sources, targets = places_of(problem.weight_names(events.columns, events.labels), names)
                first = wanted.searchsorted(numbers[rows[0]])
                weights[first : first + len(rows), [*targets, -1]] = found[rows][:, [*sources, -1]]
        if not problem.has_labels:
            np.copyto(
                weights[:, :-1], ABSENT, where=np.isnan(history.settings.layout.context(rounds.records))
            )
        weights[np.isnan(rounds.records[:, DECISION])] = ABSENT
        return weights


def _require_same_bits(stream: str, after: int, recorded: Floats, redone: Floats) -> None:
    differs = recorded.view(np.int64) != redone.view(np.int64)
    if differs.any():
        row, field = divmod(int(differs.argmax()), recorded.shape[1])
        raise DamagedLogError(
            f"{stream_prefix(stream)}event {after + row + 1} (round {redone[row, ROUND]:.0f}) records the "
            f"decision {float(recorded[row, field])!r}, but a replay gives {float(redone[row, field])!r}."
        )
