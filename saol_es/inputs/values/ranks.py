"""Numbering rows by the order of their keys, which is how they are grouped and sorted."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.inputs.values.arrays import codes_of, from_numpy, view
from saol_es.model.events import Ints

# Whole numbers are ranked through a table if that has no more than this many places for each.
_PLACES_PER_NUMBER = 8


def ranks(keys: Any) -> tuple[Ints, int]:
    """The position of each key among the distinct ones in order, and how many those are.

    NaN is last. The texts of an Arrow array are only told apart, and come in no particular order.
    """
    keys = codes_of(keys)[0] if isinstance(keys, pa.Array) else keys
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
    return (view(pc.rank(distinct), np.int64) - 1)[codes], len(distinct)


def joint_ranks(columns: Iterable[Any], size: int) -> tuple[Ints, int]:
    """The same for keys of several columns, of which the first counts most. Any of them may be None."""
    joint, count = np.zeros(size, np.int64), min(size, 1)
    for column in columns:
        if count < size and column is not None:
            own, own_count = ranks(column)
            if own_count > 1:
                joint, count = ranks(joint * own_count + own) if count > 1 else (own, own_count)
    return joint, count


def first_rows(groups: Ints, count: int) -> Ints:
    """The first row of each group, or -1 if it has none."""
    firsts = np.full(count, -1)
    firsts[groups[::-1]] = np.arange(len(groups) - 1, -1, -1)
    return firsts
