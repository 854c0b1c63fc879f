"""What is remembered of one series: a few running means, and two numbers for each expert."""

from typing import Any

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import larger, smaller, sqrt
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, number, part, per_column, present
from saol_es.reducer.portable import NEGLIGIBLE, flushed, gap, is_present
from saol_es.reducer.rules.forecast_2.common import FAR, age_in_steps

# Two memories, in times of the series.
_LONG, _SHORT = 32.0, 8.0
# No feature of a correction, and no move from one proposal to another, is larger than this many scales.
REACH = 2.0
# A miss counts for at most this many scales, so that one wild outcome at most doubles a settled scale.
_LARGEST_MISS = 8.0


@step
def moved(mean: float, value: float, count: float) -> float:
    """A mean of `count` values, of which this is the newest."""
    return flushed(mean + (value - mean) / count)


class Standing(Struct):
    """How one expert has done on one series. Zeros say that nothing is known."""

    # Its mean squared error over the square of the series' scale, less 1.
    excess = number()
    # How much more often its departures have come true here than in the whole panel.
    credit = number()


class Series(Struct):
    """Zeros are a new series."""

    # Rounds that have been decided, and those of them that are still to be learned from.
    rounds = integer()
    awaited = integer()
    # The time of the last round, and the least rise from one round's time to the next.
    last_time = number()
    time_step = number()
    # The newest outcome and its time. Until there is one, the time is that of the first round.
    known_outcome = number()
    known_time = number()
    # The panel's count of newest outcomes when this one came.
    known_at = number()
    # Counts that fade: of times, and of outcomes under either memory. A time has one for each horizon.
    times = number()
    long_count = number()
    short_count = number()

    # About the root mean squared error of the experts' centre.
    scale = number()
    usual_spread = number()
    usual_size = number()
    # The mean error of the mix.
    long_bias = number()
    short_bias = number()
    standings = array(part(Standing), per_column)

    def note_round(self, time: float) -> None:
        if is_present(time):
            rise = flushed(time - self.last_time)
            if not self.rounds:
                self.known_time = time
            elif rise > 0.0:
                self.time_step = smaller(rise, self.time_step) if self.time_step else rise
            self.last_time = time
        self.rounds += 1
        self.awaited += 1

    def age(self, time: float) -> float:
        """How many steps a round lies past the newest outcome: its horizon, and 1 where nothing is late."""
        return age_in_steps(time - self.known_time, self.time_step, 0.5 if self.times else 1.5, self.awaited)

    def allowed(self, move: float) -> float:
        """The part of a move that may be made. What ordinary moves have taught says little of a far one."""
        return REACH * self.scale / abs(move) if abs(move) > REACH * self.scale > 0.0 else 1.0

    def note_outcome(self, time: float, outcome: float) -> bool:
        """Count an outcome, and return whether it is the newest."""
        is_newest = not (self.times and time <= self.known_time)
        if is_newest:
            self.known_outcome, self.known_time = flushed(outcome), time if is_present(time) else 0.0
            self.times = self.times * (1.0 - 1.0 / _LONG) + 1.0
            self.long_count *= 1.0 - 1.0 / _LONG
            self.short_count *= 1.0 - 1.0 / _SHORT
        self.long_count += 1.0
        self.short_count += 1.0
        return is_newest

    def learn_scale(self, lineup: Any, outcome: float) -> None:
        """One wild outcome moves the scale only so far, and a lasting change moves it again and again."""
        miss, usual = abs(gap(outcome, lineup.centre)), self.scale if self.scale else abs(lineup.centre)
        if usual > NEGLIGIBLE:
            miss = smaller(miss, _LARGEST_MISS * larger(usual, lineup.spread))
        # With a little of the spread, one lucky forecast does not make the scale 0.
        square, before = miss * miss + 0.125 * lineup.spread * lineup.spread, self.scale * self.scale
        self.scale = flushed(sqrt(before + (square - before) / self.long_count))
        self.usual_spread = moved(self.usual_spread, lineup.spread, self.long_count)
        self.usual_size = moved(self.usual_size, abs(lineup.centre), self.long_count)

    def learn_errors(self, lineup: Any, context: Array[float], outcome: float, mix_error: float) -> None:
        self.long_bias = moved(self.long_bias, mix_error, self.long_count)
        self.short_bias = moved(self.short_bias, mix_error, self.short_count)
        miss, per_scale, rate = gap(outcome, lineup.centre), 1.0 / self.scale, 1.0 / self.long_count
        for column, forecast in present(context):
            standing = self.standings[column]
            error = smaller(abs(miss - lineup.deviation(forecast)) * per_scale, FAR)
            standing.excess = flushed(standing.excess + (error * error - 1.0 - standing.excess) * rate)

    def tilt(self, column: int, times: float) -> float:
        """What an expert's weight is multiplied by: a likelihood of its errors here, with heavy tails."""
        errors = 1.0 + times * (1.0 + self.standings[column].excess)
        return 1.0 / (errors * sqrt(errors))
