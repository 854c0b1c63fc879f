"""Reading one argument of a live call, by the rules for a cell of a file or a feed."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np

from saol_es.inputs.columns.layouts import POINT
from saol_es.inputs.faults import RecordError
from saol_es.inputs.values.keys import read_level
from saol_es.inputs.values.moments import are_bare_dates, read_moment
from saol_es.inputs.values.texts import EXACT_INTEGERS, name_fault
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT
from saol_es.model.limits import MAX_MAGNITUDE, MAX_NAME_BYTES
from saol_es.model.names import category_code
from saol_es.writing.commit.writer import Writer

# Many calls share a time or an issue.
_read_spelled_moment = lru_cache(1_024)(read_moment)


def text(call: str, what: str, value: object) -> str:
    """An id, a name or a label. A whole number is taken as its digits, as it would be from a file."""
    if type(value) is str and 0 < len(value) <= MAX_NAME_BYTES and value.isascii() and "\0" not in value:
        return value
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT_INTEGERS:
        return str(int(value))
    if not isinstance(value, int | str | UUID | Integral):
        raise InputError(f"{what} must be text or a whole number, not {value!r:.60}.", place=call)
    if not (plain := str(value)) or name_fault(plain):
        rule = f"1 to {MAX_NAME_BYTES:,} bytes of UTF-8 with no NUL"
        raise InputError(f"{what} must be {rule}, not {plain[:40]!r}.", place=call)
    return plain


def name_or_blank(call: str, what: str, name: object) -> str:
    return "" if name is None or (type(name) is str and not name) else text(call, what, name)


def moment(call: str, role: str, given: object, writer: Writer) -> float:
    """The "time", or when a round was "issued" or its outcome "known". With no zone, it is in the log's."""
    try:
        if not isinstance(given, datetime):
            return _read_spelled_moment(str(given), writer.current_zone(), role)
        # Finding the log's zone may take a query, which a moment with its own zone is spared.
        return read_moment(given, given.tzinfo or writer.current_zone(), role)
    except RecordError as error:
        raise InputError(*error.parts, place=call) from None


@lru_cache(64)
def is_bare_date(spelling: str) -> bool:
    return ":" not in spelling and bool(are_bare_dates([spelling])[0])


def number(call: str, name: str, value: Any) -> float:
    if value is None or type(value).__name__ == "NAType":
        return ABSENT
    try:
        if not isinstance(value, str | bytes):
            return plain if (plain := float(value)) == plain else ABSENT
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(
        f"{value!r:.60} is not a number. An absent one is None, NaN or in JSON null.",
        place=f'{call}, "{name}"',
    )


def as_dict(call: str, what: str, named: Any) -> dict[Any, Any]:
    """Values by name, from any mapping or a pandas Series."""
    if not hasattr(named, "items"):
        example = '{"a": 1.0, "b": 2.0}'
        raise InputError(f"{what} must be numbers by name, like {example}, not {named!r:.60}.", place=call)
    # A Series is slow to give its items.
    is_series = hasattr(named, "to_numpy") and named.ndim == 1
    found = dict(zip(named.index.tolist(), named.tolist(), strict=True) if is_series else named.items())
    if is_series and len(found) < len(named):
        raise InputError(f"{what} has a name twice in its index.", place=call)
    return found


def numbers_by_name(call: str, named: dict[Any, Any], takes_levels: bool = False) -> dict[str, Any]:
    """A number for each name, or where allowed, its quantiles by level."""
    plain: dict[str, Any] = {}
    for given, value in named.items():
        name = text(call, "a name", given)
        if type(value) is float and value == value:
            plain[name] = value
        elif takes_levels and hasattr(value, "items"):
            plain[name] = {_level(call, name, level): number(call, name, x) for level, x in value.items()}
        else:
            plain[name] = number(call, name, value)
    return plain


def choices(call: str, given: Any, is_bandit: bool) -> list[Any]:
    """The arms, experts or coordinates that a decision names."""
    if given is None or (type(given) is list and given):
        return given or []
    if is_bandit and (isinstance(given, Mapping) or str in map(type, getattr(given, "keys", tuple)())):
        raise InputError(
            "a bandit's context is the list of its arms, and this has values by name. Give what you know of "
            'the request as `features`, as in decide(["small", "large"], features={"tokens": 812}).',
            place=call,
        )
    if isinstance(given, str) or not isinstance(given, Iterable) or not (names := list(given)):
        raise InputError(
            'the context must be a list of one name or more, like ["a", "b"], or None for all so far.',
            place=call,
        )
    return names


def feature(call: str, name: str, value: Any, categories: dict[float, str]) -> float:
    """A number, ABSENT, or the code of a category, whose text is then noted in `categories`."""
    if isinstance(value, str) and value:
        code = category_code(str(name), text(call, "a feature's text", value))
        categories[code] = str(value)
        return code
    if abs(plain := number(call, name, None if isinstance(value, str) else value)) > MAX_MAGNITUDE:
        raise InputError(
            f"{plain} is not a finite number within ±{MAX_MAGNITUDE:g}.", place=f'{call}, "{name}"'
        )
    return plain


@lru_cache(4_096, typed=True)
def _level(call: str, name: str, given: object) -> float:
    if (level := read_level(str(given).lower())) is None:
        raise InputError(
            f"{given!r:.60} is not a level between 0 and 1. Give quantiles like "
            '{0.1: 58.0, 0.5: 61.0, 0.9: 65.0}, with any point forecast under "point".',
            place=f'{call}, "{name}"',
        )
    return level if level == level else POINT
