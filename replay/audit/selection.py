"""Some rounds of one stream, and the ways that an audit reads them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Self, TypeVar

import numpy as np
from attrs import evolve, frozen

from saol_es.history import History, Span, StreamHistory, Tip, stream_prefix
from saol_es.model.errors import InputError
from saol_es.model.events import DECIDED, KIND, ROUND, Events, Floats, Ints, widened
from saol_es.model.problems import Scores
from saol_es.model.scores import score
from saol_es.model.settings import Settings
from saol_es.replay.parallel import run_tasks

Task = TypeVar("Task")
Result = TypeVar("Result")

# Scoring makes several passes over a batch, so it should fit in a processor's cache.
_CELLS_PER_BATCH = 1 << 16
# What a solver is given at most.
_SAMPLE_ROUNDS = 50_000
_SAMPLE_CELLS = 1 << 21


@frozen
class Selection:
    stream: StreamHistory
    span: Span
    # The log to open again in each worker, and where workers run. With no log, work is done in place.
    history: History | None = None
    executor: Executor | None = None

    @property
    def settings(self) -> Settings:
        return self.stream.settings

    @property
    def first(self) -> int:
        return int(self.span.first)

    @property
    def last(self) -> int:
        return int(self.span.last)

    def between(self, first: float, last: float) -> Self:
        span = self.span
        return evolve(self, span=evolve(span, first=max(first, span.first), last=min(last, span.last)))

    def cut(self, cells: int) -> list[tuple[int, int]]:
        """The first and last round of parts that hold about that many numbers."""
        size = max(1, cells // self.settings.layout.width(len(self.stream.columns)))
        return [(start, min(start + size - 1, self.last)) for start in range(self.first, self.last + 1, size)]

    def batches(self) -> Iterator[Events]:
        """The rounds in order, in small batches. Batches can differ in their columns."""
        for events in self.stream.rounds(self.span):
            size = max(64, _CELLS_PER_BATCH // events.records.shape[1])
            for start in range(0, len(events), size):
                yield Events(
                    np.asfortranarray(events.records[start : start + size]), events.columns, events.labels
                )

    def scored_by_name(self) -> Iterator[tuple[tuple[str, ...], Floats, Scores]]:
        """Each batch's columns, the records of its scored rounds, and their losses."""
        for batch in self.batches():
            records, scores = batch.records, score(self.settings, batch.records)
            is_scored = (records[:, KIND] != DECIDED) & ~np.isnan(scores.issued)
            if is_scored.all():
                yield batch.columns, records, scores
            elif is_scored.any():
                yield batch.columns, records[is_scored], score(self.settings, records[is_scored])

    def scored(self) -> Iterator[tuple[Floats, Scores]]:
        """Scored records and their losses under all the stream's columns, where none can leave."""
        width = self.settings.layout.width(len(self.stream.columns))
        return ((widened(records, width), scores) for _, records, scores in self.scored_by_name())

    def require_scorable(self) -> None:
        """Refuse values that the loss rules out, as a percentage does an outcome of 0."""
        problem = self.settings.problem_type
        for batch in () if problem.takes_any_number(self.settings) else self.batches():
            with np.errstate(all="ignore"):
                bad = min(problem.bad_values(self.settings, batch), key=lambda one: one.row, default=None)
            if bad:
                number = batch.records[bad.row, ROUND]
                raise InputError(*bad.cause, place=f"{stream_prefix(self.stream.name)}round {number:.0f}")

    def sample(self, rounds: int) -> Floats:
        """The records of all `rounds` scored rounds, or of as many as a solver can take."""
        return sample_of((records for records, _ in self.scored()), rounds, len(self.stream.columns))

    def map(self, work: Callable[["Selection", Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """`work(self, task)` for each task, in order, on the workers."""
        if self.history is None:
            return (work(self, task) for task in tasks)
        stream = self.stream
        address = (stream.name, stream.blocks.tip, stream.size, stream.corrected, stream.settings, self.span)
        return run_tasks(self.history, partial(_work_at, work, *address), tasks, self.executor)


def _work_at(
    work: Callable[[Selection, Task], Result],
    name: str,
    tip: Tip,
    size: int,
    corrected: bool,
    scoring: Settings,
    span: Span,
    history: History,
    task: Task,
) -> Result:
    stream = StreamHistory(history.stream_at(name, tip).blocks, size, corrected)
    return work(Selection(stream.scored_by(scoring), span), task)


def sample_of(batches: Iterable[Floats], rounds: int, columns: int) -> Floats:
    """A fixed random sample of the batches' `rounds` rows, as large as a solver can take."""
    size = min(_SAMPLE_ROUNDS, _SAMPLE_CELLS // (columns + 1))
    chosen = np.arange(min(size, rounds))
    if rounds > size:  # At random, since a fixed stride could fall in step with a season.
        chosen = np.sort(np.random.default_rng(0).choice(rounds, size, replace=False))
    parts, seen = [], 0
    for batch in batches:
        start, stop = chosen.searchsorted([seen, seen + len(batch)])
        parts.append(batch[chosen[start:stop] - seen])
        seen += len(batch)
    return np.concatenate(parts)


class Places:
    """Numbers some names, and finds them among each batch's columns."""

    def __init__(self, names: Iterable[str]) -> None:
        self.numbers = {name: number for number, name in enumerate(names)}
        self._columns: tuple[str, ...] = ()
        self._found = np.empty((2, 0), np.int64)

    def __len__(self) -> int:
        return len(self.numbers)

    def among(self, columns: tuple[str, ...]) -> Ints:
        """Two rows: where the names are among the columns, and their numbers."""
        if columns != self._columns:
            pairs = [(at, self.numbers[name]) for at, name in enumerate(columns) if name in self.numbers]
            self._columns, self._found = columns, np.array(pairs, np.int64).reshape(-1, 2).T
        return self._found


def sampling_note(sample: Floats, rounds: int) -> str:
    return f", fitted to a sample of {len(sample):,} rounds and scored on all" if len(sample) < rounds else ""
