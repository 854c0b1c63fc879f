"""The evidence of eight ridge regressions of an error on the same features, which are solved now and then.

`learners.ridge` keeps its solution exact after every row, which costs several times as much.
"""

import math

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import Lanes, spread
from saol_es.reducer.compiler.structs import Array, Struct, array, lanes, number

FEATURES = 13
# Moments are the lower triangle of a matrix whose last row is the error's.
ERROR_ROW = FEATURES * (FEATURES + 1) // 2
ERROR_SQUARE = ERROR_ROW + FEATURES
# Limits that no real data comes near, and that keep every product finite and normal.
LEAST_SQUARE = math.ldexp(1.0, -500)
LARGEST_COEFFICIENT = math.ldexp(1.0, 64)


@step
def row_start(row: int) -> int:
    return row * (row + 1) >> 1


class Factors(Struct):
    """Room for the moments as L D L': the triangle L, the current row of L D, and the inverse of D."""

    lower = array(lanes(), ERROR_SQUARE + 1)
    scaled = array(lanes(), FEATURES + 1)
    inverse_pivots = array(lanes(), FEATURES)


class Fits(Struct):
    """What stage 2 proposed, and on what grounds."""

    fits = lanes()
    proposals = lanes()
    shares = lanes()
    seasonal_features = lanes()
    features = array(number(), FEATURES)


class Moments(Struct):
    moments = array(lanes(), ERROR_SQUARE + 1)
    rounds = lanes()
    # Rounds decided on the same outcomes have much the same errors, so each is only part of a sample.
    samples = lanes()
    # As of the last solve: the solution, the inverse of each penalised square, and the part left unexplained.
    coefficients = array(lanes(), FEATURES)
    precisions = array(lanes(), FEATURES + 1)
    unexplained = lanes()

    def leverage(self, features: Array[float]) -> Lanes:
        summed = spread(0.0)
        for feature in range(FEATURES):
            summed = summed + self.precisions[feature] * (features[feature] * features[feature])
        return summed

    def add(self, features: Array[float], error: float, weights: Lanes, emphasis: Lanes, age: float) -> None:
        """All of a round but the error's square, which each revision rounds in its own way."""
        for first in range(FEATURES):
            weighted = weights * features[first]
            self.moments[ERROR_ROW + first] += weighted * error
            for second in range(first + 1):
                self.moments[row_start(first) + second] += weighted * features[second]
        self.rounds += emphasis
        self.samples += 1.0 / age
