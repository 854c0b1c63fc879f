"""JSON records. Arrow parses a batch whose records fit one schema, and Python parses any other."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
from attrs import asdict, evolve

from saol_es.inputs.cells import Cells, batch_rows
from saol_es.inputs.columns.assignment import ColumnUses, Part, assign_columns
from saol_es.inputs.conversion import text_readers
from saol_es.inputs.faults import RecordError, quoted
from saol_es.inputs.formats.lines import Lines
from saol_es.inputs.formats.nesting import as_mapping, members
from saol_es.inputs.formats.strict_json import load_record
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Reject, Roles
from saol_es.inputs.values.arrays import Column, plain, repeated, to_floats
from saol_es.inputs.values.texts import EXACT_INTEGERS
from saol_es.model.events import Ints
from saol_es.model.limits import MAX_LINE_BYTES

_SAMPLED_RECORDS = 16
_SCALAR_TYPES = {bool: pa.bool_(), int: pa.float64(), float: pa.float64(), str: pa.string()}

Record = Mapping[Any, Any]


class RecordParser:
    """Turns records into cells. What a record gives never depends on the others in its batch."""

    def __init__(self, request: Request, *, splits_batches: bool = True) -> None:
        self._request = request
        self._splits_batches = splits_batches
        self._left_out = set(map(folded, request.ignored()))
        self._text_roles = text_readers(request.problem).keys()
        self._uses = lru_cache(maxsize=1024)(self._assign)
        # One record with every key of the last batch that Arrow could not parse.
        self._known: dict[str, Any] = {}

    def parse(self, lines: Lines) -> Iterator[tuple[Cells, int]]:
        """Batches of cells, each with the number of lines that are done after it."""
        done = 0
        while done < len(lines):
            cells, count = self.parse_some(lines.slice(done))
            done += count
            yield evolve(cells, progress=lines.slice(0, done).progress), done

    def parse_some(self, lines: Lines) -> tuple[Cells, int]:
        """One batch of cells, and how many lines it took."""
        lines = lines.slice(0, self._most_rows(0))
        cells, count = self._parse_in_bulk(lines) or self._parse_singly(lines)
        return evolve(cells, unit=self._request.unit), count

    def from_dicts(self, records: Sequence[object], numbers: Ints) -> tuple[Cells, int]:
        """One batch of cells, and how many records it took."""
        return self._gather(enumerate(records), numbers, lambda row: repr(records[row]))

    def _most_rows(self, width: int) -> int:
        return batch_rows(width) if self._splits_batches else np.iinfo(np.int32).max

    def _assign(self, names: tuple[str, ...], nested: int) -> ColumnUses:
        return assign_columns(names, self._request, nested=nested)

    def _flattened(self, record: Record) -> tuple[ColumnUses, list[Any]]:
        """The uses and the values of a record, with those of its nested objects last."""
        if not any(isinstance(value, dict) for value in record.values()):
            return self._uses(tuple(map(str, record)), 0), list(record.values())
        outer: list[tuple[Any, Any]] = []
        inner: list[tuple[Any, Any]] = []
        for name, value in record.items():
            # An object in a role is a fault of that role.
            if isinstance(value, dict) and self._is_container(str(name)):
                inner.extend(members(str(name), value, has_quantiles=self._request.is_forecast))
            else:
                outer.append((name, value))
        uses = self._uses(tuple(str(name) for name, _ in outer + inner), len(inner))
        return uses, [value for _, value in outer + inner]

    def _is_container(self, name: str) -> bool:
        try:
            return folded(name) not in self._left_out and not self._uses((name,), 0).assigned
        except RecordError:
            return False

    def _parse_in_bulk(self, lines: Lines) -> tuple[Cells, int] | None:
        if len(lines) <= _SAMPLED_RECORDS or not self._is_one_object_a_line(lines):
            return None
        with suppress(ValueError, pa.ArrowException):
            rows = np.linspace(0, len(lines) - 1, _SAMPLED_RECORDS).astype(int)
            example = _merged([*(load_record(lines[row], self._request) for row in rows), self._known])
            uses, _ = self._flattened(example)
            if uses.nameless or self._has_rival_roles(example, uses):
                return None
            lines = lines.slice(0, self._most_rows(len(uses.names)))
            in_text_roles = {uses.names[at] for at in uses.positions(self._text_roles)}
            schema = pa.schema(
                (
                    name,
                    pa.int64()
                    if type(value) is int and name.strip() in in_text_roles
                    else _arrow_type(value),
                )
                for name, value in example.items()
            )
            table = pyarrow.json.read_json(
                lines.for_arrow(),
                pyarrow.json.ReadOptions(block_size=lines.arrow_block_size()),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
            )
            if len(table) == len(lines) and (cells := self._from_table(table.combine_chunks(), lines)):
                return evolve(cells, names_of=lambda row: self._value_names(lines[row])), len(lines)
        return None

    def _value_names(self, line: bytes) -> list[str]:
        uses, _ = self._flattened(load_record(line, self._request))
        return [uses.names[at] for at in uses.values]

    def _is_one_object_a_line(self, lines: Lines) -> bool:
        """With this and a row for each line, no record shares a line or spans two. Arrow allows both."""
        codes = np.frombuffer(lines.data, np.uint8)
        last = lines.bounds[1:] - 2
        last -= codes[last] == ord("\r")
        is_braced = (codes[lines.bounds[:-1]] == ord("{")).all() and (codes[last] == ord("}")).all()
        is_utf8 = self._request.dialect.codec == "utf-8-sig" or lines.data.isascii()
        return bool(is_braced) and is_utf8 and lines.longest() <= MAX_LINE_BYTES

    def _has_rival_roles(self, example: Record, uses: ColumnUses) -> bool:
        """Whether a key would have a role in a record that lacks the key which has it here."""
        taken = {uses.names[at] for at in uses.assigned.values()}
        others = tuple(name for name in example if name.strip() not in taken)
        return bool(self._uses(others, 0).assigned)

    def _from_table(self, table: pa.Table, lines: Lines) -> Cells | None:
        arrays = {
            name: column.chunk(0) for name, column in zip(table.column_names, table.columns, strict=True)
        }
        arrays = {
            name: as_mapping(array) if self._is_container(name) else array for name, array in arrays.items()
        }
        uses, columns = self._flattened(arrays)
        for column in (columns[at] for at in uses.positions(self._text_roles)):
            # Among ids with a decimal point, a long integer has just been rounded.
            if column.type == pa.float64() and (np.abs(to_floats(column)) >= EXACT_INTEGERS).any():
                return None
        table.validate(full=True)
        return Cells.of(uses, {at: plain(columns[at]) for at in uses.used}, lines.numbers, lines.text)

    def _parse_singly(self, lines: Lines) -> tuple[Cells, int]:
        records: list[Record] = []
        rejects = []

        def load_each() -> Iterator[tuple[int, Record]]:
            for row in range(len(lines)):
                line = lines[row]
                # A broker's message is never blank by accident.
                if self._request.unit == "line" and (not line.strip() or line.startswith(b"```")):
                    continue
                try:
                    records.append(load_record(line, self._request))
                except RecordError as error:
                    rejects.append(lines.reject(row, self._request, str(error)))
                else:
                    yield row, records[-1]

        cells, count = self._gather(load_each(), lines.numbers, lines.text)
        if len(lines) > _SAMPLED_RECORDS:
            self._known = _merged(records) if not cells.rejects else {}
        return evolve(cells, rejects=[*rejects, *cells.rejects]), count

    def _gather(
        self, records: Iterable[tuple[int, object]], numbers: Ints, raw: Callable[[int], str]
    ) -> tuple[Cells, int]:
        """Put records into columns until they fill a batch, and give the row at which that stopped."""
        rows: list[int] = []
        rejects = []
        in_roles: list[dict[Part, Any]] = []
        in_values: list[dict[str, Any]] = []
        role_names: dict[Part, str] = {}
        value_names: dict[str, None] = {}
        header: dict[str, None] = {}
        roles: dict[str, Any] = {}
        constants: dict[Part, tuple[str, str]] = {}
        last_uses, stop = None, len(numbers)
        for row, record in records:
            try:
                if not isinstance(record, Mapping):
                    raise RecordError(f"it is {quoted(record)}, not a record of names and values.")
                uses, values = self._flattened(record)
                if uses.nameless:
                    raise RecordError("a key is empty.")
            except RecordError as error:
                rejects.append(
                    Reject(int(numbers[row]), f"{self._request.place(numbers[row])}: {error}", raw(row))
                )
                continue
            rows.append(row)
            in_roles.append({role: values[at] for role, at in uses.assigned.items()})
            in_values.append({uses.names[at]: values[at] for at in uses.values})
            if uses is not last_uses:
                role_names = {role: uses.names[at] for role, at in uses.assigned.items()} | role_names
                value_names |= dict.fromkeys(in_values[-1])
                header |= dict.fromkeys(uses.names)
                roles = {
                    role: name for role, name in asdict(uses.roles, recurse=False).items() if name
                } | roles
                constants |= uses.constants
                last_uses = uses
            if len(rows) >= self._most_rows(len(value_names)):
                stop = row + 1
                break
        assigned = {part: (name, _column(in_roles, part)) for part, name in role_names.items()}
        cells = Cells(
            unit=self._request.unit,
            lines=numbers[np.array(rows, np.int64)],
            assigned=assigned
            | {part: (name, repeated(text, len(rows))) for part, (name, text) in constants.items()},
            values={name: _column(in_values, name) for name in value_names},
            roles=Roles(**roles),
            header=header,
            is_target_data=bool(last_uses and last_uses.is_target_data),
            raw=lambda row: raw(rows[row]),
            rejects=rejects,
            names_of=in_values.__getitem__,
        )
        return cells, stop


def _column(records: list[dict[Any, Any]], key: object) -> Column:
    return [record.get(key) for record in records]


def _merged(records: Iterable[Record]) -> dict[str, Any]:
    """One record with every key of many, each with its first value that is not null."""
    merged: dict[str, Any] = {}
    for record in records:
        for key, value in record.items():
            known = merged.get(key)
            if known is None:
                merged[key] = value
            elif isinstance(known, dict) and isinstance(value, dict):
                merged[key] = _merged([known, value])
    return merged


def _arrow_type(value: Any) -> pa.DataType:
    if isinstance(value, dict):
        return pa.struct([(key, _arrow_type(member)) for key, member in value.items()])
    if isinstance(value, list):
        return pa.list_(_arrow_type(value[0] if value else None))
    return _SCALAR_TYPES.get(type(value), pa.float64())
