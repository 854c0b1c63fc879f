"""The open end of a stream's chain, which turns reduced events into rows to commit."""

from collections.abc import Mapping
from typing import NamedTuple

from saol_es.history import History
from saol_es.history.blocks import Blocks
from saol_es.history.catalog import record_names
from saol_es.history.ids import pack_hashes
from saol_es.history.kept import read_kept
from saol_es.history.snapshots import pack_snapshot
from saol_es.history.tally import advanced, next_block, tallied
from saol_es.history.tree import completed_by
from saol_es.model.errors import InputError, StaleWriteError
from saol_es.model.events import Counts, Events, Floats, concatenate
from saol_es.storage.block import LEAST_EVENTS_OF_A_YEAR, Block, Hasher, Header, Tip, pack_commit, positions
from saol_es.storage.codec import pack_chunk
from saol_es.storage.sealed import BEGUN, COUNTS, ERAS, SETTINGS, pack_cache, pack_note
from saol_es.storage.store import Change, Table

# Reading a chunk costs as much as replaying dozens of events.
_MOST_CHUNKS = 256
_SMALL_CHUNK_EVENTS = 16


class Piece(NamedTuple):
    """Reduced events under one set of columns, and the state after them if a snapshot is due."""

    events: Events
    snapshot: bytes | None = None


class Entry(NamedTuple):
    """What one commit adds to one stream."""

    journal: "Journal"
    pieces: list[Piece]
    state_digest: bytes
    # Where they have changed.
    counts: Counts | None = None
    # The names of series, and the categories, that are new to the stream.
    texts: Mapping[float, str] = {}


