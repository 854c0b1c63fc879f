"""The options that choose a log's settings: each checked alone, and put in its one canonical type."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from numbers import Integral, Real
from typing import Any, TypedDict

from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_LEVELS, MAX_MAGNITUDE, MAX_PENDING
from saol_es.model.problems import PROBLEMS
from saol_es.model.times import SECONDS_PER_UNIT
from saol_es.model.zones import parse_zone

METAS = ("coin-betting", "saol", "none")
DOMAINS = ("ball", "box", "simplex")
CALENDARS = ("1d", "1w")
FORMATS = (1, 2, 3)


class SettingOptions(TypedDict, total=False):
    """The keywords that choose settings. None means not given. See `Settings` for their meaning."""

    problem: str | None
    loss: str | None
    meta: str | None
    learner: str | None
    revision: int | None
    seed: int | None
    together: int | str | None
    delay: int | str | timedelta | None
    max_pending: int | None
    quantiles: Iterable[float] | str | None
    bounds: tuple[float, float] | str | None
    quantile: float | None
    offset: bool | None
    draw: bool | None
    domain: str | None
    radius: float | None
    box: tuple[float, float] | str | None
    switches: int | None
    share: float | None
    rate: float | None


def normalised(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, under the names of the settings that they set."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in sorted(given.keys() - _READERS.keys()):
        raise InputError(f"{name} is not a setting.")
    if given.keys() & {"together", "delay"}:
        given.setdefault("assumes_timing", False)
    if "together" in given:
        given["together"], calendar = _together(given["together"])
        given["calendar"] = calendar or given.get("calendar", "")
    if "delay" in given:
        given["delay"], span = _delay(given["delay"])
        given["delay_microseconds"] = span or given.get("delay_microseconds", 0)
    return {name: _READERS[name](name, value) for name, value in given.items()}


def _together(together: object) -> tuple[object, str]:
    """A number of rounds, and a calendar period or nothing."""
    if not isinstance(together, str):
        return together, ""
    if together.strip().lower() in CALENDARS:
        return 1, together.strip().lower()
    if not re.fullmatch(r"\d{1,18}", together.strip()):
        raise InputError(f"together must be a number of rounds, 1d (a calendar day) or 1w, not {together!r}.")
    return int(together), ""


def _delay(delay: object) -> tuple[object, int]:
    """A delay as rounds and microseconds, of which one is 0."""
    if isinstance(delay, timedelta):
        return 0, delay // timedelta(microseconds=1)
    if not isinstance(delay, str):
        return delay, 0
    match = re.fullmatch(r"(\d{1,18})\s*(s|min|h|d|w)?", delay.strip())
    if not match:
        raise InputError(
            f"delay {delay!r} is neither a number of rounds nor a span like 90s, 15min, 2h or 3d."
        )
    count, unit = int(match[1]), match[2]
    return (0, count * SECONDS_PER_UNIT[unit] * 1_000_000) if unit else (count, 0)


def rounded_level(level: float) -> float:
    """A level as a log holds it. Levels are computed as often as typed, and 0.15000000000000002 is 0.15."""
    return round(level, 7)


def _levels(name: str, value: Any) -> tuple[float, ...]:
    try:
        given = (
            [float(level) for level in value.split(",") if level] if isinstance(value, str) else list(value)
        )
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a list of levels, like 0.05,0.5,0.95, not {value!r}.") from None
    levels = sorted({rounded_level(_level(f"each of the {name}", level)) for level in given})
    if len(levels) > MAX_LEVELS:
        raise InputError(f"{name} takes at most {MAX_LEVELS} levels, not {len(levels):,}.")
    return tuple(levels)


def _one_of(choices: Sequence[object], name: str, value: Any) -> Any:
    if value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(str, choices))}, not {value!r}.")
    return choices[choices.index(value)]


def _name(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a name, not {value!r}. Register your own first, and give its name.")
    return str(value)


def _zone(name: str, value: Any) -> str:
    if value != "":
        parse_zone(_name(name, value))
    return str(value)


def _whole(least: int, most: int, name: str, value: Any) -> int:
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not is_whole or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def _number(least: float, most: float, name: str, value: Any) -> float:
    if not (isinstance(value, Real) and value <= most and not value < least):
        raise InputError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")
    return float(value) + 0.0  # which turns -0.0 into 0.0


def _range(name: str, value: Any) -> tuple[float, float]:
    try:
        ends = [float(end) for end in value.split(",")] if isinstance(value, str) else value
        low, high = (_number(-(MAX_MAGNITUDE**2), MAX_MAGNITUDE**2, name, end) for end in ends)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be two finite numbers, like 0,1, not {value!r}.") from None
    if high - low < 1 / MAX_MAGNITUDE:
        raise InputError(f"{name} must run from a lower number to a higher one, not {value!r}.")
    return low, high


def _box(name: str, value: Any) -> tuple[float, float]:
    low, high = (_number(-MAX_MAGNITUDE, MAX_MAGNITUDE, name, end) for end in _range(name, value))
    return low, high


_level = partial(_number, 1e-6, 1 - 1e-6)
_READERS: dict[str, Callable[[str, Any], Any]] = {
    "problem": partial(_one_of, tuple(PROBLEMS)),
    "loss": _name,
    "meta": partial(_one_of, METAS),
    "learner": _name,
    "seed": partial(_whole, -(1 << 63), (1 << 64) - 1),
    "together": partial(_whole, 1, MAX_PENDING),
    "delay": partial(_whole, 0, MAX_PENDING - 1),
    "delay_microseconds": partial(_whole, 0, 1 << 53),
    "max_pending": partial(_whole, 1, MAX_PENDING),
    "bounds": _range,
    "quantile": _level,
    "offset": partial(_one_of, (True, False)),
    "draw": partial(_one_of, (True, False)),
    "domain": partial(_one_of, DOMAINS),
    "radius": partial(_number, 1 / MAX_MAGNITUDE, MAX_MAGNITUDE),
    "box": _box,
    "switches": partial(_whole, 0, 1 << 31),
    "share": partial(_number, 0.0, 1.0),
    "rate": partial(_number, 1e-12, 100.0),
    "revision": partial(_whole, 1, 1 << 31),
    "format": partial(_one_of, FORMATS),
    "calendar": partial(_one_of, ("", *CALENDARS)),
    "assumes_timing": partial(_one_of, (True, False)),
    "quantiles": _levels,
    "expert_quantiles": partial(_one_of, (True, False)),
    "series": partial(_one_of, (True, False)),
    "timezone": _zone,
    "relearned": partial(_whole, 0, 1 << 31),
    "learner_revision": partial(_whole, 0, 1 << 31),
    "loss_revision": partial(_whole, 0, 1 << 31),
}
