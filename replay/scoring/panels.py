"""Scores that are fair to small series: each loss counts in units of its own series' typical loss."""

import numpy as np

from saol_es.model.events import ABSENT, Floats, Ints
from saol_es.model.sum_tables import ratio, zero_unless


def numbered(keys: Floats, streams: Ints) -> Ints:
    """A number from 0 up for each round's series. Those of different streams differ, even under one key."""
    # A series' rounds come in runs, so only those are sorted.
    starts = np.flatnonzero((np.diff(keys, prepend=ABSENT) != 0) | (np.diff(streams, prepend=0) != 0))
    by_key = np.unique(keys[starts], return_inverse=True)[1]
    numbers = np.unique(streams[starts] * len(starts) + by_key, return_inverse=True)[1]
    return np.repeat(numbers, np.diff(starts, append=len(keys)))


def scale_weights(series: Ints, typical: Floats) -> Floats:
    """For each round, 1 over its series' mean of `typical`, which is the experts' mean loss in each round.

    That favours neither us nor any one rival. It is NaN for a series on which no expert ever erred.
    """
    known = ~np.isnan(typical)
    weights = ratio(np.bincount(series, known), np.bincount(series, zero_unless(known, typical)))
    return np.asarray(weights[series])
