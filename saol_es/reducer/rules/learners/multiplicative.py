"""Learners that multiply each expert's weight by a factor that falls with its loss.

Weights start at 1, and an update keeps the sum of those present. So they never all underflow, an
absent expert keeps its standing, and a newcomer enters as if it had been absent all along.
"""

from saol_es.reducer.arrays import reset, weighted_sum
from saol_es.reducer.compiler.lanes import Lanes, Mask, binary_exponent, larger, smaller, spread, sqrt, where
from saol_es.reducer.compiler.structs import Array, array, lanes, number, per_column
from saol_es.reducer.portable import FLOOR, TINY, exp, is_present, log, log_of
from saol_es.reducer.rules.intervals import Intervals
from saol_es.reducer.rules.learners.base import Advice, Weigher


class Multiplicative(Weigher):
    needs_unit_losses = True

    weights = array(lanes(1.0), per_column)

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        reset(self.weights, fresh, 1.0)

    def weigh(self, intervals: Intervals, offer: int, advice: Advice, weights: Array[Lanes]) -> None:
        advice.normalise(self.weights, advice.sum_of(self.weights), weights)

    def restore(self, advice: Advice, earlier_sums: Lanes, shares: Lanes, taught: Mask) -> None:
        """Bring the present weights back to their earlier sum, then move each a share of the way to 1."""
        kept = where(taught, (1.0 - shares) * earlier_sums / advice.sum_of(self.weights), 1.0)
        given = where(taught, shares, 0.0)
        for column in range(len(self.weights)):
            if advice.is_present[column]:
                self.weights[column] = larger(self.weights[column] * kept + given, FLOOR)


class MultiplicativeWeights(Multiplicative):
    """w *= 1 - eta * loss, with eta = min(1/2, sqrt(ln N / |I|)): the paper's regret of 2 sqrt(|I| ln N)."""

    # N, and sqrt(ln N), which is worked out again only when N changes.
    experts = number()
    root_log_experts = number()

    def learn(self, intervals: Intervals, advice: Advice, own: Lanes, slopes: Lanes, taught: Mask) -> None:
        # The mean loss is by the weights of now, which are not the decision's if its outcome came late.
        inverse, mean_losses = 1.0 / advice.sum_of(self.weights), spread(0.0)
        for column in range(len(self.weights)):
            mean_losses += self.weights[column] * inverse * advice.values[column]
        if advice.count != self.experts:
            self.experts, self.root_log_experts = advice.count, sqrt(log_of(advice.count))
        rates = slopes * smaller(self.root_log_experts * intervals.inverse_roots, 0.5)
        # Dividing every factor by their mean keeps the sum.
        scale = 1.0 / (1.0 - rates * mean_losses)
        cost, is_everyone = rates * scale, advice.count == len(self.weights)
        for column in range(len(self.weights)):
            if is_everyone or advice.is_present[column]:
                factor = scale - cost * advice.values[column]
                self.weights[column] = larger(self.weights[column] * factor, TINY)


class FixedShare(Multiplicative):
    """Exponential weights that share a little with everyone each round (Herbster and Warmuth, 1998)."""

    def complexity(self, lengths: Lanes, experts: float) -> Lanes:
        """About the logarithm of the number of sequences with m switches: (m + 1) ln N + m ln(e T / m)."""
        switches = smaller(lengths, self.settings.switches)
        timing = switches * (1.0 + log(lengths / larger(switches, 1.0)))
        return (switches + 1.0) * log_of(experts) + timing

    def tuned_rates(self, lengths: Lanes, experts: float) -> Lanes:
        return sqrt(8.0 * self.complexity(lengths, experts) / lengths)

    def rates(self, intervals: Intervals, experts: float) -> Lanes:
        if is_present(self.settings.rate):
            return spread(self.settings.rate)
        return self.tuned_rates(intervals.at_least_one(), experts)

    def shares(self, intervals: Intervals) -> Lanes:
        if is_present(self.settings.share):
            return spread(self.settings.share)
        return self.settings.switches / (intervals.at_least_one() + self.settings.switches)

    def learn(self, intervals: Intervals, advice: Advice, own: Lanes, slopes: Lanes, taught: Mask) -> None:
        rates, earlier_sums = slopes * self.rates(intervals, advice.count), advice.sum_of(self.weights)
        for column in range(len(self.weights)):
            if advice.values[column]:
                self.weights[column] *= exp(-rates * advice.values[column])
        self.restore(advice, earlier_sums, self.shares(intervals), taught)


class Exp3S(FixedShare):
    """Fixed-Share on estimated losses, with uniform exploration (Auer et al., 2002): tracks a bandit."""

    def tuned_rates(self, lengths: Lanes, experts: float) -> Lanes:
        """An estimate's second moment is up to N, where a full loss's is up to 1/4."""
        return sqrt(2.0 * self.complexity(lengths, experts) / (experts * lengths))

    def weigh(self, intervals: Intervals, offer: int, advice: Advice, weights: Array[Lanes]) -> None:
        exploration = smaller(0.5 * advice.count * self.rates(intervals, advice.count), 0.5)
        exploited, explored = (1.0 - exploration) / advice.sum_of(self.weights), exploration / advice.count
        for column in range(len(weights)):
            weights[column] = (self.weights[column] * exploited + explored) * advice.is_present[column]


class Tracker(Multiplicative):
    """The default for experts: each level follows the best expert at its own pace, and never forgets all.

    An interval inherits its level's weights. Besides them it offers their fourth powers, which
    commit to a clear leader sooner.
    """

    offer_names = ("", ", sharpened")
    boldness = 2.5

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        """Keep the weights."""

    def weigh(self, intervals: Intervals, offer: int, advice: Advice, weights: Array[Lanes]) -> None:
        for column in range(len(weights)):
            squares = self.weights[column] * self.weights[column]
            weights[column] = squares * squares if offer else self.weights[column]
        advice.normalise(weights, advice.sum_of(weights), weights)

    def learn(self, intervals: Intervals, advice: Advice, own: Lanes, slopes: Lanes, taught: Mask) -> None:
        lengths = intervals.at_least_one()
        # ceil(log2 N) + floor(log2 n)
        bits = binary_exponent(spread(2.0 * advice.count - 1.0)) + binary_exponent(lengths)
        rates = slopes * self.boldness * sqrt(bits) * intervals.inverse_roots
        # The mean loss is by the weights of now, which are not the decision's if its outcome came late.
        earlier_sums = advice.sum_of(self.weights)
        mean_losses = weighted_sum(self.weights, advice.values) / earlier_sums
        for column in range(len(self.weights)):
            if advice.is_present[column]:
                # x + sqrt(1 + x^2) is exp(x) to second order, but grows only linearly.
                gain = rates * (mean_losses - advice.values[column])
                self.weights[column] *= gain + sqrt(1.0 + gain * gain)
        self.restore(advice, earlier_sums, 1.0 / (lengths + 1.0), taught)
