"""A writer's index from a series and a time to rounds. The log itself finds all the series of a time."""

from math import inf

import numpy as np

from saol_es.history import Span, StreamHistory
from saol_es.history.ids import NO_ID
from saol_es.model.events import DECIDED, KIND, SERIES, TIME, Floats, Ints
from saol_es.reducer.compiler.compiling import compiled, step
from saol_es.writing.commit.id_index import IdIndex

# Hashes are mixed 31 bits at a time, since compiled code may assume that no product overflows.
_BITS = 31
_LOW = (1 << _BITS) - 1
_FACTORS = 0x3C6EF373, 0x2545F491, 0x35A4E3C7, 0x27D4EB2F


@step
def joint_hash(series: float, time: float) -> int:
    """A number that is equal where both the series and the time are, and by rare chance elsewhere."""
    if np.isnan(time):
        return NO_ID
    key, moment = 0 if np.isnan(series) else int(series), int(time)
    of_series = (key & _LOW) * _FACTORS[0] + (key >> _BITS) * _FACTORS[1]
    return of_series + (moment & _LOW) * _FACTORS[2] + (moment >> _BITS & _LOW) * _FACTORS[3] | 1


@compiled
def joint_hashes(series: Floats, times: Floats) -> Ints:
    return np.array([joint_hash(series[row], times[row]) for row in range(len(times))], np.int64)


class SeriesIndex:
    """Covers the rounds from the first whose time is `_earliest` or later, as a daily job needs no others."""

    def __init__(self) -> None:
        self._index: IdIndex | None = None
        self._earliest, self._before, self._last = inf, 0, 0

    @property
    def nbytes(self) -> int:
        return self._index.nbytes if self._index else 0

    def rounds_like(self, history: StreamHistory, series: Floats, times: Floats) -> Ints:
        """Every kept round that may have one of these series with its time."""
        if self._index is None or times.min() < self._earliest:
            # The second time, all is covered, so that there is no third.
            self._earliest = times.min() if self._index is None else -inf
            extent = history.extent(Span(earliest=self._earliest))
            self._before = self._last = int(extent.first) - 1 if extent else history.round_count
            self._index = IdIndex()
        if self._last < history.round_count:
            for events in history.events(history.event_opening(self._last + 1) - 1):
                opens = events.records[:, KIND] <= DECIDED
                self._index.extend(joint_hashes(events.records[opens, SERIES], events.records[opens, TIME]))
            self._last = history.round_count
        return self._before + self._index.rounds_like(np.unique(joint_hashes(series, times)))
