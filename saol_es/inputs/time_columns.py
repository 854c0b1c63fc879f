"""A source's three times: what a round is for, when it was issued, and when its outcome became known."""

import re
from datetime import UTC, tzinfo
from typing import Any

import numpy as np
import pyarrow as pa

from saol_es.inputs.cell_faults import CellFaults
from saol_es.inputs.cells import Cells
from saol_es.inputs.faults import Fault
from saol_es.inputs.request import Request
from saol_es.inputs.rows import ROLE_FIELDS, TIME_ROLES, is_there
from saol_es.inputs.table.calendars import shifted
from saol_es.inputs.values.arrays import (
    canonical,
    codes_of,
)
from saol_es.inputs.values.mixed import floats_of
from saol_es.inputs.values.moments import MomentReader, are_bare_dates
from saol_es.inputs.values.numbers import NOT_A_NUMBER, NumberReader
from saol_es.model.events import ABSENT, Floats
from saol_es.model.options import Option
from saol_es.model.times import HOUR
from saol_es.model.timing import period_ends

_NO_UNIT = Fault(("counts steps of unknown length. Give ", Option("lead_unit"), "."), is_ambiguity=True)
_TOO_EARLY = Fault(
    (
        "is before the time that the row is for, so its outcome would be learned too soon. Correct it. If "
        "outcomes do come out in advance, give each forecast's earlier time of issue with ",
        Option("issued"),
        ".",
    )
)
_UNPLACED_DAY = Fault(
    (
        "has an offset but no zone, and outcomes wait for the end of their local day. Give the zone, like ",
        Option("timezone", "Europe/Berlin"),
        "; or say when outcomes came with ",
        Option("known"),
        " or ",
        Option("delay"),
        ".",
    ),
    is_ambiguity=True,
)
_LONGEST_LEAD = 20_000


class TimeColumns:
    def __init__(self, request: Request, numbers: NumberReader, faults: CellFaults) -> None:
        self.request, self._numbers, self._faults = request, numbers, faults
        self._moments: MomentReader | None = None

    def read(self, cells: Cells, others: dict[str, Any]) -> dict[str, Any]:
        """The other fields of Rows, with those of the times and their zone."""
        fields = dict(others)
        for role in filter(cells.parts, TIME_ROLES):
            fields |= self._times(cells, role)
        if cells.parts("lead") and ("times" in fields) != ("issued" in fields):
            fields |= self._by_lead(cells, fields)
        if not (cells.is_target_data or self.request.keys_only):
            self._note_unplaced_days(cells, fields)
            fields |= {"known": self._checked_known(cells, fields)} if "known" in fields else {}
        return fields | {"zone": (self._moments.dialect if self._moments else self.request.dialect).timezone}

    @property
    def notices(self) -> tuple[str, ...]:
        return self._moments.notices if self._moments else ()

    @property
    def _zone(self) -> tzinfo:
        dialect = self._moments.dialect if self._moments else self.request.dialect
        return UTC if dialect.time_unit == "d" else dialect.zone

    def _times(self, cells: Cells, role: str) -> dict[str, Floats]:
        parts = cells.parts(role)
        if self._moments is None:
            request = self.request
            # A zone also changes how later times with none are read, so a log takes one late only if it must.
            takes_zone = (
                not request.experts
                or request.log.settings.assumes_timing
                or bool(request.log.settings.calendar)
            )
            self._moments = MomentReader(
                request.dialect, *parts[0], learns=not request.is_feed, takes_zone=takes_zone
            )
        moments = self._moments.read([name for name, _ in parts], [column for _, column in parts])
        for part, faults in zip(parts, moments.faults, strict=False):
            self._faults.note(*part, faults)
        first, second = moments.first, moments.second
        if not (abs(first - second) > 0).any():
            return {ROLE_FIELDS[role]: canonical(np.ascontiguousarray(first))}
        if role == "time":
            return {"times": canonical(first), "second_times": np.where(first == second, ABSENT, second)}
        # Around a change of the clock, these are the readings under which nothing is learned too soon.
        return {role: canonical((np.minimum if role == "issued" else np.maximum)(first, second))}

    def _by_lead(self, cells: Cells, fields: dict[str, Any]) -> dict[str, Floats]:
        """The time from the issue, or the issue from the time. A hub's target names the unit."""
        name, column = cells.parts("lead")[0]
        leads, faults = floats_of(column, self._numbers.read, NOT_A_NUMBER)
        self._faults.note(name, column, faults)
        if not (unit := cells.roles.lead_unit):
            codes, names = codes_of(fields.get("streams", pa.nulls(len(leads), pa.string())))
            days = np.array([*map(_days_in_step, names.to_pylist()), ABSENT])[codes]
            self._faults.note_where([(name, column)], np.isnan(days) & ~np.isnan(leads), _NO_UNIT)
            leads, unit = leads * days, "d"
        self._faults.note_where([(name, column)], abs(leads) > _LONGEST_LEAD, Fault("is too far ahead."))
        leads = np.where(abs(leads) > _LONGEST_LEAD, ABSENT, leads)
        if "issued" in fields:
            return {"times": canonical(shifted(fields["issued"], leads, unit, self._zone))}
        return {"issued": canonical(shifted(fields["times"], -leads, unit, self._zone))}

    def _checked_known(self, cells: Cells, fields: dict[str, Any]) -> Floats:
        """When the outcomes became known. A bare date is the end of that day, but beside a date."""
        request, column, known = self.request, cells.parts("known")[0][1], fields["known"]
        times = fields.get("times", np.full(len(known), ABSENT))
        has_clock = ~(period_ends(times - 1, "1d", self._zone) <= times)
        # A feed's records stand alone. In a table, a date among times of day is how a midnight was saved.
        if has_clock.any() and (request.is_feed or are_bare_dates(column[:1]).all()):
            is_bare = are_bare_dates(column)
            is_whole_day = (is_bare & has_clock if request.is_feed else is_bare.all()) & ~np.isnan(known)
            known = np.where(is_whole_day, period_ends(known, "1d", self._zone), known)
        # Some outcomes, such as day-ahead prices, are out before their time, though after their forecasts.
        if "outcomes" in fields and ("issued" in fields or not request.stored.issued):
            is_early = (
                is_there(fields["outcomes"]) & (known < times) & ~(known > fields.get("issued", ABSENT))
            )
            self._faults.note_where(cells.parts("known"), is_early, _TOO_EARLY)
        return np.asarray(known)

    def _note_unplaced_days(self, cells: Cells, fields: dict[str, Any]) -> None:
        """An offset does not say when the clock changes, so it cannot show where each local day ends."""
        log, moments, parts = self.request.log.settings, self._moments, cells.parts("time")
        if not (parts and moments and (cells.values or cells.parts("value"))) or moments.dialect.timezone:
            return
        if known := cells.parts("known"):
            goes_by_days = bool(are_bare_dates(known[0][1][:1]).all())
        else:
            goes_by_days = bool(log.calendar) or (log.assumes_timing and "issued" not in fields)
        needs_zone = goes_by_days and moments.has_offsets([column for _, column in parts])
        if needs_zone and (log.calendar or (np.diff(np.unique(fields["times"])) < 23 * HOUR).any()):
            self._faults.note(*parts[0], {int(np.isnan(fields["times"]).argmin()): _UNPLACED_DAY})


def _days_in_step(target: str) -> float:
    words = set(re.split(r"[\W_]+", target.lower()))
    return 7 if words & {"wk", "week", "weekly"} else 1 if words & {"day", "daily"} else ABSENT
