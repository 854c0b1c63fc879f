"""Online ridge regression on raw features, in time quadratic in their number.

The normal equations are held as L D L', which each row updates by Gentleman's (1973) rotations. Feature
0 is the constant 1 and has no penalty, so the first column of L holds the features' means.
"""

from typing import Self

from saol_es.reducer.arrays import reset
from saol_es.reducer.compiler.lanes import Lanes, Mask, any_lane, larger, spread, where
from saol_es.reducer.compiler.structs import Array, Length, Struct, array, lanes, number
from saol_es.reducer.portable import is_present
from saol_es.reducer.rules.intervals import Intervals
from saol_es.reducer.rules.learners.base import Learner

# A penalty is raised only when it has fallen this many times short, as raising it costs an update.
_SLACK = 4.0
# Leverages: a row that was learned from has at most 1.
_FULL_TRUST, _NO_TRUST = 4.0, 1e30


class Example(Struct):
    """One row to predict or to learn, and room to work on it."""

    # The slope of the loss at the mixture, where the decision is a number.
    slope = number()
    # NaN where missing, and then an instance takes its own mean.
    features = array(number(), 0)
    penalties = array(number(), 0)
    targets = array(number(), 0)
    residuals = array(lanes(), 0)
    gains = array(lanes(), 0)

    @classmethod
    def sized(cls, features: Length, targets: Length | int) -> type[Self]:
        return cls.having(
            **{name: array(number(), features) for name in ("features", "penalties")},
            **{name: array(lanes(), features) for name in ("residuals", "gains")},
            targets=array(number(), targets),
        )


class Ridge(Learner):
    pivots = array(lanes(), 0)
    inverse_pivots = array(lanes(), 0)
    penalties = array(lanes(), 0)
    seen = array(lanes(), 0)
    # Row j of L, below the diagonal; and for each target, its coefficients on the features' residuals.
    factor = array(array(lanes(), 0), 0)
    fits = array(array(lanes(), 0), 0)

    @classmethod
    def sized(cls, features: Length, targets: Length | int) -> type[Self]:
        return cls.having(
            **{name: array(lanes(), features) for name in ("pivots", "inverse_pivots", "penalties", "seen")},
            factor=array(array(lanes(), features), features),
            fits=array(array(lanes(), features), targets),
        )

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        reset(self.pivots, fresh, 0.0)
        reset(self.seen, fresh, 0.0)
        for row in self.factor:
            reset(row, fresh, 0.0)
        for fit in self.fits:
            reset(fit, fresh, 0.0)

    def is_empty(self) -> Mask:
        return self.pivots[0] <= 0.0

    def solve(self, example: Example) -> None:
        """Find p in L p = x: what is left of each feature, given those before it."""
        residuals = example.residuals
        for feature in range(1, len(residuals)):
            row, value = self.factor[feature], example.features[feature]
            residual = (
                where(self.seen[feature] > 0.0, value - row[0], 0.0) if is_present(value) else spread(0.0)
            )
            for earlier in range(1, feature):
                residual = residual - row[earlier] * residuals[earlier]
            residuals[feature] = residual

    def predict(self, example: Example, predictions: Array[Lanes]) -> None:
        self.solve(example)
        for target in range(len(predictions)):
            predictions[target] = self.fitted(target, example)

    def fitted(self, target: int, example: Example) -> Lanes:
        fit = self.fits[target]
        value = fit[0]
        for feature in range(1, len(fit)):
            value = value + fit[feature] * example.residuals[feature]
        return value

    def trust(self, example: Example) -> Lanes:
        """After `solve`: 1 for a row like those learned from, falling to 0 as it lies far outside them."""
        leverage = spread(0.0)
        for feature in range(1, len(self.factor)):
            leverage += example.residuals[feature] * example.residuals[feature] * self.inverse_pivots[feature]
        return where(
            self.is_empty() | ~(leverage < _NO_TRUST), 0.0, 1.0 / larger(leverage / _FULL_TRUST, 1.0)
        )

    def coefficients(self, coefficients: Array[Lanes]) -> None:
        """The first target's, on the raw features: solve L' b = fit."""
        for feature in range(len(coefficients) - 1, -1, -1):
            coefficient = self.fits[0][feature]
            for later in range(feature + 1, len(coefficients)):
                coefficient = coefficient - self.factor[later][feature] * coefficients[later]
            coefficients[feature] = coefficient

    def take_in(self, example: Example, taught: Mask) -> None:
        """Learn a row's features. Each of its targets must follow."""
        self.raise_penalties(example)
        example.residuals[0] = spread(1.0)
        for feature in range(1, len(self.factor)):
            row, value = self.factor[feature], example.features[feature]
            if is_present(value):
                # A feature that appears late counts as having had its first value all along.
                row[0] = where(taught & (self.seen[feature] == 0.0), value, row[0])
                self.seen[feature] = where(taught, 1.0, self.seen[feature])
            example.residuals[feature] = spread(value) if is_present(value) else row[0]
        self.add_row(example, where(taught, 1.0, 0.0))

    def fit(self, target: int, example: Example, values: Lanes) -> None:
        """After `take_in`: learn one target's values for that row."""
        self.rotate(self.fits[target], values, example, len(self.factor))

    def raise_penalties(self, example: Example) -> None:
        """Keep each penalty near its feature's scale. More penalty is a row with that feature alone."""
        is_empty = self.is_empty()
        for feature in range(1, len(self.factor)):
            wanted = example.penalties[feature]
            self.pivots[feature] = where(is_empty, wanted, self.pivots[feature])
            held = where(is_empty, wanted, self.penalties[feature])
            is_short = _SLACK * held < wanted
            self.penalties[feature] = where(is_short, wanted, held)
            if any_lane(is_short):
                for other in range(len(self.factor)):
                    example.residuals[other] = spread(1.0 if other == feature else 0.0)
                self.add_row(example, where(is_short, wanted - held, 0.0))
                for target in range(len(self.fits)):
                    self.fit(target, example, spread(0.0))

    def add_row(self, example: Example, weights: Lanes) -> None:
        """Add the row in `example.residuals` to the normal equations, with a weight for each lane."""
        for feature in range(len(self.factor)):
            residual = self.rotate(self.factor[feature], example.residuals[feature], example, feature)
            pivot = self.pivots[feature]
            raised = self.pivots[feature] = pivot + weights * (residual * residual)
            inverse = self.inverse_pivots[feature] = where(raised > 0.0, 1.0 / raised, 0.0)
            example.residuals[feature], example.gains[feature] = residual, weights * residual * inverse
            weights = where(raised > 0.0, weights * (pivot * inverse), weights)

    def rotate(self, row: Array[Lanes], values: Lanes, example: Example, features: int) -> Lanes:
        """Take from values what the first features explain of them, moving `row` towards what is left."""
        for earlier in range(features):
            values = values - row[earlier] * example.residuals[earlier]
            row[earlier] += example.gains[earlier] * values
        return values
