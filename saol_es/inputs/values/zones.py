"""Putting times from a local clock into UTC, across the hours that the clock skips or repeats."""

from datetime import datetime, timedelta, tzinfo

import numpy as np

from saol_es.model.events import Bools, Floats
from saol_es.model.times import DAY, MINUTE, SECOND, to_datetime, to_microseconds


def both_readings(time: float, zone: tzinfo) -> tuple[float, float]:
    """A local time in UTC, by the offsets before and after the nearest change of the clock.

    The first is the earlier in a repeated hour, and the later in a skipped hour. Elsewhere they are equal.
    """
    first, second = time - _offset(time, zone, fold=0), time - _offset(time, zone, fold=1)
    # Where the clock skips midnight, a plain date still means the start of its day.
    return first, first if first > second and time % DAY == 0 else second


def candidates(times: Floats, is_local: Bools, zone: tzinfo) -> tuple[Floats, Floats]:
    """Both readings of each time."""
    rows = np.flatnonzero(is_local & ~np.isnan(times))
    days, day_of_row = np.unique(times[rows] // DAY * DAY, return_inverse=True)
    at_start = np.array([_offset(day, zone, fold=0) for day in days.tolist()])
    at_end = np.array([_offset(day + DAY - MINUTE, zone, fold=1) for day in days.tolist()])
    both = np.array((times, times))
    both[:, rows] -= at_start[day_of_row]
    # Only on the days when the clock changes does each time need to be looked up.
    if len(rows := rows[(at_start != at_end)[day_of_row]]):
        minutes, minute_of_row = np.unique(times[rows] // MINUTE * MINUTE, return_inverse=True)
        found = np.array([both_readings(minute, zone) for minute in minutes.tolist()])
        both[:, rows] = found[minute_of_row].T + times[rows] % MINUTE
    return both[0], both[1]


def _offset(time: float, zone: tzinfo, fold: int) -> float:
    offset = zone.utcoffset(to_datetime(time).replace(tzinfo=None, fold=fold))
    return (offset or timedelta()).total_seconds() * SECOND


def offset_named(name: str, clock: datetime, zone: tzinfo) -> float | None:
    """The offset that a zone means by an abbreviation, at about that time."""
    moments = clock, clock.replace(fold=1), datetime(clock.year, 1, 1), datetime(clock.year, 7, 1)
    return next(
        (_offset(to_microseconds(at), zone, at.fold) for at in moments if zone.tzname(at) == name), None
    )
