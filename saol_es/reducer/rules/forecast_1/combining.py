"""Stage 1: a convex mix of the experts, by coin betting over their average and MLpol on intervals."""

import math

from saol_es.reducer.compiler.lanes import (
    Lanes,
    Mask,
    any_lane,
    lane,
    lane_numbers,
    larger,
    spread,
    total,
    where,
)
from saol_es.reducer.compiler.structs import Array, Struct, array, lanes, number, part, per_column, present
from saol_es.reducer.portable import TINY, clip, flushed, gap
from saol_es.reducer.rules.forecast_1.betting import panel_of
from saol_es.reducer.rules.forecast_1.guard import Forecasts
from saol_es.reducer.rules.forecast_1.lineup import AVERAGE, CARRIED, COMBINERS, INHERITED
from saol_es.reducer.rules.forecast_shared.mlpol import Mlpols

# Opera's MLpol adds all of the largest squared regret to each expert's own; a part of it adapts sooner.
_CAUTION = 1 / 8
_LEAST_REGRET = math.sqrt(TINY)
# Misses that have shrunk this many times are in other units, not just in a calm season.
_COLLAPSE = 64.0
_LEAST_RATIO = math.ldexp(1.0, -100)


class Combination(Struct):
    """What stage 1 proposed. A carried forecast is an expert's, plus its miss in the newest known round."""

    # How far each lane's weights lead away from the average, and the forecast that results.
    leans = lanes()
    proposals = lanes()
    shares = lanes()
    mix = number()
    # Each expert's deviation in the newest round whose outcome was known.
    last_deviations = array(number(), per_column)


class _Betting(Struct):
    panel = part(panel_of(COMBINERS, left_out=CARRIED))


class Combiner(Mlpols, _Betting):
    widest_reach = number()

    def advance(self, round_number: int) -> None:
        fresh = self.panel.starting(round_number)
        if any_lane(fresh):
            self.panel.restart(fresh)
            kept = where(fresh, INHERITED, 1.0)
            self.discount(kept, kept)

    def follow_reach(self, reach: float) -> None:
        """Restate regrets that were summed in far larger units, or they would never move again."""
        if 0.0 < _COLLAPSE * reach < self.widest_reach:
            ratio = larger(reach / self.widest_reach, _LEAST_RATIO)
            kept = spread(ratio * ratio)
            self.discount(kept, kept * kept)
            self.widest_reach = reach
        self.widest_reach = larger(reach, self.widest_reach)

    def discount(self, of_regrets: Lanes, of_squares: Lanes) -> None:
        """An absent expert's sums shrink for ever, and must reach 0 before they are subnormal."""
        self.largest_square = flushed(self.largest_square * of_squares, TINY)
        for account in self.accounts:
            account.regrets = flushed(account.regrets * of_regrets, _LEAST_REGRET)
            account.squares = flushed(account.squares * of_squares, TINY)

    def floor(self) -> Lanes:
        return larger(_CAUTION * self.largest_square, TINY)

    def combine(self, forecasts: Forecasts, combination: Combination, round_number: int) -> None:
        is_carried, floor = lane_numbers() == CARRIED, self.floor()
        scores, weighted, summed_last = self.weigh(forecasts, combination, is_carried, spread(0.0), floor)
        under_equal_weights = where(is_carried, -summed_last / forecasts.count, 0.0)
        leans = combination.leans = where(scores > TINY, weighted / scores, under_equal_weights)
        combination.proposals = leans + where(
            is_carried, forecasts.average + self.last_miss, forecasts.average
        )
        shares = combination.shares = self.panel.shares(round_number)
        combination.mix = clip(forecasts.average + total(shares * leans), forecasts.lowest, forecasts.highest)

    def describe(self, forecasts: Forecasts, combination: Combination, weights: Array[float]) -> None:
        """Each expert's weight in the mix."""
        self.share_out(forecasts, combination.shares, spread(0.0), self.floor(), spread(TINY), weights)

    def learn(
        self, forecasts: Forecasts, combination: Combination, outcome: float, age: float, taught: Mask
    ) -> None:
        # The average's lane learns nothing, so it is free to find the slope at the mix.
        is_average, is_carried = lane_numbers() == AVERAGE, lane_numbers() == CARRIED
        points = where(is_average, combination.mix, combination.proposals)
        slopes = self.scoring.slopes(points, outcome)
        slope = lane(slopes, AVERAGE)
        regrets = -slope * gap(combination.proposals, combination.mix)
        self.panel.pay_out(regrets, abs(slope) * forecasts.miss(outcome), age, taught)

        slopes, leans, largest_square = (
            where(taught & ~is_average, slopes, 0.0),
            combination.leans,
            self.largest_square,
        )
        for column, deviation in present(forecasts.deviations):
            account = self.accounts[column]
            values = where(is_carried, deviation - combination.last_deviations[column], deviation)
            regrets = slopes * (leans - values)
            account.regrets += regrets
            account.squares += regrets * regrets
            largest_square = larger(regrets * regrets, largest_square)
        self.largest_square = largest_square
