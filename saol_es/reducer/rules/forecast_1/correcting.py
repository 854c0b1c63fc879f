"""Stage 2: the same reduction again, over regressions that predict the error of stage 1's mix."""

import math

from saol_es.reducer.arrays import fill
from saol_es.reducer.compiler.lanes import (
    Lanes,
    any_lane,
    lane,
    lane_numbers,
    larger,
    largest,
    smaller,
    spread,
    sqrt,
    total,
    where,
)
from saol_es.reducer.compiler.structs import Struct, integer, lanes, number, part
from saol_es.reducer.constants import LOG, SQUARE
from saol_es.reducer.portable import NEGLIGIBLE, RecentMaximum, clip, gap
from saol_es.reducer.rules.forecast_1.betting import panel_of
from saol_es.reducer.rules.forecast_1.combining import Combination
from saol_es.reducer.rules.forecast_1.guard import Forecasts, Guard
from saol_es.reducer.rules.forecast_1.leaning import Leaning
from saol_es.reducer.rules.forecast_1.lineup import CORRECTORS, EVERLASTING, INHERITED, UNCORRECTED
from saol_es.reducer.rules.forecast_1.recent import TYPICAL_ERROR, Recent
from saol_es.reducer.rules.forecast_1.ridges import LEAST_WEIGHT, Ridges
from saol_es.reducer.rules.forecast_1.seasons import Seasons
from saol_es.reducer.rules.forecast_shared.moments import Factors, Fits
from saol_es.reducer.rules.scoring import Scoring

# Under the log loss, a correction leaves either outcome at least this part of its probability.
_LEAST_ODDS = 1 / 8
# A tilt's steps shrink with the root of the rounds, counted from the first number up to the second.
_FIRST_TILTS, _MOST_TILTS = 16.0, 1024.0
# The rounds that it takes to measure the typical error.
_SETTLING = 16
# Errors this many times larger or smaller than those of the evidence are taken to be in other units.
_NEW_UNIT = 8.0


class Correction(Fits):
    decision = number()


class Corrector(Struct):
    panel = part(panel_of(CORRECTORS))
    ridges = part(Ridges)
    recent = part(Recent)
    # For losses that the mean does not minimise: each candidate's shift, in typical errors.
    tilts = lanes()
    seasons = part(Seasons)
    leaning = part(Leaning)
    slopes = part(RecentMaximum)
    scoring = part(Scoring)
    # The number of rounds learned from, and the clock at the last break.
    rounds = integer()
    broken_at = integer()
    # The range of all values learned from.
    lowest = number(math.inf)
    highest = number(-math.inf)

    def advance(self, round_number: int, factors: Factors) -> None:
        fresh = self.panel.starting(round_number)
        if any_lane(fresh):
            self.panel.restart(fresh)
            self.ridges.discount(where(fresh, INHERITED, 1.0))
        if self.ridges.staleness >= 1.0:
            self.ridges.solve(factors)

    def look_back(
        self, forecasts: Forecasts, combination: Combination, correction: Correction, guard: Guard, age: float
    ) -> None:
        """Fix the round's features. They are 0 while the newest outcome is unknown or wild."""
        if self.recent.count and not guard.is_alarmed:
            lean = forecasts.lean(self.leaning.weights)
            self.recent.write_features(forecasts, combination, age, lean, correction.features)
            correction.seasonal_features = self.recent.seasonal_features(
                forecasts, combination.mix, guard.last_average
            )
        else:
            correction.seasonal_features = spread(0.0)
            fill(correction.features, 0.0)

    def correct(
        self,
        forecasts: Forecasts,
        combination: Combination,
        correction: Correction,
        reach: float,
        round_number: int,
    ) -> None:
        mix = combination.mix
        fits = correction.fits = clip(self.ridges.predict(correction.features), -reach, reach)
        effects = self.seasons.predict(correction.seasonal_features, round_number)
        tilts = self.tilts * correction.features[TYPICAL_ERROR]
        proposals = mix + clip(fits + (effects + tilts), -reach, reach)
        if self.settings.loss == LOG:
            proposals = clip(proposals, _LEAST_ODDS * mix, 1.0 - _LEAST_ODDS * (1.0 - mix))
        proposals = where(lane_numbers() == UNCORRECTED, lane(combination.proposals, EVERLASTING), proposals)
        # Within the range of what has been seen, a probability or a rainfall stays possible.
        lowest, highest = smaller(self.lowest, forecasts.lowest), larger(self.highest, forecasts.highest)
        proposals = correction.proposals = clip(proposals, lowest, highest)
        shares = correction.shares = self.panel.shares(round_number)
        correction.decision = clip(mix + total(shares * (proposals - mix)), lowest, highest)

    def may_learn(self, round_number: int) -> bool:
        """Not from features that predate a break, nor until the size of errors after it is known."""
        return not self.broken_at or (round_number > self.broken_at and self.recent.count >= _SETTLING)

    def follow_unit(self, reach: float) -> None:
        """Restate the evidence where errors have changed much in size."""
        # Twice the mean size stands for the root mean square: too large costs less than too small.
        now, unit = 2.0 * self.recent.typical_error(), self.ridges.error_size()
        # A dry spell also has small errors, but the reach still remembers the rain.
        has_shrunk = _NEW_UNIT * now < unit and reach < _NEW_UNIT * unit
        has_changed = has_shrunk or now > _NEW_UNIT * unit
        if has_changed and self.recent.count >= _SETTLING and now > 0.0 and unit > 0.0:
            ratio = now / unit
            self.ridges.rescale(ratio * ratio)
            self.seasons.rescale(ratio * ratio)
            self.leaning.power = now * now

    def learn(
        self,
        forecasts: Forecasts,
        correction: Correction,
        outcome: float,
        error: float,
        age: float,
        round_number: int,
        clock: int,
    ) -> None:
        self.rounds += 1
        # The uncorrected candidate has no tilt, so its lane is free to find the slope at the decision.
        points = where(lane_numbers() == UNCORRECTED, correction.decision, correction.proposals)
        slopes = self.scoring.slopes(points, outcome)
        slope = lane(slopes, UNCORRECTED)
        regrets = -slope * gap(correction.proposals, correction.decision)
        scored = self.panel.still_in(round_number, clock)
        self.panel.pay_out(regrets, abs(slope) * forecasts.miss(outcome), age, scored)
        emphasis = spread(1.0)
        if self.settings.loss != SQUARE and self.settings.loss != LOG:
            emphasis = self.follow_slopes(slopes, age)
        weights = self.ridges.learn(correction.features, error, emphasis, age)
        left = error - correction.fits
        self.seasons.learn(correction.seasonal_features, error, left, weights, round_number, self.rounds)
        self.leaning.learn(forecasts, error, self.rounds)

    def follow_slopes(self, slopes: Lanes, age: float) -> Lanes:
        """Tilt each fit towards the loss's own quantile, and return how much the round should count in it."""
        steepest = larger(self.slopes.include(largest(abs(slopes))), NEGLIGIBLE)
        steps = smaller(float(self.rounds), _MOST_TILTS) + _FIRST_TILTS
        self.tilts -= slopes / (steepest * sqrt(steps * age))
        return larger(abs(slopes) / steepest, LEAST_WEIGHT)

    def take_in(self, forecasts: Forecasts, outcome: float, mix: float, is_newest: bool) -> None:
        self.recent.take_in(outcome, mix, is_newest)
        self.lowest = smaller(smaller(outcome, forecasts.lowest), self.lowest)
        self.highest = larger(larger(outcome, forecasts.highest), self.highest)
