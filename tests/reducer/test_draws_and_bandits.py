"""Drawn decisions, and learning from the one loss that a bandit shows."""

import numpy as np
import pytest
from reducer_streams import decisions, generated, run, settings_for, started, whole_rounds

from saol_es.model.events import ABSENT, DECISION, FOREIGN, OUTCOME, PAIRED, PROPENSITY

PAPER, BANDIT = ("experts", "saol", "mw"), settings_for(("bandit", "none", "exp3s"))


def switching(rounds, arms, seed=1):
    """The best arm loses 0.2 on average and the others 0.6. It is the first, and halfway becomes the last."""
    best = np.where(np.arange(rounds) < rounds // 2, 0, arms - 1)
    means = np.where(np.arange(arms) == best[:, None], 0.2, 0.6)
    return 1.0 * (np.random.default_rng(seed).random(means.shape) < means), best


def test_experts_are_drawn_as_often_as_their_recorded_chances_and_never_when_absent():
    settings = settings_for(PAPER)
    records = run(settings, generated(settings, 1, 50_000, columns=4, absent=0.2))[1]
    chances, drawn = np.nan_to_num(PAIRED.context(records)), records[:, [DECISION]] == np.arange(4)
    assert not (drawn & (chances == 0)).any()
    assert (abs((drawn - chances).sum(axis=0)) < 4 * np.sqrt((chances * (1 - chances)).sum(axis=0))).all()


def test_the_seed_and_the_stream_change_the_draws_but_not_the_weights():
    records = generated(settings_for(PAPER), 2, 200)
    runs = [
        run(settings_for(PAPER, seed=seed), records, stream)[1]
        for seed, stream in ((0, ""), (1, ""), (0, "b"))
    ]
    assert len({each[:, DECISION].tobytes() for each in runs}) == 3
    assert len({PAIRED.context(each).tobytes() for each in runs}) == 1


def test_a_drawn_interval_gives_the_decision_with_its_weight_as_the_probability():
    settings = settings_for(("forecast", "saol", "mw"), draw=True)
    records = generated(settings, 3, 127)
    state, surprise, variance = started(settings, records), 0.0, 0.0
    for row, record in enumerate(records):
        trace = state.explain(record)
        drawn, shortest = trace.candidates[trace.draw.index], trace.candidates[0].weight
        assert (trace.decision, trace.draw.probability) == (drawn.proposal, drawn.weight)
        assert np.dot(trace.weights, settings.layout.context(record)) == pytest.approx(trace.decision)
        surprise, variance = surprise + (drawn.level == 0) - shortest, variance + shortest * (1 - shortest)
        state.apply(records, row, row + 1)
    assert abs(surprise) < 3 * variance**0.5


def test_an_expert_whose_loss_never_comes_keeps_its_standing():
    settings = settings_for(("experts", "none", "mw"))
    records = whole_rounds(settings, np.tile([0.0, 1.0, 0.5], (50, 1)))
    PAIRED.feedback(records)[:, 2] = ABSENT
    assert PAIRED.context(run(settings, records)[1])[-1] == pytest.approx([2 / 3, 0, 1 / 3], abs=1e-3)


def test_declared_bounds_rescale_losses():
    losses = switching(300, 3)[0]
    in_own_units = decisions(settings_for(PAPER, bounds=(-5, 15)), 20 * losses - 5)
    np.testing.assert_allclose(in_own_units, decisions(settings_for(PAPER), losses), atol=1e-12)


def test_a_bandit_follows_the_best_arm_through_a_switch():
    losses, best = switching(40_000, 4)
    is_best = run(BANDIT, whole_rounds(BANDIT, losses))[1][:, DECISION] == best
    assert is_best[10_000:20_000].mean() > 0.9
    assert is_best[30_000:].mean() > 0.9


def test_a_bandit_sees_only_the_loss_of_the_arm_that_it_played():
    losses = switching(2_000, 3)[0]
    records = run(BANDIT, whole_rounds(BANDIT, losses))[1]
    simulated = PAIRED.context(records).copy()
    records[:, OUTCOME] = losses[np.arange(len(losses)), records[:, DECISION].astype(int)]
    PAIRED.feedback(records)[:] = 1 - losses
    assert (PAIRED.context(run(BANDIT, records)[1]) == simulated).all()


def test_a_bandit_learns_in_the_shadow_of_another_system_by_its_propensities():
    """The other system mostly plays the best arm, whose summed loss is therefore the greatest."""
    losses, chances = switching(40_000, 3)[0][:20_000], np.array([0.9, 0.05, 0.05])
    records, played = whole_rounds(BANDIT, losses), np.random.default_rng(2).choice(3, 20_000, p=chances)
    records[:, FOREIGN], records[:, PROPENSITY] = played, chances[played]
    ours = [PAIRED.context(run(BANDIT, records, stream)[1]) for stream in "ab"]
    assert ours[0][-1, 0] > 0.9
    assert ours[0].tobytes() == ours[1].tobytes()
