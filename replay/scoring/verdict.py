"""Whether combining helped: as data, and in words."""

from collections.abc import Mapping
from math import isclose
from typing import Literal

from attrs import frozen

Kind = Literal["helped", "unclear", "not_helped", "nothing_learned", "compared"]
# Our figure and a rival's, on the rounds that they share. Lower is better.
Pair = tuple[float, float]

SIGNIFICANT = 0.05
# Figures that differ by a smaller share than this may differ only by the rounding of their sums.
TOLERANCE = 1e-9


@frozen(kw_only=True)
class Verdict:
    """What a backtest found of the point forecasts, or of the quantiles.

    Attributes:
        kind: "unclear" is a gain that could be chance. "compared" is for a figure that has no test.
        headline, detail: The same in words, and the figures behind it.
        unbeaten: The rivals that did at least as well as we did.
        from_weights, from_offset: The shares of the plain average's loss that each of them saved.
    """

    kind: Kind
    of: Literal["points", "quantiles"]
    headline: str
    detail: str
    unbeaten: tuple[str, ...] = ()
    from_weights: float | None = None
    from_offset: float | None = None

    def __str__(self) -> str:
        return f"{self.headline}: {self.detail}"


def judge(rivals: Mapping[str, Pair], p_value: float | None) -> Kind:
    """Combining helped only if it beat every rival, by a margin that chance would seldom give."""
    if unbeaten(rivals):
        return "not_helped"
    return "helped" if p_value is not None and p_value < SIGNIFICANT else "unclear"


def unbeaten(rivals: Mapping[str, Pair]) -> tuple[str, ...]:
    return tuple(name for name, pair in rivals.items() if not is_lower(*pair))


def is_lower(one: float, other: float) -> bool:
    return one < other and not isclose(one, other, rel_tol=TOLERANCE)
