"""The losses, in the user's units.

The formulas use only operators, so the same source scores numpy arrays in an audit and compiles
into the reducer's kernels. The log loss is the exception: kernels take their own, portable logarithm.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from saol_es.model import plugins
from saol_es.model.events import Floats

if TYPE_CHECKING:
    from saol_es.model.settings import Settings

# Settings are themselves built on the losses and the problems, which so know them only by name.
LossSettings: TypeAlias = "Settings"
LossFunction = Callable[[Floats, Floats], Floats]

# A certain forecast that turns out wrong costs about 34.5, not infinity.
LEAST_PROBABILITY = 1e-15


def square(decisions: Floats, outcomes: Floats) -> Floats:
    errors = decisions - outcomes
    return errors * errors


def absolute(decisions: Floats, outcomes: Floats) -> Floats:
    return abs(decisions - outcomes)


def pinball(decisions: Floats, outcomes: Floats, quantile: float) -> Floats:
    """Falling short costs `quantile` a unit, and overshooting `1 - quantile`."""
    return abs((decisions - outcomes) * (1.0 * (decisions > outcomes) - quantile))


def percentage(decisions: Floats, outcomes: Floats) -> Floats:
    """The error as a fraction of the outcome's magnitude, so a negative outcome is scored rightly."""
    return abs(decisions - outcomes) / abs(outcomes)


def linear(points: Floats, gradients: Floats) -> Floats:
    return points * gradients


def log(probabilities: Floats, outcomes: Floats) -> Floats:
    """Cross-entropy in nats, for outcomes from 0 to 1."""
    if_true = np.log(np.clip(probabilities, LEAST_PROBABILITY, 1.0))
    if_false = np.log(np.clip(1.0 - probabilities, LEAST_PROBABILITY, 1.0))
    return np.asarray(0.0 - outcomes * if_true - (1.0 - outcomes) * if_false)


def zero_one(labels: Floats, outcomes: Floats) -> Floats:
    return np.asarray(np.minimum(abs(labels - outcomes), 1.0))


_SCALAR: dict[str, LossFunction] = {
    "square": square,
    "absolute": absolute,
    "percentage": percentage,
    "log": log,
    "zero-one": zero_one,
}
_PER_COORDINATE: dict[str, LossFunction] = {"linear": linear, "quadratic": square, "absolute": absolute}


def scalar_loss(settings: LossSettings) -> LossFunction:
    """The loss of decisions given outcomes, in forecast, regression or classification. NaN gives NaN."""
    if settings.loss_revision:
        return partial(_own_loss, plugins.find("loss", settings.loss, settings.loss_revision))
    if settings.loss == "pinball":
        return partial(pinball, quantile=settings.quantile)
    return _SCALAR[settings.loss]


def point_loss(settings: LossSettings) -> LossFunction:
    """The loss of each row of points given its row of parameters, in the convex problem."""
    return partial(_summed, _PER_COORDINATE[settings.loss])


def _own_loss(loss: plugins.Loss, decisions: Floats, outcomes: Floats) -> Floats:
    """A user's loss never sees an absent value."""
    decisions, outcomes = np.broadcast_arrays(decisions, outcomes)
    known = ~(np.isnan(decisions) | np.isnan(outcomes))
    losses = np.full(known.shape, np.nan)
    losses[known] = loss.value(decisions[known], outcomes[known])
    return losses


def _summed(per_coordinate: LossFunction, points: Floats, parameters: Floats) -> Floats:
    return np.asarray(per_coordinate(points, parameters).sum(axis=-1))
