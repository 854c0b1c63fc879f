"""Finding a round by the hash of its id. Hashes only propose rounds: each is confirmed against the log."""

import numpy as np

from saol_es.history.blocks import Blocks
from saol_es.history.kept import read_kept
from saol_es.history.stream import StreamHistory
from saol_es.model.events import DECIDED, KIND, ROUND, Events, Ints, pack_ids
from saol_es.reducer.compiler.compiling import compiled, step
from saol_es.storage.block import BLOCK_EVENTS, Block
from saol_es.storage.store import Table

NO_ID = 0
_MULTIPLIER = 0x1E3779B97F4A7C15
_MASK = (1 << 63) - 1


@step
def hash_ids(packed_ids: bytes, hashes: Ints, at: int) -> None:
    value = NO_ID
    for byte in packed_ids:
        if byte:
            value = (value ^ byte << 1) * _MULTIPLIER & _MASK | 1  # Odd, so never NO_ID.
        else:
            hashes[at] = value
            at, value = at + 1, NO_ID


@compiled
def _hash_into(packed_ids: bytes, hashes: Ints) -> None:
    hash_ids(packed_ids, hashes, 0)


def id_hashes(events: Events) -> Ints:
    hashes = np.zeros(len(events), np.int64)
    if events.packed_ids:
        _hash_into(events.packed_ids, hashes)
    return hashes


def hashes_of(ids: list[str]) -> Ints:
    return id_hashes(Events(np.empty((len(ids), 0)), (), (), pack_ids(ids)))


def opening_hashes(events: Events) -> Ints:
    """The hash of the id of each round that these events open."""
    return id_hashes(events)[events.records[:, KIND] <= DECIDED]


def stored_hashes_of(blocks: Blocks, number: int) -> Ints:
    """The hash of the id of each round that a block opens."""
    if number < blocks.first:
        if blocks.name in blocks.log.erased:
            raise blocks.pruned_error()
        return _unpack_hashes(blocks.pruned_row(number)[2])
    if number in (blocks.last, blocks.first if blocks.pruned.events else None):
        block = blocks[number]
        return hashes_through(blocks, block, blocks.tip.events - block.header.events_before)
    return blocks.cached(Table.ID_HASHES, number, _unpack_hashes, lambda: pack_hashes(blocks[number].events))


def hashes_through(blocks: Blocks, block: Block, count: int) -> Ints:
    """Those of the rounds that the block's first `count` events open, after any that were pruned from it."""
    hashes = opening_hashes(block.events.slice(0, count))
    return np.append(_unpack_hashes(read_kept(blocks).id_hashes), hashes) if block.header.skipped else hashes


def pack_hashes(events: Events) -> bytes:
    return packed_hashes(opening_hashes(events))


def packed_hashes(hashes: Ints) -> bytes:
    """The count of a block's rounds, then their hashes unless none has an id."""
    return len(hashes).to_bytes(8, "little") + (hashes.tobytes() if hashes.any() else b"")


def _unpack_hashes(packed: bytes) -> Ints:
    count = int.from_bytes(packed[:8], "little")
    if count > BLOCK_EVENTS or len(packed) not in (8, 8 + 8 * count):
        raise ValueError("not the hashes of one block")
    return np.frombuffer(packed, "<i8", offset=8) if len(packed) > 8 else np.zeros(count, np.int64)


def round_with_id(history: StreamHistory, round_id: str) -> int | None:
    """Look up one id, newest first and in bounded memory. An id of a pruned round is refused as that."""
    if not round_id or "\0" in round_id:
        return None
    blocks, wanted = history.blocks, hashes_of([round_id])
    for number in range(blocks.last, -1, -1):
        if wanted[0] not in stored_hashes_of(blocks, number):
            continue
        events = blocks[number].events
        if round_id in (ids := events.ids()):
            found = int(events.records[ids.index(round_id), ROUND])
            return found if found <= history.round_count else None
        if blocks[number].header.skipped:
            raise blocks.pruned_error()
    return None
