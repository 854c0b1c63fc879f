"""What the latest outcomes say about the next one: the features of stage 2.

Every feature is in the outcome's units, so coefficients have none, and stay right when units change.
"""

from saol_es.reducer.compiler.lanes import Lanes, lane, larger
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Array, Struct, integer, lanes, number, part
from saol_es.reducer.portable import NEGLIGIBLE, RecentMaximum, clip, flushed, gap
from saol_es.reducer.rules.forecast_1.combining import Combination
from saol_es.reducer.rules.forecast_1.guard import WILD, Forecasts
from saol_es.reducer.rules.forecast_1.lineup import CARRIED

TYPICAL_ERROR = 7

# The lanes of `Recent.averages`, and the number of rounds that each looks back over.
_ERROR, _SLOW_ERROR, _ERROR_SIZE, _QUICK_LEVEL, _LEVEL, _SLOW_LEVEL = range(6)
_RATES = (1 / 16, 1 / 64, 1 / 64, 1 / 8, 1 / 16, 1 / 128, 0.0, 0.0)
# An outcome moves the levels only as if it had been within this many typical errors of the mix.
_SPIKE = 2.0
# The signed square of a pull grows only linearly beyond this many typical errors.
_FAR = 16.0
# Longer than a night without sun, in hours.
_LONGEST_LULL = 32


class Recent(Struct):
    """An error is an outcome minus stage 1's mix."""

    averages = lanes()
    # The outcomes taken in since the last break.
    count = integer()
    # Of the newest round whose outcome is known.
    outcome = number()
    change = number()
    error = number()
    jumps = part(RecentMaximum)
    # How many rounds on end have had only values below half the typical error.
    lull = integer()

    def typical_error(self) -> float:
        return lane(self.averages, _ERROR_SIZE)

    def is_break(self, forecasts: Forecasts, outcome: float) -> bool:
        """Whether the series has leapt, or shrunk to nothing beside its errors, as in a change of units."""
        jump = larger(abs(outcome - self.outcome) if self.count else 0.0, forecasts.miss(outcome))
        usual_jump = self.jumps.value()
        self.jumps.include(jump)
        size = larger(abs(outcome), larger(-forecasts.lowest, forecasts.highest))
        self.lull = self.lull + 1 if 2.0 * size < self.typical_error() else 0
        return self.count > 0 and (jump > WILD * usual_jump or self.lull >= _LONGEST_LULL)

    def take_in(self, outcome: float, mix: float, is_newest: bool) -> None:
        error, limit = gap(outcome, mix), _SPIKE * self.typical_error()
        level = mix + clip(error, -limit, limit) if self.count else outcome
        if is_newest or not self.count:
            self.change = gap(outcome, self.outcome) if self.count else 0.0
            self.outcome, self.error = outcome, error
        self.count += 1
        news = packed((error, error, abs(error), level, level, level, 0.0, 0.0))
        rates = larger(packed(_RATES), 1.0 / self.count)
        self.averages = flushed((1.0 - rates) * self.averages + rates * news)

    def write_features(
        self, forecasts: Forecasts, combination: Combination, age: float, lean: float, features: Array[float]
    ) -> None:
        """The most telling come first, as the smaller ridges take only those."""
        mix, averages, typical_error = combination.mix, self.averages, self.typical_error()
        pulls = gap(averages, mix)
        pull = lane(pulls, _LEVEL)
        features[0] = gap(self.outcome, mix)
        features[1] = gap(lane(combination.proposals, CARRIED), mix)
        features[2] = self.change / age
        features[3] = lane(averages, _ERROR)
        features[4] = gap(forecasts.average, mix)
        # Three shapes of one pull let a ridge treat forecasts far above or below the recent level apart.
        features[5] = abs(pull)
        features[6] = pull * abs(pull) / larger(abs(pull) + _FAR * typical_error, NEGLIGIBLE)
        features[TYPICAL_ERROR] = typical_error
        features[8] = lane(pulls, _QUICK_LEVEL)
        features[9] = forecasts.spread
        features[10] = lean
        features[11] = lane(averages, _SLOW_ERROR)
        features[12] = pull

    def seasonal_features(self, forecasts: Forecasts, mix: float, last_average: float) -> Lanes:
        """Those whose effect may depend on the hour or the day."""
        pulls, limit = gap(self.averages, mix), WILD * self.jumps.value()
        return packed(
            (
                self.typical_error(),
                gap(self.outcome, mix),
                self.error,
                lane(self.averages, _ERROR),
                lane(pulls, _QUICK_LEVEL),
                lane(pulls, _SLOW_LEVEL),
                clip(gap(forecasts.average, last_average), -limit, limit),
                gap(forecasts.average, mix),
            )
        )
