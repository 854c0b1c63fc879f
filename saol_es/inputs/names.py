"""The names by which columns are recognised."""

import re
import unicodedata
from functools import lru_cache

from saol_es.model.setting_values import rounded_level

# What options and messages call the unnamed column in which pandas and R write a row index.
INDEX = "(index)"

# By role, the names that give a column that role when the user names none, best first.
USUAL = {
    "outcome": ("y", "outcome"),
    "time": ("time", "timestamp", "datetime", "date"),
    "id": ("id",),
    "stream": ("stream",),
    "correction": ("correction",),
}
# Further names in tables of forecasts: Nixtla's, and plain words. Elsewhere these may well be features.
IN_FORECASTS = {
    "time": ("ds", "target_end_date", "target_date", "valid_time"),
    "stream": ("unique_id",),
    "issued": ("issued", "cutoff", "issued_at", "issue_time", "issue_date", "reference_date", "origin_date"),
    "known": ("known", "known_at"),
}
NIXTLA_KEYS = ("unique_id", "ds")
IN_LONG_TABLES = {
    "model": ("model_id", "model"),
    "value": ("value",),
    "level": ("output_type_id", "quantile", "quantile_level", "level"),
}

# The hubverse's files of forecasts, and their target data.
HUB_MODEL, HUB_KIND, HUB_LEVEL, HUB_VALUE = "model_id", "output_type", "output_type_id", "value"
HUB_FORECASTS, HUB_TARGETS = "model-output", "target-data"
HUB_ISSUED = "forecast_date"
HUB_SERIES = ("age_group", "location", "target")
HUB_OUTCOMES = ("oracle_value", "observation", "value")
HUB_VERSION = "as_of"

YEARS = ("year", "yr")
ROW_NUMBERS = ("index", "level_0", "row", "row_nr")
HOURS = ("hour", "hour_ending", "hour_of_day")
HORIZONS = ("horizon", "h", "step", "lead", "lead_time")
# Columns of whole numbers under such names say when or where a row is, and forecast nothing.
BOOKKEEPING = re.compile(
    "|".join([*YEARS, *HOURS, *HORIZONS])
    + r"|hr|quarter|month|week|day|minute|weekday|dow|doy|(day|week)_?of_?(week|month|year)|period|season"
    r"|fold|window|split|run|index|level_\d|row|store|item|sku|site|station|region|zone|location|.+_id"
)

# ENTSO-E's exports state the zone of their times in the header, as in "Time (CET/CEST)".
ZONED_TIME = re.compile(r"(?:time|mtu|date|datetime|timestamp)_\((utc|[cew]et(?:/[cew]est)?)\)")
HEADER_ZONES = {"utc": "UTC", "cet": "Europe/Brussels", "eet": "Europe/Helsinki", "wet": "Europe/Lisbon"}

# The quantiles of an expert in a wide table: Nixtla's gam-lo-80, gam-hi-80, gam-median and gam-q-10, and
# gam-q0.1. R and SQL turn the hyphens into points or underscores.
_QUANTILE = re.compile(
    r"(?P<expert>.+?)(?:[-_. ](?P<side>lo|hi|(?<=-)q)[-_. ](?P<percent>\d\d?(?:\.\d+)?)"
    r"|-q(?P<level>0\.\d+)|[-_. ]median)",
    re.ASCII | re.IGNORECASE,
)


@lru_cache(maxsize=1 << 14)
def folded(name: str) -> str:
    """A name without the differences of case and spacing that do not make it another name."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def as_word(name: str) -> str:
    """A name as the tables above spell it, so that "Hour Ending" is hour_ending."""
    return folded(name).replace(" ", "_")


@lru_cache(maxsize=1 << 14)
def quantile_named(name: str) -> tuple[str, float] | None:
    """The expert and the level of a column that is named as a quantile."""
    if not (match := _QUANTILE.fullmatch(name)):
        return None
    share = float(match["percent"] or 0) / 100
    by_side = {"lo": 0.5 - share / 2, "hi": 0.5 + share / 2, "q": share}
    level = by_side[match["side"].lower()] if match["side"] else float(match["level"] or 0.5)
    return (match["expert"], rounded_level(level)) if level else None
