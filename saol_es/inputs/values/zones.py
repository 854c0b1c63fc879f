"""Putting times from a local clock into UTC, across the hours that the clock skips or repeats."""

from datetime import datetime, timedelta, tzinfo

import numpy as np

from saol_es.model.events import Bools, Floats, Ints
from saol_es.model.times import DAY, MINUTE, SECOND, to_datetime

# Rows run in one direction if they take this many steps that way for each step back.
_STEPS_FOR_EACH_TURN = 3
UNKNOWN_PASS = -1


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


def offset_named(name: str, clock: datetime, zone: tzinfo) -> timedelta | None:
    """The offset that a zone means by an abbreviation, at about that time."""
    seasons = [datetime(clock.year, month, 1) for month in (1, 7)]
    for moment in (clock, clock.replace(fold=1), *seasons):
        if zone.tzname(moment) == name:
            return zone.utcoffset(moment)
    return None


def passes(clock_times: Floats, series: Ints, is_doubtful: Bools) -> Ints:
    """Which pass of a repeated hour each doubtful time is on, 0 or 1, where its series' order shows it."""
    order = np.argsort(series, kind="stable")
    times, series, is_doubtful = clock_times[order], series[order], is_doubtful[order]
    is_telling = (series[1:] == series[:-1]) & ~(is_doubtful[1:] & is_doubtful[:-1])
    steps = np.diff(times)[is_telling]
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    found = np.full(len(times), UNKNOWN_PASS)
    if min(rises, falls) * _STEPS_FOR_EACH_TURN <= max(rises, falls):
        rows = np.flatnonzero(is_doubtful)[:: 1 if rises >= falls else -1]
        # The rows of one hour come together, with none of another hour between them.
        is_apart = (abs(np.diff(rows)) > 1) | (np.diff(series[rows]) != 0) | (abs(np.diff(times[rows])) > DAY)
        for hour in np.split(rows, np.flatnonzero(is_apart) + 1):
            steps = np.diff(times[hour])
            # Hourly data shows the turn as a tie, and finer data as a step back.
            turns = np.flatnonzero(steps < 0 if (steps < 0).any() else steps == 0)
            if len(turns) == 1:
                found[order[hour]] = np.arange(len(hour)) > turns[0]
    return found
