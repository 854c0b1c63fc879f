"""When outcomes became known, where a table with times of issue does not say. In doubt, they come later."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from attrs import evolve

from saol_es.inputs.columns.layouts import HUB_LEVEL, HUB_MODEL
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.names import as_word
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows
from saol_es.inputs.table.calendars import distinct_times, period_ends
from saol_es.inputs.table.codes import Codes
from saol_es.model.events import ABSENT, TIME, Floats
from saol_es.model.times import SECOND, span_text
from saol_es.model.zones import parse_zone

# Of each series, this many of the first times are kept for later batches.
_TIMES_KEPT = 8


def lag_in(rows: Rows) -> int:
    """For how many seconds after a time a hub still forecasts it, counting the second of that last issue."""
    roles = rows.roles
    is_hub = roles.level == HUB_LEVEL or roles.model == HUB_MODEL or any(map(is_horizon, roles.subject))
    if rows.issued is None or rows.times is None or not is_hub:
        return 0
    return int(np.fmax.reduce(rows.issued - rows.times, initial=-SECOND) // SECOND) + 1


class _Periods:
    """The ends of the periods of a source's times, each by the earlier times of its own series."""

    def __init__(self, logged: Floats) -> None:
        # The log's times count as those of one more series.
        self._names, self._series, self._times = Codes(), np.full(len(logged), -1), logged

    def ends(self, rows: Rows, *, are_last_days: bool) -> Floats:
        streams, series = (self._names.of_column(names, len(rows)) for names in (rows.streams, rows.series))
        series, times = (
            np.append(self._series, (streams << 32) + series),
            np.append(self._times, np.asarray(rows.times)),
        )
        ends_by = partial(period_ends, times=times, zone=parse_zone(rows.zone), are_last_days=are_last_days)
        # A series with few times shows little, so no period is shorter than that of all the series together.
        ends = ends_by(np.zeros_like(series))
        if rows.streams or rows.series:
            ends = np.fmax(ends, ends_by(series))
        series, times, _ = distinct_times(series, times)
        is_kept = np.arange(len(series)) - series.searchsorted(series) < _TIMES_KEPT
        self._series, self._times = series[is_kept], times[is_kept]
        return ends[len(ends) - len(rows) :]


def with_known_times(batches: Iterable[Rows], request: Request) -> Iterator[Rows]:
    """An outcome is unknown while its period runs, and through the last issue in which a hub forecasts it."""
    settings, periods = request.log.settings, None
    for rows in batches:
        lag = max(rows.roles.lag_seconds, request.stored.lag_seconds)
        rows = evolve(rows, roles=evolve(rows.roles, lag_seconds=lag)) if lag else rows
        if rows.known is not None or rows.times is None or rows.outcomes is None:
            yield rows
            continue
        known, assumed = np.full(len(rows), ABSENT), []
        # A cutoff is the last time that the models saw, so its period was over.
        forecasts = rows.roles if rows.names else request.stored
        may_run = as_word(forecasts.issued or "cutoff") != "cutoff"
        if may_run and (settings.assumes_timing or (settings.delay_microseconds and not settings.calendar)):
            periods = periods or _Periods(request.log.recent()[:, TIME])
            ends = periods.ends(rows, are_last_days="end" in as_word(forecasts.time or "").split("_"))
            known = np.where(ends > rows.times + settings.delay_microseconds, ends, ABSENT)
            assumed += ["its period is over"] * (not np.isnan(known).all())
        if lag and settings.assumes_timing:
            known = np.fmax(known, rows.times + lag * SECOND)
            reach = f", up to {span_text(int((lag - 1) * SECOND))} after it" * (lag > 1)
            assumed.append(f"its time is no longer forecast{reach}")
        roles = evolve(rows.roles, assumed=f"an outcome is learned once {', and '.join(assumed)}")
        yield evolve(rows, known=known, roles=roles) if assumed else rows
