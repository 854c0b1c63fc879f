"""Making the cells of a struct, and moving them when its shape changes."""

import mmap
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from saol_es.model.events import Floats, Ints
from saol_es.reducer.compiler.lanes import WIDTH
from saol_es.reducer.compiler.structs import (
    Cells,
    Field,
    Part,
    Repeated,
    Shape,
    lay_out,
    per_column,
    per_slot,
)

# Many streams grow alike, and one whose experts come and go meets the same shapes again. So where the
# cells go is kept, for a struct of up to so many.
_LARGEST_MOVED = 1 << 16
_LARGEST_COPIED = 1 << 22
_CELLS_AT_ONCE = 1 << 19


def aligned_zeros(size: int) -> Floats:
    """Cells that start on a cache line. They take no memory until they are written."""
    if size > _LARGEST_COPIED and hasattr(mmap, "MADV_HUGEPAGE"):
        pages = mmap.mmap(-1, 8 * size, access=mmap.ACCESS_COPY)
        with suppress(OSError):  # Large pages are only quicker, and not every system has them.
            pages.madvise(mmap.MADV_HUGEPAGE)
        return np.ndarray(size, buffer=pages)
    padded = np.zeros(size + WIDTH - 1)
    start = -(padded.ctypes.data // padded.itemsize) % WIDTH
    return padded[start : start + size]


def give_back(cells: Floats) -> None:
    """Free the memory of some cells of a large state once they have moved, so that it is never held twice."""
    whole: Any = cells.base
    if isinstance(getattr(whole, "base", None), mmap.mmap) and cells.flags.c_contiguous:
        start = cells.ctypes.data - whole.ctypes.data
        skipped = -start % mmap.PAGESIZE
        if (pages := (cells.nbytes - skipped) // mmap.PAGESIZE) > 0:
            whole.base.madvise(mmap.MADV_DONTNEED, start + skipped, pages * mmap.PAGESIZE)


def _copy(old: Floats, new: Floats) -> None:
    """Many cells go a part at a time, and room that was never used stays unwritten."""
    if old.size <= _CELLS_AT_ONCE:
        new[...] = old
        return
    count = old.size // _CELLS_AT_ONCE
    for source, target in zip(np.array_split(old, count), np.array_split(new, count), strict=True):
        if source.view(np.int64).any() or target.view(np.int64).any():
            target[...] = source
        give_back(source)


def fill(field: Field[Any], cells: Floats, shape: Shape) -> None:
    """Give zeroed cells their first values. Leading axes hold several instances of the field."""
    if isinstance(field, Cells) and field.fill != 0.0:
        cells[...] = field.fill
    elif isinstance(field, Part):
        for name, member in field.struct.fields.items():
            fill(member, _member(field, name, cells, shape), shape)
    elif isinstance(field, Repeated) and cells.shape[-1] and field.length is not per_slot:
        fill(field.element, _elements(field, cells, shape), shape)


def move(
    field: Field[Any], old: Floats, old_shape: Shape, new: Floats, new_shape: Shape, kept: Ints | None = None
) -> None:
    """Copy every value to its place in a larger shape, or in one that has only the `kept` columns."""
    if not (old.shape[-1] and new.shape[-1]) or getattr(field, "length", None) is per_slot:
        return
    if old.shape[-1] == new.shape[-1] and old_shape._replace(capacity=new_shape.capacity) == new_shape:
        # Padding can hide a change in any other dimension, but never one of capacity alone.
        _copy(old, new)
    elif isinstance(field, Part) and kept is None and new.shape[-1] <= _LARGEST_MOVED:
        targets, sources = _moves(field, old_shape, new_shape)
        new[..., targets] = old.take(sources, axis=-1)
    elif isinstance(field, Part):
        for name, member in field.struct.fields.items():
            source, target = _member(field, name, old, old_shape), _member(field, name, new, new_shape)
            move(member, source, old_shape, target, new_shape, kept)
    elif isinstance(field, Repeated):
        source, target = _elements(field, old, old_shape), _elements(field, new, new_shape)
        if kept is not None and field.length is per_column:
            move(field.element, source[..., kept, :], old_shape, target[..., : len(kept), :], new_shape, kept)
            return
        for old_length, new_length in zip(field.segments(old_shape), field.segments(new_shape), strict=True):
            shared = min(old_length, new_length)
            move(field.element, source[..., :shared, :], old_shape, target[..., :shared, :], new_shape, kept)
            source, target = source[..., old_length:, :], target[..., new_length:, :]
    else:
        new[...] = old


@lru_cache(maxsize=1_024)
def _moves(field: Part[Any], old_shape: Shape, new_shape: Shape) -> tuple[Ints, Ints]:
    """Where the cells go, and where from, found by moving the cells' own numbers."""
    numbers, moved = np.arange(float(field.size(old_shape))), np.full(field.size(new_shape), -1.0)
    move(field, numbers, old_shape, moved, new_shape, kept=np.arange(old_shape.columns))
    targets = np.flatnonzero(moved >= 0)
    return targets, moved[targets].astype(np.int64)


def _member(field: Part[Any], name: str, cells: Floats, shape: Shape) -> Floats:
    start = lay_out(field.struct, shape)[0][name]
    return cells[..., start : start + field.struct.fields[name].size(shape)]


def _elements(field: Repeated[Any], cells: Floats, shape: Shape) -> Floats:
    return cells.reshape(*cells.shape[:-1], sum(field.segments(shape)), field.element.size(shape))
