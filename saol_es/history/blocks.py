"""Checked access to one stream's blocks, and to the caches that can be rebuilt from them."""

import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from attrs import evolve

from saol_es.history.catalog import Catalog
from saol_es.history.span import Span
from saol_es.history.tree import Node, Place, roots
from saol_es.model.errors import DamagedCacheWarning, DamagedLogError, InputError
from saol_es.model.events import DECIDED, KIND, WHOLE_ROUND, Events, Floats, T, relaid
from saol_es.model.times import to_text
from saol_es.storage import codec
from saol_es.storage.block import BLOCK_EVENTS, KIND_AND_ROUND, Block, Tip, positions, unpack_commits
from saol_es.storage.codec import Envelope, damaged, stream_prefix
from saol_es.storage.sealed import PRUNED, pack_cache, unpack_cache, unpack_pruned_row
from saol_es.storage.store import Put, Row, Table

_RECENT_BLOCKS = 20
_BLOCKS_PER_READ = 128


class Blocks:
    """A stream's blocks up to `tip`. The last may still grow, so its sums are never taken from a cache.

    The blocks before `first` were pruned, and only their envelopes and the hashes of their ids are left.
    Block `first` may have lost its first events too. Where the whole stream has gone, it is past `last`.
    """

    def __init__(self, log: Catalog, name: str, tip: Tip) -> None:
        self.log, self.store, self.settings, self.name, self.tip = log, log.store, log.settings, name, tip
        self.pruned = log.cut_of(name)
        self.first, self.last = self.pruned.block + 1, tip.block
        if 0 < tip.events < self.pruned.events:
            raise self.pruned_error()
        # Caches that were found damaged and made anew, for a repair to store.
        self.repairs: list[Put] = []
        self.warn: Callable[[str], None] = partial(warnings.warn, category=DamagedCacheWarning)
        self._recent: dict[int, Block] = {}
        self._nodes: dict[Place, Node] = {}

    def __getitem__(self, number: int) -> Block:
        block = self._recent.pop(number, None) or self._read(number)
        self._recent[number] = block
        if len(self._recent) > _RECENT_BLOCKS:
            del self._recent[next(iter(self._recent))]
        return block

    def _read(self, number: int) -> Block:
        if 0 <= number < self.first:
            raise self.pruned_error()
        rows = self.store.read(Table.EVENTS, self.name, *positions(number))
        try:
            block = codec.unpack_block(self.name, number, rows, self.log.layouts)
        except DamagedLogError:
            self.log.require_current(PRUNED)
            raise
        ahead_of_cut = block.header.events_before - self.pruned.events
        if number == self.first and ahead_of_cut < 0 and block.header.has_spans:
            block = block.after(-ahead_of_cut)  # A writer that had not seen the cut has merged the block.
        elif block.header.skipped and ahead_of_cut:
            self.log.require_current(PRUNED)
            raise damaged(self.name, number, "its start is missing")
        header, earlier, later = block.header, self._recent.get(number - 1), self._recent.get(number + 1)
        era = self.log.eras[header.era]
        era_hash = era.hash if era.number or era.settings.format > 1 else b""
        if header.era_hash != era_hash or (not header.events_before and header.previous != self.log.origin):
            raise damaged(self.name, number, "it was written under other settings")
        before = earlier.tip if earlier else self.pruned if number == self.first else None
        if before and before.events and before.head != header.previous:
            raise damaged(self.name, number, f"it does not follow from block {number - 1}")
        if later and later.header.previous != block.tip.head:
            raise damaged(self.name, number, f"block {number + 1} does not follow from it")
        if number == self.last and block.tip.position < self.tip.position:
            raise damaged(self.name, number, "its end is missing")
        return block

    def events_of(self, block: Block) -> Events:
        """The block's events, in the layout of the newest settings."""
        old, new = self.log.layouts[block.header.era], self.settings.layout
        return (
            block.events
            if old == new
            else evolve(block.events, records=relaid(block.events.records, old, new))
        )

    def fault(self, cause: str) -> DamagedLogError:
        return DamagedLogError(f"{stream_prefix(self.name)}{cause}. Restore the log from a backup.")

    def pruned_error(self) -> InputError:
        pruned = self.pruned
        if self.name in self.log.erased:
            when = to_text(self.log.erased[self.name])
            return InputError(f'the stream "{self.name}" was erased at {when}.', code="erased")
        until = f", up to {to_text(pruned.latest_time)}," if pruned.latest_time > -np.inf else ""
        return InputError(
            f"{stream_prefix(self.name)}rounds 1 to {pruned.rounds:,}{until} were pruned. Ask about later "
            "ones, or ask the archive, if one was made.",
            code="pruned",
        )

    def envelopes(self, first: int = 0, last: int | None = None) -> Iterator[Envelope]:
        """What the chunks of those blocks say of themselves, pruned ones too. No event is read or checked."""
        last = self.last if last is None else last
        # Whole blocks at a time, since a writer may merge a block's chunks between two reads.
        for number in range(first, last + 1, _BLOCKS_PER_READ):
            _, end = positions(min(number + _BLOCKS_PER_READ - 1, last))
            for position, envelope in self.store.envelopes(self.name, positions(number)[0], end):
                yield codec.open_envelope(self.name, position, envelope)

    @property
    def stubs(self) -> range:
        """The pruned blocks of which a row is left. An erased stream has only that of its last."""
        return range(self.last if self.first > self.last and self.name in self.log.erased else 0, self.first)

    def pruned_row(self, number: int) -> tuple[Row, Envelope, bytes]:
        """What is left of a pruned block: its checked row, its envelope and its packed id hashes."""
        rows = self.store.read(Table.EVENTS, self.name, *positions(number))
        if len(rows) != 1 or (hashes := unpack_pruned_row(self.name, rows[0])) is None:
            raise damaged(self.name, number, "what was kept of it when it was pruned is missing or changed")
        return rows[0], codec.open_envelope(self.name, *rows[0][:2]), hashes

    def tip_before(self, number: int) -> Tip:
        return self[number - 1].tip if number > self.first else self.pruned

    def as_of_tip(self, number: int) -> Block:
        """The block, without what a writer has added to it since `tip` was read."""
        block = self[number]
        if block.tip.events <= self.tip.events:
            return block
        size, commits = self.tip.events - block.header.events_before, unpack_commits(block.packed_commits)
        earlier = commits[commits[:, 0] <= block.header.skipped + size].tobytes()
        return evolve(block, events=block.events.slice(0, size), tip=self.tip, packed_commits=earlier)

    def number_with_event(self, event: int) -> int:
        """The block that holds the event, counting events from 1."""
        if 0 < event <= self.pruned.events:
            raise self.pruned_error()
        low, high, steps = self.first, self.last, 0
        if_even = (event - 1) * (self.tip.position + 1) // max(1, self.tip.events) // BLOCK_EVENTS
        number = next(reversed(self._recent), if_even)
        while low < high:
            block = self[min(max(number, low), high)]
            ahead = event - 1 - block.header.events_before
            if ahead < len(block.events):
                high = block.header.number - (ahead < 0)
            if ahead >= 0:
                low = block.header.number + (ahead >= len(block.events))
            # Most blocks are full, so a guess is nearly always right. Halving bounds the rest.
            guess = block.header.number + ahead // block.header.capacity(block.events.records.shape[1])
            number, steps = guess if steps < 3 else (low + high) // 2, steps + 1
        return min(low, self.last)

    def events_committed_by(self, microseconds: float) -> int:
        if self.tip.committed <= microseconds:
            return self.tip.events
        if self.pruned.committed > microseconds:
            raise self.pruned_error()
        numbers = range(self.last)
        block = self[bisect_right(numbers, microseconds, self.first, key=lambda at: self[at].tip.committed)]
        counts, times = block.commits().T
        known = block.header.events_before + int(counts[times <= microseconds].max(initial=0))
        return min(self.tip.events, known)

    def _stored(self, table: Table, position: int, decode: Callable[[bytes], T]) -> T | None:
        for row in self.store.read(table, self.name, position, position):
            if (payload := unpack_cache(table, self.name, row)) is not None:
                with suppress(ValueError, TypeError):
                    return decode(payload)
        return None

    def cached(
        self, table: Table, position: int, decode: Callable[[bytes], T], rebuild: Callable[[], bytes]
    ) -> T:
        if (found := self._stored(table, position, decode)) is not None:
            return found
        payload = rebuild()
        self.report(f"some of the {table.replace('_', ' ')} are damaged or missing")
        self.repairs.append(pack_cache(table, self.name, position, payload))
        return decode(payload)

    def report(self, fault: str) -> None:
        way_out = "The events were used instead, which only costs time; `saol repair` mends it."
        self.warn(f"{stream_prefix(self.name)}{fault}. {way_out}")

    def node(self, place: Place) -> Node:
        """The node at a place. At least one of its blocks must not have been pruned."""
        if place not in self._nodes:
            self._nodes[place] = self._node(place)
        return self._nodes[place]

    def _node(self, place: Place) -> Node:
        if self.pruned.events and place.blocks.start <= self.first:
            return self.rebuilt(place)  # A stored one may count events from before the cut.
        node = self._stored(Table.SUMS, place.position, Node.from_bytes)
        if node is None and self.log.eras[0].settings.format == 1:
            node = self._stored(Table.SUMS, place.first_release_position, Node.from_first_release)
        return node or self.cached(
            Table.SUMS, place.position, Node.from_bytes, lambda: self.rebuilt(place).to_bytes()
        )

    def remember(self, place: Place, node: Node) -> None:
        """Use this node, which a writer has made but not committed yet."""
        self._nodes[place] = node

    def _unpruned(self, places: list[Place]) -> list[Place]:
        return [place for place in places if place.blocks.stop > self.first]

    def roots(self, blocks: int) -> list[Place]:
        """The fewest nodes that cover what is kept of the first `blocks` blocks, in order."""
        return self._unpruned(roots(max(blocks, 0)))

    def rebuilt(self, place: Place, block: Block | None = None) -> Node:
        """A node made from its children, or from its block, which must be given if it is not stored yet."""
        if place.level:
            return Node.joining([self.node(child) for child in self._unpruned(place.children())])
        block = block or self[place.number]
        return Node.of(self.settings, self.events_of(block), arrivals_of(block))

    def search(
        self, span: Span, last: int, wanted: Callable[[Node], bool], suffices: Callable[[Node], bool]
    ) -> Iterator[Node | int]:
        """Walk, in order, what may hold events of the span, up to block `last`.

        Yield a node where it suffices, and else the numbers of the blocks to read.
        """
        stack = self.roots(last)[::-1]
        while stack:
            place = stack.pop()
            node = self.node(place)
            if not (span.meets(node.extent) and wanted(node)):
                continue
            if suffices(node):
                yield node
            elif place.level:
                stack += self._unpruned(place.children())[::-1]
            else:
                yield place.number
        if last >= self.first:
            yield last


def commit_times(block: Block) -> Floats:
    """When each of the block's events was committed."""
    counts, times = block.commits().T
    return np.array(times[counts[:-1].searchsorted(np.arange(len(block.events)), "right")], np.float64)


def arrivals_of(block: Block) -> Floats | None:
    """When each event was committed, and how many rounds were open by then. Whole rounds need neither."""
    kinds = block.events.records[:, KIND]
    if block.header.omitted & KIND_AND_ROUND or (kinds == WHOLE_ROUND).all():
        return None
    return np.array([commit_times(block), block.header.rounds_before + np.cumsum(kinds <= DECIDED)])
