"""The paper's meta rule: Algorithm 1 and Equation 2."""

from saol_es.reducer.compiler.lanes import Lanes, Mask, smaller, spread, total, where
from saol_es.reducer.compiler.structs import Array, Struct, lanes
from saol_es.reducer.portable import TINY, clip
from saol_es.reducer.rules.intervals import Intervals
from saol_es.reducer.rules.meta.base import Meta


class Weights(Struct):
    rates = lanes()
    weights = lanes()


class Saol(Meta):
    group_type = Weights

    def advance(self, group: int, intervals: Intervals, fresh: Mask) -> None:
        """An interval I enters with its rate, min(1/2, 1 / sqrt |I|), as its weight."""
        held = self.groups[group]
        held.rates = smaller(intervals.inverse_roots, 0.5)
        held.weights = where(fresh, held.rates, held.weights)

    def weigh(self, weights: Array[Lanes]) -> None:
        sums = spread(0.0)
        for group in range(len(weights)):
            sums += self.groups[group].weights
        scale = 1.0 / total(sums)
        for group in range(len(weights)):
            weights[group] = self.groups[group].weights * scale

    def learn(self, gains: Array[Lanes]) -> None:
        """Reward each interval for beating the mixture: w *= 1 + eta * r (Equation 2).

        Regrets lie in [-1, 1] and rates are at most 1/2, so weights stay positive.
        """
        for held, gain in zip(self.groups, gains):
            regrets = clip(gain * self.settings.loss_scale, -1.0, 1.0)
            weights = held.weights * (1.0 + held.rates * regrets)
            # Lemma 1 keeps weights far below the ceiling, unless outcomes come late.
            held.weights = where(held.rates > 0.0, clip(weights, TINY, 1e30), 0.0)
