"""What a block is: up to 4,096 of a stream's events, under a hash that is chained to the block before.

Where a block ends depends on the events alone. A block stores and hashes only the fields that its header
does not omit. Format 1 is the case with a shorter header and tip, which omits the same three always.
In format 3 a block is hashed as a chain of spans, so that its first spans can be pruned and the rest checked.
"""

import hashlib
import struct
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgpack
import numpy as np
from attrs import evolve, frozen

from saol_es.model.events import (
    DECIDED,
    DUE,
    FOREIGN,
    ISSUED,
    KIND,
    KNOWN,
    PROPENSITY,
    ROUND,
    TIME,
    Events,
    Floats,
    Ints,
    Layout,
    id_starts,
)
from saol_es.storage.store import NO_POSITION

# Block b takes positions from b * BLOCK_EVENTS. A chunk is stored at the position of its last event.
BLOCK_EVENTS = 4096
_BLOCK_BYTES = 1 << 20
# A block of format 2 can only be pruned whole, so it ends once it covers a year and has this many events.
LEAST_EVENTS_OF_A_YEAR = 256
_YEAR = 366 * 86_400e6
_FORTNIGHT = 14 * 86_400e6
COMMIT = struct.Struct("<qq")
# Making a packer costs more than packing an envelope. It holds the GIL, so threads can share it.
pack = msgpack.Packer().pack

# A set of fields has a bit for each. A block of whole rounds need not store their kinds and numbers.
KIND_AND_ROUND = 1 << KIND | 1 << ROUND
_NOT_IN_FORMAT_1 = 1 << ISSUED | 1 << KNOWN | 1 << DUE
_OPTIONAL = KIND_AND_ROUND | 1 << TIME | _NOT_IN_FORMAT_1 | 1 << FOREIGN
# A short stream stores these before it needs them. Else its first late outcome would start a second block.
_IN_SHORT_STREAMS = KIND_AND_ROUND | 1 << TIME | 1 << DUE
# How many fields the older formats store of a header, and of a tip.
FORMAT_1_HEADER, FORMAT_2_HEADER, FORMAT_1_TIP = 7, 10, 10


class Tip(NamedTuple):
    """A stream as of the end of one chunk."""

    position: int = NO_POSITION
    head: bytes = b""
    events: int = 0
    rounds: int = 0
    settled: int = 0
    undecided: int = 0
    corrections: int = 0
    latest_time: float = float("-inf")
    committed: int = 0
    # The hash of the reducer's state, or nothing where it was too large to hash at each small commit.
    state: bytes = b""
    # The rest is since format 2. A round with no issue time counts as issued at its time.
    latest_issue: float = float("-inf")
    era: int = 0
    used_fields: int = 0
    departed_columns: int = 0
    # Outcomes that came apart from their decisions, and how many rounds were decided while they were awaited.
    late_outcomes: int = 0
    total_lag: int = 0
    longest_lag: int = 0

    @property
    def block(self) -> int:
        """The number of the block that ends here so far, which is -1 before the first."""
        return self.position // BLOCK_EVENTS


