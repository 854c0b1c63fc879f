"""A look at a table's first rows, for the columns that are in doubt and for what tells its rows apart."""

import re
from typing import Any

import numpy as np

from saol_es.inputs.cells import Cells
from saol_es.inputs.columns.doubts import (
    OUTCOME_WORDS,
    SERIES_NAMES,
    Doubt,
    Kind,
    doubt_by_itself,
    doubt_of_text,
    poor_forecasts,
    unlike_forecasts,
)
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.faults import quoted
from saol_es.inputs.names import as_word, folded
from saol_es.inputs.request import Request
from saol_es.inputs.rows import SUBJECT_ROLES, Rows
from saol_es.inputs.values.keys import read_keys
from saol_es.inputs.values.numbers import NOT_A_NUMBER, NumberReader
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.model.events import Floats
from saol_es.model.names import is_feature

# About this many numbers are compared with the outcomes, in this many rows at least.
_MOST_NUMBERS, _FEWEST_ROWS = 1 << 12, 64
_SHOWN_CELLS = 20


class Survey:
    def __init__(self, cells: Cells, rows: Rows, request: Request, reader: NumberReader) -> None:
        self.cells, self.rows, self.request, self.spare = cells, rows, request, dict(cells.parts("spare"))
        # A number for each row: that of its stream and series, and one that rows share if no role parts them.
        self.series = joint_ranks([rows.streams, rows.series], len(rows))[0]
        keys = [self.series, rows.times, rows.issued, rows.row_levels, rows.ids, rows.models, rows.folds]
        self.rounds = joint_ranks(keys, len(rows))[0]
        # By name, the cells of the columns that are looked at: numbers, or the codes of texts.
        self.columns: dict[str, Any] = dict(zip(rows.names, rows.values.T, strict=True))
        self.doubts: dict[str, Doubt] = {}
        self._look_for_words(reader)
        self.bounds = request.bounds(cells.header)
        self.experts = [
            name
            for name in rows.names
            if not (is_feature(name) or name in self.bounds or name in self.doubts)
        ]
        # The experts that neither the user nor the log has named.
        self.unnamed = [name for name in self.experts if folded(name) not in request.experts]
        if self.unnamed and request.experts and rows.streams is not None:
            own = set(map(folded, request.log.columns_of(rows.streams[0].as_py() or "")))
            self.unnamed = [name for name in self.unnamed if folded(name) not in own]
        self.judged = self.unnamed if request.chosen is None and rows.models is None else []
        for name in (*self.judged, *(name for name in self.spare if name not in self.doubts)):
            values, has_time = self.columns[name], rows.times is not None
            if doubt := doubt_by_itself(name, values, is_forecast=request.is_forecast, has_time=has_time):
                self.doubts[name] = doubt
            elif name in self.spare:
                self.doubts[name] = Doubt("key", "has no role, and can be no expert")
            elif request.is_forecast and self._is_key_of_a_grid(values):
                self.doubts[name] = Doubt("key", "tells apart the rows that share a time")

    def _look_for_words(self, reader: NumberReader) -> None:
        """A few words in a column that ought to hold numbers are only typos."""
        cells, rows = self.cells, self.rows
        numeric = [part for part in cells.parts("expert", "value") if not is_feature(part[0])]
        if isinstance(rows.outcomes, np.ndarray):
            self.columns[rows.roles.outcome or ""], numeric = rows.outcomes, numeric + cells.parts("outcome")
        for name, column in cells.parts(*SUBJECT_ROLES):
            self.columns |= {name: reader.read(column)[0]} if is_horizon(name) else {}
        for name, column in [
            *self.spare.items(),
            *(part for part in numeric if np.isnan(self.columns[part[0]]).all()),
        ]:
            self.columns[name], faults = reader.read(column)
            words = sum(fault is NOT_A_NUMBER for fault in faults.values())
            if words >= (1 if name in self.spare else max(2, len(rows) / 2)):
                self.columns[name] = texts = read_keys(column)[0]
                self.doubts[name] = doubt_of_text(name, texts.drop_null()[:_SHOWN_CELLS].to_pylist())

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [name for name in self.cells.header if name in self.doubts and self.doubts[name].kind in kinds]

    def count(self, *keys: Any) -> int:
        """How many distinct rows some columns have."""
        return joint_ranks(keys, len(self.rows))[1]

    def _is_key_of_a_grid(self, values: Floats) -> bool:
        """Whether there is a row for most pairs of a time and a whole number in this column, and only one."""
        size = len(self.rows)
        if size < 10 or not (values[:_SHOWN_CELLS] % 1 == 0).all() or not 1 < self.count(self.rounds) < size:
            return False
        return self.count(self.rounds, values) == size >= 0.75 * self.count(values) * self.count(self.rounds)

    def series_keys(self) -> tuple[list[str], bool]:
        """The doubted columns that may name series, and whether the rows make a grid by them."""
        times = [self.rounds, *map(self.columns.get, self.of_kind("time", "lead"))]
        size, found = len(self.rows), dict[str, Any]()
        is_timed = self.rows.times is not None or self.count(*times) > 1
        for name in self.of_kind("key"):
            keys, count = [*times, *found.values()], self.count(self.columns[name])
            tells_apart = is_timed and self.count(*keys, self.columns[name]) > self.count(*keys)
            # The first rows may all be of one series.
            may_vary = count == 1 and (self.cells.progress != 1 or name in self.spare)
            if tells_apart or may_vary or (SERIES_NAMES.fullmatch(as_word(name)) and 2 * count <= size):
                found[name] = self.columns[name]
        return list(found), 3 * size >= self.count(*found.values()) * self.count(*times)

    def doubts_beside(self, outcome: str, *, is_strict: bool = False) -> dict[str, Doubt]:
        """Those that an outcome raises. Advice `is_strict`, and leaves out the poorest columns too."""
        names = [name for name in self.experts if name not in self.doubts and name != outcome]
        outcomes, causes = self.columns.get(outcome), dict[str, str]()
        if not (self.request.is_forecast and self.judged and isinstance(outcomes, np.ndarray)):
            return {}
        for other in filter(OUTCOME_WORDS.search, names if OUTCOME_WORDS.search(outcome) else ()):
            causes |= {
                name: f"has an outcome of its own, {quoted(other)}"
                for name in names
                if other.startswith(f"{name}_")
            }
            causes[other] = "is named as another outcome"
        names, scored = [name for name in names if name not in causes], np.flatnonzero(np.isfinite(outcomes))
        if names and len(scored):
            # Some whole series show each one's range, where a few rows of all would not.
            wanted = max(_FEWEST_ROWS, _MOST_NUMBERS // (len(names) + 1))
            scored = scored[(self.series[scored] - self.series[scored[0]]) % (len(scored) // wanted + 1) == 0]
            scored = scored[np.argsort(self.series[scored], kind="stable")][:: len(scored) // wanted + 1]
            series = joint_ranks([self.series[scored]], len(scored))[0]
            moments = np.where(np.isnan(self.rows.moments[scored]), scored, self.rows.moments[scored])
            issues, own = joint_ranks([series, moments], len(scored))[0], outcomes[scored, None]
            values = np.column_stack([self.columns[name][scored] for name in names])
            causes |= reversed(list(unlike_forecasts(names, values, own, series, issues)))
            if is_strict:
                hindsight = (name for name in names if re.search("(?i)adjusted|revised|error|resid", name))
                causes = dict.fromkeys(hindsight, "is named as made in hindsight") | causes
                values[:, [name in causes for name in names]] = np.nan
                causes |= dict.fromkeys(
                    poor_forecasts(names, values, own), "misses by far more than the best column"
                )
        return {name: Doubt("other", causes[name]) for name in self.judged if name in causes}

    def has_one_outcome_each(self, times: Floats, outcomes: Floats) -> bool:
        """Whether the rows of a series that share a time also share their outcome, as horizons do."""
        others = [self.series, *map(self.columns.get, self.series_keys()[0]), times, np.isnan(outcomes) * 1]
        return self.count(*others) == self.count(*others, outcomes)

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
