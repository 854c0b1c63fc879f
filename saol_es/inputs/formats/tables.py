"""Sources that come in typed columns, a batch at a time."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.inputs.cells import Cells, Named, batch_rows, python_values
from saol_es.inputs.columns.assignment import assign_table
from saol_es.inputs.faults import quoted
from saol_es.inputs.formats.nesting import flattened
from saol_es.inputs.request import Request
from saol_es.inputs.values.arrays import Column, coded, codes_of, from_numpy, is_present, plain, view
from saol_es.inputs.values.texts import as_text
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_NAME_BYTES
from saol_es.model.options import Option

_SAMPLE_ROWS = 4_096
# Room for a few over-long texts in a column, which then cost only their own rows.
_SPARE_BYTES = 1 << 16

# Gives the batches, at least one, from the start. Each has every column, but one that is not asked for may be
# empty. Names may repeat.
BatchReader = Callable[[Collection[str]], Iterator[list[Named]]]


def read_table(
    read: BatchReader, levels: Collection[str], total: int | None, request: Request
) -> Iterator[Cells]:
    """`levels` are the names of the columns that are an index's."""

    def flat(batch: list[Named]) -> tuple[list[Named], int]:
        return flattened(batch, lambda name: name not in request.ignored(), request.problem)

    @cache
    def sample(at: int) -> list[str]:
        cells = _plain(names[at], flat(next(read([names[at]])))[0][at][1][:_SAMPLE_ROWS], request)
        return [(text or "").strip() for text in as_text(cells).to_pylist()]

    columns, nested = flat(next(read(())))
    names, done = [name for name, _ in columns], 0
    index = [at for at, name in enumerate(names[: len(names) - nested]) if name in levels]
    header = assign_table(names, request, sample, nested=nested, levels=index)
    for columns, _ in map(flat, read({names[at] for at in header.used})):
        used = {at: _plain(*columns[at], request) for at in header.used}
        lines = done + 1 + np.arange(max((len(cells) for _, cells in columns), default=0))
        done += len(lines)
        yield header.cells(
            used, lines, partial(_row_text, header.names, used), progress=total and done / total
        )


def read_once(batches: Iterator[list[Named]]) -> BatchReader:
    """For a source that cannot start again. Only its first batch may be read more than once."""
    first = next(batches)
    return lambda names: chain([first], batches)


def read_arrow(
    read: Callable[[Collection[str]], Iterable[pa.RecordBatch]] | Iterator[pa.RecordBatch],
    schema: pa.Schema,
    total: int | None,
    request: Request,
) -> Iterator[Cells]:
    """Read Arrow's batches, which may lack the columns that are not asked for, with pandas' notes on them."""
    indexes, fields = (schema.pandas_metadata or {}).get("index_columns", ()), list(schema)
    # pandas saves an index of evenly spaced integers as a note, which is stale on a table that was sliced.
    notes = (
        index for index in indexes if isinstance(index, dict) and index["name"] not in (None, *schema.names)
    )
    ranges = {str(note["name"]): range(note["start"], note["stop"], note["step"]) for note in notes}
    ranges = {name: numbers for name, numbers in ranges.items() if len(numbers) == total}
    size, empty = batch_rows(len(schema), is_columnar=True), [pa.nulls(0, field.type) for field in fields]
    periods = {at: frequency for at, field in enumerate(fields) if (frequency := _frequency(field))}

    def named(batches: Iterable[pa.RecordBatch]) -> Iterator[list[Named]]:
        parts, done = (
            (batch.slice(start, size) for batch in batches for start in range(0, len(batch), size)),
            0,
        )
        for part in chain([next(parts, pa.RecordBatch.from_arrays(empty, schema=schema))], parts):
            spans = {name: numbers[done : done + len(part)] for name, numbers in ranges.items()}
            counted = [
                (name, from_numpy(np.arange(at.start, at.stop, at.step))) for name, at in spans.items()
            ]
            given, done = part.columns, done + len(part)
            if len(given) < len(fields):
                given = list(map(dict(zip(part.schema.names, given, strict=True)).get, schema.names, empty))
            for at, frequency in periods.items():
                given[at] = _period_starts(given[at], frequency)
            yield [*counted, *zip(schema.names, given, strict=True)]

    levels = [*ranges, *(index for index in indexes if isinstance(index, str))]
    reader = read_once(named(read)) if isinstance(read, Iterator) else lambda names: named(read(names))
    return read_table(reader, levels, total, request)


def _frequency(field: pa.Field) -> str | None:
    """That of pandas' periods, which Arrow takes for plain integers unless pandas is loaded."""
    notes = field.metadata or {}
    is_noted = notes.get(b"ARROW:extension:name") == b"pandas.period"
    return (
        json.loads(notes[b"ARROW:extension:metadata"])["freq"]
        if is_noted
        else getattr(field.type, "freq", None)
    )


def _period_starts(column: pa.Array, frequency: str) -> pa.Array:
    try:
        import pandas as pd
    except ImportError:
        raise InputError("a column of pandas' periods needs pandas. Run: pip install pandas") from None
    ordinals = getattr(column, "storage", column).fill_null(np.iinfo(np.int64).min).to_numpy()
    return pa.array(pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp())


def require_short_cells(name: str, size: int, rows: int, request: Request, spare: int = _SPARE_BYTES) -> None:
    """A few bytes can stand for a column of gigabytes, so it is measured before it is unpacked."""
    if size > rows * MAX_NAME_BYTES + spare:
        raise InputError(
            f"its cells take {size // max(rows, 1):,} bytes each, which is more than the limit of "
            f"{MAX_NAME_BYTES:,} bytes. Shorten them, or leave the column out with ",
            *(Option("ignore", name), "."),
            place=f"{request.source}, column {quoted(name)}",
        )


def shared_bytes(array: pa.Array) -> int:
    """The length of all of an array's texts, where rows share them and so that can exceed its size."""
    kind = array.type
    if pa.types.is_dictionary(kind) and re.search("string|binary", str(kind.value_type)):
        return int(
            pc.sum(pc.binary_length(array.dictionary.cast(pa.large_binary())).take(array.indices)).as_py()
            or 0
        )
    is_view = kind in (pa.string_view(), pa.binary_view()) and len(array)
    return int(view(array, np.dtype((np.int32, 4)))[is_present(array), 0].sum()) if is_view else 0


def _plain(name: str, column: Column, request: Request) -> Column:
    if isinstance(column, pa.DoubleArray | list):
        return plain(column)
    if pa.types.is_dictionary(column.type) and len(column.dictionary) > len(column):
        column = coded(*codes_of(column))  # Or every batch would hold and check the texts of all the others.
    require_short_cells(name, shared_bytes(column), len(column), request)
    try:
        return plain(column)
    except (pa.ArrowException, ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise InputError(
            f"it cannot be read ({error}). Convert it to numbers, text or times, or leave it out with ",
            *(Option("ignore", name), "."),
            place=f"{request.source}, column {quoted(name)}",
        ) from None


def _row_text(names: list[str], columns: dict[int, Column], row: int) -> str:
    record = {names[at]: python_values(column[row : row + 1])[0] for at, column in columns.items()}
    return json.dumps(record, default=str)
