"""A writer's index from a series and a time to rounds. The log itself finds all the series of a time."""

from math import inf

import numpy as np

from saol_es.history import Span, StreamHistory
from saol_es.history.ids import NO_ID
from saol_es.model.events import SERIES, TIME, Floats, Ints
from saol_es.writing.commit.id_index import IdIndex

_MULTIPLIER = 0x1E3779B97F4A7C15
_MASK = (1 << 63) - 1


def joint_hashes(series: Floats, times: Floats) -> Ints:
    """Numbers that are equal where both the series and the time are, and by rare chance elsewhere."""
    mixed = np.nan_to_num(series).astype(np.int64) + np.nan_to_num(times).astype(np.int64) * _MULTIPLIER
    return np.where(np.isnan(times), NO_ID, (mixed ^ mixed >> 32) * _MULTIPLIER & _MASK | 1)


class SeriesIndex:
    """Covers the rounds from the first whose time is `_earliest` or later, as a daily job needs no others."""

    __slots__ = ("_before", "_earliest", "_index", "_last")

    def __init__(self) -> None:
        self._index: IdIndex | None = None
        self._earliest, self._before, self._last = inf, 0, 0

    @property
    def nbytes(self) -> int:
        return self._index.nbytes if self._index else 0

    def rounds_like(self, history: StreamHistory, records: Floats) -> Ints:
        """Every kept round that may have the series and the time of one of these records."""
        if self._index is None or records[:, TIME].min() < self._earliest:
            # The second time, all is covered, so that there is no third.
            self._earliest = records[:, TIME].min() if self._index is None else -inf
            extent = history.extent(Span(earliest=self._earliest))
            self._before = self._last = int(extent.first) - 1 if extent else history.round_count
            self._index = IdIndex()
        for rounds in history.rounds(Span(self._last + 1)) if self._last < history.round_count else ():
            self._index.extend(joint_hashes(rounds.records[:, SERIES], rounds.records[:, TIME]))
            self._last += len(rounds)
        return self._before + self._index.rounds_like(
            np.unique(joint_hashes(records[:, SERIES], records[:, TIME]))
        )
