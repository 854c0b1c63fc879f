"""One stream's state, and the fold of events into it."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from attrs import evolve

from saol_es.model.errors import InputError
from saol_es.model.events import (
    ABSENT,
    DECIDED,
    DECISION,
    FOREIGN,
    KIND,
    OBSERVED,
    OUTCOME,
    ROUND,
    WHOLE_ROUND,
    Counts,
    Events,
    Floats,
    Ints,
)
from saol_es.model.limits import MAX_LABELS
from saol_es.model.settings import DEFAULT_BANDIT, Settings
from saol_es.reducer import snapshots
from saol_es.reducer.compiler import growth
from saol_es.reducer.compiler.structs import Shape, overlay
from saol_es.reducer.draws import stream_key
from saol_es.reducer.engine import MISFIT, Engine
from saol_es.reducer.pending import NOWHERE, most_pending
from saol_es.reducer.programs import CellMap, cell_map_for, levels_for, program_for
from saol_es.reducer.rule import Rule
from saol_es.reducer.trace import Trace


class State:
    """All that a stream has learned, in one array. Different states may be used from different threads.

    `init` makes one, and `reduce` returns the next. `to_bytes` is a snapshot, and `digest` its hash.

    >>> settings = saol_es.Settings()
    >>> state = saol_es.init(settings)
    >>> saol_es.State.from_bytes(settings, "", state.to_bytes()).digest() == state.digest()
    True
    """

    def __init__(self, cell_map: CellMap, key: int, cells: Floats) -> None:
        """Use `init` or `from_bytes`."""
        self._key = key
        self._hold(cell_map, cells)

    @classmethod
    def from_bytes(
        cls, settings: Settings, stream: str, data: bytes | memoryview, *, in_python: bool = False
    ) -> Self:
        key = stream_key(settings.seed, stream)
        cell_map, cells = snapshots.restore(program_for(settings, in_python), key, data)
        return cls(cell_map, key, cells)

    @property
    def settings(self) -> Settings:
        return self._map.program.settings

    @property
    def rounds(self) -> int:
        return int(self._cells.view(np.int64).item(self._map.clock))

    @property
    def columns(self) -> int:
        return self._map.shape.columns

    @property
    def labels(self) -> int:
        return self._map.shape.labels

    @property
    def rule(self) -> Rule:
        """A view of what the rule has learned, for reading."""
        return self._engine().rule

    @property
    def counts(self) -> Counts:
        """Before format 3 a state does not keep these, and they are 0."""
        counts = self._cells[self._map.counts].view(np.int64).tolist()
        return Counts(*counts) if self._map.program.settings.format > 2 else Counts()

    @property
    def nbytes(self) -> int:
        return self._cells.nbytes

    def copy(self) -> Self:
        cells = growth.aligned_zeros(len(self._cells))
        cells[:] = self._cells
        return type(self)(self._map, self._key, cells)

    def pieces(self) -> Iterator[Any]:
        """Buffers that make up `to_bytes`. Use them before the state changes."""
        return snapshots.pieces(self._map, self._cells)

    def to_bytes(self) -> bytes:
        whole = io.BytesIO()  # `join` would hold all the pieces beside their copy.
        whole.writelines(self.pieces())
        return whole.getvalue()

    def digest(self) -> bytes:
        """The SHA-256 of `to_bytes`, which depends on the settings and the events alone."""
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        return digest.digest()

    def net_sums(self) -> bytes:
        """The running sums behind the default forecast rule's bound. Other rules have none."""
        return self._engine().rule.net_sums()

    def widen(self, columns: int, labels: int = 0) -> None:
        """Grow to this many columns and labels in all. It never shrinks."""
        old = self._map.shape
        if columns <= old.columns and labels <= old.labels:
            return
        for count, most, kind in (
            (columns, self.settings.max_columns, "columns"),
            (labels, MAX_LABELS, "labels"),
        ):
            if count > most:
                raise InputError(f"a stream would have {count} {kind}, but this rule takes at most {most}.")
        self._reshape(Shape(max(int(columns), old.columns), max(int(labels), old.labels), *old[2:]))

    def keep_columns(self, kept: Sequence[int]) -> None:
        """Forget all columns but these, in order. A rule that cannot part its columns starts afresh."""
        if len(kept) == self.columns:
            return
        shape = self._map.shape._replace(columns=len(kept))
        if self.settings.learner != "ridge" and not self.settings.learner_revision:
            self._reshape(shape, np.array(kept, np.int64))
        else:
            cell_map = cell_map_for(self._map.program, shape)
            self._hold(cell_map, cell_map.blank(self._key, self.rounds))

    def apply(self, records: Floats, start: int = 0, stop: int | None = None) -> None:
        """Fold in rows of valid events, writing the round and the decision into those that open a round."""
        self._fold(records, start, len(records) if stop is None else stop, False)

    def decide(self, records: Floats, row: int, outcomes_before: int = 0) -> list[float]:
        """Apply one event that opens a round, and return its effective weights followed by its offset.

        So many rows before it, which open no round, are applied first.
        The records have just this state's columns: the kernel takes wider ones to come from `describe`.
        """
        self._fold(records, row - outcomes_before, row + 1, True)
        return self._weights.tolist()  # type: ignore[no-any-return]

    def describe(self, records: Floats) -> Floats:
        """Apply all the events in one call. For each that opens a round, a row has what `decide` returns."""
        width = self.settings.layout.width(self.columns)
        room = np.full((len(records), self.columns + self.labels + 1), ABSENT)
        padded = np.hstack([records[:, :width], room])
        self._fold(padded, 0, len(padded), True)
        records[:, :width] = padded[:, :width]
        return padded[:, width : width + len(self._weights)]

    def explain(self, record: Floats) -> Trace:
        """Account for the event that comes next, changing neither the state nor the record.

        For an outcome, the trace has what the state still holds of its decision: no effective weights.
        An outcome that is held back is judged wild or not as if it were learned at once.
        """
        trial, records = self.copy(), np.array(record, np.float64, ndmin=2)
        kind = records[0, KIND]
        if kind > DECIDED:
            return trial._trace(records, kind == OBSERVED)
        records[0, KIND] = DECIDED
        *weights, offset = trial.decide(records, 0)
        return evolve(trial._trace(records, kind == WHOLE_ROUND), weights=tuple(weights), offset=offset)

    def _trace(self, records: Floats, has_outcome: bool) -> Trace:
        engine, number = self._engine(), int(records[0, ROUND])
        pending_rounds = snapshots.pending_entries(engine.pending)[:, 0]
        trace = Trace(
            round=number,
            decision=float(records[0, DECISION]),
            unlearned=tuple(pending_rounds[pending_rounds < number].tolist()),
        )
        position = engine.pending.find(number)
        if position == NOWHERE:
            return evolve(trace, expired=bool(has_outcome))
        slot = engine.pending.slot_at(position)
        rule, record = engine.rule, overlay(engine.like, records, 0)
        trace = rule.explain(slot.memo, trace)
        with np.errstate(all="ignore"):
            is_wild = has_outcome and rule.learn(slot.memo, engine.work, record, number, engine.rounds)
        return evolve(trace, wild=bool(is_wild))

    def _engine(self) -> Engine:
        return self._map.view(self._cells)

    def _hold(self, cell_map: CellMap, cells: Floats) -> None:
        self._map, self._cells, self._kernel = cell_map, cells, cell_map.program.kernel
        self._weights = cells[cell_map.weights]

    def _fold(self, records: Floats, start: int, stop: int, describes: bool) -> None:
        """Run the kernel, and grow wherever it stops short."""
        reached = self._kernel(self._cells, records, start, stop, describes)
        while reached != stop:
            if reached == MISFIT:
                raise InputError(
                    f"the rows asked for are not in these records, or lack some of {self.columns} columns."
                )
            engine = self._engine()
            record = overlay(engine.like, records, reached)
            shape = engine.rule.grown(record) if engine.rule.needs_room(record) else self._map.shape
            if engine.needs_levels():
                shape = shape._replace(levels=levels_for(type(engine), (engine.rounds + 1).bit_length()))
            if engine.needs_slots(record):
                shape = shape._replace(capacity=self._next_capacity())
            self._reshape(shape)
            reached = self._kernel(self._cells, records, reached, stop, describes)

    def _next_capacity(self) -> int:
        """Double the room for pending rounds, or go faster towards what the settings are sure to need."""
        settings, capacity = self.settings, self._map.shape.capacity
        if capacity == most_pending(settings):
            raise InputError(
                f"more than {capacity:,} rounds would be waiting to be learned from. "
                "Give finer times, or split the rounds into streams."
            )
        sure = min(8 * capacity, settings.together + settings.delay + 1)
        return min(max(2 * capacity, sure), most_pending(settings))

    def _reshape(self, shape: Shape, kept: Ints | None = None) -> None:
        old, cell_map = self._map, cell_map_for(self._map.program, shape)
        cells = cell_map.blank(self._key)
        if self.rounds:
            cell_map.take_over(cells, old, self._cells, kept)
        self._hold(cell_map, cells)


