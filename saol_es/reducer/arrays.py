"""Steps over whole arrays, which many rules take. What a caller leaves unused, a kernel does not compute."""

import math

from saol_es.model.events import T
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import Lanes, Mask, larger, smaller, spread, where
from saol_es.reducer.compiler.structs import Array, present


@step
def fill(values: Array[T], value: T) -> None:
    for index in range(len(values)):
        values[index] = value


@step
def reset(rows: Array[Lanes], fresh: Mask, value: float) -> None:
    """Fill only the `fresh` lanes."""
    for index in range(len(rows)):
        rows[index] = where(fresh, value, rows[index])


@step
def copy_into(target: Array[T], source: Array[T]) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@step
def survey(values: Array[float]) -> tuple[int, float, float, float]:
    """The count, the sum, the lowest and the highest of the values that are present."""
    count, summed, lowest, highest = 0, 0.0, math.inf, -math.inf
    for _, value in present(values):
        count, summed = count + 1, summed + value
        lowest, highest = smaller(value, lowest), larger(value, highest)
    return count, summed, lowest, highest


@step
def count_present(values: Array[float]) -> int:
    return survey(values)[0]


@step
def weighted_sum(weights: Array[Lanes], values: Array[float] | Array[Lanes] | Lanes) -> Lanes:
    sums = spread(0.0)
    for index in range(len(weights)):
        sums += weights[index] * values[index]
    return sums
