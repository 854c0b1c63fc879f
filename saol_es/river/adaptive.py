"""The paper's reduction, with a river model as its black box."""

from abc import abstractmethod
from itertools import compress
from math import hypot, inf
from operator import mul
from typing import Any

from river import base

from saol_es.model.errors import InputError
from saol_es.model.settings import Settings
from saol_es.river.calls import (
    Awaiting,
    Probabilities,
    checked_outcome,
    is_usable,
    key_of,
    predictions,
    probabilities,
    require_kind,
    teach,
)
from saol_es.river.weighing import METAS, IntervalWeights

# A few hundred times a float's precision, as a mixture is a sum of products.
_ROUNDING = 1e-13
_Weighted = tuple[list[float], list[Probabilities]]


class _OnIntervals(base.Wrapper[Any]):
    """Clones of one model, each learning from the start of its own interval."""

    def __init__(self, model: Any, meta: str, largest_loss: float) -> None:
        if meta not in METAS:
            raise InputError(f"meta is {meta!r}, but must be one of: {', '.join(METAS)}.")
        self.model, self.meta = model, meta
        self._clones = [model.clone()]
        self._weights = IntervalWeights(Settings(meta=meta, bounds=(0.0, largest_loss)))
        # The round of each prediction, what it was, and what the clones proposed.
        self._awaiting: Awaiting[tuple[int, Any, Any]] = Awaiting()

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    @property
    def weights(self) -> dict[int | None, float]:
        """Each clone's weight, by the length of its interval. `None` is the one that runs for ever."""
        return self._weights.by_length(len(self._clones))

    @abstractmethod
    def _mix(self, x: Any, options: dict[str, Any]) -> tuple[Any, Any]:
        """The prediction, and what `_gains` needs to know of each clone's."""

    @abstractmethod
    def _gains(self, mixture: Any, proposals: Any, y: Any) -> tuple[list[float], float]:
        """The mixture's loss minus each clone's, and how far rounding may have moved those."""

    def _predict(self, x: Any, options: dict[str, Any]) -> Any:
        return self._awaiting.remember(key_of(x), (self._weights.round, *self._mix(x, options)))[1]

    def _learn(self, x: Any, y: Any, w: float | None, options: dict[str, Any]) -> None:
        # Clones are judged by what they said at the time. Asked again after a delay, the short ones would
        # look better than they are, having just learned the example's neighbours.
        predicted = self._awaiting.pop(key_of(x), None) or (self._weights.round, *self._mix(x, {}))
        teach(self._clones, x, y, w, options)
        if started := self._weights.learn(*self._gains(predicted[1], predicted[2], y), predicted[0]):
            self._clones[1 : 1 + started] = [self.model.clone() for _ in range(started)]


