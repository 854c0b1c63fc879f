"""What every meta rule does, and the one that leaves a learner alone."""

from typing import Any, ClassVar, Self

from saol_es.reducer.compiler.lanes import Lanes, Mask, lane_numbers
from saol_es.reducer.compiler.structs import Array, Length, Struct, array, part
from saol_es.reducer.rules.intervals import Intervals


class Meta(Struct):
    """Weights over candidates, which come in groups of eight lanes."""

    group_type: ClassVar[type[Struct]] = Struct
    # Whether gains come from the tangent of the loss at the mixture, instead of the loss itself.
    is_linearised = False

    groups: Any = array(part(Struct), 0)

    @classmethod
    def over(cls, groups: Length | int) -> type[Self]:
        return cls.having(groups=array(part(cls.group_type), groups))

    def advance(self, group: int, intervals: Intervals, fresh: Mask) -> None:
        """Before every decision: start new candidates in the `fresh` lanes of a group."""

    def weigh(self, weights: Array[Lanes]) -> None:
        """Write each candidate's probability, which is 0 in lanes that are not active."""
        raise NotImplementedError

    def learn(self, gains: Array[Lanes]) -> None:
        """Take the mixture's loss minus each candidate's, which is 0 for those that are not scored."""


class Alone(Meta):
    """`--meta none`: all weight is on the first lane."""

    def weigh(self, weights: Array[Lanes]) -> None:
        weights[0] = 1.0 * (lane_numbers() == 0.0)
