"""Spellings of the names of columns."""

import re
import unicodedata
from functools import lru_cache

# What options and messages call the unnamed column in which pandas and R write a row index.
INDEX = "(index)"

YEARS = ("year", "yr")
HOURS = ("hour", "hour_ending", "hour_of_day")

# ENTSO-E's exports state the zone of their times in the header, as in "Time (CET/CEST)".
ZONED_TIME = re.compile(r"(?:time|mtu|date|datetime|timestamp)_\((utc|[cew]et(?:/[cew]est)?)\)")
HEADER_ZONES = {"utc": "UTC", "cet": "Europe/Brussels", "eet": "Europe/Helsinki", "wet": "Europe/Lisbon"}


@lru_cache(maxsize=1 << 14)
def folded(name: str) -> str:
    """A name without the differences of case and spacing that do not make it another name."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def as_word(name: str) -> str:
    """A name as the tables above spell it, so that "Hour Ending" is hour_ending."""
    return folded(name).replace(" ", "_")
