"""Eight floats that are computed together: one for each of eight interval instances.

These definitions are what runs in plain Python, where lanes are a numpy array. `lowering.lanes`
compiles the same operations to vector instructions with the same bits. Lanes also take the operators
+ - * / abs and comparisons, mixed freely with numbers, and an index; masks take & | ~, and `1.0 * mask`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np

from saol_es.model.events import Bools, Floats

WIDTH = 8

Lanes = Floats
Mask = Bools
Either = TypeVar("Either", float, Lanes)


def spread(number: float) -> Lanes:
    return np.full(WIDTH, number, np.float64)


def lane_numbers() -> Lanes:
    return np.arange(WIDTH, dtype=np.float64)


def lane(lanes: Lanes, index: int) -> float:
    return np.float64(lanes[index % WIDTH])


@overload
def where(condition: bool, chosen: float, otherwise: float) -> float: ...
@overload
def where(condition: Mask, chosen: Lanes | float, otherwise: Lanes | float) -> Lanes: ...
def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose with no branch. Both sides are computed, so the other may be infinite or NaN."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, chosen, otherwise)
    return np.float64(chosen if condition else otherwise)


def larger(first: Either, second: Either | float) -> Either:
    """`first` if it is greater, else `second`: unlike max, the same for zeros and NaN everywhere."""
    return where(first > second, first, second)


def smaller(first: Either, second: Either | float) -> Either:
    return where(first < second, first, second)


def sqrt(numbers: Either) -> Either:
    return np.sqrt(numbers)  # type: ignore[no-any-return]


def _by_halves(combine: Callable[[Lanes, Lanes], Lanes], lanes: Lanes) -> Any:
    for half in (4, 2, 1):
        lanes = combine(lanes[:half], lanes[half:])
    return lanes[0]


def total(lanes: Lanes) -> float:
    """The sum of the lanes, by halves."""
    return np.float64(_by_halves(np.add, lanes))


def largest(lanes: Lanes) -> float:
    return np.float64(_by_halves(larger, lanes))


def any_lane(mask: Mask) -> bool:
    return bool(mask.any())


def power_of_two(exponents: Lanes) -> Lanes:
    """For whole exponents from -1022 to 1023."""
    return ((exponents.astype(np.int64) + 1023) << 52).view(np.float64)


def binary_exponent(lanes: Lanes) -> Lanes:
    """floor(log2 x), for positive normal numbers."""
    return ((lanes.view(np.int64) >> 52) - 1023).astype(np.float64)
