"""Data frames of pandas, polars and Dask, and whatever else converts to Arrow."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from saol_es.inputs.cells import Cells, batch_rows
from saol_es.inputs.formats.tables import Batch, from_arrow, read_once, read_table
from saol_es.inputs.request import Request
from saol_es.inputs.values.arrays import Column
from saol_es.model.errors import InputError

_MARKS = ("iloc", "to_arrow", "__arrow_c_stream__", "collect_schema", "npartitions", "scanner")


def is_frame(source: object) -> bool:
    return any(hasattr(type(source), mark) for mark in _MARKS)


def prepared(frame: Any) -> Any:
    """A frame of pandas or Dask, an Arrow table, or a stream that can be read only once."""
    kind = type(frame)
    try:
        if hasattr(kind, "to_frame"):
            return prepared(frame.to_frame())
        if hasattr(kind, "collect_schema"):
            return _from_polars(frame.lazy().collect())
        if hasattr(kind, "scanner"):
            return frame.scanner().to_reader()
        if isinstance(frame, pa.RecordBatch):
            return pa.Table.from_batches([frame])
        return frame.to_arrow() if hasattr(kind, "to_arrow") and not hasattr(kind, "iloc") else frame
    except Exception as error:  # Each library has errors of its own.
        raise _unreadable(frame, error) from None


def _from_polars(frame: Any) -> pa.Table:
    """Arrow has no type for polars' Python objects or its widest integers, so those go as text."""
    columns = [
        pa.array([None if value is None else str(value) for value in column], pa.string())
        if str(column.dtype) in ("Object", "Int128", "UInt128")
        else column.to_arrow()
        for column in frame.get_columns()
    ]
    return pa.table(columns, names=frame.columns)


def can_be_read_again(frame: object) -> bool:
    return isinstance(frame, pa.Table) or hasattr(type(frame), "iloc")


def read_frame(frame: Any, request: Request) -> Iterator[Cells]:
    total = len(frame) if can_be_read_again(frame) and not hasattr(type(frame), "npartitions") else None
    return read_table(read_once(_batches(frame, total)), request, total)


def _batches(frame: Any, total: int | None) -> Iterator[Batch]:
    try:
        if hasattr(type(frame), "npartitions"):
            yield from (batch for part in frame.partitions for batch in _from_pandas(part.compute()))
        elif hasattr(type(frame), "iloc"):
            yield from _from_pandas(frame)
        elif total is None:
            stream = pa.RecordBatchReader.from_stream(frame)
            yield from from_arrow(stream, stream.schema, None)
        else:
            size = batch_rows(frame.num_columns, is_columnar=True)
            parts = (frame.slice(start, size).combine_chunks() for start in range(0, total, size))
            yield from from_arrow(
                (batch for part in parts for batch in part.to_batches()), frame.schema, total
            )
    except Exception as error:  # Dask and streams run the user's own code.
        raise _unreadable(frame, error) from error


def _unreadable(frame: object, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(f"the {type(frame).__name__} cannot be read as a table: {cause}")


def _from_pandas(frame: Any) -> Iterator[Batch]:
    size, names = batch_rows(frame.shape[1]), list(map(_name, frame.columns))
    # An index that is also a column, as set_index(drop=False) leaves it, counts once.
    levels = {
        at: f"__index_level_{at}__" if name is None else str(name)
        for at, name in enumerate(frame.index.names)
        if name is None or str(name) not in names
    }
    for start in range(0, max(len(frame), 1), size):
        part = frame.iloc[start : start + size]
        index = [(name, _column(part.index.get_level_values(at))) for at, name in levels.items()]
        columns = [(name, _column(column)) for name, (_, column) in zip(names, part.items(), strict=True)]
        yield Batch([*index, *columns], len(part), levels.values())


def _name(label: object) -> str:
    """A pivot table's names have several levels, some of them empty. The last of sktime's is a quantile's."""
    parts = label if isinstance(label, tuple) else (label,)
    if len(parts) > 1 and isinstance(parts[-1], float) and 0 < parts[-1] < 1:
        return f"{_name(parts[:-1])}-q{parts[-1]:.10f}".rstrip("0")
    return " ".join(filter(None, map(str, parts)))


def _column(column: Any) -> Column:
    kind = str(column.dtype)
    if kind.startswith("period"):
        column = column.array.to_timestamp()
    elif kind.startswith("interval[datetime"):
        column = column.array.left
    # Arrow would force objects of several types into the type of the first.
    if kind == "object" and set(map(type, column.to_numpy())) != {str}:
        return column.tolist()
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError):
        return column.tolist()
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
