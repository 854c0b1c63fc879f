"""A state's canonical bytes: its counts, the clock, the rule, the newest issue, and each pending round.

Everything is little-endian, in eight-byte cells. Nothing depends on the size of any buffer.
"""

from collections.abc import Iterator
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


def pending_entries(pending: Pending) -> Ints:
    """The round and the slot of every pending round, oldest first."""
    entries = pending.rows("entries").view(np.int64)[pending.head : pending.tail]
    return np.compress(entries[:, 1] != NOWHERE, entries, axis=0)


def restore(program: Program, key: int, data: bytes | memoryview) -> tuple[CellMap, Floats]:
    """Rebuild a state, trusting no size or index in the bytes."""
    settings, start, length = program.settings, 8 * (_COUNTS + len(program.rule.grown_sizes)), len(data)
    _require(length >= start, "it is cut short")
    columns, labels, count, rounds, *sizes = np.frombuffer(data, "<i8", start // 8).tolist()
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
    core_size = rule_size + issue_size(settings)
    _require(length == start + 8 * (core_size + count * slot_size), "its length is wrong")

    cell_map, stored = cell_map_for(program, shape), np.frombuffer(data, np.float64, offset=start)
    cells = cell_map.blank(key, rounds)
    cells[cell_map.rule], cells[cell_map.issue] = stored[:rule_size], stored[rule_size:core_size]
    if count:
        _restore_pending(cell_map.view(cells).pending, stored[core_size:].reshape(count, slot_size), rounds)
    return cell_map, cells


def _restore_pending(pending: Pending, slots: Floats, clock: int) -> None:
    rounds, arrivals, is_due = slots.view(np.int64)[:, :3].copy().T
    in_order = rounds.min() >= 1 and rounds.max() <= clock and (np.diff(rounds) > 0).all()
    are_known = ((arrivals >= 0) & (arrivals <= HELD_TILL_KNOWN) & (is_due >= 0) & (is_due <= 1)).all()
    _require(bool(in_order and are_known), "its pending rounds are impossible")
    count = pending.count = pending.tail = len(slots)
    pending.in_order_from, pending.awaited = clock + 1, int(np.count_nonzero(arrivals == AWAITED))
    pending.rows("slots")[:count] = slots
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
