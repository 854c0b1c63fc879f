"""Writing decisions out as they are committed."""

import csv
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from saol_es.history import Log, Span, StreamHistory, reading
from saol_es.model.errors import InputError
from saol_es.model.events import ROUND, Events
from saol_es.replay.export.round_tables import RoundTable
from saol_es.replay.export.table_files import format_of, gathered, table_writer
from saol_es.replay.outputs import STANDARD_OUTPUT, opened
from saol_es.replay.ranges import zone_of
from saol_es.storage import Location

if TYPE_CHECKING:
    from saol_es.history.cursor import Cursor

_KEPT_STATE_BYTES = 64 << 20
# Rounds further apart than this are read separately.
_LONGEST_GAP = 1 << 14
_WRITTEN_WHOLE = ("parquet", "xlsx")


@contextmanager
def decision_writer(
    log: Log,
    out: Location,
    *,
    sources: Sequence[Location] = (),
    append: bool = False,
    format: str | None = None,
    verbatim: bool = False,
) -> Iterator[Callable[[Mapping[str, Sequence[int]]], None]]:
    """Yield a function that adds committed rounds, given by stream, to OUT, with their weights.

    Text is flushed at each call; a Parquet file or a workbook appears at the end. With `append`, what OUT
    already holds stays. OUT may be none of the `sources` that are being read.
    """
    with reading(log) as history:
        inputs, zone = [history.store.location, *sources], zone_of(history)
    format = format_of(out, format, piped="csv")
    if append and format in _WRITTEN_WHOLE:
        raise InputError(f"{out}: a {format} file cannot grow. Write the decisions as .csv or .jsonl.")
    cursors: dict[str, Cursor | None] = {}

    def batches(asked: Mapping[str, Sequence[int]]) -> Iterator[pa.RecordBatch]:
        with reading(log) as history:
            table, tips = RoundTable(history.settings, nests_weights=True), history.read_tips(list(asked))
            for name, numbers in asked.items():
                stream = history.stream_at(name, tips[name])
                if cursor := cursors.pop(name, None) or table.cursor(stream):
                    cursor.history = stream
                yield from (table.of(stream, rounds, cursor) for rounds in _rounds_among(stream, numbers))
                cursors[name] = cursor
                if cursor and cursor.nbytes * len(cursors) > _KEPT_STATE_BYTES:
                    del cursors[next(iter(cursors))]

    @cache
    def begin() -> tuple[pa.Schema, Callable[[pa.RecordBatch], object]]:
        """This waits for the first decision, since the input can still bring quantiles or series."""
        with reading(log) as history:
            schema = RoundTable(history.settings, nests_weights=True).schema()
        if earlier := _earlier_columns(out) if append and format == "csv" else []:
            known = dict(zip(schema.names, schema.types, strict=True))
            schema = pa.schema({name: known.get(name, pa.float64()) for name in earlier})
        writer = table_writer(file, format, schema, verbatim=verbatim, header=not earlier, zone=zone)
        return schema, files.enter_context(writer)

    def write(asked: Mapping[str, Sequence[int]]) -> None:
        for batch in gathered(batches(asked)) if asked else ():
            schema, write_batch = begin()
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            cells = [columns.get(one.name, pa.nulls(len(batch), one.type)) for one in schema]
            write_batch(pa.record_batch(cells, schema=schema))
        file.flush()

    # The files are not told of a failure: the decisions before a bad row are committed, so they are kept.
    with closing(ExitStack()) as files:
        mode = "replace" if format in _WRITTEN_WHOLE else "ab" if append else "wb"
        file = files.enter_context(opened(out, inputs, mode))
        try:
            yield write
        finally:
            begin()


def _earlier_columns(out: Location) -> list[str]:
    """Those of a CSV file of decisions that is added to, which may have begun under other settings."""
    if os.fspath(out) == STANDARD_OUTPUT or not Path(out).is_file():
        return []
    with Path(out).open(encoding="utf-8-sig", newline="") as file:
        return next(csv.reader(file), [])


def _rounds_among(stream: StreamHistory, numbers: Sequence[int]) -> Iterator[Events]:
    wanted = np.unique(numbers)
    for run in np.split(wanted, 1 + np.flatnonzero(np.diff(wanted) > _LONGEST_GAP)) if len(wanted) else ():
        for rounds in stream.rounds(Span(int(run[0]), int(run[-1]))):
            if len(rows := np.flatnonzero(np.isin(rounds.records[:, ROUND], run))):
                yield rounds.take(rows)
