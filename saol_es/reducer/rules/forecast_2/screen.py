"""Keeping a minority of far-out forecasts away from the forecaster. The net still sees them."""

import math

from saol_es.model.events import ABSENT
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import larger, smaller
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, number, outlined, per_column
from saol_es.reducer.portable import clip, flushed, is_present
from saol_es.reducer.rules.forecast_2.common import FAR, gap

# Up to this many values, sorting is quicker than selecting, as it never branches on them.
_FEW = 21


@step
def _ranked(values: Array[float], count: int, rank: int) -> float:
    """Sort the least values into the places up to that rank, and return the last of them."""
    for index in range(1, count):
        value = values[index]
        for place in range(min(index, rank + 1)):
            values[place], value = smaller(values[place], value), larger(value, values[place])
        values[index] = value
    return values[rank]


@step
def median(values: Array[float], count: int) -> float:
    """The middle of the first `count` values, an odd number of them, which it overwrites."""
    rank = count >> 1
    if count <= _FEW:
        return _ranked(values, count, rank)
    while True:
        pivot, below, above = values[count >> 1], 0, 0
        for index in range(count):
            below, above = below + (values[index] < pivot), above + (values[index] > pivot)
        if below <= rank < count - above:
            return pivot
        # Keep the side that holds the rank. With no branch on the values, this is several times as fast.
        side, kept = 1.0 if rank < below else -1.0, 0
        rank -= 0 if rank < below else count - above
        for index in range(count):
            value = values[kept] = values[index]
            kept += side * value < side * pivot
        count = kept


@step
def _limit(typical_error: float, median_distance: float) -> float:
    """It is above the median distance from the median, so no majority is ever far out."""
    return FAR * larger(typical_error, 0.5 * median_distance)


class Forecasts(Struct):
    """The forecasts that the forecaster uses in a round."""

    count = integer()
    lowest = number()
    highest = number()
    average = number()
    # The mean distance from the average, and the sum of the squared distances.
    spread = number()
    squares = number()
    # The majority's view, and the distance from it beyond which a forecast is far out, or 0 for none.
    centre = number()
    limit = number()
    # From the centre.
    median_distance = number()
    # Whether the majority stands about where it stood in the round before.
    is_steady = integer()
    # Each forecast, and in the end its deviation from the average. ABSENT where there is none to use.
    deviations = array(number(ABSENT), per_column)

    def take(self, context: Array[float]) -> None:
        """Start from all of a round's forecasts."""
        for column in range(len(context)):
            self.deviations[column] = context[column]
        self.measure()
        self.centre, self.limit, self.median_distance, self.is_steady = self.average, 0.0, 0.0, 0

    def measure(self) -> None:
        count, summed, lowest, highest = 0, 0.0, math.inf, -math.inf
        for column in range(len(self.deviations)):
            value = self.deviations[column]
            if is_present(value):
                count, summed = count + 1, summed + value
                lowest, highest = smaller(value, lowest), larger(value, highest)
        self.count, self.lowest, self.highest = count, lowest, highest
        # The clip passes tied forecasts on exactly.
        self.average = clip(flushed(summed) / count, lowest, highest) if count else 0.0

    def subtract_average(self) -> None:
        average, summed, squares = self.average, 0.0, 0.0
        for column in range(len(self.deviations)):
            if is_present(self.deviations[column]):
                deviation = self.deviations[column] = gap(self.deviations[column], average)
                summed, squares = summed + abs(deviation), squares + deviation * deviation
        self.spread, self.squares = summed / self.count, squares

    def miss(self, outcome: float) -> float:
        """The distance from the outcome to the worst forecast."""
        return flushed(larger(outcome - self.lowest, self.highest - outcome))

    def is_far_out(self, forecast: float) -> bool:
        """False for an absent one."""
        return abs(flushed(forecast - self.centre)) > self.limit > 0.0


class Screen(Struct):
    last_centre = number()
    # At most the median distance when it was last measured. It only spares most rounds the medians.
    usual_distance = number()
    # For each expert, the largest departure from a steady majority that came true, since its last miss.
    precedents = array(number(), per_column)

    def needs_sifting(self, forecasts: Forecasts, typical_error: float) -> bool:
        return flushed(forecasts.highest - forecasts.lowest) > _limit(typical_error, self.usual_distance)

    def note_issued(self, forecasts: Forecasts) -> None:
        measured = forecasts.median_distance if forecasts.limit else self.usual_distance
        self.last_centre, self.usual_distance = flushed(forecasts.centre), smaller(measured, forecasts.spread)

    @outlined
    def sift(self, forecasts: Forecasts, typical_error: float, scratch: Array[float]) -> None:
        """Leave out the far-out forecasts, unless some have been right before: then keep only those."""
        self.find_majority(forecasts, typical_error, scratch)
        follows_minority = False
        for column in range(len(self.precedents)):
            follows_minority |= self.is_proven(forecasts, column)
        for column in range(len(self.precedents)):
            if follows_minority:
                is_left_out = not self.is_proven(forecasts, column)
            else:
                is_left_out = forecasts.is_far_out(forecasts.deviations[column])
            if is_left_out:
                forecasts.deviations[column] = ABSENT
        forecasts.measure()

    def find_majority(self, forecasts: Forecasts, typical_error: float, scratch: Array[float]) -> None:
        votes = self.gather(forecasts, scratch)
        centre = forecasts.centre = median(scratch, votes)
        self.gather(forecasts, scratch)
        for vote in range(votes):
            scratch[vote] = abs(scratch[vote] - centre)
        distance = forecasts.median_distance = median(scratch, votes)
        forecasts.limit = _limit(typical_error if typical_error > 0.0 else abs(centre), distance)
        forecasts.is_steady = abs(centre - self.last_centre) <= forecasts.limit

    def gather(self, forecasts: Forecasts, scratch: Array[float]) -> int:
        """Line up the forecasts, and return their number. The round before makes it odd if need be."""
        votes = 0
        for column in range(len(self.precedents)):
            if is_present(forecasts.deviations[column]):
                scratch[votes] = flushed(forecasts.deviations[column])
                votes += 1
        scratch[votes] = self.last_centre
        return votes | 1

    def is_proven(self, forecasts: Forecasts, column: int) -> bool:
        forecast = forecasts.deviations[column]
        has_precedent = abs(forecast - forecasts.centre) <= FAR * self.precedents[column]
        return forecasts.is_steady != 0 and forecasts.is_far_out(forecast) and has_precedent

    def learn(self, context: Array[float], forecasts: Forecasts, outcome: float) -> None:
        if not forecasts.limit:
            return
        for column in range(len(context)):
            forecast = context[column]
            if forecasts.is_far_out(forecast):
                came_true = forecasts.is_steady and abs(forecast - outcome) < abs(forecasts.centre - outcome)
                departure = larger(abs(forecast - forecasts.centre), self.precedents[column])
                self.precedents[column] = departure if came_true else 0.0
