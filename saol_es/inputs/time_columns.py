"""A source's three times: what a round is for, when it was issued, and when its outcome became known."""

import re
from contextlib import suppress
from datetime import UTC, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve

from saol_es.inputs.cells import Cells, Named
from saol_es.inputs.faults import Fault, faults_where
from saol_es.inputs.names import HEADER_ZONES, ZONED_TIME, as_word
from saol_es.inputs.request import Request
from saol_es.inputs.rows import TIME_ROLES
from saol_es.inputs.table.calendars import shifted
from saol_es.inputs.values import zones
from saol_es.inputs.values.arrays import Column, codes_of, decoded, is_present, joined, matches, only_where
from saol_es.inputs.values.date_spellings import RANGE
from saol_es.inputs.values.dates import TimeReader
from saol_es.inputs.values.keys import read_keys
from saol_es.inputs.values.moments import are_bare_dates
from saol_es.inputs.values.numbers import NumberReader
from saol_es.inputs.values.texts import as_text, read_names
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Floats
from saol_es.model.options import Option
from saol_es.model.times import HOUR
from saol_es.model.zones import parse_zone

# Below this, the numbers in Nixtla's column `ds` count steps. Above, they may be a spreadsheet's dates.
_MOST_STEPS = 20_000
# By the names of the columns that follow a year: what stands between their cells when they spell one date.
_AFTER_YEAR = {
    r"(\w+_)?(month|mon|mo|mm|m)(_\w+)?(,(day|dd|d|dom)(_of_month)?)?": "-",
    r"(\w+_)?(quarter|qtr|q)": " Q",
    r"(iso_?|calendar_)?(week|wk|w)(_?of_?year|_?no|_?num(ber)?)?": " W",
}
_UNKNOWN_PART = Fault(
    (
        "follows a year, but its column is not called month, quarter or week. Rename it, or say how the "
        "cells read with a space between them, as in ",
        *(Option("date_format", "%Y %m"), "."),
    ),
    is_ambiguity=True,
)
_UNNUMBERED_HOURS = Fault(
    (
        "could count hours from 0 or from 1, and no hour 0 or 24 shows which. Give ",
        *(Option("first_hour", 0), " or ", Option("first_hour", 1), "."),
    ),
    is_ambiguity=True,
)
_NOT_AN_HOUR = Fault(
    (
        "is not an hour from 0 to 23, or from 1 to 24. Where the clock goes back and a day has 25, write the "
        "repeated hour's number twice and give ",
        *(Option("timezone"), "."),
    )
)
_NO_UNIT = Fault(("counts steps of unknown length. Give ", Option("lead_unit"), "."), is_ambiguity=True)
_UNPLACED_DAY = Fault(
    (
        "has an offset but no zone, and outcomes wait for the end of their local day. Give the zone, like ",
        *(Option("timezone", "Europe/Berlin"), "; or say when outcomes came with "),
        *(Option("known"), " or ", Option("delay"), "."),
    ),
    is_ambiguity=True,
)


