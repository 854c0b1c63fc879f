"""The default bandit, and revision 2 of Exp3.S, on generated tasks."""

import numpy as np
import pytest
from routing_tasks import coins, play

import saol_es
from saol_es.model.events import DECIDED, DECISION, FOREIGN, KIND, PAIRED, PROPENSITY, WHOLE_ROUND, Events
from saol_es.model.names import category_code

MEANS = [0.2, 0.4, 0.5, 0.6, 0.8]


def by_sign(rounds, seed=0):
    """One feature, and two arms: the first is best where it is positive, and the second elsewhere."""
    feature = np.random.default_rng(seed + 50).normal(size=(rounds, 1))
    return coins(np.where(feature > 0, [0.2, 0.7], [0.7, 0.2]), rounds, seed), feature


def share_right(run, feature, last=1000):
    return np.mean((run.played == (feature[:, 0] <= 0))[-last:])


def test_features_steer_the_traffic_whatever_their_units_and_those_of_the_loss():
    losses, feature = by_sign(3000)
    plain, scaled = play(losses, feature), play(5e6 * losses - 2e7, 1e-9 * feature + 3e-8)
    assert share_right(plain, feature) > 0.85
    assert scaled.shares[:300] == pytest.approx(plain.shares[:300], abs=1e-5)


def test_probabilities_are_never_0_and_arms_are_drawn_by_them():
    run = play(coins(MEANS, 20_000))
    assert run.shares.min() >= 0.01 / 5 and run.shares.sum(axis=1) == pytest.approx(1)
    expected = run.shares.sum(axis=0)
    assert (np.abs(np.bincount(run.played) - expected) < 4 * np.sqrt(expected)).all()


def test_a_feature_may_be_absent_or_new_and_arms_may_come_and_go():
    losses, feature = by_sign(4000)
    given = np.column_stack([np.random.default_rng(1).normal(size=4000), feature])
    given[:1000, 1] = given[::7, 0] = np.nan
    losses = np.column_stack([losses, np.full(4000, np.nan)])
    losses[2000:2500, 2] = 0.0
    run = play(losses, given)
    assert np.mean(run.played[2300:2500] == 2) > 0.7
    assert not (run.played[2500:] == 2).any() and share_right(run, feature) > 0.85


def test_the_rule_follows_a_switch_of_the_best_arm():
    run = play(np.vstack([coins(MEANS, 6000), coins(MEANS[::-1], 3000, seed=1)]))
    assert np.mean(run.played[-1500:] == 4) > 0.8


def test_a_category_starts_from_what_the_others_learned_and_departs_as_its_rewards_show():
    tenants = np.random.default_rng(3).integers(0, 4, 6000)
    tenants[-1] = 4
    codes = np.array([[category_code("tenant", f"t{tenant}")] for tenant in tenants])
    run = play(coins(np.where(tenants[:, None] == 0, [0.7, 0.3], [0.2, 0.7]), 6000), codes)
    assert np.mean((run.played == (tenants == 0))[-2000:]) > 0.9
    assert run.shares[-1, 0] > 0.9


def test_categories_past_the_limit_use_what_is_shared(monkeypatch):
    monkeypatch.setattr("saol_es.reducer.rules.routing.context.MAX_CATEGORIES", 4)
    codes = np.array([[category_code("request", str(number))] for number in range(40)])
    run = play(np.tile([0.0, 1.0], (40, 1)), codes, delay=0, in_python=True)
    assert run.state.rule.shape.keys == 4 and run.shares[-1, 0] > 0.9


@pytest.mark.parametrize("learner", ["default", "exp3s"])
@pytest.mark.parametrize("arrives", [[1, 1, 1, 1, 0.4], [1, 1, 1, 1, 0], [0.3, 1, 1, 1, 1]])
def test_a_missing_reward_neither_helps_an_arm_nor_costs_it_the_lead(learner, arrives):
    traffic = play(coins(MEANS, 12_000), arrives=arrives, learner=learner).shares[-4000:].mean(axis=0)
    assert traffic.argmax() == 0 and traffic[4] < 0.06


