"""Eight instances of MLpol over the experts' deviations, one to a lane.

One lane runs over carried forecasts: each expert's, plus its miss in the newest round whose outcome is known.
"""

from typing import Any

from saol_es.reducer.compiler.lanes import Lanes, Mask, larger, spread, total, where
from saol_es.reducer.compiler.structs import Array, Struct, array, lanes, number, part, per_column, present
from saol_es.reducer.portable import is_present
from saol_es.reducer.rules.forecast_shared.forecasts import Deviations
from saol_es.reducer.rules.scoring import Scoring


class Account(Struct):
    """The sums of the regrets to one expert, and of their squares."""

    regrets = lanes()
    squares = lanes()

    def score(self, stake: Lanes, caution: Lanes) -> Lanes:
        """MLpol's weight, for an expert that began with a regret of `stake` in its favour."""
        return (larger(self.regrets, 0.0) + stake) / (self.squares + caution)


class Mlpols(Struct):
    largest_square = lanes()
    accounts = array(part(Account), per_column)
    # In the newest round whose outcome is known: the experts' deviations, and the outcome's.
    last_deviations = array(number(), per_column)
    last_miss = number()
    scoring = part(Scoring)

    def weigh(
        self, forecasts: Deviations, combination: Any, is_carried: Mask, stake: Lanes, caution: Lanes
    ) -> tuple[Lanes, Lanes, float]:
        """Sums over the present experts: of the scores, those times the deviations, and the last deviations.

        The combination keeps the last deviations for learning.
        """
        scores, weighted, summed_last = spread(0.0), spread(0.0), 0.0
        for column, deviation in enumerate(forecasts.deviations):
            last = combination.last_deviations[column] = self.last_deviations[column]
            if is_present(deviation):
                score = self.accounts[column].score(stake, caution)
                scores = scores + score
                weighted = weighted + score * where(is_carried, deviation - last, deviation)
                summed_last += last
        return scores, weighted, summed_last

    def share_out(
        self,
        forecasts: Deviations,
        shares: Lanes,
        stake: Lanes,
        caution: Lanes,
        least: Lanes,
        weights: Array[float],
    ) -> None:
        """Write each expert's weight in a mix of the lanes. Scores that sum to `least` or less are equal."""
        scores = spread(0.0)
        for column, _ in present(forecasts.deviations):
            scores = scores + self.accounts[column].score(stake, caution)
        for column, _ in present(forecasts.deviations):
            in_lanes = self.accounts[column].score(stake, caution) / scores
            weights[column] = total(shares * where(scores > least, in_lanes, 1.0 / forecasts.count))

    def remember(self, forecasts: Deviations, miss: float) -> None:
        """Keep the newest round's misses. An absent expert missed as the average did."""
        self.last_miss = miss
        for column, deviation in enumerate(forecasts.deviations):
            self.last_deviations[column] = where(is_present(deviation), deviation, 0.0)
