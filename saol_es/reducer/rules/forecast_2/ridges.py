"""Ridge regressions of the error on the features, one to a lane, solved from their moments now and then."""

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import Lanes, lane, larger, smaller, spread, where
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Array, number, outlined
from saol_es.reducer.portable import FLOOR, clip, flushed
from saol_es.reducer.rules.forecast_2.common import FAR, LONG, MEDIUM, SHORT, faded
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

# How many of the features each ridge takes, and its memory. The first takes none, and corrects nothing.
SIZES = (0.0, 2.0, 4.0, 9.0, 9.0, 13.0, 13.0, 13.0)
MEMORIES = (LONG, 32.0, LONG, 32.0, LONG, MEDIUM, 256.0, LONG)
_FADING = tuple(1.0 / memory for memory in MEMORIES)
_PER_TERM = tuple(1.0 / (size + 1.0) for size in SIZES)


@step
def bounded(coefficients: Lanes) -> Lanes:
    return flushed(clip(coefficients, -LARGEST_COEFFICIENT, LARGEST_COEFFICIENT))


@step
def _reciprocal(squares: Lanes, index: int) -> Lanes:
    """0 in the lanes that leave this feature out, or have never seen it move."""
    return where((packed(SIZES) > index) & (squares > LEAST_SQUARE), 1.0 / squares, 0.0)


class Ridges(Moments):
    unsolved_rounds = number()

    def confidence(self, features: Array[float]) -> Lanes:
        """From 1 down to 0, as the features are less like those that were learned from."""
        return 1.0 / (1.0 + 2.0 * self.unexplained * self.leverage(features))

    def learn(self, features: Array[float], error: float, emphasis: Lanes, age: float) -> Lanes:
        """Add a round, and return its weights: no round counts for more than FAR usual ones."""
        influence = self.leverage(features) + self.precisions[FEATURES] * (error * error)
        usual_rounds = influence * packed(_PER_TERM) * self.rounds
        weights = larger(emphasis * (FAR / larger(usual_rounds, FAR)), FLOOR)
        self.add(features, error, weights, emphasis, age)
        self.moments[ERROR_SQUARE] += weights * (error * error)
        self.unsolved_rounds += 1.0
        return weights

    def is_due(self) -> bool:
        """Solving is dear, so it waits for a sixty-fourth more evidence, or for 32 rounds."""
        return self.unsolved_rounds >= smaller(lane(self.rounds, 0) / MEDIUM, 32.0)

    @outlined
    def solve(self, factors: Factors) -> None:
        self.fade()
        errors = self.moments[ERROR_SQUARE]
        per_sample = 1.0 / self.samples
        penalty = 0.5 * per_sample
        for feature in range(FEATURES):
            # The penalty is half a sample that shows no effect. No feature counts as tiny beside the error.
            square = self.moments[row_start(feature) + feature]
            square = square + penalty * (square + errors * (1.0 / SHORT))
            self.precisions[feature] = _reciprocal(square, feature)
            pivot = square - self.eliminate(factors, feature)
            factors.inverse_pivots[feature] = _reciprocal(pivot, feature)
        explained = self.eliminate(factors, FEATURES)
        self.precisions[FEATURES] = _reciprocal(errors + penalty * errors, -1)
        left = larger(errors - explained, 0.0)
        self.unexplained = clip(left / errors, 0.0, 1.0)
        # By chance alone, each feature explains one sample's error. A fit must do better by two more.
        by_chance = clip((packed(SIZES) + 2.0) * left * per_sample / explained, 0.0, 1.0)
        self.substitute(factors.lower, 1.0 - by_chance * by_chance)

    def fade(self) -> None:
        kept = 1.0 / (1.0 + self.unsolved_rounds * packed(_FADING))
        for entry in range(len(self.moments)):
            self.moments[entry] = faded(self.moments[entry], kept)
        self.rounds, self.samples, self.unsolved_rounds = self.rounds * kept, self.samples * kept, 0.0

    def eliminate(self, factors: Factors, index: int) -> Lanes:
        """Work out one row of L, and return how much of its square the earlier features explain."""
        lower, scaled, explained = factors.lower, factors.scaled, spread(0.0)
        for column in range(index):
            entry = self.moments[row_start(index) + column]
            for earlier in range(column):
                entry = entry - scaled[earlier] * lower[row_start(column) + earlier]
            scaled[column] = entry
            ratio = lower[row_start(index) + column] = bounded(entry * factors.inverse_pivots[column])
            explained = explained + entry * ratio
        return explained

    def substitute(self, lower: Array[Lanes], trust: Lanes) -> None:
        """Solve L' b = the error's row of L, times the trust."""
        for feature in range(FEATURES - 1, -1, -1):
            solution = trust * lower[ERROR_ROW + feature]
            for later in range(feature + 1, FEATURES):
                solution = solution - lower[row_start(later) + feature] * self.coefficients[later]
            self.coefficients[feature] = bounded(solution)
