"""The Diebold-Mariano test of equal accuracy.

It is the test of statsmodels' `diebold_mariano_test(..., horizon=h, harvey_adj=True)`: a Newey-West variance,
with the small-sample correction of Harvey, Leybourne and Newbold (1997). Differences of loss are first added
up for each step of time, so series, streams and horizons that move together are not separate evidence.
"""

from math import ceil, sqrt
from typing import Any

import numpy as np

from saol_es.model.events import Floats, Ints
from saol_es.model.settings import Settings


def steps_of(
    settings: Settings, series: Ints, times: Floats, issued: Floats, due: Floats
) -> tuple[Ints, Ints]:
    """Each round's place among the distinct times, and how many of those pass before it is learned.

    With no times, the first rounds of all series count as one step, their second as the next, and so on.
    """
    held_back = settings.together + settings.delay
    if np.isnan(times).any():
        order, steps = series.argsort(kind="stable"), np.empty_like(series)
        steps[order] = np.arange(len(series)) - series[order].searchsorted(series[order])
        return steps, np.full(len(times), held_back)
    distinct = np.unique(times)
    seen = distinct.searchsorted(np.fmin(issued, times), "right")
    waits = distinct.searchsorted(np.fmax(due, times)) - seen + 1
    return distinct.searchsorted(times), np.maximum(waits, held_back)


def statistic(differences: Floats, horizon: int) -> float:
    """Of a difference for each step, or NaN where those cannot give one. A backtest compiles this.

    Bartlett's weights come of squaring the sum of every window of `lags + 1` steps, overhanging or not.
    """
    size, scale = len(differences), np.abs(differences).sum()
    lags = max(horizon - 1, ceil(size ** (1 / 3)))
    if size <= max(horizon, lags + 1) or not scale > 0:
        return np.nan
    # Scaled, so that the square of a huge loss stays finite.
    running = np.cumsum((differences - differences.mean()) / scale)
    inner = running[lags + 1 :] - running[: -lags - 1]
    squares = (inner**2).sum() + (running[: lags + 1] ** 2).sum() + (running[-lags - 1 : -1] ** 2).sum()
    correction = sqrt((size - horizon) * (size - horizon + 1)) / size
    return float(correction * differences.sum() / scale / sqrt(squares / (lags + 1))) if squares else np.nan


def p_values(statistics: Any, steps: Any) -> Any:
    """Two-sided, for statistics that each rest on that many steps."""
    from scipy.special import stdtr  # Slow to load, and most audits have no test.

    return 2 * stdtr(steps - 1, -np.abs(statistics))