class Journal:
    """Holds a running hash, but no events: a block's earlier chunks are read back when they merge.

    New events are of the log's newest era. A block ends when it is full, and before an event that has
    other columns or labels, is of another era, needs a field that the block omits, or comes a year later.
    """

    def __init__(self, log: History, name: str, last: Block | None) -> None:
        self._log, self._name = log, name
        self.tip = self._stored = last.tip if last else log.pruned.get(name, Tip())
        self._columns = last.header.columns if last else ()
        if not last and self.tip.events:
            self._columns = read_kept(self._stored_blocks()).columns
        # Events that are hashed but not yet in a row, each with their records as stored.
        self._fresh: list[tuple[Events, Floats]] = []
        self._finished: list[Block] = []
        # Of the open block, if there is one.
        self._header: Header | None = None
        self._chunks, self._capacity = 0, last.header.capacity(last.events.records.shape[1]) if last else 0
        if last and len(last.events) < self._capacity:
            self._header, self._hasher, self._chunks = last.header, last.hasher, last.chunks
            self._last_time = last.header.last_time(last.events.records)

    @property
    def _size(self) -> int:
        return self.tip.events - self._header.events_before if self._header else 0

    @property
    def is_fragmented(self) -> bool:
        return self._chunks > _SMALL_CHUNK_EVENTS and self._size < _SMALL_CHUNK_EVENTS * self._chunks

    def record(self, change: Change, entry: Entry, now: int) -> None:
        """Add the pieces to the change. With none, merge the open block instead."""
        log, self._stored, (_, pieces, state_digest, counts, texts) = self._log, self.tip, entry
        record_names(change, self._name, texts)
        if counts is not None:
            change.notes[COUNTS, self._name] = pack_note((COUNTS, self._name), counts)
        change.expected_tips[self._name] = self.tip.position
        if log.store.shared:
            change.expected_notes[ERAS] = log.packed_note(ERAS)
            if not self.tip.events and not log.packed_note(BEGUN):
                change.expected_notes[SETTINGS] = log.packed_note(SETTINGS)
                change.notes[BEGUN] = pack_note(BEGUN, True)
        if not self.tip.events:
            change.format = max(change.format, log.settings.format)
        now = max(now, self.tip.committed, log.era.committed + 1)
        for number, (events, snapshot) in enumerate(pieces, 1):
            self._extend(change, events, state_digest if number == len(pieces) else b"", now)
            if snapshot is not None:
                change.puts += pack_snapshot(self._name, self.tip.events, self.tip.head, [snapshot])
        if self._fresh:
            self._put(change, merge=self._chunks >= _MOST_CHUNKS)
        elif self.tip is self._stored and self._header and (self.is_fragmented or not self.tip.state):
            self.tip = self.tip._replace(state=state_digest or self.tip.state)
            self._put(change, merge=True)
        if self._finished:
            finished, self._finished = self._finished, []
            add_caches(change, self._stored_blocks(), finished)

    def _extend(self, change: Change, events: Events, digest: bytes, now: int) -> None:
        header = self._header
        if header and (
            header.columns != events.columns
            or header.labels != events.labels
            or header.era != self._log.era.number
        ):
            self._finish(change)
        # Cutting finds every id's end, so a long batch is cut once, where its blocks are likely to end.
        self._open(events)
        room = self._capacity - self._size
        parts = (
            events.split([0, *range(room, len(events), self._capacity), len(events)])
            if len(events) > room
            else [events]
        )
        for part in parts:
            self._fill(change, part, digest if part is parts[-1] else b"", now)

    def _open(self, events: Events) -> Header:
        if self._header is None:
            log = self._log
            header, self.tip = next_block(self._name, self.tip, self._columns, log.origin, log.era, events)
            self._header, self._hasher, self._columns = header, Hasher(header), header.columns
            self._capacity = header.capacity(events.records.shape[1])
            self._last_time = header.last_time(events.records)
        return self._header

    def _fill(self, change: Change, events: Events, digest: bytes, now: int) -> None:
        """Add the events to the open block, and to as many new ones as they need."""
        while True:
            header = self._open(events)
            size = self.tip.events - header.events_before
            room = self._capacity - size
            records, spared = events.records[:room], LEAST_EVENTS_OF_A_YEAR - size
            added = tallied(
                records,
                self.tip.rounds,
                header.omitted,
                self._log.settings.layout.is_paired,
                spared,
                self._last_time,
            )
            is_last = added.events == len(events)
            if added.events:
                part = events if is_last else events.slice(0, added.events)
                stored = header.stored(part.records)
                head = self._hasher.add_stored(stored, part.id_bytes())
                self.tip = advanced(self.tip, header, added, head, now, digest if is_last else b"")
                self._fresh.append((part, stored))
            elif not size:
                raise InputError("a log in format 1 holds no issue or known times. Run `saol change` first.")
            if added.events == room or not is_last:
                self._finish(change)
            if is_last:
                return
            events = events.slice(added.events, len(events))

    def _finish(self, change: Change) -> None:
        assert self._header is not None
        events, commits = self._put(change, merge=True)
        self._finished.append(Block(self._header, events, self.tip, commits, 1, self._hasher))
        self._header, self._chunks = None, 0

    def _put(self, change: Change, merge: bool) -> tuple[Events, bytes]:
        """Write the fresh events as a chunk, or as one with all the block's earlier chunks."""
        assert self._header is not None
        fresh, number = self._fresh, self._header.number
        parts, commits = (
            [events for events, _ in fresh],
            pack_commit(self.tip) if fresh else b"",
        )
        stored = fresh[0][1] if len(fresh) == 1 else None
        if merge and self._chunks:
            earlier = self._stored_blocks()[number]
            if earlier.tip.position != self._stored.position:
                raise StaleWriteError(f"{self._log.name}: stream {self._name!r} changed under this writer.")
            parts, commits, stored = [earlier.events, *parts], earlier.packed_commits + commits, None
            change.removals.append((Table.EVENTS, self._name, *positions(number)))
            self._chunks = 0
        events = concatenate(parts)
        change.puts.append(
            (Table.EVENTS, self._name, *pack_chunk(self._header, self.tip, events, commits, stored))
        )
        self._fresh, self._chunks = [], self._chunks + 1
        return events, commits

    def _stored_blocks(self) -> Blocks:
        return self._log.stream_at(self._name, self._stored).blocks


def add_caches(change: Change, blocks: Blocks, finished: list[Block]) -> None:
    """Add the id hashes and the sums of newly finished blocks, which follow those that are committed."""
    for block in finished:
        number = block.header.number
        change.puts.append(pack_cache(Table.ID_HASHES, blocks.name, number, pack_hashes(block.events)))
        for place in completed_by(number):
            node = blocks.rebuilt(place, block)
            blocks.remember(place, node)
            change.puts.append(pack_cache(Table.SUMS, blocks.name, place.position, node.to_bytes()))
