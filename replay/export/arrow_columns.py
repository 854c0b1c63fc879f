"""Fields of records as Arrow columns, with no Python object per round. What is absent becomes null."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from saol_es.model.events import Events, Floats
from saol_es.model.problems.base import shown

MOMENT = pa.timestamp("us", "UTC")


def numbers(values: Floats) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), pa.float64(), mask=np.isnan(values))


def whole_numbers(values: Floats) -> pa.Array:
    absent = np.isnan(values)
    return pa.array(np.where(absent, 0, values).astype(np.int64), mask=absent)


def moments(microseconds: Floats) -> pa.Array:
    return whole_numbers(microseconds).cast(MOMENT)


def named(indexes: Floats, names: Sequence[str]) -> pa.Array:
    return pa.array(names, pa.string()).take(whole_numbers(indexes))


def spelled_out(keys: Floats, texts: Mapping[float, str]) -> pa.Array:
    """The text behind each key. A number that stands for no text is written as itself."""
    coded = numbers(keys).dictionary_encode()
    distinct = [texts[key] if key in texts else shown(key) for key in coded.dictionary.to_pylist()]
    return pa.array(distinct, pa.string()).take(coded.indices)


def ids(events: Events) -> pa.Array:
    if not events.packed_ids:
        return pa.nulls(len(events), pa.string())
    return pa.array([text or None for text in events.ids()], pa.string())


def by_name(values: Floats, names: Sequence[str]) -> pa.Array:
    """Each row as a map from name to value, of those present."""
    rows, places = np.nonzero(~np.isnan(values))
    offsets = rows.searchsorted(np.arange(len(values) + 1)).astype(np.int32)
    is_empty = np.append(np.diff(offsets) == 0, False)
    keys = pa.array(names, pa.string()).take(places)
    return pa.MapArray.from_arrays(pa.array(offsets, mask=is_empty), keys, pa.array(values[rows, places]))


def listed(values: Floats) -> pa.Array:
    """Each row as a list."""
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(pa.array(offsets), numbers(values.ravel()))
