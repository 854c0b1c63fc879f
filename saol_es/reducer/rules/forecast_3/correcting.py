"""Stage 2 of revision 3: revision 2's, with the hour of the week, and behind two gates."""

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import WIDTH, Lanes, lane, lane_numbers, larger, smaller, where
from saol_es.reducer.compiler.structs import Array, array, number, part
from saol_es.reducer.portable import NEGLIGIBLE, clip, flushed, gap
from saol_es.reducer.rules.forecast_2 import correcting, seasons
from saol_es.reducer.rules.forecast_2.common import HEAD_START, MEDIUM
from saol_es.reducer.rules.forecast_2.features import DISAGREEMENT, TYPICAL_ERROR
from saol_es.reducer.rules.forecast_2.seasons import HOURS_A_WEEK, hour_of_week
from saol_es.reducer.rules.forecast_3.gate import Gate, classes_of, held_back
from saol_es.reducer.rules.forecast_shared.moments import Factors

# No error counts as more than this many typical errors in a running mean.
SPIKE = 4.0
_BY_HOUR = WIDTH - 1


class Seasons(seasons.Seasons):
    """The candidate that goes by the hour also learns a bias for each hour of the week."""

    # In typical errors, which are the first of the seasonal features.
    biases = array(number(), HOURS_A_WEEK)
    weeks = array(number(), HOURS_A_WEEK)

    predict_cycles = seasons.Seasons.predict
    learn_cycles = seasons.Seasons.learn

    def predict(self, features: Lanes, phases: Array[int]) -> Lanes:
        bias = self.biases[hour_of_week(phases)] * lane(features, 0)
        effects = self.predict_cycles(features, phases)
        return where(lane_numbers() == _BY_HOUR, effects + bias, effects)

    def learn(self, features: Lanes, phases: Array[int], error: float, left: Lanes, weights: Lanes) -> None:
        hour, miss = hour_of_week(phases), lane(left - self.predict(features, phases), _BY_HOUR)
        self.learn_cycles(features, phases, error, left, weights)
        weeks = self.weeks[hour] = smaller(self.weeks[hour] + 1.0, MEDIUM)
        in_errors = clip(miss / larger(lane(features, 0), NEGLIGIBLE), -SPIKE, SPIKE)
        self.biases[hour] = flushed(self.biases[hour] + in_errors / (weeks + HEAD_START))


@step
def _scales(correction: correcting.Correction, mix: float) -> tuple[float, float, float]:
    """The typical error, and the round's two local scales: how wide the forecasts lie, and how far from 0."""
    return correction.features[TYPICAL_ERROR], 2.0 * correction.features[DISAGREEMENT], flushed(abs(mix))


class Corrector(correcting.Corrector):
    """Two things tell of a quiet round before its outcome does: experts that agree, and a level near 0."""

    seasons = part(Seasons)
    by_spread = part(Gate)
    by_level = part(Gate)

    correct_in_full = correcting.Corrector.correct
    learn_candidates = correcting.Corrector.learn

    def correct(self, correction: correcting.Correction, mix: float, lowest: float, highest: float) -> float:
        shift = gap(self.correct_in_full(correction, mix, lowest, highest), mix)
        typical_error, width, level = _scales(correction, mix)
        opening = smaller(
            self.by_spread.opening(classes_of(width, typical_error), shift, width),
            self.by_level.opening(classes_of(level, typical_error), shift, level),
        )
        correction.shares = held_back(correction.shares, opening)
        return clip(mix + flushed(opening * shift), lowest, highest)

    def learn(
        self, correction: correcting.Correction, mix: float, outcome: float, age: float, factors: Factors
    ) -> None:
        self.learn_candidates(correction, mix, outcome, age, factors)
        shift = gap(correction.forecast, mix)
        typical_error, width, level = _scales(correction, mix)
        slopes = self.scoring.slope(where(lane_numbers() == 0, mix, correction.forecast), outcome)
        self.by_spread.learn(classes_of(width, typical_error), shift, typical_error, slopes)
        self.by_level.learn(classes_of(level, typical_error), shift, typical_error, slopes)
