"""A look at a table's first rows, for the columns that are in doubt and for what tells its rows apart."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saol_es.inputs.cells import Cells
from saol_es.inputs.columns.doubts import (
    HINDSIGHT_WORDS,
    OUTCOME_WORDS,
    SERIES_NAMES,
    Comparison,
    Doubt,
    Kind,
    doubt_by_itself,
    doubt_of_text,
)
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.faults import quoted
from saol_es.inputs.names import as_word, folded
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows
from saol_es.inputs.values.arrays import Column, codes_of
from saol_es.inputs.values.mixed import distinct_texts_of
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.inputs.values.texts import read_texts
from saol_es.model.events import Floats

# About this many numbers are compared with the outcomes, in this many rows at least.
_MOST_NUMBERS, _FEWEST_ROWS = 1 << 12, 64
_SHOWN_CELLS = 20


class Survey:
    """The columns that have no role. `numbers` holds those of numbers, and `texts` the others."""

    def __init__(
        self,
        cells: Cells,
        rows: Rows,
        numbers: Mapping[str, Floats],
        texts: Mapping[str, Column],
        request: Request,
    ) -> None:
        self.cells, self.rows, self.request, self.numbers = cells, rows, request, numbers
        self.spare = [name for name, _ in cells.parts("spare")]
        self._codes: dict[str, NDArray[Any]] = {}
        self.doubts: dict[str, Doubt] = {}
        for name, column in texts.items():
            self._codes[name], distinct, _ = distinct_texts_of(column, read_texts)
            self.doubts[name] = doubt_of_text(name, distinct[:_SHOWN_CELLS].to_pylist() or ["a list"])
        self.bounds = request.bounds(cells.header)
        self.experts = [name for name in rows.names if name in numbers and name not in self.bounds]
        # The experts that neither the user nor the log has named.
        self.unnamed = [name for name in self.experts if folded(name) not in request.experts]
        if self.unnamed and request.experts and rows.streams is not None:
            own = set(map(folded, request.log.columns_of(rows.streams[0].as_py() or "")))
            self.unnamed = [name for name in self.unnamed if folded(name) not in own]
        self.judged = self.unnamed if request.chosen is None and rows.models is None else []
        for name in (name for name in (*self.judged, *self.spare) if name in numbers):
            has_time = rows.times is not None
            doubt = doubt_by_itself(name, numbers[name], is_forecast=request.is_forecast, has_time=has_time)
            if not doubt and name in self.spare:
                doubt = Doubt(Kind.KEY, "has no role, and can be no expert")
            if not doubt and request.is_forecast and self._is_key_of_a_grid(name):
                doubt = Doubt(Kind.KEY, "tells apart the rows that share a time")
            self.doubts |= {name: doubt} if doubt else {}

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [name for name in self.cells.header if name in self.doubts and self.doubts[name].kind in kinds]

    def key(self, name: str) -> NDArray[Any]:
        """Numbers that are equal where a column's cells are."""
        return self._codes[name] if name in self._codes else self.numbers[name]

    def count(self, *keys: NDArray[Any]) -> int:
        return joint_ranks(keys, len(self.rows))[1]

    @cached_property
    def series(self) -> NDArray[Any]:
        """A number for each row, which the rows of one stream and series share."""
        named = [names for names in (self.rows.streams, self.rows.series) if names is not None]
        return joint_ranks((codes_of(names)[0] for names in named), len(self.rows))[0]

    @cached_property
    def rounds(self) -> NDArray[Any]:
        """A number for each row, which rows share if no role tells them apart."""
        rows = self.rows
        texts = [codes_of(column)[0] for column in (rows.ids, rows.models, rows.folds) if column is not None]
        numbers = [column for column in (rows.times, rows.issued, rows.row_levels) if column is not None]
        return joint_ranks([self.series, *numbers, *texts], len(rows))[0]

    def _is_key_of_a_grid(self, name: str) -> bool:
        """Whether there is a row for most pairs of a time and a whole number in this column, and only one."""
        values, size = self.numbers[name], len(self.rows)
        if size < 10 or not (values[:_SHOWN_CELLS] % 1 == 0).all() or not 1 < self.count(self.rounds) < size:
            return False
        is_unique = self.count(self.rounds, values) == size
        return is_unique and 4 * size >= 3 * self.count(values) * self.count(self.rounds)

    def series_keys(self) -> tuple[list[str], bool]:
        """The doubted columns that may name series, and whether the rows make a grid by them."""
        times = [self.rounds, *map(self.key, self.of_kind(Kind.TIME, Kind.LEAD))]
        size, found = len(self.rows), list[str]()
        is_timed = self.rows.times is not None or self.count(*times) > 1
        for name in self.of_kind(Kind.KEY):
            keys, values = [*times, *map(self.key, found)], self.count(self.key(name))
            tells_apart = is_timed and self.count(*keys, self.key(name)) > self.count(*keys)
            # The first rows may all be of one series.
            may_vary = values == 1 and (self.cells.progress != 1 or name in self.spare)
            if tells_apart or may_vary or (SERIES_NAMES.fullmatch(as_word(name)) and 2 * values <= size):
                found.append(name)
        return found, 3 * size >= self.count(*map(self.key, found)) * self.count(*times)

    def doubts_beside(self, outcome: str, outcomes: Floats, *, is_strict: bool = False) -> dict[str, Doubt]:
        """Those that the outcome raises. Advice `is_strict`, and leaves out the poorest columns too."""
        names = [name for name in self.experts if name not in self.doubts and name != outcome]
        causes: dict[str, str] = {}
        if not (self.request.is_forecast and set(names) & set(self.judged)):
            return {}
        for other in filter(OUTCOME_WORDS.search, names if OUTCOME_WORDS.search(outcome) else ()):
            causes[other] = "is named as another outcome"
            if owner := next((name for name in names if other.startswith(f"{name}_")), None):
                causes[owner] = f"has an outcome of its own, {quoted(other)}"
        with np.errstate(all="ignore"):
            if compared := self._compared([name for name in names if name not in causes], outcomes):
                for name, cause in compared.doubts():
                    causes.setdefault(name, cause)
            if is_strict and (
                rest := self._compared([name for name in names if name not in causes], outcomes)
            ):
                causes |= dict.fromkeys(
                    filter(HINDSIGHT_WORDS.search, set(names) - set(causes)), "is named as made in hindsight"
                )
                causes |= dict.fromkeys(rest.poor(), "misses by several times as much as the best column")
        return {name: Doubt(Kind.OTHER, causes[name]) for name in self.judged if name in causes}

    def _compared(self, names: Collection[str], outcomes: Floats) -> Comparison | None:
        scored, wanted = (
            np.flatnonzero(np.isfinite(outcomes)),
            max(_FEWEST_ROWS, _MOST_NUMBERS // (len(names) + 1)),
        )
        if not (names and len(scored)):
            return None
        # Some whole series show each one's spread, where a few rows of all would not.
        numbers = self.series[scored] - self.series[scored[0]]
        scored = scored[numbers % (len(scored) // wanted + 1) == 0]
        scored = scored[:: len(scored) // wanted + 1]
        moments = next((times for times in (self.rows.issued, self.rows.times) if times is not None), None)
        series = joint_ranks([self.series[scored]], len(scored))[0]
        issues = joint_ranks([series, scored if moments is None else moments[scored]], len(scored))[0]
        values = np.column_stack([self.numbers[name][scored] for name in names])
        return Comparison(list(names), values, outcomes[scored], series, issues)

    def has_one_outcome_each(self, times: Floats, outcomes: Floats) -> bool:
        """Whether the rows of a series that share a time also share their outcome, as horizons do."""
        is_given = ~np.isnan(outcomes)
        keys = [
            key[is_given] for key in (self.series, *map(self.key, self.series_keys()[0]), times, outcomes)
        ]
        return joint_ranks(keys[:-1], len(keys[0]))[1] == joint_ranks(keys, len(keys[0]))[1]

    def unsaid_issues(self) -> str | None:
        """Why the forecasts cannot all have been issued at their times, as the default timing assumes."""
        rows, request = self.rows, self.request
        is_waived = any(as_word(name) in request.usual_names("issued") for name in request.ignored())
        is_said = rows.issued is not None or rows.known is not None or rows.folds is not None
        if (
            rows.times is None
            or is_said
            or is_waived
            or not (rows.names and request.log.settings.assumes_timing)
        ):
            return None
        if horizons := [name for name in rows.roles.subject if is_horizon(name)]:
            return f"{quoted(horizons[0])} holds horizons"
        if (
            rows.models is None
            and isinstance(rows.outcomes, np.ndarray)
            and self.rounds.max() + 1 < len(rows)
        ):
            firsts = np.unique(self.rounds, return_index=True)[1][self.rounds]
            is_anew = (abs(rows.values - rows.values[firsts]) > 0).any(axis=1) & ~np.isnan(rows.outcomes)
            if self.has_one_outcome_each(rows.times, rows.outcomes) and len(set(rows.outcomes[is_anew])) >= 5:
                return "times are forecast more than once, each with one outcome"
        return None
