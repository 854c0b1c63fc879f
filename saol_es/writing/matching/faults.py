"""Rows that cannot be taken, and how the user is told: by an error, or by a record that is set aside."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from saol_es.inputs.rows import ROLE_FIELDS, TIME_ROLES, Reject, Rows
from saol_es.model.errors import ConflictError, InputError
from saol_es.model.events import FOREIGN, ISSUED, KNOWN, OUTCOME, PROPENSITY, TIME, Events, Ints
from saol_es.model.names import is_feature
from saol_es.model.options import Phrase
from saol_es.model.settings import Settings
from saol_es.model.times import to_text

_ROLE_OF_FIELD = {
    TIME: "time",
    ISSUED: "issued",
    KNOWN: "known",
    OUTCOME: "outcome",
    FOREIGN: "decision",
    PROPENSITY: "propensity",
}


class Fault(NamedTuple):
    """Why a row cannot be taken. A column is a name, or the field that the source's roles name."""

    row: int
    cause: str | Phrase
    column: str | int | None = None
    is_conflict: bool = False
    # Whether the source is at fault and not just this row, so that it stops even if rows are set aside.
    stops: bool = False
    # An earlier row from which nothing may be committed either.
    held_from: int | None = None
    # The error's code, where it is not that of its kind.
    code: str | None = None

    def among(self, rows: Ints) -> "Fault":
        """The same fault, where it was found in a selection of those rows."""
        held_from = None if self.held_from is None else int(rows[self.held_from])
        return self._replace(row=int(rows[self.row]), held_from=held_from)


def value_faults(settings: Settings, events: Events) -> list[Fault]:
    """The first value out of range in each row that has any, in order."""
    with np.errstate(all="ignore"):
        faults = [Fault(*bad) for bad in settings.problem_type.bad_values(settings, events)]
    return sorted({fault.row: fault for fault in reversed(faults)}.values())


def first_error(
    rows: Rows, rejects: Sequence[Reject], faults: Sequence[Fault]
) -> tuple[int, InputError] | None:
    """The earliest error, and the line from which nothing may be committed."""
    fault = min(faults, key=lambda fault: fault.row, default=None)
    reject = min(rejects, key=lambda reject: reject.line, default=None)
    if fault and not (reject and reject.line < rows.lines[fault.row]):
        kind, refused = ConflictError if fault.is_conflict else InputError, as_reject(rows, fault)
        line = int(rows.lines[fault.row if fault.held_from is None else fault.held_from])
        return line, kind(*refused.cause, place=refused.place, code=fault.code)
    return (reject.line, reject.error) if reject else None


def raise_first(rows: Rows, faults: Sequence[Fault]) -> None:
    if refused := first_error(rows, rows.rejects, faults):
        raise refused[1]


def as_reject(rows: Rows, fault: Fault) -> Reject:
    column = fault.column
    name = getattr(rows.roles, _ROLE_OF_FIELD[column]) if isinstance(column, int) else column
    text, place = _as_json(rows, fault.row), rows.place(fault.row, name)
    return Reject(rows.line(fault.row), fault.cause, text, place, False, *rows.stream_and_time(fault.row))


def _as_json(rows: Rows, row: int) -> str:
    """A row that parsed but was refused, as a record that can be mended and sent again."""
    record: dict[str, object] = {}
    for role, name in ROLE_FIELDS.items():
        if (column := getattr(rows, name)) is not None:
            value = column[row].as_py() if isinstance(column, pa.Array) else column[row].item()
            record[getattr(rows.roles, role, None) or role] = (
                to_text(value) if role in TIME_ROLES and value == value else value
            )
    values = dict(zip(rows.names, rows.values[row].tolist(), strict=True))
    record |= {name: value for name, value in values.items() if not is_feature(name)}
    features = {name[1:]: x for name, x in values.items() if is_feature(name) and x == x}
    record["features"] = {name: rows.categories.get(x, x) for name, x in features.items()} or None
    if rows.quantiles is not None:
        for name, quantiles in zip(rows.names, rows.quantiles[row].tolist(), strict=True):
            record |= zip((f"{name}-q{level}" for level in rows.levels), quantiles, strict=True)
    return json.dumps({name: value for name, value in record.items() if value == value and value is not None})
