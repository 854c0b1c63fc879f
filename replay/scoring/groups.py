"""The groups by which rounds are scored: series, horizons, and periods of the calendar."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, tzinfo
from functools import partial

import numpy as np

from saol_es.history.stream import Grouping, is_among
from saol_es.model.errors import InputError
from saol_es.model.events import ISSUED, TIME, Bools, Floats, Layout
from saol_es.model.options import Option
from saol_es.model.times import DAY, HOUR, MINUTE, span_text, to_datetime
from saol_es.replay.ranges import PERIODS, last_moment, period_of

_MONTH = 30.436875 * DAY


def grouping(by: str, layout: Layout, zone: tzinfo, stream: Iterable[Floats]) -> Grouping:
    """By "series", "horizon" or a kind of period. Only for horizons are all the stream's records read."""
    if by == "horizon":
        return partial(_horizons, layout, zone, _monthly_series(layout, stream, zone))
    return layout.series if by == "series" else partial(_periods, by, zone)


def group_names(by: str, keys: Floats, series: Mapping[float, str]) -> list[str]:
    if by in PERIODS:
        return [period_of(date.fromordinal(int(key)), by).name for key in keys.tolist()]
    return [_horizon_name(key) if by == "horizon" else series[key] for key in keys.tolist()]


def require_horizons(names: Sequence[str]) -> None:
    if list(names) == ["unknown"]:
        raise InputError(
            "no round says when it was issued, so none has a horizon. Give that column with ",
            *(Option("issued"), "."),
        )


def _periods(kind: str, zone: tzinfo, records: Floats) -> Floats:
    """For each round, the ordinal of the first day of its day, week, month, quarter or year."""
    times, starts, keys = np.sort(records[:, TIME]), [], []
    if np.isnan(times).any():
        raise InputError(
            f"some rounds have no time, so they belong to no {kind}. Choose a range of rounds that all have "
            "one, or name the table's column with ",
            *(Option("time"), "."),
        )
    while len(times):
        period = period_of(to_datetime(times[0]).astimezone(zone).date(), kind)
        starts.append(times[0])
        keys.append(period.first.toordinal())
        # Where clocks go back over midnight, a day's last hour comes again after the next day has begun.
        times = times[times.searchsorted(max(last_moment(period.last, zone), times[0]), "right") :]
    return np.array(keys, np.float64)[np.searchsorted(starts, records[:, TIME], "right") - 1]


def _monthly_series(layout: Layout, batches: Iterable[Floats], zone: tzinfo) -> Floats:
    """The keys of a stream's series whose times are all the first or the last days of months.

    Give all its records. Only issues on such days too can show that of a series with a single time.
    """
    monthly, others = [np.empty((3, 0))], [np.empty(0)]
    for records in batches:
        timed = np.vstack([layout.series(records), records[:, TIME], records[:, ISSUED]])
        timed = timed.compress(~np.isnan(timed.sum(axis=0)), axis=1)
        is_edge = _is_edge(timed[1], zone)
        monthly.append(timed[:, is_edge])
        others.append(np.unique(timed[0, ~is_edge]))
    keys, times, issues = np.hstack(monthly)
    distinct, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    gaps = abs(times - times[firsts][places])
    others.append(keys[(gaps > 0) & (gaps < 27 * DAY)])  # As a month's last day and the next day.
    is_shown = (gaps > 0) | (_is_edge(issues, zone) & (times - issues > 27 * DAY))
    return np.setdiff1d(distinct[places[is_shown]], np.concatenate(others))


def _is_edge(moments: Floats, zone: tzinfo) -> Bools:
    days = on_clocks(moments, zone).astype("datetime64[D]")
    return np.asarray((days - 1).astype("datetime64[M]") != (days + 1).astype("datetime64[M]"))


def _horizons(layout: Layout, zone: tzinfo, monthly: Floats, records: Floats) -> Floats:
    """From each round's issue to its time, in microseconds. It is infinite where either is absent.

    Horizons that people call the same get the same number. So days are counted on the zone's clocks, the
    months of a `monthly` series are all as long, and an issue at an odd second counts from the hour before.
    """
    spans = records[:, TIME] - records[:, ISSUED]
    horizons, known = np.full(len(spans), np.inf), ~np.isnan(spans)
    spans, (targets, issues) = spans[known], (on_clocks(records[known, at], zone) for at in (TIME, ISSUED))
    local = (targets - issues).astype(np.int64)
    unit = np.where((spans % MINUTE != 0) & (spans > HOUR), HOUR, np.where(spans > MINUTE, MINUTE, 1e6))
    horizons[known] = np.where(local % DAY == 0, local, np.ceil(spans / unit) * unit)
    in_months = is_among(layout.series(records), monthly) & known
    targets, issues = (moments[in_months[known]].astype("datetime64[M]") for moments in (targets, issues))
    horizons[in_months] = (targets - issues).view(int) * _MONTH
    return np.asarray(horizons + 0.0)  # Adding 0 turns -0.0 into 0.0.


def _horizon_name(horizon: float) -> str:
    if horizon in (0, np.inf):
        return "unknown" if horizon else "0"
    return f"{horizon / _MONTH:.0f}mo" if horizon % _MONTH == 0 else span_text(horizon)


def on_clocks(moments: Floats, zone: tzinfo) -> np.ndarray:
    import pyarrow as pa  # It is slow to load, and most audits do without.
    import pyarrow.compute as pc

    stamps = pa.array(moments.astype(np.int64), pa.timestamp("us", zone))
    return np.asarray(pc.local_timestamp(stamps))
