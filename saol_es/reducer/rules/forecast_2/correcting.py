"""Stage 2: a blend of regressions that predict the error of stage 1's mix."""

from saol_es.reducer.arrays import weighted_sum
from saol_es.reducer.compiler.lanes import (
    Lanes,
    lane,
    lane_numbers,
    larger,
    largest,
    spread,
    sqrt,
    total,
    where,
)
from saol_es.reducer.compiler.structs import Struct, array, integer, lanes, number, part
from saol_es.reducer.constants import LOG, SQUARE
from saol_es.reducer.portable import NEGLIGIBLE, RecentMaximum, clip, flushed, gap
from saol_es.reducer.rules.forecast_2.blend import Blend
from saol_es.reducer.rules.forecast_2.common import HEAD_START, MEDIUM, SHORT
from saol_es.reducer.rules.forecast_2.features import TYPICAL_ERROR
from saol_es.reducer.rules.forecast_2.ridges import Ridges
from saol_es.reducer.rules.forecast_2.seasons import CYCLES, Seasons
from saol_es.reducer.rules.forecast_shared.moments import Factors, Fits
from saol_es.reducer.rules.scoring import Scoring


class Correction(Fits):
    phases = array(integer(), len(CYCLES))
    forecast = number()


class Corrector(Struct):
    """All that is learned for one range of ages of the newest known outcome."""

    blend = part(Blend)
    ridges = part(Ridges)
    seasons = part(Seasons)
    # For losses that the mean does not minimise: each candidate's shift, in typical errors.
    tilts = lanes()
    slopes = part(RecentMaximum)
    scoring = part(Scoring)

    def correct(self, correction: Correction, mix: float, lowest: float, highest: float) -> float:
        """Make a forecast, between `lowest` and `highest`, from the correction's features and phases."""
        if self.settings.loss == LOG:  # Leave either outcome an eighth of its probability.
            lowest = larger(lowest, mix / SHORT)
            highest = -larger(-highest, (1.0 - mix) / SHORT - 1.0)
        confidence = flushed(self.ridges.confidence(correction.features))
        fits = correction.fits = flushed(
            confidence * weighted_sum(self.ridges.coefficients, correction.features)
        )
        effects = confidence * self.seasons.predict(correction.seasonal_features, correction.phases)
        shifts = fits + (effects + self.tilts * correction.features[TYPICAL_ERROR])
        proposals = correction.proposals = clip(mix + shifts, lowest, highest)
        shares = correction.shares = self.blend.shares()
        correction.forecast = clip(mix + flushed(total(shares * (proposals - mix))), lowest, highest)
        return correction.forecast

    def learn(self, correction: Correction, mix: float, outcome: float, age: float, factors: Factors) -> None:
        # The first candidate corrects nothing, so its lane is free to find the slope at the forecast.
        points = where(lane_numbers() == 0, correction.forecast, correction.proposals)
        slopes = self.scoring.slopes(points, outcome)
        self.blend.learn(-lane(slopes, 0) * gap(correction.proposals, correction.forecast), age)
        is_mean_best = self.settings.loss == SQUARE or self.settings.loss == LOG
        emphasis = spread(1.0) if is_mean_best else self.tilt(slopes, age)
        error = gap(outcome, mix)
        weights = self.ridges.learn(correction.features, error, emphasis, age)
        left = error - correction.fits
        self.seasons.learn(correction.seasonal_features, correction.phases, error, left, weights)
        if self.ridges.is_due():
            self.ridges.solve(factors)

    def tilt(self, slopes: Lanes, age: float) -> Lanes:
        """Shift each fit towards the loss's own quantile, and return how much the round should count."""
        steepness = flushed(slopes / larger(self.slopes.include(largest(abs(slopes))), NEGLIGIBLE))
        steps = steepness / sqrt(age * (self.ridges.rounds + HEAD_START * HEAD_START))
        self.tilts -= where(lane_numbers() == 0, 0.0, steps)
        return larger(abs(steepness), 1.0 / (HEAD_START * MEDIUM))
