"""The Diebold-Mariano test for many forecasters and groups at once, as a kernel."""

import numpy as np
from numba.extending import register_jitable

from saol_es.model.events import Floats, Ints
from saol_es.reducer.compiler.compiling import compiled, step
from saol_es.replay.scoring.significance import p_values, statistic

# It makes arrays, which a `step` may not.
register_jitable(statistic)


def diebold_mariano(differences: Floats, groups: Ints, steps: Ints, horizons: Ints) -> tuple[Floats, Floats]:
    """The statistic and two-sided p-value by forecaster and group, or NaN where the data cannot give one.

    Args:
        differences: Of losses, with a row for each forecaster. NaN marks a round that it had no part in.
        groups, steps: Each round's group and step of time, by which the rounds are sorted.
        horizons: For each group, how many steps pass before an outcome is known.
    """
    statistics, sizes = np.full((2, len(differences), len(horizons)), np.nan)
    cuts = groups.searchsorted(np.arange(len(horizons) + 1))
    _test_all(np.ascontiguousarray(differences), cuts, steps, horizons, statistics, sizes)
    return statistics, p_values(statistics, sizes)


@step
def _sum_by_step(differences: Floats, steps: Ints, sums: Floats) -> int:
    """Fill the start of `sums`, and return how many steps that took."""
    size, newest = 0, -1
    for row in range(len(differences)):
        if not np.isnan(differences[row]):
            if steps[row] != newest:
                sums[size], size, newest = 0.0, size + 1, steps[row]
            sums[size - 1] += differences[row]
    return size


@compiled
def _test_all(
    differences: Floats, cuts: Ints, steps: Ints, horizons: Ints, statistics: Floats, sizes: Floats
) -> None:
    sums = np.empty(len(steps))
    for forecaster in range(len(differences)):
        for group in range(len(horizons)):
            start, stop = cuts[group], cuts[group + 1]
            size = _sum_by_step(differences[forecaster, start:stop], steps[start:stop], sums)
            statistics[forecaster, group], sizes[forecaster, group] = (
                statistic(sums[:size], horizons[group]),
                size,
            )
