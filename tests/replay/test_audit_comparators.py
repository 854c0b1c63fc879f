"""The best fixed choice in hindsight for each problem, against brute force."""

from itertools import combinations, product

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx
from workbench import rounds_of

import saol_es
from saol_es import InputError, audit
from saol_es.model.events import DECISION, PAIRED
from saol_es.replay.audit import selection

SIMPLEX = np.array([(a, b, 100 - a - b) for a in range(101) for b in range(101 - a)]) / 100


def audited(columns, settings, reading=None, **asked):
    with saol_es.open(":memory:", **settings) as ledger:
        ledger.ingest(pa.table(columns), **(reading or {}))
        return audit(ledger, **asked), rounds_of(ledger).records


FORECAST_LOSSES = {
    "square": lambda x, y: (x - y) ** 2,
    "absolute": lambda x, y: abs(x - y),
    "pinball": lambda x, y: np.where(y > x, 0.8 * (y - x), 0.2 * (x - y)),
    "percentage": lambda x, y: abs(x / y - 1),
    "log": lambda x, y: -y * np.log(x) - (1 - y) * np.log(1 - x),
}


@pytest.mark.parametrize("absent", [0, 0.2])
@pytest.mark.parametrize("loss", FORECAST_LOSSES)
def test_no_mix_on_a_fine_grid_beats_the_best_mix(loss, absent):
    random = np.random.default_rng(0)
    outcomes = random.uniform(0.2, 0.8, 60)
    experts = np.clip(outcomes + random.normal([[0.1], [-0.1], [0.05]], 0.1, (3, 60)), 0.01, 0.99)
    experts[1:][random.random((2, 60)) < absent] = np.nan
    settings = {"loss": loss} | ({"quantile": 0.8} if loss == "pinball" else {})
    found, records = audited({"y": outcomes, **dict(zip("abc", experts, strict=True))}, settings, mix=True)
    filled, mix = np.where(np.isnan(experts), records[:, DECISION], experts), found.mix
    weights = np.array([mix.weights.get(name, 0) for name in "abc"])
    assert weights.sum() == approx(1) and mix.is_exact == (loss != "log")
    assert mix.loss == approx(FORECAST_LOSSES[loss](weights @ filled, outcomes).sum())
    assert mix.loss <= FORECAST_LOSSES[loss](SIMPLEX @ filled, outcomes).sum(axis=1).min() + 1e-9
    assert mix.regret == approx(found.loss - mix.loss) and mix.regret >= found.regret


