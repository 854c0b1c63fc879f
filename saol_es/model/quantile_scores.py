"""How good issued quantiles were, round by round: pinball loss, coverage and width."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from saol_es.model.events import Bools, Floats
from saol_es.model.sum_tables import Measures, ratio, zero_unless

# Levels are written in decimals, so 0.1 and 0.9 need not add up to exactly 1.
_SAME_LEVEL = 1e-9


@frozen
class CentralInterval:
    """Two levels that leave out as much below as above, such as 0.05 and 0.95."""

    # Their places among the log's levels.
    low: int
    high: int
    # The share of outcomes that it is meant to hold.
    nominal: float

    @property
    def name(self) -> str:
        return f"{100 * self.nominal:g}%"


def level_name(level: float) -> str:
    """The name of a level's column, such as `q0.05`."""
    return f"q{level:.15g}"


def central_intervals(levels: Sequence[float]) -> tuple[CentralInterval, ...]:
    """The intervals that rising levels form, widest first."""
    return tuple(
        CentralInterval(low, high, round(levels[high] - levels[low], 12))
        for low in range(len(levels))
        for high in range(low + 1, len(levels))
        if abs(levels[low] + levels[high] - 1) < _SAME_LEVEL
    )


def pinball(levels: Sequence[float], quantiles: Floats, outcomes: Floats) -> Floats:
    """The loss of each quantile. Rounds are the first axis, and levels the last."""
    errors = outcomes.reshape(-1, *[1] * (quantiles.ndim - 1)) - quantiles
    return np.asarray(errors * (np.asarray(levels) - (errors < 0)))


def are_crossed(quantiles: Floats) -> Bools:
    """Whether any quantile lies below that of a lower level. Levels are the last axis."""
    return np.asarray((quantiles < np.fmax.accumulate(quantiles, axis=-1)).any(axis=-1))


def uncrossed(quantiles: Floats) -> Floats:
    """The quantiles in rising order, with each absent one left in its place."""
    crossed = are_crossed(quantiles)
    quantiles, some = quantiles.copy(), quantiles[crossed]
    rising = np.sort(some)
    some[~np.isnan(some)] = rising[~np.isnan(rising)]
    quantiles[crossed] = some
    return quantiles


def coverage(low: Floats, high: Floats, outcomes: Floats) -> dict[str, Floats]:
    """1 where an interval held the outcome, ends included, or else 0; and its width."""
    unknown = 0 * (low + high + outcomes)
    return {"covered": unknown + ((low <= outcomes) & (outcomes <= high)), "width": unknown + high - low}


def score_quantiles(levels: Sequence[float], quantiles: Floats, outcomes: Floats) -> dict[str, Measures]:
    """Score quantiles that have a row for each round: overall, by level, and by central interval.

    "wis" is twice the mean pinball loss over the levels issued. That is the weighted interval score of
    Bracher, Ray, Gneiting and Reich (2021), where the levels are a median and central intervals. An outcome
    equal to a quantile is "below" it by its level, so a dry day is no miss for a quantile of 0.
    """
    losses, intervals = pinball(levels, quantiles, outcomes), central_intervals(levels)
    below = np.where(outcomes == quantiles.T, np.asarray(levels)[:, None], outcomes < quantiles.T)
    lows, highs = quantiles.T[[one.low for one in intervals]], quantiles.T[[one.high for one in intervals]]
    return {
        "quantiles": Measures([""], {"wis": 2 * _mean_over_levels(losses, ~np.isnan(losses))}),
        "levels": Measures(
            levels, {"pinball": losses.T, "below": below + 0 * losses.T, "quantile": quantiles.T}
        ),
        "intervals": Measures(intervals, coverage(lows, highs, outcomes) | {"low": lows, "high": highs}),
    }


def shared_pinball(
    levels: Sequence[float], ours: Floats, theirs: Floats, outcomes: Floats
) -> tuple[Floats, Floats]:
    """The mean pinball loss of other forecasters, and ours, over the levels that both gave.

    `theirs` is by round, forecaster and level. Each result has a row for each forecaster.
    """
    our_losses, their_losses = pinball(levels, ours, outcomes)[:, None], pinball(levels, theirs, outcomes)
    shared = ~np.isnan(their_losses + our_losses)
    return _mean_over_levels(their_losses, shared).T, _mean_over_levels(our_losses, shared).T


def _mean_over_levels(losses: Floats, counted: Bools) -> Floats:
    # Over so short an axis, einsum adds several times as fast as `sum` does.
    sums, counts = np.einsum("...l->...", zero_unless(counted, losses)), np.einsum("...l->...", 1.0 * counted)
    return np.asarray(ratio(sums, counts))
