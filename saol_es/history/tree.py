"""The tree over a stream's finished blocks. A node holds their sums, and the rounds and times they touch.

An outcome repeats its round, so it is summed in the block where it arrived, and no node ever changes.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple, Self

import msgpack
import numpy as np
from attrs import frozen

from saol_es.history.span import Span
from saol_es.model.events import DECIDED, KIND, TIME, Events, Floats
from saol_es.model.scores import COUNT_FIELDS, EXPERT_FIELDS, TOTAL_FIELDS, as_stored, scoring_of
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import SumTable, Tables, joining

FAN_OUT = 16
# Enough for the 2^28 blocks that a stream can hold.
_LEVELS = 8
_LEVEL_SHIFT = 32
_SINCE_RELEASE_2 = 1 << 39


class Place(NamedTuple):
    """Node `number` of level 0 is that block. One of a higher level joins FAN_OUT of the level below."""

    level: int
    number: int

    @property
    def position(self) -> int:
        return _SINCE_RELEASE_2 | self.first_release_position

    @property
    def first_release_position(self) -> int:
        return self.level << _LEVEL_SHIFT | self.number

    @property
    def blocks(self) -> range:
        size = FAN_OUT**self.level
        return range(self.number * size, (self.number + 1) * size)

    def children(self) -> list["Place"]:
        return [Place(self.level - 1, self.number * FAN_OUT + child) for child in range(FAN_OUT)]


def roots(blocks: int) -> list[Place]:
    """The fewest nodes that cover the first `blocks` blocks, in order."""
    places: list[Place] = []
    level = 0
    while blocks:
        places[:0] = [Place(level, number) for number in range(blocks - blocks % FAN_OUT, blocks)]
        blocks, level = blocks // FAN_OUT, level + 1
    return places


def positions_touching(blocks: int) -> Iterator[tuple[int, int]]:
    """The ranges of positions of the nodes that hold any of the first `blocks` blocks."""
    for level in range(_LEVELS):
        first, last = Place(level, 0), Place(level, (blocks - 1) // FAN_OUT**level)
        yield first.position, last.position
        yield first.first_release_position, last.first_release_position


def completed_by(block: int) -> list[Place]:
    """The nodes that finishing this block completes, from its own upwards."""
    places = [Place(0, block)]
    while places[-1].number % FAN_OUT == FAN_OUT - 1:
        places.append(Place(places[-1].level + 1, places[-1].number // FAN_OUT))
    return places


@frozen(eq=False)
class Node:
    extent: Span
    # The extent of just the rounds that it opens, which is far narrower where outcomes come late.
    opened: Span
    # The loss that the sums are under. Where it is empty, only their counts can be relied on.
    scoring: str
    # The sums, as `as_stored` gives them.
    names: tuple[str, ...]
    numbers: Floats

    @classmethod
    def of(cls, settings: Settings, events: Events, arrivals: Floats | None) -> Self:
        from saol_es.history.block_sums import sum_block  # Loads numba, which only a writer is sure to have.

        records = np.asfortranarray(events.records[:, : TIME + 1])
        extent, opens = Span.around(records), records[:, KIND] <= DECIDED
        opened = extent if opens.all() else Span.around(records[opens])
        return cls(extent, opened, scoring_of(settings), *sum_block(settings, events, arrivals))

    @classmethod
    def joining(cls, children: Sequence[Self]) -> Self:
        extent = reduce(operator.or_, (child.extent for child in children))
        opened = reduce(operator.or_, (child.opened for child in children))
        scorings = {child.scoring for child in children}
        tables = joining(child.tables() for child in children)
        return cls(extent, opened, scorings.pop() if len(scorings) == 1 else "", *as_stored(tables))

    def tables(self) -> Tables:
        return {
            "totals": SumTable.of_rows([""], TOTAL_FIELDS, self.numbers[: len(TOTAL_FIELDS)]),
            "experts": SumTable.of_rows(self.names, EXPERT_FIELDS, self.numbers[len(TOTAL_FIELDS) :]),
        }

    def has_any(self, field: str) -> bool:
        return bool(self.numbers[COUNT_FIELDS.index(field)])

    def to_bytes(self) -> bytes:
        spans = [(span.first, span.last, span.earliest, span.latest) for span in (self.extent, self.opened)]
        return bytes(msgpack.packb([*spans, self.scoring, self.names, self.numbers.tobytes()]))

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        extent, opened, scoring, names, sums = msgpack.unpackb(packed, use_list=False)
        numbers = np.frombuffer(sums, "<f8", len(TOTAL_FIELDS) + len(EXPERT_FIELDS) * len(names))
        return cls(Span(*extent), Span(*opened), scoring, names, numbers)

    @classmethod
    def from_first_release(cls, packed: bytes) -> Self:
        """Release 1.0 summed less, and named no experts, so only its extent and its counts are used."""
        ends, counts = np.split(np.frombuffer(packed, "<f8", 4 + len(COUNT_FIELDS)), [4])
        extent = Span(*ends.tolist())
        return cls(extent, extent, "", (), np.pad(counts, (0, len(TOTAL_FIELDS) - len(counts))))
