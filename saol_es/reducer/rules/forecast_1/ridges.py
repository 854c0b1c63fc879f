"""Eight ridge regressions of the error on the same features, solved from their moments now and then."""

import math

from saol_es.reducer.arrays import weighted_sum
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import Lanes, Mask, lane, larger, spread, sqrt, where
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Array, number
from saol_es.reducer.portable import clip, flushed
from saol_es.reducer.rules.forecast_1.lineup import CORRECTORS, HOURS_OF_WEEK
from saol_es.reducer.rules.forecast_shared.moments import (
    ERROR_ROW,
    ERROR_SQUARE,
    FEATURES,
    LARGEST_COEFFICIENT,
    LEAST_SQUARE,
    Factors,
    Moments,
    row_start,
)

_SIZES = tuple(float(entrant.features) for entrant in CORRECTORS)
_PER_TERM = tuple(1 / (entrant.features + 1) for entrant in CORRECTORS)
_PENALTIES = tuple(entrant.penalty for entrant in CORRECTORS)
_WARINESS = tuple(entrant.wariness for entrant in CORRECTORS)
_TOLERANCES = tuple(entrant.tolerance for entrant in CORRECTORS)
_DOUBTS = tuple(entrant.doubt for entrant in CORRECTORS)

# A feature is penalised as if it were at least this part of the error in mean square.
_LEAST_PENALISED = 1 / 4
# Even the strangest round counts for something, or a lasting change could never become typical.
LEAST_WEIGHT = 1 / 256
# Solve again when the rounds since the last solve make up this part of the evidence, or are this many.
_NEWS, _PATIENCE = 1 / 64, 16
_LARGEST_SQUARE = math.ldexp(1.0, 500)


@step
def rescaled(squares: Lanes, factor: Lanes | float) -> Lanes:
    return flushed(clip(squares * factor, -_LARGEST_SQUARE, _LARGEST_SQUARE), LEAST_SQUARE)


@step
def bounded(coefficients: Lanes) -> Lanes:
    return clip(coefficients, -LARGEST_COEFFICIENT, LARGEST_COEFFICIENT)


class Ridges(Moments):
    # Reaches 1 when a solve is due.
    staleness = number()

    def error_size(self) -> float:
        """The root mean square of the errors learned from."""
        squares, rounds = lane(self.moments[ERROR_SQUARE], HOURS_OF_WEEK), lane(self.rounds, HOURS_OF_WEEK)
        return sqrt(squares / larger(rounds, LEAST_WEIGHT))

    def predict(self, features: Array[float]) -> Lanes:
        """The corrections, shrunk by the features' leverage."""
        fit = weighted_sum(self.coefficients, features)
        return fit / (1.0 + packed(_WARINESS) * self.unexplained * self.leverage(features))

    def learn(self, features: Array[float], error: float, emphasis: Lanes, age: float) -> Lanes:
        """Add a round, and return its weights, which are below 1 where it would have undue influence."""
        influence = (self.leverage(features) + self.precisions[FEATURES] * (error * error)) * packed(
            _PER_TERM
        )
        tolerances = packed(_TOLERANCES)
        weights = emphasis * larger(tolerances / larger(influence * self.rounds, tolerances), LEAST_WEIGHT)
        self.add(features, error, weights, emphasis, age)
        self.moments[ERROR_SQUARE] += weights * error * error
        news = larger(lane(influence, HOURS_OF_WEEK), 1.0 / lane(self.rounds, HOURS_OF_WEEK))
        self.staleness += larger(news * (1.0 / _NEWS), 1.0 / _PATIENCE)
        return weights

    def discount(self, kept: Lanes) -> None:
        """Keep only a part of the evidence."""
        for entry in range(len(self.moments)):
            self.moments[entry] = rescaled(self.moments[entry], kept)
        self.rounds, self.samples = rescaled(self.rounds, kept), rescaled(self.samples, kept)

    def rescale(self, factor: float) -> None:
        """Restate the evidence in other units. The factor is for squares."""
        for entry in range(len(self.moments)):
            self.moments[entry] = rescaled(self.moments[entry], factor)
        for index in range(FEATURES + 1):
            self.precisions[index] = rescaled(self.precisions[index], 1.0 / factor)

    def solve(self, factors: Factors) -> None:
        self.staleness = 0.0
        penalties = packed(_PENALTIES) / larger(self.samples, LEAST_WEIGHT)
        least = _LEAST_PENALISED * self.moments[ERROR_SQUARE]
        diagonal = pivot = spread(0.0)
        for index in range(FEATURES + 1):
            is_used = packed(_SIZES) > (index if index < FEATURES else -1)
            square = self.moments[row_start(index) + index]
            diagonal = square + penalties * (square + least)
            self.precisions[index] = where(is_used & (diagonal > LEAST_SQUARE), 1.0 / diagonal, 0.0)
            pivot = self.eliminate(factors, index, diagonal, is_used)
        self.unexplained = clip(pivot * self.precisions[FEATURES], 0.0, 1.0)
        self.substitute(factors.lower)
        self.shrink(larger(diagonal - pivot, 0.0))

    def eliminate(self, factors: Factors, column: int, diagonal: Lanes, is_used: Mask) -> Lanes:
        """Work out one column of L, which is 0 for a feature that is left out, and return its pivot.

        The pivots, which make up D, are kept on the diagonal of L.
        """
        lower, scaled, pivot = factors.lower, factors.scaled, diagonal
        for earlier in range(column):
            scaled[earlier] = lower[row_start(column) + earlier] * lower[row_start(earlier) + earlier]
            pivot = pivot - scaled[earlier] * lower[row_start(column) + earlier]
        lower[row_start(column) + column] = pivot
        inverse = where(is_used & (pivot > LEAST_SQUARE), 1.0 / pivot, 0.0)
        for row in range(column + 1, FEATURES + 1):
            entry = self.moments[row_start(row) + column]
            for earlier in range(column):
                entry = entry - scaled[earlier] * lower[row_start(row) + earlier]
            lower[row_start(row) + column] = entry * inverse
        return pivot

    def substitute(self, lower: Array[Lanes]) -> None:
        """Solve L' b = the error's row of L."""
        for feature in range(FEATURES - 1, -1, -1):
            coefficient = lower[ERROR_ROW + feature]
            for later in range(FEATURES - 1, feature, -1):
                coefficient = coefficient - lower[row_start(later) + feature] * self.coefficients[later]
            self.coefficients[feature] = bounded(coefficient)

    def shrink(self, explained: Lanes) -> None:
        """Shrink in the manner of James and Stein: by chance, each feature explains a sample's worth."""
        by_chance = larger(self.moments[ERROR_SQUARE] - explained, 0.0) * packed(_SIZES)
        trust = clip(1.0 - packed(_DOUBTS) * by_chance / (explained * self.samples), 0.0, 1.0)
        for feature in range(FEATURES):
            self.coefficients[feature] *= trust
