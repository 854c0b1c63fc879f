"""When an outcome may be learned from. A decision learns only from what was known at its issue.

Calendars are worked out here, once, and the result is stored with the event. So the reducer compares only
moments, and a later change to a zone's rules cannot change a replay.
"""

from datetime import UTC, date, datetime, time, timedelta, tzinfo

import numpy as np

from saol_es.model.events import (
    ABSENT,
    DECIDED,
    DUE,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    OFFSET,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Floats,
)
from saol_es.model.settings import Settings
from saol_es.model.times import DAY, SECOND, span_text, to_datetime, to_microseconds

_FIRST_DAY = date(1970, 1, 1)
# The days on which a datetime can hold both ends, in any zone.
_DAYS = (date.min - _FIRST_DAY).days + 8, (date.max - _FIRST_DAY).days - 8


def issue_moments(records: Floats) -> Floats:
    """When each round counts as issued: at its time, unless it says otherwise."""
    return np.where(np.isnan(records[:, ISSUED]), records[:, TIME], records[:, ISSUED])


def set_due(settings: Settings, records: Floats, zone: tzinfo = UTC) -> None:
    """Give each event that brings a first outcome the moment from which that may be learned, or none.

    `verify` works this out again, so what it gives is part of the format. So is the zone's offset,
    which it gives to every event of an extended layout.
    """
    if settings.format == 1:
        return
    kinds, times, issued, known = (np.array(records[:, field]) for field in (KIND, TIME, ISSUED, KNOWN))
    if settings.layout.is_extended and records.shape[1] > OFFSET:
        records[:, OFFSET] = offsets_at(times, zone)
    is_backtested, has_issue = kinds == WHOLE_ROUND, ~np.isnan(issued)
    due = np.where(has_issue, times, ABSENT)
    if settings.calendar:
        due = period_ends(times, settings.calendar, zone)
    elif settings.assumes_timing:
        due = np.where(is_backtested & ~has_issue, period_ends(times, "1d", zone), due)
    due = np.where(np.isnan(known), due + settings.delay_microseconds, known)
    # Backtested rounds that are issued at one moment never learn from each other.
    due = np.fmax(due, np.where(is_backtested, np.where(has_issue, issued, times) + 1, ABSENT))
    records[:, DUE] = np.where((is_backtested | (kinds == OBSERVED)) & ~np.isnan(due), due, ABSENT)


def offset_at(time: float, zone: tzinfo) -> float:
    return (to_datetime(time).astimezone(zone).utcoffset() or timedelta()).total_seconds() * SECOND


def offsets_at(times: Floats, zone: tzinfo) -> Floats:
    """How far the zone's clock is ahead of UTC at each time, and 0 where there is none."""
    if (fixed := zone.utcoffset(None)) is not None:
        return np.where(np.isnan(times), 0.0, fixed.total_seconds() * SECOND)

    def looked_up(moments: Floats) -> Floats:
        distinct, places = np.unique(moments, return_inverse=True)
        return np.array([offset_at(moment, zone) for moment in distinct.tolist()])[places]

    moments = np.nan_to_num(times)
    days, places = np.unique(moments // DAY * DAY, return_inverse=True)
    at_start = looked_up(days)
    # Only on a day when the clock changes does each time need to be looked up.
    offsets, changes = at_start[places], (at_start != looked_up(days + DAY))[places]
    offsets[changes] = looked_up(moments[changes])
    return np.where(np.isnan(times), 0.0, offsets)


def stamp_arrivals(settings: Settings, records: Floats, rounds_before: int, now: float) -> None:
    """Give new rounds with no time the present, a microsecond apart, so that each learns from the last."""
    opens = records[:, KIND] <= DECIDED
    places = np.where(opens, np.cumsum(opens), records[:, ROUND] - rounds_before)
    is_stamped = (places > 0) & np.isnan(records[:, TIME])
    records[is_stamped, TIME] = now + places[is_stamped] - 1
    if settings.format > 1:
        is_in_hand = is_stamped & (records[:, KIND] == WHOLE_ROUND) & np.isnan(records[:, KNOWN])
        records[is_in_hand, KNOWN] = records[is_in_hand, TIME]


def period_ends(times: Floats, calendar: str, zone: tzinfo) -> Floats:
    """The first moment after the calendar day ("1d") or ISO week ("1w") that holds each time."""
    days = np.floor(times / DAY)
    if zone.utcoffset(None) == timedelta(0):
        # 1 January 1970 was a Thursday.
        return np.asarray((days + 1 if calendar == "1d" else np.floor((days + 3) / 7) * 7 + 4) * DAY)
    # A local day ends on the same day in UTC or one of the next two, and only those need the zone's rules.
    near = np.unique(np.clip(np.unique(days[~np.isnan(days)])[:, None] + np.arange(3), *_DAYS))
    if calendar == "1w":
        near = np.unique(np.ceil((near - 4) / 7) * 7 + 4)
    starts = np.array([*(first_moment(_FIRST_DAY + timedelta(day), zone) for day in near.tolist()), ABSENT])
    return np.asarray(starts[starts[:-1].searchsorted(times, "right")])


def first_moment(day: date, zone: tzinfo) -> float:
    return to_microseconds(datetime.combine(day, time(), zone))


def describe(
    settings: Settings,
    *,
    has_times: bool,
    has_issued: bool = False,
    has_known: bool = False,
    zone: object = "UTC",
    is_live: bool = False,
    assumed: str | None = None,
) -> str:
    """The timing in plain words, for rounds that have those fields. It says what was assumed."""
    if assumed:
        return f"assumed: {assumed}. If outcomes came sooner or later, say so with a known column or a delay."
    span = settings.delay_microseconds and span_text(settings.delay_microseconds)
    waits = []
    if has_known:
        waits.append("at the moment given as known")
    elif has_issued and not settings.calendar:
        waits.append(f"by forecasts issued {f'{span} or more after' if span else 'at or after'} its time")
    elif has_times and settings.calendar:
        period = "day" if settings.calendar == "1d" else "week"
        waits.append(f"{f'{span} after' if span else 'once'} its calendar {period} is over, in {zone}")
    elif span:
        waits.append(f"{span} after its time")
    elif has_times and settings.assumes_timing and not is_live:
        return (
            f"assumed: an outcome is learned once its calendar day is over, in {zone}. "
            "If they came sooner or later, say so with an issued or known column, or a delay."
        )
    if settings.together > 1:
        waits.append(f"once its group of {settings.together:,} rounds is decided")
    if settings.delay:
        waits.append(f"after {settings.delay:,} more round{'s' * (settings.delay > 1)}")
    if not waits and is_live:
        return "live: an outcome is learned when it arrives."
    # Only a log of forecasts records whether its timing was given.
    if not waits and (settings.assumes_timing or settings.problem != "forecast"):
        return "assumed: an outcome is learned before the next row. If they came later, say so with a delay."
    return f"as given: an outcome is learned {', and '.join(waits) or 'before the next row'}."
