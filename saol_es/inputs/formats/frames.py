"""Data frames of pandas, polars and Dask, and whatever else converts to Arrow."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from saol_es.inputs.cells import Cells, Named
from saol_es.inputs.formats.tables import read_arrow, read_table
from saol_es.inputs.request import Request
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
    return isinstance(frame, pa.Table | pa.RecordBatch) or hasattr(type(frame), "iloc")


def read_frame(frame: Any, request: Request) -> Iterator[Cells]:
    try:
        if hasattr(type(frame), "iloc"):
            is_dask = hasattr(type(frame), "npartitions")
            parts = (part.compute() for part in frame.partitions) if is_dask else [frame]
            levels = _levels(frame._meta if is_dask else frame)
            named = (_from_pandas(part, levels) for part in parts)
            yield from read_table(named, levels.values(), None if is_dask else len(frame), request)
        elif can_be_read_again(frame):
            yield from read_arrow([frame], frame.schema, len(frame), request)
        else:
            stream = pa.RecordBatchReader.from_stream(frame)
            yield from read_arrow(stream, stream.schema, None, request)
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


def _from_pandas(frame: Any, levels: dict[int, str]) -> list[Named]:
    index = [(name, frame.index.get_level_values(at)) for at, name in levels.items()]
    return [(_name(label), cells.array) for label, cells in [*index, *frame.items()]]


def _name(label: object) -> str:
    """A pivot table's names have several levels, some of them empty. The last of sktime's is a quantile's."""
    parts = label if isinstance(label, tuple) else (label,)
    if len(parts) > 1 and isinstance(parts[-1], float) and 0 < parts[-1] < 1:
        return f"{_name(parts[:-1])}-q{parts[-1]:.10f}".rstrip("0")
    return " ".join(filter(None, map(str, parts)))
