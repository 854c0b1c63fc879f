"""The loss of a number, and its slope, inside kernels."""

from saol_es.model import losses
from saol_es.model.losses import LEAST_PROBABILITY
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import Either, Lanes, larger, spread, where
from saol_es.reducer.compiler.structs import Struct
from saol_es.reducer.constants import ABSOLUTE, PERCENTAGE, PINBALL, SQUARE
from saol_es.reducer.portable import NEGLIGIBLE, clip, flushed, gap, log

square, absolute, pinball, linear = (
    step(losses.square),
    step(losses.absolute),
    step(losses.pinball),
    step(losses.linear),
)
# One certain and wrong forecast must not give a slope that drowns all later ones.
_LEAST_VARIANCE = 1e-6


@step
def sign(values: Either) -> Either:
    return where(values > 0.0, 1.0, where(values < 0.0, -1.0, 0.0))


@step
def unit(loss: float, least: float, scale: float) -> float:
    """A loss brought into [0, 1]."""
    return flushed(clip((loss - least) * scale, 0.0, 1.0))


class Scoring(Struct):
    """The loss that the settings name. It has no state."""

    def value(self, decisions: Lanes, outcome: float) -> Lanes:
        loss, outcomes = self.settings.loss, spread(outcome)
        if loss == SQUARE:
            return square(decisions, outcomes)
        if loss == ABSOLUTE:
            return absolute(decisions, outcomes)
        if loss == PINBALL:
            return pinball(decisions, outcomes, self.settings.quantile)
        if loss == PERCENTAGE:
            return absolute(decisions, outcomes) / larger(abs(outcome), NEGLIGIBLE)
        if_true = log(clip(decisions, LEAST_PROBABILITY, 1.0))
        if_false = log(clip(1.0 - decisions, LEAST_PROBABILITY, 1.0))
        return 0.0 - outcome * if_true - (1.0 - outcome) * if_false

    def slopes(self, points: Lanes, outcome: float) -> Lanes:
        """As `slope`, but 0 where a point misses the outcome only by rounding."""
        return where(gap(points, outcome) == 0.0, 0.0, self.slope(points, outcome))

    def slope(self, decisions: Either, outcome: float) -> Either:
        """The derivative with respect to the decision, or 0 at a corner."""
        loss, errors = self.settings.loss, flushed(decisions - outcome)
        if loss == SQUARE:
            return 2.0 * errors
        if loss == ABSOLUTE:
            return sign(errors)
        if loss == PINBALL:
            quantile = self.settings.quantile
            return where(errors > 0.0, 1.0 - quantile, where(errors < 0.0, -quantile, 0.0))
        if loss == PERCENTAGE:
            return sign(errors) / larger(abs(outcome), NEGLIGIBLE)
        return errors / larger(decisions * (1.0 - decisions), _LEAST_VARIANCE)
