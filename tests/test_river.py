import copy
import pickle
from datetime import datetime, timedelta

import numpy as np
import pytest
from pytest import approx
from river import base, checks, datasets, dummy, evaluate, linear_model, metrics, optim, preprocessing, stats
from river.feature_extraction import BagOfWords
from river.multiclass import OneVsRestClassifier
from river.naive_bayes import GaussianNB, MultinomialNB

import saol_es
from saol_es import InputError
from saol_es.river import (
    CombinedClassifier,
    CombinedRegressor,
    StronglyAdaptiveClassifier,
    StronglyAdaptiveRegressor,
)


def linear(rounds, regimes):
    random = np.random.default_rng(0)
    features = random.normal(size=(rounds, 3))
    coefficients = np.repeat(random.normal(size=(regimes, 3)), rounds // regimes, axis=0)
    outcomes = (features * coefficients).sum(axis=1) + 0.3 * random.normal(size=rounds)
    return [(dict(zip("abc", x, strict=True)), y) for x, y in zip(features.tolist(), outcomes, strict=True)]


def adagrad():
    return linear_model.LinearRegression(optim.AdaGrad(0.3))


def mean():
    return dummy.StatisticRegressor(stats.Mean())


def error(model, examples, **options):
    return evaluate.progressive_val_score(examples, model, metrics.MSE(), **options).get()


def scaled(model):
    return preprocessing.StandardScaler() | model


CHECKED = {
    StronglyAdaptiveRegressor: lambda: {"model": scaled(linear_model.LinearRegression())},
    StronglyAdaptiveClassifier: lambda: {"model": scaled(linear_model.LogisticRegression())},
    CombinedRegressor: lambda: {
        "models": [scaled(linear_model.LinearRegression()), scaled(linear_model.PARegressor())]
    },
    CombinedClassifier: lambda: {"models": [scaled(linear_model.LogisticRegression()), GaussianNB()]},
}


@pytest.mark.parametrize("kind", CHECKED)
def test_rivers_own_checks_pass(kind, monkeypatch):
    # This is where the checks look for the arguments of a fresh estimator.
    monkeypatch.setattr(kind, "_unit_test_params", staticmethod(lambda: iter([CHECKED[kind]()])))
    checks.check_estimator(kind(**CHECKED[kind]()))


def test_it_costs_little_where_nothing_drifts_and_wins_where_coefficients_switch():
    steady, switching = linear(2000, 1), linear(2000, 4)
    assert error(StronglyAdaptiveRegressor(adagrad()), steady) < 1.02 * error(adagrad(), steady)
    assert error(StronglyAdaptiveRegressor(adagrad()), switching) < 0.6 * error(adagrad(), switching)


@pytest.mark.parametrize("meta", ["coin-betting", "saol"])
def test_each_clone_has_learned_exactly_its_interval(meta):
    model = StronglyAdaptiveRegressor(mean(), meta, largest_loss=1e4)
    for number in range(1, 300):
        model.learn_one({}, number)
    weights = model.weights
    assert list(weights) == [None, 32, 64, 128, 256] and sum(weights.values()) == approx(1)
    means = {length: (300 // length * length + 299) / 2 if length else 150 for length in weights}
    assert model.predict_one({}) == approx(sum(weights[length] * means[length] for length in weights))
    assert weights[32] > weights[None]


def test_late_outcomes_judge_clones_by_what_they_said_at_the_time():
    """The level flips every 100 rounds, so with that delay the newest outcomes are the worst guide."""
    examples = [({"t": t}, float(t // 100 % 2)) for t in range(1500)]
    assert error(StronglyAdaptiveRegressor(mean()), examples, delay=100) < 1.1 * error(
        mean(), examples, delay=100
    )


def test_a_copy_or_a_pickle_goes_on_exactly_as_the_original():
    examples = linear(200, 2)
    for model in StronglyAdaptiveRegressor(adagrad()), CombinedRegressor([adagrad(), mean()]):
        error(model, examples[:120])
        copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
        assert len({error(one, examples[120:]) for one in (model, *copies)}) == 1


class Wild(base.Regressor):
    """The mean, but for its first predictions."""

    def __init__(self, at_first):
        self.at_first, self.mean = at_first, stats.Mean()

    def learn_one(self, x, y):
        self.mean.update(y)

    def predict_one(self, x):
        return self.at_first if self.mean.n < 3 else self.mean.get()


@pytest.mark.parametrize("at_first", [None, np.nan, np.inf, 1e200])
def test_wild_predictions_and_bad_outcomes_spoil_nothing(at_first):
    for model in StronglyAdaptiveRegressor(Wild(at_first)), CombinedRegressor([Wild(at_first), mean()]):
        with pytest.raises(InputError, match="Nothing was learned"):
            model.learn_one({}, np.nan)
        assert error(model, [({}, 1.0 + t % 2) for t in range(200)]) < 0.4


def test_texts_weights_and_models_without_probabilities_are_passed_through():
    model = StronglyAdaptiveClassifier(BagOfWords() | MultinomialNB())
    for _ in range(40):
        model.learn_one("cheap pills", "spam")
        model.learn_one("minutes of the meeting", "ham")
    assert model.predict_one("pills") == "spam"
    model = preprocessing.StandardScaler() | StronglyAdaptiveRegressor(linear_model.LinearRegression())
    model.learn_one({"a": 1.0}, 5.0, w=0.0)
    assert model.predict_one({"a": 1.0}) == 0.0

    class Last(base.Classifier):
        label = None

        def learn_one(self, x, y):
            self.label = y

        def predict_one(self, x):
            return self.label

    model = StronglyAdaptiveClassifier(Last())
    assert model.predict_one({"list": [1]}) is None
    model.learn_one({"list": [1]}, "up")
    assert model.predict_proba_one({}) == {"up": 1.0}


@pytest.mark.parametrize("wrap", [StronglyAdaptiveRegressor, lambda model: CombinedRegressor([model])])
def test_a_weight_reaches_the_models_that_take_one_and_no_others(wrap):
    def weighted(model, w):
        return error(wrap(model), [(x, y, {"w": w}) for x, y in linear(20, 1)])

    for make in (adagrad, lambda: preprocessing.StandardScaler() | adagrad()):
        assert weighted(make(), 0.0) != weighted(make(), 1.0) == error(wrap(make()), linear(20, 1))
    assert weighted(mean(), 0.0) == error(wrap(mean()), linear(20, 1))


@pytest.mark.parametrize("wrap", [StronglyAdaptiveClassifier, lambda model: CombinedClassifier([model])])
def test_a_weight_reaches_the_classifiers_that_take_one_and_no_others(wrap):
    logistic, prior = wrap(linear_model.LogisticRegression()), wrap(dummy.PriorClassifier())
    for model in logistic, prior:
        evaluate.progressive_val_score([({"a": 1.0}, True, {"w": 0.0})], model, metrics.Accuracy())
    assert logistic.predict_proba_one({"a": 1.0})[True] < 0.75 < prior.predict_proba_one({"a": 1.0})[True]


def test_the_wrong_kind_of_model_is_refused():
    with pytest.raises(InputError, match=r"needs a river regressor.* not GaussianNB"):
        StronglyAdaptiveRegressor(preprocessing.StandardScaler() | GaussianNB())
    with pytest.raises(InputError, match="coin-betting, saol"):
        StronglyAdaptiveClassifier(GaussianNB(), meta="none")


@pytest.mark.parametrize("delay", [None, 5])
def test_a_combiner_logs_the_predictions_that_it_made(delay):
    examples = linear(200, 2)
    with saol_es.open(":memory:") as ledger:
        model = CombinedRegressor([adagrad(), mean(), mean()], ledger, stream="load")
        logged = error(model, examples, delay=delay)
        audit = saol_es.audit(ledger, stream="load")
        assert (audit.rounds, audit.pending, audit.loss / 200) == (200, 0, approx(logged))
        assert list(model.weights) == ["LinearRegression", "StatisticRegressor", "StatisticRegressor (2)"]
        error(model.clone(), examples)
        assert saol_es.audit(ledger, stream="load").rounds == 200


def test_a_ledger_changes_no_prediction():
    with saol_es.open(":memory:") as ledger:
        logged, unlogged = (CombinedRegressor([adagrad(), mean()], where) for where in (ledger, None))
        for hours, (x, y) in enumerate(linear(100, 2)):
            time = datetime(2024, 1, 1) + timedelta(hours=hours)
            assert logged.predict_one(x, time=time) == unlogged.predict_one(x, time=time)
            logged.learn_one(x, y, time=time)
            unlogged.learn_one(x, y, time=time)


def test_an_id_finds_its_round_after_a_restart():
    with saol_es.open(":memory:") as ledger:
        before = CombinedRegressor({"mean": mean()}, ledger)
        before.learn_one({}, 4.0, id="a")
        assert before.predict_one({}, id="b") == before.predict_one({}, id="b")
        CombinedRegressor({"mean": mean()}, ledger).learn_one({}, 6.0, id="b")
        audit = saol_es.audit(ledger)
        assert (audit.rounds, audit.pending) == (2, 0)


def test_a_scaler_ahead_of_a_logged_combiner_is_refused_rather_than_logged_twice():
    with saol_es.open(":memory:") as ledger:
        with pytest.raises(InputError, match="put any scaler inside each model"):
            error(preprocessing.StandardScaler() | CombinedRegressor([adagrad()], ledger), linear(20, 1))
        assert saol_es.status(ledger).pending == 1


def test_a_retry_by_id_gives_the_first_prediction_and_takes_no_other_outcome():
    with saol_es.open(":memory:") as ledger:
        model = CombinedRegressor({"mean": mean()}, ledger)
        first = model.predict_one({}, id="a")
        model.learn_one({}, 4.0, id="b")
        assert model.predict_one({}, id="a") == first
        with pytest.raises(saol_es.ConflictError, match="outcome"):
            model.learn_one({}, 5.0, id="b")


def test_more_than_two_labels_are_refused_with_a_way_that_works():
    model = CombinedClassifier([GaussianNB(), dummy.PriorClassifier()])
    with pytest.raises(InputError, match="OneVsRestClassifier"):
        model.learn_one({}, "sky")
    examples = datasets.ImageSegments().take(100)
    assert (
        evaluate.progressive_val_score(examples, OneVsRestClassifier(model), metrics.Accuracy()).get() > 0.4
    )
