"""What the estimators share: checks of river's calls, and pairing each outcome with its prediction."""

import inspect
import pickle
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from functools import cache
from typing import Any, Generic

from saol_es.model.errors import InputError
from saol_es.model.events import T
from saol_es.model.limits import MAX_MAGNITUDE

Probabilities = dict[Any, float]

_MOST_AWAITING = 4_096


class Awaiting(OrderedDict[Hashable, T], Generic[T]):
    """The newest predictions that have no outcome yet."""

    def remember(self, key: Hashable, prediction: T) -> T:
        self[key] = prediction
        if len(self) > _MOST_AWAITING:
            self.popitem(last=False)
        return prediction


def key_of(features: Any) -> Hashable:
    """Equal for equal features: river gives a prediction no other name."""
    try:
        return frozenset(features.items())
    except (AttributeError, TypeError):  # A text, or features that hold lists or arrays.
        return pickle.dumps(features)


def _taken_by(model: Any, method: str, options: dict[str, Any]) -> dict[str, Any]:
    """The keywords that the model's method declares. A river pipeline hands them to its steps likewise."""
    return {name: x for name, x in options.items() if _takes(model.__class__, method, name)}


@cache
def _takes(kind: Any, method: str, name: str) -> bool:
    parameters = inspect.signature(getattr(kind, method)).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def teach(models: Iterable[Any], x: Any, y: Any, w: float | None, options: dict[str, Any]) -> None:
    options = options if w is None else options | {"w": w}
    for model in models:
        model.learn_one(x, y, **options and _taken_by(model, "learn_one", options))


def predictions(models: list[Any], method: str, x: Any, options: dict[str, Any]) -> list[Any]:
    """Those of models of one kind."""
    options = options and _taken_by(models[0], method, options)
    return [getattr(model, method)(x, **options) for model in models]


def is_usable(number: float | None) -> bool:
    return number is not None and -MAX_MAGNITUDE <= number <= MAX_MAGNITUDE


def checked_outcome(outcome: float) -> float:
    if not is_usable(outcome):
        raise InputError(
            f"learn_one: the outcome {outcome!r} is not a number within ±{MAX_MAGNITUDE:g}. "
            "Nothing was learned. Leave that example out."
        )
    return float(outcome)


def probabilities(models: list[Any], x: Any, options: dict[str, Any]) -> list[Probabilities]:
    """Those of classifiers of one kind, and none from one with no opinion. A bare label counts as certain."""
    try:
        given = predictions(models, "predict_proba_one", x, options)
    except NotImplementedError:
        labels = predictions(models, "predict_one", x, options)
        return [{} if label is None else {label: 1.0} for label in labels]
    return [one if sum(one.values()) > 0.0 else {} for one in given]


def require_kind(model: Any, kind: type, wrapper: type) -> None:
    last = model
    while hasattr(last, "_last_step"):
        last = last._last_step
    if not isinstance(last, kind):
        raise InputError(
            f"{wrapper.__name__} needs a river {kind.__name__.lower()}, or a pipeline that ends in one, "
            f"not {type(last).__name__}."
        )
