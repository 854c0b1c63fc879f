"""Time zones, from what a user calls them."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from saol_es.model.errors import InputError
from saol_es.model.options import Option

Zone = str | tzinfo | None

_OFFSET = re.compile(r"([+-])([01]\d|2[0-3])(?::?([0-5]\d))?", re.ASCII)


def parse_zone(zone: Zone) -> tzinfo:
    """A zone from its name, like Europe/Berlin, or its offset, like +02:00 or +02. None is UTC."""
    if isinstance(zone, tzinfo):
        return zone
    zone = "UTC" if zone is None else str(zone)
    if zone.upper() in ("UTC", "Z"):
        return UTC
    if offset := _OFFSET.fullmatch(zone):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    try:
        return ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise InputError(
            Option("timezone", zone), " is not a time zone. Write it like Europe/Berlin or +02:00."
        ) from None
