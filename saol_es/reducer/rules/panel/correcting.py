"""Stage 2: a correction of the mix, by one regression that all series share, each in its own scale."""

import math
from typing import Any

from saol_es.reducer.compiler.lanes import larger, smaller, spread, total
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Struct, part
from saol_es.reducer.constants import LOG
from saol_es.reducer.portable import NEGLIGIBLE, clip, flushed, gap
from saol_es.reducer.rules.forecast_2.common import FAR
from saol_es.reducer.rules.panel.learning import MEMORY, Fit, Gate, Lesson
from saol_es.reducer.rules.panel.series import REACH, Series
from saol_es.reducer.rules.quantiles.possible import Range

# In samples.
_PENALTY = 16.0
# A bias counts for half once this many times have shown it.
_TIMES_TO_HALF = 8.0


class Corrector(Struct):
    fit = part(Fit)
    gate = part(Gate)

    def correct(self, memo: Any, series: Series, possible: Range) -> None:
        """Write the features, the move that they give, and the share of it to make."""
        lineup, mix = memo.lineup, memo.mixture.mix()
        reach, belief = REACH * series.scale, series.times / (series.times + _TIMES_TO_HALF)
        to_newest = clip(gap(series.known_outcome, mix), -reach, reach)
        biases = belief * series.long_bias, belief * series.short_bias
        to_centre = gap(lineup.centre, mix)
        features = packed(
            (
                series.scale,
                lineup.spread,
                mix,
                to_centre,
                to_newest,
                to_newest / memo.age,
                biases[0],
                biases[1],
            )
        )
        # What was learned at a peak must shrink in a trough, where the forecasts are small and close.
        closeness = (lineup.spread + NEGLIGIBLE) / (series.usual_spread + NEGLIGIBLE)
        size = (abs(lineup.centre) + NEGLIGIBLE) / (series.usual_size + NEGLIGIBLE)
        damping = smaller(2.0 * larger(closeness, size), 1.0)
        memo.features = flushed(clip(features, -reach, reach) * flushed(damping * damping))
        floor, ceiling = possible.floor(0.0, mix), possible.ceiling(mix, mix)
        if self.settings.loss == LOG:  # A correction must never make a probability certain.
            floor, ceiling = 0.5 * mix, 0.5 * (1.0 + mix)
        move = total(memo.features * self.fit.coefficients)
        memo.correction = flushed(clip(move, smaller(floor - mix, 0.0), larger(ceiling - mix, 0.0)))
        memo.correction_share = self.gate.share()

    def learn(self, memo: Any, todays_mix: float, lesson: Lesson, possible: Range) -> None:
        """The target is a Newton step from today's fit: under the square loss, the mix's error."""
        self.gate.learn(lesson, memo.mixture.mix(), memo.correction, lesson.kept(MEMORY))
        features = clip(flushed(memo.features * (1.0 / lesson.unit)), -FAR, FAR)
        fitted = total(features * self.fit.coefficients)
        forecast = todays_mix + fitted * lesson.unit
        # An outcome at the floor says nothing against a forecast that would have been raised to it.
        pull = 0.0 if forecast < possible.floor(0.0, 0.0) == lesson.outcome else lesson.pull(forecast)
        self.fit.learn(features, fitted + pull, lesson.kept(MEMORY), _PENALTY, spread(-math.inf))
