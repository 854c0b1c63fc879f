"""What every format is read into: columns that have their uses, but not yet their types."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Self

import pyarrow as pa
from attrs import evolve, frozen

from saol_es.inputs.columns.assignment import ColumnUses, Part
from saol_es.inputs.rows import Reject, Roles
from saol_es.inputs.values.arrays import Column, from_numpy, repeated
from saol_es.model.events import Ints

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
    unit: str = "line"
    lines: Ints
    assigned: dict[Part, Named]
    values: dict[str, Column]
    nameless: Sequence[Column] = ()
    roles: Roles
    # The names of all the source's columns, used or not.
    header: Collection[str]
    is_target_data: bool = False
    # False where text may be a number, as in CSV.
    has_types: bool = True
    # The text of a row as the source has it.
    raw: Callable[[int], str]
    rejects: Sequence[Reject] = ()
    progress: float | None = None
    # For records, each of which brings its own: the names of a row's values.
    names_of: Callable[[int], Collection[str]] | None = None

    @classmethod
    def of(
        cls, uses: ColumnUses, columns: Mapping[int, Column], lines: Ints, raw: Callable[[int], str]
    ) -> Self:
        assigned = {part: (uses.names[at], columns[at]) for part, at in uses.assigned.items()}
        constants = {
            part: (name, repeated(text, len(lines))) for part, (name, text) in uses.constants.items()
        }
        return cls(
            lines=lines,
            assigned=assigned | constants,
            values={uses.names[at]: columns[at] for at in uses.values},
            nameless=[columns[at] for at in uses.nameless],
            roles=uses.roles,
            header=uses.names,
            is_target_data=uses.is_target_data,
            raw=raw,
        )

    def parts(self, *roles: str) -> list[Named]:
        """The columns in some roles, in order."""
        return [self.assigned[part] for part in sorted(self.assigned) if part[0] in roles]

    def take(self, rows: Ints) -> Self:
        def taken(column: Column) -> Column:
            return (
                column.take(from_numpy(rows))
                if isinstance(column, pa.Array)
                else [column[row] for row in rows]
            )

        assigned = {part: (name, taken(column)) for part, (name, column) in self.assigned.items()}
        values = {name: taken(column) for name, column in self.values.items()}
        return evolve(
            self,
            lines=self.lines[rows],
            assigned=assigned,
            values=values,
            nameless=(),
            raw=lambda row: self.raw(rows[row]),
        )
