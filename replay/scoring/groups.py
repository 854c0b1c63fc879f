"""The groups by which rounds are scored: horizons, and periods of the calendar."""

from collections.abc import Iterable
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.model.errors import InputError
from saol_es.model.events import ISSUED, TIME, Floats, Ints
from saol_es.model.options import Option
from saol_es.model.times import DAY, HOUR, MINUTE, span_text
from saol_es.replay.ranges import period_of

_MONTH = 30.436875 * DAY


def is_monthly(batches: Iterable[Floats], zone: tzinfo) -> bool:
    """Whether a stream's times are all the first days of months, or all the last. Give all its records.

    A stream with a single time is judged together with its issues.
    """
    times = issues = np.empty(0, "datetime64[D]")
    for records in batches:
        timed = records[~np.isnan(records[:, TIME] + records[:, ISSUED]), : ISSUED + 1]
        times = np.union1d(times, _days(timed[:, TIME], zone))
        if not _are_edges_of_months(times):
            return False
        issues = np.union1d(issues, _days(timed[:, ISSUED], zone))
    days = times if len(times) > 1 else np.union1d(times, issues)
    return len(days) > 1 and _are_edges_of_months(days)


def _are_edges_of_months(days: np.ndarray) -> bool:
    return any((some == some.astype("datetime64[M]")).all() for some in (days, days + 1))


def horizons_of(records: Floats, zone: tzinfo, in_months: bool) -> Floats:
    """From each round's issue to its time, in microseconds. It is infinite where either is absent.

    Horizons that people call the same get the same number. So days are counted on the zone's clocks, the
    months of a monthly series are all as long, and an issue at an odd second counts from the hour before.
    """
    spans = records[:, TIME] - records[:, ISSUED]
    horizons, known = np.full(len(spans), np.inf), ~np.isnan(spans)
    spans, (targets, issues) = spans[known], (on_clocks(records[known, at], zone) for at in (TIME, ISSUED))
    if in_months:
        horizons[known] = (targets.astype("datetime64[M]") - issues.astype("datetime64[M]")).view(
            int
        ) * _MONTH
    else:
        local = (targets - issues).astype(np.int64)
        unit = np.where((spans % MINUTE != 0) & (spans > HOUR), HOUR, np.where(spans > MINUTE, MINUTE, 1e6))
        horizons[known] = np.where(local % DAY == 0, local, np.ceil(spans / unit) * unit)
    return np.asarray(horizons + 0.0)  # Adding 0 turns -0.0 into 0.0.


def horizon_name(horizon: float) -> str:
    if horizon == np.inf:
        return "unknown"
    if not horizon:
        return "0"
    return f"{horizon / _MONTH:.0f}mo" if horizon % _MONTH == 0 else span_text(horizon)


def horizon_names(horizons: list[float]) -> list[str]:
    """The names of distinct horizons, of which at least one must be known."""
    if horizons == [np.inf]:
        raise InputError(
            "no round says when it was issued, so none has a horizon. Give that column with ",
            *(Option("issued"), "."),
        )
    return list(map(horizon_name, horizons))


def periods_of(times: Floats, kind: str, zone: tzinfo) -> tuple[list[str], Ints]:
    """The names of the days, weeks, months, quarters or years in order, and each time's place among them."""
    if np.isnan(times).any():
        raise InputError(
            f"some rounds have no time, so they belong to no {kind}. Name its column with ",
            Option("time"),
            ".",
        )
    days, places = np.unique(_days(times, zone), return_inverse=True)
    names, groups = np.unique([period_of(day, kind).name for day in days.tolist()], return_inverse=True)
    return names.tolist(), groups[places]


def on_clocks(moments: Floats, zone: tzinfo) -> np.ndarray:
    stamps = pa.array(moments.astype(np.int64), pa.timestamp("us", zone))
    return np.asarray(pc.local_timestamp(stamps))


def _days(moments: Floats, zone: tzinfo) -> np.ndarray:
    return on_clocks(moments, zone).astype("datetime64[D]")
