"""A choice of rounds, by number, by time and by series."""

from math import inf

import numpy as np
from attrs import field, frozen

from saol_es.model.events import ROUND, SERIES, TIME, Bools, Floats


@frozen
class Span:
    """The rounds within both ranges, ends included. Times are in microseconds."""

    first: float = 1
    last: float = inf
    earliest: float = -inf
    latest: float = inf
    # The key of the only series to select, in a log whose records have series.
    series: float | None = field(default=None, kw_only=True)

    @property
    def is_timed(self) -> bool:
        return self.earliest > -inf or self.latest < inf

    def selects(self, records: Floats) -> Bools:
        chosen: Bools = (records[:, ROUND] >= self.first) & (records[:, ROUND] <= self.last)
        if self.is_timed:
            chosen &= (records[:, TIME] >= self.earliest) & (records[:, TIME] <= self.latest)
        if self.series is not None:
            chosen &= np.nan_to_num(records[:, SERIES]) == self.series
        return chosen

    @classmethod
    def around(cls, records: Floats) -> "Span":
        """The least ranges that hold these records. With no times, the range of times is empty."""
        rounds, times = records[:, ROUND], records[:, TIME]
        earliest, latest = np.fmin.reduce(times, initial=inf), np.fmax.reduce(times, initial=-inf)
        return cls(
            float(rounds.min(initial=inf)), float(rounds.max(initial=-inf)), float(earliest), float(latest)
        )

    def within(self, records: Floats) -> "Span":
        """The least ranges that hold the records which it selects."""
        chosen = self.selects(records)
        return Span.around(records if chosen.all() else records[chosen, : TIME + 1])

    def __or__(self, other: "Span") -> "Span":
        return Span(
            *(min(self.first, other.first), max(self.last, other.last)),
            *(min(self.earliest, other.earliest), max(self.latest, other.latest)),
        )

    def meets(self, extent: "Span") -> bool:
        rounds_meet = self.first <= extent.last and extent.first <= self.last
        return rounds_meet and self.earliest <= extent.latest and extent.earliest <= self.latest

    def holds(self, extent: "Span") -> bool:
        """Whether it surely selects every round of the extent, which says nothing of their series."""
        holds_rounds = self.series is None and self.first <= extent.first and extent.last <= self.last
        return holds_rounds and self.earliest <= extent.earliest and extent.latest <= self.latest


EVERYTHING, NOTHING = Span(), Span(inf, -inf, inf, -inf)
