"""The page's horizontal axis, time or rounds, and how finely it is cut into slots."""

from datetime import tzinfo
from math import inf
from typing import NamedTuple

import numpy as np
from attrs import evolve

from saol_es.display import text_of
from saol_es.history import Span
from saol_es.model.events import ROUND, TIME, Floats, Ints
from saol_es.model.times import DAY, HOUR, MINUTE, to_datetime, to_local
from saol_es.model.timing import period_ends
from saol_es.replay.ranges import last_moment, period_of

# Sizes are in microseconds, and those of the calendar are rough.
_IN_TIME = {
    "time step": 1,
    "second": 1e6,
    "10 seconds": 10e6,
    "minute": MINUTE,
    "10 minutes": 10 * MINUTE,
    "hour": HOUR,
    "6 hours": 6 * HOUR,
    "day": DAY,
    "week": 7 * DAY,
    "month": 30 * DAY,
    "quarter": 90 * DAY,
    "year": 365 * DAY,
}
_IN_ROUNDS = {"round": 1} | {
    f"{step * 10**power:,} rounds": step * 10**power for power in range(12) for step in (2, 5, 10)
}


class Grain(NamedTuple):
    """A size of slot, on the zone's clocks. A round's position is its time or, with no zone, its number."""

    zone: tzinfo | None
    name: str
    size: float

    @classmethod
    def ladder(cls, zone: tzinfo | None) -> list["Grain"]:
        return [cls(zone, *named) for named in (_IN_TIME if zone else _IN_ROUNDS).items()]

    @classmethod
    def nested(cls, zone: tzinfo | None) -> list["Grain"]:
        """The grains that sums may be kept in: every coarser one is made of their whole slots."""
        kept = [one for one in cls.ladder(zone) if not one.name.startswith(("week", "2"))]
        return [*kept, cls(zone, "whole range", inf)]

    def positions(self, records: Floats) -> Floats:
        return np.array(records[:, TIME if self.zone else ROUND])

    def within(self, span: Span, first: float, last: float) -> Span:
        """The part of a span between two positions."""
        if self.zone:
            return evolve(span, earliest=max(first, span.earliest), latest=min(last, span.latest))
        return evolve(span, first=max(first, span.first), last=min(last, span.last))

    def stops(self, positions: Floats) -> Floats:
        """The first position after each one's slot."""
        if self.size == inf:
            return np.full(len(positions), np.finfo(float).max)
        if self.zone is None or self.size == 1:
            return np.ceil(positions / self.size) * self.size + 1
        if self.name in ("day", "week"):
            return period_ends(positions, f"1{self.name[0]}", self.zone)
        if self.size < DAY:
            day_ends = period_ends(positions, "1d", self.zone)
            return np.asarray(day_ends - (np.ceil((day_ends - positions) / self.size) - 1) * self.size)
        ends, latest = [positions.min()], positions.max()
        while ends[-1] <= latest:
            period = period_of(to_datetime(ends[-1]).astimezone(self.zone).date(), self.name)
            ends.append(last_moment(period.last, self.zone) + 1)
        return np.take(ends, np.searchsorted(ends, positions, "right"))

    def starts(self, ordered: Floats) -> Ints:
        """The places, among positions in order, at which a slot starts."""
        return np.flatnonzero(np.diff(self.stops(ordered), prepend=np.nan))

    def ends(self, positions: Floats) -> tuple[Floats, Floats]:
        """For each slot that has any of these positions, in order: the first of them, and the last."""
        ordered = np.sort(positions)
        starts = self.starts(ordered)
        return ordered[starts], np.maximum.reduceat(ordered, starts)

    def groups(self, firsts: Floats) -> list[tuple[str, list[int]]]:
        """The ways in which a chart may group these slots, finest first: a name, and where groups start.

        Of grains that give as many groups, the coarsest is the one to name: hourly rounds are "by hour".
        """
        coarser = [one for one in self.ladder(self.zone) if one.size > self.size]
        ways = [(one.name, one.starts(firsts).tolist()) for one in (self, *coarser)]
        return [*{len(starts): (name, starts) for name, starts in ways if starts[1:]}.values()] or ways[:1]

    def text(self, position: float) -> str:
        return text_of(to_local(position, self.zone)) if self.zone else f"{position:.0f}"
