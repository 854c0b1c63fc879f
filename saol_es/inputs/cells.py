"""What every format is read into: columns that have their roles, but not yet their types."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Self

import pyarrow as pa
from attrs import evolve, field, frozen
from numpy.typing import ArrayLike

from saol_es.inputs.faults import Fault, Faults, faults_where, quoted
from saol_es.inputs.rows import Reject, Roles, Rows, taken_from
from saol_es.inputs.values.arrays import Column
from saol_es.model.events import Ints, T

_BATCH_ROWS = 1 << 16
_BATCH_VALUES = 1 << 20
_WIDE = 512

# A column's name and its cells.
Named = tuple[str, Column]


def batch_rows(width: int, *, is_columnar: bool = False) -> int:
    """How many rows of a table make a batch. Each Arrow column has a price, so a wide table takes more."""
    values = _BATCH_VALUES * (4 if is_columnar and width > _WIDE else 1)
    return max(1, min(_BATCH_ROWS, values // max(width, 1)))


@frozen(kw_only=True, eq=False)
class Cells:
    unit: str
    lines: Ints
    # By role, as `Header.assigned` has them.
    columns: Mapping[str, list[Named]]
    roles: Roles
    # The names of all the source's columns, used or not.
    header: Collection[str]
    is_target_data: bool
    # False where text may be a number, as in CSV.
    has_types: bool = True
    # The text of a row as the source has it.
    raw: Callable[[int], str]
    rejects: Sequence[Reject] = ()
    progress: float | None = None
    # For records, each of which brings its own: the names of a row's columns.
    names_of: Callable[[int], Collection[str]] | None = None
    # By row, the first fault that was found in it, unless a later one is an ambiguity.
    _faults: dict[int, tuple[Named, Fault]] = field(factory=dict, init=False)

    def parts(self, *roles: str) -> list[Named]:
        return [named for role in roles for named in self.columns.get(role, ())]

    @property
    def experts(self) -> dict[str, Column]:
        """The experts or features, with their bounds."""
        return dict(self.parts("expert"))

    def take(self, rows: Ints) -> Self:
        columns = {
            role: [(name, taken_from(column, rows)) for name, column in parts]
            for role, parts in self.columns.items()
        }
        return evolve(self, lines=self.lines[rows], columns=columns, raw=lambda row: self.raw(rows[row]))

    def parsed(self, named: Named, parse: Callable[[Column], tuple[T, Faults]]) -> T:
        values, faults = parse(named[1])
        self.note(named, faults)
        return values

    def note(self, named: Named, faults: Faults) -> None:
        for row, fault in faults.items():
            if row not in self._faults or fault.is_ambiguity > self._faults[row][1].is_ambiguity:
                self._faults[row] = named, fault

    def refuse(self, role: str, is_faulty: ArrayLike, fault: Fault) -> None:
        """Note a fault of some rows, in the first column of a role."""
        for named in self.parts(role)[:1]:
            self.note(named, faults_where(is_faulty, fault))

    def faulty_rows(self, rows: Rows) -> dict[int, Reject]:
        rejects = {}
        for row, ((name, column), fault) in self._faults.items():
            cell = python_value(column, row)
            cause = ("an empty cell" if cell is None or cell == "" else quoted(cell), " ", *fault.parts)
            place, own = rows.place(row, name), rows.stream_and_time(row)
            rejects[row] = Reject(int(self.lines[row]), cause, self.raw(row), place, fault.is_ambiguity, *own)
        return rejects


def python_value(column: Column, row: int) -> object:
    """A time is given as text, since it may lie outside what Python can hold."""
    if isinstance(column, list):
        return column[row]
    return (column[row].cast(pa.string()) if pa.types.is_temporal(column.type) else column[row]).as_py()
