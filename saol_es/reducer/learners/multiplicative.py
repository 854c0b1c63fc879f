"""Learners that multiply each expert's weight by a factor that falls with its loss.

Weights start at 1, and an update keeps the sum of those present. So they never all underflow, an
absent expert keeps its standing, and a newcomer enters as if it had been absent all along.
"""

from saol_es.reducer.intervals import Intervals
from saol_es.reducer.lanes import Lanes, Mask, binary_exponent, larger, smaller, spread, sqrt, where
from saol_es.reducer.learners.base import Weigher, count_present, normalise, present_sum, reset, weighted_sum
from saol_es.reducer.portable import FLOOR, exp, is_present, log, log_of
from saol_es.reducer.structs import Array, array, lanes, number, per_column


class Multiplicative(Weigher):
    needs_unit_losses = True

    weights = array(lanes(1.0), per_column)

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        reset(self.weights, fresh, 1.0)

    def weigh(self, intervals: Intervals, offer: int, values: Array[float], weights: Array[Lanes]) -> None:
        normalise(self.weights, values, weights)

    def mean_loss(self, losses: Array[float]) -> Lanes:
        """By the weights of now, which are not those of the decision if its outcome came late."""
        return weighted_sum(self.weights, losses) / present_sum(self.weights, losses)

    def restore(self, losses: Array[float], earlier_sum: Lanes, shares: Lanes, taught: Mask) -> None:
        """Bring the present weights back to their earlier sum, then move each a share of the way to 1."""
        kept = (1.0 - shares) * earlier_sum / present_sum(self.weights, losses)
        kept, shares = where(taught, kept, 1.0), where(taught, shares, 0.0)
        for column in range(len(losses)):
            if is_present(losses[column]):
                self.weights[column] = larger(self.weights[column] * kept + shares, FLOOR)


class MultiplicativeWeights(Multiplicative):
    """w *= 1 - eta * loss, with eta = min(1/2, sqrt(ln N / |I|)): the paper's regret of 2 sqrt(|I| ln N)."""

    # N, and sqrt(ln N), which is worked out again only when N changes.
    experts = number()
    root_log_experts = number()

    def learn(
        self, intervals: Intervals, values: Array[float], own: Lanes, slopes: Lanes, taught: Mask
    ) -> None:
        experts = count_present(values)
        if experts != self.experts:
            self.experts, self.root_log_experts = experts, sqrt(log_of(experts))
        rates = slopes * smaller(self.root_log_experts * intervals.inverse_roots, 0.5)
        sums = present_sum(self.weights, values)
        scale = sums / (sums - rates * weighted_sum(self.weights, values))
        cost = rates * scale
        for column in range(len(values)):
            if is_present(values[column]):
                self.weights[column] = larger(self.weights[column] * (scale - cost * values[column]), FLOOR)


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

    def learn(
        self, intervals: Intervals, values: Array[float], own: Lanes, slopes: Lanes, taught: Mask
    ) -> None:
        rates = slopes * self.rates(intervals, count_present(values))
        earlier_sum = present_sum(self.weights, values)
        for column in range(len(values)):
            if is_present(values[column]):
                self.weights[column] *= exp(-rates * values[column])
        self.restore(values, earlier_sum, self.shares(intervals), taught)


class Exp3S(FixedShare):
    """Fixed-Share on estimated losses, with uniform exploration (Auer et al., 2002): tracks a bandit."""

    def tuned_rates(self, lengths: Lanes, experts: float) -> Lanes:
        """An estimate's second moment is up to N, where a full loss's is up to 1/4."""
        return sqrt(2.0 * self.complexity(lengths, experts) / (experts * lengths))

    def weigh(self, intervals: Intervals, offer: int, values: Array[float], weights: Array[Lanes]) -> None:
        arms = count_present(values)
        exploration = smaller(0.5 * arms * self.rates(intervals, arms), 0.5)
        normalise(self.weights, values, weights)
        for column in range(len(values)):
            if is_present(values[column]):
                weights[column] = (1.0 - exploration) * weights[column] + exploration / arms


class Tracker(Multiplicative):
    """The default for experts: each level follows the best expert at its own pace, and never forgets all.

    An interval inherits its level's weights. Besides them it offers their fourth powers, which
    commit to a clear leader sooner.
    """

    offer_names = ("", ", sharpened")
    boldness = 2.5

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        """Keep the weights."""

    def weigh(self, intervals: Intervals, offer: int, values: Array[float], weights: Array[Lanes]) -> None:
        for column in range(len(values)):
            squares = self.weights[column] * self.weights[column]
            weights[column] = squares * squares if offer else self.weights[column]
        normalise(weights, values, weights)

    def learn(
        self, intervals: Intervals, values: Array[float], own: Lanes, slopes: Lanes, taught: Mask
    ) -> None:
        lengths = intervals.at_least_one()
        # ceil(log2 N) + floor(log2 n)
        bits = binary_exponent(spread(2.0 * count_present(values) - 1.0)) + binary_exponent(lengths)
        rates = slopes * self.boldness * sqrt(bits) * intervals.inverse_roots
        earlier_sum, mean_loss = present_sum(self.weights, values), self.mean_loss(values)
        for column in range(len(values)):
            if is_present(values[column]):
                # x + sqrt(1 + x^2) is exp(x) to second order, but grows only linearly.
                gain = rates * (mean_loss - values[column])
                self.weights[column] *= gain + sqrt(1.0 + gain * gain)
        self.restore(values, earlier_sum, 1.0 / (lengths + 1.0), taught)
