"""Stage 1: a convex mix of the experts, by weights that all series share.

There are two sets, computed together in two lanes. The steady weights count all the regrets at one time as
one piece of evidence, and each series tilts them by its own errors. The quick weights count every outcome
and soon forget. A gate moves from the steady mix to the quick one while that does better, as after a change.
"""

import math

from saol_es.reducer.compiler.lanes import Lanes, lane, lane_numbers, larger, smaller, spread, sqrt, where
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, lanes, number, part, per_column
from saol_es.reducer.portable import flushed, is_present
from saol_es.reducer.rules.forecast_2.common import FAR, faded, gap
from saol_es.reducer.rules.panel.learning import MEMORY, Gate, Lesson
from saol_es.reducer.rules.panel.lineup import Lineup
from saol_es.reducer.rules.panel.series import Series, moved

_STEADY, _QUICK = 0, 1
_QUICK_MEMORY, _GATE_MEMORY = 2.0, 16.0
_RATE = 0.4
# Of the mean weight. From here an expert that has become the best soon comes back.
_LEAST_WEIGHT = 0.01


class Mixture(Struct):
    """What stage 1 proposed."""

    steady = number()
    quick = number()
    quick_share = number()
    mix = number()


class Account(Struct):
    weights = lanes(1.0)
    squares = lanes()
    # The sum of the steady mix's regrets at the newest time.
    newest_regrets = lanes()


class Mixer(Struct):
    accounts = array(part(Account), per_column)
    gate = part(Gate)
    time = integer()

    def weights(self, series: Series, column: int, times: float) -> Lanes:
        """The tilt is the likelihood of the expert's errors on the series, with heavy tails."""
        errors = 1.0 + times * (1.0 + series.standings[column].excess)
        tilt = 1.0 / (errors * sqrt(errors))
        return self.accounts[column].weights * where(lane_numbers() == _STEADY, tilt, 1.0)

    def leans(
        self, lineup: Lineup, series: Series, context: Array[float], times: float
    ) -> tuple[Lanes, Lanes]:
        """How far each mix lies from the centre, and the sum of its weights."""
        summed = weighted = spread(0.0)
        for column in range(len(context)):
            if is_present(context[column]):
                weights = self.weights(series, column, times)
                summed, weighted = summed + weights, weighted + weights * lineup.deviation(context[column])
        return flushed(weighted / summed), summed

    def mix(self, mixture: Mixture, lineup: Lineup, series: Series, context: Array[float]) -> None:
        mixes = lineup.centre + self.leans(lineup, series, context, series.times)[0]
        mixture.steady, mixture.quick = lane(mixes, _STEADY), lane(mixes, _QUICK)
        mixture.quick_share = self.gate.share()
        mixture.mix = mixture.steady + mixture.quick_share * gap(mixture.quick, mixture.steady)

    def learn(
        self, mixture: Mixture, lineup: Lineup, series: Series, context: Array[float], lesson: Lesson
    ) -> float:
        """Return the mix under today's weights, which is the one that they learn from.

        From the mix as it was issued, every series that waited would push them the same way, and too far.
        """
        self.gate.learn(lesson, mixture.steady, gap(mixture.quick, mixture.steady), lesson.kept(_GATE_MEMORY))
        leans = self.leans(lineup, series, context, series.times - 1.0)[0]
        pulls, is_steady = lesson.pull(lineup.centre + leans) * (1.0 / lesson.unit), lane_numbers() == _STEADY
        kept = where(is_steady, lesson.kept(MEMORY), lesson.kept(_QUICK_MEMORY))
        per_mean = self.advance(lesson.time)
        miss, per_scale = gap(lesson.outcome, lineup.centre), 1.0 / series.scale
        for column in range(len(context)):
            account, regrets = self.accounts[column], spread(0.0)
            if is_present(context[column]):
                deviation, standing = lineup.deviation(context[column]), series.standings[column]
                regrets = flushed(pulls * (deviation - leans))
                error = smaller(abs(flushed((miss - deviation) * per_scale)), FAR)
                standing.excess = moved(standing.excess, error * error - 1.0, series.long_count)
            squares, newest = regrets * regrets, where(is_steady, account.newest_regrets + regrets, 0.0)
            earlier = faded(account.squares, kept)
            growth = _RATE * regrets / sqrt(1.0 + earlier + squares + newest * newest)
            account.weights = larger(account.weights * per_mean * (1.0 + growth), _LEAST_WEIGHT)
            account.squares, account.newest_regrets = (
                earlier + where(is_steady, 0.0, squares),
                flushed(newest),
            )
        steady = lane(leans, _STEADY)
        return lineup.centre + steady + mixture.quick_share * (lane(leans, _QUICK) - steady)

    def advance(self, time: int) -> Lanes:
        """Close the sums of an earlier time, and return one over the mean weight."""
        summed = spread(0.0)
        for column in range(len(self.accounts)):
            account = self.accounts[column]
            summed = summed + account.weights
            if time != self.time:
                account.squares += account.newest_regrets * account.newest_regrets
                account.newest_regrets = spread(0.0)
        self.time = time
        return float(len(self.accounts)) / summed

    def describe(
        self,
        mixture: Mixture,
        lineup: Lineup,
        series: Series,
        context: Array[float],
        share: float,
        weights: Array[float],
    ) -> None:
        """Add this share of the mix. What clipping takes from an expert goes to those beside the centre."""
        summed, taken = self.leans(lineup, series, context, series.times)[1], 0.0
        below, above, to_below, to_above = 0, 0, math.inf, math.inf
        for column in range(len(context)):
            if is_present(context[column]):
                both, distance = (
                    self.weights(series, column, series.times) / summed,
                    gap(context[column], lineup.centre),
                )
                weight = lane(both, _STEADY) + mixture.quick_share * (
                    lane(both, _QUICK) - lane(both, _STEADY)
                )
                left = lineup.deviation(context[column]) / distance if distance else 1.0
                weights[column] += share * weight * left
                taken += share * weight * (1.0 - left)
                if 0.0 <= -distance < to_below:
                    below, to_below = column, -distance
                if 0.0 <= distance < to_above:
                    above, to_above = column, distance
        upper = to_below / (to_below + to_above) if to_below else 0.0
        weights[below] += taken * (1.0 - upper)
        weights[above] += taken * upper
