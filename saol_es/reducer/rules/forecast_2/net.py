"""The net: the outer rule, which is strongly adaptive whatever the forecaster inside it does.

Each expert, and their plain average, has eight bettors, with rates from 1/2 down. A bettor's wealth grows
as the paper's weights do, by `1 + rate * regret`, and never falls below 1, so it is ready for an interval
that starts in any round. The forecaster holds a large fixed stake, and bettors stake only their wealth above
a threshold. So the decision is exactly the forecaster's until an expert has beaten it for some time.

docs/guarantee.md has the proof, which rests on every number here.
"""

import math
from typing import Any

from saol_es.model.guarantee import RATES
from saol_es.reducer.arrays import count_present, fill, survey
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import (
    Lanes,
    lane,
    lane_numbers,
    larger,
    largest,
    smaller,
    spread,
    total,
    where,
)
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import (
    Array,
    Struct,
    array,
    integer,
    lanes,
    number,
    part,
    per_column,
    present,
)
from saol_es.reducer.portable import clip, flushed
from saol_es.reducer.rules.forecast_2.common import FAR
from saol_es.reducer.rules.scoring import Scoring
from saol_es.reducer.trace import Stage

THRESHOLD = 256.0
# The forecaster's stake grows by this much for each forecast that the net has seen.
_STAKE_PER_FORECAST = 4096.0
# An epoch ends when the outcomes that it has set aside add up to this many scales.
_PATIENCE = 16.0
# Regrets are differences of squares, so their floor is the square of the data's.
_LEAST_SIZE = math.ldexp(1.0, -400)


@step
def _stakes(wealth: Lanes) -> Lanes:
    return packed(RATES) * larger(wealth - THRESHOLD, 0.0)


class Wager(Struct):
    """The net's part in one decision."""

    forecast = number()
    average = number()
    decision = number()
    # The shares of the decision that went to the forecaster and to the plain average.
    forecasters_share = number()
    averages_share = number()
    # The net's `epoch` and `turnover` when it decided.
    epoch = integer()
    turnover = number()

    def stages(self) -> list[Stage]:
        """The net as the last stage of a trace, if any expert had a stake."""
        share, rest = self.forecasters_share, 1.0 - self.forecasters_share
        if not rest:
            return []
        backed = self.forecast + (self.decision - self.forecast) / rest
        return [[("forecaster", share, self.forecast), ("experts that have beaten it", rest, backed)]]


class Sums(Struct):
    """The cells of `model.guarantee.RivalSums`."""

    regret = number()
    squares = number()
    since = number()


class Totals(Struct):
    """The cells of `model.guarantee.NetSums`. Only the ceiling and the scale bear on decisions."""

    rounds = number()
    # More wealth than a bettor can have, under a convex loss and in exact arithmetic.
    ceiling = number()
    # An epoch has one scale, which no regret that it pays out on exceeds.
    scale = number()
    summed_scales = number()
    summed_sizes = number()
    average = part(Sums)
    experts = array(part(Sums), per_column)


@step
def _paid(wealth: Lanes, sums: Sums, regret: float, drift: float, scale: float, rounds: float) -> Lanes:
    """The wealth of one expert's bettors after a regret, in scales, which is also added to its sums."""
    gain = flushed(regret)
    size, rates = abs(gain), packed(RATES)
    sums.regret += scale * gain
    sums.squares += scale * (size * (size + 4.0 * drift))
    if not sums.since:
        sums.since = rounds
    return larger(wealth * (1.0 + rates * (gain - rates * (2.0 * size * drift))), 1.0)


