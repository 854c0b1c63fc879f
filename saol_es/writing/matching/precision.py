"""Telling values that were saved again, at another precision, from other values."""

from collections.abc import Callable
from math import ceil, log10

import numpy as np

from saol_es.model.events import Floats, Ints
from saol_es.reducer.compiler.compiling import compiled, step

DIFFERENT, RESAVED, EQUAL = range(3)

_FLOAT32_ERROR = 2.0**-23
# Six digits are the fewest that programs write unless asked: %g keeps six in all, and %f six decimals.
_SIX_DIGITS = 5.000001e-6


def fields_of(view: Callable[[Floats], Floats], width: int) -> Ints:
    """The fields that one of a layout's views shows, in records of that width."""
    return view(np.arange(width, dtype=np.float64)).astype(np.int64).ravel()


@step
def _is_multiple(value: float, unit: float) -> bool:
    count = abs(value) / unit
    return abs(count - int(count + 0.5)) <= 1e-9 * max(count, 1.0)


@compiled
def _is_resaved(new: float, old: float, old_record: Floats, fields: Ints) -> bool:
    """Whether one of two unequal numbers is the other as float32, or with six digits or more."""
    gap, largest = abs(new - old), 0.0
    for field in fields:
        largest = abs(old_record[field]) if abs(old_record[field]) > largest else largest
    # Six decimals are too few where all of a round's values are tiny.
    if not gap <= _SIX_DIGITS * min(largest, max(abs(old), 0.1)):
        return False
    # The finest decimal place at which rounding can move a number so far.
    unit = 10.0 ** ceil(log10(1.999999 * gap))
    return (
        gap <= _FLOAT32_ERROR * max(abs(new), abs(old)) or _is_multiple(new, unit) or _is_multiple(old, unit)
    )


@step
def likeness(new: Floats, old: Floats, fields: Ints, may_be_resaved: bool, may_lack: bool) -> int:
    """How alike two records are in those fields. With `may_lack`, what only one has is passed over."""
    found = EQUAL
    for field in fields:
        lacking = int(new[field] != new[field]) + int(old[field] != old[field])
        if not (new[field] == old[field] or lacking + may_lack >= 2):
            if not (may_be_resaved and _is_resaved(new[field], old[field], old, fields)):
                return DIFFERENT
            found = RESAVED
    return found
