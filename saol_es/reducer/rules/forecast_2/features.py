"""What the past says about the error of stage 1's mix: the features of stage 2.

Every feature is in the outcome's units, so coefficients have none.
"""

from saol_es.reducer.compiler.lanes import Lanes, lane, larger
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, lanes, number, per_column
from saol_es.reducer.portable import NEGLIGIBLE, TINY, clip, flushed, gap
from saol_es.reducer.rules.forecast_2.combining import Combination
from saol_es.reducer.rules.forecast_2.common import FAR, MEDIUM, SHORT
from saol_es.reducer.rules.forecast_2.screen import Forecasts
from saol_es.reducer.rules.forecast_shared.moments import FEATURES

# The most telling come first, as the smaller ridges take only those.
(
    _NEWEST_OUTCOME,
    _CARRIED,
    _TREND,
    _QUICK_ERROR,
    TYPICAL_ERROR,
    _SLOW_ERROR,
    _QUICK_PULL,
    _DISTANCE,
    DISAGREEMENT,
    _MOVE,
    _CURVE,
    _LEAN,
    _TO_AVERAGE,
) = range(FEATURES)

# The lanes of `Recent.means`: the error quickly and slowly, its size, and the level quickly and slowly.
_RATES = (1 / SHORT, 1 / MEDIUM, 1 / MEDIUM, 1 / SHORT, 1 / MEDIUM, 0.0, 0.0, 0.0)
# An outcome moves the levels only as if it had been within this many typical errors of the mix.
_SPIKE = 2.0


class Recent(Struct):
    """An error is an outcome minus stage 1's mix."""

    means = lanes()
    count = integer()
    # How many rounds on end have had a miss far below the typical error.
    lull = integer()
    # Of the newest round whose outcome is known.
    outcome = number()
    change = number()
    # The lean is a quick regression of the error on the experts' deviations, with weights of any sign.
    lean_weights = array(number(), per_column)
    lean_power = number()

    def typical_error(self) -> float:
        return lane(self.means, 2)

    def write_lasting(self, forecasts: Forecasts, mix: float, features: Array[float]) -> None:
        """The features that do not depend on which rounds came just before."""
        features[TYPICAL_ERROR] = self.typical_error()
        features[_SLOW_ERROR] = lane(self.means, 1)
        features[DISAGREEMENT] = forecasts.spread
        features[_LEAN] = forecasts.lean(self.lean_weights)
        features[_TO_AVERAGE] = gap(forecasts.average, mix)

    def write_passing(
        self, combination: Combination, last_mix: float, age: float, features: Array[float]
    ) -> None:
        mix = combination.mix
        pulls = gap(self.means, mix)
        pull = lane(pulls, 4)
        features[_NEWEST_OUTCOME] = gap(self.outcome, mix)
        features[_CARRIED] = gap(combination.carried, mix)
        features[_QUICK_ERROR] = lane(self.means, 0)
        features[_TREND] = self.change / age
        features[_QUICK_PULL] = lane(pulls, 3)
        features[_MOVE] = gap(mix, last_mix)
        # These two let a ridge treat forecasts that are far above or below the usual level apart.
        features[_DISTANCE] = abs(pull)
        features[_CURVE] = flushed(pull * abs(pull) / (abs(pull) + FAR * self.typical_error() + NEGLIGIBLE))

    def seasonal(self, features: Array[float], mix: float) -> Lanes:
        """The features whose effect may depend on the hour, the day or the month."""
        return packed(
            (
                features[TYPICAL_ERROR],
                features[_NEWEST_OUTCOME],
                features[_QUICK_ERROR],
                features[_QUICK_PULL],
                gap(lane(self.means, 4), mix),
                features[_MOVE],
                features[_CARRIED],
                features[_TO_AVERAGE],
            )
        )

    def learn(self, forecasts: Forecasts, mix: float, outcome: float, is_newest: bool) -> None:
        self.lull = self.lull + 1 if FAR * forecasts.miss(outcome) < self.typical_error() else 0
        if self.lull >= SHORT:  # The means are out of date, as after a run of faulty outcomes.
            self.count = 0
        error, limit = gap(outcome, mix), _SPIKE * self.typical_error()
        level = mix + clip(error, -limit, limit) if self.count else outcome
        self.follow(forecasts, outcome, error, level, is_newest)

    def follow(
        self, forecasts: Forecasts, outcome: float, error: float, level: float, is_newest: bool
    ) -> None:
        """Move the running means towards a round's error and level."""
        if is_newest or not self.count:
            self.change = gap(outcome, self.outcome) if self.count else 0.0
            self.outcome = outcome
        self.count += 1
        news = packed((error, error, abs(error), level, level, 0.0, 0.0, 0.0))
        rates = larger(packed(_RATES), 1.0 / self.count)
        self.means = flushed(self.means + rates * (news - self.means))
        self.learn_lean(forecasts, error, lane(rates, 1))

    def learn_lean(self, forecasts: Forecasts, error: float, rate: float) -> None:
        """One step of normalised least mean squares."""
        squares, predicted = forecasts.squares, forecasts.lean(self.lean_weights)
        power = self.lean_power + rate * (squares + error * error - self.lean_power)
        self.lean_power = larger(power, TINY)
        step = flushed(error - predicted) / (SHORT * (self.lean_power + squares) + NEGLIGIBLE * NEGLIGIBLE)
        forecasts.teach_lean(self.lean_weights, 1.0 - 1.0 / MEDIUM, step)
