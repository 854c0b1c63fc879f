"""Numbers for texts that hold across batches, and batches joined into one."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import evolve

from saol_es.inputs.faults import quoted
from saol_es.inputs.rows import PER_ROW, ROLE_FIELDS, Rows, is_there, taken_from
from saol_es.inputs.values.arrays import codes_of
from saol_es.inputs.values.ranks import first_rows
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Floats, Ints
from saol_es.model.options import Option
from saol_es.model.times import to_text

SAME_ROUND = (
    *("Correct one, or name what tells them apart with ", Option("series"), ", ", Option("issued"), " or "),
    *(Option("id"), ". If the clock goes back then, give ", Option("timezone"), "."),
)


class Codes(dict[Any, int]):
    """Gives each key the next number when it first comes. A missing text counts as the empty one."""

    def of(self, keys: Iterable[Hashable]) -> Ints:
        return np.array([self.setdefault(key, len(self)) for key in keys], np.int64)

    def of_column(self, column: pa.Array | None, size: int) -> Ints:
        if column is None:
            return np.full(size, self.of([""])[0])
        codes, distinct = codes_of(column)
        return self.of([*distinct.to_pylist(), *[""] * bool(column.null_count)])[codes]


def concatenated(batches: list[Rows]) -> Rows:
    """Batches with the same experts and levels as one. A field that only some have is absent in the rest.

    The list is emptied on the way, so that a long table is not held twice.
    """
    stop, last = sum(map(len, batches)), batches[-1]
    categories = {code: text for rows in batches for code, text in rows.categories.items()}
    examples = {
        name: part for rows in batches for name in PER_ROW if (part := getattr(rows, name)) is not None
    }
    texts = {
        name: pa.concat_arrays([getattr(rows, name) or pa.nulls(len(rows), part.type) for rows in batches])
        for name, part in examples.items()
        if isinstance(part, pa.Array)
    }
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
        pa.default_memory_pool().release_unused()
    return evolve(last, **texts, **numbers, categories=categories)


def split_like(batches: Sequence[Rows], column: Floats) -> Iterable[tuple[Rows, Floats]]:
    """Each batch, with its part of a column that runs through them all."""
    return zip(batches, np.split(column, np.cumsum(list(map(len, batches)))[:-1]), strict=True)


def one_for_each(rows: Rows, groups: Ints, count: int) -> Rows:
    """A row for each group. Its rows must agree on the outcome and the like, wherever they give one."""
    firsts, filled = first_rows(groups, count), {}
    for role in ("outcome", "known", "decision", "propensity"):
        if (column := getattr(rows, ROLE_FIELDS[role])) is None:
            continue
        keys = codes_of(column)[0] if isinstance(column, pa.Array) else column
        given = np.flatnonzero(is_there(column))
        givers = np.append(given, -1)[first_rows(groups[given], count)]
        for other in given[keys[given] != keys[givers[groups[given]]]][:1]:
            giver, show = givers[groups[other]], to_text if role == "known" else quoted
            raise InputError(
                f"{show(column[other])} differs from {show(column[giver])} in {rows.place(giver)}, which is "
                "the same round. ",
                *SAME_ROUND,
                place=rows.place(other, getattr(rows.roles, role)),
            )
        filled[ROLE_FIELDS[role]] = taken_from(column, np.where(givers < 0, firsts, givers))
    return evolve(rows.take(firsts), **filled)
