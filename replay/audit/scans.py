"""Finding the intervals of greatest regret, in one pass and by adding only.

`regrets` has a row for each rival and a column for each round. NaN marks a round that was not shared,
and an interval counts for a rival only if it holds a shared round.
"""

from math import inf

import numpy as np

from saol_es.model.events import Floats, Ints
from saol_es.reducer.compiler.compiling import compiled

# What is kept for one rival: the greatest regret of an interval that ends with the last round so far, and its
# first round; then the greatest regret of any interval, and its ends.
BLANK = (-inf, 0.0, -inf, 0.0, 0.0)


@compiled
def extend_search(found: Floats, places: Ints, regrets: Floats, rounds: Floats) -> None:
    """Take in these rounds, by Kadane's algorithm. `places` pairs rows of `regrets` with those of `found`."""
    for source, rival in places:
        tail, tail_first, best, first, last = found[rival]
        for regret, number in zip(regrets[source], rounds):  # noqa: B905
            if regret == regret:
                tail_first = tail_first if tail > 0.0 else number
                tail = max(tail, 0.0) + regret
                if tail > best:
                    best, first, last = tail, tail_first, number
        found[rival] = tail, tail_first, best, first, last


@compiled
def greatest_window(regrets: Floats, middle: Floats, stride: int, starts: int) -> tuple[float, int]:
    """The greatest sum of `stride` consecutive columns and `middle`, and which of `starts` columns begins it.

    Such a window is the end of one stride and the start of the next, so no sum is ever subtracted from.
    """
    best, best_start = -inf, 0
    ends = np.empty(stride)
    for rival in range(len(regrets)):
        row = regrets[rival]
        for base in range(0, starts, stride):
            end, rest = middle[rival], np.nan
            for offset in range(stride - 1, -1, -1):
                regret = row[base + offset]
                ends[offset] = end = regret if end != end else end + (regret if regret == regret else 0.0)
            for offset in range(min(stride, starts - base)):
                end = ends[offset]
                window = end if rest != rest else rest + (end if end == end else 0.0)
                if window > best:
                    best, best_start = window, base + offset
                regret = row[base + stride + offset]
                rest = regret if rest != rest else rest + (regret if regret == regret else 0.0)
    return best, best_start
