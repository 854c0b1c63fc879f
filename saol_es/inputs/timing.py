"""What a source's times say about when its outcomes were known, read so that none is learned too soon."""

from collections.abc import Mapping
from datetime import UTC
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import evolve

from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.dialect import Dialect
from saol_es.inputs.drafts import Draft
from saol_es.inputs.faults import Fault
from saol_es.inputs.names import HUB_LEVEL, HUB_MODEL
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows
from saol_es.inputs.values.arrays import is_present
from saol_es.inputs.values.moments import MomentReader, are_bare_dates
from saol_es.model.events import ABSENT, Floats
from saol_es.model.times import SECOND, span_text
from saol_es.model.timing import period_ends

_SHORTEST_DAY = 23 * 3_600 * SECOND
_TOO_EARLY = Fault(
    "is before the time that the row is for, so its outcome would be learned too soon. Correct it. If "
    "outcomes do come out in advance, give each forecast's earlier time of issue with --issued."
)
_UNPLACED_DAY = Fault(
    "has an offset but no zone, and outcomes wait for the end of their local day. Give the zone as "
    "--timezone, like Europe/Berlin or +05:30; or say when outcomes came with --issued, --known or --delay.",
    is_ambiguity=True,
)


def checked_known(draft: Draft, fields: Mapping[str, Any], dialect: Dialect, request: Request) -> Floats:
    """When the outcomes became known. Beside times of day, a bare date is the end of that day."""
    (name, column), times, known = draft.cells.parts("known")[0], fields["times"], fields["known"]
    zone = UTC if dialect.time_unit == "d" else dialect.zone
    has_clock = period_ends(times - 1, "1d", zone) > times
    if has_clock.any() and (request.is_feed or are_bare_dates(column[:1]).all()):
        is_bare = are_bare_dates(column)
        # A feed's records stand alone. In a table, a date among times of day is how a midnight was saved.
        is_whole_day = is_bare & has_clock if request.is_feed else is_bare.all()
        known = np.where(is_whole_day & ~np.isnan(known), period_ends(known, "1d", zone), known)
    # Some outcomes, such as day-ahead prices, are out before their time, though after their forecasts.
    outcomes = fields.get("outcomes")
    if outcomes is not None and ("issued" in fields or not request.stored.issued):
        is_given = is_present(outcomes) if isinstance(outcomes, pa.Array) else ~np.isnan(outcomes)
        is_early = is_given & (known < times) & ~(known > fields.get("issued", ABSENT))
        draft.note(name, column, dict.fromkeys(np.flatnonzero(is_early).tolist(), _TOO_EARLY))
    return np.asarray(known)


def note_unplaced_days(
    draft: Draft, fields: Mapping[str, Any], moments: MomentReader, request: Request
) -> None:
    """An offset does not say when the clock changes, so it cannot show where each local day ends."""
    if moments.dialect.timezone or not (draft.cells.values or draft.cells.parts("value")):
        return
    if known := draft.cells.parts("known"):
        goes_by_days = bool(are_bare_dates(known[0][1][:1]).all())
    else:
        goes_by_days = request.by_calendar or (request.assumes_timing and "issued" not in fields)
    parts = draft.cells.parts("time")
    if not (goes_by_days and moments.has_offsets([column for _, column in parts])):
        return
    if request.by_calendar or (np.diff(np.unique(fields["times"])) < _SHORTEST_DAY).any():
        draft.note(*parts[0], {int(np.isnan(fields["times"]).argmin()): _UNPLACED_DAY})


def lag_in(rows: Rows) -> int:
    """For how many seconds after a time a hub still forecasts it, counting the second of that last issue."""
    roles = rows.roles
    is_hub = roles.level == HUB_LEVEL or roles.model == HUB_MODEL
    if rows.issued is None or rows.times is None:
        return 0
    if not (is_hub or any(map(is_horizon, (roles.stream or "").split(",")))):
        return 0
    return int(np.fmax.reduce(rows.issued - rows.times, initial=-SECOND) // SECOND) + 1


def with_lag(rows: Rows, request: Request) -> Rows:
    """Keep a hub's outcomes unknown through the last issue that forecasts them, unless told otherwise."""
    lag = max(rows.roles.lag_seconds, request.stored.lag_seconds)
    if not lag:
        return rows
    rows = evolve(rows, roles=evolve(rows.roles, lag_seconds=lag))
    if not request.assumes_timing or rows.known is not None or rows.times is None or rows.outcomes is None:
        return rows
    reach = f"up to {span_text(int((lag - 1) * SECOND))} after it" if lag > 1 else "at that time"
    notice = (
        f"A time is still forecast {reach}, so its outcome is assumed to be unknown until then. If outcomes "
        "came sooner or later, say so with --known or --delay."
    )
    return evolve(rows, known=rows.times + lag * SECOND, notices=(*rows.notices, notice))
