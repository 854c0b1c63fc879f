"""When outcomes became known, where a table with times of issue does not say. In doubt, they come later."""

from collections.abc import Iterable, Iterator

import numpy as np
from attrs import evolve

from saol_es.inputs.columns.layouts import HUB_LEVEL, HUB_MODEL
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.names import as_word
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows
from saol_es.inputs.table.calendars import period_ends
from saol_es.inputs.table.codes import zone_of
from saol_es.model.events import ABSENT, TIME
from saol_es.model.times import SECOND, span_text

_TIMES_KEPT = 64


def lag_in(rows: Rows) -> int:
    """For how many seconds after a time a hub still forecasts it, counting the second of that last issue."""
    roles = rows.roles
    is_hub = roles.level == HUB_LEVEL or roles.model == HUB_MODEL or any(map(is_horizon, roles.subject))
    if rows.issued is None or rows.times is None or not is_hub:
        return 0
    return int(np.fmax.reduce(rows.issued - rows.times, initial=-SECOND) // SECOND) + 1


def with_known_times(batches: Iterable[Rows], request: Request) -> Iterator[Rows]:
    """An outcome is unknown while its period runs, and through the last issue in which a hub forecasts it."""
    log, seen = request.log, None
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
        if may_run and (log.assumes_timing or (log.delay_microseconds and not log.by_calendar)):
            seen = log.recent()[:, TIME] if seen is None else seen
            are_last_days = "end" in as_word(forecasts.time or "").split("_")
            ends = period_ends(rows.times, seen, zone_of(rows, request), are_last_days=are_last_days)
            known = np.where(ends > rows.times + log.delay_microseconds, ends, ABSENT)
            seen = np.unique(np.append(seen, rows.times[:_TIMES_KEPT]))[:_TIMES_KEPT]
            assumed += ["its period is over"] * (not np.isnan(known).all())
        if lag and log.assumes_timing:
            known = np.fmax(known, rows.times + lag * SECOND)
            reach = f", up to {span_text(int((lag - 1) * SECOND))} after it" * (lag > 1)
            assumed.append(f"its time is no longer forecast{reach}")
        roles = evolve(rows.roles, assumed=f"an outcome is learned once {', and '.join(assumed)}")
        yield evolve(rows, known=known, roles=roles) if assumed else rows
