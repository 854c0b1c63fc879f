"""Bernstein online aggregation (Wintenberger, 2017), with a rate for each expert that needs no range."""

from saol_es.reducer.arrays import reset
from saol_es.reducer.compiler.lanes import Lanes, Mask, larger, spread, sqrt, where
from saol_es.reducer.compiler.structs import Array, array, lanes, per_column
from saol_es.reducer.portable import difference, exp, flushed
from saol_es.reducer.rules.intervals import Intervals
from saol_es.reducer.rules.learners.base import Advice, Weigher

# A rate is 1 / sqrt(2.2 V), so its product with any regret so far is below 0.68.
_CAUTION = 2.2


class Boa(Weigher):
    """Weights in proportion to rate * exp(rate * sum(r - rate * r^2)), over an expert's regrets r."""

    penalised_regrets = array(lanes(), per_column)
    squares = array(lanes(), per_column)
    # 0 for an expert that has had no regret yet.
    rates = array(lanes(), per_column)

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        reset(self.penalised_regrets, fresh, 0.0)
        reset(self.squares, fresh, 0.0)
        reset(self.rates, fresh, 0.0)

    def weigh(self, intervals: Intervals, offer: int, advice: Advice, weights: Array[Lanes]) -> None:
        """An untried expert gets the mean weight of the others."""
        top, tried = spread(-1e300), spread(0.0)
        for column in range(len(weights)):
            is_tried = self.rates[column] * advice.is_present[column] > 0.0
            weights[column] = self.rates[column] * self.penalised_regrets[column]
            top = where(is_tried, larger(weights[column], top), top)
            tried += 1.0 * is_tried
        for column in range(len(weights)):
            weights[column] = self.rates[column] * exp(weights[column] - top)
        mean = where(tried > 0.0, advice.sum_of(weights) / tried, 1.0)
        for column in range(len(weights)):
            weights[column] = where(self.rates[column] > 0.0, weights[column], mean)
        advice.normalise(weights, mean * advice.count, weights)

    def learn(self, intervals: Intervals, advice: Advice, own: Lanes, slopes: Lanes, taught: Mask) -> None:
        for column in range(len(self.rates)):
            if advice.is_present[column]:
                regret = slopes * flushed(difference(own, spread(advice.values[column])))
                squares = self.squares[column] = self.squares[column] + regret * regret
                rate = self.rates[column] = where(squares > 0.0, 1.0 / sqrt(_CAUTION * squares), 0.0)
                self.penalised_regrets[column] += regret - rate * (regret * regret)
