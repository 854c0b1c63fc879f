"""What `set_due` works out for a batch, for one record. numpy is slow, so it is asked once a day."""

from datetime import tzinfo
from functools import lru_cache

import numpy as np

from saol_es.model.times import DAY
from saol_es.model.timing import offsets_at, period_ends


def offset_at(time: float, zone: tzinfo) -> float:
    at_start, at_end = _offsets_around(time // DAY * DAY, zone)
    return at_start if at_start == at_end else float(offsets_at(np.array([time]), zone)[0])


def period_end(time: float, calendar: str, zone: tzinfo) -> float:
    end = _end_after(time // DAY * DAY, calendar, zone)
    while end <= time:
        end = _end_after(end, calendar, zone)
    return end


@lru_cache(1_024)
def _end_after(time: float, calendar: str, zone: tzinfo) -> float:
    return float(period_ends(np.array([time]), calendar, zone)[0])


@lru_cache(1_024)
def _offsets_around(day: float, zone: tzinfo) -> list[float]:
    return list(map(float, offsets_at(np.array([day, day + DAY]), zone)))
