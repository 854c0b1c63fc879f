"""What the reduction asks of a problem."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from saol_es.reducer.compiler.lanes import Lanes, Mask, total, where
from saol_es.reducer.compiler.structs import Array, Struct, per_column
from saol_es.reducer.portable import is_present
from saol_es.reducer.records import PairedRecord, PlainRecord, Record
from saol_es.reducer.trace import Draw


class Problem(Struct, ABC):
    """Stands between records and a family of learners. A proposal is `width` numbers that can be averaged.

    A block has the fields `intervals` and `learner`. Memo and work are as in `Rule`.
    """

    record_type: ClassVar[type[Record]] = PlainRecord
    memo_type: ClassVar[type[Struct]] = Struct
    work_type: ClassVar[type[Struct]] = Struct
    width = staticmethod(per_column)
    is_scalar = False
    # Whether a drawn decision is described by its chances, instead of by the candidate that was drawn.
    describes_probabilities = False
    # Whether `review` refuses rounds that have a wild value.
    is_screened = False

    @abstractmethod
    def prepare(self, memo: Any, work: Any, record: Any) -> bool:
        """Read the context, and return whether a decision is possible."""

    @abstractmethod
    def propose(self, block: Any, offer: int, work: Any, record: Any, proposal: Array[Lanes]) -> None:
        """Write what the eight instances of a block propose."""

    @abstractmethod
    def issue(self, memo: Any, work: Any, mixture: Array[float], record: Any, round_number: int) -> None:
        """Turn the weighted proposals into the record's decision."""

    def recall(self, memo: Any, record: Any) -> None:
        """For a round that has expired, put in the memo what `issue` did then."""

    def describe(
        self, block: Any, work: Any, proposal: Array[Lanes], shares: Lanes, weights: Array[float]
    ) -> None:
        """Add the effective weights of eight candidates, each by its share of the decision."""
        for index in range(len(proposal)):
            weights[index] += total(shares * proposal[index])

    def finish_description(self, work: Any, record: Any, weights: Array[float]) -> None:
        """Complete the weights, once every candidate's are added."""

    @abstractmethod
    def review(self, memo: Any, work: Any, mixture: Array[float], record: Any) -> bool:
        """Read the outcome, and return whether there is anything to learn."""

    @abstractmethod
    def losses(self, work: Any, record: Any, proposal: Array[Lanes], is_linearised: bool) -> Lanes:
        """Each proposal's loss in the user's units, or that of the loss's tangent at the mixture."""

    @abstractmethod
    def teach(self, block: Any, work: Any, record: Any, proposal: Array[Lanes], taught: Mask) -> None:
        """Update the `taught` instances, which made `proposal` at the time."""

    def draw(self, memo: Any, chance: float) -> Draw | None:
        """The problem's own draw, for traces."""
        return None


class Paired(Problem):
    """A problem whose decision has a share for each column: a distribution, or a point."""

    record_type = PairedRecord

    def finish_description(self, work: Any, record: PairedRecord, weights: Array[float]) -> None:
        """The weights are the recorded shares, to the bit."""
        for column, pair in enumerate(record.pairs):
            weights[column] = where(is_present(pair.share), pair.share, 0.0)
