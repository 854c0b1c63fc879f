"""What learners have in common. Each holds eight instances, one to a lane."""

from typing import ClassVar

from saol_es.reducer.compiling import step
from saol_es.reducer.constants import Constants
from saol_es.reducer.intervals import Intervals
from saol_es.reducer.lanes import Lanes, Mask, spread, where
from saol_es.reducer.portable import is_present
from saol_es.reducer.structs import Array, Struct, shared


class Learner(Struct):
    # What to add to the learner's name for each candidate that an instance offers.
    offer_names: ClassVar[tuple[str, ...]] = ("",)

    settings = shared(Constants)

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        """Start a new instance in each `fresh` lane."""


class Weigher(Learner):
    """A learner of weights over the columns. In `values`, an absent column is NaN, and is left alone."""

    # Whether it learns from losses in [0, 1], instead of from regrets of any size.
    needs_unit_losses = False

    def weigh(self, intervals: Intervals, offer: int, values: Array[float], weights: Array[Lanes]) -> None:
        """Write a distribution over the present columns, of which there is at least one."""
        raise NotImplementedError

    def learn(
        self, intervals: Intervals, values: Array[float], own: Lanes, slopes: Lanes, taught: Mask
    ) -> None:
        """The regret to a column is `slopes * (own - values[column])`, which is 0 unless `taught`."""


@step
def weighted_sum(weights: Array[Lanes], values: Array[float]) -> Lanes:
    sums = spread(0.0)
    for column in range(len(values)):
        if is_present(values[column]):
            sums += weights[column] * values[column]
    return sums


@step
def present_sum(weights: Array[Lanes], values: Array[float]) -> Lanes:
    sums = spread(0.0)
    for column in range(len(values)):
        if is_present(values[column]):
            sums += weights[column]
    return sums


@step
def count_present(values: Array[float]) -> float:
    count = 0
    for column in range(len(values)):
        count += is_present(values[column])
    return float(count)


@step
def normalise(scores: Array[Lanes], values: Array[float], weights: Array[Lanes]) -> None:
    """Make weights in proportion to the present columns' scores, which may be the same array."""
    scale = 1.0 / present_sum(scores, values)
    for column in range(len(values)):
        weights[column] = scores[column] * scale if is_present(values[column]) else spread(0.0)


@step
def reset(rows: Array[Lanes], fresh: Mask, value: float) -> None:
    for index in range(len(rows)):
        rows[index] = where(fresh, value, rows[index])


class Average(Weigher):
    """Equal weights, for ever."""

    def weigh(self, intervals: Intervals, offer: int, values: Array[float], weights: Array[Lanes]) -> None:
        share = 1.0 / count_present(values)
        for column in range(len(values)):
            weights[column] = spread(where(is_present(values[column]), share, 0.0))
