"""A column of times, as microseconds since 1970, read by one convention throughout a source."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timezone, tzinfo
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.inputs.dialect import Dialect
from saol_es.inputs.faults import Fault, Faults, faults_where
from saol_es.inputs.values.arrays import Column, is_number, is_present, joined, to_floats, view
from saol_es.inputs.values.date_spellings import (
    BY_MONTH,
    BY_QUARTER,
    CERTAIN,
    RANGE,
    readings,
    split_zone_name,
    start_of_range,
)
from saol_es.inputs.values.keys import spread
from saol_es.inputs.values.texts import MISSING, read_texts
from saol_es.inputs.values.zones import offset_named
from saol_es.model.events import ABSENT, Floats
from saol_es.model.options import Option
from saol_es.model.times import DAY, HOUR, MINUTE, SECOND, to_microseconds

_NOT_A_TIME = Fault(("is not a time. Write it like 2024-03-01T14:00Z, or give ", Option("date_format"), "."))
_OUTSIDE = Fault("is outside the years 2 to 9998.")
_BARE_NUMBER = Fault(
    (
        *("is a bare number, which could count anything. Give ", Option("time_unit")),
        *(" (d, s, ms, us, ns, or excel for a spreadsheet's serial dates) or ", Option("date_format")),
        *("; or, if it only numbers the rows, take it as ", Option("id"), "."),
    ),
    is_ambiguity=True,
)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?", re.ASCII)
_DAY_AND_CLOCK = (
    r"^(?P<day>[^:]*\d),? (?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?"
    r"(?: ?(?P<half>[AaPp])[Mm])?(?P<zone> ?[-+(B-OQ-Z][^-]*| [AP][A-Z]+T)?$"
)
_MICROSECONDS = {"d": DAY, "s": SECOND, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_EXCEL_DAYS_TO_1970 = 25_569
# 2001 to 2099, within which a count's size shows its unit.
_USUAL_RANGE = (1e15, 4.1e15)
# A day short of the calendar's ends, so that any zone can be applied.
_EARLIEST, _LATEST = to_microseconds("0002-01-01"), to_microseconds("9998-12-31")

# A time, and whether it is on a local clock and so still needs a zone.
Clock = tuple[float, bool]


class TimeReader:
    """Arrow reads a column that is spelt in one regular way, and Python each distinct text of any other."""

    def __init__(self, dialect: Dialect, zone: tzinfo, *, learns: bool) -> None:
        self._format, self._unit, self._zone, self._learns = (
            dialect.date_format,
            dialect.time_unit,
            zone,
            learns,
        )
        self._conventions = {dialect.date_order} if dialect.date_order else set()

    def read(self, column: Column) -> tuple[Floats, Faults]:
        """A row for each cell, which holds its `Clock`."""
        clocks, faults = self._in_bulk(column) or self._from_texts(read_texts(column)[0])
        is_outside = (clocks[:, 0] < _EARLIEST) | (clocks[:, 0] > _LATEST)
        clocks[is_outside] = ABSENT
        return clocks, faults | faults_where(is_outside, _OUTSIDE)

    def _in_bulk(self, column: Column) -> tuple[Floats, Faults] | None:
        """None unless the column holds timestamps, or counts of a known unit."""
        if isinstance(column, pa.Array) and pa.types.is_temporal(column.type):
            return _from_timestamps(column), {}
        if self._format or not is_number(column):
            return None
        times = _from_counts(to_floats(column), self._unit)
        is_whole = np.array_equal(np.isnan(times), np.isnan(to_floats(column)))
        return (_clocks(times, is_local=self._unit == "excel"), {}) if is_whole else None

    def _from_texts(self, texts: pa.StringArray) -> tuple[Floats, Faults]:
        if texts.null_count == len(texts):
            return np.full((len(texts), 2), ABSENT), {}
        if found := self._in_bulk(_typed(texts, self._format)):
            return found
        if self._format:
            return self._from_distinct(texts)
        if pc.match_substring_regex(texts, RANGE).true_count:
            texts = pc.replace_substring_regex(texts, RANGE, r"\1\2\3\4")
        return self._from_days_and_clocks(texts) or self._from_distinct(texts)

    def _from_days_and_clocks(self, texts: pa.StringArray) -> tuple[Floats, Faults] | None:
        """Far fewer days than times are distinct, and only the day needs Python."""
        parts = pc.extract_regex(texts, _DAY_AND_CLOCK)
        if parts.null_count > texts.null_count:
            return None
        day, hour, minute, second, half, zone = parts.flatten()
        hours, minutes, seconds = (to_floats(read_texts(part)[0]) for part in (hour, minute, second))
        has_half = to_floats(pc.binary_length(half)) > 0
        if (has_half & (hours > 12)).any():
            return None
        is_afternoon = to_floats(pc.match_substring(half, "p", ignore_case=True))
        hours = np.where(has_half, hours % 12 + 12 * is_afternoon, hours)
        clocks, faults = self._from_distinct(joined([day, zone], " 00:00"))
        clocks[:, 0] += hours * HOUR + minutes * MINUTE + np.nan_to_num(seconds) * SECOND
        return clocks, faults

    def _from_distinct(self, texts: pa.StringArray) -> tuple[Floats, Faults]:
        encoded = texts.dictionary_encode(null_encoding="encode")
        found = self.read_each([text or "" for text in encoded.dictionary.to_pylist()])
        clocks = np.array([(ABSENT, False) if isinstance(one, Fault) else one for one in found], np.float64)
        faults = {code: one for code, one in enumerate(found) if isinstance(one, Fault)}
        return clocks[view(encoded.indices, np.int32)], spread(faults, encoded)

    def read_each(self, texts: Sequence[str]) -> list[Clock | Fault]:
        spelt = [split_zone_name(start_of_range(text.strip())) for text in texts]
        all_readings = [readings(text, self._format) for text, _ in spelt]
        if self._learns and len(self._conventions) != 1:
            self._settle(all_readings)
        return [self._clock(*text, found) for text, found in zip(spelt, all_readings, strict=True)]

    def _settle(self, all_readings: Sequence[dict[str, datetime]]) -> None:
        """Keep the conventions that read the most, so that one mistyped date cannot turn the rest."""
        counts = Counter(
            convention for found in all_readings for convention in found if convention != CERTAIN
        )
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
        if isinstance(moment := self._choose(found), Fault):
            return moment
        if not 1 < moment.year < 9999:
            return _OUTSIDE
        if zone_name:
            if (offset := offset_named(zone_name, moment, self._zone)) is None:
                return _unknown_zone(zone_name, self._zone)
            moment = moment.replace(tzinfo=timezone(offset))
        return to_microseconds(moment), moment.tzinfo is None

    def _choose(self, found: dict[str, datetime]) -> datetime | Fault:
        allowed = {name: found[name] for name in found if name in (CERTAIN, *(self._conventions or found))}
        if len(set(allowed.values())) == 1:
            return next(iter(allowed.values()))
        if allowed:
            option = "date_format" if BY_MONTH in allowed else "date_order"
            ways = [(" or ", f"{day.date()} (", Option(option, name), ")") for name, day in allowed.items()]
            listed = [part for way in ways for part in way][1:]
            return Fault(("could be ", *listed, ". Give the option that is right."), is_ambiguity=True)
        if found:
            order = " or ".join(sorted(self._conventions))
            return Fault((f"is not a date in the order {order} (see ", Option("date_order"), ")."))
        if self._format:
            return Fault(("is not a time as spelt by ", Option("date_format", self._format), "."))
        return _NOT_A_TIME


def _unknown_zone(name: str, zone: tzinfo) -> Fault:
    """An abbreviation means different offsets around the world, and one within a given zone."""
    cause = "means different things in different places" if zone is UTC else f"{zone} does not use"
    advice = "Give the zone that does as ", Option("timezone"), ", like America/New_York or Europe/Berlin."
    return Fault((f"names its time zone as {name}, which {cause}. ", *advice), is_ambiguity=True)


def _clocks(times: Floats, *, is_local: bool) -> Floats:
    # By column, so that the times stay contiguous.
    return np.array((times, np.full(len(times), float(is_local)))).T


def _from_counts(counts: Floats, unit: str | None) -> Floats:
    """Times from bare numbers, and ABSENT where the unit is in doubt."""
    with np.errstate(over="ignore", invalid="ignore"):
        if unit == "excel":
            # A serial date is saved with too few digits for anything finer than a second.
            return np.rint((counts - _EXCEL_DAYS_TO_1970) * (DAY / SECOND)) * SECOND
        if unit:
            return np.rint(counts * _MICROSECONDS[unit])
        times = np.full(len(counts), ABSENT)
        for candidate in ("s", "ms", "us", "ns"):
            scaled = np.rint(counts * _MICROSECONDS[candidate])
            np.copyto(times, scaled, where=(scaled >= _USUAL_RANGE[0]) & (scaled < _USUAL_RANGE[1]))
    # As seconds, 2024013123 is in 2034, but it also spells an hour in 2024.
    rows = np.flatnonzero((counts >= 19e8) & (counts < 21e8))
    month, day, hour = counts[rows] // 1e4 % 100, counts[rows] // 100 % 100, counts[rows] % 100
    times[rows[(month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (hour <= 24)]] = ABSENT
    return times


def _typed(texts: pa.StringArray, date_format: str | None) -> pa.Array:
    """The texts as timestamps or numbers, if Arrow can read them all."""
    for kind in () if date_format else (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            # A cast that fails costs far more than one that works, so try a few first.
            texts[:8].cast(kind)
            return texts.cast(kind)
    if not date_format and _NUMBER.fullmatch(texts.drop_null()[0].as_py()):
        with suppress(pa.ArrowInvalid):
            return pc.replace_substring(texts, ",", ".").cast(pa.float64())
    # Arrow passes over weeks, and takes 30 February for a day in March, so it must spell the same text again.
    if date_format and not re.search("%[UWV]", date_format):
        with suppress(pa.ArrowException):
            timestamps = pc.strptime(texts, date_format, "s")
            return timestamps if pc.strftime(timestamps, date_format).equals(texts) else texts
    return texts


def _from_timestamps(array: pa.Array) -> Floats:
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    ticks, unit = view(array, np.int64), array.type.unit
    times = (ticks // 1000).astype(np.float64) if unit == "ns" else ticks * _MICROSECONDS[unit]
    if array.null_count:
        times[~is_present(array)] = ABSENT
    return _clocks(times, is_local=array.type.tz is None)
