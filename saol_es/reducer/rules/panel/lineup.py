"""Keeping forecasts near the experts' median, unless an expert has earned its way out."""

from saol_es.reducer.compiler.lanes import larger, smaller
from saol_es.reducer.compiler.structs import Array, Struct, array, number, part, per_column, present
from saol_es.reducer.portable import clip, flushed, is_present
from saol_es.reducer.rules.forecast_2.common import FAR, MEDIUM
from saol_es.reducer.rules.forecast_shared.median import gather, median
from saol_es.reducer.rules.panel.series import Series, moved

# A forecast departs from the rest when it is further from their median than so many of the series' scales,
# and than so many times their median distance from it.
_SCALES, _DISTANCES = 10.0, 5.0


class Lineup(Struct):
    """How one round's forecasts lie."""

    median = number()
    # Beyond this distance from it, a forecast is a departure.
    limit = number()
    # The median, or else the mean of the departures that are followed.
    centre = number()
    # The mean size of the deviations.
    spread = number()

    def deviation(self, forecast: float) -> float:
        """Clipped to the limit. Where departures are followed, no other forecast has any say."""
        radius = self.limit if self.centre == self.median else 0.0
        return clip(flushed(forecast - self.centre), -radius, radius)

    def departure(self, forecast: float) -> float:
        """How many limits a forecast lies from the median, or 0 if that is within one or it is absent."""
        distance = abs(flushed(forecast) - self.median)
        return distance / self.limit if distance > self.limit > 0.0 else 0.0


class Trust(Struct):
    """How one expert's departures have turned out, in all series."""

    departures = number()
    share_true = number()
    largest_true = number()


class Screen(Struct):
    trusts = array(part(Trust), per_column)

    def line_up(
        self, lineup: Lineup, series: Series, context: Array[float], average: float, scratch: Array[float]
    ) -> None:
        """At least one forecast must be present."""
        centre = median(scratch, gather(context, scratch), series.known_outcome if series.times else average)
        count, furthest = 0, 0.0
        for column in range(len(context)):
            scratch[count] = abs(flushed(flushed(context[column]) - centre))
            count, furthest = count + is_present(context[column]), larger(scratch[count], furthest)
        lineup.median, lineup.centre, lineup.limit = centre, centre, _SCALES * series.scale
        if furthest > lineup.limit:
            lineup.limit = larger(_DISTANCES * median(scratch, count, 0.0), lineup.limit)
            self.follow_trusted(lineup, series, context)
        summed = 0.0
        for _, forecast in present(context):
            summed += abs(lineup.deviation(forecast))
        lineup.spread = flushed(summed / count)

    def follow_trusted(self, lineup: Lineup, series: Series, context: Array[float]) -> None:
        """Follow experts whose departures mostly come true, unless these are far larger than those were."""
        count = 0.0
        for forecast, trust, standing in zip(context, self.trusts, series.standings):
            is_trusted = trust.share_true + standing.credit > 0.5
            if is_trusted and 0.0 < lineup.departure(forecast) <= FAR * trust.largest_true:
                count += 1.0
                lineup.centre = moved(lineup.centre if count > 1.0 else 0.0, forecast, count)

    def learn(self, lineup: Lineup, series: Series, context: Array[float], outcome: float) -> None:
        for forecast, trust, standing in zip(context, self.trusts, series.standings):
            departure = lineup.departure(forecast)
            if departure > 1.0:
                came_true = 1.0 * (abs(outcome - forecast) < 0.25 * abs(outcome - lineup.median))
                # One that only just passed the limit may be chance, and says little.
                weight = smaller(departure - 1.0, 1.0)
                trust.departures = smaller(trust.departures + weight, MEDIUM)
                trust.share_true = moved(trust.share_true, came_true, (trust.departures + 1.0) / weight)
                trust.largest_true = larger(came_true * departure, trust.largest_true)
                standing.credit = moved(standing.credit, came_true - trust.share_true, 2.0)
