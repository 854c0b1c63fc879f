"""How good issued quantiles were, round by round: pinball loss, coverage and width."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from saol_es.model.events import ABSENT, Bools, Floats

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


@frozen(eq=False)
class QuantileScores:
    """Scores with a last axis of rounds, in the user's units. NaN marks one that is not known.

    `loss` is the mean pinball loss over the levels issued. Twice that is the weighted interval score of
    Bracher, Ray, Gneiting and Reich (2021), where the levels are a median and central intervals.
    """

    loss: Floats
    # A row for each level: its pinball loss, and 1 where the outcome was below it, or 0. An outcome
    # equal to the quantile counts as the level itself, so a dry day is no miss for a quantile of 0.
    pinball: Floats
    below: Floats
    # A row for each of `central_intervals`: 1 where it held the outcome, ends included, or 0; its width.
    covered: Floats
    width: Floats
    # A row for each expert, if they give quantiles: its mean pinball loss over the levels that it gave,
    # and ours over the same levels.
    experts: Floats
    ours_beside_experts: Floats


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
    losses: Floats = errors * (np.asarray(levels) - (errors < 0))
    return losses


def are_crossed(quantiles: Floats) -> Bools:
    """Whether any quantile lies below that of a lower level. Levels are the last axis."""
    return np.asarray((quantiles < np.fmax.accumulate(quantiles, axis=-1)).any(axis=-1))


def uncrossed(quantiles: Floats) -> Floats:
    """The quantiles in rising order, with each absent one left in its place."""
    if not (crossed := are_crossed(quantiles)).any():
        return quantiles
    quantiles, some = quantiles.copy(), quantiles[crossed]
    rising = np.sort(some)
    some[~np.isnan(some)] = rising[~np.isnan(rising)]
    quantiles[crossed] = some
    return quantiles


def coverage(low: Floats, high: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """1 where an interval held the outcome, ends included, or else 0; and its width."""
    unknown = 0 * (low + high + outcomes)
    return unknown + ((low <= outcomes) & (outcomes <= high)), unknown + high - low


def score_quantiles(
    levels: Sequence[float], quantiles: Floats, outcomes: Floats, expert_quantiles: Floats | None = None
) -> QuantileScores:
    """Score (rounds, levels) quantiles, beside the experts' (rounds, experts, levels) where there are any.

    An expert's crossed quantiles are sorted first, as they are before they are combined.
    """
    losses = pinball(levels, quantiles, outcomes)
    unknown = np.where(np.isnan(losses.T), ABSENT, 0.0)
    below = np.where(outcomes == quantiles.T, np.asarray(levels)[:, None], outcomes < quantiles.T)
    intervals = central_intervals(levels)
    lows, highs = [each.low for each in intervals], [each.high for each in intervals]
    covered, width = coverage(quantiles.T[lows], quantiles.T[highs], outcomes)
    if expert_quantiles is None:
        expert_quantiles = np.empty((len(outcomes), 0, len(levels)))
    theirs = pinball(levels, uncrossed(expert_quantiles), outcomes)
    shared = ~np.isnan(theirs + losses[:, None, :])
    return QuantileScores(
        loss=_mean_over_levels(losses, ~np.isnan(losses)),
        pinball=losses.T,
        below=below + unknown,
        covered=covered,
        width=width,
        experts=_mean_over_levels(theirs, shared).T,
        ours_beside_experts=_mean_over_levels(losses[:, None, :], shared).T,
    )


def _mean_over_levels(losses: Floats, counted: Bools) -> Floats:
    counts = counted.sum(axis=-1)
    means: Floats = np.where(counted, losses, 0.0).sum(axis=-1) / np.where(counts, counts, ABSENT)
    return means
