"""Keeping wild forecasts out of decisions, and wild outcomes out of what is learned."""

import math

from saol_es.events import ABSENT
from saol_es.reducer.compiling import step
from saol_es.reducer.lanes import Either, larger, smaller, where
from saol_es.reducer.portable import NEGLIGIBLE, RecentMaximum, clip, flushed, is_present
from saol_es.reducer.structs import Array, Struct, array, integer, number, part, per_column

# A value is wild when it lies this many times further out than anything recent.
WILD = 16.0
# What is wild for a few rounds on end is the new normal: each such round widens the reach this much.
_GROWTH = 4.0
# With no miss to go by, the reach is this many times the smallest of the values themselves.
_FIRST_REACH = 64.0
_ROUNDING = math.ldexp(1.0, -40)


@step
def gap(values: Either, reference: float) -> Either:
    """`values - reference`, or 0 where that is only rounding, which a scale-free rule would blow up."""
    gaps = values - reference
    return where(abs(gaps) > larger(_ROUNDING * abs(reference), NEGLIGIBLE), gaps, 0.0)


class Forecasts(Struct):
    """The forecasts that a round's decision may use."""

    count = integer()
    lowest = number()
    highest = number()
    average = number()
    # The mean distance from the average.
    spread = number()
    # Each forecast, and in the end its deviation from the average. ABSENT where there is none to use.
    deviations = array(number(ABSENT), per_column)

    def miss(self, outcome: float) -> float:
        return flushed(larger(outcome - self.lowest, self.highest - outcome))

    def survey(self) -> None:
        count, summed, lowest, highest = 0, 0.0, math.inf, -math.inf
        for column in range(len(self.deviations)):
            forecast = self.deviations[column]
            if is_present(forecast):
                count, summed = count + 1, summed + forecast
                lowest, highest = smaller(forecast, lowest), larger(forecast, highest)
        self.count, self.lowest, self.highest = count, lowest, highest
        # Rounding must not carry a mean outside its values: tied forecasts are passed on exactly.
        self.average = clip(summed / count, lowest, highest) if count else 0.0

    def drop_minority(self, expected: float) -> None:
        """Keep the half of the range that has more forecasts, or else lies nearer to what is expected."""
        highs = 0
        for column in range(len(self.deviations)):
            highs += self.is_high(self.deviations[column])
        keeps_high = self.is_high(expected) if 2 * highs == self.count else 2 * highs > self.count
        for column in range(len(self.deviations)):
            if self.is_high(self.deviations[column]) != keeps_high:
                self.deviations[column] = ABSENT

    def is_high(self, value: float) -> bool:
        return value - self.lowest > self.highest - value

    def centre(self) -> None:
        average, distances = self.average, 0.0
        for column in range(len(self.deviations)):
            if is_present(self.deviations[column]):
                deviation = self.deviations[column] = gap(self.deviations[column], average)
                distances += abs(deviation)
        self.spread = distances / self.count


class Guard(Struct):
    # A round's miss is the distance from its outcome to the worst forecast. The reach is their maximum.
    misses = part(RecentMaximum)
    last_average = number()
    # Whether the last outcome to arrive was wild.
    is_alarmed = integer()

    def reach(self) -> float:
        return self.misses.value()

    def screen(self, context: Array[float], forecasts: Forecasts) -> None:
        """Take a round's forecasts, leaving out any that stand wildly far from the rest."""
        for column in range(len(context)):
            forecasts.deviations[column] = context[column]
        limit = WILD * self.reach()
        while True:
            forecasts.survey()
            if not forecasts.highest - forecasts.lowest > limit > 0.0:
                break
            forecasts.drop_minority(self.last_average)
        if forecasts.count:
            forecasts.centre()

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