class Net(Struct):
    averages_wealth = lanes(1.0)
    wealth = array(lanes(1.0), per_column)
    totals = part(Totals)
    scoring = part(Scoring)

    # The forecaster's stake.
    stake = number()
    # Whether any bettor has passed the threshold in this epoch. Until then, there is nothing to mix.
    has_bets = integer()
    epoch = integer()
    # The summed sizes of the epoch's outcomes: those that were paid out on, and those set aside.
    turnover = number()
    set_aside = number()
    # The largest exposure since the last round that was a power of two.
    recent_exposure = number()

    def advance(self, round_number: int, count: int) -> None:
        """Before a decision on `count` forecasts. Drop a scale that half of the history has not needed."""
        self.stake += _STAKE_PER_FORECAST * (count + 1)
        self.totals.rounds = round_number
        self.totals.ceiling += 1.125 * self.stake
        if round_number & (round_number - 1) == 0:
            if self.totals.scale > FAR * self.recent_exposure:
                self.restart(self.recent_exposure)
            self.recent_exposure = 0.0

    def restart(self, scale: float) -> None:
        self.epoch, self.has_bets = self.epoch + 1, False
        self.totals.scale, self.turnover, self.set_aside = scale, 0.0, 0.0
        self.totals.summed_scales += scale
        self.averages_wealth = spread(1.0)
        fill(self.wealth, spread(1.0))

    def decide(self, context: Array[float], wager: Wager) -> None:
        """Mix the wager's forecast and average with the experts' forecasts."""
        wager.epoch, wager.turnover = self.epoch, self.turnover
        wager.decision, wager.forecasters_share, wager.averages_share = wager.forecast, 1.0, 0.0
        if self.has_bets:
            self.mix(context, wager)

    def mix(self, context: Array[float], wager: Wager) -> None:
        averages_stakes = _stakes(self.averages_wealth)
        stakes, pulls = averages_stakes, averages_stakes * (wager.average - wager.forecast)
        for column, forecast in present(context):
            experts_stakes = _stakes(self.wealth[column])
            stakes = stakes + experts_stakes
            pulls = pulls + experts_stakes * flushed(forecast - wager.forecast)
        staked = total(stakes)
        if staked > 0.0:
            whole = self.stake + staked
            wager.forecasters_share, wager.averages_share = self.stake / whole, total(averages_stakes) / whole
            # Rounding must not carry a mix outside its parts, as a probability above 1.
            _, _, lowest, highest = survey(context)
            mix = wager.forecast + total(pulls) / whole
            wager.decision = clip(mix, smaller(lowest, wager.forecast), larger(highest, wager.forecast))

    def describe(self, context: Array[float], wager: Wager, kept: float, weights: Array[float]) -> None:
        """Straight after `decide`, add each present expert's own share to the `kept` part of its weight."""
        by_average = wager.averages_share / count_present(context)
        for column, _ in present(context):
            by_stake = total(_stakes(self.wealth[column])) * (wager.forecasters_share / self.stake)
            weights[column] = kept * weights[column] + (by_stake + by_average)

    def learn(self, context: Array[float], outcome: float, wager: Wager, regrets: Array[float]) -> None:
        """Pay out on an outcome, or set it aside. `regrets` is scratch space for each column and one more."""
        points = where(lane_numbers() == 1, wager.average, wager.forecast)
        points = where(lane_numbers() == 0, wager.decision, points)
        losses = self.scoring.value(points, outcome)
        own = lane(losses, 0)
        fill(regrets, 0.0)
        for column, forecast in present(context):
            regrets[column] = own - lane(self.scoring.value(spread(forecast), outcome), 0)
        regrets[len(context)] = own - lane(losses, 1)
        size = self.size_of(regrets, len(context), own - lane(losses, 2), wager)
        if size < _LEAST_SIZE:
            return
        # Wealth has moved on since the stakes were placed, by the outcomes that came while this one waited.
        is_of_epoch = wager.epoch == self.epoch
        waited = self.turnover - wager.turnover if is_of_epoch else 0.0
        exposure = size + 3.0 * waited
        self.recent_exposure = larger(exposure, self.recent_exposure)
        if is_of_epoch and exposure <= self.totals.scale:
            self.turnover += size
            self.totals.summed_sizes += size
            self.pay_out(context, regrets, flushed(waited / self.totals.scale))
        else:
            self.set_aside += self.counted(size)
            if self.set_aside > _PATIENCE * self.totals.scale:
                self.restart(self.set_aside * (2.0 / _PATIENCE))

    def size_of(self, regrets: Array[float], experts: int, forecasters_regret: float, wager: Any) -> float:
        """The size of an outcome, from the regrets to each expert and, last, to their average."""
        size = abs(forecasters_regret)
        for rival in range(experts + 1):
            size = larger(abs(regrets[rival]), size)
        return size

    def counted(self, size: float) -> float:
        """What an outcome that is set aside adds to the sum that ends the epoch."""
        return size

    def pay_out(self, context: Array[float], regrets: Array[float], drift: float) -> None:
        """Update every present bettor. `drift` is the turnover while the outcome waited, over the scale."""
        totals = self.totals
        scale, rounds, unit = totals.scale, totals.rounds, 1.0 / totals.scale
        richest = self.averages_wealth = _paid(
            self.averages_wealth, totals.average, regrets[len(context)] * unit, drift, scale, rounds
        )
        for column, _ in present(context):
            wealth = self.wealth[column] = _paid(
                self.wealth[column], totals.experts[column], regrets[column] * unit, drift, scale, rounds
            )
            richest = larger(wealth, richest)
        self.has_bets |= largest(richest) > THRESHOLD
        # Only rounding, or a loss that is not convex, can do this. The audit's bound holds all the same.
        if largest(richest) > totals.ceiling:
            self.restart(self.totals.scale)
