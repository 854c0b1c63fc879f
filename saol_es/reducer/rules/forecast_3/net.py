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
    # Whether the plain average, and each expert, had a stake when the net decided.
    is_average_backed = integer()
    is_backed = array(integer(), per_column)


class Net(net.Net):
    # The fading maximum of the risks that were within the scale.
    usual_risk = number()
    # The largest size that an epoch has set aside, and that epoch.
    excused = number()
    excused_in = integer()

    place_stakes = net.Net.decide

    def decide(self, context: Array[float], wager: Wager) -> None:  # type: ignore[override]
        self.place_stakes(context, wager)
        has_bets = self.has_bets != 0
        wager.is_average_backed = has_bets and largest(self.averages_wealth) > THRESHOLD
        for column in range(len(context)):
            wager.is_backed[column] = has_bets and largest(self.wealth[column]) > THRESHOLD

    def size_of(self, regrets: Array[float], experts: int, forecasters_regret: float, wager: Wager) -> float:
        """First clip the regrets to rivals that lost by far more than is usual, and had no stake.

        The risk is the largest regret that may not be clipped: one above 0, or to whatever had a stake.
        """
        risk = abs(forecasters_regret)
        for rival in range(experts + 1):
            is_backed = wager.is_backed[rival] if rival < experts else wager.is_average_backed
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
