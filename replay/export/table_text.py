"""Arrow tables as CSV and JSON Lines, a column at a time. Every number reads back to the same bits."""

import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.inputs.values.arrays import is_present, view

# A spreadsheet runs text that starts with one of these signs, or its full-width form, unless it is a number.
_FORMULA = r"(?s)^([\t\r]|\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}].)"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def csv_header(schema: pa.Schema, verbatim: bool) -> bytes:
    return (",".join(_csv_cells(pa.array(schema.names), verbatim).to_pylist()) + "\n").encode()


def csv_lines(table: pa.RecordBatch, verbatim: bool) -> memoryview:
    """Unless `verbatim`, an apostrophe goes before text that a spreadsheet would run."""
    cells = (_csv_cells(column, verbatim) for column in table.columns)
    return _bytes_of(_joined(pc.binary_join_element_wise(*cells, ",", null_handling="replace"), "\n"))


def json_lines(table: pa.RecordBatch, with_nulls: bool = True) -> memoryview:
    """Without nulls, the first column must have none."""
    members: list[pa.Array] = []
    for name, column in zip(table.schema.names, table.columns, strict=True):
        key = ("," if members else "{") + json.dumps(name, ensure_ascii=False) + ":"
        if with_nulls or column.null_count < len(column):
            cells = json_cells(column)
            members.append(_joined(key, cells.fill_null("null") if with_nulls else cells))
    return _bytes_of(pc.binary_join_element_wise(*members, "}\n", "", null_handling="replace"))


def _csv_cells(column: pa.Array, verbatim: bool) -> pa.Array:
    if pa.types.is_string(column.type):
        return _csv_quoted(column if verbatim else _changed_where(column, _FORMULA, _disarmed))
    if pa.types.is_nested(column.type):
        return _csv_quoted(json_cells(column))
    return _iso(column) if pa.types.is_timestamp(column.type) else column.cast(pa.string())


def _disarmed(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, _joined("'", texts))


def _csv_quoted(texts: pa.Array) -> pa.Array:
    # A spreadsheet may be set to split at semicolons or tabs too.
    return _changed_where(
        texts, r'[",;\t\r\n]', lambda some: _joined('"', pc.replace_substring(some, '"', '""'), '"')
    )


def json_cells(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_string(kind):
        return _joined('"', _changed_where(column, r'["\\\x00-\x1f]', _json_escaped), '"')
    if pa.types.is_temporal(kind):
        return _joined('"', _csv_cells(column, True), '"')
    if pa.types.is_map(kind):
        return _enclosed("{", column, _joined(json_cells(column.keys), ":", json_cells(column.items)), "}")
    if pa.types.is_list(kind):
        return _enclosed("[", column, json_cells(column.values), "]")
    return (pc.if_else(pc.is_finite(column), column, None)).cast(pa.string())


def _json_escaped(texts: pa.Array) -> pa.Array:
    return pa.array([json.dumps(text, ensure_ascii=False)[1:-1] for text in texts.to_pylist()])


def _enclosed(opening: str, nested: pa.Array, members: pa.Array, closing: str) -> pa.Array:
    offsets = pa.array(view(nested, np.int32, extra=1), mask=np.append(~is_present(nested), False))
    lists = pa.ListArray.from_arrays(offsets, members.fill_null("null"))
    return _joined(opening, pc.binary_join(lists, ","), closing)


def _iso(moments: pa.Array) -> pa.Array:
    texts = pc.binary_replace_slice(moments.cast(pa.timestamp("us")).cast(pa.string()), 10, 11, "T")
    return _joined(pc.replace_substring(texts, ".000000", ""), "Z")


def _changed_where(texts: pa.Array, pattern: str, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    matches = pc.match_substring_regex(texts, pattern).fill_null(False)
    return (
        pc.replace_with_mask(texts, matches, change(texts.filter(matches))) if matches.true_count else texts
    )


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _bytes_of(lines: pa.Array) -> memoryview:
    offsets = view(lines, np.int32, extra=1)
    return memoryview(lines.buffers()[2])[offsets[0] : offsets[-1]]
