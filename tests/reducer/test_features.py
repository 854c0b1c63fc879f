"""Regression and classification from raw features."""

import numpy as np
import pytest
from reducer_streams import decisions, generated, run, settings_for, started, whole_rounds

from saol_es.model.events import ABSENT, DECISION

REGRESSION = settings_for(("regression", "coin-betting", "default"))
CLASSIFICATION = settings_for(("classification", "coin-betting", "default"))


def switching(rounds=20_000, scores=1):
    """Five features of wildly different scales, with new true coefficients every 2,000 rounds."""
    generator = np.random.default_rng(1)
    standard = generator.normal(size=(rounds, 5))
    coefficients = np.repeat(generator.normal(size=(rounds // 2_000, 5, scores)), 2_000, axis=0)
    noisy = np.einsum("tf,tfk->tk", standard, coefficients) + generator.normal(0, 0.1, (rounds, scores))
    return (standard + 3) * np.geomspace(1e-4, 1e6, 5), noisy


def test_regression_follows_coefficients_that_switch():
    features, outcomes = switching()
    errors = decisions(REGRESSION, features, outcomes[:, 0]) - outcomes[:, 0]
    assert np.mean(errors**2) < 0.06 * outcomes.var()


@pytest.mark.parametrize(("labels", "most_wrong"), [(2, 0.06), (3, 0.12)])
def test_classification_follows_coefficients_that_switch(labels, most_wrong):
    features, scores = switching(scores=labels)
    outcomes = scores.argmax(axis=1)
    assert np.mean(decisions(CLASSIFICATION, features, outcomes) != outcomes) < most_wrong


def test_with_useless_features_the_last_outcome_is_used():
    generator = np.random.default_rng(2)
    noise, walk = generator.normal(size=(5_000, 3)), 1e6 + generator.normal(size=5_000).cumsum()
    assert np.mean((decisions(REGRESSION, noise, walk) - walk)[100:] ** 2) < 1.1
    cycle = np.arange(5_000) % 3
    assert np.mean(decisions(CLASSIFICATION, noise, cycle) != cycle) < 0.01


def test_ridge_solves_the_normal_equations():
    settings, generator = settings_for(("regression", "none", "ridge")), np.random.default_rng(3)
    features = generator.normal(size=(40, 3)) * np.geomspace(1, 30, 40)[:, None] * [1e-3, 1, 1e4]
    outcomes = features @ [1e3, 2, 0] + generator.normal(size=40)
    # A lag counts as having had its first value all along.
    lags = np.column_stack([np.r_[outcomes[0], outcomes[:-1]], np.diff(outcomes)[[0, 0, *range(38)]]])
    rows = np.column_stack([np.ones(40), features, lags])
    penalties, issued, compared = np.zeros(6), decisions(settings, features, outcomes), 0
    for t in range(2, 40):
        wanted = 0.05 * abs(np.diff(rows[:t], axis=0)).max(axis=0) ** 2
        penalties = np.where(4 * penalties < wanted, wanted, penalties)
        if t > 3:
            gram = rows[:t].T @ rows[:t] + np.diag(penalties)
            if rows[t] @ np.linalg.solve(gram, rows[t]) < 4:
                expected = rows[t] @ np.linalg.solve(gram, rows[:t].T @ outcomes[:t])
                assert issued[t] == pytest.approx(expected, rel=1e-9)
                compared += 1
    assert compared > 25


def test_units_and_origins_do_not_matter():
    features, outcomes = switching(2_000)
    plain = decisions(REGRESSION, features[:500], outcomes[:500, 0])
    moved = decisions(REGRESSION, features[:500] * 1e9 - 1e7, outcomes[:500, 0] * 1e-6)
    np.testing.assert_allclose(moved * 1e6, plain, atol=1e-6)


def test_constant_repeated_missing_and_wild_features_do_no_lasting_harm():
    features, outcomes = switching(2_000)
    extra = np.column_stack([np.full(2_000, 7.1), features[:, 0], np.tile([ABSENT, 1e3, 2e3, ABSENT], 500)])
    features, outcomes = np.hstack([features, extra]), outcomes[:, 0]
    features[500, 1] = 1e50
    errors = decisions(REGRESSION, features, outcomes) - outcomes
    assert abs(errors).max() < 10 * outcomes.std()
    assert np.mean(errors[1_500:] ** 2) < 0.02 * outcomes.var()


def linear(rounds=6_000):
    generator = np.random.default_rng(8)
    features = generator.normal(size=(rounds, 3))
    return features, features @ [1, 2, 3] + generator.normal(0, 0.1, rounds)


@pytest.mark.parametrize("wild", [9_999, -1e9])
@pytest.mark.parametrize("settings", [REGRESSION, settings_for(("forecast", "coin-betting", "ridge"))])
def test_a_wild_outcome_teaches_nothing(settings, wild):
    features, outcomes = linear(20_000 if settings is REGRESSION else 200)
    clean = (decisions(settings, features, outcomes) - outcomes)[101:]
    errors = (decisions(settings, features, np.r_[outcomes[:100], wild, outcomes[101:]]) - outcomes)[101:]
    assert abs(errors).max() < 2 * abs(clean).max()
    assert np.mean(errors[:1_000] ** 2) < 1.05 * np.mean(clean[:1_000] ** 2)


@pytest.mark.parametrize("rows", [slice(500, 501), slice(200, None, 200)])
@pytest.mark.parametrize("settings", [REGRESSION, CLASSIFICATION])
def test_a_wild_feature_costs_only_its_own_round(settings, rows):
    features, outcomes = linear()
    outcomes = 1.0 * (outcomes > 0) if settings is CLASSIFICATION else outcomes
    clean = decisions(settings, features, outcomes) - outcomes
    features[rows, 2] = -9_999
    errors = decisions(settings, features, outcomes) - outcomes
    errors[rows] = clean[rows]
    assert np.mean(errors[500:] ** 2) < 1.1 * np.mean(clean[500:] ** 2)


def probabilities(rounds, labels):
    """Labels, and the probabilities of two classifiers that are all but certain, and wrong 1 time in 20."""
    generator = np.random.default_rng(9)
    truth = generator.integers(labels, size=rounds)
    guesses = np.where(
        generator.random((rounds, 2)) < 0.05, generator.integers(labels, size=(rounds, 2)), truth[:, None]
    )
    doubts = 10.0 ** -generator.uniform(10, 60, (rounds, 2, labels))
    return np.where(guesses[:, :, None] == np.arange(labels), 1.0, doubts).reshape(rounds, -1), truth


def test_probabilities_that_are_usually_tiny_are_learned_from_but_not_a_glitch_among_them():
    features, outcomes = probabilities(600, 10)
    features[[200, 400], [3, 15]] = -9_999, 1e9
    state = started(CLASSIFICATION, records := whole_rounds(CLASSIFICATION, features, outcomes))
    state.widen(20, 10)
    state.apply(records)
    assert np.mean((records[:, DECISION] != outcomes)[50:]) < 0.08
    assert state.counts.untaught == 2


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (1, 0), (0, 500), (70, -3)])
def test_a_feature_that_is_nearly_constant_is_learned_from_where_its_spikes_tell_of_the_outcome(usual, rare):
    features, outcomes = linear(2_000)
    is_rare = np.random.default_rng(10).random(2_000) < 0.03
    flag = np.where(is_rare, rare, usual + 1e-9 * features[:, 0] ** 2)
    outcomes += 20 * is_rare
    errors = decisions(REGRESSION, np.column_stack([features, flag]), outcomes) - outcomes
    assert abs(errors[1_000:]).max() < 2


def test_rounds_that_teach_nothing_are_counted_however_often_a_glitch_comes():
    features, outcomes = linear(20_000)
    features[100::20, 2], outcomes[101::1_000] = -9_999, 1e9
    state, _ = run(REGRESSION, whole_rounds(REGRESSION, features, outcomes))
    assert state.counts.untaught == len(outcomes[100::20]) + 20


def test_a_lasting_jump_is_learned():
    features, outcomes = linear()
    outcomes[3_000:] += 1e4
    assert np.median(abs(decisions(REGRESSION, features, outcomes) - outcomes)[3_010:3_110]) < 0.002 * 1e4


def test_a_spike_that_a_feature_announces_is_learned():
    features, outcomes = linear()
    is_holiday = np.arange(len(outcomes)) % 365 == 364
    outcomes += 1e4 * is_holiday
    errors = decisions(REGRESSION, np.column_stack([features, is_holiday]), outcomes) - outcomes
    assert np.median(abs(errors[is_holiday])) < 2e3


@pytest.mark.parametrize(
    "family",
    [("regression", "coin-betting", "default"), ("forecast", "saol", "ridge"), ("forecast", "none", "boa")],
)
def test_effective_weights_and_offset_give_the_decision(family):
    settings = settings_for(family)
    records = generated(settings, 4, 50, absent=0.2)
    state = started(settings, records)
    for row, context in enumerate(np.nan_to_num(settings.layout.context(records))):
        *weights, offset = state.decide(records, row)
        if context.any():
            assert context @ weights + offset == pytest.approx(records[row, DECISION])
            assert family[0] == "regression" or sum(weights) == pytest.approx(1)


def test_the_coefficients_are_the_true_ones():
    features = np.random.default_rng(5).normal(size=(1_000, 2)) * [1e-3, 1e3]
    records = whole_rounds(REGRESSION, features, features @ [2e3, -5e-3] + 40)
    assert run(REGRESSION, records[:-1])[0].decide(records, 999) == pytest.approx([2e3, -5e-3, 40], rel=0.01)


def test_ridge_on_forecasts_removes_a_shared_bias():
    settings, generator = settings_for(("forecast", "none", "ridge")), np.random.default_rng(6)
    outcomes = generator.normal(20, 5, 100)
    forecasts = outcomes[:, None] + 9 + generator.normal(size=(100, 2)) * [0.1, 2]
    assert np.mean((decisions(settings, forecasts, outcomes) - outcomes)[50:] ** 2) < 0.3


@pytest.mark.parametrize("meta", ["coin-betting", "saol"])
def test_no_label_is_decided_before_it_has_been_learned(meta):
    settings = settings_for(("classification", meta, "default"))
    records = whole_rounds(
        settings, np.random.default_rng(7).normal(size=(20, 2)), [2] * 5 + [0, 2] * 7 + [1]
    )
    state = started(settings, records)
    chances = np.array([state.decide(records, row)[:-1] for row in range(20)])
    assert np.isnan(records[0, DECISION])
    assert records[1:6, DECISION].tolist() == [2] * 5
    assert not chances[:, 1].any()
    assert chances[1:].sum(axis=1) == pytest.approx(1)
    assert (chances[np.arange(1, 20), records[1:, DECISION].astype(int)] > 0).all()