def init(settings: Settings, stream: str = "", *, in_python: bool = False, rounds: int = 0) -> State:
    """The state of a stream that has learned nothing.

    Args:
        settings: The rule to run.
        stream: The stream's name, which the draws depend on.
        in_python: Compile nothing. That is slow, and gives the same bits.
        rounds: Where its clock stands, for a rule that starts in the middle of a stream.

    >>> saol_es.init(saol_es.Settings()).rounds
    0
    """
    program, key = program_for(settings, in_python), stream_key(settings.seed, stream)
    levels = levels_for(program.engine, rounds.bit_length())
    cell_map = cell_map_for(program, Shape(0, 0, levels, 1, len(settings.quantiles), settings.layout.extras))
    return State(cell_map, key, cell_map.blank(key, rounds))


def reduce(state: State, events: Events) -> tuple[State, Events]:
    """The state after the events, and the events with their rounds and decisions. Neither input changes.

    Columns and labels keep their order from one call to the next, and new ones come last. Each joins
    at the first event that has it, so the result does not depend on how events are cut into batches.

    >>> from saol_es.events import ABSENT, DECISION, KIND, PLAIN, DECIDED
    >>> records = np.full((1, PLAIN.width(2)), ABSENT)
    >>> records[:, KIND], PLAIN.context(records)[:] = DECIDED, [10, 20]
    >>> state, events = saol_es.reduce(saol_es.init(saol_es.Settings()), saol_es.Events(records, ("a", "b")))
    >>> state.rounds, events.records[:, DECISION].tolist()
    (1, [15.0])
    """
    state, records = state.copy(), np.array(events.records, np.float64, order="C")
    records[np.isnan(records)] = ABSENT
    start = 0
    for row, columns, labels in _joins(state, records):
        state.apply(records, start, row)
        state.widen(columns, labels)
        start = row
    state.apply(records, start)
    return state, evolve(events, records=records)


def _joins(state: State, records: Floats) -> list[tuple[int, ...]]:
    """The rows at which the state must widen, with its columns and labels from there on."""
    layout = state.settings.layout
    present = ~np.isnan(layout.context(records))
    if state.settings.rule == DEFAULT_BANDIT:
        present |= ~np.isnan(layout.feedback(records))  # A feature has only its value.
    widths = np.zeros((len(records), 2), np.int64)
    widths[:, 0] = (present * np.arange(1, present.shape[1] + 1)).max(axis=1, initial=0)
    if state.settings.problem_type.has_labels:
        widths[:, 1] = np.nan_to_num(np.fmax(records[:, OUTCOME], records[:, FOREIGN]) + 1)
    widths = np.maximum.accumulate(np.vstack([[state.columns, state.labels], widths]))
    return [
        (int(row), *widths[row + 1].tolist()) for row in np.flatnonzero(np.diff(widths, axis=0).any(axis=1))
    ]
