"""Data frames of pandas, polars and Dask, and whatever else converts to Arrow."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from saol_es.inputs.cells import Cells, Named, batch_rows
from saol_es.inputs.formats.tables import read_arrow, read_once, read_table
from saol_es.inputs.request import Request
from saol_es.inputs.values.arrays import Column, from_numpy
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
    try:
        if hasattr(type(frame), "npartitions"):
            parts = (batch for part in frame.partitions for batch in _from_pandas(part.compute(), None))
            yield from read_table(read_once(parts), _levels(frame._meta).values(), None, request)
        elif hasattr(type(frame), "iloc"):
            yield from read_table(partial(_from_pandas, frame), _levels(frame).values(), len(frame), request)
        elif isinstance(frame, pa.Table):
            size = batch_rows(frame.num_columns, is_columnar=True)
            tables = (frame.slice(start, size).combine_chunks() for start in range(0, len(frame), size))
            yield from read_arrow(
                (one for table in tables for one in table.to_batches()), frame.schema, len(frame), request
            )
        else:
            stream = pa.RecordBatchReader.from_stream(frame)
            yield from read_arrow(iter(stream), stream.schema, None, request)
    except InputError:
        raise
    except Exception as error:  # Dask and streams run the user's own code.
        raise _unreadable(frame, error) from error


def _unreadable(frame: object, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(f"the {type(frame).__name__} cannot be read as a table: {cause}")


def _levels(frame: Any) -> dict[int, str]:
    """By position, the names of an index's levels. One that is also a column counts only as that."""
    names = {
        at: f"__index_level_{at}__" if name is None else str(name)
        for at, name in enumerate(frame.index.names)
    }
    return {at: name for at, name in names.items() if name not in map(_name, frame.columns)}


def _from_pandas(frame: Any, wanted: Collection[str] | None) -> Iterator[list[Named]]:
    size, names = batch_rows(frame.shape[1]), [*_levels(frame).values(), *map(_name, frame.columns)]
    columns = [*map(frame.index.get_level_values, _levels(frame)), *(column for _, column in frame.items())]
    arrays = [
        column.array if wanted is None or name in wanted else None
        for name, column in zip(names, columns, strict=True)
    ]
    for start in range(0, max(len(frame), 1), size):
        parts: Iterator[Column] = (
            [] if array is None else _column(array[start : start + size]) for array in arrays
        )
        yield list(zip(names, parts, strict=True))


def _name(label: object) -> str:
    """A pivot table's names have several levels, some of them empty. The last of sktime's is a quantile's."""
    parts = label if isinstance(label, tuple) else (label,)
    if len(parts) > 1 and isinstance(parts[-1], float) and 0 < parts[-1] < 1:
        return f"{_name(parts[:-1])}-q{parts[-1]:.10f}".rstrip("0")
    return " ".join(filter(None, map(str, parts)))


def _column(cells: Any) -> Column:
    kind = str(cells.dtype)
    if kind == "float64":
        return from_numpy(np.asarray(cells))
    if kind.startswith(("period", "interval[datetime")):
        cells = cells.to_timestamp() if kind.startswith("period") else cells.left
    # Arrow would force objects of several types into the type of the first.
    if kind != "object":
        with suppress(pa.ArrowException, TypeError, ValueError):
            array = pa.array(cells, from_pandas=True)
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return np.asarray(cells, object).tolist()
