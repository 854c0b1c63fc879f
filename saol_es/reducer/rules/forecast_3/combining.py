"""Stage 1 of revision 3: revision 2's, behind a gate where outcomes are late."""

from typing import Any

from saol_es.reducer.compiler.lanes import lane_numbers, where
from saol_es.reducer.compiler.structs import number, part
from saol_es.reducer.portable import clip, flushed, gap
from saol_es.reducer.rules.forecast_2 import combining
from saol_es.reducer.rules.forecast_2.screen import Forecasts
from saol_es.reducer.rules.forecast_3.gate import Gate, classes_of, held_back

# In typical errors: how far a lean with no record may go, summed over the rounds before it can be judged.
_ALLOWANCE = 16.0


class Combination(combining.Combination):
    # The mix before the gate, and the typical error at the time.
    ungated = number()
    typical_error = number()


class Combiner(combining.Combiner):
    """Weights that were learned while the experts were close say little once they are far apart.

    With no delay the next outcome mends them. With one, the mistake is made `age` times, so the mix leans
    away from the plain average only as far as leans of that size have helped.
    """

    # Less than in revision 2, as the gate too keeps the mix near the average at first.
    shared_stake = 6.0

    gate = part(Gate)

    combine_in_full = combining.Combiner.combine

    def combine(self, forecasts: Forecasts, combination: Any, typical_error: float, age: float) -> None:
        self.combine_in_full(forecasts, combination, typical_error, age)
        combination.ungated, combination.typical_error = combination.mix, typical_error
        if age > 1.0:
            lean = gap(combination.mix, forecasts.average)
            classes = classes_of(abs(lean), typical_error)
            opening = self.gate.opening(classes, lean, _ALLOWANCE * typical_error / age)
            combination.shares = held_back(combination.shares, opening)
            mix = forecasts.average + flushed(opening * lean)
            combination.mix = clip(mix, forecasts.lowest, forecasts.highest)

    def learn(self, forecasts: Forecasts, combination: Any, outcome: float, age: float) -> None:
        self.learn_weights(forecasts, combination, combination.ungated, outcome, age)
        if age > 1.0:
            lean, typical_error = gap(combination.ungated, forecasts.average), combination.typical_error
            slopes = self.scoring.slopes(
                where(lane_numbers() == 0, forecasts.average, combination.ungated), outcome
            )
            # Rounds decided on the same outcomes share their luck, so each is only part of a sample.
            self.gate.learn(classes_of(abs(lean), typical_error) * (1.0 / age), lean, typical_error, slopes)
