"""Corrections for the hour of the day, the day of the week and the month, learned by normalised steps."""

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import Lanes, lane, lane_numbers, larger, smaller, spread, total, where
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, lanes, number
from saol_es.reducer.portable import is_present
from saol_es.reducer.rules.forecast_2.common import LONG, MEDIUM, SHORT, faded
from saol_es.reducer.rules.forecast_2.ridges import bounded
from saol_es.reducer.rules.forecast_shared.moments import LEAST_SQUARE

# The last three candidates each add one cycle to their ridge.
CYCLES = ("month", "day of the week", "hour")
FIRST_SEASONAL = 5
_MONTHS, _DAYS, _HOURS = 12, 7, 24
_PHASES = _MONTHS + _DAYS + _HOURS
HOURS_A_WEEK = _DAYS * _HOURS

# In microseconds, as times are. A month has the mean length.
HOUR, DAY, MONTH = 3_600_000_000, 86_400_000_000, 2_629_746_000_000
# Months begin a week early, so that the first or last days of two never share one.
_MONTHS_LEAD = 7 * DAY


@step
def find_phases(time: float, round_number: int, phases: Array[int]) -> None:
    """A round's place in each cycle. With no time, it may be a month, a day or an hour long."""
    months = days = hours = round_number
    if is_present(time):
        moment = int(time)
        months, days, hours = (moment + _MONTHS_LEAD) // MONTH, moment // DAY, moment // HOUR
    phases[0] = months % _MONTHS
    phases[1] = days % _DAYS + _MONTHS
    phases[2] = hours % _HOURS + (_MONTHS + _DAYS)


@step
def _checked(phase: int) -> int:
    """A kernel never trusts an index that it has read from a state."""
    return phase if 0 <= phase < _PHASES else 0


@step
def hour_of_week(phases: Array[int]) -> int:
    """With no times, the cycles of 7 and 24 rounds likewise make one of 168."""
    hour = (phases[1] - _MONTHS) * _HOURS + phases[2] - (_MONTHS + _DAYS)
    return hour if 0 <= hour < HOURS_A_WEEK else 0


class Seasons(Struct):
    """Unlike elsewhere, coefficients and powers have a lane for each feature."""

    # The recent mean of each feature's square, plus a part of the error's.
    powers = lanes()
    coefficients = array(lanes(), _PHASES)
    visits = array(number(), _PHASES)
    rounds = integer()

    def predict(self, features: Lanes, phases: Array[int]) -> Lanes:
        """What each candidate adds to its ridge."""
        effects = spread(0.0)
        for cycle in range(len(CYCLES)):
            effect = total(self.coefficients[_checked(phases[cycle])] * features)
            effects = where(lane_numbers() == FIRST_SEASONAL + cycle, effect, effects)
        return effects

    def learn(self, features: Lanes, phases: Array[int], error: float, left: Lanes, weights: Lanes) -> None:
        """Fit what each candidate's ridge has `left` of the error."""
        self.rounds += 1
        rate = larger(1.0 / self.rounds, 1.0 / 256)
        self.powers = faded(self.powers, 1.0 - rate) + rate * (features * features + error * error / SHORT)
        direction = features / larger(self.powers, LEAST_SQUARE)
        caution = MEDIUM + 2.0 * total(direction * features)
        misses = weights * (left - self.predict(features, phases))
        for cycle in range(len(CYCLES)):
            phase = _checked(phases[cycle])
            visits = self.visits[phase] = smaller(self.visits[phase] + 1.0, LONG)
            step_size = lane(misses, FIRST_SEASONAL + cycle) / (visits + caution)
            self.coefficients[phase] = bounded(self.coefficients[phase] + step_size * direction)
