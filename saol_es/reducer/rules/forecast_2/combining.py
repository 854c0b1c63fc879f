"""Stage 1: a convex mix of the experts, blended from their average and MLpol with seven memories."""

import math

from saol_es.reducer.compiler.lanes import (
    WIDTH,
    Lanes,
    lane,
    lane_numbers,
    larger,
    spread,
    sqrt,
    total,
    where,
)
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Array, Struct, array, lanes, number, part, per_column
from saol_es.reducer.portable import TINY, clip, flushed, gap, is_present
from saol_es.reducer.rules.forecast_2.blend import Blend
from saol_es.reducer.rules.forecast_2.common import HEAD_START, LONG, SHORT, faded
from saol_es.reducer.rules.forecast_2.screen import Forecasts
from saol_es.reducer.rules.forecast_shared.mlpol import Mlpols

MEMORIES = tuple(SHORT * 4**index for index in range(WIDTH - 1))
# The average needs no MLpol, so the first lane's runs over carried forecasts, for stage 2.
_KEPT = tuple(1.0 - 1.0 / memory for memory in (LONG, *MEMORIES))


class Combination(Struct):
    """What stage 1 proposed."""

    # How far each candidate's forecast lies from the average.
    leans = lanes()
    shares = lanes()
    mix = number()
    carried_lean = number()
    carried = number()
    last_deviations = array(number(), per_column)


class _Blending(Struct):
    blend = part(Blend)
    # The sum of the rounds' mean squared regrets, and their number. Every sum in stage 1 fades.
    squares = lanes()
    rounds = lanes()


class Combiner(Mlpols, _Blending):
    # The regret that the experts begin with between them, in usual regrets.
    shared_stake = SHORT

    def head_start(self, count: int) -> tuple[Lanes, Lanes]:
        """What each expert's sums begin with. Many experts share the same stake as a few."""
        squares = larger(HEAD_START * self.squares / larger(self.rounds, 1.0), TINY)
        return sqrt(squares) * (self.shared_stake / count), squares + 0.5 * self.largest_square

    def combine(
        self, forecasts: Forecasts, combination: Combination, typical_error: float, age: float
    ) -> None:
        """Only revision 3 goes by the typical error and the age."""
        is_first, (stake, caution) = lane_numbers() == 0, self.head_start(forecasts.count)
        scores, weighted, _ = self.weigh(forecasts, combination, is_first, stake, caution)
        leans = gap(forecasts.average + weighted / scores, forecasts.average)
        combination.carried_lean = lane(leans, 0)
        combination.carried = (forecasts.average + self.last_miss) + combination.carried_lean
        leans = combination.leans = where(is_first, 0.0, leans)
        shares = combination.shares = self.blend.shares()
        mix = forecasts.average + flushed(total(shares * leans))
        combination.mix = clip(mix, forecasts.lowest, forecasts.highest)

    def describe(self, forecasts: Forecasts, combination: Combination, weights: Array[float]) -> None:
        """Write each expert's weight in the mix."""
        stake, caution = self.head_start(forecasts.count)
        least = where(lane_numbers() == 0, math.inf, -math.inf)  # The first candidate is the average.
        self.share_out(forecasts, combination.shares, stake, caution, least, weights)

    def learn(self, forecasts: Forecasts, combination: Combination, outcome: float, age: float) -> None:
        self.learn_weights(forecasts, combination, combination.mix, outcome, age)

    def learn_weights(
        self, forecasts: Forecasts, combination: Combination, mix: float, outcome: float, age: float
    ) -> None:
        """`mix` is the blend's own forecast."""
        is_first, proposals = lane_numbers() == 0, forecasts.average + combination.leans
        self.blend.learn(-self.scoring.slopes(spread(mix), outcome) * gap(proposals, mix), age)

        slopes = self.scoring.slopes(where(is_first, combination.carried, proposals), outcome)
        if forecasts.count == 1:  # The regret to a lone expert is nothing but rounding.
            slopes = spread(0.0)
        leans, kept = where(is_first, combination.carried_lean, combination.leans), packed(_KEPT)
        summed, greatest = spread(0.0), faded(self.largest_square, kept)
        for account, deviation, last in zip(self.accounts, forecasts.deviations, combination.last_deviations):
            regrets = spread(0.0)
            if is_present(deviation):
                values = where(is_first, deviation - last, deviation)
                regrets = slopes * (leans - values)
            squares = regrets * regrets
            account.regrets = faded(account.regrets, kept) + regrets
            account.squares = faded(account.squares, kept) + squares
            summed, greatest = summed + squares, larger(squares, greatest)
        self.squares = faded(self.squares, kept) + summed * (1.0 / forecasts.count)
        self.rounds, self.largest_square = self.rounds * kept + 1.0, greatest
