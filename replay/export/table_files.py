"""The formats in which a table is written."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, tzinfo
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.replay.export.table_text import csv_header, csv_lines, json_lines
from saol_es.replay.outputs import STANDARD_OUTPUT
from saol_es.replay.parallel import in_groups
from saol_es.storage import Location

_FORMATS = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
}
_BYTES_PER_BATCH = 8 << 20
# A smaller part counts as this large, so that a batch is joined from at most 1,024.
_LEAST_BYTES = 8 << 10


def format_of(out: Location, asked: str | None, piped: str) -> str:
    """The format asked for, or else the one that the name gives. A pipe has `piped`."""
    found = asked or (piped if os.fspath(out) == STANDARD_OUTPUT else _FORMATS.get(Path(out).suffix.lower()))
    if found is None or found not in _FORMATS.values():
        raise InputError(
            f"{repr(asked) if asked else out} names no format. Use csv, jsonl, parquet or xlsx, "
            "as the file's ending or as ",
            *(Option("format"), "."),
        )
    return found


@contextmanager
def table_writer(
    file: BinaryIO,
    format: str,
    schema: pa.Schema,
    *,
    verbatim: bool = False,
    header: bool = True,
    zone: tzinfo = UTC,
) -> Iterator[Callable[[pa.RecordBatch], object]]:
    """In JSON Lines, a schema's metadata come first, and such a file leaves out the cells that are null."""
    if format == "parquet":
        import pyarrow.parquet as pq

        # Few floats come twice, so a dictionary of them only costs time.
        texts = [field.name for field in schema if field.type == pa.string()]
        with pq.ParquetWriter(file, schema, use_dictionary=texts) as writer:
            yield writer.write_batch
    elif format == "xlsx":
        from saol_es.replay.export.workbooks import workbook_writer

        with workbook_writer(file, schema, zone) as write:
            yield write
    elif format == "csv":
        file.write(csv_header(schema, verbatim) if header else b"")
        yield lambda batch: file.write(csv_lines(batch, verbatim))
    else:
        file.writelines(line + b"\n" for line in (schema.metadata or {}).values())
        yield lambda batch: file.write(json_lines(batch, with_nulls=not schema.metadata))


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows in batches that are worth a write, however small the streams are."""
    for group in in_groups(
        batches, lambda one: max(one.get_total_buffer_size(), _LEAST_BYTES), _BYTES_PER_BATCH
    ):
        yield from pa.Table.from_batches(group).combine_chunks().to_batches()
