"""The stretch of rounds in which an interval's misses are the hardest to put down to chance."""

from math import log
from operator import itemgetter
from typing import Any

import numpy as np

from saol_es.model.events import Floats

# The rates of misses that are tried, as shares of the way from the nominal rate to missing every outcome.
_TRIED = (0.5, 0.25, 0.1, 0.05, 0.02, 0.005)


def surprise(rounds: int, held: int, nominal: float) -> float:
    """The log of the likelihood ratio of the coverage seen to the nominal one, or 0 if it was no lower.

    >>> surprise(24, 0, 0.9) > surprise(744, 660, 0.9) > surprise(10, 9, 0.9) == 0
    True
    """
    counts = (held, nominal), (rounds - held, 1 - nominal)
    is_short = held < nominal * rounds
    return sum(count * log(count / (rounds * share)) for count, share in counts if count) if is_short else 0.0


def worst_stretch(numbers: Floats, covered: Floats, nominal: float) -> dict[str, Any] | None:
    """Given rounds in order, and for each 1 if the interval held its outcome, 0 if not, or NaN.

    For each rate that is tried, Kadane's search finds the stretch with the most misses beyond that rate.
    Such a stretch starts and ends with a miss, so only the misses are searched. The worst one's `surprise`,
    `first` and `last` round, the `rounds` that had an interval, and their `coverage` are returned.
    """
    known = ~np.isnan(covered)
    numbers, misses, found = numbers[known], np.flatnonzero(covered[known] == 0), []
    for share in _TRIED if len(misses) else ():
        excess = np.arange(len(misses)) - (1 - nominal + share * nominal) * misses
        last = int((excess - np.minimum.accumulate(excess)).argmax())
        first = int(excess[: last + 1].argmin())
        rounds = int(misses[last] - misses[first]) + 1
        held, ends = rounds - (last - first + 1), numbers[misses[[first, last]]]
        stretch = {"first": int(ends[0]), "last": int(ends[1]), "rounds": rounds, "coverage": held / rounds}
        found.append(stretch | {"surprise": surprise(rounds, held, nominal)})
    return max(found, key=itemgetter("surprise", "first", "last"), default=None)
