"""What the sizes in a state depend on."""

from collections.abc import Callable
from typing import Any, NamedTuple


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


# Lengths use only + - * // and `least`, as they are also worked out as formulas and by generated code.
# A tuple gives consecutive segments, each of which grows at its own end.
Length = Callable[[Shape], int | tuple[int, ...]]


def least(first: Any, second: int) -> Any:
    return min(first, second) if isinstance(first, int) else first.least(second)


class Formula:
    """A size as text. Arithmetic on it spells out a length, which tells two layouts apart."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def __add__(self, other: object) -> "Formula":
        return Formula(f"({self} + {other})")

    def __sub__(self, other: object) -> "Formula":
        return Formula(f"({self} - {other})")

    def __rsub__(self, other: object) -> "Formula":
        return Formula(f"({other} - {self})")

    def __mul__(self, other: object) -> "Formula":
        return Formula(f"({self} * {other})")

    def __floordiv__(self, other: object) -> "Formula":
        return Formula(f"({self} // {other})")

    __radd__, __rmul__ = __add__, __mul__

    def least(self, other: int) -> "Formula":
        return Formula(f"least({self}, {other})")


FORMULAS = Shape(*map(Formula, Shape._fields))  # type: ignore[arg-type]
