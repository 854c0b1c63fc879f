"""Sources that come in typed columns, a batch at a time."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.display.table import library
from saol_es.inputs.cells import Cells, Named, batch_rows, python_value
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

# Gives a table's parts, of any length, from the start. Each has every column, but one that is not asked for
# may be empty. Names may repeat. A column may be in chunks, or be an array of pandas or numpy.
PartReader = Callable[[Collection[str]], Iterator[list[Named]]]


def read_table(
    parts: PartReader | Iterator[list[Named]], levels: Collection[str], total: int | None, request: Request
) -> Iterator[Cells]:
    """There is at least one part. `levels` are the names of the columns that are an index's."""
    first = next(parts(()) if callable(parts) else parts)

    def read(wanted: Collection[str]) -> Iterator[tuple[list[Named], int]]:
        for part in parts(wanted) if callable(parts) else chain([first], parts):
            yield flattened(part, lambda name: name not in request.selection.ignore, request.problem)

    @cache
    def sample(at: int) -> list[str]:
        cells = _plain(names[at], next(read([names[at]]))[0][at][1][:_SAMPLE_ROWS], request)
        return [(text or "").strip() for text in as_text(cells).to_pylist()]

    columns, nested = next(read(()))
    names, done = [name for name, _ in columns], 0
    index = [at for at, name in enumerate(names[: len(names) - nested]) if name in levels]
    header = assign_table(names, request, sample, nested=nested, levels=index)
    size = batch_rows(len(names) - len(index), is_columnar=True)
    for columns, _ in read({names[at] for at in header.used}):
        count = max((len(cells) for _, cells in columns), default=0)
        for start in range(0, max(count, 1), size):
            used = {
                at: _plain(names[at], columns[at][1][start : start + size], request) for at in header.used
            }
            lines = done + 1 + np.arange(min(size, count - start))
            done += len(lines)
            yield header.cells(
                used, lines, partial(_row_text, header.names, used), progress=total and done / total
            )


def read_arrow(
    read: Callable[[Collection[str]], Iterable[Any]] | Iterable[Any],
    schema: pa.Schema,
    total: int | None,
    request: Request,
) -> Iterator[Cells]:
    """Read Arrow's batches or tables, which may lack the columns that are not asked for."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    # pandas saves an index of evenly spaced integers as a note, which is stale on a table that was sliced.
    notes = [note for note in indexes if isinstance(note, dict) and note["name"] not in (None, *schema.names)]
    ranges = {str(note["name"]): np.arange(note["start"], note["stop"], note["step"]) for note in notes}
    ranges = {name: numbers for name, numbers in ranges.items() if len(numbers) == total}
    empty = pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)
    periods = {at: frequency for at, field in enumerate(schema) if (frequency := _frequency(field))}

    def named(batches: Iterable[Any]) -> Iterator[list[Named]]:
        filled, done = filter(len, batches), 0
        for batch in chain([next(filled, empty)], filled):
            counted = [(name, numbers[done : done + len(batch)]) for name, numbers in ranges.items()]
            given, done = batch.columns, done + len(batch)
            if len(given) < len(schema):
                by_name = dict(zip(batch.schema.names, given, strict=True))
                given = list(map(by_name.get, schema.names, empty.columns))
            for at, frequency in periods.items():
                given[at] = _period_starts(given[at], frequency)
            yield [*counted, *zip(schema.names, given, strict=True)]

    levels = [*ranges, *(index for index in indexes if isinstance(index, str))]
    return read_table(
        (lambda names: named(read(names))) if callable(read) else named(read), levels, total, request
    )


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
    ordinals = column.cast(pa.int64()).fill_null(np.iinfo(np.int64).min).to_numpy()
    return pa.array(library("pandas").PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp())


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


def _from_pandas(cells: Any) -> Column:
    kind = str(cells.dtype)
    if kind in ("float64", "int64"):
        return from_numpy(np.asarray(cells))
    if kind.startswith(("period", "interval[datetime")):
        cells = cells.to_timestamp() if kind.startswith("period") else cells.left
    # Arrow would force objects of several types into the type of the first.
    if kind != "object":
        with suppress(pa.ArrowException, TypeError, ValueError):
            return pa.array(cells, from_pandas=True)
    return np.asarray(cells, object).tolist()


def _plain(name: str, cells: Any, request: Request) -> Column:
    column = _from_pandas(cells) if hasattr(cells, "dtype") else cells
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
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
    record = {names[at]: python_value(column, row) for at, column in columns.items()}
    return json.dumps(record, default=str)
