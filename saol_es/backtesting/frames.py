"""A backtest's tables, as the kind of data frame that came in, and with its rows."""

from collections.abc import Sequence
from importlib import import_module
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.history import History
from saol_es.inputs.formats.frames import prepared
from saol_es.replay.ranges import zone_of
from saol_es.writing.receipt import Receipt

_ALWAYS_KEPT = ("decision", "outcome", "loss")
# How receipts name a frame that is the only source, or the first.
_FIRST_SOURCE = ("the table", "table 1")


def decisions_and_weights(exported: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Split an export with weights, leaving out the columns that say nothing."""
    experts = {
        name: name.removeprefix("weight.") for name in exported.column_names if name.startswith("weight.")
    }
    rest = exported.drop_columns([*experts, "origin"])
    kept = [name for name in rest.column_names if name in _ALWAYS_KEPT or not _is_blank(rest[name])]
    return rest.select(kept), exported.select(list(experts)).rename_columns(experts)


def _is_blank(column: pa.ChunkedArray) -> bool:
    is_unnamed = pa.types.is_string(column.type) and not pc.max(pc.binary_length(column)).as_py()
    return bool(is_unnamed or column.null_count == len(column))


def like(
    first: Any, history: History, batches: Sequence[Receipt], decisions: pa.Table, weights: pa.Table
) -> list[Any]:
    """Both tables in the first source's library, or Arrow, and with its rows if they are the rounds."""
    libraries, frame = {kind.__module__.partition(".")[0] for kind in type(first).__mro__}, prepared(first)
    batches, order, types = [one for one in batches if one.opened], None, {}
    if "pandas" in libraries or isinstance(frame, pa.Table):
        order, types = _round_of_each_row(len(frame), batches), _types_of(frame)
    for role in {"time", "issued"} & set(decisions.column_names):
        given = types.get(getattr(batches[0].roles, role)) or types.get(batches[0].roles.time)
        moments = _as_given(decisions[role], history, given or pa.null())
        decisions = decisions.set_column(decisions.column_names.index(role), role, moments)
    tables = [table if order is None else table.take(order) for table in (decisions, weights)]
    if libraries & {"pandas", "dask"}:
        # Pandas assigns by index, and would pair a plain count of the rounds with the frame's rows.
        streams = decisions["stream"] if "stream" in decisions.column_names else [""] * len(decisions)
        levels = map(np.asarray, (streams, decisions["round"]))
        index = import_module("pandas").MultiIndex.from_arrays(levels) if order is None else first.index
        return [table.to_pandas().set_axis(index) for table in tables]
    return [*map(import_module("polars").from_arrow, tables)] if "polars" in libraries else tables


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


def _types_of(frame: Any) -> dict[str | None, pa.DataType]:
    """Of an Arrow table's columns, or of the times among a pandas frame's columns and index."""
    if isinstance(frame, pa.Table):
        return {field.name: field.type for field in frame.schema}
    columns = chain(frame.head(0).items(), frame.index[:0].to_frame().items())
    return {name: pa.array(column).type for name, column in columns if column.dtype.kind == "M"}


def _as_given(moments: pa.ChunkedArray, history: History, given: pa.DataType) -> pa.ChunkedArray:
    """Times in the log's zone. They take the type of the frame's own, so that the two can be joined."""
    moments = moments.cast(pa.timestamp("us", zone_of(history)))
    if getattr(given, "tz", None):
        return moments.cast(pa.timestamp(given.unit, moments.type.tz) if history.zone else given, safe=False)
    is_time = pa.types.is_timestamp(given) or pa.types.is_date(given)
    return pc.local_timestamp(moments).cast(given, safe=False) if is_time else moments
