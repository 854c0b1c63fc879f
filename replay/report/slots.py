"""The page's horizontal axis, time or rounds, and how finely it is cut into slots."""

from datetime import date, tzinfo
from math import inf
from typing import Self

import numpy as np
from attrs import evolve, frozen

from saol_es.model.events import ROUND, TIME, Floats
from saol_es.model.times import DAY, to_datetime
from saol_es.model.timing import period_ends
from saol_es.replay.ranges import period_of

# Each grain is made of whole slots of the one before. Its size is in microseconds, and a month's is rough.
_IN_TIME = (
    *(("time step", 1.0), ("second", 1e6), ("10 seconds", 10e6), ("minute", 60e6), ("10 minutes", 600e6)),
    *(("hour", 3_600e6), ("6 hours", 21_600e6), ("day", DAY), ("month", 30 * DAY), ("year", 365 * DAY)),
    ("whole range", inf),
)
_IN_ROUNDS = (
    ("round", 1.0),
    *(
        (f"{size:,} rounds", float(size))
        for power in range(15)
        for size in (5 * 10**power, 10 ** (power + 1))
    ),
    ("whole range", inf),
)


@frozen
class Grain:
    """A size of slot, on the zone's clocks. A round's position is its time or, with no zone, its number."""

    zone: tzinfo | None
    level: int = 0

    @property
    def name(self) -> str:
        return (_IN_TIME if self.zone else _IN_ROUNDS)[self.level][0]

    @property
    def size(self) -> float:
        return (_IN_TIME if self.zone else _IN_ROUNDS)[self.level][1]

    def coarser(self) -> Self:
        return evolve(self, level=self.level + 1)

    def positions(self, records: Floats) -> Floats:
        return np.array(records[:, TIME if self.zone else ROUND])

    def ends(self, positions: Floats) -> tuple[Floats, Floats]:
        """For each slot that has any of these positions, in order: the first of them, and the last."""
        positions = np.unique(positions)
        starts = np.flatnonzero(np.diff(self._keys(positions), prepend=np.nan))
        return positions[starts], np.maximum.reduceat(positions, starts)

    def _keys(self, positions: Floats) -> Floats:
        """A number for each position's slot, which rises with the position."""
        if self.level == 0:
            return positions
        if self.size == inf:
            return np.zeros(len(positions))
        if self.zone is None:
            return (positions - 1) // self.size
        day_ends = period_ends(positions, "1d", self.zone)
        if self.size < DAY:
            return day_ends - np.ceil((day_ends - positions) / self.size) * self.size
        ends, places = np.unique(day_ends, return_inverse=True)
        days = (to_datetime(end).astimezone(self.zone).date() - date.resolution for end in ends.tolist())
        return np.array([period_of(day, self.name).first.toordinal() for day in days], np.float64)[places]

    def offsets(self, positions: Floats) -> Floats:
        """How far the zone's clocks were ahead of UTC, in microseconds."""
        if self.zone is None:
            return np.zeros(len(positions))
        offsets = (to_datetime(time).astimezone(self.zone).utcoffset() for time in positions.tolist())
        return np.array([offset.total_seconds() * 1e6 if offset else 0.0 for offset in offsets])
