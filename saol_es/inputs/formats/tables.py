"""Sources that come in typed columns: Parquet files, and Arrow tables and streams."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import evolve, frozen

from saol_es.inputs.cells import Cells, Named, batch_rows
from saol_es.inputs.columns.assignment import ColumnUses, assign_table
from saol_es.inputs.faults import quoted
from saol_es.inputs.formats.nesting import as_mapping, members
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.values.arrays import Column, from_numpy, plain
from saol_es.model.errors import InputError

SAMPLE_ROWS = 4_096
_PARQUET_BUFFER_BYTES = 1 << 16
# The roles whose few texts come again and again, so that Parquet's own dictionaries are best kept.
_CODED_ROLES = ("stream", "model", "level", "kind")


@frozen(eq=False)
class Batch:
    """Named columns of one length. Names may repeat. A column that is known to have no use may be None."""

    columns: Sequence[Named]
    size: int
    # The positions of an index's levels.
    levels: Sequence[int] = ()


def read_parquet(file: io.BufferedReader, request: Request) -> Iterator[Cells]:
    import pyarrow.parquet

    if not file.seekable():
        raise InputError(f"{request.source}: Parquet cannot be read from a pipe. Give the path of the file.")
    # Given a path, Arrow reads without Python's lock.
    path = getattr(file, "name", None)
    try:
        with pa.OSFile(path) if isinstance(path, str) else pa.PythonFile(file) as opened:
            reader = partial(
                pyarrow.parquet.ParquetFile,
                opened,
                buffer_size=_PARQUET_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
                # As nanoseconds, these wrap around outside the years 1677 to 2262.
                coerce_int96_timestamp_unit="us",
            )
            yield from _read_used_columns(reader, request)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{request.source} is cut off, damaged or not Parquet: {cause}") from None


def _read_used_columns(reader: Any, request: Request) -> Iterator[Cells]:
    parquet = reader()
    schema, total = parquet.schema_arrow, parquet.metadata.num_rows
    size = batch_rows(len(parquet.schema), is_columnar=True)
    first = parquet.iter_batches(min(SAMPLE_ROWS, size), use_threads=False)
    sample = next(from_arrow(first, schema, total))
    uses = _assigned(sample, request)
    notices = _lost_index(schema, total, uses, request)
    is_flat = not any(pa.types.is_nested(field.type) for field in schema) and len(set(schema.names)) == len(
        schema
    )
    used = {sample.columns[at][0] for at in uses.used} if is_flat else set()
    coded = {sample.columns[at][0] for at in uses.positions(_CODED_ROLES)} if is_flat else set()
    batches = reader(
        metadata=parquet.metadata, read_dictionary=[*coded.intersection(schema.names)]
    ).iter_batches(size, columns=[name for name in schema.names if name in used] or None, use_threads=False)
    return as_cells(from_arrow(batches, schema, total), request, total, uses, notices)


def read_arrow(source: Any, request: Request) -> Iterator[Cells]:
    total = len(source) if isinstance(source, pa.Table) else None
    if total is None:
        batches = source = pa.RecordBatchReader.from_stream(source)
    else:
        size = batch_rows(source.num_columns, is_columnar=True)
        parts = (source.slice(start, size).combine_chunks() for start in range(0, total, size))
        batches = (batch for part in parts for batch in part.to_batches())
    named = from_arrow(batches, source.schema, total)
    uses = _assigned(first := next(named), request)
    notices = _lost_index(source.schema, total, uses, request)
    return as_cells((batch for part in ([first], named) for batch in part), request, total, uses, notices)


def _range_indexes(schema: pa.Schema) -> dict[str, range]:
    """pandas saves an index of evenly spaced integers as a note, and not as a column."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    return {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index.get("name") and index["name"] not in schema.names
    }


def _lost_index(schema: pa.Schema, total: int | None, uses: ColumnUses, request: Request) -> tuple[str, ...]:
    """Such a note stays on a table that is sliced or filtered, and then says nothing about its rows."""
    for name, numbers in _range_indexes(schema).items():
        if len(numbers) != total and folded(name) not in map(folded, request.ignored()):
            lost = f"its index {quoted(name)} is only a note of a range that does not match its rows"
            if not (uses.roles.time or uses.roles.id):
                raise InputError(
                    f"{request.source}: {lost}, as after slicing. Save it from pandas after "
                    f"reset_index(), or do without it by --ignore {quoted(name)}."
                )
            return (f"{request.source}: {lost}, and was not used.",)
    return ()


