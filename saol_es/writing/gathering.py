"""Regrouping a source's rows, so that each of many interleaved streams is visited seldom, with many rows."""

import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from tempfile import SpooledTemporaryFile
from typing import cast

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
    for _, alike in groupby(source, _shape):
        for first in alike:
            count, rows_per_stream = _streams_of(first)
            parts, held, size = _Parts() if count > _MOST_STREAMS else None, list[Rows](), 0
            try:
                for rows in chain([first], alike):
                    (parts or held).append(rows)
                    size += len(rows)
                    if rows.progress is None or size >= rows_per_stream * (
                        len(parts.numbers) if parts else count
                    ):
                        break
            finally:
                # What was read before an error is committed before that is raised.
                yield from parts.batches(prepare, rows.progress) if parts else [prepare(_joined(held))]


def _streams_of(rows: Rows) -> tuple[int, int]:
    """How many streams the rows have, and how many rows of each are worth waiting for."""
    count = 0 if rows.streams is None else len(rows.streams.unique())
    # Where the streams come one after another, more rows would save no visit.
    if not count or count == len(pc.run_end_encode(rows.streams).values) < len(rows):
        return count, 0
    most_rows = _MOST_VALUES // (len(rows.names) * (1 + len(rows.levels)) + 2)
    return count, min(_ROWS_PER_VISIT, most_rows // (_STREAMS_PER_PART if count > _MOST_STREAMS else count))


class _Parts:
    """Rows in a file that has no name, grouped by parts of a few hundred streams."""

    def __init__(self) -> None:
        self._file, self._lock = SpooledTemporaryFile(8 * _MOST_VALUES), threading.Lock()  # noqa: SIM115
        self.numbers: dict[str, int] = {}
        self._offsets: dict[int, list[int]] = defaultdict(list)

    def append(self, rows: Rows) -> None:
        assert rows.streams is not None
        encoded, numbers = rows.streams.fill_null("").dictionary_encode(), self.numbers
        own = [numbers.setdefault(name, len(numbers)) for name in encoded.dictionary.to_pylist()]
        parts = (np.array(own, np.int32) // _STREAMS_PER_PART)[encoded.indices]
        rows = evolve(rows, series=decoded(rows.series))  # Or each part would hold all their names.
        try:
            # The first part has all that was rejected, skipped or noticed.
            for part in np.union1d(parts, 0).tolist():
                self._offsets[part].append(self._file.seek(0, 2))
                piece = (rows.without_remarks() if part else rows).take(np.flatnonzero(parts == part))
                pickle.dump(piece, self._file, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            self._offsets.clear()
            raise StoreError(
                f"{rows.source}: its streams could not be regrouped in the temporary folder: {error}. Make "
                "room there, set TMPDIR, or sort the rows by stream. Then run the same command again."
            ) from None

    def batches(
        self, prepare: Prepare, progress: float | None, first: int = 0, before_line: float = np.inf
    ) -> Iterator[Batch]:
        for part in range(first, len(self._offsets)):
            rows = _joined(list(map(self._read, self._offsets[part])))
            batch = prepare(evolve(rows.where(rows.lines < before_line), progress=progress))
            rest = partial(self.batches, prepare, progress, part + 1)
            yield batch._replace(rest=rest, streams_in_all=len(self.numbers))

    def _read(self, offset: int) -> Rows:
        # After a fault, the writer's thread reads the later parts while the reading thread may still do so.
        with self._lock:
            self._file.seek(offset)
            return cast(Rows, pickle.load(self._file))

    def __del__(self) -> None:
        self._file.close()


def _shape(rows: Rows) -> object:
    lacking = [getattr(rows, name) is None for name in PER_ROW]
    return rows.source, rows.sources, rows.names, rows.levels, rows.roles, rows.only_settles, lacking


def _joined(batches: list[Rows]) -> Rows:
    """The list is emptied, so that the rows are not held twice."""
    rejects = tuple(reject for rows in batches for reject in rows.rejects)
    notices = tuple(notice for rows in batches for notice in rows.notices)
    skipped = sum(rows.skipped for rows in batches)
    return evolve(concatenated(batches), rejects=rejects, notices=notices, skipped=skipped)