class Header(NamedTuple):
    """What the events of a block share. It is hashed ahead of them."""

    stream: str
    number: int
    events_before: int
    rounds_before: int
    columns: tuple[str, ...]
    labels: tuple[str, ...]
    previous: bytes
    # The rest is since format 2: the settings in force, by number and by hash, and the fields not stored.
    era: int = 0
    era_hash: bytes = b""
    omitted: int = _NOT_IN_FORMAT_1
    # The rest is since format 3. Where a block's first events were pruned, `skipped` counts them, and the
    # counts and the previous hash above are those at the cut.
    has_spans: bool = False
    skipped: int = 0

    @property
    def is_format_1(self) -> bool:
        return not self.era_hash

    def as_stored(self) -> tuple[object, ...]:
        return self if self.has_spans else self[: FORMAT_2_HEADER if self.era_hash else FORMAT_1_HEADER]

    def as_hashed(self) -> tuple[object, ...]:
        """What every span of the block shares, which pruning cannot change."""
        shared = self.stream, self.number, self.columns, self.labels, self.era, self.era_hash, self.omitted
        return shared if self.has_spans else self.as_stored()

    def capacity(self, width: int) -> int:
        """The most events that the block holds, given the width of its records in memory."""
        record_bytes = 8 * (width - self.omitted.bit_count())
        return max(1, min(BLOCK_EVENTS, _BLOCK_BYTES // record_bytes)) - self.skipped

    def last_time(self, records: Floats) -> float:
        """Given the block's first records, the latest time that it takes once it has enough events."""
        return float("inf") if self.is_format_1 or self.has_spans else float(records[0, TIME]) + _YEAR

    def position(self, count: int) -> int:
        """Where a chunk is stored that ends with the block's first `count` events."""
        return self.number * BLOCK_EVENTS + self.skipped + count - 1

    def stored(self, records: Floats) -> Floats:
        """The records as they are stored and hashed."""
        return records.take(stored_fields(self.omitted, records.shape[1]), axis=1)


@frozen(eq=False)
class Block:
    header: Header
    # In the layout of the block's own era.
    events: Events
    tip: Tip
    # For each commit, how many of the block's events it left there, pruned ones included, and when.
    packed_commits: bytes
    chunks: int
    hasher: "Hasher"

    @property
    def is_full(self) -> bool:
        return len(self.events) == self.header.capacity(self.events.records.shape[1])

    def commits(self) -> Ints:
        """For each commit that added to `events`, how many of them it left there, and when."""
        commits: Ints = np.subtract(unpack_commits(self.packed_commits), [self.header.skipped, 0])
        return commits[commits[:, 0] > 0]

    def head_after(self, count: int) -> bytes:
        """The stream's head as it was after the first `count` events of this block."""
        if count == len(self.events):
            return self.tip.head
        return Hasher(self.header).add(self.events.slice(0, count))

    def last_span_start(self, row: int) -> int:
        """The last row up to that one at which the block can be cut, or 0."""
        if not self.header.has_spans:
            return 0
        return max(_span_starts(self.events.records[: row + 1, TIME : ISSUED + 1], -np.inf)[0], default=0)

    def after(self, count: int) -> "Block":
        """The block without its first `count` events, which must end a span. Its hash is the same."""
        header, opened = self.header, int((self.events.records[:count, KIND] <= DECIDED).sum())
        header = header._replace(
            events_before=header.events_before + count,
            rounds_before=header.rounds_before + opened,
            previous=self.head_after(count),
            skipped=header.skipped + count,
        )
        return evolve(self, header=header, events=self.events.slice(count, len(self.events)))


class Hasher:
    """The running hash of one block. Before format 3, a block is one span."""

    def __init__(self, header: Header) -> None:
        self._header, self._shared = header, hashlib.sha256(pack(header.as_hashed()))
        self._head, self._span_end = header.previous if header.has_spans else b"", -np.inf
        # Where the stored records have their times and issue times.
        self._times = slice(*(at - (header.omitted % (1 << at)).bit_count() for at in (TIME, ISSUED + 1)))
        self._start_span()

    def _start_span(self) -> None:
        self._records, self._ids = self._shared.copy(), hashlib.sha256()
        self._records.update(self._head)

    def add(self, events: Events) -> bytes:
        """Take in more events, and return the stream's head after them."""
        return self.add_stored(self._header.stored(events.records), events.id_bytes())

    def add_stored(self, stored: Floats, id_bytes: bytes) -> bytes:
        times = stored[:, self._times]
        if not (self._header.has_spans and np.count_nonzero(times >= self._span_end)):
            return self._extend_span(stored, id_bytes)
        starts, self._span_end = _span_starts(times, self._span_end)
        cuts = [0, *starts, len(stored)]
        offsets = cuts if len(id_bytes) == len(stored) else id_starts(id_bytes)[cuts].tolist()
        for span, ((start, first), (stop, last)) in enumerate(pairwise(zip(cuts, offsets, strict=True))):
            if span:
                self._start_span()
            self._extend_span(stored[start:stop], id_bytes[first:last])
        return self._head

    def _extend_span(self, stored: Floats, id_bytes: bytes) -> bytes:
        if len(stored):
            self._records.update(stored.data)
            self._ids.update(id_bytes)
            self._head = hashlib.sha256(self._records.digest() + self._ids.digest()).digest()
        return self._head


def _span_starts(times: Floats, end: float) -> tuple[list[int], float]:
    """The rows that reach a later fortnight than any before, given where the latest ends; and the new end.

    An event counts at the earlier of its time and its issue, which are the columns of `times`.
    """
    moments = np.fmin(times[:, 0], times[:, -1])
    ends = np.fmax.accumulate(np.append(end, (np.floor(moments / _FORTNIGHT) + 1) * _FORTNIGHT))
    return np.flatnonzero(ends[1:] > ends[:-1]).tolist(), float(ends[-1])


def positions(number: int) -> tuple[int, int]:
    """The first and last position at which a chunk of the block may lie."""
    return number * BLOCK_EVENTS, (number + 1) * BLOCK_EVENTS - 1


def omitted_after(tip: Tip, needed: int, layout: Layout) -> int:
    """The fields that a new block of format 2 leaves out, given those that its first event needs."""
    stored = tip.used_fields | needed | (_IN_SHORT_STREAMS if tip.events < BLOCK_EVENTS else 0)
    return optional_fields(layout) & ~stored


def optional_fields(layout: Layout) -> int:
    return _OPTIONAL | layout.is_paired << PROPENSITY


@lru_cache(maxsize=256)
def stored_fields(omitted: int, width: int) -> Ints:
    return np.delete(np.arange(width), fields_in(omitted))


def fields_in(bits: int) -> list[int]:
    return [field for field in range(PROPENSITY + 1) if bits >> field & 1]


def pack_commit(tip: Tip) -> bytes:
    return COMMIT.pack(tip.position % BLOCK_EVENTS + 1, tip.committed)


def unpack_commits(packed: bytes) -> Ints:
    return np.frombuffer(packed, "<i8").reshape(-1, 2)
