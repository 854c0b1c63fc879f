"""A table's first rows, column by column, with what tells them apart."""

from typing import Any

import numpy as np

from saol_es.inputs.cells import Cells
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.rows import SUBJECT_ROLES, Rows
from saol_es.inputs.values.keys import read_keys
from saol_es.inputs.values.numbers import NOT_A_NUMBER, NumberReader
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.model.names import is_feature


class Survey:
    def __init__(self, cells: Cells, rows: Rows, request: Request, reader: NumberReader) -> None:
        self.cells, self.rows, self.request = cells, rows, request
        self.spare = dict(cells.parts("spare"))
        # A number for each row: that of its stream and series, and one that rows share if no role parts them.
        self.series = joint_ranks([rows.streams, rows.series], len(rows))[0]
        self.rounds = joint_ranks(
            [self.series, rows.times, rows.issued, rows.row_levels, rows.ids, rows.models, rows.folds],
            len(rows),
        )[0]
        # By name: numbers, or the codes of a column of text.
        self.columns = self._columns(reader)
        bounds = request.bounds(cells.header)
        self.experts = [name for name in rows.names if self.has_numbers(name) and name not in bounds]
        # The experts that the log does not have, and those of them that the user has not named either.
        self.new = [name for name in self.experts if folded(name) not in request.experts]
        if self.new and request.experts and rows.streams is not None:
            own = set(map(folded, request.log.columns_of(rows.streams[0].as_py() or "")))
            self.new = [name for name in self.new if folded(name) not in own]
        self.judged = self.new if request.selection.columns is None and rows.models is None else []

    def _columns(self, reader: NumberReader) -> dict[str, Any]:
        """A few words in a column that ought to hold numbers are only typos."""
        cells, rows = self.cells, self.rows
        found = {name: rows.values[:, at] for at, name in enumerate(rows.names) if not is_feature(name)}
        if isinstance(rows.outcomes, np.ndarray):
            found[rows.roles.outcome or ""] = rows.outcomes
        for name, column in cells.parts("spare", "expert", "value", "outcome"):
            if name in self.spare or (name in found and np.isnan(found[name]).all()):
                numbers, faults = reader.read(column)
                words = sum(fault is NOT_A_NUMBER for fault in faults.values())
                is_text = words >= (1 if name in self.spare else max(2, len(rows) / 2))
                found[name] = read_keys(column)[0] if is_text else numbers
        return found | {
            name: reader.read(column)[0] for name, column in cells.parts(*SUBJECT_ROLES) if is_horizon(name)
        }

    def has_numbers(self, name: str) -> bool:
        return isinstance(self.columns.get(name), np.ndarray)

    def count(self, *keys: Any) -> int:
        """How many distinct rows some columns have."""
        return joint_ranks(keys, len(self.rows))[1]

    def has_one_outcome_each(self, outcomes: Any, *keys: Any) -> bool:
        """Whether the rows of a series that share these keys also share their outcome, as horizons do."""
        keys = (self.series, *keys, np.isnan(outcomes) * 1)
        return self.count(*keys) == self.count(*keys, outcomes)