@pytest.mark.parametrize("loss", ["square", "absolute"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_best_mix_is_found_in_any_units_beside_a_wild_expert_and_a_twin(loss, unit):
    outcomes, errors, wild = np.random.default_rng(1).normal(size=(3, 200))
    wild[7] = 1e12
    columns = {"y": outcomes, "a": outcomes + errors, "b": outcomes - 3 * errors, "wild": wild}
    columns = {name: unit * values for name, values in (columns | {"twin": columns["a"]}).items()}
    mix = audited(columns, {"loss": loss}, mix=True)[0].mix
    assert mix.weights["b"] == approx(0.25, abs=1e-6) and mix.weights.get("wild", 0) < 1e-9


def linear_data(size, seed=0):
    random = np.random.default_rng(seed)
    plain = random.normal(size=(2, size))
    outcomes = 3 + 2 * plain[0] - plain[1] + random.standard_t(2, size)
    return {"y": outcomes, "tiny": 1e-8 * plain[0], "far": 1e6 + plain[1]}, np.column_stack(
        [np.ones(size), *plain]
    )


def test_least_squares_ignores_scales_and_redundant_features():
    columns, design = linear_data(9000)
    columns |= {"constant": np.full(9000, 0.1), "twin": 3 * columns["tiny"]}
    found, records = audited(columns, {"problem": "regression"}, first=11)
    outcomes = columns["y"][10:]
    assert found.best_loss == approx(np.linalg.lstsq(design[10:], outcomes, rcond=None)[1][0])
    assert found.regret == approx(((records[10:, DECISION] - outcomes) ** 2).sum() - found.best_loss)
    predicted = sum(weight * columns.get(name, 1) for name, weight in found.comparator.coefficients.rows)
    assert ((predicted[10:] - outcomes) ** 2).sum() == approx(found.best_loss) and found.comparator.is_exact


def test_each_period_has_its_own_fit():
    days = np.repeat(np.array(["2024-01-31", "2024-02-01"], "datetime64[us]"), 20)
    columns = linear_data(40)[0] | {"time": days + np.arange(40).astype("timedelta64[m]")}
    by_month = audited(columns, {"problem": "regression"}, by="month")[0].periods
    alone = [
        audited(columns, {"problem": "regression"}, first=one, last=one)[0] for one in by_month["period"]
    ]
    assert by_month["best_loss"] == approx([one.best_loss for one in alone]) and len(alone) == 2


def test_a_missing_feature_stands_at_its_mean():
    columns = {"y": [1.0, 5.0, 3.0], "x": [10.0, 30.0, np.nan]}
    assert audited(columns, {"problem": "regression"})[0].best_loss == approx(0, abs=1e-20)


def test_least_deviations_match_the_best_plane_through_three_rounds():
    columns, design = linear_data(18)
    planes = (
        np.linalg.solve(design[rows], columns["y"][rows]) for rows in map(list, combinations(range(18), 3))
    )
    found, _ = audited(columns, {"problem": "regression", "loss": "absolute"})
    assert found.best_loss == approx(min(abs(design @ plane - columns["y"]).sum() for plane in planes))
    assert found.comparator.is_exact


def test_a_comparator_fitted_to_a_sample_says_so(monkeypatch):
    asked = linear_data(5000)[0], {"problem": "regression", "loss": "absolute"}
    exact = audited(*asked)[0]
    monkeypatch.setattr(selection, "_SAMPLE_ROUNDS", 1000)
    sampled = audited(*asked)[0]
    assert exact.best_loss < sampled.best_loss < 1.01 * exact.best_loss
    assert not sampled.comparator.is_exact and "sample of 1,000" in sampled.comparator.method


def test_the_classifier_is_a_labelled_surrogate_that_comes_near_the_fewest_errors():
    random = np.random.default_rng(0)
    feature, names = random.uniform(0, 3, 300), np.array(["low", "middle", "high"])
    labels = np.digitize(feature + random.normal(0, 0.1, 300), [1, 2])
    found, records = audited({"y": names[labels], "x": 1e6 * feature}, {"problem": "classification"})
    cuts = combinations(np.linspace(0.5, 2.5, 120), 2)
    fewest = min((np.digitize(feature, pair) != labels).sum() for pair in cuts)
    assert found.best_loss == approx(fewest, abs=5) and found.regret == found.loss - found.best_loss
    assert not found.comparator.is_exact and "surrogate" in found.comparator.method
    assert set(found.comparator.coefficients["label"]) == set(names) and found.rounds == len(records)


CUBE = np.array(list(product(np.linspace(-1, 1, 41), repeat=3)))
DOMAINS = {
    "ball": ({"radius": 0.7}, 0.7 * CUBE / np.maximum(np.linalg.norm(CUBE, axis=1, keepdims=True), 1)),
    "box": ({"box": (-0.5, 1.5)}, CUBE + 0.5),
    "simplex": ({}, SIMPLEX),
}
POINT_LOSSES = {
    "linear": np.multiply,
    "quadratic": lambda x, p: (x - p) ** 2,
    "absolute": lambda x, p: abs(x - p),
}


@pytest.mark.parametrize("centre", [(0.1, 0.2, 0.0), (2.0, -1.0, 0.6), (-3.0, -2.0, -2.0)])
@pytest.mark.parametrize("loss", POINT_LOSSES)
@pytest.mark.parametrize("domain", DOMAINS)
def test_the_best_fixed_point_is_in_the_domain_and_beats_a_fine_grid(domain, loss, centre):
    (shape, grid), parameters = DOMAINS[domain], np.random.default_rng(3).normal(centre, 0.4, (8, 3))
    settings = {"problem": "convex", "domain": domain, "loss": loss} | shape
    found, records = audited(dict(zip("uvw", parameters.T, strict=True)), settings)
    point, loss_of = np.array(found.comparator.coefficients["value"]), POINT_LOSSES[loss]
    assert {
        "ball": np.linalg.norm(point) <= 0.7 + 1e-12,
        "box": abs(point - 0.5).max() <= 1,
        "simplex": point.min() >= 0 and point.sum() == approx(1),
    }[domain]
    assert found.best_loss == approx(loss_of(point, parameters).sum())
    assert found.best_loss <= sum(loss_of(grid, row).sum(axis=1) for row in parameters).min() + 1e-9
    assert found.regret == approx(loss_of(PAIRED.context(records), parameters).sum() - found.best_loss)


def test_a_bandits_estimates_cover_the_truth_without_being_vague():
    errors = []
    for seed in range(40):
        losses = 1.0 * (np.random.default_rng(seed).random((3, 2000)) < [[0.3], [0.5], [0.6]])
        found, _ = audited(dict(zip("abc", losses, strict=True)), {"problem": "bandit", "seed": seed})
        assert found.is_estimate and found.best_expert == "a" and found.standard_error < 100
        truth = dict(zip("abc", losses.sum(axis=1), strict=True))
        errors += [abs(row["loss"] - truth[row["expert"]]) / row["standard_error"] for row in found.experts]
    assert np.mean(np.array(errors) < 2) >= 0.93 and np.mean(errors) > 0.35
    assert "estimate" in found.view().facts["regret"]


def test_a_foreign_bandit_is_reweighted_by_its_logged_propensities():
    random = np.random.default_rng(0)
    # The other system favours the arm that is worse at the time, so plain means of the plays would mislead.
    losses = np.repeat([[0.9, 0.1], [0.2, 0.6]], 2000, axis=1)
    played = (random.random(4000) < np.repeat([0.1, 0.9], 2000)).astype(int)
    chances = np.where(played == np.repeat([0, 1], 2000), 0.9, 0.1)
    columns = {"arm": np.array(["a", "b"])[played], "propensity": chances}
    columns |= {name: np.where(played == arm, losses[arm], np.nan) for arm, name in enumerate("ab")}
    columns = {
        name: np.nan_to_num(values, nan=0.5) if name in "ab" else values for name, values in columns.items()
    }
    found, records = audited(columns, {"problem": "bandit"}, {"decision": "arm"})
    assert (found.best_expert, found.best_loss) == ("b", approx(1600, abs=3 * found.standard_error))
    shadow = (PAIRED.context(records).T * losses).sum()
    assert found.shadow_loss == approx(shadow, abs=3 * found.shadow_standard_error)
    assert max(found.standard_error, found.shadow_standard_error) < 100


def test_questions_about_experts_are_refused_for_other_problems():
    with pytest.raises(InputError, match="regression problem"):
        audited(linear_data(5)[0], {"problem": "regression"}, worst=True)
