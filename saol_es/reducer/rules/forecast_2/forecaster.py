"""The forecaster inside the net: screen the experts, combine them, and correct the mix. Nothing is proved."""

import math
from typing import Any

from saol_es.reducer.arrays import fill
from saol_es.reducer.compiler.lanes import larger, smaller, spread
from saol_es.reducer.compiler.structs import Struct, array, clear, integer, number, part
from saol_es.reducer.constants import LOG
from saol_es.reducer.portable import RecentMaximum, clip, flushed, gap, is_present
from saol_es.reducer.rules.forecast_2.combining import Combination, Combiner
from saol_es.reducer.rules.forecast_2.common import FAR, age_in_steps
from saol_es.reducer.rules.forecast_2.correcting import Correction, Corrector
from saol_es.reducer.rules.forecast_2.features import Recent
from saol_es.reducer.rules.forecast_2.screen import Forecasts, Screen
from saol_es.reducer.rules.forecast_2.seasons import find_phases
from saol_es.reducer.rules.forecast_shared.moments import FEATURES, Factors

# Corrections are learned apart for ages of 1, of 2 to 4, and from 5 on.
AGE_RANGES, _OLD = 3, 5.0
# An outcome is wild when it lies this many reaches outside the forecasts.
_WILD = 8.0


class Grounds(Struct):
    """What the forecaster made of one round."""

    correction = part(Correction)
    combination = part(Combination)
    forecasts = part(Forecasts)
    # How many steps ahead of the newest known outcome the round lay: 1 where nothing is late.
    age = number()
    is_unanimous = integer()
    # Whether the experts' common value was issued as it stood, and whether stage 2 had a say.
    is_certain = integer()
    is_corrected = integer()
    # The forecaster's count when it decided. Features from before a fresh start teach nothing after it.
    fresh_starts = integer()
    forecast = number()


class Work(Struct):
    factors = part(Factors)
    scratch = array(number(), lambda shape: shape.columns + 1)


class Lessons(Struct):
    """All that is in the data's units. Zeros are its fresh state."""

    combiner = part(Combiner)
    correctors = array(part(Corrector), AGE_RANGES)
    recent = part(Recent)
    # The greatest miss that they have learned from.
    greatest_miss = number()

    def corrector(self, age: float) -> Corrector:
        return self.correctors[2 if age >= _OLD else 1 if age > 1.0 else 0]


