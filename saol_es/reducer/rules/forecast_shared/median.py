"""The median of a round's forecasts, found with no branch on their values."""

import math

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import WIDTH, Lanes, lane, larger, smaller, spread
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Array
from saol_es.reducer.portable import flushed, is_present


@step
def _moved_up(lanes: Lanes) -> Lanes:
    """Each value one lane higher, and -inf in the first."""
    low = -math.inf, lane(lanes, 0), lane(lanes, 1), lane(lanes, 2)
    return packed((*low, lane(lanes, 3), lane(lanes, 4), lane(lanes, 5), lane(lanes, 6)))


@step
def _ranked(values: Array[float], count: int, rank: int) -> float:
    """The value of a rank below WIDTH. The least values stay in a register."""
    least = spread(math.inf)
    for index in range(count):
        least = smaller(least, larger(spread(values[index]), _moved_up(least)))
    return lane(least, rank)


@step
def gather(values: Array[float], scratch: Array[float]) -> int:
    """Put the values that are present at the start of the scratch space, and return their number."""
    count = 0
    for index in range(len(values)):
        scratch[count] = flushed(values[index])
        count += is_present(values[index])
    return count


@step
def median(values: Array[float], count: int, casting_vote: float) -> float:
    """The middle of the first values, which it overwrites. The vote counts if their number is even."""
    values[count] = casting_vote
    count, rank = count | 1, count >> 1
    while rank >= WIDTH:
        pivot, below, above = values[count >> 1], 0, 0
        for index in range(count):
            below, above = below + (values[index] < pivot), above + (values[index] > pivot)
        if below <= rank < count - above:
            return pivot
        # Keep the side that holds the rank. With no branch on the values, this is several times as fast.
        side, kept = 1.0 if rank < below else -1.0, 0
        rank -= 0 if rank < below else count - above
        for index in range(count):
            value = values[kept] = values[index]
            kept += side * value < side * pivot
        count = kept
    return _ranked(values, count, rank)
