"""The paper's lemmas and theorems, on the kernels' own decisions. The rules' README has the map."""

import itertools
from collections import defaultdict
from math import log, log2, sqrt

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from reducer_streams import decisions, lengths, run, seeds, settings_for, started, whole_rounds

from saol_es.model.errors import InputError
from saol_es.model.events import DECISION, PAIRED
from saol_es.model.settings import Settings
from saol_es.reducer.rules.intervals import Intervals

PAPER, DEFAULT = settings_for(("experts", "saol", "mw")), settings_for(("experts", "coin-betting", "default"))
MW_ALONE = settings_for(("experts", "none", "mw"))
OGD, DEFAULT_OGD = (
    settings_for(("convex", *rule), domain="box", bounds=(-0.5, 0.5))
    for rule in (("saol", "ogd"), ("coin-betting", "default"))
)
BANDIT = settings_for(("bandit", "none", "exp3s"))
# Theorem 1 says nothing until intervals are near a million rounds long.
BLOCK, HALF = 16_384, 256
# C in Equation 1: for two experts, and for gradients of size 1 on [0, 1].
MW_CONSTANT, OGD_CONSTANT = 2 * sqrt(log(2)), 3


def active(t):
    return [(first, last) for block in range(7) for _, (_, first, last) in Intervals.at(block, t)]


def covering(first, last):
    """Lemma 5's partition: from the left, always the longest interval that fits."""
    while first <= last:
        end = max(s for q, s in active(first) if q == first and s <= last)
        yield first, end
        first = end + 1


@given(st.integers(1, 2**52))
def test_one_interval_of_each_length_is_active(t):
    assert active(t) == naive.active_intervals(t)
    assert len(active(t)) == t.bit_length()


@given(st.integers(1, 2**20), st.integers(0, 20))
def test_lemma_4_an_interval_has_neighbours_of_every_smaller_size_and_one_parent(t, level):
    q, s = active(t)[min(level, t.bit_length() - 1)]
    size = s - q + 1
    for smaller in (2**k for k in range(size.bit_length())):
        assert (s + 1, s + smaller) in active(s + 1)
        assert q == smaller or (q - smaller, q - 1) in active(q - 1)
    assert ((q, q + 2 * size - 1) in active(q)) != ((s + 1, s + 2 * size) in active(s + 1))


def test_figure_1():
    assert list(covering(1, 30)) == [(1, 1), (2, 3), (4, 7), (8, 15), (16, 23), (24, 27), (28, 29), (30, 30)]


@given(st.integers(1, 2**30), st.integers(0, 2**30))
def test_lemma_5_any_interval_splits_into_a_doubling_run_and_a_halving_run(first, span):
    sizes = [s - q + 1 for q, s in covering(first, first + span)]
    peak = sizes.index(max(sizes))
    assert sum(sizes) == span + 1
    assert all(2 * left <= right for left, right in itertools.pairwise(sizes[: peak + 1]))
    assert all(left >= 2 * right for left, right in itertools.pairwise(sizes[peak + 1 :]))


def random_losses(shares, generator):
    return generator.random(len(shares))


def punish_the_favourite(shares, generator):
    return 1.0 * (np.arange(len(shares)) == np.argmax(shares))


def reward_the_outsider(shares, generator):
    return 1.0 * (np.arange(len(shares)) != np.argmin(shares))


ADVERSARIES = [random_losses, punish_the_favourite, reward_the_outsider]


