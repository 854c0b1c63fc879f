"""A column of times, as microseconds since 1970, read by one convention throughout a source."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.inputs.dialect import Dialect
from saol_es.inputs.faults import Fault, Faults, faults_where, read_distinct
from saol_es.inputs.values.arrays import (
    Column,
    is_number,
    is_present,
    joined,
    matches,
    to_floats,
    view,
)
from saol_es.inputs.values.date_spellings import (
    BY_MONTH,
    BY_QUARTER,
    CERTAIN,
    readings,
    split_zone_name,
    start_of_range,
)
from saol_es.inputs.values.texts import MISSING, read_texts
from saol_es.inputs.values.zones import offset_named
from saol_es.model.events import ABSENT, Floats
from saol_es.model.options import Option
from saol_es.model.times import DAY, HOUR, MINUTE, SECOND, to_microseconds

_NOT_A_TIME = Fault(
    (
        "is not a time in the years 2 to 9998. Write it like 2024-03-01T14:00Z, or give ",
        *(Option("date_format"), "."),
    )
)
_UNKNOWN_ZONE = Fault(
    (
        "ends in an abbreviation, which means different offsets in different places. Give the zone that uses "
        "it as ",
        *(Option("timezone"), ", like America/New_York or Europe/Berlin."),
    ),
    is_ambiguity=True,
)
_BARE_NUMBER = Fault(
    (
        *("is a bare number, which could count anything. Give ", Option("time_unit")),
        *(" (d, s, ms, us, ns, or excel for a spreadsheet's serial dates) or ", Option("date_format")),
        *("; or, if it only numbers the rows, take it as ", Option("id"), "."),
    ),
    is_ambiguity=True,
)
# No zone lies this far west.
_NO_OFFSET = r"-(1[3-9]|2\d):\d\d"
_RANGE_OF_HOURS = Fault(
    "ends in no zone's offset. If it is a range, write it with spaces, like 2024-03-01 14:00 - 15:00.",
    is_ambiguity=True,
)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?", re.ASCII)
# A day, a time of day and a zone, and the end of any range that they start.
_DAY_AND_CLOCK = (
    r"^(?P<day>[^:]*\D\d+),? (?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?"
    r"(?: ?(?P<half>[AaPp])[Mm])?(?P<zone>Z| ?\(?[A-Z]{3,5}\)?|(?: ?UTC| ?GMT)? ?[-+]\d\d(?::?\d\d)?)?"
    "(?: (?:-|\u2013|to) [0-9].*|/[0-9]{4}-.*)?$"
)
_MICROSECONDS = {"d": DAY, "s": SECOND, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_EXCEL_DAYS_TO_1970 = 25_569
# A day short of the calendar's ends, so that any zone can be applied.
_EARLIEST, _LATEST = to_microseconds("0002-01-01"), to_microseconds("9998-12-31")

# A time, and whether it is on a local clock and so still needs a zone.
Clock = tuple[float, bool]


class TimeReader:
    """Arrow reads a column that is spelt in one regular way, and Python each distinct text of any other."""

    def __init__(self, dialect: Dialect, zone: tzinfo, *, learns: bool) -> None:
        self._format, self._unit = dialect.date_format, dialect.time_unit
        self._zone, self._learns = zone, learns
        self._conventions = {dialect.date_order} if dialect.date_order else set()

    def read(self, column: Column) -> tuple[Floats, Faults]:
        """A row for each cell, which holds its `Clock`."""
        clocks, faults = self._in_bulk(column) or self._from_texts(read_texts(column)[0])
        is_outside = (clocks[:, 0] < _EARLIEST) | (clocks[:, 0] > _LATEST)
        clocks[is_outside] = ABSENT
        return clocks, faults | faults_where(is_outside, _NOT_A_TIME)

    def _in_bulk(self, column: Column) -> tuple[Floats, Faults] | None:
        """None unless the column holds timestamps, or counts of a known unit."""
        if isinstance(column, pa.TimestampArray | pa.Date32Array | pa.Date64Array):
            column = column.cast(pa.timestamp("ms")) if pa.types.is_date(column.type) else column
            ticks, unit, is_local = view(column, np.int64), column.type.unit, column.type.tz is None
            times = ticks // 1000 if unit == "ns" else ticks * _MICROSECONDS[unit]
            times = np.where(is_present(column), times, ABSENT)
        elif is_number(column) and not self._format:
            times, is_local = _from_counts(to_floats(column), self._unit), self._unit == "excel"
            if np.isnan(times).sum() > np.isnan(to_floats(column)).sum():
                return None
        else:
            return None
        # By column, so that the times stay contiguous.
        return np.array((times, np.full(len(times), float(is_local)))).T, {}

    def _from_texts(self, texts: pa.StringArray) -> tuple[Floats, Faults]:
        found = self._in_bulk(_typed(texts, self._format))
        clocks, faults = found or self._from_days_and_clocks(texts) or self._from_distinct(texts)
        if (clocks[:, 1] == 0).any():
            faults |= faults_where(matches(pc.utf8_slice_codeunits(texts, -6), _NO_OFFSET), _RANGE_OF_HOURS)
        return clocks, faults

    def _from_days_and_clocks(self, texts: pa.StringArray) -> tuple[Floats, Faults] | None:
        """Far fewer days than times are distinct, and only the day needs Python."""
        parts = pc.extract_regex(texts, _DAY_AND_CLOCK)
        day, *digits, half, zone = parts.flatten()
        hours, minutes, seconds = (to_floats(read_texts(part)[0]) for part in digits)
        has_half = to_floats(pc.binary_length(half)) > 0
        if self._format or parts.null_count > texts.null_count or (has_half & (hours > 12)).any():
            return None
        hours = np.where(has_half, hours % 12 + 12 * matches(half, "[Pp]"), hours)
        clocks, faults = self._from_distinct(pc.coalesce(joined([day, read_texts(zone)[0]], " 00:00"), day))
        clocks[:, 0] += hours * HOUR + minutes * MINUTE + np.nan_to_num(seconds) * SECOND
        return clocks, faults

    def _from_distinct(self, texts: pa.StringArray) -> tuple[Floats, Faults]:
        return read_distinct(texts, self.read_each, (ABSENT, False))

    def read_each(self, texts: Sequence[str]) -> list[Clock | Fault]:
        spelt = [split_zone_name(start_of_range(text.strip())) for text in texts]
        all_readings = [readings(text, self._format) for text, _ in spelt]
        if self._learns and len(self._conventions) != 1:
            self._settle(all_readings)
        return [self._clock(*text, found) for text, found in zip(spelt, all_readings, strict=True)]

    def _settle(self, all_readings: Sequence[dict[str, datetime]]) -> None:
        """Keep the conventions that read the most, so that one mistyped date cannot turn the rest."""
        counts = Counter(name for found in all_readings for name in found if name != CERTAIN)
        months = [found[BY_MONTH].month for found in all_readings if BY_MONTH in found]
        # Years that end after their fourth period have quarters.
        if counts[BY_QUARTER] == len(months) and (4, 1) in pairwise(months):
            counts[BY_QUARTER] += 1
        candidates = self._conventions or set(counts)
        if most := max((counts[name] for name in candidates), default=0):
            self._conventions = {name for name in candidates if counts[name] == most}

    def _clock(self, text: str, zone_name: str | None, found: dict[str, datetime]) -> Clock | Fault:
        if text.lower() in MISSING:
            return ABSENT, False
        if not self._format and _NUMBER.fullmatch(text):
            time = float(_from_counts(np.array([float(text.replace(",", "."))]), self._unit)[0])
            if not (np.isnan(time) and found):
                return _BARE_NUMBER if np.isnan(time) else (time, self._unit == "excel")
        allowed = {name: found[name] for name in found if name in (CERTAIN, *(self._conventions or found))}
        if len(set(allowed.values())) != 1:
            return self._doubt(allowed) if found else _NOT_A_TIME
        moment = next(iter(allowed.values()))
        if not 1 < moment.year < 9999:
            return _NOT_A_TIME
        if not zone_name:
            return to_microseconds(moment), moment.tzinfo is None
        offset = offset_named(zone_name, moment, self._zone)
        return _UNKNOWN_ZONE if offset is None else (to_microseconds(moment) - offset, False)

    def _doubt(self, allowed: dict[str, datetime]) -> Fault:
        """The source's conventions give a date several readings, or none."""
        if not allowed:
            order = " or ".join(sorted(self._conventions))
            return Fault((f"is not a date in the order {order} (see ", Option("date_order"), ")."))
        option = "date_format" if BY_MONTH in allowed else "date_order"
        ways = [(" or ", f"{day.date()} (", Option(option, name), ")") for name, day in allowed.items()]
        listed = [part for way in ways for part in way][1:]
        return Fault(("could be ", *listed, ". Give the option that is right."), is_ambiguity=True)


