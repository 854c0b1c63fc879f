"""What the engine asks of a rule."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from saol_es.reducer.compiler.structs import Array, Shape, Struct
from saol_es.reducer.records import PlainRecord, Record
from saol_es.reducer.trace import Trace


class Rule(Struct, ABC):
    """A way to decide and to learn. Its fields are its state; the engine owns the clock and lateness.

    Every cell of the state and of a memo is hashed, so none may hold a computed NaN. A label that has
    joined but was never learned from must leave its cells as they were filled.
    """

    record_type: ClassVar[type[Record]] = PlainRecord
    # What a decision leaves for its outcome. `learn` may read only what `decide` wrote, and changes nothing.
    memo_type: ClassVar[type[Struct]] = Struct
    # Scratch space, outside the state: it holds anything at the start of `decide` and of `learn`.
    work_type: ClassVar[type[Struct]] = Struct
    # The sizes in its shape, besides `keys`, that `grown` sets. A snapshot must hold them.
    grown_sizes: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def decide(self, memo: Any, work: Any, record: Any, round_number: int) -> None:
        """Write the decision into the record, without reading its outcome. With none possible, leave it."""

    @abstractmethod
    def describe(self, memo: Any, work: Any, record: Any, weights: Array[float]) -> None:
        """Just after a decision: add the effective weights, then the offset, to zeros. Change no state."""

    @abstractmethod
    def learn(self, memo: Any, work: Any, record: Any, round_number: int, clock: int) -> bool:
        """Learn a round's outcome when `clock` rounds have been decided. Return whether it was wild."""

    @abstractmethod
    def reconsider(self, memo: Any, work: Any, record: Any, clock: int) -> None:
        """For a round that has expired, write the memo that `decide` would now, and change nothing else.

        `learn` follows, with `clock` as the round's number.
        """

    def expire(self, memo: Any) -> None:
        """From format 3 on: the round that left this memo will not be learned from as it was decided."""

    def needs_room(self, record: Any) -> bool:
        """Whether the state must have more room before this decision."""
        return False

    def grown(self, record: Any) -> Shape:
        """The shape to try next, once `needs_room` has said so. Only Python calls this."""
        raise NotImplementedError

    @abstractmethod
    def explain(self, memo: Any, trace: Trace) -> Trace:
        """Add who took part in a decision, and what was drawn for it. This runs only in Python."""

    def net_sums(self) -> bytes:
        """The sums behind the rule's bound, as `model.guarantee` reads them. This runs only in Python."""
        return b""