@hypothesis_settings(max_examples=12)
@given(seeds, lengths(7), st.integers(2, 4), st.sampled_from(ADVERSARIES))
def test_equation_2_and_lemma_1_hold_at_every_round(seed, length, experts, adversary):
    record, generator = whole_rounds(PAPER, np.zeros((1, experts))), np.random.default_rng(seed)
    state, pseudo_weights = started(PAPER, record), defaultdict(lambda: 1.0)
    for t in range(1, length + 1):
        trace = state.explain(record[0])
        rates = {(each.first, each.last): min(0.5, 2 ** (-each.level / 2)) for each in trace.candidates}
        weights = naive.normalised(
            {interval: rate * pseudo_weights[interval] for interval, rate in rates.items()}
        )
        assert [each.weight for each in trace.candidates] == pytest.approx(list(weights.values()), abs=1e-12)
        # The proof shows more than the lemma: only new intervals add to the sum.
        assert sum(pseudo_weights.values()) == pytest.approx(len(pseudo_weights), abs=1e-9)
        assert sum(pseudo_weights.values()) <= t * (log2(t) + 1)

        losses = PAIRED.feedback(record)[0] = adversary(trace.weights, generator)
        for each, (interval, rate) in zip(trace.candidates, rates.items(), strict=True):
            pseudo_weights[interval] *= 1 + rate * (losses @ trace.weights - losses @ each.proposal)
        state.apply(record)


def suffered(settings, losses):
    return (decisions(settings, losses, in_python=False) * losses).sum(axis=1)


@pytest.mark.parametrize(("settings", "holds"), [(PAPER, True), (DEFAULT, True), (MW_ALONE, False)])
def test_lemma_2_on_every_geometric_interval_where_the_learner_alone_fails(settings, holds):
    rounds = np.arange(1, 2**17)
    losses = 1.0 * ((rounds[:, None] < 2**16) == [False, True])
    regrets, within = suffered(settings, losses)[:, None] - losses, []
    for size in (2**level for level in range(17)):
        regret = regrets[size - 1 :].reshape(-1, size, 2).sum(axis=1).max(axis=1)
        ends = rounds[2 * size - 2 :: size]
        within.append((regret <= (MW_CONSTANT + 5 * np.log2(ends + 1)) * sqrt(size)).all())
    assert all(within) == holds


def regrets_by_block(settings, half):
    """To each of two actions: for `half` blocks the first loses 0 and the second 1, and then the reverse.

    In the convex problem they are the ends of [0, 1].
    """
    is_convex, regrets = settings.problem == "convex", []
    state = started(settings, whole_rounds(settings, np.zeros((1, 2 - is_convex))), in_python=False)
    for losses in np.array([[0.0, 1.0], [1.0, 0.0]]):
        records = whole_rounds(settings, np.tile(np.diff(losses) if is_convex else losses, (BLOCK, 1)))
        for _ in range(half):
            state.apply(records)
            second = PAIRED.context(records)[:, -1].sum()
            regrets.append(losses @ [BLOCK - second, second] - BLOCK * losses)
    return np.array(regrets)


def follow_the_leader(half):
    """The first action stays ahead to the end."""
    return BLOCK * np.repeat([[0, -1], [0, 1]], half, axis=0)


def theorem_1_constant(learners_constant, last):
    return 4 / (sqrt(2) - 1) * learners_constant + 40 * np.log2(last + 1)


def theorem_1_holds(regrets, learners_constant):
    """On every interval: its regret is at most two blocks more than that of the whole blocks inside it.

    One with no whole block inside is too short to reach the bound.
    """
    totals = np.vstack([[0, 0], regrets.cumsum(axis=0)])
    before, through = np.triu_indices(len(totals), 1)
    bounds = theorem_1_constant(learners_constant, through * BLOCK) * np.sqrt((through - before) * BLOCK)
    return ((totals[through] - totals[before]).max(axis=1) + 2 * BLOCK <= bounds).all()


def theorem_2_holds(regrets, learners_constant):
    """Against the best sequence with one switch, which makes two intervals."""
    rounds, tracking_regret = BLOCK * len(regrets), regrets[:HALF, 0].sum() + regrets[HALF:, 1].sum()
    return tracking_regret <= theorem_1_constant(learners_constant, rounds) * sqrt(2 * rounds)


@pytest.mark.parametrize("settings", [PAPER, DEFAULT])
def test_theorems_1_and_2_hold_for_experts(settings):
    regrets = regrets_by_block(settings, HALF)
    assert theorem_1_holds(regrets, MW_CONSTANT)
    assert theorem_2_holds(regrets, MW_CONSTANT)


