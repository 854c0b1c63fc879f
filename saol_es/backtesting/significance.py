"""The Diebold-Mariano test for many forecasters and groups at once, as a kernel."""

import numpy as np
from numba.extending import register_jitable

from saol_es.backtesting.contest import Contest
from saol_es.model.events import DUE, ISSUED, TIME, Floats, Ints
from saol_es.reducer.compiler.compiling import compiled
from saol_es.replay.scoring.significance import statistic, steps_of

# It makes arrays, which a `step` may not.
register_jitable(statistic)


@compiled
def diebold_mariano(
    theirs: Floats, ours: Floats, weights: Floats, cells: Ints, cuts: Ints, horizons: Ints
) -> Floats:
    """By forecaster and group: the statistic, or NaN where the data cannot give one; and the steps behind it.

    Args:
        theirs, ours: Losses, with a row for each forecaster, or one of ours for all. NaN marks an absence.
        weights: What each round's difference is multiplied by.
        cells: Each round's place among the steps of time of all groups. A group's lie between two `cuts`.
        horizons: For each group, how many steps pass before an outcome is known.
    """
    found = np.empty((2, len(theirs), len(horizons)))
    for forecaster in range(len(theirs)):
        sums, is_seen = np.zeros(cuts[-1]), np.zeros(cuts[-1], np.bool_)
        for cell, difference in zip(cells, (theirs[forecaster] - ours[forecaster % len(ours)]) * weights):  # noqa: B905 - numba takes no `strict`.
            if not np.isnan(difference):
                sums[cell], is_seen[cell] = sums[cell] + difference, True
        for group, horizon in enumerate(horizons):
            own = sums[cuts[group] : cuts[group + 1]][is_seen[cuts[group] : cuts[group + 1]]]
            found[0, forecaster, group], found[1, forecaster, group] = statistic(own, horizon), len(own)
    return found


def tests_of(contest: Contest, groups: Ints) -> Floats:
    """What `diebold_mariano` finds of the losses, and then of any weighted interval scores."""
    steps, waits = steps_of(
        contest.settings, contest.series, *(contest.records[:, at] for at in (TIME, ISSUED, DUE))
    )
    horizons, count, values = np.ones(groups.max() + 1, np.int64), steps.max() + 1, contest.values
    np.maximum.at(horizons, groups, waits * ~np.isnan(values["loss"][0]))
    keys, cells = (
        np.unique(groups * count + steps, return_inverse=True) if groups.any() else (np.arange(count), steps)
    )
    cuts, unscaled = keys.searchsorted(count * np.arange(len(horizons) + 1)), np.ones(len(steps))
    ours = {"loss": values["loss"][:1]} | ({"wis": values["our_wis"]} if "wis" in values else {})
    return np.array(
        [
            diebold_mariano(values[field], own, contest.scales.get(field, unscaled), cells, cuts, horizons)
            for field, own in ours.items()
        ]
    )
