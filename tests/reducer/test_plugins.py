"""Users' own learners and losses."""

import itertools

import numpy as np
import pytest
from reducer_streams import FAMILIES, delivered_late, generated, name_of, run, settings_for, started

from saol_es import reducer
from saol_es.model import losses, plugins
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, DECISION, OUTCOME, PAIRED, Events
from saol_es.model.problems import PROBLEMS
from saol_es.model.settings import Settings


class OwnWeights:
    """The built-in `mw`, as a user would write it."""

    name, revision = "own-weights", 1

    def init(self, task):
        rate = min(0.5, np.sqrt(np.log(task.columns) / (task.rounds or 100)))
        return np.append(np.ones(task.columns), rate)

    def predict(self, state, context):
        return state[:-1]

    def update(self, state, context, outcome):
        state[:-1] *= 1 - state[-1] * np.clip(np.nan_to_num(outcome), 0, 1)
        return state


class Mean:
    """The mean of what it was shown: numbers, labels or parameters."""

    name, revision = "mean", 1

    def __init__(self, problem):
        self.problem = problem

    def init(self, task):
        return np.zeros(1 + {"classification": task.labels, "convex": task.columns}.get(self.problem, 1))

    def widen(self, state, task):
        return np.append(state, self.init(task)[len(state) :])

    def predict(self, state, context):
        mean = state[1:] / max(state[0], 1)
        return mean if self.problem in ("classification", "convex") else mean[0]

    def update(self, state, context, outcome):
        state[0] += 1
        state[1:] += np.arange(len(state) - 1) == outcome if self.problem == "classification" else outcome
        return state


class OwnSquare:
    name, revision = "own-square", 3

    def value(self, decisions, outcomes):
        assert not np.isnan(decisions + outcomes).any()
        return (decisions - outcomes) * (decisions - outcomes)

    def slope(self, decisions, outcomes):
        return 2 * (decisions - outcomes)


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(plugins, "_registry", {})


def test_a_learner_in_python_runs_under_the_same_meta_rule_as_the_built_in_one():
    plugins.register(OwnWeights())
    own, built_in = (settings_for(("experts", "saol", name)) for name in ("own-weights", "mw"))
    events = delivered_late(own, generated(own, 1, 40), 1, 3)
    np.testing.assert_allclose(run(own, events)[1], run(built_in, events)[1], atol=1e-12)


@pytest.mark.parametrize(
    "family",
    [
        ("forecast", "coin-betting", "default"),
        ("forecast", "saol", "mw"),
        ("regression", "coin-betting", "default"),
    ],
)
def test_a_loss_in_python_is_learned_as_the_built_in_one(family):
    plugins.register(OwnSquare())
    own, built_in = settings_for(family, loss="own-square"), settings_for(family)
    records = generated(own, 2, 12)
    assert own.loss_revision == 3
    if family[:2] == ("forecast", "coin-betting"):  # This rule treats the square loss in a way of its own.
        assert np.isfinite(run(own, records)[1][:, DECISION]).all()
    else:
        np.testing.assert_allclose(run(own, records)[1], run(built_in, records)[1], atol=1e-12)
    np.testing.assert_equal(
        losses.scalar_loss(own)(np.array([[3, ABSENT]]), np.array([[1.0]])), [[4, ABSENT]]
    )


def test_a_learner_alone_keeps_its_state_as_labels_and_columns_join():
    plugins.register(Mean("classification"))
    settings = settings_for(("classification", "none", "mean"))
    records = generated(settings, 3, 8, columns=2)
    records[:, OUTCOME], records[:4, -1] = [0, 1, 1, 2, 2, 2, 0, 0], ABSENT
    decided = reducer.reduce(reducer.init(settings), Events(records, ("a", "b"), ("x", "y", "z")))[1]
    np.testing.assert_equal(decided.records[:, DECISION], [ABSENT, 0, 0, 1, 1, 1, 2, 2])


def test_a_point_outside_the_domain_is_moved_into_it():
    plugins.register(Mean("convex"))
    settings = settings_for(("convex", "coin-betting", "mean"), loss="quadratic", radius=0.1)
    points = PAIRED.context(run(settings, generated(settings, 4, 10))[1])
    assert np.linalg.norm(points, axis=1).max() == pytest.approx(0.1)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_sound_learner_passes_the_check_in_every_problem_and_is_not_left_registered(problem):
    reducer.check_learner(
        OwnWeights() if problem in ("experts", "bandit") else Mean(problem), problem, absences=True
    )
    assert plugins.registered() == ()


@pytest.mark.parametrize("family", [family for family in FAMILIES if family[1] == "none"], ids=name_of)
def test_every_built_in_learner_passes_the_check(family):
    reducer.check_learner(family[2], family[0], absences=True, meta="none")


class Counting(Mean):
    calls = itertools.count()

    def predict(self, state, context):
        return float(next(Counting.calls))


class Remembering(Mean):
    last = 0.0

    def predict(self, state, context):
        return self.last

    def update(self, state, context, outcome):
        self.last = outcome
        return state


@pytest.mark.parametrize(
    ("faulty", "fault"), [(Counting, "not deterministic"), (Remembering, "survive a snapshot")]
)
def test_the_check_finds_a_learner_that_a_replay_would_not_repeat(faulty, fault):
    with pytest.raises(InputError, match=fault):
        reducer.check_learner(faulty("forecast"))


@pytest.mark.parametrize(
    ("method", "result", "message"),
    [
        ("predict", float("nan"), "not finite"),
        ("predict", [1.0, 2.0], "must return a number"),
        ("predict", "soon", "must return a number"),
        ("update", None, r"must return an array of shape \(2,\)"),
    ],
)
def test_a_bad_result_is_named_and_leaves_the_state_as_it_was(method, result, message):
    learner = plugins.register(Mean("regression"))
    settings = settings_for(("regression", "coin-betting", "mean"))
    records = generated(settings, 5, 4)
    state = run(settings, records[:3])[0]
    before = state.digest()
    setattr(learner, method, lambda *arguments: result)
    with pytest.raises(InputError, match=f'{method} of "mean" .*{message}'):
        state.apply(records, 3)
    assert state.digest() == before


def test_settings_decode_without_their_plugin_but_reducing_says_what_is_missing():
    with plugins.registered_for_now(Mean("forecast")):
        stored = Settings(learner="mean").to_bytes()
    settings, newer = Settings.from_bytes(stored), Mean("forecast")
    with pytest.raises(InputError, match='revision 1 of the learner "mean", which is not registered'):
        started(settings, generated(settings, 6, 1))
    newer.revision = 2
    plugins.register(newer)
    with pytest.raises(InputError, match="only revision 2 is"):
        reducer.init(settings)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "mw"}, "built-in"),
        ({"name": "a b"}, "cannot name"),
        ({"revision": 0}, "whole number"),
        ({"init": None}, "neither"),
    ],
)
def test_a_malformed_plugin_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        plugins.register(type("Changed", (OwnWeights,), changes)())
