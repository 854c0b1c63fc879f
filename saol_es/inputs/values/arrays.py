"""Moving columns between Arrow, numpy and Python.

Arrow's own `to_numpy` imports pandas wherever it is installed, which takes longer than reading most
files, so clean input goes through the buffers instead.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from saol_es.model.events import ABSENT, Bools, Floats, Ints

# An Arrow array, or a list of Python values of any types.
Column = Any

_FEW_VALUES = 256
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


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
    validity = np.packbits(np.concatenate([np.zeros(texts.offset, np.bool_), keep]), bitorder="little")
    buffers = [pa.py_buffer(validity), *texts.buffers()[1:]]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers, offset=texts.offset)


def is_number(array: pa.Array) -> bool:
    kind = array.type
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def from_numpy(numbers: NDArray[Any], present: Bools | None = None) -> pa.Array:
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def from_texts(texts: Sequence[str]) -> pa.StringArray:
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


def repeated(text: str, size: int) -> pa.DictionaryArray:
    return coded(np.zeros(size, np.int32), from_texts([text]))


def codes_of(array: pa.Array) -> tuple[NDArray[np.int32], pa.Array]:
    """The distinct values of an array, and the position of each row's among them, or -1 for null."""
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    if array.null_count == len(array):
        return np.full(len(array), -1, np.int32), array.dictionary[:0]
    codes, distinct = view(array.indices.cast(pa.int32()), np.int32), array.dictionary
    if array.null_count:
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


def text_bytes(array: pa.Array) -> int:
    """The length of all of an array's texts. Only where rows share their texts can that exceed its size."""
    if pa.types.is_dictionary(array.type) and array.type.value_type in _TEXT_TYPES:
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return int(pc.sum(lengths).as_py() or 0)
    if pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type):
        return int(view(array, np.dtype((np.int32, 4)))[is_present(array), 0].sum()) if len(array) else 0
    return 0


def plain(array: pa.Array) -> Column:
    """An array as numbers, strings (coded or not), booleans or times, and anything else as Python values."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        values = plain(array.dictionary)
        if isinstance(values, list):
            return [None if code is None else values[code] for code in array.indices.to_pylist()]
        array = pa.DictionaryArray.from_arrays(array.indices, values, safe=False)
        return array if values.type == pa.string() and not values.null_count else array.dictionary_decode()
    if pa.types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(array))
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_time(kind):
        return array.cast(pa.string())
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    if is_number(array) or is_time or kind in (pa.string(), pa.bool_()):
        return array
    return array.to_pylist()


def by_type(values: list[object]) -> Iterator[tuple[Ints, pa.Array | None]]:
    """Split Python values into an array of each type, with its rows. None stands for unusable values."""
    groups: dict[pa.DataType | None, tuple[list[int], list[object]]] = defaultdict(lambda: ([], []))
    floats, strings = pa.float64(), pa.string()
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {float} or (kinds == {str} and "".join(filter(None, values)).isascii()):  # type: ignore[arg-type]
        yield np.arange(len(values)), pa.array(values, floats if kinds == {float} else strings)
        return
    for row, value in enumerate(values):
        if value is not None:
            kind, value = _typed(value)
            rows, members = groups[kind]
            rows.append(row)
            members.append(value)
    for kind, (rows, members) in groups.items():
        yield np.array(rows), None if kind is None else pa.array(members, kind)


def _typed(value: object) -> tuple[pa.DataType | None, object]:
    if isinstance(value, bool | np.bool_):
        return pa.bool_(), bool(value)
    if isinstance(value, float | np.floating):
        return pa.float64(), float(value)
    if isinstance(value, int | np.integer) and abs(int(value)) < 2**63:
        return pa.int64(), int(value)
    if isinstance(value, int) and value.bit_length() > sys.float_info.max_exp:
        return pa.float64(), math.inf if value > 0 else -math.inf
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        return None, value
    if type(value).__name__ in ("NAType", "NaTType"):
        return pa.float64(), ABSENT
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return _typed(int(value))
    if type(value).__name__ == "Period":
        value = value.start_time  # type: ignore[attr-defined]
    if isinstance(value, date):
        return pa.string(), value.isoformat(" ") if isinstance(value, datetime) else value.isoformat()
    try:
        text = value.decode() if isinstance(value, bytes) else str(value)
        text.encode()
    except ValueError:
        return None, value
    return pa.string(), text


def canonical(floats: Floats) -> Floats:
    """The same array, in which every NaN is now the one that is stored."""
    is_absent = np.isnan(floats)
    if is_absent.any():
        floats[is_absent] = ABSENT
    return floats
