"""A writer's index from the hashes of a stream's ids to its rounds, in bounded memory.

The latest rounds are in a hash table. Older ones are on disk, behind a Bloom filter that spares nearly every
new id a look there.
"""

import numpy as np
from numpy.typing import NDArray

from saol_es.history import StreamHistory
from saol_es.history.ids import NO_ID, hash_ids, stored_hashes_of
from saol_es.model.events import Ints
from saol_es.reducer.compiler.compiling import compiled, step
from saol_es.writing.commit.older_ids import OlderIds

# The high bits of a hash are the well-mixed ones.
_SLOT_SHIFT = 30
# The table takes at most 4 MiB, and the filter 64 MiB, which it reaches at 17 million ids.
_MOST_IN_MEMORY = 1 << 18
_FILTER_BITS_PER_ID = 16
_MOST_FILTER_WORDS = 1 << 23

# Each is 0, or one more than a place in the array of hashes.
Slots = NDArray[np.uint32]


@step
def _enter(slots: Slots, hashes: Ints, at: int, only_if_new: bool) -> bool:
    if hashes[at] == NO_ID:
        return True
    slot = hashes[at] >> _SLOT_SHIFT & len(slots) - 1
    while slots[slot]:
        if only_if_new and hashes[slots[slot] - 1] == hashes[at]:
            return False
        slot = (slot + 1) & len(slots) - 1
    slots[slot] = at + 1
    return True


@compiled
def _insert(slots: Slots, hashes: Ints, start: int, stop: int) -> None:
    for at in range(start, stop):
        _enter(slots, hashes, at, False)


@step
def _word(bloom: Ints, value: int) -> int:
    return value >> 39 & len(bloom) - 1


@step
def _bits(value: int) -> int:
    """The four bits that stand for a hash in its word of the filter. The sign bit is never one."""
    bits = 0
    for shift in range(15, 39, 6):
        bits |= 1 << (value >> shift & 63) % 63
    return bits


@step
def _may_hold(bloom: Ints, value: int) -> bool:
    return bool(value != NO_ID and bloom[_word(bloom, value)] & _bits(value) == _bits(value))


@compiled
def _mark(bloom: Ints, hashes: Ints) -> None:
    for value in hashes:
        bloom[_word(bloom, value)] |= _bits(value)


@compiled
def _suspects(bloom: Ints, hashes: Ints) -> Ints:
    return np.array([value for value in hashes if _may_hold(bloom, value)], np.int64)


@compiled
def _claim(slots: Slots, hashes: Ints, bloom: Ints, packed_id: bytes, at: int) -> bool:
    hash_ids(packed_id, hashes, at)
    return not _may_hold(bloom, hashes[at]) and _enter(slots, hashes, at, True)


@compiled
def _probe(slots: Slots, hashes: Ints, wanted: Ints) -> Ints:
    """The rounds that have a wanted hash, counted from the table's first."""
    rounds, last_slot = [], len(slots) - 1
    for value in wanted:
        slot = value >> _SLOT_SHIFT & last_slot
        while slots[slot]:
            if hashes[slots[slot] - 1] == value:
                rounds.append(slots[slot])
            slot = (slot + 1) & last_slot
    return np.array(rounds, np.int64)


class IdIndex:
    def __init__(self, history: StreamHistory | None = None) -> None:
        self._size, self.has_ids = 0, False
        self._hashes: Ints = np.zeros(16, np.int64)
        self._slots: Slots = np.zeros(32, np.uint32)
        self._older, self._filter = OlderIds(), np.zeros(1, np.int64)
        if history:
            for number in range(history.blocks.last + 1):
                self.extend(stored_hashes_of(history.blocks, number))

    @property
    def nbytes(self) -> int:
        return self._hashes.nbytes + self._slots.nbytes + self._filter.nbytes

    def _make_room(self, count: int) -> None:
        if self._size + count > _MOST_IN_MEMORY:
            self._spill(self._hashes[: self._size])
            self._slots[:], self._size = 0, 0
        if self._size + count > len(self._hashes):
            self._hashes = np.resize(self._hashes, 1 << (self._size + count - 1).bit_length())
            self._slots = np.zeros(2 * len(self._hashes), np.uint32)
            _insert(self._slots, self._hashes, 0, self._size)

    def _spill(self, hashes: Ints) -> None:
        self._older.extend(hashes)
        words = min(_MOST_FILTER_WORDS, self._older.rounds * _FILTER_BITS_PER_ID // 64)
        if has_grown := words > len(self._filter):
            self._filter = np.zeros(1 << (words - 1).bit_length(), np.int64)
        for some in self._older.all_hashes() if has_grown else [hashes]:
            _mark(self._filter, some)

    def extend(self, hashes: Ints) -> None:
        """Enter the next rounds."""
        for start in range(0, len(hashes), _MOST_IN_MEMORY):
            some = hashes[start : start + _MOST_IN_MEMORY]
            self._make_room(len(some))
            at, self._size = self._size, self._size + len(some)
            self._hashes[at : self._size] = some
            _insert(self._slots, self._hashes, at, self._size)
        self.has_ids = self.has_ids or bool(hashes.any())

    def rounds_like(self, hashes: Ints) -> Ints:
        """Every round that may have one of the ids with these hashes."""
        latest = _probe(self._slots, self._hashes, hashes) + self._older.rounds
        return np.concatenate([*self._older.rounds_with(_suspects(self._filter, hashes)), latest])

    def claim(self, packed_id: bytes) -> bool:
        """Enter the next round if its id is certainly new, and say whether it was."""
        if self._size == len(self._hashes):
            self._make_room(1)
        at = self._size
        if packed_id == b"\0":
            self._hashes[at] = NO_ID
        elif _claim(self._slots, self._hashes, self._filter, packed_id, at):
            self.has_ids = True
        # The filter suspects one new id in 150, and the general way costs far more than a look.
        elif len(self.rounds_like(self._hashes[at : at + 1])):
            return False
        else:
            _insert(self._slots, self._hashes, at, at + 1)
        self._size = at + 1
        return True