class TimeColumns:
    """Reads the columns of times of one source, whose first shows how all of them are written."""

    def __init__(self, request: Request, numbers: NumberReader, name: str, column: Column) -> None:
        dialect, log = request.dialect, request.log.settings
        self.notices: tuple[str, ...] = ()
        # A zone also changes how later times with none are read, so a log takes one late only if it must.
        if not dialect.timezone and (not request.experts or log.assumes_timing or log.calendar):
            dialect = evolve(dialect, timezone=_zone_of(column))
        stated = ZONED_TIME.fullmatch(as_word(name))
        if stated and ("/" in stated[1] or name.startswith("MTU")):
            # ENTSO-E's own exports put the day first. Elsewhere, CET may well mean winter time all year.
            dialect = evolve(
                dialect, timezone=HEADER_ZONES[stated[1][:3]], date_order=dialect.date_order or "dmy"
            )
        elif stated and stated[1] == "utc":
            dialect = evolve(dialect, timezone="UTC")
        may_count = as_word(name) == "ds" and not (
            request.is_feed or dialect.date_format or dialect.time_unit
        )
        if may_count and any(n % 1 == 0 <= n < _MOST_STEPS for n in NumberReader(".").read(column[:1])[0]):
            dialect = evolve(dialect, time_unit="d")
            self.notices = (f"{name} counts steps, which are logged as days from 1970-01-01.",)
        self._request, self._numbers, self._dialect = request, numbers, dialect
        self._zone, self._first_hour = UTC if dialect.time_unit == "d" else dialect.zone, dialect.first_hour
        self._reader = TimeReader(dialect, dialect.zone, learns=not request.is_feed)

    def read(self, cells: Cells, others: dict[str, Any]) -> dict[str, Any]:
        """The other fields of Rows, with those of the times and their zone."""
        fields = others | {"zone": self._dialect.timezone}
        for role in filter(cells.parts, TIME_ROLES):
            first, second = self._readings(cells, cells.parts(role))
            if role != "time":
                # Around a change of the clock, under these readings nothing is learned too soon.
                fields[role] = (np.minimum if role == "issued" else np.maximum)(first, second)
                continue
            fields["times"] = np.ascontiguousarray(first)
            if first is not second and (abs(first - second) > 0).any():
                fields["second_times"] = np.where(first == second, ABSENT, second)
        if cells.parts("lead") and ("times" in fields) != ("issued" in fields):
            fields |= self._by_lead(cells, fields)
        if cells.is_target_data or self._request.keys_only:
            return fields
        for _, column in cells.parts("known"):
            # A feed's records stand alone. In a table, a date among times of day is how a midnight was saved.
            if self._request.is_feed or are_bare_dates(column[:1]).all():
                are_dates = are_bare_dates(column)
                fields["known_is_date"] = are_dates & (self._request.is_feed or are_dates.all())
        self._note_unplaced_days(cells, fields)
        return fields

    def _readings(self, cells: Cells, parts: list[Named]) -> tuple[Floats, Floats]:
        """Both candidates for each time, which differ only where the clock changes."""
        has_years = re.fullmatch(r"(.+[_.-])?(year|yr|fy)([_.-].+)?", as_word(parts[0][0]))
        has_hours = len(parts) > (3 if has_years else 1) and not NumberReader(".").read(parts[-1][1][:1])[1]
        dates = parts[:-1] if has_hours else parts
        is_calendar = has_years and not (self._dialect.date_format or self._dialect.time_unit)
        column = _from_calendar(cells, dates) if is_calendar else _as_one([column for _, column in dates])
        clocks = cells.parsed((",".join(name for name, _ in dates), column), self._reader.read)
        times = clocks[:, 0] + self._hours(cells, parts[-1], clocks[:, 0]) if has_hours else clocks[:, 0]
        return (times, times) if self._zone is UTC else zones.candidates(times, clocks[:, 1] == 1, self._zone)

    def _hours(self, cells: Cells, named: Named, days: Floats) -> Floats:
        """How long after midnight each numbered hour starts. Hour 24 is the last of its own day."""
        hours = cells.parsed(named, NumberReader(".").read)
        if self._first_hour is None and re.search("^he$|ending", as_word(named[0])):
            self._first_hour = 1
        if self._first_hour is None and not self._request.is_feed and np.isin([0, 24], hours).any():
            self._first_hour = int(0 not in hours)
        if self._first_hour is None:
            cells.note(named, faults_where(np.isin(hours, range(25)), _UNNUMBERED_HOURS))
        since_midnight = hours - (self._first_hour or 0)
        cells.note(named, faults_where(~np.isin(since_midnight, range(24)) & ~np.isnan(days), _NOT_AN_HOUR))
        return since_midnight * HOUR

    def _by_lead(self, cells: Cells, fields: dict[str, Any]) -> dict[str, Floats]:
        """The time from the issue, or the issue from the time. A hub's target names the unit."""
        leads, unit = cells.parsed(cells.parts("lead")[0], self._numbers.read), cells.roles.lead_unit
        if not unit:
            codes, names = codes_of(fields.get("streams", pa.nulls(len(leads), pa.string())))
            days = np.array([*map(_days_in_step, names.to_pylist()), ABSENT])[codes]
            cells.refuse("lead", np.isnan(days) & ~np.isnan(leads), _NO_UNIT)
            leads, unit = leads * days, "d"
        cells.refuse("lead", abs(leads) > _MOST_STEPS, Fault("is too far ahead."))
        leads = np.where(abs(leads) > _MOST_STEPS, ABSENT, leads)
        if "issued" in fields:
            return {"times": shifted(fields["issued"], leads, unit, self._zone)}
        return {"issued": shifted(fields["times"], -leads, unit, self._zone)}

    def _note_unplaced_days(self, cells: Cells, fields: dict[str, Any]) -> None:
        """An offset does not say when the clock changes, so it cannot show where each local day ends."""
        log, parts = self._request.log.settings, cells.parts("time")
        by_default = log.calendar or (log.assumes_timing and "issued" not in fields)
        goes_by_days = any(fields.get("known_is_date", ())[:1]) if "known" in fields else by_default
        if not (goes_by_days and parts and cells.parts("expert", "value")) or self._dialect.timezone:
            return
        # Offsets last for months, so a few rows show them.
        some = _starts(parts[-1][1][:: -(len(cells.lines) // 32 + 1)])
        has_offsets = matches(some, r"(\d:\d\d|T\d\d)[^-+/]*[-+](00:?[1-9]|0[1-9]|1\d)").any()
        if has_offsets and (log.calendar or (np.diff(np.unique(fields["times"])) < 23 * HOUR).any()):
            cells.note(parts[0], {int(np.isnan(fields["times"]).argmin()): _UNPLACED_DAY})


def _zone_of(column: Column) -> str | None:
    """The zone that a column of timestamps or of datetimes carries, unless that is UTC."""
    if isinstance(column, list):
        zone = getattr(next((cell for cell in column if cell is not None), None), "tzinfo", None)
        name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    else:
        name = getattr(column.type, "tz", None)
    with suppress(InputError):  # Its moments are certain even so.
        return None if parse_zone(name).utcoffset(None) == timedelta(0) else name
    return None


def _from_calendar(cells: Cells, parts: list[Named]) -> pa.StringArray:
    """The date that a year spells, alone or with its parts. These may be written like 2024.0, Q1 or W10."""
    years, *rest = (decoded(read_keys(column, _digits)[0]) for _, column in parts)
    if not rest:
        return pc.replace_substring_regex(years, r"^(\d{4})$", r"\1-01-01")
    words = ",".join(as_word(name) for name, _ in parts[1:])
    between = next((text for names, text in _AFTER_YEAR.items() if re.fullmatch(names, words)), " ")
    cells.note(parts[-1], faults_where(is_present(years) & (between == " "), _UNKNOWN_PART))
    # A short year is marked, since it could pass for a day.
    texts = joined([pc.utf8_lpad(years, 4, "?"), *rest], between, null_handling="replace")
    return only_where(texts, is_present(years))


def _digits(texts: pa.StringArray) -> pa.StringArray:
    digits = pc.replace_substring_regex(read_names(texts)[0], r"^[QqWw](\d)|\.0+$", r"\1")
    return pc.utf8_lpad(digits, 2, "0")


def _starts(column: Column) -> pa.StringArray:
    return pc.replace_substring_regex(as_text(column), RANGE, r"\1\2\3\4")


def _as_one(columns: list[Column]) -> Column:
    """A column of dates, with any of times of day."""
    if len(columns) == 1:
        return columns[0]
    # A column of timestamps spells out the midnight of each day.
    days = pc.replace_substring_regex(as_text(columns[0]), r"[ T]00:00:00(\.0+)?$", "")
    return joined([days, *map(_starts, columns[1:])], " ", null_handling="replace")


def _days_in_step(target: str) -> float:
    words = set(re.split(r"[\W_]+", target.lower()))
    return 7 if words & {"wk", "week", "weekly"} else 1 if words & {"day", "daily"} else ABSENT