class Forecaster(Struct):
    # Whether the calendar is that of the log's zone, and not of UTC.
    is_local = False

    lessons = part(Lessons)
    fresh_starts = integer()
    screen = part(Screen)
    # The reach is the recent maximum of the rounds' misses.
    misses = part(RecentMaximum)
    # The range of all values learned from.
    lowest = number(math.inf)
    highest = number(-math.inf)
    last_mix = number()
    # The newest round that has been learned from, its time, and the least step between two such times.
    newest = integer()
    newest_time = number()
    time_step = number()
    # How many more unanimous forecasts have come true than not, and the last that did.
    unanimity = number()
    sure_value = number()

    def propose(self, grounds: Grounds, work: Work, record: Any, round_number: int, is_timely: bool) -> None:
        """Forecast from the forecasts in the grounds, and change no state. An expired round is not timely."""
        forecasts, recent = grounds.forecasts, self.lessons.recent
        # A lone expert agrees with itself in every round, so it counts only on a value that came true.
        is_telling = forecasts.count > 1 or forecasts.lowest == self.sure_value
        grounds.is_unanimous = forecasts.lowest == forecasts.highest and is_telling
        if self.screen.needs_sifting(forecasts, recent.typical_error()):
            self.screen.sift(forecasts, recent.typical_error(), work.scratch)
        forecasts.squares = forecasts.subtract_average()
        # Steps of the calendar differ a little in length, so round to the nearest.
        age = age_in_steps(record.time - self.newest_time, self.time_step, 0.5, round_number - self.newest)
        grounds.age = age if is_timely else _OLD
        self.lessons.combiner.combine(forecasts, grounds.combination, recent.typical_error(), grounds.age)
        grounds.forecast, grounds.fresh_starts = grounds.combination.mix, self.fresh_starts
        grounds.is_certain = grounds.is_unanimous != 0 and self.unanimity >= 0.0
        grounds.is_corrected = self.settings.offset != 0 and recent.count > 0 and not grounds.is_certain
        if grounds.is_corrected:
            find_phases(
                record.local_time() if self.is_local else record.time, round_number, grounds.correction.phases
            )
            self.correct(grounds, is_timely)

    def correct(self, grounds: Grounds, is_timely: bool) -> None:
        forecasts, correction, mix = grounds.forecasts, grounds.correction, grounds.combination.mix
        recent, features = self.lessons.recent, correction.features
        fill(features, 0.0)
        recent.write_lasting(forecasts, mix, features)
        seasonal = spread(0.0)
        if is_timely and self.newest:
            recent.write_passing(grounds.combination, self.last_mix, grounds.age, features)
            seasonal = recent.seasonal(features, mix)
        reach = self.misses.value()
        for feature in range(FEATURES):
            features[feature] = clip(features[feature], -FAR * reach, FAR * reach)
        correction.seasonal_features = clip(seasonal, -FAR * reach, FAR * reach)
        # Within the range of what has been seen, a probability or a rainfall stays possible.
        lowest = larger(smaller(self.lowest, forecasts.lowest), mix - reach)
        highest = smaller(larger(self.highest, forecasts.highest), mix + reach)
        grounds.forecast = self.lessons.corrector(grounds.age).correct(correction, mix, lowest, highest)

    def note_issued(self, grounds: Grounds) -> None:
        self.last_mix = grounds.combination.mix
        self.screen.note_issued(grounds.forecasts)

    def learn(self, grounds: Grounds, work: Work, record: Any, round_number: int) -> bool:
        """Return whether the outcome was wild, so that it taught nothing.

        `round_number` is 0 for a round that has expired.
        """
        forecasts, mix, lessons = grounds.forecasts, grounds.combination.mix, self.lessons
        is_newest = round_number > self.newest
        if is_newest:
            self.note_newest(round_number, record.time)
        outcome = record.outcome
        self.screen.learn(record.context, forecasts, outcome)
        is_certainty = self.learn_unanimity(grounds, outcome)
        if not (is_certainty or self.admit(forecasts, outcome)):
            return True
        self.lowest = smaller(smaller(outcome, forecasts.lowest), self.lowest)
        self.highest = larger(larger(outcome, forecasts.highest), self.highest)
        if is_certainty:
            return False  # A night without sun says nothing about the errors of the day.
        lessons.combiner.learn(forecasts, grounds.combination, outcome, grounds.age)
        if grounds.is_corrected and grounds.fresh_starts == self.fresh_starts:
            lessons.corrector(grounds.age).learn(grounds.correction, mix, outcome, grounds.age, work.factors)
        if is_newest:
            lessons.combiner.remember(forecasts, gap(outcome, forecasts.average))
        lessons.recent.learn(forecasts, mix, outcome, is_newest)
        return False

    def note_newest(self, round_number: int, time: float) -> None:
        if is_present(time):
            step = time - self.newest_time if self.newest else 0.0
            if step > 0.0:
                self.time_step = smaller(step, self.time_step) if self.time_step else step
            self.newest_time = time
        self.newest = round_number

    def learn_unanimity(self, grounds: Grounds, outcome: float) -> bool:
        """Return whether the experts all gave one value, which came true."""
        came_true = grounds.forecasts.lowest == outcome and grounds.forecasts.highest == outcome
        if came_true:
            self.sure_value = outcome
        if grounds.is_unanimous:
            self.unanimity = clip(self.unanimity + (1.0 if came_true else -1.0), -FAR, FAR)
        return came_true and grounds.is_certain != 0

    def admit(self, forecasts: Forecasts, outcome: float) -> bool:
        """Whether the outcome is tame. A wild one widens the reach, so a lasting change is soon admitted."""
        margin = _WILD * self.misses.value()
        if not margin:  # With no misses to go by, take the size of the forecasts themselves.
            margin = FAR * flushed(larger(-forecasts.lowest, forecasts.highest))
        outside = larger(outcome - forecasts.highest, forecasts.lowest - outcome)
        if outside > margin > 0.0 and self.settings.loss != LOG:
            self.misses.include(margin)
            return False
        miss = forecasts.miss(outcome)
        reach, greatest = self.misses.include(miss), self.lessons.greatest_miss
        # In new units, start afresh: the old sums would be swamped, or would never move again.
        if miss > FAR * greatest or FAR * reach < greatest:
            clear(self.lessons)
            self.fresh_starts += 1
        self.lessons.greatest_miss = larger(miss, self.lessons.greatest_miss)
        return True
