"""Moving columns between Arrow, numpy and Python.

Arrow's own `to_numpy` imports pandas wherever it is installed, which takes longer than reading most
files, so clean input goes through the buffers instead.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from saol_es.model.events import ABSENT, Bools, Floats

# An Arrow array, or a list of Python values of any types.
Column = Any

_FEW_VALUES = 256
_PLAIN_TYPES = (pa.float64(), pa.string(), pa.bool_())
_OF_PYTHON: tuple[tuple[set[type], pa.DataType], ...] = (
    ({str}, pa.string()),
    ({int}, pa.int64()),
    ({int, float, np.float64}, pa.float64()),
)


def is_present(array: pa.Array) -> Bools:
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(np.bool_)


def view(array: pa.Array, dtype: DTypeLike, extra: int = 0) -> NDArray[Any]:
    """The fixed-width values of an array, or the offsets of its strings. Nulls hold anything."""
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array) + extra)[array.offset :]


def to_floats(array: pa.Array) -> Floats:
    """Numbers as float64 with nulls ABSENT. The result may be a read-only view."""
    if array.null_count == len(array):
        return np.full(len(array), ABSENT)
    if pa.types.is_decimal(array.type):
        # Arrow's direct cast is not correctly rounded.
        array = array.cast(pa.string())
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    floats = view(array, np.float64)
    return np.where(is_present(array), floats, ABSENT) if array.null_count else floats


def only_where(texts: pa.StringArray, keep: Bools) -> pa.StringArray:
    """The same strings, with null in the other rows."""
    return texts.take(from_numpy(np.arange(len(texts)), keep))


def is_number(column: Column) -> bool:
    kind = getattr(column, "type", pa.null())
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def from_numpy(numbers: NDArray[Any], present: Bools | None = None) -> pa.Array:
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def from_texts(texts: Collection[str]) -> pa.StringArray:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(texts), [None, *map(pa.py_buffer, (offsets, b"".join(encoded)))]
    )


def matches(texts: pa.StringArray, pattern: str) -> Bools:
    """Whether each text has the pattern in it. A null has not."""
    return np.asarray(to_floats(pc.match_substring_regex(texts, pattern)) == 1)


def joined(columns: Sequence[pa.StringArray], between: str, **options: str) -> pa.StringArray:
    return pc.binary_join_element_wise(*columns, from_texts([between])[0], **options)


def coded(codes: NDArray[Any], texts: pa.Array) -> pa.DictionaryArray:
    """A column that holds each text once. A code of -1 is null."""
    present = None if codes.min(initial=0) >= 0 else codes >= 0
    return pa.DictionaryArray.from_arrays(
        from_numpy(codes.astype(np.int32, copy=False), present), texts, safe=False
    )


def codes_of(array: pa.Array) -> tuple[NDArray[np.int32], pa.Array]:
    """The distinct values of an array, and the position of each row's among them, or -1 for null."""
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    if array.null_count == len(array):
        return np.full(len(array), -1, np.int32), array.dictionary[:0]
    codes, distinct = view(array.indices.cast(pa.int32()), np.int32), array.dictionary
    codes = np.where(is_present(array), codes, np.int32(-1))
    if len(distinct) > _FEW_VALUES:
        # A slice of a large table comes with the values of all of it.
        used = np.zeros(len(distinct) + 1, np.bool_)
        used[codes] = True
        places = np.append(np.cumsum(used[:-1], dtype=np.int32) - 1, np.int32(-1))
        codes, distinct = places[codes], distinct.take(from_numpy(np.flatnonzero(used[:-1])))
    return codes, distinct


def decoded(column: Column) -> Column:
    is_coded = isinstance(column, pa.Array) and pa.types.is_dictionary(column.type)
    return column.dictionary_decode() if is_coded else column


def plain(column: Column) -> Column:
    """A column as numbers, strings (coded or not), booleans or times, and anything else as Python values."""
    if isinstance(column, list):
        # Arrow would force values of several types into the type of the first.
        kinds = set(map(type, column)) - {type(None)}
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            for allowed, kind in _OF_PYTHON:
                if kinds <= allowed:
                    return pa.array(column, kind)
        return column
    kind = column.type
    if kind in _PLAIN_TYPES or is_number(column) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return column
    if kind in (pa.large_string(), pa.string_view()) or pa.types.is_time(kind):
        return column.cast(pa.string())
    if not pa.types.is_dictionary(kind):
        return plain(column.to_pylist())
    values = plain(column.dictionary)
    if isinstance(values, pa.Array) and values.type == pa.string():
        return pa.DictionaryArray.from_arrays(column.indices.cast(pa.int32()), values, safe=False)
    return plain(column.dictionary_decode())


def by_column(rows: int, columns: int) -> Floats:
    """An empty matrix, laid out by columns in Arrow's memory, which unlike numpy's can be handed back."""
    return np.frombuffer(pa.allocate_buffer(8 * rows * columns)).reshape(columns, rows).T
