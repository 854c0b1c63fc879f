"""Several river models as the experts of the default forecast rule, in memory or in a log."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from river import base

from saol_es.ledger import Ledger
from saol_es.model.errors import ConflictError, InputError
from saol_es.model.events import ABSENT, DECIDED, DECISION, KIND, OBSERVED, OUTCOME, TIME, Floats
from saol_es.model.settings import Settings
from saol_es.model.times import Moment, to_microseconds
from saol_es.reducer import State, init
from saol_es.river.calls import (
    Awaiting,
    Probabilities,
    checked_outcome,
    is_usable,
    key_of,
    probabilities,
    require_kind,
    teach,
)

Models = Mapping[str, Any] | Iterable[Any]
RoundId = str | int | None


class _Round(NamedTuple):
    """The parts of a `Decision` that a combiner reads."""

    value: float | None
    weights: dict[str, float]
    record: Floats


class _Unlogged:
    """Stands in for a ledger. It keeps only the rule's state, so its memory is bounded and it pickles."""

    def __init__(self, names: list[str], state: bytes | None = None) -> None:
        settings, self._names = Settings(), names
        self._state = init(settings) if state is None else State.from_bytes(settings, "", state)
        self._state.widen(len(names))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._names, self._state.to_bytes())

    def decide(self, forecasts: dict[str, float], time: Moment | None, **naming: Any) -> _Round:
        layout = self._state.settings.layout
        record = np.full((1, layout.width(len(self._names))), ABSENT)
        record[0, KIND], record[0, TIME] = DECIDED, ABSENT if time is None else to_microseconds(time)
        layout.context(record)[0] = [forecasts.get(name, ABSENT) for name in self._names]
        weights = zip(self._names, self._state.decide(record, 0), strict=False)
        value = record.item(DECISION) if forecasts else None
        return _Round(value, {name: weight for name, weight in weights if name in forecasts}, record)

    def observe(self, decided: _Round, outcome: float) -> None:
        decided.record[0, KIND], decided.record[0, OUTCOME] = OBSERVED, outcome
        self._state.apply(decided.record)


class _Combined(base.Estimator):
    kind: type

    def __init__(self, models: Models, ledger: Ledger | None = None, stream: str = "") -> None:
        self.models = dict(models) if isinstance(models, Mapping) else _named(list(models))
        if not self.models:
            raise InputError(f"{type(self).__name__} needs at least one model.")
        for model in self.models.values():
            require_kind(model, self.kind, type(self))
        if ledger is not None and ledger.settings.problem != "forecast":
            raise InputError(f"the ledger's problem must be forecast, not {ledger.settings.problem}.")
        self.ledger, self.stream = ledger, stream
        self._untrained = {name: model.clone() for name, model in self.models.items()}
        self.weights: dict[str, float] = {}
        self._rule: Any = _Unlogged(list(self.models)) if ledger is None else ledger
        # How many outcomes had been learned at each decision, and the decision.
        self._awaiting: Awaiting[tuple[int, Any]] = Awaiting()
        self._learned = 0

    def _get_params(self) -> dict[str, Any]:
        """What river makes a clone from. A clone has learned nothing, so it shares no ledger."""
        return {"models": self._untrained, "ledger": None, "stream": self.stream}

    def _forecast(self, model: Any, x: Any) -> Any:
        return model.predict_one(x)

    def _decide(self, x: Any, id: RoundId, time: Moment | None) -> Any:
        given = {name: self._forecast(model, x) for name, model in self.models.items()}
        forecasts = {name: float(one) for name, one in given.items() if is_usable(one)}
        decision = self._rule.decide(forecasts, id=id, time=time, stream=self.stream)
        self.weights = decision.weights
        return decision

    def _predict(self, x: Any, id: RoundId, time: Moment | None) -> Any:
        key = _key(x, id, time)
        # Asking twice, by one id or with nothing learned in between, makes one round.
        if key not in self._awaiting or (id is None and self._awaiting[key][0] < self._learned):
            self._awaiting.remember(key, (self._learned, self._decide(x, id, time)))
        return self._awaiting[key][1].value

    def _learn(
        self, x: Any, y: Any, outcome: float, id: RoundId, time: Moment | None, w: float | None
    ) -> None:
        key = _key(x, id, time)
        if key in self._awaiting:
            self._rule.observe(self._awaiting[key][1], outcome)
        elif not self._settle_by_id(id, outcome):
            self._require_no_doubt(id, time)
            self._rule.observe(self._decide(x, id, time), outcome)
        self._awaiting.pop(key, None)
        self._learned += 1
        teach(self.models.values(), x, y, w, {})

    def _require_no_doubt(self, id: RoundId, time: Moment | None) -> None:
        """A scaler ahead of the combiner changes an example between its prediction and its outcome."""
        if self.ledger is None or id is not None or not self._awaiting:
            return
        key, (learned, _) = next(reversed(self._awaiting.items()))
        if learned == self._learned and isinstance(key, tuple) and key[0] == time:
            raise InputError(
                "learn_one: these features match no prediction, though the newest awaits its outcome, so the "
                "log cannot tell whose outcome this is. Nothing was learned. Pass id= to both calls, or put "
                "any scaler inside each model and not ahead of the combiner."
            )

    def _settle_by_id(self, id: RoundId, outcome: float) -> bool:
        """Settle a round that only the log remembers, as after a restart. Say whether it has one."""
        if self.ledger is None or id is None:
            return False
        try:
            self.ledger.observe(id, outcome, stream=self.stream)
        except ConflictError:
            raise
        except InputError:
            return False
        return True


