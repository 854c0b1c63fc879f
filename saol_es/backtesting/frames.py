"""A backtest's tables, as the kind of data frame that came in, and with its rows."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import fields_dict

from saol_es.history import History
from saol_es.inputs import Dialect, Roles, read
from saol_es.model.events import Floats, Ints
from saol_es.replay.ranges import zone_of

_WEIGHT = "weight."
_KEYS = ("stream", "series", "id", "issued", "time")
_ALWAYS_KEPT = ("decision", "outcome", "loss")


def decisions_and_weights(exported: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Split an export with weights, leaving out the columns that say nothing."""
    weights = [name for name in exported.column_names if name.startswith(_WEIGHT)]
    rest = exported.drop_columns([*weights, "origin"])
    blank = [name for name in rest.column_names if name not in _ALWAYS_KEPT and _is_blank(rest[name])]
    experts = [name.removeprefix(_WEIGHT) for name in weights]
    return rest.drop_columns(blank), exported.select(weights).rename_columns(experts)


def _is_blank(column: pa.ChunkedArray) -> bool:
    is_unnamed = pa.types.is_string(column.type) and column.unique().to_pylist() == [""]
    return bool(is_unnamed or column.null_count == len(column))


def like(
    sources: Sequence[Any],
    history: History,
    tables: Sequence[pa.Table],
    options: Mapping[str, Any],
    rejected: Collection[int],
) -> list[Any]:
    """Decisions and weights in the first source's library, or Arrow, and with its rows if they are rounds."""
    first, decisions, order, time_types = sources[0], tables[0], None, {}
    libraries = {kind.__module__.partition(".")[0] for kind in type(first).__mro__}
    first = first.collect() if "polars" in libraries and hasattr(first, "collect") else first
    if hasattr(first, "shape") and "dask" not in libraries:
        # The outcomes may be in one of the other sources.
        options = {**options, "outcome": None} if sources[1:] else options
        roles, order = _round_of_each_row(first, history, decisions, options, rejected)
        time_types = {role: _type_of(first, getattr(roles, role)) for role in ("time", "issued")}
    for name in {"time", "issued"} & set(decisions.column_names):
        moments = _as_given(decisions[name], history, time_types.get(name) or time_types.get("time"))
        decisions = decisions.set_column(decisions.column_names.index(name), name, moments)
    tables = [table if order is None else table.take(order) for table in (decisions, *tables[1:])]
    if libraries & {"pandas", "dask"}:
        import pandas

        # Pandas assigns by index, and would pair a plain count of the rounds with the frame's rows.
        streams = decisions["stream"] if "stream" in decisions.column_names else [""] * len(decisions)
        levels = (np.asarray(level) for level in (streams, decisions["round"]))
        index = pandas.MultiIndex.from_arrays(list(levels)) if order is None else first.index
        return [table.to_pandas().set_axis(index) for table in tables]
    if "polars" in libraries:
        import polars

        return [polars.from_arrow(table) for table in tables]
    return tables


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


def _round_of_each_row(
    frame: Any, history: History, decisions: pa.Table, options: Mapping[str, Any], rejected: Collection[int]
) -> tuple[Roles, pa.Array | None]:
    """The frame's roles, and each row's place among the decisions, which is null if it made no round.

    There are no places unless every round came from one row, and it is certain which.
    """
    given = {name: value for name, value in options.items() if value is not None}
    roles = Roles(**{name: given[name] for name in fields_dict(Roles) if name in given})
    dialect = Dialect(**{name: given[name] for name in fields_dict(Dialect) if name in given})
    keys, parts = [name for name in _KEYS if name in decisions.column_names], []
    problem, pools = history.settings.problem, history.settings.series
    for rows in read(frame, problem=problem, roles=roles, stored=None, dialect=dialect, pools=pools):
        columns = {"stream": rows.streams, "series": rows.series, "id": rows.ids}
        columns |= {"issued": rows.issued, "time": rows.times}
        roles = rows.roles
        if (roles.model or roles.level) and len(frame) != len(decisions):
            return roles, None
        if len(rows):
            keys = [name for name in keys if columns[name] is not None]
            lines = rows.lines if rows.origins is None else rows.origins
            known = {name: pa.array(columns[name], from_pandas=True) for name in keys}
            parts.append(pa.table(known | {"line": lines}))
    if not parts:
        return roles, None
    taken = pa.concat_tables(parts).sort_by("line")
    taken = taken.filter(~np.isin(taken["line"], list(rejected)))
    theirs, ours = _numbered(taken, decisions, keys)
    found = _paired(theirs, ours)
    # A spare row is a repeat. Where several rounds have its keys, nothing says which row was the repeat.
    if (found < 0).any() or (
        np.bincount(ours, minlength=theirs.max() + 1)[np.delete(theirs, found)] > 1
    ).any():
        return roles, None
    places = np.full(len(frame), -1)
    places[taken["line"].to_numpy()[found] - 1] = np.arange(len(decisions))
    return roles, pa.array(places, mask=places < 0)


def _numbered(rows: pa.Table, rounds: pa.Table, keys: Sequence[str]) -> list[Ints]:
    """A number for each row, and for each round, that is the same where their keys are."""
    numbers = np.zeros(len(rows) + len(rounds), np.int64)
    for name in keys:
        ours = rounds[name] if name in ("stream", "series", "id") else rounds[name].cast(pa.int64())
        both = pa.chunked_array([*rows[name].cast(ours.type).chunks, *ours.chunks]).combine_chunks()
        codes = both.dictionary_encode(null_encoding="encode").indices.to_numpy()
        numbers = numbers * (int(codes.max(initial=0)) + 1) + codes
        # Sorting is slow, so numbers are made dense again only once most of them go unused.
        if numbers.max(initial=0) > 4 * len(numbers):
            numbers = np.unique(numbers, return_inverse=True)[1]
    return np.split(numbers, [len(rows)])


def _paired(rows: Ints, rounds: Ints) -> Ints:
    """Each round's row, or -1. Those with the same number pair off in order."""
    row_order, round_order = np.argsort(rows, kind="stable"), np.argsort(rounds, kind="stable")
    ordered_rows, ordered_rounds = np.append(rows[row_order], -1), rounds[round_order]
    earlier_alike = np.arange(len(rounds)) - ordered_rounds.searchsorted(ordered_rounds)
    at = np.minimum(ordered_rows[:-1].searchsorted(ordered_rounds) + earlier_alike, len(rows))
    found = np.empty_like(rounds)
    found[round_order] = np.where(ordered_rows[at] == ordered_rounds, np.append(row_order, -1)[at], -1)
    return found


def values_by_round(other: pa.Table, names: Sequence[str], decisions: pa.Table) -> Floats:
    """Columns of another log's export, with a row for each of these decisions, matched by their keys."""
    found = _paired(*_numbered(other, decisions, [name for name in _KEYS if name in decisions.column_names]))
    return np.column_stack([other[name].take(pa.array(found, mask=found < 0)) for name in names])
