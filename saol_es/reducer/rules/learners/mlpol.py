"""MLpol (Gaillard, Stoltz and van Erven, 2014): polynomial weights with a rate for each expert."""

from saol_es.reducer.arrays import reset
from saol_es.reducer.compiler.lanes import Lanes, Mask, larger, spread, where
from saol_es.reducer.compiler.structs import Array, array, lanes, per_column
from saol_es.reducer.portable import TINY, flushed
from saol_es.reducer.rules.intervals import Intervals
from saol_es.reducer.rules.learners.base import Advice, Weigher


class Mlpol(Weigher):
    """Weights in proportion to max(R, 0) / (V + B), or equal where all are 0, as in the R package opera."""

    # For each expert R, the sum of its regrets, and V, of their squares; and B, the largest such square.
    regrets = array(lanes(), per_column)
    squares = array(lanes(), per_column)
    largest_square = lanes()

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        reset(self.regrets, fresh, 0.0)
        reset(self.squares, fresh, 0.0)
        self.largest_square = where(fresh, 0.0, self.largest_square)

    def weigh(self, intervals: Intervals, offer: int, advice: Advice, weights: Array[Lanes]) -> None:
        floor, sums = larger(self.largest_square, TINY), spread(0.0)
        for column in range(len(weights)):
            if advice.is_present[column]:
                weights[column] = larger(self.regrets[column], 0.0) / (self.squares[column] + floor)
                sums += weights[column]
        undecided = sums < TINY
        reset(weights, undecided, 1.0)
        advice.normalise(weights, where(undecided, advice.count, sums), weights)

    def learn(self, intervals: Intervals, advice: Advice, own: Lanes, slopes: Lanes, taught: Mask) -> None:
        largest = self.largest_square
        for column in range(len(self.regrets)):
            if advice.is_present[column]:
                regret = slopes * flushed(own - advice.values[column])
                self.regrets[column] += regret
                self.squares[column] += regret * regret
                largest = larger(regret * regret, largest)
        self.largest_square = largest