@pytest.mark.parametrize("settings", [OGD, DEFAULT_OGD])
def test_theorem_1_holds_for_gradient_descent(settings):
    assert theorem_1_holds(regrets_by_block(settings, HALF // 4), OGD_CONSTANT)


def test_learners_that_do_not_adapt_fail_those_same_checks():
    assert not theorem_1_holds(regrets_by_block(MW_ALONE, HALF // 2), MW_CONSTANT)
    assert not theorem_1_holds(follow_the_leader(HALF // 4), OGD_CONSTANT)
    assert not theorem_2_holds(follow_the_leader(HALF), MW_CONSTANT)


@pytest.mark.parametrize("adversary", ADVERSARIES)
@pytest.mark.parametrize("settings", [PAPER, DEFAULT])
def test_an_adversary_that_sees_the_weights_gets_no_more_than_root_regret_on_any_interval(
    settings, adversary
):
    """This is far inside Theorem 1, and is measured rather than proved."""
    records, generator = whole_rounds(settings, np.zeros((2_000, 3))), np.random.default_rng(1)
    state = started(settings, records)
    for row in range(len(records)):
        PAIRED.feedback(records)[row] = adversary(state.copy().decide(records, row)[:-1], generator)
        state.apply(records, row, row + 1)
    losses = PAIRED.feedback(records)
    totals = np.vstack(
        [[0, 0, 0], ((PAIRED.context(records) * losses).sum(axis=1)[:, None] - losses).cumsum(axis=0)]
    )
    for size in range(1, len(totals), 7):
        assert (totals[size:] - totals[:-size]).max() <= 3 * sqrt(size * log(3))


@hypothesis_settings(max_examples=6)
@given(seeds, st.integers(2, 6), st.integers(0, 4))
def test_equation_1_each_instance_has_the_regret_that_the_paper_assumes(seed, columns, switches):
    generator, interval = np.random.default_rng(seed), range(64, 128)
    means = np.repeat(generator.random((switches + 1, columns)), 128 // (switches + 1) + 1, axis=0)[:127]
    losses = 1.0 * (generator.random(means.shape) < means)
    # On the unit box, the diameter and the norm of a gradient are both at most sqrt(columns).
    for settings, given_losses, constant in (
        (PAPER, losses, 2 * sqrt(log(columns))),
        (OGD, losses - 0.5, 1.5 * columns),
    ):
        records = whole_rounds(settings, given_losses)
        state, loss = run(settings, records[:63])[0], 0.0
        for t in interval:
            loss += given_losses[t - 1] @ state.explain(records[t - 1]).candidates[6].proposal
            state.apply(records, t - 1, t)
        sums = given_losses[63:].sum(axis=0)
        assert loss - (sums.min() if settings is PAPER else np.minimum(sums, 0).sum()) <= constant * sqrt(
            len(interval)
        )


def test_lemma_3_a_bandit_with_low_regret_has_linear_regret_on_some_interval():
    rounds = 200_000
    losses = np.tile([0.5, 1.0], (rounds, 1))
    plays = run(BANDIT, whole_rounds(BANDIT, losses))[1][:, DECISION]
    regret, looks = plays.sum() / 2, np.flatnonzero(plays)
    assert regret < rounds / 100
    longest = np.diff(looks).argmax()
    unwatched = slice(looks[longest] + 1, looks[longest + 1])
    size = unwatched.stop - unwatched.start
    assert size >= rounds / (4 * regret)

    losses[unwatched, 1] = 0.0
    plays = run(BANDIT, whole_rounds(BANDIT, losses))[1][:, DECISION].astype(int)

    assert losses[np.arange(rounds), plays][unwatched].sum() == size / 2


@pytest.mark.parametrize("meta", ["saol", "coin-betting"])
def test_theorem_3_is_cited_when_a_bandit_is_asked_to_be_strongly_adaptive(meta):
    with pytest.raises(InputError, match="Theorem 3"):
        Settings(problem="bandit", meta=meta)
    with pytest.raises(InputError, match="Theorem 3"):
        BANDIT.require(meta=meta)
