"""Parquet files, and Arrow's own: .arrow and .feather."""

import io
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice, product
from typing import Any

import pyarrow as pa

from saol_es.inputs.cells import Cells, batch_rows
from saol_es.inputs.formats.tables import read_arrow, require_short_cells, shared_bytes
from saol_es.inputs.request import Request
from saol_es.model.errors import InputError

_PARQUET_BUFFER_BYTES = 1 << 16
# However few its rows, each group of a categorical column holds the names of all the categories.
_DICTIONARY_BYTES = 1 << 23


def read_columnar(file: io.BufferedReader, format: str, request: Request) -> Iterator[Cells]:
    """The format is "parquet" or "arrow"."""
    if not file.seekable():
        raise InputError(
            f"{format.title()} cannot be read from a pipe. Give the file's path.", place=request.source
        )
    try:
        # Given a path, Arrow reads without Python's lock.
        with pa.OSFile(file.name) if isinstance(file.name, str) else pa.PythonFile(file) as opened:
            yield from (_read_parquet if format == "parquet" else _read_arrow)(opened, request)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{request.source} is cut off, damaged or not {format.title()}: {cause}") from None


def _read_arrow(file: pa.NativeFile, request: Request) -> Iterator[Cells]:
    def checked(batch: pa.RecordBatch) -> pa.RecordBatch:
        batch.validate(full=True)  # The format has no checksums, and a bad offset would be followed.
        return batch

    is_stream = file.read_at(6, 0) != b"ARROW1"
    file.seek(0)
    reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
    batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
    return read_arrow(
        map(checked, batches), reader.schema, None if is_stream else reader.count_rows(), request
    )


def _read_parquet(file: pa.NativeFile, request: Request) -> Iterator[Cells]:
    import pyarrow.parquet

    opened = partial(
        pyarrow.parquet.ParquetFile,
        file,
        buffer_size=_PARQUET_BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
        # As nanoseconds, these wrap around outside the years 1677 to 2262.
        coerce_int96_timestamp_unit="us",
    )
    parquet = opened()
    schema, metadata = parquet.schema_arrow, parquet.metadata
    structs = {field.name for field in schema if pa.types.is_struct(field.type)} - set(
        request.selection.ignore
    )

    def batches(wanted: Collection[str]) -> Iterator[pa.RecordBatch]:
        if wanted:
            names = [name for name in schema.names if name in wanted or name in structs]
            reader = opened(metadata=metadata, read_dictionary=_measured_texts(parquet, names, request))
            yield from reader.iter_batches(
                batch_rows(len(parquet.schema), is_columnar=True), columns=names, use_threads=False
            )

    return read_arrow(batches, schema, metadata.num_rows, request)


def _measured_texts(parquet: Any, names: list[str], request: Request) -> list[str]:
    """Refuse columns that would unpack to too much, and name those to read as dictionaries of their texts."""
    metadata, wanted, coded, uncoded = parquet.metadata, set(names), set[str](), set[str]()
    leaves = [
        at
        for at, leaf in enumerate(parquet.schema)
        if ("BYTE_ARRAY" in leaf.physical_type or leaf.max_repetition_level)
        and not wanted.isdisjoint([leaf.path, leaf.path.partition(".")[0]])
    ]
    for group, at in product(map(metadata.row_group, range(metadata.num_row_groups)), leaves):
        chunk = group.column(at)
        name, size = chunk.path_in_schema, max(chunk.total_uncompressed_size, 8 * chunk.num_values)
        require_short_cells(name, size, group.num_rows, request, spare=_DICTIONARY_BYTES)
        # A dictionary is slow where most texts differ, and those take several bytes a row.
        is_repetitive = chunk.total_compressed_size < 4 * group.num_rows + _PARQUET_BUFFER_BYTES
        is_codable = chunk.physical_type == "BYTE_ARRAY" and "DELTA" not in str(chunk.encodings)
        (coded if is_repetitive and is_codable and name in wanted else uncoded).add(name)
    # The size of the others shows only once they are unpacked, so try a few rows.
    for probe in islice(parquet.iter_batches(16, columns=[*uncoded], use_threads=False), bool(uncoded)):
        for name, column in zip(probe.schema.names, probe.columns, strict=True):
            size = shared_bytes(column) if pa.types.is_dictionary(column.type) else column.nbytes
            require_short_cells(name, size, len(probe), request)
    return [*coded - uncoded]
