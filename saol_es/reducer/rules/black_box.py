"""Users' own learners and losses, run in Python under the same engine and meta rules as the built-in ones."""

from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar

import numpy as np

from saol_es.model import plugins
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Floats
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.plugins import Task
from saol_es.reducer.arrays import count_present, reset
from saol_es.reducer.compiler.lanes import WIDTH, Lanes, Mask
from saol_es.reducer.compiler.structs import Array, Shape, Struct, array, integer, number, part, replacing
from saol_es.reducer.portable import is_present
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.intervals import Intervals
from saol_es.reducer.rules.learners.base import Learner
from saol_es.reducer.rules.learners.gradient_descent import Domain
from saol_es.reducer.rules.problems.base import Problem
from saol_es.reducer.rules.problems.classification import Classification
from saol_es.reducer.rules.problems.convex import Convex
from saol_es.reducer.rules.problems.experts import Bandit, Experts
from saol_es.reducer.rules.problems.regression import Regression
from saol_es.reducer.rules.scoring import Scoring


class _Held:
    """A plugin as a struct's constant, which tells apart two plugins that share a name."""

    def __init__(self, plugin: Any, problem: str = "") -> None:
        self.plugin, self.problem = plugin, problem
        self.state_shape = cache(self._state_shape)

    def __repr__(self) -> str:
        return f"{self.plugin.name}@{id(self.plugin)} in {self.problem}"

    def _state_shape(self, columns: int, labels: int) -> tuple[int, ...]:
        labels = max(labels, 1) if self.problem == "classification" else 0
        return tuple(np.shape(self.plugin.init(Task(self.problem, max(columns, 1), labels, 1))))

    def __call__(self, shape: Shape) -> int:
        """The size of the learner's state, as the length of a field."""
        return int(np.prod(self.state_shape(shape.columns, shape.labels)))

    def checked(self, method: str, result: Any, shape: tuple[int, ...], is_state: bool = False) -> Floats:
        try:
            values = np.array(result, np.float64)
        except (TypeError, ValueError):
            values = None
        if result is None or values is None or values.shape != shape:
            wanted = f"an array of shape {shape}" if shape else "a number"
            raise InputError(f'{method} of "{self.plugin.name}" must return {wanted}, not {result!r:.100}.')
        if not is_state and not (abs(values) <= MAX_MAGNITUDE**2).all():
            raise InputError(
                f'{method} of "{self.plugin.name}" returned {result!r:.100}, which is not finite.'
            )
        return np.where(np.isnan(values), ABSENT, values)


class OwnScoring(Scoring):
    held: ClassVar[_Held]

    def value(self, decisions: Any, outcome: float) -> Any:
        return self._call("value", decisions, outcome)

    def slope(self, decisions: Any, outcome: float) -> Any:
        return self._call("slope", decisions, outcome)

    def _call(self, method: str, decisions: Any, outcome: float) -> Any:
        given = np.array(decisions, ndmin=1)
        result = self.held.checked(
            method, getattr(self.held.plugin, method)(given, np.full(given.shape, outcome)), given.shape
        )
        return result if np.ndim(decisions) else result[0]


class Instance(Struct):
    is_started = integer()
    # The task that its state was made for.
    columns = integer()
    labels = integer()
    cells = array(number(), 0)


class OwnLearner(Learner):
    held: ClassVar[_Held]
    instances = array(part(Instance), WIDTH)

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        for index in np.flatnonzero(fresh).tolist():
            self.instances[index].is_started = False

    def states(self, intervals: Intervals, chosen: Mask, labels: int) -> Iterator[tuple[int, Floats]]:
        """Each chosen lane with a copy of its state, made or widened first if need be."""
        plugin, columns = self.held.plugin, self.shape.columns
        for index in np.flatnonzero(chosen).tolist():
            instance = self.instances[index]
            period, length = intervals.periods[index], intervals.lengths[index]
            task = Task(self.held.problem, columns, labels, int(length) if period == length else None)
            if not instance.is_started:
                self.store(index, "init", plugin.init(task), labels)
            elif (instance.columns, instance.labels) != (columns, labels):
                widened = (
                    plugin.widen(self.load(index), task) if hasattr(plugin, "widen") else plugin.init(task)
                )
                self.store(index, "widen", widened, labels)
            yield index, self.load(index)

    def load(self, index: int) -> Floats:
        instance = self.instances[index]
        shape = self.held.state_shape(
            min(instance.columns, self.shape.columns), min(instance.labels, self.shape.labels)
        )
        return instance.cells_of("cells")[: int(np.prod(shape))].reshape(shape).copy()

    def store(self, index: int, method: str, state: Any, labels: int) -> None:
        instance = self.instances[index]
        values = self.held.checked(
            method, state, self.held.state_shape(self.shape.columns, labels), is_state=True
        )
        instance.is_started, instance.columns, instance.labels = True, self.shape.columns, labels
        instance.cells_of("cells")[: values.size] = values.ravel()


