"""The ways in which one written time can be read."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta, timezone
from functools import lru_cache

from dateutil.parser import parserinfo

# The convention of a spelling that has only one reading.
CERTAIN = ""
BY_MONTH, BY_QUARTER = "%Y:%m", "%Y:%q"

CLOCK = re.compile(
    r"(?<![\d:])T?(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d)([.,](?P<fraction>\d+))?)?"
    r"\s*((?P<half>[ap])\.?m\.?)?\s*(?P<utc>Z|UTC|GMT)?(\s*(?P<sign>[-+])(?P<offset>\d\d(:?\d\d)?))?(?![\d:])",
    re.IGNORECASE,
)
_THREE_NUMBERS = re.compile(r"(\d{1,4})([-/. ]) ?(\d\d?)\2 ?(\d{1,4})\.?")
_ISO_DAY = r"\d{4}-\d\d-\d\d([T ]\d\d|$)"
_ISO = re.compile(rf"{_ISO_DAY}|\d{{8}}(T|$)|\d{{4}}-W\d\d")
# By a pattern: the format of what its groups hold, once they are joined with spaces.
_PERIODS = {
    r"(\d{4})(?:-(?=\d\d)|[/M])(\d\d?)": "%Y %m",
    r"(\d\d?)/(\d{4})": "%m %Y",
    r"(?i)(\d{4})[-: ]?Q0?(\d)": "%Y %q",
    r"(?i)Q(\d)[-/ ](\d{4})": "%q %Y",
    r"(?i)(\d{4})[-/ ]?(?:W|wk|week) ?(\d\d?)": "%G %V",
    r"(?i)(?:W|wk|week) ?(\d\d?),?[-/ ](\d{4})": "%V %G",
    r"((?:19|20)\d{10})": "%Y%m%d%H%M",
    r"((?:19|20)\d{12})": "%Y%m%d%H%M%S",
}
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
    with suppress(ValueError):
        if _ISO.match(text):
            return {CERTAIN: datetime.fromisoformat(text)}
    if not (clock := CLOCK.search(text)):
        return _days(text)
    with suppress(ValueError, OverflowError):
        days = _days(f"{text[: clock.start()]} {text[clock.end() :]}".strip(" ,"))
        since_midnight, zone = _time_of_day(clock)
        return {convention: (day + since_midnight).replace(tzinfo=zone) for convention, day in days.items()}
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


def _time_of_day(clock: re.Match[str]) -> tuple[timedelta, timezone | None]:
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    if clock["half"]:
        if hour > 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (clock["half"].lower() == "p")
    microsecond = int((clock["fraction"] or "").ljust(6, "0")[:6])
    # Meters and power markets end a day at 24:00.
    if (hour, minute, second, microsecond) != (24, 0, 0, 0):
        time(hour, minute, second)
    digits = (clock["offset"] or "00").replace(":", "")
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
    zone = timezone(-offset if clock["sign"] == "-" else offset) if clock["utc"] or clock["sign"] else None
    return timedelta(hours=hour, minutes=minute, seconds=second, microseconds=microsecond), zone


@lru_cache(maxsize=4096)
def _days(text: str) -> dict[str, datetime]:
    found: dict[str, datetime | None]
    if numbers := _THREE_NUMBERS.fullmatch(text):
        first, second, third = numbers.group(1, 3, 4)
        found = {"dmy": _day(third, second, first), "mdy": _day(third, first, second)}
        found[CERTAIN if len(first) == 4 else "ymd"] = _day(first, second, third)
    elif re.fullmatch(r"\d{4}:\d\d?", text):
        found = {period: _by_format(text, period) for period in (BY_MONTH, BY_QUARTER)}
    else:
        found = {CERTAIN: _period(text) or _named_month(text)}
    return {convention: day for convention, day in found.items() if day is not None}


def _period(text: str) -> datetime | None:
    for pattern, date_format in _PERIODS.items():
        if match := re.fullmatch(pattern, text):
            return _by_format(" ".join(match.groups()), date_format)
    return None


def _named_month(text: str) -> datetime | None:
    """Read 31 Jan 2024, Wednesday, January 31st, 2024, 31-Jan-24, 2024-Jan-31 or Jan 2024."""
    words = [word for word in re.findall(r"[^\W\d_]+", text) if not _WORDS.jump(word)]
    months = [_WORDS.month(word) for word in words if _WORDS.weekday(word) is None]
    numbers = re.findall(r"\d+", text)
    if len(months) != 1 or months[0] is None:
        return None
    if len(numbers) == 1 and len(numbers[0]) == 4:
        numbers.append("1")
    if len(numbers) != 2:
        return None
    year, day = numbers if len(numbers[0]) == 4 else reversed(numbers)
    return _day(year, str(months[0]), day)


def _day(year: str, month: str, day: str) -> datetime | None:
    if len(year) not in (2, 4) or len(day) > 2 or len(month) > 2:
        return None
    # Two-digit years turn at 1969, as in POSIX. dateutil's turn moves with today's date.
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    with suppress(ValueError):
        return datetime(century + int(year), int(month), int(day))
    return None
