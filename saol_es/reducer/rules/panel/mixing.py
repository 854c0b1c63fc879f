"""Stage 1: a convex mix of the experts, by two sets of weights that all series share.

The steady weights count all the regrets at one time as one piece of evidence, and each series tilts them by
its own errors. The quick weights count every outcome, and soon forget. A gate moves from the steady mix
to the quick one while that does better, as after a change.
"""

import math

from saol_es.reducer.compiler.lanes import larger, sqrt
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, number, part, per_column, present
from saol_es.reducer.portable import clip, flushed, gap
from saol_es.reducer.rules.forecast_2.common import faded
from saol_es.reducer.rules.panel.learning import MEMORY, Gate, Lesson
from saol_es.reducer.rules.panel.lineup import Lineup
from saol_es.reducer.rules.panel.series import Series

# In times.
_QUICK_MEMORY, _GATE_MEMORY = 2.0, 16.0
_RATE = 0.4
# Weights start at 1. From here an expert that has become the best soon comes back.
_LEAST_WEIGHT = 0.01


class Mixture(Struct):
    """What stage 1 proposed."""

    steady = number()
    quick = number()
    quick_share = number()

    def mix(self) -> float:
        return self.blend(self.steady, self.quick)

    def blend(self, steady: float, quick: float) -> float:
        return steady + self.quick_share * (quick - steady)


class Account(Struct):
    """One expert's two weights, and the sums of squared regrets that slow them."""

    steady = number(1.0)
    quick = number(1.0)
    steady_squares = number()
    quick_squares = number()
    # The steady mix's summed regret at the newest time, which is squared as a whole.
    newest = number()

    def learn(self, steady_regret: float, quick_regret: float, steady_kept: float, quick_kept: float) -> None:
        """The paper's step, w *= 1 + rate * regret."""
        newest = self.newest = flushed(self.newest + steady_regret)
        self.steady_squares = faded(self.steady_squares, steady_kept)
        self.quick_squares = faded(self.quick_squares, quick_kept) + quick_regret * quick_regret
        steady_squares = self.steady_squares + steady_regret * steady_regret + newest * newest
        steady_step = _RATE * steady_regret / sqrt(1.0 + steady_squares)
        quick_step = _RATE * quick_regret / sqrt(1.0 + self.quick_squares)
        self.steady = larger(self.steady * (1.0 + steady_step), _LEAST_WEIGHT)
        self.quick = larger(self.quick * (1.0 + quick_step), _LEAST_WEIGHT)


class Mixer(Struct):
    gate = part(Gate)
    time = integer()
    accounts = array(part(Account), per_column)

    def mixes(
        self, lineup: Lineup, series: Series, context: Array[float], times: float
    ) -> tuple[float, float, float, float]:
        """How far the steady and the quick mix lie from the centre, and the sums of their weights."""
        steady = quick = steady_sum = quick_sum = 0.0
        for column, forecast in present(context):
            account, deviation = self.accounts[column], lineup.deviation(forecast)
            tilted = account.steady * series.tilt(column, times)
            steady, steady_sum = steady + tilted * deviation, steady_sum + tilted
            quick, quick_sum = quick + account.quick * deviation, quick_sum + account.quick
        return flushed(steady / steady_sum), flushed(quick / quick_sum), steady_sum, quick_sum

    def mix(
        self,
        mixture: Mixture,
        lineup: Lineup,
        series: Series,
        context: Array[float],
        lowest: float,
        highest: float,
    ) -> None:
        """Rounding must not carry a mix outside the forecasts, as a probability above 1."""
        steady, quick, _, _ = self.mixes(lineup, series, context, series.times)
        mixture.steady = clip(lineup.centre + steady, lowest, highest)
        mixture.quick = clip(lineup.centre + quick, lowest, highest)
        mixture.quick_share = series.allowed(quick - steady) * self.gate.share()

    def learn(
        self, mixture: Mixture, lineup: Lineup, series: Series, context: Array[float], lesson: Lesson
    ) -> float:
        """Return the mix under today's weights, which is the one that they learn from.

        From the mix as it was issued, every series that waited would push them the same way, and too far.
        """
        move = gap(mixture.quick, mixture.steady)
        self.gate.learn(lesson, mixture.steady, series.allowed(move) * move, lesson.kept(_GATE_MEMORY))
        if self.time != lesson.time:
            self.close_time(lesson.time)
        steady, quick, _, quick_before = self.mixes(lineup, series, context, series.times - 1.0)
        steady_pull = lesson.pull(lineup.centre + steady) / lesson.unit
        quick_pull = lesson.pull(lineup.centre + quick) / lesson.unit
        steady_kept, quick_kept = lesson.kept(MEMORY), lesson.kept(_QUICK_MEMORY)
        steady_before = steady_after = quick_after = 0.0
        for column, forecast in present(context):
            account, deviation = self.accounts[column], lineup.deviation(forecast)
            steady_before += account.steady
            steady_regret = flushed(steady_pull * (deviation - steady))
            account.learn(steady_regret, flushed(quick_pull * (deviation - quick)), steady_kept, quick_kept)
            steady_after, quick_after = steady_after + account.steady, quick_after + account.quick
        self.rescale(context, steady_before / steady_after, quick_before / quick_after)
        return lineup.centre + mixture.blend(steady, quick)

    def close_time(self, next_time: int) -> None:
        self.time = next_time
        for account in self.accounts:
            account.steady_squares += account.newest * account.newest
            account.newest = 0.0

    def rescale(self, context: Array[float], steady: float, quick: float) -> None:
        """Those that were present keep their summed weight, so an absent expert neither gains nor loses."""
        for column, _ in present(context):
            self.accounts[column].steady *= steady
            self.accounts[column].quick *= quick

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
        _, _, steady_sum, quick_sum = self.mixes(lineup, series, context, series.times)
        taken, below, above, to_below, to_above = 0.0, 0, 0, math.inf, math.inf
        for column, forecast in present(context):
            account, distance = self.accounts[column], gap(forecast, lineup.centre)
            tilted = account.steady * series.tilt(column, series.times)
            weight = share * mixture.blend(tilted / steady_sum, account.quick / quick_sum)
            left = lineup.deviation(forecast) / distance if distance else 1.0
            weights[column] += weight * left
            taken += weight * (1.0 - left)
            if 0.0 <= -distance < to_below:
                below, to_below = column, -distance
            if 0.0 <= distance < to_above:
                above, to_above = column, distance
        upper = to_below / (to_below + to_above) if to_below else 0.0
        weights[below] += taken * (1.0 - upper)
        weights[above] += taken * upper
