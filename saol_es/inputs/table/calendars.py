"""Arithmetic on the local calendar: steps ahead, the step before a series, and the end of a period."""

from datetime import timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saol_es.inputs.values.ranks import first_rows, joint_ranks
from saol_es.inputs.values.zones import candidates
from saol_es.model.events import ABSENT, Bools, Floats, Ints
from saol_es.model.times import DAY, MINUTE, SECOND, SECONDS_PER_UNIT
from saol_es.model.timing import offsets_at

Dates = NDArray[Any]


def _on_the_clock(times: Floats, zone: tzinfo) -> Floats:
    return times + offsets_at(times, zone)


def _from_the_clock(clock: Floats, zone: tzinfo) -> Floats:
    return clock if zone.utcoffset(None) == timedelta(0) else candidates(clock, ~np.isnan(clock), zone)[0]


def _dates(clock: Floats) -> Dates:
    return (np.nan_to_num(clock) // DAY).astype(np.int64).astype("datetime64[D]")


def _months(dates: Dates) -> Dates:
    return dates.astype("datetime64[M]")


def _last_days(months: Dates) -> Dates:
    return np.asarray((months + 1).astype("datetime64[D]") - 1)


def shifted(times: Floats, counts: Floats | float, unit: str, zone: tzinfo) -> Floats:
    """So many units later. Days, weeks and months go by the local clock, and a month's end stays one."""
    if unit in ("min", "h"):
        return times + counts * SECONDS_PER_UNIT[unit] * SECOND
    clock = _on_the_clock(times, zone)
    if unit != "mo":
        return _from_the_clock(clock + counts * SECONDS_PER_UNIT[unit] * SECOND, zone)
    dates = _dates(clock)
    months = _months(dates) + np.nan_to_num(counts).astype(np.int64)
    same_days = np.minimum(months + (dates - _months(dates)), _last_days(months))
    moved = np.where(dates == _last_days(_months(dates)), _last_days(months), same_days)
    return _from_the_clock(clock + (moved - dates).astype(np.int64) * DAY + 0 * counts, zone)


def steps_before(first: float, spaced: Floats, others: Floats, zone: tzinfo) -> list[float]:
    """The time one step before `first`, on each calendar on which some rising times are evenly `spaced`.

    A calendar must also hold the `others`, which are times of the same series. Plain calendars come first.
    """
    clock = _on_the_clock(np.append(first, spaced), zone)
    if np.ptp(clock % DAY) > 0:
        return [first - step] if (step := _even_step(spaced)) else []
    start, dates = _dates(clock)[0], _dates(clock)[1:]
    known = _dates(np.append(clock, _on_the_clock(others, zone)))
    found = []
    if step := _even_step(_months(dates)):
        months = np.append(_months(known), _months(start) - step)
        monthly = (
            months + (start - _months(start)),
            _last_days(months),
            np.busday_offset(months.astype(dates.dtype), 0, "forward"),
            np.busday_offset(_last_days(months), 0, "backward"),
        )
        found = [days[-1] for days in monthly if (days[:-1] == known).all()]
    for week in () if found else ("1111111", "1111100"):
        if np.is_busday(known, week).all() and (step := _even_step(np.busday_count(start, dates, week))):
            found.append(np.busday_offset(start, -step, weekmask=week))
    days = np.array(list(dict.fromkeys(found)), "datetime64[D]")
    return list(_from_the_clock(days.astype(np.int64) * DAY + clock[0] % DAY, zone))


def _even_step(points: NDArray[Any]) -> int:
    steps = np.diff(points).astype(np.int64)
    return int(steps[0]) if (steps == steps[0]).all() else 0


def distinct_times(series: Ints, times: Floats) -> tuple[Ints, Floats, Ints]:
    """The pairs of a series and a time that occur, in order; and each row's pair, or -1 if it has no time."""
    timed, pairs = np.flatnonzero(~np.isnan(times)), np.full(len(times), -1)
    pairs[timed], count = joint_ranks([series[timed], times[timed]], len(timed))
    firsts = timed[first_rows(pairs[timed], count)]
    return series[firsts], times[firsts], pairs


def period_ends(series: Ints, times: Floats, zone: tzinfo, *, are_last_days: bool, are_all: bool) -> Floats:
    """When the period that each time stands for is over, by the spacing of its own series' times.

    Unless these `are_all` the times, a series' only one begins the longest period that it could. If they are,
    a lone first of a month beside other series is taken for a month.
    """
    series, times, pairs = distinct_times(series, times)
    begins = np.diff(series, prepend=series[:1] - 1) != 0
    starts, own = np.flatnonzero(begins), np.cumsum(begins) - 1

    def step(points: NDArray[Any]) -> Ints:
        """The longest that divides all the gaps within each one's series, or 0 if that has none."""
        return np.asarray(np.gcd.reduceat(np.diff(points.astype(np.int64), prepend=0) * ~begins, starts)[own])

    def throughout(holds: Bools) -> Bools:
        return np.asarray(np.logical_and.reduceat(holds, starts)[own])

    clock, gap = _on_the_clock(times, zone), step(times)
    is_open = (gap == 0) & (not are_all)
    is_timed = np.where(gap, step(clock % DAY), clock % DAY) > 0
    by_clock = times + np.select([is_open, gap >= MINUTE], [DAY, np.minimum(gap, DAY)], ABSENT)
    dates = _dates(clock)
    months = _months(dates)
    is_day = throughout(dates == _last_days(months)) | ((gap == 0) & (len(starts) == 1))
    # January may begin a year, July half of one, and April a quarter.
    counts = np.where(is_open, np.gcd(months.astype(np.int64), 12), np.clip(step(months), 1, 12))
    days = np.select(
        [
            are_last_days | (is_day & ~is_open),
            throughout(dates == months),
            (is_open | (gap > 0)) & (step(dates) % 7 == 0),
        ],
        [1, ((months + counts).astype(dates.dtype) - dates).astype(np.int64), 7],
        1,
    )
    return np.append(np.where(is_timed, by_clock, _from_the_clock(clock + days * DAY, zone)), ABSENT)[pairs]
