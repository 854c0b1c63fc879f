"""What another routing policy would have lost, on generated logs whose truth is known."""

import numpy as np
import pytest
from routing_tasks import coins, play

import saol_es
from saol_es.replay.arms import arms_of


def logged(losses, features=None, *, seed=0, **options):
    """A log of the default rule's plays, and what each of those lost."""
    run, ledger = (
        play(losses, features, seed=seed, **options),
        saol_es.open(":memory:", problem="bandit", seed=seed),
    )
    ledger.append(run.events)
    return ledger, losses[np.arange(len(losses)), run.played]


def by_size(features, arms):
    return "a1" if features["f0"] > 1 else "a0"


def test_the_interval_covers_the_truth_where_one_arm_loses_most_of_its_rewards():
    errors, widths = [], []
    for seed in range(20):
        size = np.random.default_rng(seed + 50).normal(size=(1500, 1))
        losses = coins(np.where(size > 0, [0.6, 0.2, 0.5], [0.3, 0.7, 0.5]), 1500, seed)
        ledger, issued = logged(losses, size, arrives=[0.9, 0.3, 0.9], seed=seed)
        found = saol_es.what_if(ledger, policy=by_size)
        truth = np.where(size[:, 0] > 1, losses[:, 1], losses[:, 0]).sum() - issued.sum()
        errors.append(abs(found.difference - truth) / found.standard_error)
        widths.append(found.standard_error / issued.sum())
    assert np.mean(np.array(errors) < 1.96) >= 0.9 and np.mean(errors) > 0.25 and np.median(widths) < 0.5
    assert (found.compared, found.state) == (1500, None)
    assert sum(found.periods["difference"]) == pytest.approx(found.difference)


def test_equal_arms_differ_by_nothing_though_one_loses_its_rewards_in_what_if_and_audit_alike():
    ledger, _ = logged(coins([0.5, 0.5], 4000), arrives=[1.0, 0.4])
    arms = {row["expert"]: row for row in saol_es.audit(ledger).experts}
    for arm in arms:
        found = saol_es.what_if(ledger, policy=lambda features, arms, arm=arm: arm)
        assert abs(found.difference) < 3 * found.standard_error < 900
        assert (arms[arm]["loss"], arms[arm]["regret"]) == pytest.approx((found.loss, -found.difference))
        assert arms[arm]["standard_error"] == pytest.approx(found.standard_error, rel=0.1)
    for other in ({"learner": "exp3s"}, {"policy": lambda features, arms: dict.fromkeys(arms, 0.5)}):
        found = saol_es.what_if(ledger, **other)
        assert abs(found.difference) < 3 * found.standard_error < 900


def test_a_router_that_never_explores_can_be_compared_only_with_its_own_choices():
    with saol_es.open(":memory:", problem="bandit") as ledger:
        for number in range(200):
            size, arm = number % 4, "large" if number % 4 else "small"
            decision = ledger.decide(
                ["small", "large"], features={"size": size}, decision=arm, propensity=1.0
            )
            ledger.observe(decision, number % 3)
        same = saol_es.what_if(ledger, policy=lambda features, arms: "large" if features["size"] else "small")
        assert (same.difference, same.changed) == (pytest.approx(0), 0)
        with pytest.raises(saol_es.InputError, match=r"\(large\) no chance on 25% of the rounds"):
            saol_es.what_if(ledger, policy=lambda features, arms: "large")
        with pytest.raises(saol_es.InputError, match="no chance on"):
            saol_es.what_if(ledger)
        found = saol_es.audit(ledger)
        assert (found.best_expert, found.shadow_loss) == (None, None)


def test_a_policy_sees_features_as_they_were_given_and_a_saved_run_keeps_them(tmp_path):
    given, seen = [{"tokens": 812.0, "tenant": "north"}, {}, {"tenant": "south"}] * 5, []
    with saol_es.open(":memory:", problem="bandit") as ledger:
        for number, features in enumerate(given):
            ledger.observe(ledger.decide(["small", "large"], features=features), number)
        saol_es.what_if(ledger, policy=lambda features, arms: seen.append((features, arms)) or arms[0])
        assert seen == [(features, ["large", "small"]) for features in given]
        assert saol_es.what_if(ledger, ignore="tokens", save=tmp_path / "new.saol").left_out == ("tokens",)
        with pytest.raises(saol_es.InputError, match="no arm can be left out"):
            saol_es.what_if(ledger, ignore="small")
    assert saol_es.explain(tmp_path / "new.saol", 1).features == {"tenant": "north"}
    assert saol_es.what_if(tmp_path / "new.saol", seed=1).compared == 15


def test_a_policy_is_scored_exactly_where_every_arms_loss_is_known():
    with saol_es.open(":memory:", problem="bandit") as ledger:
        ledger.ingest([{"a": 1.0, "b": 5.0}] * 10)
        found = saol_es.what_if(ledger, policy=lambda features, arms: {"a": 0.75, "b": 0.25})
    assert (found.loss, found.standard_error) == (20.0, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": lambda features, arms: "huge"}, "round 1: the policy chose 'huge', but .* no such arm"),
        ({"policy": lambda features, arms: {"a0": 0.7}}, "add up to 1"),
        ({"policy": lambda features, arms: {"a0": 2, "a1": -1}}, "add up to 1"),
        ({"policy": lambda features, arms: None}, "gave None"),
        ({"policy": by_size}, r"round 1: the policy raised KeyError\('f0'\)"),
        ({"policy": "a0"}, "must be a function"),
        ({"policy": by_size, "seed": 3}, "takes no settings"),
        ({"policy": lambda features, arms: "a0", "first": 35}, "no reward has come"),
    ],
)
def test_a_policy_that_cannot_be_scored_is_refused(options, message):
    ledger, _ = logged(coins([0.5, 0.5], 40))
    with pytest.raises(saol_es.InputError, match=message):
        saol_es.what_if(ledger, **options)


def test_only_an_arm_whose_rewards_stopped_has_many_overdue():
    arrives = coins([0.8, 0.8], 2000, seed=7) > 0
    arrives[1500:, 0] = False
    ledger, _ = logged(coins([0.2, 0.6], 2000), arrives=arrives)
    busy, other = arms_of(ledger.history(), "", 1000)
    assert busy["plays"] + other["plays"] == 1000 and busy["plays"] > other["plays"]
    good, bad = sorted((busy, other), key=lambda row: row["arm"])
    assert good["overdue"] > 40 > 5 > bad["overdue"]
    assert (good["mean_loss"], bad["mean_loss"]) == pytest.approx((0.2, 0.6), abs=0.1)


def test_a_policy_that_chooses_an_arm_before_its_first_play_is_told_two_ways_out(tmp_path):
    def replayed(name, arms, first=None):
        plays = [{"model": arm, "propensity": 0.5, "y": 0.2, **arms} for arm in ["small", "large"] * 5]
        with saol_es.open(tmp_path / name, problem="bandit") as ledger:
            ledger.ingest(plays, decision="model")
            return saol_es.what_if(ledger, first, policy=lambda features, arms: "large")

    with pytest.raises(saol_es.InputError, match=r"Start there with first=.* an empty column for each arm"):
        replayed("bare", {})
    assert replayed("later", {}, first=2).compared == 9
    assert replayed("offered", {"small": None, "large": None}).compared == 10
