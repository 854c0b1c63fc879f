"""Numbering rows by the order of their keys, which is how they are grouped and sorted."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from saol_es.inputs.values.arrays import codes_of, from_numpy, view
from saol_es.model.events import Ints

# Whole numbers are ranked through a table if that has no more than this many places for each.
_PLACES_PER_NUMBER = 8


def ranks(keys: NDArray[Any]) -> tuple[Ints, int]:
    """The position of each key among the distinct ones in order, and how many those are. NaN is last."""
    if not len(keys):
        return np.zeros(0, np.int64), 0
    if keys.dtype.kind == "f":
        keys = np.fmin(keys, np.inf) + 0.0  # The sum makes zeros of both signs one.
    elif (span := int(keys.max()) - (least := int(keys.min())) + 1) <= _PLACES_PER_NUMBER * len(keys):
        places, is_used = np.subtract(keys, least, dtype=np.int64), np.zeros(span, np.bool_)
        is_used[places] = True
        counts = np.cumsum(is_used)
        return (places if counts[-1] == span else (counts - 1)[places]), int(counts[-1])
    if (keys[1:] >= keys[:-1]).all():
        found = np.concatenate([[0], np.cumsum(keys[1:] != keys[:-1])])
        return found, int(found[-1]) + 1
    codes, distinct = codes_of(from_numpy(keys))
    by_code = np.empty(len(distinct), np.int64)
    by_code[np.argsort(view(distinct, keys.dtype))] = np.arange(len(distinct))
    return by_code[codes], len(distinct)


def ranks_of_texts(texts: pa.Array) -> Ints:
    """Numbers that rise as the texts do, by their bytes. A missing text comes first."""
    codes, distinct = codes_of(texts)
    by_code = view(pc.rank(distinct), np.int64) if len(distinct) else np.zeros(0, np.int64)
    return np.append(by_code, 0)[codes]


def joint_ranks(columns: Iterable[NDArray[Any]], size: int) -> tuple[Ints, int]:
    """The same for keys of several columns, of which the first counts most."""
    joint, count = np.zeros(size, np.int64), min(size, 1)
    for column in columns:
        if count < size:
            own, own_count = ranks(column)
            if own_count > 1:
                joint, count = ranks(joint * own_count + own) if count > 1 else (own, own_count)
    return joint, count
