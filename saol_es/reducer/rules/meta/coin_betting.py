"""The default meta rule: each candidate bets that it will beat the mixture, and weighs what it stakes.

It follows Jun, Orabona, Wright and Willett (2017), with bets that adapt to the size of the gains.
"""

from saol_es.reducer.compiler.lanes import Lanes, Mask, larger, largest, spread, sqrt, total, where
from saol_es.reducer.compiler.structs import Array, Struct, lanes, part
from saol_es.reducer.portable import FLOOR, RecentMaximum, clip, flushed
from saol_es.reducer.rules.intervals import Intervals
from saol_es.reducer.rules.meta.base import Meta

_MAX_WEALTH = 1e100


class Purses(Struct):
    """What eight candidates have won, and what they bet."""

    gains = lanes()
    squared_gains = lanes()
    wealth = lanes()
    # The fraction of its wealth that each stakes next, in (-1, 1).
    bets = lanes()

    def restart(self, fresh: Mask) -> None:
        self.gains = where(fresh, 0.0, self.gains)
        self.squared_gains = where(fresh, 0.0, self.squared_gains)
        self.wealth = where(fresh, 1.0, self.wealth)
        self.bets = where(fresh, 0.0, self.bets)

    def settle(self, returns: Lanes, gains: Lanes, head_start: float) -> None:
        """Pay the returns on the wealth, and bet anew. The caller has added the gains to their sum."""
        self.wealth = clip(self.wealth * (1.0 + returns), FLOOR, _MAX_WEALTH)
        self.squared_gains += gains * gains
        # The bet is a / sqrt(1 + a^2), for a = gains / (squared gains + head start).
        caution = self.squared_gains + head_start
        self.bets = self.gains / sqrt(caution * caution + self.gains * self.gains)


class _Priors(Struct):
    priors = lanes()


class Bettors(Purses, _Priors):
    def stakes(self) -> Lanes:
        return self.priors * larger(self.bets, 0.0) * self.wealth

    def pay_out(self, gains: Lanes) -> None:
        """Pay out gains in [-1, 1]. A candidate that staked nothing cannot lose."""
        counted = where(self.bets > 0.0, gains, larger(gains, 0.0))
        self.gains += counted
        self.settle(counted * self.bets, counted, 2.0)


class CoinBetting(Meta):
    group_type = Bettors
    is_linearised = True

    scale = part(RecentMaximum)

    def advance(self, group: int, intervals: Intervals, fresh: Mask) -> None:
        self.groups[group].priors = intervals.roots
        self.groups[group].restart(fresh)

    def weigh(self, weights: Array[Lanes]) -> None:
        """In proportion to the stakes, or to the priors while nobody bets."""
        stakes = priors = spread(0.0)
        for group in range(len(weights)):
            stakes = stakes + self.groups[group].stakes()
            priors = priors + self.groups[group].priors
        staked = total(stakes)
        scale = 1.0 / (staked if staked > 0.0 else total(priors))
        for group, bettors in enumerate(self.groups):
            weights[group] = (bettors.stakes() if staked > 0.0 else bettors.priors) * scale

    def learn(self, gains: Array[Lanes]) -> None:
        """Bring gains into [-1, 1] by their recent maximum, shared among the rounds decided together."""
        magnitudes = spread(0.0)
        for group in range(len(gains)):
            magnitudes = larger(abs(gains[group]), magnitudes)
        scale = self.scale.include(largest(magnitudes)) * self.settings.together
        if scale > 0.0:
            for group in range(len(gains)):
                self.groups[group].pay_out(flushed(gains[group] / scale))
