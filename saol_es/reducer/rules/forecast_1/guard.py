"""Keeping wild forecasts out of decisions, and wild outcomes out of what is learned."""

import math

from saol_es.model.events import ABSENT
from saol_es.reducer.arrays import copy_into, survey
from saol_es.reducer.compiler.lanes import smaller
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, number, part, per_column, present
from saol_es.reducer.portable import NEGLIGIBLE, RecentMaximum, clip, gap, is_present
from saol_es.reducer.rules.forecast_shared.forecasts import Deviations

# A value is wild when it lies this many times further out than anything recent.
WILD = 16.0
# What is wild for a few rounds on end is the new normal: each such round widens the reach this much.
_GROWTH = 4.0
# With no miss to go by, the reach is this many times the smallest of the values themselves.
_FIRST_REACH = 64.0
# Departures are alike within this factor.
_ALIKE = 4.0


class Forecasts(Deviations):
    """The forecasts that a round's decision may use."""

    # The newest tame outcome when the round was decided. A value's departure is measured from it.
    origin = number()
    deviations = array(number(ABSENT), per_column)

    def measure(self) -> None:
        self.count, summed, self.lowest, self.highest = survey(self.deviations)
        # Rounding must not carry a mean outside its values: tied forecasts are passed on exactly.
        self.average = clip(summed / self.count, self.lowest, self.highest) if self.count else 0.0

    def keep_half(self, keeps_high: bool) -> None:
        for column in range(len(self.deviations)):
            if self.is_high(self.deviations[column]) != keeps_high:
                self.deviations[column] = ABSENT

    def is_high(self, value: float) -> bool:
        return value - self.lowest > self.highest - value


class Guard(Struct):
    # A round's miss is the distance from its outcome to the worst forecast. The reach is their maximum.
    misses = part(RecentMaximum)
    last_average = number()
    # Whether the last outcome to arrive was wild.
    is_alarmed = integer()
    last_outcome = number()
    # For each expert, a departure that was screened out and then came true, or 0.
    precedents = array(number(), per_column)

    def reach(self) -> float:
        return self.misses.value()

    def screen(self, context: Array[float], forecasts: Forecasts) -> None:
        """Take a round's forecasts, leaving out any that stand wildly far from the rest."""
        copy_into(forecasts.deviations, context)
        forecasts.origin, limit = self.last_outcome, WILD * self.reach()
        while True:
            forecasts.measure()
            if not forecasts.highest - forecasts.lowest > limit > 0.0:
                break
            forecasts.keep_half(self.trusts_high(forecasts, limit))
        if forecasts.count:
            forecasts.subtract_average()

    def trusts_high(self, forecasts: Forecasts, limit: float) -> bool:
        """Choose a half of the range: by precedent, or by the newest outcome, or else by head count."""
        lead, proven_lead, is_low_near, is_high_near = 0, 0, False, False
        for column, forecast in present(forecasts.deviations):
            vote, departure = 1 if forecasts.is_high(forecast) else -1, forecast - forecasts.origin
            lead += vote
            if self.has_precedent(column, departure):
                proven_lead += vote
            if abs(departure) <= limit:
                is_low_near, is_high_near = is_low_near or vote < 0, is_high_near or vote > 0
        if proven_lead:
            return proven_lead > 0
        if is_low_near != is_high_near:
            return is_high_near
        return lead > 0 if lead else forecasts.is_high(self.last_average)

    def has_precedent(self, column: int, departure: float) -> bool:
        precedent = self.precedents[column]
        return precedent != 0.0 and 1.0 / _ALIKE <= departure / precedent <= _ALIKE

    def review(self, context: Array[float], forecasts: Forecasts, outcome: float) -> None:
        """After a wild outcome, note who was wrongly screened out, and who was wrongly trusted."""
        origin, average = forecasts.origin, forecasts.average
        was_missed = abs(average - origin) < abs(average - outcome)
        for column, forecast in present(context):
            if 2.0 * abs(forecast - outcome) < abs(outcome - origin):
                if was_missed and not is_present(forecasts.deviations[column]):
                    self.precedents[column] = gap(forecast, origin)
            elif self.has_precedent(column, forecast - origin):
                self.precedents[column] = 0.0

    def is_wild(self, forecasts: Forecasts, outcome: float) -> bool:
        """Judge a round's outcome, and widen the reach by its miss."""
        miss, reach = forecasts.miss(outcome), self.reach()
        if reach == 0.0:
            reach = math.inf
            for value in (outcome, forecasts.lowest, forecasts.highest):
                if abs(value) >= NEGLIGIBLE:
                    reach = smaller(_FIRST_REACH * abs(value), reach)
        self.misses.include(smaller(miss, _GROWTH * reach))
        self.is_alarmed = miss > WILD * reach
        return self.is_alarmed != 0
