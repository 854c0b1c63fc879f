"""When outcomes became known, where a table with times of issue does not say. In doubt, they come later."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from attrs import evolve

from saol_es.inputs.columns.layouts import HUB_LEVEL, HUB_MODEL
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.names import as_word
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows
from saol_es.inputs.table.calendars import distinct_times, period_ends
from saol_es.inputs.table.codes import Codes
from saol_es.model.events import ABSENT, TIME, Floats, Ints
from saol_es.model.times import SECOND, span_text
from saol_es.model.zones import parse_zone

# Of each series, this many of the first times are kept for later batches.
_TIMES_KEPT = 8
# A series' step shows only with its second time, which is looked for this many batches ahead.
_BATCHES_AHEAD = 8


def lag_in(rows: Rows) -> int:
    """For how many seconds after a time a hub still forecasts it, counting the second of that last issue."""
    roles = rows.roles
    is_hub = roles.level == HUB_LEVEL or roles.model == HUB_MODEL or any(map(is_horizon, roles.subject))
    if rows.issued is None or rows.times is None or not is_hub:
        return 0
    return int(np.fmax.reduce(rows.issued - rows.times, initial=-SECOND) // SECOND) + 1


def with_known_times(batches: Iterable[Rows], request: Request) -> Iterator[Rows]:
    """An outcome is unknown while its period runs, and through the last issue in which a hub forecasts it."""
    settings = request.log.settings
    waits = settings.assumes_timing or (settings.delay_microseconds and not settings.calendar)
    for rows, ends in _Periods(request).of(batches) if waits else ((rows, None) for rows in batches):
        lag, assumed = max(rows.roles.lag_seconds, request.stored.lag_seconds), []
        roles = evolve(rows.roles, lag_seconds=lag) if lag else rows.roles
        times, known = np.asarray(rows.times), rows.known
        if ends is not None and (ends > times + settings.delay_microseconds).any():
            known = np.where(ends > times + settings.delay_microseconds, ends, ABSENT)
            assumed.append("its period is over")
        if lag and settings.assumes_timing and _lacks_known_times(rows):
            known = np.fmax(ABSENT if known is None else known, times + lag * SECOND)
            reach = f", up to {span_text(int((lag - 1) * SECOND))} after it" * (lag > 1)
            assumed.append(f"its time is no longer forecast{reach}")
        if assumed:
            roles = evolve(roles, assumed=f"an outcome is learned once {', and '.join(assumed)}")
        yield evolve(rows, known=known, roles=roles)


def _lacks_known_times(rows: Rows) -> bool:
    return rows.known is None and rows.times is not None and rows.outcomes is not None


class _Periods:
    """The ends of the periods of a source's times, each by the times of its own series."""

    def __init__(self, request: Request) -> None:
        self._request, self._names = request, Codes()
        self._series, self._times = np.zeros(0, np.int64), np.zeros(0)

    def of(self, batches: Iterable[Rows]) -> Iterator[tuple[Rows, Floats | None]]:
        """Each batch, with its ends if forecasts may have been issued while its periods ran."""
        held, is_whole = deque[tuple[Rows, Ints | None]](), False
        for rows in batches:
            # A cutoff is the last time that the models saw, so its period was over.
            issued = rows.roles.issued if rows.names else self._request.stored.issued
            may_run = _lacks_known_times(rows) and as_word(issued or "cutoff") != "cutoff"
            held.append((rows, self._noted(rows) if may_run else None))
            is_whole = is_whole or rows.progress == 1
            while len(held) > (_BATCHES_AHEAD if may_run and rows.progress and not is_whole else 0):
                yield self._ends(*held.popleft(), is_whole=is_whole)
        yield from (self._ends(*pair, is_whole=True) for pair in held)

    def _noted(self, rows: Rows) -> Ints:
        """Keep the first times of some rows' series, and return the number of each row's."""
        streams, series = (self._names.of_column(names, len(rows)) for names in (rows.streams, rows.series))
        own = (streams << 32) + series
        series, times, _ = distinct_times(
            np.append(self._series, own), np.append(self._times, np.asarray(rows.times))
        )
        is_kept = np.arange(len(series)) - series.searchsorted(series) < _TIMES_KEPT
        self._series, self._times = series[is_kept], times[is_kept]
        return own

    def _ends(self, rows: Rows, series: Ints | None, *, is_whole: bool) -> tuple[Rows, Floats | None]:
        if series is None:
            return rows, None
        roles, logged = (
            rows.roles if rows.names else self._request.stored,
            self._request.log.recent()[:, TIME],
        )
        # The log's times count as those of one more series.
        times = np.concatenate([rows.times, self._times, logged])
        series = np.concatenate([series, self._series, np.full(len(logged), -1)])
        # A series with few times shows little, so no period is shorter than that of all the series together.
        ends = [
            period_ends(
                groups,
                times,
                parse_zone(rows.zone),
                are_last_days="end" in as_word(roles.time or "").split("_"),
                # Outcomes that come by themselves are in hand.
                are_all=is_whole or not rows.names,
            )
            for groups in ([0 * series, series] if rows.streams or rows.series else [0 * series])
        ]
        return rows, np.fmax.reduce(ends)[: len(rows)]
