"""The meta rule of both stages: coin betting over eight candidates, each on its own intervals.

It differs from `meta.coin_betting` in ways that favour a blend of candidates over a single winner.
"""

import math
from collections.abc import Sequence
from typing import ClassVar

from saol_es.reducer.compiler.lanes import Lanes, Mask, larger, largest, smaller, sqrt, total, where
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import lanes, part
from saol_es.reducer.portable import FLOOR, RecentMaximum, flushed
from saol_es.reducer.rules.forecast_1.lineup import Entrant
from saol_es.reducer.rules.meta.coin_betting import Purses

# Candidates risk only this part of their bet, so that one lucky streak does not take all the weight.
_RISKED = 1 / 8
# Everyone keeps a small stake, which makes the weights continuous in the data.
_LEAST_STAKE = 1 / 1024
# Gains that are this small beside what the round put at stake are never scaled up to full size.
_FAINT = math.ldexp(1.0, -20)


class Panel(Purses):
    lengths: ClassVar[tuple[float, ...]]
    # The root of each interval's length, or 0 for a lane that is no candidate.
    priors: ClassVar[tuple[float, ...]]

    wealth = lanes(1.0)
    scale = part(RecentMaximum)

    def starting(self, round_number: int) -> Mask:
        """The lanes in which a new interval starts: those whose length divides the round."""
        return packed(self.lengths) <= float(round_number & -round_number)

    def still_in(self, round_number: int, clock: int) -> Mask:
        """The lanes whose instance took part in a round and is still running at `clock`."""
        return packed(self.lengths) > float(round_number ^ clock)

    def shares(self, round_number: int) -> Lanes:
        priors = smaller(packed(self.priors), sqrt(float(round_number)))
        stakes = priors * (self.bets * self.wealth + _LEAST_STAKE)
        return stakes * (1.0 / total(stakes))

    def pay_out(self, regrets: Lanes, at_stake: float, age: float, scored: Mask) -> None:
        """Pay out the mix's linearised regret to each candidate.

        A decision made `age` rounds after the newest known outcome shares its error with that many others.
        """
        regrets = where(packed(self.priors) > 0.0, regrets, 0.0)
        scale = larger(self.scale.include(largest(abs(regrets))), at_stake * _FAINT) * age
        if scale > FLOOR * FLOOR:
            gains = where(scored, flushed(regrets * (1.0 / scale)), 0.0)
            self.gains = larger(self.gains + gains, 0.0)
            self.settle(_RISKED * self.bets * gains, gains, 0.5)


def panel_of(entrants: Sequence[Entrant], left_out: int | None = None) -> type[Panel]:
    lengths = tuple(math.inf if entrant.level is None else float(1 << entrant.level) for entrant in entrants)
    priors = tuple(0.0 if index == left_out else math.sqrt(length) for index, length in enumerate(lengths))
    return Panel.having(lengths=lengths, priors=priors)
