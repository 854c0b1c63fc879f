"""Sums by group and name. Every score that the product gives is a ratio of these."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from attrs import evolve, frozen

from saol_es.model.events import Bools, Floats, Ints


class Measures(NamedTuple):
    """What is to be summed of some rounds, for each of some names, such as forecasters or levels.

    A field has a row for each name, or one row that they share, and a column for each round. The first field
    is NaN where a name takes no part in a round. In the other fields, NaN counts as 0.
    """

    names: Sequence[Any]
    values: Mapping[str, Floats]


@frozen(eq=False)
class SumTable:
    """A row for each group and name that have a round in common, in order of group and then of name.

    So its size follows the names that are present at a time, however many come and go.
    """

    names: tuple[Any, ...]
    # Of each row: its group's key, and its name's place among `names`.
    groups: Floats
    places: Ints
    # "rounds", and then the sums of each field.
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
        for row in np.flatnonzero(np.isnan(sums).any(axis=(1, 2))).tolist():
            values = list(fields.values())[row]
            sums[row] = _summed(np.where(np.isnan(values), 0.0, values), mask, order, starts)
        slots, places = np.nonzero(sums[0].T)
        return cls(
            tuple(measures.names), keys[slots], places, dict(zip(fields, sums[:, places, slots], strict=True))
        )

    @classmethod
    def joining(cls, parts: Iterable[Self]) -> Self:
        """Add up one or more tables with the same fields, matching their names."""
        parts = list(parts)
        names = tuple(dict.fromkeys(chain.from_iterable(dict.fromkeys(part.names for part in parts))))
        numbers = {name: place for place, name in enumerate(names)}
        moved = (np.array([numbers[name] for name in part.names], np.int64)[part.places] for part in parts)
        places = np.concatenate([*moved])
        keys, slots = np.unique(np.concatenate([part.groups for part in parts]), return_inverse=True)
        pairs, rows = np.unique(slots * len(names) + places, return_inverse=True)
        columns = {
            field: np.bincount(rows, np.concatenate([part[field] for part in parts])).astype(np.float64)
            for field in parts[0].columns
        }
        return cls(names, keys[pairs // len(names)], pairs % len(names), columns)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, field: str) -> Floats:
        return self.columns[field]

    def mean(self, field: str) -> Floats:
        return self[field] / self["rounds"]

    def total(self, field: str) -> float:
        """Over all the rows. A field that was not measured has a total of 0."""
        return float(self[field].sum()) if field in self.columns else 0.0

    @property
    def row_names(self) -> list[Any]:
        return [self.names[place] for place in self.places.tolist()]

    def take(self, rows: Ints | slice) -> Self:
        columns = {field: sums[rows] for field, sums in self.columns.items()}
        return evolve(self, groups=self.groups[rows], places=self.places[rows], columns=columns)

    def by_group(self) -> dict[float, Self]:
        cuts = pairwise([*_runs(self.groups)[1].tolist(), len(self)])
        return {float(self.groups[start]): self.take(slice(start, stop)) for start, stop in cuts}


def _runs(keys: Floats | Ints) -> tuple[Ints | slice, Ints]:
    """What sorts the keys, and where each run of equal ones then starts."""
    order = slice(None) if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")
    return order, np.flatnonzero(np.append(len(keys) > 0, keys[order][1:] != keys[order][:-1]))


def _summed(values: Floats, mask: Bools | None, order: Ints | slice, starts: Ints) -> Floats:
    """The sums of each run of the ordered rounds, over those that the mask has for each name."""
    if mask is not None and values.ndim == 1 and len(starts) == 1:
        return np.asarray(np.einsum("nr,r->n", mask, values))[:, None]  # Spares a copy for each name.
    counted = values if mask is None else np.where(mask, values, 0.0)
    return np.add.reduceat(counted[..., order], starts, axis=-1)
