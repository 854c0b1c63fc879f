"""The events of a range of rounds, brought together in memory from blocks all over a stream."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from saol_es.history.span import Span
from saol_es.model.events import ABSENT, ROUND, Events, Floats, concatenate
from saol_es.model.scores import Arrivals

_ROUNDS_PER_PIECE = 2048
# Sorting this many at a time keeps the parts few, and the memory for sorting small.
_EVENTS_PER_SORT = 1 << 16


class Arrived(NamedTuple):
    """Some events, and when each reached the log."""

    events: Events
    arrivals: Arrivals | None

    def times(self) -> Floats:
        """The arrivals, as a row for each event."""
        if self.arrivals is None:
            return np.full((len(self.events), 2), ABSENT)
        return np.column_stack(self.arrivals)[: len(self.events)]


class Regrouped:
    """The events of a span, in groups of consecutive rounds, and in their own order within each group.

    It is only for streams from which no column has left.
    """

    def __init__(self, span: Span, blocks: Iterable[Arrived]) -> None:
        self._span = span
        self._parts: defaultdict[int, list[tuple[Events, Floats]]] = defaultdict(list)
        waiting: list[Arrived] = []
        for block in blocks:
            waiting.append(block)
            if sum(len(piece.events) for piece in waiting) >= _EVENTS_PER_SORT:
                self._deal(waiting)
                waiting = []
        if waiting:
            self._deal(waiting)

    def _deal(self, blocks: list[Arrived]) -> None:
        events = concatenate([block.events for block in blocks])
        rows = np.flatnonzero(self._span.selects(events.records))
        places = events.records[rows, ROUND].astype(np.int64) // _ROUNDS_PER_PIECE
        order = places.argsort(kind="stable")
        rows, times = rows[order], np.concatenate([block.times() for block in blocks])
        present, starts = np.unique(places[order], return_index=True)
        cuts = [*starts.tolist(), len(rows)]
        parts = zip(present.tolist(), events.take(rows).split(cuts), pairwise(cuts), strict=True)
        for place, part, (start, stop) in parts:
            self._parts[place].append((part, times[rows[start:stop]]))

    def holds(self, extent: Span) -> bool:
        return self._span.holds(extent)

    def pieces(self, extent: Span) -> Iterable[Arrived]:
        for place in range(int(extent.first) // _ROUNDS_PER_PIECE, int(extent.last) // _ROUNDS_PER_PIECE + 1):
            events, times = zip(*self._parts[place], strict=True)
            yield Arrived(concatenate(events), Arrivals(*np.concatenate(times).T))
