"""Sums by group and name. Every score that the product gives is a ratio of these."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from attrs import evolve, frozen

from saol_es.model.events import ABSENT, Bools, Floats, Ints


class Measures(NamedTuple):
    """What is to be summed of some rounds, for each of some names, such as forecasters or levels.

    A field has a row for each name, or one row that they share, and a column for each round. The first field
    is NaN where a name takes no part in a round. In the other fields, NaN counts as 0, and True as 1.
    """

    names: Sequence[Any]
    values: Mapping[str, Any]


@frozen(eq=False)
class SumTable:
    """A row for each group and name that have a round in common, in order of group and then of name.

    So its size follows the names that are present at a time, however many come and go.
    """

    names: tuple[Any, ...]
    # Of each row: its group's key, and its name's place among `names`.
    groups: Floats
    places: Ints
    # By field: "rounds", and then the sums of each measure. A field that was not measured reads as 0.
    columns: dict[str, Floats]

    @classmethod
    def of(cls, measures: Measures, groups: Floats | Ints | None = None) -> Self:
        """`groups` has a key for each round, in any order. Without it, all the rounds are group 0."""
        takes_part = ~np.isnan(np.atleast_2d(next(iter(measures.values.values()))))
        size, mask = takes_part.shape[1], None if takes_part.all() else takes_part
        order, starts = (slice(None), np.arange(min(size, 1))) if groups is None else _runs(groups)
        keys = np.zeros(len(starts)) if groups is None else groups[order][starts].astype(np.float64)
        fields = {"rounds": np.ones(size), **measures.values}
        sums = np.empty((len(fields), len(takes_part), len(starts)))
        for row, values in enumerate(fields.values()):
            sums[row] = _summed(values, mask, order, starts)
            # Looking for NaN among the few sums spares nearly every field a pass over its values.
            if np.isnan(sums[row]).any():
                sums[row] = _summed(zero_unless(values == values, values), mask, order, starts)
        slots, places = np.nonzero(sums[0].T)
        columns = dict(zip(fields, sums[:, places, slots], strict=True))
        return cls(tuple(measures.names), keys[slots], places, columns)

    @classmethod
    def of_rows(cls, names: Sequence[Any], fields: Sequence[str], sums: Any) -> Self:
        """One group's ready sums, field after field, each with a number for each name."""
        columns = dict(zip(fields, np.reshape(sums, (len(fields), len(names))), strict=True))
        return cls(tuple(names), np.zeros(len(names)), np.arange(len(names)), columns)

    @classmethod
    def joining(cls, parts: Iterable[Self]) -> Self:
        """Add up one or more tables, matching their groups and their names."""
        parts = list(parts)
        namings = dict.fromkeys(part.names for part in parts)
        numbers = numbering(chain.from_iterable(namings))
        moves = {names: np.array([numbers[name] for name in names], np.int64) for names in namings}
        places = np.concatenate([moves[part.names][part.places] for part in parts])
        keys, slots = np.unique(np.concatenate([part.groups for part in parts]), return_inverse=True)
        pairs, rows = np.unique(slots * len(numbers) + places, return_inverse=True)
        columns = {
            field: np.bincount(rows, np.concatenate([part[field] for part in parts])).astype(np.float64)
            for field in dict.fromkeys(chain.from_iterable(part.columns for part in parts))
        }
        return cls(tuple(numbers), keys[pairs // len(numbers)], pairs % len(numbers), columns)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, field: str) -> Floats:
        return self.columns[field] if field in self.columns else np.zeros(len(self))

    def mean(self, field: str) -> Floats:
        return self[field] / self["rounds"]

    def total(self, field: str) -> float:
        return float(self[field].sum())

    @property
    def row_names(self) -> list[Any]:
        return [self.names[place] for place in self.places.tolist()]

    def take(self, rows: Ints | Bools | slice) -> Self:
        columns = {field: sums[rows] for field, sums in self.columns.items()}
        return evolve(self, groups=self.groups[rows], places=self.places[rows], columns=columns)

    def firsts(self, values: Any, keys: Floats) -> Any:
        """Given a value for each row: that of each key's first row, or NaN where it has none."""
        rows = self.groups.searchsorted(keys)
        return np.append(values, ABSENT)[np.where(np.append(self.groups, ABSENT)[rows] == keys, rows, -1)]

    def greatest(self, values: Floats, keys: Floats) -> Any:
        """Given a value for each row: the greatest among each key's rows, or NaN where it has none."""
        return self.firsts(values[np.lexsort((-values, self.groups))], keys)


# Sums by what they are of, such as "experts" or "intervals".
Tables = dict[str, SumTable]


def summed(measures: Mapping[str, Measures], groups: Floats | Ints | None = None) -> Tables:
    return {name: SumTable.of(some, groups) for name, some in measures.items()}


def joining(parts: Iterable[Tables]) -> Tables:
    """Add up tables of the same name."""
    named: dict[str, list[SumTable]] = {}
    for name, table in chain.from_iterable(part.items() for part in parts):
        named.setdefault(name, []).append(table)
    return {name: SumTable.joining(some) if some[1:] else some[0] for name, some in named.items()}


def in_group(tables: Tables, key: float) -> Tables:
    """The sums of one group, under another key."""
    return {name: evolve(table, groups=np.full(len(table), float(key))) for name, table in tables.items()}


def pooled(tables: Tables) -> Tables:
    """With all groups added up as group 0."""
    return {name: SumTable.joining([table]) for name, table in in_group(tables, 0).items()}


def numbering(names: Iterable[Any]) -> dict[Any, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def ratio(above: Any, below: Any) -> Any:
    """It is NaN where there is nothing to divide by."""
    return above / np.where(below > 0, below, ABSENT)


def zero_unless(is_kept: Bools, values: Any) -> Floats:
    """As `np.where(is_kept, values, 0.0)`, which is several times slower on a ragged mask."""
    return np.multiply(np.asarray(values, np.float64).view(np.int64), is_kept).view(np.float64)


def _runs(keys: Floats | Ints) -> tuple[Ints | slice, Ints]:
    """What sorts the keys, and where each run of equal ones then starts."""
    order = slice(None) if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")
    return order, np.flatnonzero(np.append(len(keys) > 0, keys[order][1:] != keys[order][:-1]))


def _summed(values: Any, mask: Bools | None, order: Ints | slice, starts: Ints) -> Any:
    """The sums of each run of the ordered rounds, over those that the mask has for each name."""
    counted = values if mask is None else zero_unless(mask, values)
    return np.add.reduceat(counted[..., order], starts, axis=-1, dtype=np.float64)
