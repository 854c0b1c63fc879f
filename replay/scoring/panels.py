"""Scores that are fair to small series: each loss counts in units of its own series' typical loss."""

import numpy as np

from saol_es.model.events import ABSENT, Floats, Ints
from saol_es.model.sum_tables import ratio, zero_unless
from saol_es.replay.scoring.verdict import TOLERANCE


def numbered(keys: Floats) -> Ints:
    """Each key's place among the distinct ones. A series' rounds come in runs, so only those are sorted."""
    starts = np.flatnonzero(np.diff(keys, prepend=ABSENT))
    return np.repeat(np.unique(keys[starts], return_inverse=True)[1], np.diff(starts, append=len(keys)))


def sums_by(groups: Ints, values: Floats) -> Floats:
    return np.bincount(groups, values).astype(np.float64)


def scale_weights(series: Ints, typical: Floats) -> Floats:
    """For each round, 1 over its series' mean of `typical`, which is the experts' mean loss in each round.

    That favours neither us nor any one rival. It is NaN for a series on which no expert ever erred.
    """
    known = ~np.isnan(typical)
    return np.asarray(
        ratio(sums_by(series, 1.0 * known), sums_by(series, zero_unless(known, typical)))[series]
    )


def share_won(series: Ints, ours: Floats, theirs: Floats) -> float:
    """The share of series in which our loss was the lower, of those with a round that has both."""
    gains = theirs * (1 - TOLERANCE) - ours
    is_shared = ~np.isnan(gains)
    won = np.count_nonzero(sums_by(series, zero_unless(is_shared, gains)) > 0)
    return won / (np.count_nonzero(np.bincount(series[is_shared])) or ABSENT)