class StronglyAdaptiveRegressor(_OnIntervals, base.Regressor):
    """Make a river regressor follow a changing world, with no drift detector and nothing to tune.

    One clone of `model` learns from every example. Others start afresh every 32, 64, 128, ... examples
    (Daniely, Gonen and Shalev-Shwartz, 2015). A meta rule weighs their predictions by squared error.

    Args:
        model: Any river regressor or pipeline. It is cloned, and never itself trained.
        meta: "coin-betting", which needs no scale, or the paper's own "saol".
        largest_loss: For "saol", the greatest squared error to expect.

    >>> from river import dummy, stats
    >>> from saol_es.river import StronglyAdaptiveRegressor
    >>> model = StronglyAdaptiveRegressor(dummy.StatisticRegressor(stats.Mean()))
    >>> for y in [0.0] * 500 + [10.0] * 100:
    ...     model.learn_one({}, y)
    >>> round(model.predict_one({}))  # The plain mean is still below 2.
    10
    """

    def __init__(self, model: Any, meta: str = "coin-betting", largest_loss: float = 1.0) -> None:
        require_kind(model, base.Regressor, type(self))
        super().__init__(model, meta, largest_loss)
        self.largest_loss = largest_loss
        self._least, self._greatest, self._newest = inf, -inf, 0.0

    def predict_one(self, x: Any, **kwargs: Any) -> float:
        """The weighted mean of the clones' predictions. They get the keywords that they take."""
        return float(self._predict(x, kwargs))

    def learn_one(self, x: Any, y: float, w: float | None = None, **kwargs: Any) -> None:
        """Reward the clones that predicted `y` well, and teach them all, with the keywords that they take."""
        y = checked_outcome(y)
        self._learn(x, y, w, kwargs)
        self._least, self._greatest, self._newest = min(self._least, y), max(self._greatest, y), y

    def _mix(self, x: Any, options: dict[str, Any]) -> tuple[float, list[float]]:
        given = predictions(self._clones, "predict_one", x, options)
        oldest = given[0] if is_usable(given[0]) else self._newest
        # A young clone can be wild, so it may leave the range of outcomes only as far as the oldest does.
        low, high = min(self._least, oldest), max(self._greatest, oldest)
        proposals = [
            oldest if one is None or one != one else low if one < low else high if one > high else one
            for one in given
        ]
        return float(sum(map(mul, self._weights.first(len(given)), proposals))), proposals

    def _gains(self, mixture: float, proposals: list[float], y: float) -> tuple[list[float], float]:
        rounding = _ROUNDING * abs(mixture * (mixture - y))
        return [(mixture - one) * (mixture + one - 2.0 * y) for one in proposals], rounding


class StronglyAdaptiveClassifier(_OnIntervals, base.Classifier):
    """Make a river classifier follow a changing world, with no drift detector and nothing to tune.

    One clone of `model` learns from every example. Others start afresh every 32, 64, 128, ... examples
    (Daniely, Gonen and Shalev-Shwartz, 2015). A meta rule weighs their probabilities by the Brier score.

    Args:
        model: Any river classifier or pipeline. It is cloned, and never itself trained.
        meta: "coin-betting", or the paper's own "saol".

    >>> from river import dummy
    >>> from saol_es.river import StronglyAdaptiveClassifier
    >>> model = StronglyAdaptiveClassifier(dummy.PriorClassifier())
    >>> for y in ["dry"] * 500 + ["wet"] * 100:
    ...     model.learn_one({}, y)
    >>> model.predict_one({})
    'wet'
    """

    def __init__(self, model: Any, meta: str = "coin-betting") -> None:
        require_kind(model, base.Classifier, type(self))
        super().__init__(model, meta, largest_loss=2.0)

    def predict_proba_one(self, x: Any, **kwargs: Any) -> Probabilities:
        """The weighted mean of the clones' probabilities. They get the keywords that they take."""
        return dict(self._predict(x, kwargs))

    def learn_one(self, x: Any, y: Any, w: float | None = None, **kwargs: Any) -> None:
        """Reward the clones that predicted `y` well, and teach them all, with the keywords that they take."""
        self._learn(x, y, w, kwargs)

    def _mix(self, x: Any, options: dict[str, Any]) -> tuple[Probabilities, _Weighted]:
        proposals, weights = probabilities(self._clones, x, options), self._weights.first(len(self._clones))
        # The oldest clone has seen every label. One that knows nothing yet follows it.
        proposals, mixture = [one or proposals[0] for one in proposals], dict.fromkeys(proposals[0], 0.0)
        for weight, proposal in compress(zip(weights, proposals, strict=True), weights):
            for label, probability in proposal.items():
                mixture[label] = mixture.get(label, 0.0) + weight * probability
        whole = sum(mixture.values())
        return {label: share / whole for label, share in mixture.items() if whole}, (weights, proposals)

    def _gains(self, mixture: Probabilities, proposals: _Weighted, y: Any) -> tuple[list[float], float]:
        # Brier scores, less the 1 that they all share.
        losses = [hypot(*one.values()) ** 2 - 2.0 * one.get(y, 0.0) for one in proposals[1]]
        # The paper's expected loss. Against the mixture's own, lucky clones would flip more labels.
        expected = sum(map(mul, proposals[0], losses))
        return [expected - loss for loss in losses], _ROUNDING
