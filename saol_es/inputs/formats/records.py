"""JSON records. Arrow parses a batch whose records fit one schema, and Python parses any other."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
from attrs import evolve

from saol_es.inputs.cells import Cells, Named, batch_rows
from saol_es.inputs.columns.assignment import assign_columns
from saol_es.inputs.columns.header import Header
from saol_es.inputs.conversion import text_readers
from saol_es.inputs.faults import RecordError, quoted
from saol_es.inputs.formats.lines import Lines
from saol_es.inputs.formats.nesting import flattened
from saol_es.inputs.formats.strict_json import load_record
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Reject, Roles
from saol_es.inputs.values.arrays import plain, to_floats
from saol_es.inputs.values.texts import EXACT_INTEGERS
from saol_es.model.limits import MAX_LINE_BYTES

_SAMPLED_RECORDS = 16
_BLANK = re.compile(rb"\s*$|```")


class RecordParser:
    """Turns records into cells. What a record gives never depends on the others in its batch."""

    def __init__(self, request: Request, *, splits_batches: bool = True) -> None:
        self._request = request
        self._most_rows: Callable[[int], int] = batch_rows if splits_batches else lambda width: sys.maxsize
        self._header = lru_cache(1024)(lambda names, nested: assign_columns(names, request, nested))
        # The keys of the last batch that Arrow could not parse, some of which a sample may miss.
        self._known = pa.schema([])

    def parse(self, lines: Lines) -> Iterator[tuple[Cells, int]]:
        """Batches of cells, each with the number of lines that are done after it. No lines give one too."""
        done = None
        while done != len(lines):
            cells, count = self.parse_some(lines.slice(done or 0))
            done = count + (done or 0)
            yield evolve(cells, progress=lines.slice(0, done).progress), done

    def parse_some(self, lines: Lines) -> tuple[Cells, int]:
        """One batch of cells, and how many lines it took."""
        lines, records = lines.slice(0, self._most_rows(0)), list[object]()
        if len(lines) > _SAMPLED_RECORDS:
            with suppress(ValueError, pa.ArrowException):
                return self._parse_in_bulk(lines)

        def load(row: int) -> object:
            records.append(load_record(lines[row], self._request))
            return records[-1]

        # A broker's message is never blank by accident.
        is_file, numbered = self._request.unit == "line", enumerate(lines.numbers.tolist())
        rows = ((number, row) for row, number in numbered if not (is_file and _BLANK.match(lines[row])))
        cells = self._gather(rows, load, lines.text)
        if len(records) > _SAMPLED_RECORDS:
            with suppress(ValueError, TypeError):  # Some may be no records, or disagree on a key's type.
                self._known = pa.schema(pa.infer_type(records))
        return cells, next((row for _, row in rows), len(lines))

    def from_dicts(self, source: Iterable[object]) -> Iterator[Cells]:
        numbered = enumerate(source, 1)
        for first in numbered:
            yield self._gather(chain([first], numbered), lambda record: record, repr)

    def _flattened(self, record: object) -> tuple[Header, list[Any]]:
        """The header and the values of a record, with those of its nested objects last."""
        if not isinstance(record, Mapping):
            raise RecordError(f"it is {quoted(record)}, not a record of names and values.")
        members, nested = flattened(record.items(), self._is_container, self._request.problem)
        header = self._header(tuple(name for name, _ in members), nested)
        if "nameless" in header.assigned:
            raise RecordError("a key is empty.")
        return header, [value for _, value in members]

    def _is_container(self, name: str) -> bool:
        """An object in a role is a fault of that role."""
        with suppress(RecordError):
            is_left_out = folded(name) in self._header((), 0).left_out
            return not (is_left_out or self._header((name,), 0).assigned.keys() - {"expert", "nameless"})
        return False

    def _parse_in_bulk(self, lines: Lines) -> tuple[Cells, int]:
        """Raise ValueError wherever Arrow might read a record otherwise than Python does."""
        codes, last = np.frombuffer(lines.data, np.uint8), lines.bounds[1:] - 2
        last -= codes[last] == ord("\r")
        is_braced = (codes[lines.bounds[:-1]] == ord("{")).all() and (codes[last] == ord("}")).all()
        is_utf8 = self._request.dialect.codec == "utf-8-sig" or lines.data.isascii()
        if not (is_braced and is_utf8 and lines.longest() <= MAX_LINE_BYTES):
            raise ValueError("a record may span lines, which Arrow allows")
        rows = np.linspace(0, len(lines) - 1, _SAMPLED_RECORDS).astype(int)
        sampled = pa.schema(pa.infer_type([load_record(lines[row], self._request) for row in rows]))
        fields = pa.unify_schemas([sampled, self._known], promote_options="permissive")
        example = {field.name: pa.nulls(0, field.type) for field in fields}
        header, _ = self._flattened(example)
        taken = {header.names[at] for at in header.in_roles(*header.assigned.keys() - {"expert"})}
        others = tuple(name for name in example if name.strip() not in taken)
        if self._header(others, 0).assigned.keys() - {"expert"}:
            raise ValueError("a key would have a role in a record that lacks the key which has it here")
        lines = lines.slice(0, self._most_rows(len(header.names)))
        text_roles = text_readers(self._request.problem)
        texts = {header.names[at] for at in header.in_roles(*text_roles)}
        schema = pa.schema(
            (name, cells.type if cells.type == pa.int64() and name.strip() in texts else _widened(cells.type))
            for name, cells in example.items()
        )
        table = pyarrow.json.read_json(
            lines.for_arrow(),
            pyarrow.json.ReadOptions(block_size=lines.arrow_block_size()),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        ).combine_chunks()
        table.validate(full=True)
        header, columns = self._flattened({name: table[name].chunk(0) for name in example})
        cells = header.cells(
            {at: plain(columns[at]) for at in header.used},
            lines.numbers,
            lines.text,
            names_of=lambda row: self._flattened(load_record(lines[row], self._request))[0].names,
        )
        floats = [ids for _, ids in cells.parts(*text_roles) if getattr(ids, "type", None) == pa.float64()]
        if len(table) != len(lines) or any((abs(to_floats(ids)) >= EXACT_INTEGERS).any() for ids in floats):
            raise ValueError("records share a line, or a long integer among decimal ids has been rounded")
        return cells, len(lines)

    def _gather(
        self, numbered: Iterator[tuple[int, Any]], load: Callable[[Any], object], raw: Callable[[Any], str]
    ) -> Cells:
        """Put records into columns until they fill a batch. The rest stay in `numbered`."""
        request, rejects, names, most = self._request, [], dict[str, None](), self._most_rows(0)
        numbers, items, headers = list[int](), list[Any](), list[Header]()
        # By header: the place in the batch of each record that has it, and then that record's values.
        shapes: dict[Header, list[list[Any]]] = defaultdict(list)
        for number, item in numbered:
            try:
                header, values = self._flattened(load(item))
            except RecordError as error:
                rejects.append(Reject(number, error.parts, raw(item), request.place(number)))
            else:
                if header not in shapes:
                    names |= dict.fromkeys(header.names)
                    most = self._most_rows(len(names))
                shapes[header].append([len(items), *values])
                numbers.append(number)
                items.append(item)
                headers.append(header)
            if len(items) + len(rejects) >= most:
                break
        return Cells(
            unit=request.unit,
            lines=np.array(numbers, np.int64),
            columns=_in_columns(shapes, len(items)),
            # Where records spell a role in several ways, the first of them names it.
            roles=reduce(Roles.overlaid, (header.roles for header in reversed(shapes)), Roles()),
            header=names,
            is_target_data=any(header.is_target_data for header in shapes),
            raw=lambda row: raw(items[row]),
            rejects=rejects,
            names_of=lambda row: headers[row].names,
        )


def _in_columns(shapes: Mapping[Header, list[list[Any]]], size: int) -> dict[str, list[Named]]:
    """An expert's cells are matched by its name, and any others by their role."""
    merged: dict[str, dict[object, tuple[str, list[Any]]]] = defaultdict(dict)
    for header, records in shapes.items():
        places, *columns = zip(*records, strict=True)
        columns += ((text,) * len(places) for text in header.constants.values())
        for role, part, at in (
            (role, *pair) for role, own in header.assigned.items() for pair in enumerate(own)
        ):
            key = header.names[at] if role == "expert" else part
            _, cells = merged[role][key] = merged[role].get(key) or (header.names[at], [None] * size)
            for place, cell in zip(places, columns[at], strict=True):
                cells[place] = cell
    return {role: [(name, plain(cells)) for name, cells in parts.values()] for role, parts in merged.items()}


def _widened(kind: pa.DataType) -> pa.DataType:
    """The type for all the values of a key, of which a sample may show only integers or nulls."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _widened(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_widened(kind.value_type))
    return kind if kind in (pa.bool_(), pa.string()) else pa.float64()
