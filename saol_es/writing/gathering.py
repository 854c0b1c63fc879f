"""Regrouping a source's rows, so that each of many interleaved streams is visited seldom, with many rows."""

import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pyarrow.compute as pc
from attrs import evolve

from saol_es.inputs.rows import PER_ROW, Rows
from saol_es.inputs.table.codes import concatenated
from saol_es.inputs.values.arrays import decoded
from saol_es.model.errors import StoreError
from saol_es.writing.matching.incoming import Batch

Prepare = Callable[[Rows], Batch]

# Visiting a stream costs about as much as a few hundred rounds.
_ROWS_PER_VISIT = 1_024
_MOST_VALUES = 6 << 20
# Rows of more streams than this are committed in parts, and wait in a temporary file meanwhile.
_MOST_STREAMS = 1_024
_STREAMS_PER_PART = 512


def gathered(source: Iterable[Rows], prepare: Prepare) -> Iterator[Batch]:
    """The source's rows in batches. A pipe's, whose progress is unknown, never wait for more."""
    held: _InMemory | _InParts | None = None
    try:
        for rows in source:
            if held and _shape(rows) != held.shape:
                ready, held = held, None
                yield from ready.batches(prepare)
            held = held or _holder_for(rows)
            held.add(rows)
            if held.is_full or rows.progress is None:
                ready, held = held, None
                yield from ready.batches(prepare)
    except Exception:
        yield from held.batches(prepare) if held else ()
        raise
    yield from held.batches(prepare) if held else ()


def _holder_for(rows: Rows) -> "_InMemory | _InParts":
    if rows.streams is None:
        return _InMemory(rows, 0)
    count, most_rows = (
        len(rows.streams.unique()),
        _MOST_VALUES // (len(rows.names) * (1 + len(rows.levels)) + 2),
    )
    # Where the streams come one after another, more rows would save no visit.
    is_in_runs = count == len(pc.run_end_encode(rows.streams).values) < len(rows)
    if count > _MOST_STREAMS:
        return _InParts(rows, 0 if is_in_runs else min(_ROWS_PER_VISIT, most_rows // _STREAMS_PER_PART))
    return _InMemory(rows, 0 if is_in_runs else min(_ROWS_PER_VISIT * count, most_rows))


class _InMemory:
    def __init__(self, first: Rows, rows_wanted: int) -> None:
        self.shape, self._rows_wanted, self._held = _shape(first), rows_wanted, list[Rows]()

    def add(self, rows: Rows) -> None:
        self._held.append(rows)

    @property
    def is_full(self) -> bool:
        return sum(map(len, self._held)) >= self._rows_wanted

    def batches(self, prepare: Prepare) -> Iterator[Batch]:
        rows, self._held = _joined(self._held), []
        yield prepare(rows)


class _InParts:
    """Rows in a file that has no name, grouped by parts of a few hundred streams."""

    def __init__(self, first: Rows, rows_per_stream: int) -> None:
        self.shape, self._rows_per_stream = _shape(first), rows_per_stream
        self._file = SpooledTemporaryFile(8 * _MOST_VALUES)  # noqa: SIM115
        self._numbers: dict[str, int] = {}
        self._offsets: dict[int, list[int]] = defaultdict(list)
        # The added batches without their rows: what was rejected, skipped or noticed, and the progress.
        self._remarks: list[Rows] = []
        self._size, self._lock = 0, threading.Lock()

    def add(self, rows: Rows) -> None:
        assert rows.streams is not None
        encoded, numbers = rows.streams.fill_null("").dictionary_encode(), self._numbers
        own = np.array(
            [numbers.setdefault(name, len(numbers)) for name in encoded.dictionary.to_pylist()], int
        )
        parts = (own // _STREAMS_PER_PART).astype(np.min_scalar_type(len(numbers) // _STREAMS_PER_PART))[
            encoded.indices
        ]
        order, bare = np.argsort(parts, kind="stable"), evolve(rows, rejects=(), notices=(), skipped=0)
        bare = evolve(bare, series=decoded(bare.series))  # Or each part would hold all their names.
        try:
            for part, (start, stop) in enumerate(pairwise([0, *np.cumsum(np.bincount(parts)).tolist()])):
                if stop > start:
                    offset = self._file.seek(0, 2)
                    pickle.dump(bare.take(order[start:stop]), self._file, pickle.HIGHEST_PROTOCOL)
                    self._offsets[part].append(offset)
        except OSError as error:
            self._offsets.clear()
            raise StoreError(
                f"{rows.source}: its streams could not be regrouped in the temporary folder: {error}. Make "
                "room there, set TMPDIR, or sort the rows by stream. Then run the same command again."
            ) from None
        self._remarks.append(rows.take(order[:0]))
        self._size += len(rows)

    @property
    def is_full(self) -> bool:
        return self._size >= self._rows_per_stream * len(self._numbers)

    def batches(self, prepare: Prepare, first: int = 0, before_line: int | None = None) -> Iterator[Batch]:
        progress = self._remarks[-1].progress if self._remarks else None
        for part in range(first, len(self._offsets)):
            rows = _joined([*map(self._read, self._offsets[part]), *(self._remarks if not part else ())])
            if before_line is not None:
                rows = rows.take(np.flatnonzero(rows.lines < before_line))
            batch = prepare(evolve(rows, progress=progress))
            yield batch._replace(
                rest=partial(self.batches, prepare, part + 1), streams_in_all=len(self._numbers)
            )

    def _read(self, offset: int) -> Rows:
        # After a fault, the writer's thread reads the later parts while the reading thread may still do so.
        with self._lock:
            self._file.seek(offset)
            rows: Rows = pickle.load(self._file)
        return rows

    def __del__(self) -> None:
        self._file.close()


def _shape(rows: Rows) -> object:
    lacking = [getattr(rows, name) is None for name in PER_ROW]
    return rows.source, rows.sources, rows.names, rows.levels, rows.roles, rows.only_settles, lacking


def _joined(batches: list[Rows]) -> Rows:
    if len(batches) == 1:
        return batches[0]
    remarks: dict[str, Any] = {
        name: tuple(each for rows in batches for each in getattr(rows, name))
        for name in ("rejects", "notices")
    }
    skipped = sum(rows.skipped for rows in batches)
    return evolve(concatenated(batches), **remarks, skipped=skipped)
