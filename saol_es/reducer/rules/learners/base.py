"""What learners have in common. Each holds eight instances, one to a lane."""

from abc import ABC, abstractmethod
from typing import ClassVar

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import Lanes, Mask, any_lane, larger, spread, where
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, number, per_column
from saol_es.reducer.rules.intervals import Intervals


class Advice(Struct):
    """A forecast or a loss for each present column. Testing an integer is cheaper than testing for NaN."""

    count = number()
    is_present = array(integer(), per_column)
    # 0 where absent.
    values = array(number(), per_column)

    def put(self, column: int, is_there: bool, value: float) -> bool:
        self.is_present[column], self.values[column] = is_there, where(is_there, value, 0.0)
        return is_there

    def sum_of(self, weights: Array[Lanes]) -> Lanes:
        """The total weight of the present columns."""
        sums = spread(0.0)
        for column in range(len(weights)):
            if self.is_present[column]:
                sums += weights[column]
        return sums

    def normalise(self, scores: Array[Lanes], sums: Lanes, weights: Array[Lanes]) -> None:
        """Make weights from scores, which may be the same array, given their sum over the present columns."""
        scale = 1.0 / sums
        for column in range(len(weights)):
            weights[column] = scores[column] * scale if self.is_present[column] else spread(0.0)


class Learner(Struct):
    # What to add to the learner's name for each candidate that an instance offers.
    offer_names: ClassVar[tuple[str, ...]] = ("",)

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        """Start a new instance in each `fresh` lane."""


class Weigher(Learner, ABC):
    """A learner of weights over the columns, which leaves an absent column's standing as it is."""

    # Whether it learns from losses in [0, 1], instead of from regrets of any size.
    needs_unit_losses = False

    @abstractmethod
    def weigh(self, intervals: Intervals, offer: int, advice: Advice, weights: Array[Lanes]) -> None:
        """Write a distribution over the present columns, of which there is at least one."""

    def learn(self, intervals: Intervals, advice: Advice, own: Lanes, slopes: Lanes, taught: Mask) -> None:
        """The regret to a present column is `slopes * (own - value)`, which is 0 unless `taught`."""


@step
def simplex_thresholds(points: Array[Lanes], lowest: float) -> Lanes:
    """The level, `lowest` or more, above which coordinates sum to 1, found with no sort (Michelot, 1986)."""
    thresholds = spread(lowest)
    for _ in range(len(points)):
        sums, counts = spread(-1.0), spread(0.0)
        for axis in range(len(points)):
            is_kept = points[axis] > thresholds
            sums += where(is_kept, points[axis], 0.0)
            counts += 1.0 * is_kept
        if not any_lane(sums / counts > thresholds):
            break
        thresholds = larger(sums / counts, thresholds)
    return thresholds


class Average(Weigher):
    """Equal weights, for ever."""

    def weigh(self, intervals: Intervals, offer: int, advice: Advice, weights: Array[Lanes]) -> None:
        for column in range(len(weights)):
            weights[column] = spread(advice.is_present[column] / advice.count)
