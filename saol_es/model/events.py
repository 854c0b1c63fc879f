"""Events, held in batches as a matrix of float64 records, one row an event.

A record's bytes are its canonical form, so hashing, storing and merging need no conversion. An
outcome or a correction repeats the rest of its round, so the newest record of a round is all of it.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self, TypeVar

import numpy as np
from attrs import evolve, field, frozen
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
# Whatever a generic function is given, or hands back.
T = TypeVar("T")

# The one NaN that is ever stored. A computed NaN has other bits on other processors.
ABSENT = float("nan")

# Kinds of event. The first two open a round.
WHOLE_ROUND, DECIDED, OBSERVED, CORRECTED = range(4)
KIND_NAMES = ("round", "decision", "outcome", "correction")

# Fields of a record. TIME is what a forecast is for. ISSUED and KNOWN are when it was made and when its
# outcome became known, where the user says so, and DUE is the moment from which that may be learned. In
# `experts`, `bandit` and `classification`, DECISION, FOREIGN and a label in OUTCOME are indexes into the
# stream's columns or labels.
KIND, ROUND, TIME, ISSUED, KNOWN, DUE, DECISION, FOREIGN, OUTCOME, PROPENSITY = range(10)
# An extended layout has these in place of a propensity: the key of the round's series, and how far the log's
# zone is ahead of UTC at its time.
SERIES, OFFSET = 9, 10


class Counts(NamedTuple):
    """What did not go as usual in a stream."""

    expired: int = 0
    # Outcomes that the rule set aside as wild.
    untaught: int = 0
    # Corrections that came after their outcome was learned.
    corrected_late: int = 0


@frozen(kw_only=True)
class Layout:
    """Where records keep what follows OUTCOME: a propensity or two extras, any quantiles, the columns.

    A column is `stride` numbers. For forecasts and features, the first is the value, and any others are the
    expert's own quantiles. For experts, arms and coordinates it is a pair: a number that says only whether
    it is present until the reducer puts its share of the decision there, and its loss or parameter.
    """

    is_paired: bool = False
    levels: tuple[float, ...] = ()
    has_expert_quantiles: bool = False
    is_extended: bool = False
    header: int = field(init=False)
    stride: int = field(init=False)

    @header.default
    def _header(self) -> int:
        return OUTCOME + 1 + self.is_paired + self.extras + len(self.levels)

    @stride.default
    def _stride(self) -> int:
        return 1 + self.is_paired + len(self.levels) * self.has_expert_quantiles

    @property
    def extras(self) -> int:
        return 2 * self.is_extended

    def series(self, records: Floats) -> Floats:
        """The key of each record's series, which is 0 where it has none."""
        return np.fmax(records[..., SERIES], 0.0) if self.is_extended else np.zeros(records.shape[:-1])

    def width(self, columns: int) -> int:
        return self.header + self.stride * columns

    def by_column(self, records: Floats) -> Floats:
        """A view with an axis for the columns, and one for the numbers of each."""
        count = (records.shape[-1] - self.header) // self.stride
        return records[..., self.header :].reshape(*records.shape[:-1], count, self.stride)

    def context(self, records: Floats) -> Floats:
        """A view of each column's first number, which is known when deciding. An absent one is ABSENT."""
        return records[..., self.header :: self.stride]

    def feedback(self, records: Floats) -> Floats:
        """A view of what is revealed of each column afterwards. Only paired records have any."""
        return records[..., self.header + 1 :: 2] if self.is_paired else records[..., :0]

    def given(self, records: Floats) -> Floats:
        """A view of the number that a table gives for each column: its feedback, or else its context."""
        return records[..., self.header + self.is_paired :: self.stride]

    def quantiles(self, records: Floats) -> Floats:
        """A view of the issued quantiles, which the reducer writes with the decision."""
        return records[..., self.header - len(self.levels) : self.header]

    def expert_quantiles(self, records: Floats) -> Floats:
        """A view by column and level, with no levels unless the experts give quantiles."""
        return self.by_column(records)[..., 1 + self.is_paired :]


PLAIN, PAIRED = Layout(), Layout(is_paired=True)


