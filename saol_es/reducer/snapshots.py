"""A state's canonical bytes: its counts, the clock, the rule, the newest issue, and each pending round.

Everything is little-endian, in eight-byte cells. Nothing depends on the size of any buffer.
"""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from saol_es.model.errors import DamagedLogError
from saol_es.model.events import Floats, Ints
from saol_es.model.limits import MAX_LABELS
from saol_es.reducer.compiler.structs import Shape
from saol_es.reducer.pending import AWAITED, HELD_TILL_KNOWN, NOWHERE, Pending, most_pending
from saol_es.reducer.programs import SLOTS_AT_ONCE, CellMap, Program, cell_map_for, issue_size, levels_for
from saol_es.reducer.rules.intervals import LEVELS

# Columns, labels or room for keys, pending rounds and all rounds. Any sizes that the rule adds come next.
_COUNTS = 4


def pieces(cell_map: CellMap, cells: Floats) -> Iterator[Any]:
    """Buffers whose concatenation is the canonical form. The pending rounds are copied a few at a time."""
    integers, shape = cells.view(np.int64), cell_map.shape
    count = integers.item(cell_map.pending_count)
    counts = [shape.columns, shape.labels + shape.keys, count, integers.item(cell_map.clock)]
    counts += [getattr(shape, name) for name in cell_map.program.rule.grown_sizes]
    yield from (np.array(counts, "<i8"), cells[cell_map.rule], cells[cell_map.issue])
    if count:
        pending = cell_map.view(cells).pending
        slots, in_use = pending.rows("slots"), pending_entries(pending)[:, 1]
        for start in range(0, count, SLOTS_AT_ONCE):
            yield slots.take(in_use[start : start + SLOTS_AT_ONCE], axis=0)


def digest_of(pieces: Iterable[Any]) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.digest()


def pending_entries(pending: Pending) -> Ints:
    """The round and the slot of every pending round, oldest first."""
    entries = pending.rows("entries").view(np.int64)[pending.head : pending.tail]
    in_use: Ints = entries[entries[:, 1] != NOWHERE]
    return in_use


def restore(program: Program, key: int, pieces: Sequence[bytes | memoryview]) -> tuple[CellMap, Floats]:
    """Rebuild a state, trusting no size or index in the bytes."""
    settings, counts = program.settings, np.empty(_COUNTS + len(program.rule.grown_sizes), "<i8")
    unread, length = deque(memoryview(piece) for piece in pieces), sum(map(len, pieces))
    _require(length >= counts.nbytes, "it is cut short")
    _read_into(counts, unread)
    columns, labels, count, rounds, *sizes = counts.tolist()
    has_labels = settings.problem_type.has_labels
    _require(
        0 <= columns <= settings.max_columns and 0 <= labels <= (MAX_LABELS if has_labels else length),
        "its width is impossible",
    )
    _require(0 <= rounds < 1 << (LEVELS - 1), "its clock is impossible")
    _require(0 <= count <= min(rounds, most_pending(settings)), "its count of pending rounds is impossible")
    levels = levels_for(program.engine, rounds.bit_length())
    labels, keys = (labels, 0) if has_labels else (0, labels)
    # With no room to spare, the first decision would move the whole state.
    capacity = min(max(count + count // 16, 1), most_pending(settings))
    shape = Shape(columns, labels, levels, capacity, len(settings.quantiles), settings.layout.extras, keys)
    shape = shape._replace(**dict(zip(program.rule.grown_sizes, sizes, strict=True)))
    _require(all(0 <= size <= length for size in sizes) and shape.arms <= columns, "its width is impossible")
    rule_size, slot_size = (program.engine.fields[name].size(shape) for name in ("rule", "scratch"))
    _require(
        length == counts.nbytes + 8 * (rule_size + issue_size(settings) + count * slot_size),
        "its length is wrong",
    )

    cell_map = cell_map_for(program, shape)
    cells = cell_map.blank(key, rounds)
    _read_into(cells[cell_map.rule], unread)
    _read_into(cells[cell_map.issue], unread)
    if count:
        pending = cell_map.view(cells).pending
        _read_into(pending.cells_of("slots")[: count * slot_size], unread)
        _index_pending(pending, pending.rows("slots")[:count], rounds)
    return cell_map, cells


def _read_into(cells: Floats | Ints, unread: deque[memoryview]) -> None:
    room = cells.data.cast("B")
    while len(room):
        piece = unread.popleft()
        size = min(len(piece), len(room))
        room[:size], room = piece[:size], room[size:]
        if size < len(piece):
            unread.appendleft(piece[size:])


def _index_pending(pending: Pending, slots: Floats, clock: int) -> None:
    rounds, arrivals, is_due = slots.view(np.int64)[:, :3].copy().T
    in_order = rounds.min() >= 1 and rounds.max() <= clock and (np.diff(rounds) > 0).all()
    are_known = ((arrivals >= 0) & (arrivals <= HELD_TILL_KNOWN) & (is_due >= 0) & (is_due <= 1)).all()
    _require(bool(in_order and are_known), "its pending rounds are impossible")
    count = pending.count = pending.tail = len(slots)
    pending.in_order_from, pending.awaited = clock + 1, int(np.count_nonzero(arrivals == AWAITED))
    pending.rows("entries").view(np.int64)[:count] = np.column_stack([rounds, np.arange(count)])
    held = np.flatnonzero((arrivals != AWAITED) & (is_due == 1))
    due_cell = pending.slots[0].record.place_of("due").at - pending.place_of("slots").at
    # A sorted array is a heap.
    held = held[np.argsort(slots[held, due_cell], kind="stable")]
    pending.rows("queue")[: len(held)] = slots[held[:, None], [due_cell, 0]]
    pending.held = len(held)


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise DamagedLogError(f"a snapshot of the learner's state is damaged: {fault}.")
