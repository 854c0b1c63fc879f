"""What became of some rows of input."""

from typing import Self

from attrs import define, evolve, field

from saol_es.inputs.rows import Roles

_COUNTS = ("rows", "added", "settled", "corrected", "repeats", "undecided", "parked", "rejected")


@define
class Receipt:
    """What became of some rows, once they were committed."""

    rows: int = 0
    # New rounds, and those of them for which there was nothing to decide from.
    added: int = 0
    undecided: int = 0
    # Earlier decisions that got their outcome, and settled rounds that got another.
    settled: int = 0
    corrected: int = 0
    repeats: int = 0
    parked: int = 0
    rejected: int = 0
    roles: Roles = field(factory=Roles)
    # The source's experts or features.
    columns: tuple[str, ...] = ()
    # Of one batch: the share of the source read so far, and the rounds of its rows with no outcome.
    progress: float | None = None
    asked: dict[str, list[int]] = field(factory=dict, repr=False)

    def __add__(self, later: Self) -> Self:
        counts = {name: getattr(self, name) + getattr(later, name) for name in _COUNTS}
        columns = tuple(dict.fromkeys(self.columns + later.columns))
        return evolve(later, **counts, columns=columns, asked={})