def relaid(records: Floats, old: Layout, new: Layout) -> Floats:
    """The same records in the layout of other settings. Quantiles are matched by level."""
    if old == new:
        return records
    moved = np.full((len(records), new.width(old.context(records).shape[1])), ABSENT)
    moved[:, : OUTCOME + 1], new.context(moved)[:] = records[:, : OUTCOME + 1], old.context(records)
    if old.is_extended and new.is_extended:
        moved[:, SERIES : OFFSET + 1] = records[:, SERIES : OFFSET + 1]
    _, sources, targets = np.intersect1d(old.levels, new.levels, return_indices=True)
    new.quantiles(moved)[:, targets] = old.quantiles(records)[:, sources]
    if old.has_expert_quantiles and new.has_expert_quantiles:
        new.expert_quantiles(moved)[..., targets] = old.expert_quantiles(records)[..., sources]
    return moved


def widened(records: Floats, width: int) -> Floats:
    """Pad records with the columns that joined later, as absent."""
    if records.shape[1] == width:
        return records
    padded = np.full((len(records), width), ABSENT)
    padded[:, : records.shape[1]] = records
    return padded


def pack_ids(ids: Sequence[str]) -> bytes:
    return "\0".join([*ids, ""]).encode() if any(ids) else b""


def id_starts(packed_ids: bytes) -> Ints:
    """The offset of each packed id, and of their end."""
    return np.concatenate([[0], np.flatnonzero(np.frombuffer(packed_ids, np.uint8) == 0) + 1])


@frozen(eq=False)
class Events:
    """Events of one stream, in order, for `reduce` and `Ledger.append`.

    Args:
        records: A row for each event, with the fields that `saol_es.events` names.
        columns, labels: The names of the experts or features, and of the labels, in order of joining.

    >>> import numpy as np
    >>> from saol_es.events import ABSENT, PLAIN
    >>> len(saol_es.Events(np.full((3, PLAIN.width(2)), ABSENT), ("gam", "gbm")))
    3
    """

    records: Floats
    columns: tuple[str, ...]
    labels: tuple[str, ...] = ()
    # Each event's id in UTF-8, ended by a zero byte; or nothing, where no event has an id.
    packed_ids: bytes = b""

    def __len__(self) -> int:
        return len(self.records)

    def ids(self) -> list[str]:
        """Each event's id, which is empty where it has none."""
        return self.packed_ids.decode().split("\0")[:-1] if self.packed_ids else [""] * len(self)

    def id_bytes(self) -> bytes:
        """The packed ids, with an end for every event."""
        return self.packed_ids or bytes(len(self))

    def split(self, cuts: Sequence[int]) -> list[Self]:
        """The parts between each cut and the next, which share this batch's memory."""
        offsets = id_starts(self.packed_ids)[list(cuts)].tolist() if self.packed_ids else [0] * len(cuts)
        return [
            type(self)(self.records[start:stop], self.columns, self.labels, self.packed_ids[first:last])
            for (start, stop), (first, last) in zip(pairwise(cuts), pairwise(offsets), strict=True)
        ]

    def slice(self, start: int, stop: int) -> Self:
        return self if start == 0 and stop >= len(self) else self.split([start, min(stop, len(self))])[0]

    def take(self, rows: Ints) -> Self:
        packed = self.packed_ids
        if packed:
            starts = id_starts(packed)
            sizes = starts[rows + 1] - starts[rows]
            shifts = np.repeat(starts[rows] - (np.cumsum(sizes) - sizes), sizes)
            packed = np.frombuffer(packed, np.uint8)[shifts + np.arange(len(shifts))].tobytes()
        return evolve(self, records=self.records[rows], packed_ids=packed)


def concatenate(batches: Sequence[Events]) -> Events:
    """Join batches of one stream, given in order, under the columns and labels of the last."""
    last = batches[-1]
    if len(batches) == 1:
        return last
    records = np.concatenate([widened(batch.records, last.records.shape[1]) for batch in batches])
    has_ids = any(batch.packed_ids for batch in batches)
    packed = b"".join(batch.id_bytes() for batch in batches) if has_ids else b""
    return Events(records, last.columns, last.labels, packed)
