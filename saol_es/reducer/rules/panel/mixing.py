"""Stage 1: a convex mix of the experts, by weights that all series share.

There are two sets, computed together in two lanes. The steady weights count all the regrets at one time as
one piece of evidence, and each series tilts them by its own errors. The quick weights count every outcome
and soon forget. A gate moves from the steady mix to the quick one while that does better, as after a change.
"""

import math

from saol_es.reducer.compiler.lanes import Lanes, lane, lane_numbers, larger, spread, sqrt, where
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, lanes, number, part, per_column
from saol_es.reducer.portable import flushed, is_present
from saol_es.reducer.rules.forecast_2.common import faded, gap
from saol_es.reducer.rules.panel.learning import MEMORY, Gate, Lesson
from saol_es.reducer.rules.panel.lineup import Lineup
from saol_es.reducer.rules.panel.series import Series

_STEADY, _QUICK = 0, 1
_QUICK_MEMORY, _GATE_MEMORY = 2.0, 16.0
_RATE = 0.4
# Weights start at 1. From here an expert that has become the best soon comes back.
_LEAST_WEIGHT = 0.01


class Mixture(Struct):
    """What stage 1 proposed."""

    steady = number()
    quick = number()
    quick_share = number()
    mix = number()

    def blend(self, values: Lanes) -> float:
        return lane(values, _STEADY) + self.quick_share * (lane(values, _QUICK) - lane(values, _STEADY))


class Account(Struct):
    weights = lanes(1.0)
    squares = lanes()
    # The sum of the steady mix's regrets at the newest time.
    newest_regrets = lanes()

    def learn(self, regrets: Lanes, kept: Lanes) -> Lanes:
        """The paper's step, w *= 1 + rate * regret, at a rate that falls as the squares add up."""
        is_steady, squares, earlier = lane_numbers() == _STEADY, regrets * regrets, faded(self.squares, kept)
        newest = self.newest_regrets = where(is_steady, flushed(self.newest_regrets + regrets), 0.0)
        self.squares = earlier + where(is_steady, 0.0, squares)
        rates = _RATE / sqrt(1.0 + earlier + squares + newest * newest)
        self.weights = larger(self.weights * (1.0 + rates * regrets), _LEAST_WEIGHT)
        return self.weights

    def close_time(self) -> None:
        self.squares += self.newest_regrets * self.newest_regrets
        self.newest_regrets = spread(0.0)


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
        mixture.mix = mixture.blend(mixes)

    def learn(
        self, mixture: Mixture, lineup: Lineup, series: Series, context: Array[float], lesson: Lesson
    ) -> float:
        """Return the mix under today's weights, which is the one that they learn from.

        From the mix as it was issued, every series that waited would push them the same way, and too far.
        """
        self.gate.learn(lesson, mixture.steady, gap(mixture.quick, mixture.steady), lesson.kept(_GATE_MEMORY))
        leans = self.leans(lineup, series, context, series.times - 1.0)[0]
        if self.time != lesson.time:
            self.time = lesson.time
            for column in range(len(context)):
                self.accounts[column].close_time()
        pulls = lesson.pull(lineup.centre + leans) * (1.0 / lesson.unit)
        kept = where(lane_numbers() == _STEADY, lesson.kept(MEMORY), lesson.kept(_QUICK_MEMORY))
        miss, before, after = gap(lesson.outcome, lineup.centre), spread(0.0), spread(0.0)
        for column in range(len(context)):
            if is_present(context[column]):
                account, deviation = self.accounts[column], lineup.deviation(context[column])
                before = before + account.weights
                after = after + account.learn(flushed(pulls * (deviation - leans)), kept)
                series.learn_error(column, miss - deviation)
        # Those that were present keep their summed weight, so an absent expert neither gains nor loses.
        scaling = before / after
        for column in range(len(context)):
            if is_present(context[column]):
                self.accounts[column].weights *= scaling
        return lineup.centre + mixture.blend(leans)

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
                weight = mixture.blend(self.weights(series, column, series.times) / summed)
                distance = gap(context[column], lineup.centre)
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
