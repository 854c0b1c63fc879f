"""Numbers for texts that hold across batches, and rows joined and compared by them."""

from collections.abc import Hashable, Iterable, Sequence
from datetime import tzinfo
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import evolve

from saol_es.inputs.faults import quoted
from saol_es.inputs.request import Request
from saol_es.inputs.rows import PER_ROW, ROLE_FIELDS, TIME_ROLES, Rows, is_there, taken_from
from saol_es.inputs.values.arrays import codes_of, decoded
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Floats, Ints
from saol_es.model.options import Option
from saol_es.model.times import to_text
from saol_es.model.zones import parse_zone

SAME_ROUND = (
    *("Correct one, or name what tells them apart with ", Option("series"), ", ", Option("issued"), " or "),
    *(Option("id"), ". If the clock goes back then, give ", Option("timezone"), "."),
)


class Codes:
    """Gives each text the next number when it first comes. A missing text counts as the empty one."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}

    def of(self, keys: Iterable[Hashable]) -> Ints:
        numbers = self.numbers
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)

    def of_column(self, column: pa.Array | None, size: int) -> Ints:
        if column is None:
            return np.full(size, self.of([""])[0])
        codes, distinct = codes_of(column)
        return self.of([*distinct.to_pylist(), *[""] * bool(column.null_count)])[codes]


def moments(rows: Rows) -> Floats:
    """When each round was issued, which is at its time if nothing else is said."""
    times = np.full(len(rows), ABSENT) if rows.times is None else rows.times
    if rows.issued is None:
        return times
    is_unsaid = np.isnan(rows.issued)
    return np.where(is_unsaid, times, rows.issued) if is_unsaid.any() else rows.issued


def zone_of(rows: Rows, request: Request) -> tzinfo:
    return parse_zone(rows.zone or request.dialect.timezone)


def joint_codes(batches: Sequence[Rows], field: str) -> Floats:
    """A field of several batches as numbers, which for text only tell equal from unequal."""
    codes, parts = Codes(), []
    for rows in batches:
        column = getattr(rows, field)
        parts.append(column if isinstance(column, np.ndarray) else codes.of_column(column, len(rows)))
    return np.concatenate(parts, dtype=np.float64)


def concatenated(batches: list[Rows]) -> Rows:
    """Batches with the same experts and levels as one. A field that only some have is absent in the rest.

    The list is emptied on the way, so that a long table is not held twice.
    """
    stop, last = sum(map(len, batches)), batches[-1]
    categories = {code: text for rows in batches for code, text in rows.categories.items()}
    examples = {
        name: part for rows in batches for name in PER_ROW if (part := getattr(rows, name)) is not None
    }
    texts = {name: _texts(batches, name) for name, part in examples.items() if isinstance(part, pa.Array)}
    # Laid out by rows, whatever the parts are, since rows are what is taken from them.
    numbers: dict[str, Any] = {
        name: np.empty((stop, *part.shape[1:]), part.dtype)
        for name, part in examples.items()
        if name not in texts
    }
    while batches:
        rows = batches.pop()
        for name, whole in numbers.items():
            nothing = False if whole.dtype == np.bool_ else ABSENT
            whole[stop - len(rows) : stop] = nothing if (part := getattr(rows, name)) is None else part
        stop -= len(rows)
    return evolve(last, **texts, **numbers, categories=categories)


def _texts(batches: list[Rows], name: str) -> pa.Array:
    parts = ((getattr(rows, name), len(rows)) for rows in batches)
    return pa.concat_arrays(
        [pa.nulls(size, pa.string()) if part is None else decoded(part) for part, size in parts]
    )


def _first_rows(groups: Ints, count: int, rows: Ints) -> Ints:
    """The first of these rows that is in each group, or -1."""
    firsts = np.full(count, -1)
    firsts[groups[rows[::-1]]] = rows[::-1]
    return firsts


def one_for_each(rows: Rows, groups: Ints, count: int) -> Rows:
    """A row for each group. Its rows must agree on the outcome and the like, wherever they give one."""
    firsts = np.empty(count, np.int64)
    firsts[groups[::-1]] = np.arange(len(rows) - 1, -1, -1)
    merged, filled = rows.take(firsts), {}
    for role in ("outcome", "known", "decision", "propensity"):
        if (column := getattr(rows, ROLE_FIELDS[role])) is None:
            continue
        keys = codes_of(column)[0] if isinstance(column, pa.Array) else column
        if (keys == keys[firsts][groups]).all():
            continue
        given = np.flatnonzero(is_there(column))
        givers = _first_rows(groups, count, given)
        if len(others := given[keys[given] != keys[givers[groups[given]]]]):
            pair = [int(givers[groups[others[0]]]), int(others[0])]
            shown = [_shown(column[row], role) for row in pair]
            raise InputError(
                f"{shown[1]} differs from {shown[0]} in {rows.place(pair[0])}, which is the same round. ",
                *SAME_ROUND,
                place=rows.place(pair[1], getattr(rows.roles, role)),
            )
        filled[ROLE_FIELDS[role]] = taken_from(column, np.where(givers < 0, firsts, givers))
    return evolve(merged, **filled)


def _shown(cell: Any, role: str) -> str:
    if isinstance(cell, pa.Scalar):
        return quoted(cell.as_py())
    return to_text(cell) if role in TIME_ROLES else quoted(float(cell))
