"""Some rounds of one stream, and the ways that an audit reads them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Self

import numpy as np
from attrs import evolve, frozen

from saol_es.history import History, Span, StreamHistory, Tip
from saol_es.model.events import DECIDED, KIND, Events, Floats, Ints, T
from saol_es.model.problems import Scores
from saol_es.model.scores import score
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import Measures, Tables, joining, summed
from saol_es.replay.parallel import Task, run_tasks

# Scoring makes several passes over a batch, so it should fit in a processor's cache.
_CELLS_PER_BATCH = 1 << 16
_CELLS_PER_TASK = 1 << 22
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
        return evolve(self, span=evolve(self.span, first=max(first, self.first), last=min(last, self.last)))

    def cut(self, cells: int = _CELLS_PER_TASK, at_least: int = 1) -> list[tuple[int, int]]:
        """The first and last round of `at_least` so many parts, which hold at most about so many numbers."""
        most = cells // self.settings.layout.width(len(self.stream.columns))
        size = max(1, min(most, (self.last - self.first + 1) // max(at_least, 1)))
        return [(start, min(start + size - 1, self.last)) for start in range(self.first, self.last + 1, size)]

    def batches(self) -> Iterator[Events]:
        """The rounds in order, in small batches. Batches can differ in their columns."""
        for events in self.stream.rounds(self.span):
            size = max(64, _CELLS_PER_BATCH // events.records.shape[1])
            for start in range(0, len(events), size):
                yield Events(
                    np.asfortranarray(events.records[start : start + size]), events.columns, events.labels
                )

    def scored(self) -> Iterator[tuple[tuple[str, ...], Floats, Scores]]:
        """Each batch's columns, the records of its scored rounds, and their losses."""
        for batch in self.batches():
            records, scores = batch.records, score(self.settings, batch.records)
            is_scored = (records[:, KIND] != DECIDED) & ~np.isnan(scores.issued)
            if is_scored.all():
                yield batch.columns, records, scores
            elif is_scored.any():
                yield batch.columns, records[is_scored], score(self.settings, records[is_scored])

    def records(self) -> Iterator[Floats]:
        """Those of the scored rounds. In a problem without experts, all have the stream's columns."""
        return (records for _, records, _ in self.scored())

    def sums(self) -> Tables:
        return self.stream.sums(self.span)

    def beside(self, name: str, losses: Callable[[Floats], Floats]) -> Tables:
        """The sums of one rival, given what it loses in each of some scored records."""
        parts = ({"loss": losses(records), "our_loss": scores.issued} for _, records, scores in self.scored())
        return joining(summed({"experts": Measures([name], fields)}) for fields in parts)

    def sample(self, rounds: int) -> tuple[Floats, str]:
        return sample_of(self.records(), rounds, len(self.stream.columns))

    def map(self, work: Callable[["Selection", Task], T], tasks: Iterable[Task]) -> Iterator[T]:
        """`work(self, task)` for each task, in order, on the workers."""
        if self.history is None:
            return (work(self, task) for task in tasks)
        stream = self.stream
        address = (stream.name, stream.blocks.tip, stream.size, stream.corrected, stream.settings, self.span)
        return run_tasks(self.history, partial(_work_at, work, *address), tasks, self.executor)


def _work_at(
    work: Callable[[Selection, Task], T],
    name: str,
    tip: Tip,
    size: int,
    corrected: bool,
    scoring: Settings,
    span: Span,
    history: History,
    task: Task,
) -> T:
    stream = StreamHistory(history.stream_at(name, tip).blocks, size, corrected, scoring)
    return work(Selection(stream, span), task)


def sample_of(batches: Iterable[Floats], rounds: int, columns: int) -> tuple[Floats, str]:
    """The batches' `rounds` rows; or as many as a solver can take, with words that say so."""
    size = min(rounds, _SAMPLE_ROUNDS, _SAMPLE_CELLS // (columns + 1))
    # At random, since a fixed stride could fall in step with a season.
    chosen, parts = np.sort(np.random.default_rng(0).choice(rounds, size, replace=False)), []
    for batch in batches:
        parts.append(batch[chosen[: chosen.searchsorted(len(batch))]])
        chosen = chosen[len(parts[-1]) :] - len(batch)
    return np.concatenate(parts), f", fitted to a sample of {size:,} rounds and scored on all" * (
        size < rounds
    )


def among(columns: tuple[str, ...], numbers: Mapping[str, int]) -> Ints:
    """Two rows: where the numbered names are among a batch's columns, and their numbers."""
    pairs = [(at, numbers[name]) for at, name in enumerate(columns) if name in numbers]
    return np.array(pairs, np.int64).reshape(-1, 2).T
