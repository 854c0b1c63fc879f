"""Arithmetic on the local calendar: steps ahead, the step before a series, and the end of a period."""

from collections.abc import Iterator
from datetime import timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saol_es.inputs.values.zones import candidates
from saol_es.model.events import ABSENT, Floats
from saol_es.model.times import DAY, MINUTE, SECOND, SECONDS_PER_UNIT, to_datetime

Dates = NDArray[Any]


def _on_the_clock(times: Floats, zone: tzinfo) -> Floats:
    if zone.utcoffset(None) == timedelta(0):
        return times
    distinct, places = np.unique(np.nan_to_num(times), return_inverse=True)
    offsets = [to_datetime(time).astimezone(zone).utcoffset() or timedelta() for time in distinct.tolist()]
    return np.asarray(times + np.array([offset.total_seconds() * SECOND for offset in offsets])[places])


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


def _monthly_calendars(dates: Dates) -> Iterator[Any]:
    """Each turns months into dates: a fixed day, the last day, and the first or last business day."""
    yield lambda months: months + (dates[0] - _months(dates[0]))
    yield _last_days
    yield lambda months: np.busday_offset(months.astype("datetime64[D]"), 0, "forward")
    yield lambda months: np.busday_offset(_last_days(months), 0, "backward")


def steps_before(times: Floats, others: Floats, zone: tzinfo) -> list[float]:
    """The time before some rising times, on each calendar on which they are evenly spaced.

    A calendar must also hold the `others`, which are times of the same series.
    """
    clock = _on_the_clock(times, zone)
    if np.ptp(clock % DAY) > 0:
        return [times[0] - step] if (step := _even_step(times)) else []
    dates, known = _dates(clock), _dates(_on_the_clock(np.append(times, others), zone))
    found = []
    if step := _even_step(_months(dates)):
        calendars = (on for on in _monthly_calendars(dates) if (on(_months(known)) == known).all())
        found = [on(_months(dates[0]) - step) for on in calendars]
    if not found:
        for days in ("1111111", "1111100"):
            if np.is_busday(known, days).all() and (
                step := _even_step(np.busday_count(dates[0], dates, days))
            ):
                found.append(np.busday_offset(dates[0], -step, weekmask=days))
    starts = np.unique(np.array(found, "datetime64[D]")).astype(np.int64) * DAY + clock[0] % DAY
    return list(_from_the_clock(starts, zone))


def _even_step(points: NDArray[Any]) -> int:
    steps = np.diff(points).astype(np.int64)
    return int(steps[0]) if (steps == steps[0]).all() else 0


def period_ends(times: Floats, others: Floats, zone: tzinfo, *, are_last_days: bool) -> Floats:
    """When the period that each time stands for is over. The spacing of these and the `others` shows it."""
    distinct = np.unique(np.append(times, others))
    distinct = distinct[~np.isnan(distinct)]
    clock = _on_the_clock(distinct, zone)
    dates = _dates(clock)
    if not len(clock) or (np.ptp(clock % DAY) > 0 or (len(clock) == 1 and clock[0] % DAY)):
        step = np.gcd.reduce(np.diff(distinct).astype(np.int64))
        return times + (min(step, DAY) if step >= MINUTE else ABSENT)
    if are_last_days or len(dates) == 1 or (dates == _last_days(_months(dates))).all():
        return shifted(times, 1, "d", zone)
    if (dates == _months(dates)).all():
        return shifted(times, min(np.gcd.reduce(np.diff(_months(dates)).astype(np.int64)), 12), "mo", zone)
    is_weekly = not (np.diff(dates).astype(np.int64) % 7).any()
    return shifted(times, 1, "w" if is_weekly else "d", zone)
