"""Sources that come in typed columns, a batch at a time."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain

import numpy as np
import pyarrow as pa
from attrs import evolve, frozen

from saol_es.inputs.cells import Cells, Named, batch_rows
from saol_es.inputs.columns.assignment import assign_table
from saol_es.inputs.faults import quoted
from saol_es.inputs.formats.nesting import flattened
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.values.arrays import Column, from_numpy, plain, text_bytes
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_NAME_BYTES
from saol_es.model.options import Option

_SAMPLE_ROWS = 4_096
# Room for a few over-long texts in a column, which then cost only their own rows.
_SPARE_BYTES = 1 << 16


@frozen(eq=False)
class Batch:
    """Named columns of one length. Names may repeat, and a column that was not asked for may be empty."""

    columns: Sequence[Named]
    size: int
    # The names of an index's levels, and of one whose values the table has lost.
    levels: Collection[str] = ()
    lost_level: str | None = None


# Gives the batches, at least one, from the start. They hold at least the columns that it is asked for.
BatchReader = Callable[[Collection[str]], Iterator[Batch]]


def read_table(read: BatchReader, request: Request, total_rows: int | None) -> Iterator[Cells]:
    def flat(batch: Batch) -> tuple[list[Named], int]:
        return flattened(batch.columns, lambda name: name not in left_out, request.problem)

    @cache
    def sample(at: int) -> list[str]:
        columns, _ = flat(next(read([names[at]])))
        cells = _python_values(_plain(names[at], columns[at][1][:_SAMPLE_ROWS], request))
        return ["" if cell is None else str(cell).strip() for cell in cells]

    first, left_out, done = next(read(())), request.ignored(), 0
    columns, nested = flat(first)
    names = [name for name, _ in columns]
    levels = [at for at, name in enumerate(names[: len(names) - nested]) if name in first.levels]
    uses = assign_table(names, request, sample, nested=nested, levels=levels)
    lost = first.lost_level
    if lost and not (uses.roles.time or uses.roles.id or folded(lost) in map(folded, left_out)):
        raise InputError(
            f"its index {quoted(lost)} is only a note of a range that does not match its rows, as after "
            "slicing. Save it from pandas after reset_index(), or do without it by ",
            *(Option("ignore", lost), "."),
            place=request.source,
        )
    for batch in read({names[at] for at in uses.used}):
        columns, _ = flat(batch)
        used = {at: _plain(*columns[at], request) for at in uses.used}
        cells = Cells.of(uses, used, done + 1 + np.arange(batch.size), partial(_row_text, uses.names, used))
        done += batch.size
        yield evolve(cells, unit=request.unit, progress=done / total_rows if total_rows else None)


def read_once(batches: Iterator[Batch]) -> BatchReader:
    """For a source that cannot start again. Only its first batch may be read more than once."""
    first = next(batches)
    return lambda names: chain([first], batches)


def from_arrow(batches: Iterable[pa.RecordBatch], schema: pa.Schema, total: int | None) -> Iterator[Batch]:
    """Arrow's batches, which may lack some of the schema's columns, with what pandas noted beside them."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    # pandas saves an index of evenly spaced integers as a note, which stays on a table that is sliced.
    notes = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index.get("name") and index["name"] not in schema.names
    }
    ranges = {name: numbers for name, numbers in notes.items() if len(numbers) == total}
    levels = [*ranges, *(index for index in indexes if isinstance(index, str))]
    size, done, fields = batch_rows(len(schema), is_columnar=True), 0, list(schema)
    empty = [pa.nulls(0, field.type) for field in fields]
    parts = (batch.slice(start, size) for batch in batches for start in range(0, len(batch), size))
    for part in chain([next(parts, pa.RecordBatch.from_arrays(empty, schema=schema))], parts):
        spans = {name: numbers[done : done + len(part)] for name, numbers in ranges.items()}
        counted = [(name, from_numpy(np.arange(at.start, at.stop, at.step))) for name, at in spans.items()]
        given = part.columns
        if len(given) < len(fields):
            given = list(map(dict(zip(part.schema.names, given, strict=True)).get, schema.names, empty))
        columns = [
            (field.name, _periods_as_times(field, cells)) for field, cells in zip(fields, given, strict=True)
        ]
        done += len(part)
        yield Batch([*counted, *columns], len(part), levels, min(notes.keys() - ranges.keys(), default=None))


def _periods_as_times(field: pa.Field, column: pa.Array) -> pa.Array:
    """Arrow takes pandas' periods for plain integers, unless pandas is loaded."""
    notes = field.metadata or {}
    if notes.get(b"ARROW:extension:name") == b"pandas.period":
        frequency = json.loads(notes[b"ARROW:extension:metadata"])["freq"]
    elif not (frequency := getattr(field.type, "freq", None)):
        return column
    try:
        import pandas as pd
    except ImportError:
        raise InputError("a column of pandas' periods needs pandas. Run: pip install pandas") from None
    ordinals = getattr(column, "storage", column).fill_null(np.iinfo(np.int64).min).to_numpy()
    return pa.array(pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp())


def require_short_cells(name: str, size: int, rows: int, request: Request) -> None:
    """A few bytes can stand for a column of gigabytes, so it is measured before it is unpacked."""
    if size > rows * MAX_NAME_BYTES + _SPARE_BYTES:
        raise InputError(
            f"its cells take {size // max(rows, 1):,} bytes each, which is more than the limit of "
            f"{MAX_NAME_BYTES:,} bytes. Shorten them, or leave the column out with ",
            *(Option("ignore", name), "."),
            place=f"{request.source}, column {quoted(name)}",
        )


def _plain(name: str, column: Column, request: Request) -> Column:
    if isinstance(column, list):
        return column
    require_short_cells(name, text_bytes(column), len(column), request)
    try:
        return plain(column)
    except (pa.ArrowException, ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise InputError(
            f"it cannot be read ({error}). Convert it to numbers, text or times, or leave it out with ",
            *(Option("ignore", name), "."),
            place=f"{request.source}, column {quoted(name)}",
        ) from None


def _python_values(column: Column) -> list[object]:
    if isinstance(column, list):
        return column
    return list((column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist())


def _row_text(names: list[str], columns: dict[int, Column], row: int) -> str:
    record = {names[at]: _python_values(column[row : row + 1])[0] for at, column in columns.items()}
    return json.dumps(record, default=str)
