"""One arm's loss as a function of the features: a ridge on each interval, weighed by coin betting."""

from saol_es.reducer.arrays import weighted_sum
from saol_es.reducer.compiler.lanes import Mask, any_lane, larger, smaller, spread, sqrt, total, where
from saol_es.reducer.compiler.structs import Shape, Struct, array, lanes, part
from saol_es.reducer.portable import clip, difference, flushed
from saol_es.reducer.rules.intervals import Intervals
from saol_es.reducer.rules.learners.ridge import Example, Ridge
from saol_es.reducer.rules.meta.coin_betting import CoinBetting

TERMS_PER_FEATURE = 3
# One ridge runs for ever, and seven on intervals of 32, 128, ... 131,072 rewards.
SCHEDULE = Intervals.having(everlasting=1, first_level=5, level_step=2)
# Terms have about unit size, so these count in rewards: the penalty, and what the last interval's
# intercept and slopes are worth to the next.
_PENALTY, _KEPT_INTERCEPT, _KEPT_SLOPES = 4.0, 4.0, 10.0
# One reward moves a mean by at most this many standard errors.
_INFLUENCE = 2.0


def per_term(shape: Shape) -> int:
    """The constant comes first."""
    return 1 + TERMS_PER_FEATURE * shape.features


class Row(Example):
    """The terms are the example's `features`."""

    per_lane = array(lanes(), 1)


ROW = Row.sized(per_term, 1)


class Regression(Struct):
    ridge = part(Ridge.sized(per_term, 1))
    meta = part(CoinBetting.over(1))
    coefficients = array(lanes(), per_term)

    def advance(self, intervals: Intervals, fresh: Mask) -> None:
        """A new interval keeps the last one's fit as its prior, and forgets how sure that was."""
        self.meta.advance(0, intervals, fresh)
        pivots = self.ridge.pivots
        for term in range(len(pivots) if any_lane(fresh) else 0):
            kept = smaller(pivots[term], _KEPT_SLOPES if term else _KEPT_INTERCEPT)
            pivots[term] = where(fresh, kept, pivots[term])

    def predict(self, row: Row) -> float:
        self.meta.weigh(row.per_lane)
        return total(row.per_lane[0] * weighted_sum(self.coefficients, row.features))

    def learn(self, row: Row, loss: float, deviation: float) -> float:
        """Return the error of the prediction. `deviation` is that of all the losses.

        Errors are clipped at a bound that grows as the root of the rewards seen, after Catoni (2012), so
        heavy tails cannot throw a short interval, and count in full in a long one.
        """
        ridge, targets, error = self.ridge, spread(loss), 0.0
        if not any_lane(ridge.is_empty()):
            mixture, fitted = self.predict(row), weighted_sum(self.coefficients, row.features)
            error, bounds = flushed(loss - mixture), _INFLUENCE * deviation * sqrt(ridge.pivots[0])
            row.per_lane[0] = error * difference(fitted, spread(mixture))
            self.meta.learn(row.per_lane)
            targets = clip(targets, fitted - bounds, fitted + bounds)
        for term in range(len(row.features)):
            ridge.pivots[term] = larger(ridge.pivots[term], _PENALTY if term else 0.0)
            row.residuals[term] = spread(row.features[term])
        ridge.add_row(row, spread(1.0))
        ridge.fit(0, row, targets)
        ridge.coefficients(self.coefficients)
        return error
