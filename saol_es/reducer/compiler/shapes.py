"""What the sizes in a state depend on."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from attrs import frozen


class Shape(NamedTuple):
    """A state's first cells hold this."""

    columns: int
    labels: int
    # There is room for every round below 2 ** levels.
    levels: int
    # There is room for this many pending rounds.
    capacity: int
    # The levels of the quantiles that are issued.
    quantiles: int = 0
    # The fields that records have after the outcome, where their layout is extended.
    extras: int = 0
    # There is room for this many series or categories.
    keys: int = 0
    # How many of a bandit's columns are arms, and how many are features.
    arms: int = 0
    features: int = 0
    # 1 where each series of a panel also has a rule of its own.
    own_rules: int = 0


# Lengths use only + - * // and `least`, as they are also worked out as formulas.
# A tuple gives consecutive segments, each of which grows at its own end.
Length = Callable[[Shape], int | tuple[int, ...]]


def least(first: Any, second: int) -> int:
    return min(first, second) if isinstance(first, int) else cast(int, Formula("least", first, second))


@frozen(eq=False)
class Formula:
    """A size in terms of any shape. Its text tells two layouts apart, and kernels work it out as they run."""

    # "size", whose first operand is a place in the shape; "least"; or the name of an LLVM instruction.
    operation: str
    first: Any
    second: Any = 0

    def __add__(self, other: object) -> "Formula":
        return self if other == 0 else Formula("add", self, other)

    def __sub__(self, other: object) -> "Formula":
        return Formula("sub", self, other)

    def __mul__(self, other: object) -> "Formula":
        return self if other == 1 else Formula("mul", self, other)

    def __floordiv__(self, other: object) -> "Formula":
        return Formula("udiv", self, other)

    __radd__, __rmul__ = __add__, __mul__


FORMULAS = Shape(*(Formula("size", axis) for axis in range(len(Shape._fields))))  # type: ignore[arg-type]
