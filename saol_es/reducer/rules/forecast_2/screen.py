"""Keeping a minority of far-out forecasts away from the forecaster. The net still sees them."""

from saol_es.model.events import ABSENT
from saol_es.reducer.arrays import copy_into, survey
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import larger, smaller
from saol_es.reducer.compiler.structs import (
    Array,
    Struct,
    array,
    integer,
    number,
    outlined,
    per_column,
    present,
)
from saol_es.reducer.portable import clip, flushed
from saol_es.reducer.rules.forecast_2.common import FAR
from saol_es.reducer.rules.forecast_shared.forecasts import Deviations
from saol_es.reducer.rules.forecast_shared.median import gather, median


@step
def _limit(typical_error: float, median_distance: float) -> float:
    """It is above the median distance from the median, so no majority is ever far out."""
    return FAR * larger(typical_error, 0.5 * median_distance)


class Forecasts(Deviations):
    """The forecasts that the forecaster uses in a round."""

    # The sum of the squared distances from the average.
    squares = number()
    # The majority's view, and the distance from it beyond which a forecast is far out, or 0 for none.
    centre = number()
    limit = number()
    # From the centre.
    median_distance = number()
    # Whether the majority stands about where it stood in the round before.
    is_steady = integer()
    deviations = array(number(ABSENT), per_column)

    def take(self, context: Array[float]) -> None:
        """Start from all of a round's forecasts."""
        copy_into(self.deviations, context)
        self.measure()
        self.centre, self.limit, self.median_distance, self.is_steady = self.average, 0.0, 0.0, 0

    def measure(self) -> None:
        self.count, summed, self.lowest, self.highest = survey(self.deviations)
        # The clip passes tied forecasts on exactly.
        self.average = clip(flushed(summed) / self.count, self.lowest, self.highest) if self.count else 0.0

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
        """The round before has the casting vote."""
        votes = gather(forecasts.deviations, scratch)
        centre = forecasts.centre = median(scratch, votes, self.last_centre)
        for vote, (_, forecast) in enumerate(present(forecasts.deviations)):
            scratch[vote] = abs(flushed(forecast) - centre)
        distance = forecasts.median_distance = median(scratch, votes, abs(self.last_centre - centre))
        forecasts.limit = _limit(typical_error if typical_error > 0.0 else abs(centre), distance)
        forecasts.is_steady = abs(centre - self.last_centre) <= forecasts.limit

    def is_proven(self, forecasts: Forecasts, column: int) -> bool:
        forecast = forecasts.deviations[column]
        has_precedent = abs(forecast - forecasts.centre) <= FAR * self.precedents[column]
        return forecasts.is_steady != 0 and forecasts.is_far_out(forecast) and has_precedent

    def learn(self, context: Array[float], forecasts: Forecasts, outcome: float) -> None:
        for column in range(len(context) if forecasts.limit else 0):
            forecast = context[column]
            if forecasts.is_far_out(forecast):
                came_true = abs(forecast - outcome) < abs(forecasts.centre - outcome)
                self.note(column, abs(forecast - forecasts.centre), came_true, forecasts.is_steady != 0)

    def note(self, column: int, departure: float, came_true: bool, was_steady: bool) -> None:
        is_precedent = came_true and was_steady
        self.precedents[column] = larger(departure, self.precedents[column]) if is_precedent else 0.0
