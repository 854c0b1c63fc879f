"""Stage 1: a convex mix of the experts, blended from their average and MLpol with seven memories."""

from typing import Any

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
from saol_es.reducer.portable import clip, flushed, is_present
from saol_es.reducer.rules.forecast_2.blend import Blend
from saol_es.reducer.rules.forecast_2.common import HEAD_START, LEAST_SUM, LONG, SHORT, faded, gap
from saol_es.reducer.rules.forecast_2.screen import Forecasts
from saol_es.reducer.rules.scoring import Scoring

MEMORIES = tuple(SHORT * 4**index for index in range(WIDTH - 1))
# The average needs no MLpol, so the first lane's runs over carried forecasts, for stage 2: each expert's
# forecast plus its miss in the newest round whose outcome is known.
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


class Account(Struct):
    """The fading sums of the regrets to one expert, and of their squares."""

    regrets = lanes()
    squares = lanes()

    def score(self, stake: Lanes, caution: Lanes) -> Lanes:
        """MLpol's weight, for an expert that began with a regret of `stake` in its favour."""
        return (larger(self.regrets, 0.0) + stake) / (self.squares + caution)


class Combiner(Struct):
    # The regret that the experts begin with between them, in usual regrets.
    shared_stake = SHORT

    blend = part(Blend)
    # These fade too: the sum of the rounds' mean squared regrets, their number, and the largest square.
    squares = lanes()
    rounds = lanes()
    largest_square = lanes()
    accounts = array(part(Account), per_column)
    # In the newest round whose outcome is known: the experts' deviations, and the outcome's.
    last_deviations = array(number(), per_column)
    last_miss = number()
    scoring = part(Scoring)

    def head_start(self, count: int) -> tuple[Lanes, Lanes]:
        """What each expert's sums begin with. Many experts share the same stake as a few."""
        squares = larger(HEAD_START * self.squares / larger(self.rounds, 1.0), LEAST_SUM)
        return sqrt(squares) * (self.shared_stake / count), squares + 0.5 * self.largest_square

    def combine(self, forecasts: Forecasts, combination: Combination) -> None:
        is_first, (stake, caution) = lane_numbers() == 0, self.head_start(forecasts.count)
        scores, weighted = spread(0.0), spread(0.0)
        for column in range(len(self.accounts)):
            deviation = forecasts.deviations[column]
            last = combination.last_deviations[column] = self.last_deviations[column]
            if is_present(deviation):
                score = self.accounts[column].score(stake, caution)
                scores = scores + score
                weighted = weighted + score * where(is_first, deviation - last, deviation)
        leans = gap(forecasts.average + weighted / scores, forecasts.average)
        combination.carried_lean = lane(leans, 0)
        combination.carried = (forecasts.average + self.last_miss) + combination.carried_lean
        leans = combination.leans = where(is_first, 0.0, leans)
        shares = combination.shares = self.blend.shares()
        mix = forecasts.average + flushed(total(shares * leans))
        combination.mix = clip(mix, forecasts.lowest, forecasts.highest)

    def describe(self, forecasts: Forecasts, combination: Combination, weights: Array[float]) -> None:
        """Write each expert's weight in the mix."""
        (stake, caution), scores = self.head_start(forecasts.count), spread(0.0)
        for column in range(len(self.accounts)):
            if is_present(forecasts.deviations[column]):
                scores = scores + self.accounts[column].score(stake, caution)
        for column in range(len(self.accounts)):
            if is_present(forecasts.deviations[column]):
                in_lanes = self.accounts[column].score(stake, caution) / scores
                in_lanes = where(lane_numbers() == 0, 1.0 / forecasts.count, in_lanes)
                weights[column] = total(combination.shares * in_lanes)

    def slopes(self, points: Lanes, outcome: float) -> Lanes:
        return where(gap(points, outcome) == 0.0, 0.0, self.scoring.slope(points, outcome))

    def blended(self, combination: Any) -> float:
        """The blend's own forecast."""
        return float(combination.mix)

    def learn(self, forecasts: Forecasts, combination: Combination, outcome: float, age: float) -> None:
        is_first, proposals = lane_numbers() == 0, forecasts.average + combination.leans
        mix = self.blended(combination)
        self.blend.learn(-self.slopes(spread(mix), outcome) * gap(proposals, mix), age)

        slopes = self.slopes(where(is_first, combination.carried, proposals), outcome)
        if forecasts.count == 1:  # The regret to a lone expert is nothing but rounding.
            slopes = spread(0.0)
        leans, kept = where(is_first, combination.carried_lean, combination.leans), packed(_KEPT)
        summed, greatest = spread(0.0), faded(self.largest_square, kept)
        for column in range(len(self.accounts)):
            account, deviation = self.accounts[column], forecasts.deviations[column]
            regrets = spread(0.0)
            if is_present(deviation):
                values = where(is_first, deviation - combination.last_deviations[column], deviation)
                regrets = slopes * (leans - values)
            squares = regrets * regrets
            account.regrets = faded(account.regrets, kept) + regrets
            account.squares = faded(account.squares, kept) + squares
            summed, greatest = summed + squares, larger(squares, greatest)
        self.squares = faded(self.squares, kept) + summed * (1.0 / forecasts.count)
        self.rounds, self.largest_square = self.rounds * kept + 1.0, greatest

    def remember(self, forecasts: Forecasts, outcome: float) -> None:
        """Keep the newest round's misses. An absent expert missed as the average did."""
        self.last_miss = gap(outcome, forecasts.average)
        for column in range(len(self.last_deviations)):
            deviation = forecasts.deviations[column]
            self.last_deviations[column] = where(is_present(deviation), deviation, 0.0)
