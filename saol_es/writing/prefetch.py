"""Reading and preparing a source's next batch on another thread, while this one reduces the last."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, Full, Queue
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import evolve

from saol_es.inputs.rows import PER_ROW, Rows
from saol_es.writing.offers import Batch

_PATIENCE_SECONDS = 0.05
# Visiting a stream costs about as much as this many rounds, so interleaved streams need larger batches.
_ROWS_PER_VISIT = 256
_MOST_VALUES = 6 << 20
# Each stream in a commit takes some kilobytes, so a batch with more than this many goes in parts.
_MOST_STREAMS = 16_384
_STREAMS_PER_PART = 4_096


def prefetched(source: Iterable[Rows], prepare: Callable[[Rows], Batch]) -> Iterator[Batch | None]:
    """Each batch, with a None before any that keeps the caller waiting."""
    ready: Queue[Batch | BaseException | None] = Queue(1)
    abandoned = threading.Event()

    def hand_over(item: Batch | BaseException | None) -> bool:
        while not abandoned.is_set():
            with suppress(Full):
                ready.put(item, timeout=_PATIENCE_SECONDS)
                return True
        return False

    def fetch() -> None:
        try:
            if all(hand_over(batch) for rows in _gathered(source) for batch in _in_parts(rows, prepare)):
                hand_over(None)
        except BaseException as error:
            hand_over(error)

    # A daemon, since a read from a silent pipe cannot be interrupted.
    threading.Thread(target=fetch, name="saol-read", daemon=True).start()
    try:
        while True:
            try:
                item = ready.get(timeout=_PATIENCE_SECONDS)
            except Empty:
                yield None
                item = ready.get()
            if isinstance(item, BaseException):
                raise item
            if item is None:
                return
            yield item
    finally:
        abandoned.set()


def _in_parts(rows: Rows, prepare: Callable[[Rows], Batch]) -> Iterator[Batch]:
    if rows.streams is None or len(rows) <= _MOST_STREAMS or len(rows.streams.unique()) <= _MOST_STREAMS:
        yield prepare(rows)
        return
    parts = rows.streams.fill_null("").dictionary_encode().indices.to_numpy() // _STREAMS_PER_PART
    rejects, whole = rows.rejects, evolve(rows, rejects=())

    def rest(part: int, line: int) -> Iterator[Batch]:
        return _in_parts(whole.take(np.flatnonzero((parts > part) & (whole.lines < line))), prepare)

    for part in range(parts.max() + 1):
        some = evolve(whole.take(np.flatnonzero(parts == part)), rejects=() if part else rejects)
        yield prepare(some)._replace(rest=partial(rest, part))


def _gathered(source: Iterable[Rows]) -> Iterator[Rows]:
    """Join the batches of a file with many streams. A pipe's, whose progress is unknown, never wait."""
    held: list[Rows] = []
    wanted = 0
    try:
        for rows in source:
            if held and _shape(rows) != _shape(held[0]):
                yield _joined(held)
            if not held and rows.streams is not None and rows.progress is not None:
                streams = len(rows.streams.unique())
                # Parts are prepared one at a time, which leaves room for more rows.
                values = _MOST_VALUES * (2 if streams > _MOST_STREAMS else 1)
                wanted = min(_ROWS_PER_VISIT * streams, values // (len(rows.names) + 2))
            held.append(rows)
            if sum(map(len, held)) >= wanted:
                yield _joined(held)
    except Exception:
        if held:
            yield _joined(held)
        raise
    if held:
        yield _joined(held)


def _shape(rows: Rows) -> object:
    return rows.names, rows.roles, [getattr(rows, name) is None for name in PER_ROW]


def _joined(held: list[Rows]) -> Rows:
    """Join the batches, and empty the list."""
    batches, held[:] = held[:], []
    if len(batches) == 1:
        return batches[0]
    columns = {name: [getattr(rows, name) for rows in batches] for name in PER_ROW}
    whole: dict[str, Any] = {
        name: pa.concat_arrays(parts) if isinstance(parts[0], pa.Array) else np.concatenate(parts)
        for name, parts in columns.items()
        if parts[0] is not None
    }
    return evolve(batches[-1], **whole, rejects=tuple(reject for rows in batches for reject in rows.rejects))