class CombinedRegressor(_Combined, base.Regressor):
    """Combine river regressors by the default forecast rule, and log every decision if given a ledger.

    Args:
        models: Regressors or pipelines, by name or in a list. They are trained in place.
        ledger: An open forecast log, whose settings then apply. A clone of the combiner has none.
        stream: The stream of that log to write to.

    Attributes:
        weights: Each model's weight in the newest prediction.

    >>> from river import dummy, stats
    >>> from saol_es.river import CombinedRegressor
    >>> models = {"mean": dummy.StatisticRegressor(stats.Mean())}
    >>> models["max"] = dummy.StatisticRegressor(stats.Max())
    >>> with saol_es.open("models.saol") as ledger:
    ...     model = CombinedRegressor(models, ledger)
    ...     for day in range(100):
    ...         prediction = model.predict_one({}, id=day)
    ...         model.learn_one({}, day, id=day)
    >>> saol_es.audit("models.saol").best_expert
    'max'
    """

    kind = base.Regressor

    def predict_one(self, x: Any, id: RoundId = None, time: Moment | None = None) -> float:
        """Decide a round, which `id` and `time` name as in `Ledger.decide`."""
        return self._predict(x, id, time) or 0.0

    def learn_one(
        self, x: Any, y: float, id: RoundId = None, time: Moment | None = None, w: float | None = None
    ) -> None:
        """Settle the round with this id, or else with this time and these features, and teach every model.

        Those that take a sample weight get `w`.
        """
        self._learn(x, y, checked_outcome(y), id, time, w)


class CombinedClassifier(_Combined, base.Classifier):
    """Combine binary river classifiers, as forecasters of the probability of `True`.

    The arguments and `weights` are those of `CombinedRegressor`. A log holds outcomes as 1 and 0.

    >>> from river import datasets, evaluate, metrics, naive_bayes, tree
    >>> from saol_es.river import CombinedClassifier
    >>> model = CombinedClassifier([naive_bayes.GaussianNB(), tree.HoeffdingTreeClassifier()])
    >>> evaluate.progressive_val_score(datasets.Phishing().take(300), model, metrics.Accuracy()).get() > 0.8
    True
    """

    kind = base.Classifier

    def predict_proba_one(  # type: ignore[override]
        self, x: Any, id: RoundId = None, time: Moment | None = None
    ) -> Probabilities:
        """Decide a round, which `id` and `time` name as in `Ledger.decide`."""
        value = self._predict(x, id, time)
        chance = 0.5 if value is None else min(max(value, 0.0), 1.0)
        return {False: 1.0 - chance, True: chance}

    def learn_one(
        self, x: Any, y: Any, id: RoundId = None, time: Moment | None = None, w: float | None = None
    ) -> None:
        """Settle the round with this id, or else with this time and these features, and teach every model.

        Those that take a sample weight get `w`.
        """
        if y not in (False, True):
            raise InputError(
                f"learn_one: the label {y!r} is neither True nor False. Nothing was learned. "
                "For other labels, wrap the combiner in river's OneVsRestClassifier."
            )
        self._learn(x, y, float(y), id, time, w)

    def _forecast(self, model: Any, x: Any) -> float | None:
        (given,) = probabilities([model], x, {})
        return given.get(True, 0.0) if given else None


def _key(x: Any, id: RoundId, time: Moment | None) -> Hashable:
    return (time, key_of(x)) if id is None else str(id)


def _named(models: list[Any]) -> dict[str, Any]:
    """Name models as river prints them, and number those that share a name."""
    seen: Counter[str] = Counter()
    named = {}
    for model in models:
        seen[name := str(model)] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = model
    return named
