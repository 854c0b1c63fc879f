"""A backtest's tables, as the kind of data frame that came in, and with its rows."""

from collections.abc import Sequence
from importlib import import_module
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.history import History
from saol_es.model.events import Floats
from saol_es.replay.ranges import zone_of
from saol_es.writing.receipt import Receipt

_KEYS = ("stream", "series", "id", "issued", "time")
# How receipts name a frame that is the only source, or the first.
_FIRST_SOURCE = ("the table", "table 1")


def decisions_and_weights(exported: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Split an export with weights, leaving out the columns that say nothing."""
    weights = [name for name in exported.column_names if name.startswith("weight.")]
    rest = exported.drop_columns([*weights, "origin"])
    blank = [
        name
        for name in rest.column_names
        if name not in ("decision", "outcome", "loss") and _is_blank(rest[name])
    ]
    experts = [name.removeprefix("weight.") for name in weights]
    return rest.drop_columns(blank), exported.select(weights).rename_columns(experts)


def _is_blank(column: pa.ChunkedArray) -> bool:
    is_unnamed = pa.types.is_string(column.type) and not pc.max(pc.binary_length(column)).as_py()
    return bool(is_unnamed or column.null_count == len(column))


def like(
    first: Any, history: History, batches: Sequence[Receipt], decisions: pa.Table, weights: pa.Table
) -> list[Any]:
    """Both tables in the first source's library, or Arrow, and with its rows if they are the rounds."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(first).__mro__}
    first = first.collect() if "polars" in libraries and hasattr(first, "collect") else first
    batches = [one for one in batches if one.opened]
    is_frame = hasattr(first, "shape") and "dask" not in libraries
    order = _round_of_each_row(len(first), batches) if is_frame else None
    types = {
        role: _type_of(first, getattr(batches[0].roles, role)) for role in ("time", "issued") if is_frame
    }
    for name in {"time", "issued"} & set(decisions.column_names):
        moments = _as_given(decisions[name], history, types.get(name) or types.get("time"))
        decisions = decisions.set_column(decisions.column_names.index(name), name, moments)
    tables = [table if order is None else table.take(order) for table in (decisions, weights)]
    if libraries & {"pandas", "dask"}:
        import pandas

        # Pandas assigns by index, and would pair a plain count of the rounds with the frame's rows.
        streams = decisions["stream"] if "stream" in decisions.column_names else [""] * len(decisions)
        levels = (np.asarray(level) for level in (streams, decisions["round"]))
        index = pandas.MultiIndex.from_arrays(list(levels)) if order is None else first.index
        return [table.to_pandas().set_axis(index) for table in tables]
    return (
        [import_module("polars").from_arrow(table) for table in tables] if "polars" in libraries else tables
    )


def _round_of_each_row(size: int, batches: Sequence[Receipt]) -> pa.Array | None:
    """Each row's place among the decisions, or null if it made no round. None unless rounds are rows."""
    by_stream = sorted((pair for one in batches for pair in one.opened.items()), key=itemgetter(0))
    rows, roles = np.concatenate([lines for _, lines in by_stream]) - 1, batches[0].roles
    is_long = (roles.model or roles.level) and size != len(rows)
    if is_long or rows.max() >= size or any(one.source not in _FIRST_SOURCE for one in batches):
        return None
    places = np.full(size, -1)
    places[rows] = np.arange(len(rows))
    return pa.array(places, mask=places < 0)


def _type_of(frame: Any, name: str | None) -> pa.DataType | None:
    """That of a column, or of a level of a pandas index."""
    if name and name in getattr(getattr(frame, "index", None), "names", ()):
        frame = frame.index.to_frame()
    if name not in list(getattr(frame, "column_names", None) or getattr(frame, "columns", ())):
        return None
    column = frame[name][:0]
    if hasattr(column, "iloc"):
        return pa.array(column).type if column.dtype.kind == "M" else None
    return (column.to_arrow() if hasattr(column, "to_arrow") else column).type


def _as_given(moments: pa.ChunkedArray, history: History, given: pa.DataType | None) -> pa.ChunkedArray:
    """Times in the log's zone. They take the type of the frame's own, so that the two can be joined."""
    moments = moments.cast(pa.timestamp("us", zone_of(history)))
    if given is None or not (pa.types.is_timestamp(given) or pa.types.is_date(given)):
        return moments
    if getattr(given, "tz", None):
        return moments.cast(pa.timestamp(given.unit, moments.type.tz) if history.zone else given, safe=False)
    return pc.local_timestamp(moments).cast(given, safe=False)


def values_by_round(other: pa.Table, names: Sequence[str], decisions: pa.Table) -> Floats | None:
    """Columns of another log's export, with a row for each of these decisions, if their keys tell which."""
    keys = [name for name in _KEYS if name in decisions.column_names]
    keys += [] if {"id", "time"} & set(keys) else ["round"]
    ours = decisions.select(keys).append_column("place", pa.array(np.arange(len(decisions))))
    both = ours.join(other.select([*keys, *names]), keys).sort_by("place")
    return np.column_stack([both[name] for name in names]) if len(both) == len(ours) else None