def from_arrow(batches: Iterable[pa.RecordBatch], schema: pa.Schema, total: int | None) -> Iterator[Batch]:
    ranges = {name: numbers for name, numbers in _range_indexes(schema).items() if len(numbers) == total}
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    names = [*ranges, *schema.names]
    levels = [at for at, name in enumerate(names) if name in ranges or name in indexes]
    periods = {at: frequency for at, field in enumerate(schema) if (frequency := _frequency(field))}
    size, done = batch_rows(len(schema), is_columnar=True), 0
    for batch in batches:
        for start in range(0, len(batch), size):
            part = batch.slice(start, size)
            spans = (numbers[done : done + len(part)] for numbers in ranges.values())
            counted = [from_numpy(np.arange(span.start, span.stop, span.step)) for span in spans]
            columns = part.columns
            if len(columns) < len(schema):
                columns = list(map(dict(zip(part.schema.names, columns, strict=True)).get, schema.names))
            for at, frequency in periods.items():
                columns[at] = columns[at] and _period_starts(columns[at], frequency)
            done += len(part)
            yield Batch(list(zip(names, [*counted, *columns], strict=True)), len(part), levels)
    if not done:
        kinds = [pa.int64()] * len(ranges) + schema.types
        yield Batch([(name, pa.nulls(0, kind)) for name, kind in zip(names, kinds, strict=True)], 0, levels)


def _frequency(field: pa.Field) -> str | None:
    """Of a column of pandas' periods, which Arrow takes for plain integers unless pandas is loaded."""
    notes = field.metadata or {}
    if notes.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(notes[b"ARROW:extension:metadata"])["freq"])
    return field.type.freq if getattr(field.type, "extension_name", None) == "pandas.period" else None


def _period_starts(column: pa.Array, frequency: str) -> pa.Array:
    try:
        import pandas as pd
    except ImportError:
        raise InputError("a column of pandas' periods needs pandas. Run: pip install pandas") from None
    ordinals = getattr(column, "storage", column).fill_null(np.iinfo(np.int64).min).to_numpy()
    return pa.array(pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp())


def as_cells(
    batches: Iterable[Batch],
    request: Request,
    total_rows: int | None,
    uses: ColumnUses | None = None,
    notices: tuple[str, ...] = (),
) -> Iterator[Cells]:
    done = 0
    for batch in batches:
        uses = uses or _assigned(batch, request)
        columns, _ = _flattened(batch, request)
        used = {at: _plain(*columns[at], request) for at in uses.used}
        cells = Cells.of(uses, used, done + 1 + np.arange(batch.size), partial(_row_text, uses.names, used))
        done += batch.size
        yield evolve(
            cells, unit=request.unit, notices=notices, progress=done / total_rows if total_rows else None
        )


def _assigned(batch: Batch, request: Request) -> ColumnUses:
    columns, nested = _flattened(batch, request)

    @cache
    def sample(at: int) -> list[str]:
        cells = _python_values(_plain(columns[at][0], columns[at][1][:SAMPLE_ROWS], request))
        return ["" if cell is None else str(cell).strip() for cell in cells]

    outer = [
        at for at, (name, column) in enumerate(batch.columns) if not _is_container(name, column, request)
    ]
    levels = [outer.index(at) for at in batch.levels if at in outer]
    return assign_table([name for name, _ in columns], request, sample, nested=nested, levels=levels)


def _is_container(name: str, column: Column, request: Request) -> bool:
    return isinstance(column, pa.StructArray) and name not in request.ignored()


def _flattened(batch: Batch, request: Request) -> tuple[list[Named], int]:
    """The columns, with the fields of structs last, and how many those are."""
    outer: list[Named] = []
    inner: list[Named] = []
    for name, column in batch.columns:
        if _is_container(name, column, request):
            inner.extend(members(name, as_mapping(column), has_quantiles=request.is_forecast))
        else:
            outer.append((name, column))
    return outer + inner, len(inner)


def _plain(name: str, column: Column, request: Request) -> Column:
    try:
        if isinstance(column, dict):
            raise TypeError("it is nested too deeply")
        return column if isinstance(column, list) else plain(column)
    except (pa.ArrowException, ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise InputError(
            f"{request.source}, column {quoted(name)} cannot be read ({error}). Convert it to numbers, text "
            "or times, or leave it out with --ignore."
        ) from None


def _python_values(column: Column) -> list[object]:
    if isinstance(column, list):
        return column
    return list((column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist())


def _row_text(names: list[str], columns: dict[int, Column], row: int) -> str:
    record = {names[at]: _python_values(column[row : row + 1])[0] for at, column in columns.items()}
    return json.dumps(record, default=str)
