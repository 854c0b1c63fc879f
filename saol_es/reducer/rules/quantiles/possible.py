"""Keeping quantiles in order, and among the values that an outcome can take."""

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import larger, smaller, where
from saol_es.reducer.compiler.structs import Array, Struct, integer, number
from saol_es.reducer.portable import UNLIMITED

# After this many outcomes, an end holds against the experts' quantiles. After as many exactly at that end,
# it holds against the point forecast too.
_PROOF = 8


@step
def put_in_order(values: Array[float]) -> None:
    """Replace each run of values that cross by its mean, which gives the nearest rising sequence.

    Sorting would also stop the crossing, but would void the guarantee of coverage.
    """
    for last in range(1, len(values)):
        first, summed = last, values[last]
        mean = summed
        while first > 0 and values[first - 1] > mean:
            first -= 1
            summed += values[first]
            mean = summed / (last - first + 1)
        for index in range(first, last + 1):
            values[index] = mean


class Range(Struct):
    """Amounts are never below 0, and shares never above 1. Each is assumed until an outcome refutes it."""

    outcomes = integer()
    negatives = integer()
    zeros = integer()
    ones = integer()
    above_one = integer()
    # How near to 0, and to 1, any other outcome has come.
    gap_above_zero = number(UNLIMITED)
    gap_below_one = number(UNLIMITED)

    def floor(self, centre: float, lowest: float) -> float:
        """`lowest` is what the experts themselves think possible, which is believed at first."""
        forecast = centre if self.outcomes >= _PROOF else lowest
        return where(self.negatives == 0 and (forecast >= 0.0 or self.zeros >= _PROOF), 0.0, -UNLIMITED)

    def ceiling(self, centre: float, highest: float) -> float:
        forecast = centre if self.outcomes >= _PROOF else highest
        is_share = self.negatives == 0 and self.above_one == 0
        return where(is_share and (0.0 <= forecast <= 1.0 or self.ones >= _PROOF), 1.0, UNLIMITED)

    def rounded(self, value: float, floor: float, ceiling: float, scale: float) -> float:
        """Where outcomes are often exactly at an end and never just beside it, as sales are, neither is this.

        A low quantile of 0.03 sales would be missed on every day that has none.
        """
        if self.zeros >= _PROOF and value - floor < 0.5 * min(self.gap_above_zero, scale):
            return floor
        if self.ones >= _PROOF and ceiling - value < 0.5 * min(self.gap_below_one, scale):
            return ceiling
        return value

    def reach_out(self, issued: Array[float], point: float, floor: float, ceiling: float) -> None:
        """Widen the widest interval until it holds the point forecast, unless outcomes pile up at an end.

        On a day that is surely dry, the mean rainfall is rightly above the 95% quantile.
        """
        last = len(issued) - 1
        if self.zeros >= _PROOF:
            point = floor if issued[last] == floor else larger(point, floor)
        if self.ones >= _PROOF:
            point = ceiling if issued[0] == ceiling else smaller(point, ceiling)
        issued[0], issued[last] = smaller(point, issued[0]), larger(point, issued[last])

    def learn(self, outcome: float) -> None:
        self.outcomes += 1
        self.negatives += int(outcome < 0.0)
        self.zeros += int(outcome == 0.0)
        self.ones += int(outcome == 1.0)
        self.above_one += int(outcome > 1.0)
        if 0.0 < outcome < self.gap_above_zero:
            self.gap_above_zero = outcome
        if 0.0 < 1.0 - outcome < self.gap_below_one:
            self.gap_below_one = 1.0 - outcome