def test_a_leader_whose_rewards_stop_loses_its_traffic_until_they_are_back():
    arrives = np.ones((6000, 5), bool)
    arrives[2000:4000, 0] = False
    shares = play(coins(MEANS, 6000), arrives=arrives).shares[:, 0]
    assert shares[1500:2000].mean() > 0.8 and shares[2500:4000].max() < 0.05 and shares[5000:].mean() > 0.8


def test_no_arm_is_blamed_for_an_outage_of_all_or_for_rewards_that_come_in_batches():
    arrives = np.ones((4000, 5), bool)
    arrives[2000:] = False
    assert play(coins(MEANS, 4000), arrives=arrives).shares[2100:, 0].min() > 0.8
    assert play(coins(MEANS, 6000), delay=1000 - np.arange(6000) % 1000).shares[2001:, 0].mean() > 0.85


@pytest.mark.parametrize("at", [0, 1, 2, 5, 1000])
@pytest.mark.parametrize("wild", [1e12, -1e60])
def test_one_wild_feature_or_loss_does_no_lasting_harm(at, wild):
    losses, feature = by_sign(3000)
    spoiled_losses, spoiled_feature = losses.copy(), feature.copy()
    spoiled_losses[at], spoiled_feature[at] = wild, wild
    assert share_right(play(spoiled_losses, feature), feature) > 0.85
    assert share_right(play(losses, spoiled_feature), feature) > 0.85


def test_spikes_that_keep_coming_count():
    random = np.random.default_rng(0)
    losses = random.normal([0.1, 0.5], 0.05, (12_000, 2))
    losses[random.random(12_000) < 0.02, 0] = 100.0
    assert np.mean(play(losses).played[-4000:] == 1) > 0.7


def test_another_systems_plays_warm_the_rule_up_and_it_tells_each_arms_expected_loss():
    losses, feature = by_sign(1001)
    records = np.full((1001, PAIRED.width(3)), np.nan)
    records[:, KIND], records[:, PROPENSITY], records[:, FOREIGN] = WHOLE_ROUND, 0.5, np.arange(1001) % 2
    PAIRED.context(records)[:, :2], PAIRED.feedback(records)[:] = 1.0, np.hstack([losses, feature])
    settings = saol_es.Settings(problem="bandit")
    state, _ = saol_es.reduce(saol_es.init(settings), Events(records[:-1], ("a", "b", "x")))
    records[-1, [KIND, FOREIGN, -1]] = DECIDED, np.nan, 1.0
    trace = state.explain(records[-1])
    assert trace.weights[0] > 0.9 and trace.weights[2] == 0
    assert trace.candidates[0].proposal == pytest.approx((0.2, 0.7, np.nan), abs=0.15, nan_ok=True)


def test_a_feature_has_no_bounds_but_only_so_many_are_taken():
    features = {f"f{number}": 812.0 for number in range(101)}
    with saol_es.open(":memory:", problem="bandit", bounds=(0, 1)) as ledger:
        ledger.decide(["a", "b"], features={"f0": 812.0})
        with pytest.raises(saol_es.InputError, match="at most 100 features"):
            ledger.decide(["a", "b"], features=features)
    assert play(coins([0.2, 0.8], 2), np.ones((2, 101))).state.rule.shape.features == 100


def test_python_and_a_restored_snapshot_give_the_same_bits():
    losses, feature = by_sign(90)
    features = np.column_stack([feature, [category_code("tenant", str(n % 5)) for n in range(90)]])
    features[:40, 0] = np.nan
    run, settings = (
        play(losses, features, delay=6, max_pending=4),
        saol_es.Settings(problem="bandit", max_pending=4),
    )
    state = saol_es.init(settings, in_python=True)
    state.widen(4)
    records = run.events.records.copy()
    state.apply(records, 0, 60)
    state = saol_es.State.from_bytes(settings, "", state.to_bytes(), in_python=True)
    state.apply(records, 60)
    assert state.digest() == run.state.digest()
    assert (records[:, DECISION] == run.events.records[:, DECISION]).all()
