"""The ends of a range, as users give them: round numbers, times, periods, or a span back from now."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta, tzinfo
from math import inf
from numbers import Integral
from typing import Any, NamedTuple

from attrs import evolve

from saol_es.history import EVERYTHING, History, Span, StreamHistory
from saol_es.model.errors import InputError
from saol_es.model.names import series_key
from saol_es.model.options import Option
from saol_es.model.settings import Settings
from saol_es.model.times import to_local, to_microseconds
from saol_es.model.timing import first_moment
from saol_es.model.zones import Zone, parse_zone

End = int | str | date | datetime | timedelta | None

PERIODS = ("day", "week", "month", "quarter", "year")
_UNITS = {"s": "seconds", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Period(NamedTuple):
    """Whole days of the calendar. Names of one kind sort in the order of time."""

    name: str
    first: date
    last: date


def period_of(day: date, kind: str) -> Period:
    """The day, ISO week, month, quarter or year that holds a day."""
    if kind == "day":
        return Period(day.isoformat(), day, day)
    if kind == "week":
        year, week, weekday = day.isocalendar()
        return Period(f"{year:04}-W{week:02}", day - timedelta(weekday - 1), day + timedelta(7 - weekday))
    months = {"month": 1, "quarter": 3, "year": 12}[kind]
    last = -(-day.month // months) * months
    name = f"{day.year:04}" + {"month": f"-{last:02}", "quarter": f"Q{last // 3}", "year": ""}[kind]
    return Period(
        name, date(day.year, last - months + 1, 1), date(day.year, last, monthrange(day.year, last)[1])
    )


def zone_of(history: History, zone: Zone = None) -> tzinfo:
    """The zone that the user gave, or else the log's, or else UTC."""
    return parse_zone(zone or history.zone)


def last_moment(day: date, zone: tzinfo) -> float:
    """A day is not always 24 hours long, so it ends where the next one starts."""
    return inf if day == date.max else first_moment(day + timedelta(days=1), zone) - 1


def parse_span(first: End, last: End, zone: tzinfo) -> Span:
    """The rounds from `first` through `last`. A period counts whole. A time with no offset is in `zone`."""
    start, end = _span_of(first, zone), _span_of(last, zone)
    if start.first > end.last or start.earliest > end.latest:
        raise InputError(f"the range runs backwards, from {first} to {last}. Give the earlier end first.")
    return Span(start.first, end.last, start.earliest, end.latest)


def require_series(settings: Settings) -> None:
    if not settings.series:
        raise InputError(
            "these rounds have no series. If they were read as streams, choose one with ",
            Option("stream"),
            ".",
        )


def of_series(span: Span, history: History, name: str | None) -> Span:
    """Only the span's rounds of that series, if one is named. A name that the log lacks is refused."""
    if name is None:
        return span
    require_series(history.settings)
    known = {text for stream in history.tips() for text in history.names(stream).values()}
    if str(name) not in known | {""}:
        firsts = ", ".join(map(repr, sorted(known)[:5]))
        raise InputError(f"{history.name} has no series {name!r}. Its first series are: {firsts}.")
    return evolve(span, series=series_key(str(name)))


def events_through(stream: StreamHistory, span: Span) -> int:
    """How many events came before the first decision past the span."""
    if span.last >= stream.round_count and not span.is_timed:
        return stream.size
    extent = stream.extent(evolve(span, first=1, earliest=-inf))
    last = int(extent.last) if extent else 0
    return stream.event_opening(last + 1) - 1 if last < stream.round_count else stream.size


def times_of(extent: Span | None, zone: tzinfo) -> dict[str, Any]:
    """The `earliest` and `latest` time of some rounds, each None if they have none."""
    return {end: to_local(getattr(extent, end, inf), zone) for end in ("earliest", "latest")}


def parse_moment(moment: str | date, zone: tzinfo) -> float:
    """A time in microseconds. A date, or a longer period, stands for its end."""
    span = _span_of(moment, zone)
    if not span.is_timed:
        raise InputError(f"{moment!r} is not a time. Write it like 2024-03-01T14:00Z.")
    return span.latest


def _span_of(given: object, zone: tzinfo) -> Span:
    """All the rounds that one end names."""
    match _parsed(given):
        case None:
            return EVERYTHING
        case Integral() as number if not isinstance(given, bool) and 1 <= int(number) < 1 << 53:
            return Span(int(number), int(number))
        case datetime() as moment if moment == moment:  # pandas' NaT passes for a time.
            exact = _exact_moment(moment, zone)
            return Span(earliest=exact, latest=exact)
        case date() as day if day == day:
            return Span(earliest=first_moment(day, zone), latest=last_moment(day, zone))
        case Period(_, first, last):
            return Span(earliest=first_moment(first, zone), latest=last_moment(last, zone))
    raise InputError(
        f"{given!r} is not a round number, a date or a time. Write it like 1200 (rounds count from 1), "
        "2024-03-01, 2024-03-01T14:00Z, 2024-03, 2024Q1, or -24h for 24 hours ago."
    )


def _exact_moment(moment: datetime, zone: tzinfo) -> float:
    earlier, later = (moment.replace(tzinfo=moment.tzinfo or zone, fold=fold) for fold in (0, 1))
    if moment.tzinfo is None and earlier.utcoffset() != later.utcoffset():
        raise InputError(
            f"the clocks of {zone} change at {moment.isoformat()}, so that is not one moment. "
            f"Add its offset, as in {earlier.isoformat()} or {later.isoformat()}."
        )
    return to_microseconds(moment if moment.tzinfo else earlier)


def _parsed(given: object) -> object:
    """Text that cannot be read is left as it is."""
    try:
        end = _from_text(given.strip()) if isinstance(given, str) else given
        return datetime.now(UTC) + end if isinstance(end, timedelta) and end <= timedelta() else end
    except (ValueError, OverflowError):
        return given


def _from_text(text: str) -> object:
    if re.fullmatch(r"[+-]?\d{1,30}", text):
        return int(text)
    if ago := re.fullmatch(r"-(\d{1,18}) ?(s|min|h|d|w)", text):
        return -timedelta(**{_UNITS[ago[2]]: int(ago[1])})
    if quarter := re.fullmatch(r"(\d{4})[- ]?[Qq](\d)", text):
        return period_of(date(int(quarter[1]), 3 * int(quarter[2]), 1), "quarter")
    if re.fullmatch(r"\d{4}-\d\d", text):
        return period_of(date.fromisoformat(f"{text}-01"), "month")
    if re.fullmatch(r"\d{4}-?W\d\d", text):
        return period_of(date.fromisoformat(text), "week")
    try:
        return date.fromisoformat(text)
    except ValueError:
        return datetime.fromisoformat(text)