class _Own(Problem):
    """Hands a problem's rounds to a plugin, one instance at a time."""

    is_screened = False

    def labels(self) -> int:
        return 0

    def context(self, record: Any) -> Floats:
        if hasattr(record, "pairs"):
            return np.array([1.0 if is_present(pair.share) else ABSENT for pair in record.pairs])
        return np.array(list(record.context))

    def outcome(self, work: Any, record: Any) -> Any:
        return float(record.outcome)

    def tidy(self, work: Any, proposal: Array[Lanes]) -> None:
        """Make whatever was predicted a valid proposal."""

    def propose(self, block: Any, offer: int, work: Any, record: Any, proposal: Array[Lanes]) -> None:
        held, context, labels = block.learner.held, self.context(record), self.labels()
        predictions = np.zeros((len(proposal), WIDTH))
        shape = () if self.is_scalar else (labels or len(proposal),)
        for index, state in block.learner.states(block.intervals, block.intervals.active(), labels):
            prediction = held.checked("predict", held.plugin.predict(state, context.copy()), shape)
            predictions[: prediction.size, index] = np.clip(prediction, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        for position, row in enumerate(predictions):
            proposal[position] = row
        self.tidy(work, proposal)

    def teach(self, block: Any, work: Any, record: Any, proposal: Array[Lanes], taught: Mask) -> None:
        learner, context, labels = block.learner, self.context(record), self.labels()
        for index, state in learner.states(block.intervals, taught, labels):
            updated = learner.held.plugin.update(state, context.copy(), self.outcome(work, record))
            learner.store(index, "update", updated, labels)


class OwnRegression(_Own, Regression):
    def describe(
        self, block: Any, work: Any, proposal: Array[Lanes], shares: Lanes, weights: Array[float]
    ) -> None:
        """A black box shows no coefficients, so its whole decision is the offset."""


class OwnForecasts(OwnRegression):
    def prepare(self, memo: Any, work: Any, record: Any) -> bool:
        if self.settings.format > 2:  # Older formats hash what the slot happened to hold.
            memo.outcome = memo.step = ABSENT
        return count_present(record.context) > 0

    def review(self, memo: Any, work: Any, mixture: Array[float], record: Any) -> bool:
        return self.prepare(memo, work, record) and super().review(memo, work, mixture, record)


class OwnClassification(_Own, Classification):
    labels_learned = integer()

    def labels(self) -> int:
        return min(self.labels_learned, self.shape.labels)

    def outcome(self, work: Any, record: Any) -> int:
        return int(record.outcome)

    def tidy(self, work: Any, proposal: Array[Lanes]) -> None:
        self.to_probabilities(proposal)

    def review(self, memo: Any, work: Any, mixture: Array[float], record: Any) -> bool:
        if is_present(record.outcome):
            self.labels_learned = max(self.labels_learned, int(record.outcome) + 1)
        return super().review(memo, work, mixture, record)


class OwnExperts(_Own, Experts):
    def outcome(self, work: Any, record: Any) -> Floats:
        return np.where(list(work.advice.is_present), list(work.advice.values), ABSENT)

    def tidy(self, work: Any, proposal: Array[Lanes]) -> None:
        for column, weights in enumerate(proposal):
            proposal[column] = np.where(weights > 1 / MAX_MAGNITUDE, weights, 0.0)
        reset(proposal, work.advice.sum_of(proposal) == 0.0, 1.0)
        work.advice.normalise(proposal, work.advice.sum_of(proposal), proposal)


class OwnBandit(OwnExperts, Bandit):
    """It is given the estimated losses."""


class OwnConvex(_Own, Convex):
    domain = part(Domain)

    def outcome(self, work: Any, record: Any) -> Floats:
        return np.array([pair.feedback for pair in record.pairs])

    def tidy(self, work: Any, proposal: Array[Lanes]) -> None:
        self.domain.project(proposal)


_PROBLEMS: dict[str, type[Problem]] = {
    "forecast": OwnForecasts,
    "regression": OwnRegression,
    "classification": OwnClassification,
    "experts": OwnExperts,
    "bandit": OwnBandit,
    "convex": OwnConvex,
}


def own_learner(problem: str, plugin: plugins.Learner) -> tuple[type[Problem], type[Learner]]:
    held = _Held(plugin, problem)
    instance = Instance.having(cells=array(number(), held))
    return _PROBLEMS[problem], OwnLearner.having(held=held, instances=array(part(instance), WIDTH))


def with_own_loss(rule: type[Rule], plugin: plugins.Loss) -> type[Rule]:
    """The rule, with the user's loss in every part that scores."""
    scoring = OwnScoring.having(held=_Held(plugin))
    scored: type[Rule] = replacing(rule, Scoring, scoring)
    return scored.having(work_type=replacing(rule.work_type, Scoring, scoring))
