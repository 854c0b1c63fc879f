"""The Diebold-Mariano test of equal accuracy, for many comparisons at once.

It is the test of statsmodels' `diebold_mariano_test(..., horizon=h, harvey_adj=True)`: a Newey-West variance,
with the small-sample correction of Harvey, Leybourne and Newbold (1997).
"""

from math import ceil, sqrt

import numpy as np
from scipy.special import stdtr

from saol_es.model.events import Floats, Ints
from saol_es.reducer.compiler.compiling import compiled, step


def diebold_mariano(differences: Floats, groups: Ints, steps: Ints, horizons: Ints) -> tuple[Floats, Floats]:
    """The statistic and two-sided p-value by forecaster and group, or NaN where the data cannot give one.

    Args:
        differences: Of losses, with a row for each forecaster. NaN marks a round that it had no part in.
        groups, steps: Each round's group and step of time, by which the rounds are sorted. Differences of one
            step are added up, so streams and horizons that move together do not count as separate evidence.
        horizons: For each group, how many steps pass before an outcome is known.
    """
    statistics, sizes = np.full((2, len(differences), len(horizons)), np.nan)
    cuts = groups.searchsorted(np.arange(len(horizons) + 1))
    _test_all(np.ascontiguousarray(differences), cuts, steps, horizons, statistics, sizes)
    return statistics, 2 * stdtr(sizes - 1, -np.abs(statistics))


@step
def _sum_by_step(differences: Floats, steps: Ints, series: Floats) -> int:
    """Fill the start of `series`, and return how many steps that took."""
    size, newest = 0, -1
    for row in range(len(differences)):
        if not np.isnan(differences[row]):
            if steps[row] != newest:
                series[size], size, newest = 0.0, size + 1, steps[row]
            series[size - 1] += differences[row]
    return size


@step
def _statistic(series: Floats, size: int, horizon: int) -> float:
    """Bartlett's weights come of squaring the sum of every window of `lags + 1` steps, overhanging or not."""
    lags, total, scale = max(horizon - 1, ceil(size ** (1 / 3))), 0.0, 0.0
    for at in range(size):
        total, scale = total + series[at], scale + abs(series[at])
    if size <= max(horizon, lags + 1) or not scale > 0:
        return np.nan
    mean, window, squares = total / size, 0.0, 0.0
    for end in range(size + lags):
        window += series[end] - mean if end < size else 0.0
        window -= series[end - lags - 1] - mean if end > lags else 0.0
        squares += (window / scale) ** 2  # Scaled, so that the square of a huge loss stays finite.
    correction = sqrt((size - horizon) * (size - horizon + 1)) / size
    return correction * total / scale / sqrt(squares / (lags + 1)) if squares else np.nan


@compiled
def _test_all(
    differences: Floats, cuts: Ints, steps: Ints, horizons: Ints, statistics: Floats, sizes: Floats
) -> None:
    series = np.empty(len(steps))
    for forecaster in range(len(differences)):
        for group in range(len(horizons)):
            start, stop = cuts[group], cuts[group + 1]
            size = _sum_by_step(differences[forecaster, start:stop], steps[start:stop], series)
            statistics[forecaster, group], sizes[forecaster, group] = (
                _statistic(series, size, horizons[group]),
                size,
            )
