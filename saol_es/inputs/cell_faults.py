"""The faults of one batch's cells, and the rejects that they make."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from saol_es.inputs.cells import Cells
from saol_es.inputs.faults import Fault, Faults, quoted
from saol_es.inputs.rows import Reject, Rows
from saol_es.inputs.values.arrays import Column
from saol_es.model.events import Bools


class CellFaults:
    def __init__(self) -> None:
        # By column: its name, its cells and their faults.
        self.columns: list[tuple[str, Column, Faults]] = []

    def note(self, name: str, column: Column, faults: Faults) -> None:
        if faults:
            self.columns.append((name, column, faults))

    def note_where(self, named: Sequence[tuple[str, Column]], is_faulty: Bools, fault: Fault) -> None:
        for name, column in named[:1]:
            self.note(name, column, dict.fromkeys(np.flatnonzero(is_faulty).tolist(), fault))

    def rejects(self, cells: Cells, rows: Rows) -> dict[int, Reject]:
        """By row, its first fault, unless a later one is an ambiguity."""
        rejects: dict[int, Reject] = {}
        for name, column, faults in self.columns:
            for row, fault in faults.items():
                if row not in rejects or fault.is_ambiguity > rejects[row].is_ambiguity:
                    parts, line = (f"{_shown(column[row])} ", *fault.parts), int(rows.lines[row])
                    place, own = rows.place(row, name), rows.stream_and_time(row)
                    rejects[row] = Reject(line, parts, cells.raw(row), place, fault.is_ambiguity, *own)
        return rejects


def _shown(cell: Any) -> str:
    if isinstance(cell, pa.Scalar):
        # A timestamp may lie outside what Python can hold.
        cell = (cell.cast(pa.string()) if pa.types.is_temporal(cell.type) else cell).as_py()
    return "an empty cell" if cell is None or cell == "" else quoted(cell)
