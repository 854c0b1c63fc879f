"""Scores that are fair to small series: each loss counts in units of its own series' typical loss."""

import numpy as np

from saol_es.model.events import ABSENT, Floats, Ints
from saol_es.replay.scoring import ratio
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
    return ratio(sums_by(series, 1.0 * known), sums_by(series, np.where(known, typical, 0.0)))[series]


def share_won(series: Ints, ours: Floats, theirs: Floats) -> float:
    """The share of series in which our loss was the lower, of those with a round that has both."""
    shared = ~np.isnan(ours + theirs)
    count, our_sums, their_sums = (sums_by(series, np.where(shared, one, 0.0)) for one in (1, ours, theirs))
    return np.count_nonzero(our_sums < their_sums * (1 - TOLERANCE)) / (np.count_nonzero(count) or ABSENT)
