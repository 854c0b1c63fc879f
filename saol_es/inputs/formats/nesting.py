"""Forecasts in nested objects: {"context": {"gam": 61.2, "gbm": {"0.1": 58.0, "0.9": 66.5}}}."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from saol_es.inputs.values.arrays import Column

_LEVEL = re.compile(r"q?(0?\.\d*[1-9]\d*)")
_POINTS = ("mean", "point")


def as_mapping(column: Column) -> Any:
    """A struct as a mapping of its fields, and any other column as it is."""
    if not isinstance(column, pa.StructArray):
        return column
    return {field.name: as_mapping(cells) for field, cells in zip(column.type, column.flatten(), strict=True)}


def members(name: str, nested: Mapping[Any, Any], *, has_quantiles: bool) -> Iterator[tuple[str, Any]]:
    """The columns that an object holds. One whose keys are levels holds the quantiles of an expert."""
    if has_quantiles and name != "context" and (quantiles := _quantiles(name, nested)):
        yield from quantiles
        return
    for key, value in nested.items():
        quantiles = _quantiles(str(key), value) if has_quantiles and isinstance(value, Mapping) else []
        yield from quantiles or [(str(key), value)]


def _quantiles(expert: str, nested: Mapping[Any, Any]) -> list[tuple[str, Any]]:
    levels = {key: _LEVEL.fullmatch(str(key)) for key in nested if key not in _POINTS}
    found = [(f"{expert}-q0{level[1].lstrip('0')}", nested[key]) for key, level in levels.items() if level]
    points = [(expert, nested[key]) for key in _POINTS if key in nested]
    return [*points, *found] if found and len(found) == len(levels) else []
