"""The forecaster of revision 3: its screen, its running means and its clock."""

from saol_es.reducer.compiler.lanes import larger
from saol_es.reducer.compiler.structs import array, number, part, per_column
from saol_es.reducer.portable import clip, gap
from saol_es.reducer.rules.forecast_2 import features, forecaster, screen
from saol_es.reducer.rules.forecast_2.common import FAR
from saol_es.reducer.rules.forecast_2.screen import Forecasts
from saol_es.reducer.rules.forecast_3.combining import Combiner
from saol_es.reducer.rules.forecast_3.correcting import SPIKE, Corrector


class Screen(screen.Screen):
    """An expert can also earn a precedent against a majority that has just moved, as after a weekend.

    That precedent holds in any round. One earned against a steady majority does not: it says that the
    expert foresees events, and not that the majority is wrong to foresee one.
    """

    # For each expert, as `precedents`, but for the departures from a majority that had moved.
    strong_precedents = array(number(), per_column)

    def is_proven(self, forecasts: Forecasts, column: int) -> bool:
        forecast = forecasts.deviations[column]
        precedent = self.precedents[column] if forecasts.is_steady else self.strong_precedents[column]
        return forecasts.is_far_out(forecast) and abs(forecast - forecasts.centre) <= FAR * precedent

    def note(self, column: int, departure: float, came_true: bool, was_steady: bool) -> None:
        self.precedents[column] = larger(departure, self.precedents[column]) if came_true else 0.0
        if not came_true:
            self.strong_precedents[column] = 0.0
        elif not was_steady:
            self.strong_precedents[column] = larger(departure, self.strong_precedents[column])


class Recent(features.Recent):
    def learn(self, forecasts: Forecasts, mix: float, outcome: float, is_newest: bool) -> None:
        """A spike counts as a few typical errors, so it does not blind the screen to its echo."""
        error, limit = gap(outcome, mix), SPIKE * self.typical_error()
        if limit:
            error = clip(error, -limit, limit)
        self.follow(forecasts, outcome, error, mix + error, is_newest)


Lessons = forecaster.Lessons.having(
    combiner=part(Combiner), correctors=array(part(Corrector), forecaster.AGE_RANGES), recent=part(Recent)
)
Forecaster = forecaster.Forecaster.having(lessons=part(Lessons), screen=part(Screen), is_local=True)
