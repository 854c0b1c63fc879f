"""The times of a source's rows, from one column or from several, on whichever clock they are written."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve, frozen

from saol_es.inputs.dialect import Dialect
from saol_es.inputs.faults import Fault, Faults, RecordError, quoted
from saol_es.inputs.names import HEADER_ZONES, ZONED_TIME, as_word
from saol_es.inputs.values import zones
from saol_es.inputs.values.arrays import Column, decoded, from_texts, is_present, joined, matches, only_where
from saol_es.inputs.values.date_spellings import CERTAIN, RANGE, readings
from saol_es.inputs.values.dates import NOT_A_TIME, TimeReader
from saol_es.inputs.values.mixed import floats_of, texts_of
from saol_es.inputs.values.numbers import NOT_A_NUMBER, NumberReader
from saol_es.inputs.values.texts import read_names, read_texts
from saol_es.model.errors import InputError
from saol_es.model.events import Bools, Floats
from saol_es.model.options import Option
from saol_es.model.times import HOUR, to_microseconds
from saol_es.model.zones import parse_zone

_ROWS_TRIED = 32
# Below this, the numbers in Nixtla's column `ds` count steps. Above, they may be a spreadsheet's dates.
_MOST_STEPS = 20_000
_YEAR_NAME = re.compile(r"(.+[_.-])?(year|yr|fy)([_.-].+)?")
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
_NO_OPTIONS = Dialect()


@frozen
class Moments:
    """Both candidates for each time, which differ only where the clock changes."""

    first: Floats
    second: Floats
    # The faults of each column.
    faults: list[Faults]


class MomentReader:
    """Reads the columns of times of one source, whose first shows how all of them are written."""

    def __init__(
        self, dialect: Dialect, name: str, column: Column, *, learns: bool, takes_zone: bool
    ) -> None:
        self.notices: tuple[str, ...] = ()
        self.stated_zone = _zone_of(column) if takes_zone and not dialect.timezone else None
        if stated := ZONED_TIME.fullmatch(as_word(name)):
            # ENTSO-E's own exports put the day first. Elsewhere, CET may well mean winter time all year.
            is_export = "/" in stated[1] or name.startswith("MTU")
            self.stated_zone = HEADER_ZONES[stated[1][:3]] if is_export or stated[1] == "utc" else None
            dialect = evolve(dialect, date_order=dialect.date_order or ("dmy" if is_export else None))
        elif as_word(name) == "ds" and learns and not (dialect.date_format or dialect.time_unit):
            steps, faults = _whole_numbers(column[:1])
            if not faults and ((steps >= 0) & (steps < _MOST_STEPS)).any():
                dialect = evolve(dialect, time_unit="d")
                self.notices = (f"{name} counts steps, which are logged as days from 1970-01-01.",)
        self.dialect = evolve(dialect, timezone=self.stated_zone) if self.stated_zone else dialect
        self._times = TimeReader(dialect, self.dialect.zone, learns=learns)
        self._learns, self._first_hour = learns, dialect.first_hour

    def has_offsets(self, columns: list[Column]) -> bool:
        """Whether times are ahead of UTC or behind it. Offsets last for months, so a few rows show that."""
        texts, _ = texts_of(columns[-1][:: -(len(columns[-1]) // _ROWS_TRIED + 1)], read_texts)
        starts = pc.replace_substring_regex(texts, RANGE, r"\1\2\3\4")
        return bool(matches(starts, r"(\d:\d\d|T\d\d)[^-+/]*[-+](00:?[1-9]|0[1-9]|1\d)").any())

    def read(self, names: list[str], columns: list[Column]) -> Moments:
        words = list(map(as_word, names))
        has_years = bool(_YEAR_NAME.fullmatch(words[0]))
        has_hours = len(columns) > (3 if has_years else 1) and not _whole_numbers(columns[-1][:1])[1]
        count = len(columns) - has_hours
        if has_years and not (self.dialect.date_format or self.dialect.time_unit):
            clocks, faults = self._from_calendar(words[:count], columns[:count])
        else:
            clocks, unread = floats_of(
                _days_and_clocks(columns[:count]), self._times.read, NOT_A_TIME, width=2
            )
            faults = [unread, *[Faults()] * (count - 1)]
        times = clocks[:, 0]
        if has_hours:
            hours, unread = self._hours(words[-1], columns[-1], times)
            times, faults = times + hours, [*faults, unread]
        if self.dialect.timezone is None or self.dialect.time_unit == "d":
            return Moments(times, times, faults)
        return Moments(*zones.candidates(times, clocks[:, 1] == 1, self.dialect.zone), faults)

    def _from_calendar(self, words: list[str], columns: list[Column]) -> tuple[Floats, list[Faults]]:
        """A year, alone or with its parts, is read as the date that their cells spell together."""
        years, *parts = (texts_of(column, _read_calendar_part)[0] for column in columns)
        if not parts:
            clocks, faults = self._times.read(pc.replace_substring_regex(years, r"^(\d{4})$", r"\1-01-01"))
            return clocks, [faults]
        between = next(
            (text for names, text in _AFTER_YEAR.items() if re.fullmatch(names, ",".join(words[1:]))), ""
        )
        is_given, is_year = is_present(years), matches(years, r"^[1-9]\d{3}$")
        texts = joined(
            [years, *(pc.utf8_lpad(part, 2, "0") for part in parts)], between, null_handling="replace"
        )
        clocks, unread = self._times.read(only_where(texts, is_year & bool(between)))
        in_years = dict.fromkeys(
            np.flatnonzero(is_given & ~is_year).tolist(), Fault("is not a year, like 2024.")
        )
        in_parts = {
            row: Fault(f"makes {quoted(texts[row])}, which is not in the calendar.") for row in unread
        }
        if not between:
            in_parts = dict.fromkeys(np.flatnonzero(is_year).tolist(), _UNKNOWN_PART)
        return clocks, [in_years, *[Faults()] * (len(parts) - 1), in_parts]

    def _hours(self, word: str, column: Column, days: Floats) -> tuple[Floats, Faults]:
        """How long after midnight each numbered hour starts. Hour 24 is the last of its own day."""
        hours, faults = _whole_numbers(column)
        if self._first_hour is None and (word == "he" or "ending" in word):
            self._first_hour = 1
        if self._first_hour is None and self._learns and ((hours == 0) | (hours == 24)).any():
            self._first_hour = int(not (hours == 0).any())
        since_midnight = hours - (self._first_hour or 0)
        is_bad = ~((since_midnight >= 0) & (since_midnight < 24)) & ~np.isnan(days)
        if self._first_hour is None:
            faults = dict.fromkeys(np.flatnonzero(~np.isnan(hours)).tolist(), _UNNUMBERED_HOURS) | faults
            is_bad &= hours != 24
        return since_midnight * HOUR, faults | dict.fromkeys(np.flatnonzero(is_bad).tolist(), _NOT_AN_HOUR)


def read_moment(value: object, zone: tzinfo, role: str = "time") -> float:
    """One time, as a feed's record gives it. With no zone of its own, it is on the clock of `zone`.

    Where the clock changes, the roles "issued" and "known" take the reading that learns nothing too soon.
    """
    moment = readings(value).get(CERTAIN) if isinstance(value, str) else value
    if isinstance(moment, datetime) and 1 < moment.year < 9999:
        time, is_local = to_microseconds(moment), moment.tzinfo is None
    else:
        (found,) = TimeReader(_NO_OPTIONS, zone, learns=False).read_each([str(value)])
        if isinstance(found, Fault) or np.isnan(found[0]):
            is_ambiguous = isinstance(found, Fault) and found.is_ambiguity
            cause = "could be read in several ways" if is_ambiguous else "is not a time"
            raise RecordError(f"{quoted(value)} {cause}. Write it like 2024-03-01T14:00Z.")
        time, is_local = found
    first, second = zones.both_readings(time, zone) if is_local and zone is not UTC else (time, time)
    if first != second and role == "time":
        cause = "happens twice" if first < second else "does not exist"
        raise RecordError(f"{quoted(value)} {cause} in {zone}, where the clock changes. Give its offset.")
    return max(first, second) if role == "known" else min(first, second)


def _read_calendar_part(array: pa.Array) -> tuple[pa.StringArray, Faults]:
    """As digits, from 2024.0, Q1 or W10. Few cells are distinct."""
    distinct = array.dictionary_encode()
    texts = pc.replace_substring_regex(read_names(distinct.dictionary)[0], r"^[QqWw](\d)|\.0+$", r"\1")
    return texts.take(distinct.indices), {}


def _whole_numbers(column: Column) -> tuple[Floats, Faults]:
    numbers, faults = floats_of(column, NumberReader(".").read, NOT_A_NUMBER)
    return numbers, faults | dict.fromkeys(np.flatnonzero(numbers % 1 > 0).tolist(), NOT_A_NUMBER)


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


def are_bare_dates(column: Column) -> Bools:
    """Whether each cell gives no time of day, as an empty one does not."""
    if not isinstance(column, list) and pa.types.is_temporal(column.type):
        return np.full(len(column), pa.types.is_date(column.type))
    texts = (
        from_texts(list(map(str, column))) if isinstance(column, list) else texts_of(column, read_texts)[0]
    )
    return ~matches(texts, r":|\d{9}|\dT\d|\d\.\d{5}")


def _days_and_clocks(columns: list[Column]) -> Column:
    """A column of dates and one of times of day, as one."""
    if len(columns) == 1:
        return decoded(columns[0])
    days, *clocks = (texts_of(column, read_texts)[0] for column in columns)
    # A column of timestamps spells out the midnight of each day.
    days = pc.replace_substring_regex(days, r"[ T]00:00:00(\.0+)?$", "")
    starts = [pc.replace_substring_regex(clock, RANGE, r"\1\2\3\4") for clock in clocks]
    return joined([days, *starts], " ", null_handling="replace")
