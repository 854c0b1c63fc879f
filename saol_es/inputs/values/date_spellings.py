"""The ways in which one written time can be read."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import lru_cache

from dateutil.parser import parserinfo

# The convention of a spelling that has only one reading.
CERTAIN = ""
BY_MONTH, BY_QUARTER = "%Y:%m", "%Y:%q"

CLOCK = re.compile(
    r"(?<![\d:])T?(?P<hour>\d\d?):(?P<minute>\d\d(:\d\d([.,]\d+)?)?)\s*((?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<utc>Z|UTC|GMT)?(\s*(?P<offset>[-+]\d\d(:?[0-5]\d)?))?(?![\d:])",
    re.IGNORECASE,
)
# What the braces in a spelling stand for. The groups are the arguments of `_day`.
_PARTS = {
    "Y": r"(?P<year>\d\d\d\d)",
    "y": r"(?P<year>\d\d|\d\d\d\d)",
    "m": r"(?P<month>\d\d?)",
    "d": r"(?P<day>\d\d?)",
    "name": r"[-/., ]*(?P<month>[a-z]{3,9})[-/., ]*(?:of )?",
    "nth": r"(?P<day>\d\d?)(?!\d)(?:st|nd|rd|th)?(?: of)?",
    "quarter": r"Q0?(?P<quarter>\d)",
    "week": r"(?:W|wk|week) ?(?P<week>\d\d?)",
    "gap": r"(?P<gap>[-/. ]) ?",
    "same": r"(?P=gap) ?",
}
# Each spelling of a day or a period, with the convention that reads it so.
_SPELLINGS = [
    (re.compile(spelling.format_map(_PARTS), re.IGNORECASE), convention)
    for spelling, convention in [
        (r"{d}{gap}{m}{same}{y}", "dmy"),
        (r"{m}{gap}{d}{same}{y}", "mdy"),
        (r"(?P<year>\d\d){gap}{m}{same}{d}", "ymd"),
        (r"{Y}{gap}{m}{same}{d}", CERTAIN),
        (r"{nth}{name}'?{y}", CERTAIN),
        (r"{name}{nth}[-/., ]+'?{y}", CERTAIN),
        (r"{Y}{name}(?:{nth})?", CERTAIN),
        (r"{name}{Y}", CERTAIN),
        (r"{Y}(?:-(?=\d\d)|[/M]){m}", CERTAIN),
        (r"{m}/{Y}", CERTAIN),
        (r"{Y}[-: ]?{quarter}", CERTAIN),
        (r"{quarter}[-/ ]{Y}", CERTAIN),
        (r"{Y}[-/ ]?{week}", CERTAIN),
        (r"{week},?[-/ ]{Y}", CERTAIN),
        (r"{Y}:{m}", BY_MONTH),
        (r"{Y}:0?(?P<quarter>\d)", BY_QUARTER),
    ]
]
# A day's name says nothing new.
_FILLER = re.compile(r"(?i)(?=[a-z])\b((mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|at|on)\b")
_ISO_DAY = r"\d{4}-\d\d-\d\d([T ]\d\d|$)"
_ISO = re.compile(rf"{_ISO_DAY}|\d{{8}}(T|$)|\d{{4}}-W\d\d")
_LONGEST_TIME = 100
_WORDS = parserinfo()
_DAY = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
# A range of times, of days or of times of day. Each group is a start. Arrow can run this pattern too.
RANGE = (
    r"^(.*\d:\d\d[^/]*?) (?:-|\u2013|to) \d.*$"
    rf"|^({_DAY}) (?:-|\u2013|to) {_DAY}$"
    r"|^(\d{4}-\d\d-\d\d[^/]*)/\d{4}-.*$"
    r"|^(\d\d?:\d\d)-\d\d?:\d\d$"
).replace(r"\u2013", "\u2013")
_ZONE_NAME = re.compile(r"(.*\d:\d\d(?:[.,]\d+)?(?: ?[AP]M)?) ?\(?(?![AP]M|UTC|GMT)([A-Z]{3,5})\)?")


def start_of_range(text: str) -> str:
    """A range stands for its first moment, as any period does."""
    return re.sub(RANGE, r"\1\2\3\4", text) if len(text) <= _LONGEST_TIME else text


def split_zone_name(text: str) -> tuple[str, str | None]:
    """A time without the abbreviation that follows it, like EDT or (CET), and that abbreviation."""
    match = len(text) <= _LONGEST_TIME and _ZONE_NAME.fullmatch(text)
    return (match[1], match[2]) if match else (text.replace(" (UTC)", "Z"), None)


def readings(text: str, date_format: str | None = None) -> dict[str, datetime]:
    """The time that a text gives under each convention that can read it."""
    if len(text) > _LONGEST_TIME:
        return {}
    if date_format and (moment := _by_format(text, date_format)):
        return {CERTAIN: moment}
    # A format for one column, such as of years, leaves the ISO dates of another as they are.
    if date_format and ("%Y-%d" in date_format or not re.match(_ISO_DAY, text)):
        return {}
    if text.isdigit() and len(text) in (12, 14) and text.startswith(("19", "20")):
        text = f"{text[:8]}T{text[8:]}"
    with suppress(ValueError):
        if _ISO.match(text):
            return {CERTAIN: datetime.fromisoformat(text)}
    if not (clock := CLOCK.search(text)):
        return _days(text)
    with suppress(ValueError, OverflowError):
        days = _days(f"{text[: clock.start()]} {text[clock.end() :]}")
        return {convention: _at(day, clock) for convention, day in days.items()}
    return {}


def _by_format(text: str, date_format: str) -> datetime | None:
    """Read with strptime, to which this adds %q for the quarter, and a week with no day as its first day."""
    if re.search("%[UWV]", date_format) and not re.search("%[aAuwdj]", date_format):
        text, date_format = f"{text} {7 if '%U' in date_format else 1}", f"{date_format} %u"
    with suppress(ValueError, re.error):
        moment = datetime.strptime(text, date_format.replace("%q", "%m"))
        # strptime takes week 53 of a year that has 52 for the first of the next.
        if "%V" in date_format and moment.isocalendar().week == 1 and re.search(r"(?<!\d)53(?![\d:])", text):
            return None
        return moment.replace(month=3 * moment.month - 2) if "%q" in date_format else moment
    return None


def _at(day: datetime, clock: re.Match[str]) -> datetime:
    hour, zone = int(clock["hour"]), clock["offset"] or ("Z" if clock["utc"] else "")
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"].lower() == "p")
    # Meters and power markets end a day at 24:00.
    elif clock["half"] or (hour, float(clock["minute"].replace(":", "").replace(",", "."))) > (24, 0):
        raise ValueError(hour)
    return datetime.combine(day, time.fromisoformat(f"00:{clock['minute']}{zone}")) + timedelta(hours=hour)


@lru_cache(maxsize=4096)
def _days(text: str) -> dict[str, datetime]:
    found, text = {}, _FILLER.sub("", text).strip(" ,.")
    for spelling, convention in _SPELLINGS:
        if match := spelling.fullmatch(text):
            with suppress(ValueError):
                found[convention] = _day(**match.groupdict("1"))
    return found


def _day(
    year: str, month: str = "1", day: str = "1", quarter: str = "", week: str = "", gap: str = ""
) -> datetime:
    if week:
        return datetime.fromisocalendar(int(year), int(week), 1)
    # Two-digit years turn at 1969, as in POSIX. dateutil's turn moves with today's date.
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    month_number = 3 * int(quarter) - 2 if quarter else _WORDS.month(month) or int(month)
    return datetime(century + int(year), month_number, int(day))
