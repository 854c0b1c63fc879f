"""The net of revision 3, whose scale a glitch does not raise. A scale far too large stops all betting.

docs/guarantee.md has the proof.
"""

from saol_es.reducer.compiler.lanes import larger, largest, smaller
from saol_es.reducer.compiler.structs import Array, array, integer, number, per_column
from saol_es.reducer.rules.forecast_2 import net
from saol_es.reducer.rules.forecast_2.common import faded
from saol_es.reducer.rules.forecast_2.net import THRESHOLD

_KEPT = 1.0 - 1.0 / 256


class Wager(net.Wager):
    round = number()


class Net(net.Net):
    # The fading maximum of the risks that were within the scale.
    usual_risk = number()
    # The largest size that an epoch has set aside, and that epoch.
    excused = number()
    excused_in = integer()
    # The last round in which the plain average, and each expert, had a stake.
    average_backed_in = number()
    backed_in = array(number(), per_column)

    place_stakes = net.Net.decide

    def decide(self, context: Array[float], wager: Wager) -> None:  # type: ignore[override]
        self.place_stakes(context, wager)
        wager.round = self.totals.rounds
        if not self.has_bets:
            return
        if largest(self.averages_wealth) > THRESHOLD:
            self.average_backed_in = wager.round
        for column in range(len(context)):
            if largest(self.wealth[column]) > THRESHOLD:
                self.backed_in[column] = wager.round

    def size_of(self, regrets: Array[float], experts: int, forecasters_regret: float, wager: Wager) -> float:
        """First clip the regrets to rivals that lost by far more than is usual, and have had no stake since.

        The risk is the largest regret that may not be clipped: one above 0, or to whatever was backed.
        """
        risk = abs(forecasters_regret)
        for rival in range(experts + 1):
            is_backed = (self.backed_in[rival] if rival < experts else self.average_backed_in) >= wager.round
            risk = larger(abs(regrets[rival]) if is_backed else regrets[rival], risk)
        if risk <= self.totals.scale:
            self.usual_risk = larger(risk, faded(self.usual_risk, _KEPT))
        size, limit = risk, larger(risk, self.usual_risk)
        for rival in range(experts + 1):
            regrets[rival] = larger(regrets[rival], -limit)
            size = larger(-regrets[rival], size)
        return size

    def counted(self, size: float) -> float:
        """All but the largest of an epoch count, so one faulty outcome does not end it."""
        excused = self.excused if self.excused_in == self.epoch else 0.0
        self.excused, self.excused_in = larger(size, excused), self.epoch
        return smaller(size, excused)
