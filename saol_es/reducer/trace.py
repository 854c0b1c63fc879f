"""The reducer's account of one decision."""

from collections.abc import Iterable
from typing import Literal

from attrs import frozen


@frozen
class Candidate:
    """One instance of a learner, as it took part in a decision."""

    name: str
    # Its interval is [first, last], of length 2 ** level. One that runs for ever has no level and no last.
    level: int | None
    first: int
    last: int | None
    weight: float
    # A number in forecast and regression; else a number for each column or label.
    proposal: float | tuple[float, ...]
    # A rule of several stages weighs each stage's candidates apart.
    stage: int = 1


# The name, the weight and the proposal of each candidate in one stage of a rule.
Stage = Iterable[tuple[str, float, float]]


def in_stages(stages: Iterable[Stage]) -> tuple[Candidate, ...]:
    """Candidates that run for ever, and propose numbers."""
    return tuple(
        Candidate(name, None, 1, None, float(weight), float(proposal), number)
        for number, stage in enumerate(stages, 1)
        for name, weight, proposal in stage
    )


@frozen
class Draw:
    """A random choice: of an expert or arm, or else of one of the candidates."""

    uniform: float
    among: Literal["columns", "candidates"]
    index: int
    probability: float


@frozen(kw_only=True)
class Trace:
    """Why a decision was what it was."""

    round: int
    # NaN where no decision was possible, and then there are no candidates.
    decision: float
    candidates: tuple[Candidate, ...] = ()
    # Those behind the quantiles, each with a proposal for every level.
    quantile_candidates: tuple[Candidate, ...] = ()
    # As `State.decide` returns them.
    weights: tuple[float, ...] = ()
    offset: float = 0.0
    draw: Draw | None = None
    # Earlier rounds whose outcomes had not arrived, or were still held back.
    unlearned: tuple[int, ...] = ()
    # The round's outcome is far out of range, and teaches nothing; or it came after the round had expired.
    wild: bool = False
    expired: bool = False
