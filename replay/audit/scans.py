"""Finding the intervals of greatest regret, in one pass and by adding only.

`regrets` has a row for each rival and a column for each round. NaN marks a round that was not shared,
and an interval counts for a rival only if it holds a shared round.
"""

from collections.abc import Iterable
from math import inf

import numpy as np

from saol_es.model.events import Floats, Ints
from saol_es.reducer.compiler.compiling import compiled

# What is kept of a stretch of rounds for one rival, so that stretches can be searched apart and then joined.
# TOTAL is the regret on all of it. The others are the greatest regret, with its ends, of an interval that
# starts where the stretch does (HEAD), that ends where it does (TAIL), or that lies anywhere in it (BEST).
TOTAL, HEAD, HEAD_LAST, TAIL, TAIL_FIRST, BEST, BEST_FIRST, BEST_LAST = range(8)
BLANK = (0.0, -inf, 0.0, -inf, 0.0, -inf, 0.0, 0.0)


@compiled
def extend_stretch(stretch: Floats, places: Ints, regrets: Floats, rounds: Floats) -> None:
    """Add these rounds to its end, by Kadane's algorithm. `places` pairs rows of `regrets` with its own."""
    for source, rival in places:
        total, head, head_last, tail, tail_first, best, first, last = stretch[rival]
        for column in range(len(rounds)):
            regret, number = regrets[source, column], rounds[column]
            if regret == regret:
                total += regret
                tail_first = tail_first if tail > 0.0 else number
                tail = max(tail, 0.0) + regret
                if total > head:
                    head, head_last = total, number
                if tail > best:
                    best, first, last = tail, tail_first, number
        stretch[rival] = total, head, head_last, tail, tail_first, best, first, last


def greatest_across(stretches: Iterable[Floats]) -> tuple[int, int]:
    """The first and last round of the interval with the greatest regret, within consecutive stretches."""
    tail, tail_first, found = np.array(-inf), np.array(0.0), []
    for one in stretches:
        across = np.broadcast_arrays(tail + one[:, HEAD], tail_first, one[:, HEAD_LAST])
        found += [one[:, BEST:], np.column_stack(across)]
        tail_first = np.where(one[:, TAIL] >= tail + one[:, TOTAL], one[:, TAIL_FIRST], tail_first)
        tail = np.maximum(one[:, TAIL], tail + one[:, TOTAL])
    regrets, firsts, lasts = np.hstack(found).reshape(-1, 3).T
    return int(firsts[regrets.argmax()]), int(lasts[regrets.argmax()])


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
