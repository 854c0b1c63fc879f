"""Telling an arm whose rewards have stopped from one whose rewards are only late, or few."""

from saol_es.reducer.compiler.lanes import larger, smaller
from saol_es.reducer.compiler.structs import Struct, integer, number

# A reward is overdue after this many times the usual lag.
_PATIENCE = 2.0
# Where this many rewards were to be expected, none comes by chance less than once in a hundred times.
_TOLERATED = 5.0
_MEMORY = 64.0


class Arrivals(Struct):
    """The rewards of one arm, or of all. Lags and moments are counted in rounds."""

    plays = number()
    rewards = number()
    lag = number()
    # When the newest reward came, and the share of plays that had been rewarded then.
    heard_at = integer()
    rate = number(0.5)
    # The first play since then, or 0; and the plays made since that one became overdue.
    silent_from = integer()
    overdue = number()

    def play(self, round_number: int, everyone: "Arrivals") -> None:
        """Silence counts only while other rewards come. So a batch, or an outage of all, blames no arm."""
        self.plays += 1.0
        if not self.silent_from:
            self.silent_from = round_number
        if everyone.heard_at - self.silent_from > _PATIENCE * (self.lag if self.rewards else everyone.lag):
            self.overdue += 1.0

    def hear(self, round_number: int, clock: int) -> None:
        self.rewards += 1.0
        self.lag += (1 + clock - round_number - self.lag) / smaller(self.rewards, _MEMORY)
        self.rate = self.rewards / larger(self.plays, self.rewards)
        self.heard_at, self.silent_from, self.overdue = clock, 0, 0.0

    def doubt(self) -> float:
        """How many more rewards have failed to come than chance explains."""
        return larger(self.overdue * self.rate - _TOLERATED, 0.0)
