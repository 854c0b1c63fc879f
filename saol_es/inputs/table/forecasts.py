"""Forecasts one by one, as a long table has them, and laying them out with a column for each expert."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import evolve

from saol_es.inputs.cells import batch_rows
from saol_es.inputs.columns.layouts import POINT
from saol_es.inputs.faults import quoted
from saol_es.inputs.names import folded
from saol_es.inputs.rows import Reject, Rows
from saol_es.inputs.table.codes import SAME_ROUND, Codes
from saol_es.inputs.values.arrays import codes_of, from_numpy
from saol_es.inputs.values.ranks import first_rows
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Floats, Ints
from saol_es.model.limits import MAX_COLUMNS
from saol_es.model.options import Option

_MOST_LEVELS = 1_000
# With more experts than this, a batch has columns only for those that are present in it.
_FEW_EXPERTS = 64


class Forecasts:
    """Holds forecasts under the numbers of their rounds, experts and levels, until they are laid out."""

    def __init__(self) -> None:
        self._experts, self._levels = Codes(), Codes({POINT: 0})
        # "ETS" and "ets" are one expert, under whichever sorts first.
        self._spellings: dict[int, str] = {}
        # In parts: each forecast's round, expert, level, value and origin.
        self.held: list[tuple[Any, ...]] = []

    def take_from(self, rows: Rows, rounds: Ints) -> Rows:
        """Hold the forecasts of some rows, each of which belongs to that round. Return what is left."""
        cube = rows.values[:, :, None] if rows.quantiles is None else np.dstack([rows.values, rows.quantiles])
        row, column, level = np.nonzero(~np.isnan(cube))
        names, values = list(rows.names), cube[row, column, level]
        levels = self._levels.of([POINT, *rows.levels])[level]
        if rows.row_levels is not None:
            own = self._levels.of_column(from_numpy(np.fmax(rows.row_levels, POINT)), len(rows))
            levels = np.where(levels, levels, own[row])
        if rows.models is not None:
            codes, models = codes_of(rows.models)
            names, column = models.to_pylist(), codes[row].astype(np.intp)
        experts = self._experts.of(map(folded, names))
        for expert, name in zip(experts.tolist(), names, strict=True):
            self._spellings[expert] = min(name, self._spellings.get(expert, name))
        if len(self._experts) > MAX_COLUMNS or len(self._levels) > 1 + _MOST_LEVELS:
            raise InputError(
                f"it has more than the limit of {MAX_COLUMNS:,} models or {_MOST_LEVELS:,} levels. Check ",
                *(Option("model"), " and ", Option("level"), "."),
                place=rows.source,
            )
        numbers = np.broadcast_arrays(experts.astype(np.int16)[column], levels.astype(np.int16))
        self.held.append((rounds.astype(np.int32)[row], *numbers, values, rows.origins[row]))  # type: ignore[index]
        return rows.keys()

    def laid_out(self, table: Rows, places: Ints) -> Iterator[Rows]:
        """The table in batches, with the forecasts that were held. `places` has its row for each round."""
        rounds, *rest = map(np.concatenate, zip(*self.held, strict=True))
        rounds, self.held = places.astype(np.int32)[rounds], []
        size = batch_rows(len(self._experts) * len(self._levels))
        # A stable sort of small integers is a radix sort.
        batches = (rounds // size).astype(np.min_scalar_type(len(table) // size))
        order = None if (batches[1:] >= batches[:-1]).all() else np.argsort(batches, kind="stable")
        cuts = np.cumsum([0, *np.bincount(batches, minlength=len(table) // size + 1)])
        for batch, start in enumerate(range(0, len(table), size)):
            span = slice(cuts[batch], cuts[batch + 1])
            own = [column[span if order is None else order[span]] for column in (rounds, *rest)]
            rows = table.take(np.arange(start, min(start + size, len(table))))
            yield self._batch(rows, own[0].astype(np.int64) - start, *own[1:])

    def _batch(
        self, rows: Rows, at: Ints, experts: Ints, levels: Ints, values: Floats, origins: Ints
    ) -> Rows:
        """Two forecasts that clash are both left out, and one is rejected."""
        names, all_levels = list(self._spellings.values()), list(self._levels)
        present = range(len(names)) if len(names) <= _FEW_EXPERTS else np.flatnonzero(np.bincount(experts))
        shown = sorted(present, key=names.__getitem__) or [0]
        columns = first_rows(np.array(shown), len(names))
        layers = np.argsort(np.argsort(all_levels))
        places = (at * len(shown) + columns[experts]) * len(all_levels) + layers[levels]
        cube = np.full((len(rows), len(shown), len(all_levels)), ABSENT)
        cells, rejects = cube.reshape(-1), []
        cells[places] = values
        if len(clashes := np.flatnonzero(cells[places] != values)):
            kept, given = np.empty(len(cells), np.int64), evolve(rows, origins=origins)
            kept[places] = np.arange(len(places))
            for one, other in zip(clashes.tolist(), kept[places[clashes]].tolist(), strict=True):
                cause = (
                    f"{quoted(names[experts[one]])} forecasts {values[other]}, but {values[one]} in "
                    f"{given.place(one)}, which is the same round. "
                )
                rejects.append(Reject(given.line(other), (cause, *SAME_ROUND), place=given.place(other)))
            cells[places[clashes]] = ABSENT
        return evolve(
            rows,
            names=tuple(names[expert] for expert in shown),
            values=cube[:, :, 0],
            levels=tuple(sorted(all_levels[1:])),
            quantiles=cube[:, :, 1:] if len(all_levels) > 1 else None,
            rejects=tuple(rejects),
        )
