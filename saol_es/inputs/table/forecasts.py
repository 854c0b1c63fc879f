"""Forecasts one by one, as a long table has them, and laying them out with a column for each expert."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from saol_es.inputs.cells import batch_rows
from saol_es.inputs.columns.layouts import POINT
from saol_es.inputs.faults import quoted
from saol_es.inputs.names import folded
from saol_es.inputs.rows import Reject, Rows
from saol_es.inputs.table.codes import SAME_ROUND, Codes
from saol_es.inputs.values.arrays import codes_of, from_numpy, view
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Floats, Ints
from saol_es.model.limits import MAX_COLUMNS
from saol_es.model.options import Option

_MOST_LEVELS = 1_000
# With more experts than this, a batch has columns only for those that are present in it.
_FEW_EXPERTS = 64


class Forecasts(NamedTuple):
    rounds: NDArray[Any]
    experts: NDArray[np.int16]
    levels: NDArray[np.int16]
    values: Floats
    origins: Ints

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: Any) -> Self:
        return type(self)(*(column[chosen] for column in self))


class Panel:
    """The experts and the levels that have been seen, by whose numbers forecasts are filed."""

    def __init__(self) -> None:
        self._experts, self._levels = Codes(), Codes()
        self._levels.of([POINT])
        # "ETS" and "ets" are one expert, under whichever sorts first.
        self._spellings: dict[int, str] = {}

    def listed(self, rows: Rows, rounds: Ints, origins: Ints) -> Forecasts:
        """The forecasts in some rows, each of which belongs to that round and came from that origin."""
        cube = rows.values[:, :, None]
        if rows.quantiles is not None:
            cube = np.concatenate([cube, rows.quantiles], axis=2)
        is_given = ~np.isnan(cube)
        # A long table mostly has just one forecast in each row.
        found: Any = (
            (slice(None), 0, 0) if cube.shape[1:] == (1, 1) and is_given.all() else np.nonzero(is_given)
        )
        row, column, level = found
        values = cube[found]
        levels = np.broadcast_to(self._level_numbers([POINT, *rows.levels], rows)[level], len(values))
        if rows.row_levels is not None:
            codes, distinct = codes_of(from_numpy(np.fmax(rows.row_levels, POINT)))
            own = self._level_numbers(view(distinct, np.float64).tolist(), rows)[codes[row]]
            levels = np.where(levels, levels, own)
        if rows.models is None:
            experts = np.broadcast_to(self._expert_numbers(rows.names, rows)[column], len(values))
        else:
            codes, names = codes_of(rows.models)
            experts = self._expert_numbers(names.to_pylist(), rows)[codes[row]]
        return Forecasts(rounds.astype(np.int32)[row], experts, levels, values, origins[row])

    def _expert_numbers(self, names: Sequence[str], rows: Rows) -> NDArray[np.int16]:
        numbers = self._experts.of(map(folded, names))
        for number, name in zip(numbers.tolist(), names, strict=True):
            self._spellings[number] = min(name, self._spellings.get(number, name))
        if len(self._experts.numbers) > MAX_COLUMNS:
            raise InputError(
                f"{rows.source} has more models than the limit of {MAX_COLUMNS:,}. Check ",
                Option("model"),
                ".",
            )
        return numbers.astype(np.int16)

    def _level_numbers(self, levels: Sequence[float], rows: Rows) -> NDArray[np.int16]:
        numbers = self._levels.of(levels)
        if len(self._levels.numbers) > 1 + _MOST_LEVELS:
            raise InputError(
                f"{rows.source} has more levels than the limit of {_MOST_LEVELS:,}. Check ",
                Option("level"),
                ".",
            )
        return numbers.astype(np.int16)

    def laid_out(self, rounds: Rows, forecasts: Forecasts) -> Iterator[Rows]:
        """The rounds in batches, with their forecasts. Two that clash are both rejected."""
        size = batch_rows(len(self._experts.numbers) * len(self._levels.numbers))
        count = -(-len(rounds) // size)
        # A stable sort of small integers is a radix sort.
        batches = (forecasts.rounds // size).astype(np.min_scalar_type(count))
        order = None if (batches[1:] >= batches[:-1]).all() else np.argsort(batches, kind="stable")
        cuts = [0, *np.cumsum(np.bincount(batches, minlength=count)).tolist()]
        for batch in range(count):
            span = slice(cuts[batch], cuts[batch + 1])
            own = forecasts.take(span if order is None else order[span])
            start = batch * size
            rows = rounds.take(np.arange(start, min(start + size, len(rounds))))
            yield self._batch(rows, own._replace(rounds=own.rounds.astype(np.int64) - start))

    def _batch(self, rows: Rows, forecasts: Forecasts) -> Rows:
        names, levels = list(self._spellings.values()), list(self._levels.numbers)
        is_shown = np.full(len(names), len(names) <= _FEW_EXPERTS)
        is_shown[forecasts.experts if len(forecasts.values) else slice(1)] = True
        shown = sorted(np.flatnonzero(is_shown).tolist(), key=names.__getitem__)
        columns = np.zeros(len(names), np.int64)
        columns[shown] = np.arange(len(shown))
        places = forecasts.rounds * len(shown) + columns[forecasts.experts]
        if len(levels) > 1:
            places = places * len(levels) + np.argsort(np.argsort(levels))[forecasts.levels]
        cells = np.full(len(rows) * len(shown) * len(levels), ABSENT)
        cells[places] = forecasts.values
        rejects = []
        if len(clashing := np.flatnonzero(cells[places] != forecasts.values)):
            kept = np.empty(len(cells), np.int64)
            kept[places] = np.arange(len(places))
            rejects = [self._clash(rows, forecasts.take([at, kept[places[at]]]), names) for at in clashing]
            cells[places[clashing]] = ABSENT
        cube = cells.reshape(len(rows), len(shown), len(levels))
        return evolve(
            rows,
            names=tuple(names[expert] for expert in shown),
            values=cube[:, :, 0],
            levels=tuple(sorted(levels[1:])),
            quantiles=cube[:, :, 1:] if len(levels) > 1 else None,
            rejects=tuple(rejects),
        )

    def _clash(self, rows: Rows, pair: Forecasts, names: Sequence[str]) -> Reject:
        both = evolve(rows, origins=pair.origins)
        return Reject(
            both.line(1),
            (
                f"{quoted(names[pair.experts[0]])} forecasts {float(pair.values[1])!r}, but "
                f"{float(pair.values[0])!r} in {both.place(0)}, which is the same round. ",
                *SAME_ROUND,
            ),
            place=both.place(1),
        )
