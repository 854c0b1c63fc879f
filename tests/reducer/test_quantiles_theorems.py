"""The two theorems of docs/quantiles.md, against adversaries that see the quantiles before they choose."""

from collections import deque

import numpy as np
import pytest
from attrs import frozen
from quantile_streams import rounds_of, settings_for
from reducer_streams import halves, started

from saol_es.model.events import ABSENT, OUTCOME
from saol_es.model.quantile_scores import pinball
from saol_es.reducer.compiler.structs import Place, Shape, lay_out
from saol_es.reducer.rules.quantiles.blend import Blend, Stakes
from saol_es.reducer.rules.quantiles.rule import PATIENCE

LEVELS = (0.1, 0.5, 0.55)
ROUNDS = 600


@frozen
class Round:
    candidates: np.ndarray
    blended: np.ndarray
    issued: np.ndarray
    unit: float
    nudge: float


def favouring_the_outsider(number, seen):
    return seen.candidates[np.abs(seen.candidates - seen.blended).sum(axis=1).argmax(), 1]


def just_above(number, seen):
    return seen.issued[-1] + 0.01


def between_neighbours(number, seen):
    """Pull the two upper levels through each other."""
    return seen.issued[1] + (0.01 if number % 5 < 2 else -0.01)


def changing_sides(number, seen):
    return seen.issued[0] - 1 if number // 100 % 2 else min(seen.issued[-1] + 1, -10)


def play(adversary, from_experts, delay):
    """Each round as the rule saw it, and the outcomes. All values are far below 0, so nothing is cut off."""
    generator, chosen = np.random.default_rng(0), settings_for(LEVELS, from_experts)
    theirs = -1e4 + np.sort(generator.normal(size=(ROUNDS, 3, 3)))
    records = rounds_of(chosen, theirs[:, :, 1], ABSENT, theirs if from_experts else None)
    state, waiting, rounds, outcomes = started(chosen, records), deque(), [], []
    for number, record in enumerate(records, 1):
        decided, observed = (half[None] for half in halves(chosen, record, number))
        state.apply(decided)
        pending = state._engine().pending
        memo = pending.slots[pending.entries[pending.find(number)].slot].memo.quantiles
        proposed, outlook = memo.proposals[0], memo.outlook
        candidates, issued = np.array(list(proposed.candidates))[:, :3], proposed.calibrated[:3]
        nudge = outlook.scale / (PATIENCE + outlook.age)
        rounds.append(Round(candidates, proposed.blended[:3], issued, memo.unit, nudge))
        outcomes.append(adversary(number, rounds[-1]))
        observed[0, OUTCOME] = outcomes[-1]
        waiting.append(observed)
        if len(waiting) > delay:
            state.apply(waiting.popleft())
    return rounds, np.array(outcomes)


def worst_share_of_the_bound(regrets, delay):
    """Theorem 1's left side over its right, for the worst candidate and stretch."""
    summed, varied = (
        np.vstack([np.zeros(8), np.cumsum(each, axis=0)])
        for each in (regrets, regrets**2 + 4 * delay * np.abs(regrets))
    )
    first, last = (each[:, None] for each in np.triu_indices(len(regrets) // 10 + 1, 1))
    first, last = 10 * first, 10 * last
    price = np.log(64 * (first + 1) * (1 + np.log(last)))
    bound = 2.5 * np.sqrt(price * (varied[last[:, 0]] - varied[first[:, 0]])) + 2 * price
    return ((summed[last[:, 0]] - summed[first[:, 0]]) / bound).max()


@pytest.mark.parametrize(
    ("adversary", "from_experts", "delay"),
    [
        (favouring_the_outsider, False, 0),
        (favouring_the_outsider, True, 3),
        (just_above, True, 0),
        (between_neighbours, False, 0),
        (changing_sides, False, 3),
    ],
)
def test_both_theorems_hold_against_an_adversary(adversary, from_experts, delay):
    rounds, outcomes = play(adversary, from_experts, delay)
    candidates, blended, issued, units, nudges = (
        np.array([getattr(each, name) for each in rounds])
        for name in ("candidates", "blended", "issued", "unit", "nudge")
    )

    def pulls(quantiles):
        return np.where(outcomes[:, None] == quantiles, 0, np.array(LEVELS) - (outcomes[:, None] < quantiles))

    def losses(quantiles):
        return pinball(LEVELS, quantiles, outcomes).mean(axis=-1)

    regrets = (pulls(blended)[:, None] * (candidates - blended[:, None])).mean(axis=-1) / units[:, None]
    assert np.abs(regrets).max() <= 1
    assert ((losses(blended)[:, None] - losses(candidates)) / units[:, None] <= regrets + 1e-9).all()
    assert worst_share_of_the_bound(regrets, delay) <= 1

    balances = np.cumsum(pulls(issued), axis=0)
    cost = np.cumsum((losses(issued) - losses(blended)) / nudges)
    assert ((balances**2).mean(axis=1) + 2 * cost <= (1 + 2 * delay) * np.arange(1, ROUNDS + 1)).all()


def blank(struct):
    shape = Shape(0, 0, 0, 0, 0)
    return struct(Place(np.zeros(lay_out(struct, shape)[1]), 0, shape))


@pytest.mark.parametrize("delay", [0, 4])
def test_the_blend_follows_each_new_leader_within_the_bound_that_equal_weights_break(delay):
    losses = np.ones((1_500, 8))
    losses[:500, 0] = losses[500:, 5] = 0
    blend, waiting, regrets = blank(Blend), deque(), []
    for loss in losses:
        blend.stake(stakes := blank(Stakes))
        regrets.append(stakes.shares() @ loss - loss)
        waiting.append((stakes, regrets[-1]))
        if len(waiting) > delay:
            blend.pay(*waiting.popleft())
    assert worst_share_of_the_bound(np.array(regrets), delay) <= 1
    assert worst_share_of_the_bound(losses.mean(axis=1, keepdims=True) - losses, delay) > 1
    # No weight is made or lost, but for what each round brings in.
    held = sum(np.sum(list(stakes.by_rate)) for stakes, _ in waiting)
    assert np.sum(list(blend.weights)) + held == pytest.approx(np.sum(1 / np.arange(1, 1_501)))
