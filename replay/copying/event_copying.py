"""Writing a file's blocks to a store, each once its decisions have come out again."""

import time
from collections.abc import Iterable
from itertools import chain, groupby, pairwise

from saol_es.history import History, Tip, stream_prefix
from saol_es.history.cursor import Cursor
from saol_es.history.kept import lay_pruned_start
from saol_es.history.net_sums import pack_net_sums
from saol_es.history.snapshots import bytes_between_snapshots
from saol_es.model.errors import ConflictError, DamagedLogError, InputError
from saol_es.replay.copying.event_reading import FileBlock
from saol_es.storage.codec import Hasher
from saol_es.storage.sealed import KEPT, pack_note
from saol_es.storage.store import Change, Store
from saol_es.writing.commit.journal import Journal, Piece

_BYTES_PER_COMMIT = 16 << 20


def require_same_past(history: History, held: Tip, block: FileBlock, source: str) -> None:
    """Refuse a block that contradicts the stream, which ends at `held`, or that leaves a gap after it."""
    header, place = block.header, stream_prefix(block.header.stream)
    if block.pruned and 0 < held.events < header.events_before:
        raise ConflictError(
            f"{place}{source} is pruned up to event {header.events_before:,}, but {history.name} ends at "
            f"event {held.events:,}. Nothing was written. Import the archive's events first."
        )
    if held.events and (shared := min(held.events - header.events_before, len(block.events))) >= 0:
        head = Hasher(header).add(block.events.slice(0, shared)) if shared else header.previous
        events, stream = header.events_before + shared, history.stream_at(header.stream, held)
        if events >= max(1, stream.pruned.events) and head != stream.head_after(events):
            raise ConflictError(
                f"{place}{history.name} and {source} differ by event {events:,}, so they are two histories. "
                "Nothing was written. Name a new log."
            )


def copy_blocks(store: Store, blocks: Iterable[FileBlock], source: str) -> int:
    """Add the events that the store lacks, and return how many. Short streams share commits."""
    log, change, added, size = History(store), Change(), 0, 0
    tips = log.read_tips()
    for name, some in groupby(blocks, lambda block: block.header.stream):
        tip, copy = tips.get(name, Tip()), None
        for block, following in pairwise(chain(some, [None])):
            assert block is not None
            if block.pruned and not tip.events:
                tip = block.pruned.tip
                lay_pruned_start(
                    log, name, block.pruned.rows, tip, pack_note((KEPT, name), block.pruned.kept)
                )
                log = History(store)
            if tip.events >= block.header.events_before + len(block.events):
                continue
            if copy is None:
                require_same_past(log, tip, block, source)
                copy = _StreamCopy(log, name, tip, source)
            added += copy.add(change, block, is_last=following is None)
            size += block.events.records.nbytes
            # The stream's next block will read this one from the store.
            if following or size >= _BYTES_PER_COMMIT:
                store.commit(change)
                change, size = Change(), 0
    if change.puts:
        store.commit(change)
    return added


class _StreamCopy:
    def __init__(self, log: History, name: str, tip: Tip, source: str) -> None:
        self._log, self._name, self._tip, self._source = log, name, tip, source
        self._cursor, self._unsnapped_bytes = Cursor(log.stream_at(name, tip)), 0
        self._cursor.seek(tip.events)
        self._journals: dict[int, Journal] = {}

    def _journal(self, era: int) -> Journal:
        """A journal writes in its log's newest era, so an earlier one needs the log as it was then."""
        if era not in self._journals:
            log = self._log if era == self._log.era.number else History(self._log.store, era)
            blocks = self._cursor.history.blocks
            last = blocks[blocks.last] if blocks.last >= blocks.first else None
            self._journals[era] = Journal(log, self._name, last)
        return self._journals[era]

    def add(self, change: Change, block: FileBlock, is_last: bool) -> int:
        """Add the block's new events to the change, and return how many they are."""
        cursor, held = self._cursor, self._tip.events - block.header.events_before
        events, cursor.history = (
            block.events.slice(held, len(block.events)),
            self._log.stream_at(self._name, self._tip),
        )
        try:
            cursor.take(block.header, events)
        except DamagedLogError as error:
            raise DamagedLogError(
                f"{self._source} records decisions that its rule does not make: {error.message} "
                "That block was not written."
            ) from None
        self._unsnapped_bytes += events.records.nbytes
        snapshot = None
        if self._unsnapped_bytes >= bytes_between_snapshots(cursor.state, is_last):
            snapshot, self._unsnapped_bytes = cursor.state.to_bytes(), 0
        journal, digest = self._journal(block.header.era), cursor.state.digest() if is_last else b""
        commits = None if block.commits is None else block.commits[block.commits[:, 0] > held]
        journal.record(change, [Piece(events, snapshot)], digest, time.time_ns() // 1000, commits)
        if journal.tip.head != block.head:
            raise InputError(f"{self._source} cuts its blocks where no log would. Export the events again.")
        if is_last and (sums := cursor.state.net_sums()):
            change.puts.append(pack_net_sums(self._name, block.head, sums))
        self._tip = journal.tip
        return len(events)
