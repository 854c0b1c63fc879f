"""Forecasts in nested objects: {"context": {"gam": 61.2, "gbm": {"0.1": 58.0, "0.9": 66.5}}}.

A bandit's features are nested too: {"features": {"tokens": 812}}.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa

from saol_es.model.names import feature_column

_LEVEL = re.compile(r"q?(0?\.\d*[1-9]\d*)")
_POINTS = ("mean", "point")

Member = tuple[str, Any]


def flattened(
    members: Iterable[tuple[Any, Any]], is_container: Callable[[str], bool], problem: str
) -> tuple[list[Member], int]:
    """A record's values or a table's columns, with those of its objects last, and how many those are."""
    outer: list[Member] = []
    inner: list[Member] = []
    has_quantiles = problem == "forecast"
    for key, value in members:
        if not (is_nested(value) and is_container(name := str(key))):
            # Where other records have features, one may have null for none.
            outer += (
                [] if problem == "bandit" and key == "features" and value is None else [(str(key), value)]
            )
        elif problem == "bandit" and name == "features":
            inner += ((feature_column(feature), cells) for feature, cells in _members(value))
        elif has_quantiles and name != "context" and (quantiles := _quantiles(name, value)):
            inner += quantiles
        else:
            for part in _members(value):
                inner += (has_quantiles and _quantiles(*part)) or [part]
    return outer + inner, len(inner)


def is_nested(value: object) -> bool:
    return isinstance(value, dict) or isinstance(getattr(value, "type", None), pa.StructType)


def _members(nested: object) -> list[Member]:
    if isinstance(nested, pa.Array | pa.ChunkedArray) and is_nested(nested):
        return [(field.name, cells) for field, cells in zip(nested.type, nested.flatten(), strict=True)]
    return [(str(key), value) for key, value in nested.items()] if isinstance(nested, Mapping) else []


def _quantiles(expert: str, nested: object) -> list[Member]:
    """The columns of an expert, if this is an object whose keys are levels."""
    members = dict(_members(nested))
    levels = {key: _LEVEL.fullmatch(key) for key in members if key not in _POINTS}
    found = [(f"{expert}-q0{level[1].lstrip('0')}", members[key]) for key, level in levels.items() if level]
    points = [(expert, members[key]) for key in _POINTS if key in members]
    return [*points, *found] if found and len(found) == len(levels) else []