@np.errstate(over="ignore", invalid="ignore")
def _from_counts(counts: Floats, unit: str | None) -> Floats:
    """Times from bare numbers, and ABSENT where the unit is in doubt."""
    if unit == "excel":
        # A serial date is saved with too few digits for anything finer than a second.
        return np.rint((counts - _EXCEL_DAYS_TO_1970) * (DAY / SECOND)) * SECOND
    if unit:
        return np.rint(counts * _MICROSECONDS[unit])
    # From 2001 to 2099, a count's size shows its unit.
    times = np.rint(counts * np.select([counts < 1e11, counts < 1e14, counts < 1e17], [1e6, 1e3, 1], 1e-3))
    # As seconds, 2024013123 is in 2034, but it also spells an hour in 2024.
    rows = np.flatnonzero((counts >= 19e8) & (counts < 21e8))
    month, day, hour = counts[rows] // 1e4 % 100, counts[rows] // 100 % 100, counts[rows] % 100
    times[rows[(month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (hour <= 24)]] = ABSENT
    return np.where((times >= 1e15) & (times < 4.1e15), times, ABSENT)


def _typed(texts: pa.StringArray, date_format: str | None) -> pa.Array:
    """The texts as timestamps or numbers, if Arrow can read them all."""
    for kind in () if date_format else (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.float64()):
        with suppress(pa.ArrowInvalid):
            # A cast that fails costs far more than one that works, so try a few first.
            spelt = pc.replace_substring(texts, ",", ".") if kind == pa.float64() else texts
            spelt[:8].cast(kind)
            return spelt.cast(kind)
    # Arrow passes over weeks, and takes 30 February for a day in March, so it must spell the same text again.
    if date_format and not re.search("%[UWV]", date_format):
        with suppress(pa.ArrowException):
            timestamps = pc.strptime(texts, date_format, "s")
            return timestamps if pc.strftime(timestamps, date_format).equals(texts) else texts
    return texts
