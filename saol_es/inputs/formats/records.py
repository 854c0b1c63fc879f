"""JSON records. Arrow parses a batch whose records fit one schema, and Python parses any other."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
from attrs import asdict, evolve

from saol_es.inputs.cells import Cells, batch_rows
from saol_es.inputs.columns.assignment import ColumnUses, assign_columns
from saol_es.inputs.conversion import text_readers
from saol_es.inputs.faults import RecordError, quoted
from saol_es.inputs.formats.lines import Lines
from saol_es.inputs.formats.nesting import OBJECTS, flattened
from saol_es.inputs.formats.strict_json import load_record
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Reject, Roles
from saol_es.inputs.values.arrays import plain, repeated, to_floats
from saol_es.inputs.values.texts import EXACT_INTEGERS
from saol_es.model.events import Ints
from saol_es.model.limits import MAX_LINE_BYTES

_SAMPLED_RECORDS = 16
_BLANK = object()

Record = Mapping[Any, Any]


class RecordParser:
    """Turns records into cells. What a record gives never depends on the others in its batch."""

    def __init__(self, request: Request, *, splits_batches: bool = True) -> None:
        self._request = request
        self._most_rows: Callable[[int], int] = batch_rows if splits_batches else lambda width: sys.maxsize
        self._left_out = set(map(folded, request.ignored()))
        self._text_roles = text_readers(request.problem).keys()
        self._uses = lru_cache(1024)(lambda names, nested=0: assign_columns(names, request, nested=nested))
        # One record with every key of the last batch that Arrow could not parse.
        self._known: dict[str, Any] = {}

    def parse(self, lines: Lines) -> Iterator[tuple[Cells, int]]:
        """Batches of cells, at least one, each with the number of lines that are done after it."""
        done = 0
        while True:
            cells, count = self.parse_some(lines.slice(done))
            done += count
            yield evolve(cells, progress=lines.slice(0, done).progress), done
            if done == len(lines):
                return

    def parse_some(self, lines: Lines) -> tuple[Cells, int]:
        """One batch of cells, and how many lines it took."""
        lines = lines.slice(0, self._most_rows(0))
        if len(lines) > _SAMPLED_RECORDS and self._is_one_object_a_line(lines):
            with suppress(ValueError, pa.ArrowException):
                return self._parse_in_bulk(lines)
        records: list[Record] = []

        def load(row: int) -> object:
            line = lines[row]
            # A broker's message is never blank by accident.
            if self._request.unit == "line" and (not line.strip() or line.startswith(b"```")):
                return _BLANK
            records.append(load_record(line, self._request))
            return records[-1]

        cells, count = self._gather(load, lines.numbers, lines.text)
        if len(lines) > _SAMPLED_RECORDS:
            self._known = {} if cells.rejects else _merged(records)
        return cells, count

    def from_dicts(self, records: Sequence[object], numbers: Ints) -> tuple[Cells, int]:
        """One batch of cells, and how many records it took."""
        return self._gather(records.__getitem__, numbers, lambda row: repr(records[row]))

    def _flattened(self, record: Record) -> tuple[ColumnUses, list[Any]]:
        """The uses and the values of a record, with those of its nested objects last."""
        names, values, nested = list(record), list(record.values()), 0
        if "features" in record or any(map(isinstance, values, repeat(OBJECTS))):
            members, nested = flattened(record.items(), self._is_container, self._request.problem)
            names, values = [name for name, _ in members], [value for _, value in members]
        uses = self._uses(tuple(map(str, names)), nested)
        if uses.nameless:
            raise RecordError("a key is empty.")
        return uses, values

    def _is_container(self, name: str) -> bool:
        """An object in a role is a fault of that role."""
        with suppress(RecordError):
            return folded(name) not in self._left_out and not self._uses((name,)).assigned
        return False

    def _is_one_object_a_line(self, lines: Lines) -> bool:
        """With this and a row for each line, no record shares a line or spans two. Arrow allows both."""
        codes = np.frombuffer(lines.data, np.uint8)
        last = lines.bounds[1:] - 2
        last -= codes[last] == ord("\r")
        is_braced = (codes[lines.bounds[:-1]] == ord("{")).all() and (codes[last] == ord("}")).all()
        is_utf8 = self._request.dialect.codec == "utf-8-sig" or lines.data.isascii()
        return bool(is_braced) and is_utf8 and lines.longest() <= MAX_LINE_BYTES

    def _parse_in_bulk(self, lines: Lines) -> tuple[Cells, int]:
        """Raise ValueError wherever Arrow might read a record otherwise than Python does."""
        rows = np.linspace(0, len(lines) - 1, _SAMPLED_RECORDS).astype(int)
        example = _merged([*(load_record(lines[row], self._request) for row in rows), self._known])
        uses, _ = self._flattened(example)
        taken = {uses.names[at] for at in uses.assigned.values()}
        if self._uses(tuple(name for name in example if name.strip() not in taken)).assigned:
            raise ValueError("a key would have a role in a record that lacks the key which has it here")
        lines = lines.slice(0, self._most_rows(len(uses.names)))
        texts = {uses.names[at] for at in uses.positions(self._text_roles)}
        schema = pa.schema(
            (name, pa.int64() if type(value) is int and name.strip() in texts else _arrow_type(value))
            for name, value in example.items()
        )
        table = pyarrow.json.read_json(
            lines.for_arrow(),
            pyarrow.json.ReadOptions(block_size=lines.arrow_block_size()),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        ).combine_chunks()
        table.validate(full=True)
        uses, columns = self._flattened({name: table[name].chunk(0) for name in example})
        floats = [columns[at] for at in uses.positions(self._text_roles) if columns[at].type == pa.float64()]
        if len(table) != len(lines) or any((abs(to_floats(ids)) >= EXACT_INTEGERS).any() for ids in floats):
            raise ValueError("records share a line, or a long integer among decimal ids has been rounded")
        cells = Cells.of(uses, {at: plain(columns[at]) for at in uses.used}, lines.numbers, lines.text)

        def names_of(row: int) -> list[str]:
            return self._flattened(load_record(lines[row], self._request))[0].names

        return evolve(cells, unit=self._request.unit, names_of=names_of), len(lines)

    def _gather(
        self, load: Callable[[int], object], numbers: Ints, raw: Callable[[int], str]
    ) -> tuple[Cells, int]:
        """Put records into columns until they fill a batch, and give the row at which that stopped."""
        rows: list[int] = []
        rejects = []
        # Each record's cells, by the part of a role or by the name of a value, and the distinct sets of keys.
        taken: list[dict[Any, Any]] = []
        shapes: dict[int, ColumnUses] = {}
        values: dict[str, None] = {}
        row = -1
        while row + 1 < len(numbers) and len(rows) < self._most_rows(len(values)):
            try:
                if (record := load(row := row + 1)) is _BLANK:
                    continue
                if not isinstance(record, Mapping):
                    raise RecordError(f"it is {quoted(record)}, not a record of names and values.")
                uses, given = self._flattened(record)
            except RecordError as error:
                rejects.append(
                    Reject(int(numbers[row]), error.parts, raw(row), self._request.place(numbers[row]))
                )
                continue
            rows.append(row)
            in_roles = {part: given[at] for part, at in uses.assigned.items()}
            taken.append({**in_roles, **{uses.names[at]: given[at] for at in uses.values}})
            if id(uses) not in shapes:
                shapes[id(uses)] = uses
                values |= dict.fromkeys(uses.names[at] for at in uses.values)

        def column(key: object) -> list[Any]:
            return [record.get(key) for record in taken]

        # Where records spell a role in several ways, the first of them names it.
        last_first = list(shapes.values())[::-1]
        names = {part: uses.names[at] for uses in last_first for part, at in uses.assigned.items()}
        constants = {part: constant for uses in last_first for part, constant in uses.constants.items()}
        roles = (pair for uses in last_first for pair in asdict(uses.roles, recurse=False).items() if pair[1])
        cells = Cells(
            unit=self._request.unit,
            lines=numbers[np.array(rows, np.int64)],
            assigned={part: (name, column(part)) for part, name in names.items()}
            | {part: (name, repeated(text, len(rows))) for part, (name, text) in constants.items()},
            values={name: column(name) for name in values},
            roles=Roles(**dict(roles)),
            header=dict.fromkeys(name for uses in shapes.values() for name in uses.names),
            is_target_data=any(uses.is_target_data for uses in last_first),
            raw=lambda row: raw(rows[row]),
            rejects=rejects,
            names_of=taken.__getitem__,
        )
        return cells, row + 1


def _merged(records: Iterable[Record]) -> dict[str, Any]:
    """One record with every key of many, each with its first value that is not null."""
    merged: dict[str, Any] = {}
    for key, value in (member for record in records for member in record.items()):
        if (known := merged.get(key)) is None:
            merged[key] = value
        elif isinstance(known, dict) and isinstance(value, dict):
            merged[key] = _merged([known, value])
    return merged


def _arrow_type(value: Any) -> pa.DataType:
    if isinstance(value, dict):
        return pa.struct([(key, _arrow_type(member)) for key, member in value.items()])
    if isinstance(value, list):
        return pa.list_(_arrow_type(value[0] if value else None))
    return {bool: pa.bool_(), str: pa.string()}.get(type(value), pa.float64())
