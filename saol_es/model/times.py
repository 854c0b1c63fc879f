"""Moments in time, which events hold as microseconds since 1970 in UTC."""

from datetime import UTC, date, datetime, timedelta, tzinfo
from math import isfinite

import numpy as np

from saol_es.model.errors import InputError

Moment = datetime | date | np.datetime64 | str

# In microseconds.
SECOND, MINUTE, HOUR, DAY = 1e6, 60e6, 3_600e6, 86_400e6
SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_microseconds(moment: Moment) -> float:
    """Convert a datetime, a date or ISO 8601 text. One with no zone is in UTC."""
    if isinstance(moment, np.datetime64):
        moment = moment.astype("datetime64[us]").item()
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment.strip())
        except ValueError:
            raise InputError(f"{moment!r} is not a time. Write it like 2024-03-01T14:00Z.") from None
    elif not isinstance(moment, date) or moment != moment:
        raise InputError(f"{moment!r} is not a time. Give a datetime, or text like 2024-03-01T14:00Z.")
    elif not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    if not 1 < moment.year < 9999:  # Beyond these, a time would overflow in some zone.
        raise InputError(f"{moment.isoformat()} is outside the years 2 to 9998.")
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return float((moment - _EPOCH) // _MICROSECOND)


def to_datetime(microseconds: float) -> datetime:
    return _EPOCH + timedelta(microseconds=int(microseconds))


def to_text(microseconds: float) -> str:
    return to_datetime(microseconds).isoformat().replace("+00:00", "Z")


def span_text(microseconds: float) -> str:
    """A length of time in the largest unit, up to days, that divides it.

    >>> span_text(5_400e6), span_text(-86_400e6)
    ('90min', '-1d')
    """
    for unit in ("d", "h", "min"):
        count, rest = divmod(microseconds, SECONDS_PER_UNIT[unit] * 1_000_000)
        if not rest:
            return f"{count:.0f}{unit}"
    return f"{microseconds / 1e6:.15g}s"


def to_local(microseconds: float, zone: tzinfo) -> datetime | None:
    """None for a moment that is absent or infinite."""
    return to_datetime(microseconds).astimezone(zone) if isfinite(microseconds) else None
