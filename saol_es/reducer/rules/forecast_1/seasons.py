"""Corrections that depend on a round's place in a cycle of the calendar, learned by normalised LMS."""

from saol_es.reducer.compiler.lanes import (
    WIDTH,
    Lanes,
    lane,
    lane_numbers,
    larger,
    smaller,
    spread,
    total,
    where,
)
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Shape, Struct, array, lanes, least
from saol_es.reducer.rules.forecast_1.lineup import DAYS_OF_WEEK, HOURS_OF_DAY, HOURS_OF_WEEK
from saol_es.reducer.rules.forecast_1.ridges import bounded, rescaled
from saol_es.reducer.rules.forecast_shared.moments import LEAST_SQUARE

# Each cycle's candidate, its period, and where its phases start among the coefficients.
_CYCLES = ((DAYS_OF_WEEK, 7, 0), (HOURS_OF_DAY, 24, 7), (HOURS_OF_WEEK, 168, 7 + 24))
_FREQUENCIES = tuple(
    {entrant: 1 / period for entrant, period, _ in _CYCLES}.get(entrant, 0.0) for entrant in range(WIDTH)
)
# The longest cycle is left out until round 2 ** 8, so that short streams have a small state.
_LONG_LEVEL = 8

_POWER_RATE = 1 / 256
# A feature's steps are sized as if it were at least this part of the error in mean square.
_LEAST_POWER = 1 / 16
# Steps start as if each phase had been seen this often, and stop shrinking after this many visits.
_FIRST_VISITS, _MOST_VISITS = 16.0, 4096.0


def _phases(shape: Shape) -> int:
    return 7 + 24 + 168 * least(shape.levels // (_LONG_LEVEL + 1), 1)


class Seasons(Struct):
    """Unlike elsewhere, coefficients and powers have a lane for each feature."""

    powers = lanes()
    # The same in every lane.
    error_power = lanes()
    coefficients = array(lanes(), _phases)

    def predict(self, features: Lanes, round_number: int) -> Lanes:
        """What each of stage 2's candidates adds to its ridge."""
        effects = spread(0.0)
        for entrant, period, first in _CYCLES:
            if period < 168 or round_number >> _LONG_LEVEL:
                effect = total(self.coefficients[first + round_number % period] * features)
                effects = where(lane_numbers() == entrant, effect, effects)
        return effects

    def learn(
        self, features: Lanes, error: float, left: Lanes, weights: Lanes, round_number: int, rounds: int
    ) -> None:
        """Fit what each candidate's ridge `left` of the error, as the last of so many `rounds`."""
        rate = larger(1.0 / rounds, _POWER_RATE)
        self.powers = rescaled(self.powers + rate * (features * features - self.powers), 1.0)
        self.error_power = rescaled(self.error_power + rate * (error * error - self.error_power), 1.0)
        direction = features / larger(self.powers + _LEAST_POWER * self.error_power, LEAST_SQUARE)
        visits = smaller(rounds * packed(_FREQUENCIES), _MOST_VISITS) + _FIRST_VISITS
        steps = (
            weights
            * (left - self.predict(features, round_number))
            / (visits + 2.0 * total(direction * features))
        )
        for entrant, period, first in _CYCLES:
            if period < 168 or round_number >> _LONG_LEVEL:
                phase = first + round_number % period
                self.coefficients[phase] = bounded(
                    self.coefficients[phase] + lane(steps, entrant) * direction
                )

    def rescale(self, factor: float) -> None:
        self.powers, self.error_power = rescaled(self.powers, factor), rescaled(self.error_power, factor)
