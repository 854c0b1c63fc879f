"""Finding the columns that say when a round is: one, a date and an hour, or a year and its parts."""

import re
from collections.abc import Sequence

from saol_es.inputs.columns.header import Header
from saol_es.inputs.faults import RecordError
from saol_es.inputs.names import HOURS, YEARS, ZONED_TIME, as_word
from saol_es.inputs.values.date_spellings import CLOCK, readings, start_of_range
from saol_es.model.options import Option

_SHOWN_CELLS = 20
HORIZON = r"h|fh|steps?|lead|lead_(days|hours)|(.+_)?(horizon|ahead|lead_?time|(hours|days)_before)(_.+)?"
# Such as "2 days, 0:00:00", "24h", "1 wk ahead", "P1D" and "t+1".
_SPAN = re.compile(r"[-+]?\d+ ?(min|h|hour|day|wk|week|month)s?\b.*|\d+[dw]|PT?\d+[HDW]|PT\d+M|[tdDh]\+\d+")


def is_horizon(name: str, cells: Sequence[str] = ()) -> bool:
    """Whether a column says how far ahead each forecast looks, by its name or by holding spans of time."""
    holds_spans = cells and all(map(_SPAN.fullmatch, cells[:_SHOWN_CELLS]))
    return bool(holds_spans or re.fullmatch(HORIZON, as_word(name)))


def holds_times(cells: Sequence[str]) -> bool:
    texts = cells[:_SHOWN_CELLS]
    # Some row numbers spell a date, such as 10000101.
    if all(text.isdigit() for text in texts):
        return bool(texts) and all(text.startswith(("19", "20")) and readings(text) for text in texts)
    return any(readings(start_of_range(text)) for text in texts)


def are_same_times(cells: Sequence[str], others: Sequence[str]) -> bool:
    """Whether two columns can be read as the same times, however each is spelt."""
    pairs = zip(cells[:_SHOWN_CELLS], others, strict=False)
    return all(
        one == other or set(readings(one).values()) & set(readings(other).values()) for one, other in pairs
    )


def set_aside_false_times(header: Header) -> None:
    """A "time" that holds times of day is only a part of the time, and Vector's "timestamp" is none of it."""
    request = header.request
    for at in header.recognise(["time"]) if len(header.in_roles("time")) < 2 else ():
        if any(CLOCK.fullmatch(start_of_range(cell)) for cell in header.sample(at)[:_SHOWN_CELLS]):
            header.assign("clock", [at])
    if "source_type" not in header.words or request.stored.time == "timestamp":
        return
    stamps = header.recognise(["timestamp"])
    if stamps and not (request.stored.time or request.roles.time or header.recognise(["time"])):
        raise RecordError(
            'it came through Vector, so its "timestamp" may be when it was shipped. If that is the time that '
            "the round is for, give ",
            *(Option("time", "timestamp"), "; otherwise ", Option("ignore", "timestamp"), "."),
        )
    header.assign("dropped", stamps)


def complete_time(header: Header) -> None:
    """Find a time that no usual name gave, and the columns that make it finer."""
    request = header.request
    looks_further = request.is_forecast and request.stored.columns is None
    if "time" not in header.assigned and looks_further:
        header.assign("time", header.matching(ZONED_TIME.pattern)[:1])
    if "time" not in header.assigned and looks_further and (year := header.recognise(YEARS)):
        month = header.recognise(["month"])
        day = header.recognise(["day"]) if month else []
        hour = header.recognise(HOURS) if day else []
        header.assign("time", [*year, *(month or header.recognise(["quarter", "week"])), *day, *hour])
    if clock := header.assigned.pop("clock", None):
        header.assigned.setdefault("time", []).extend(clock)
    elif looks_further and len(time := header.assigned.get("time", [])) == 1:
        hour = header.recognise(HOURS)
        if hour and as_word(header.names[time[0]]) not in YEARS and holds_days(header, time[0]):
            header.assign("time", hour)


def holds_days(header: Header, at: int) -> bool:
    if not (cells := header.sample(at)):
        return as_word(header.names[at]) == "date"
    clocks = filter(None, map(CLOCK.search, cells[:_SHOWN_CELLS]))
    return not any(re.search("[1-9]", clock["hour"] + clock["minute"]) for clock in clocks)
