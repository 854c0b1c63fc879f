"""When one record's period ends, as `set_due` has it. numpy is slow, so it is asked once a day."""

from datetime import tzinfo
from functools import lru_cache

import numpy as np

from saol_es.model.times import DAY
from saol_es.model.timing import period_ends


def period_end(time: float, calendar: str, zone: tzinfo) -> float:
    end = _end_after(time // DAY * DAY, calendar, zone)
    while end <= time:
        end = _end_after(end, calendar, zone)
    return end


@lru_cache(1_024)
def _end_after(time: float, calendar: str, zone: tzinfo) -> float:
    return float(period_ends(np.array([time]), calendar, zone)[0])
