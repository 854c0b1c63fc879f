"""A table as a workbook of one sheet, in which text stays text and times are dates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, tzinfo
from typing import BinaryIO

import pyarrow as pa
import xlsxwriter

from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.replay.export.table_text import json_cells

MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = (1 << 20) - 1, 1 << 14, 32_767
# Spreadsheets have no earlier dates, and count a day in February 1900 that never was.
_FIRST_YEAR = 1901
_OPTIONS = {
    "constant_memory": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
    "remove_timezone": True,
    "use_zip64": True,
}


def too_large(cause: str) -> InputError:
    return InputError(
        *(f"{cause}. Export less, with ", Option("first"), ", ", Option("last"), " or ", Option("stream")),
        ", or write .csv or .parquet.",
    )


@contextmanager
def workbook_writer(
    file: BinaryIO, schema: pa.Schema, zone: tzinfo
) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """A cell holds no zone, so times are those of `zone`'s clocks."""
    if len(schema) > _MOST_COLUMNS:
        raise too_large(f"a sheet holds {_MOST_COLUMNS:,} columns, and this table has {len(schema):,}")
    book, written = xlsxwriter.Workbook(file, _OPTIONS), 0
    sheet = book.add_worksheet("rounds")
    sheet.freeze_panes(1, 0)

    def put(row: int, column: int, value: object) -> None:
        if isinstance(value, date):
            value = (
                value.astimezone(zone)
                if isinstance(value, datetime) and value.year >= _FIRST_YEAR
                else value.isoformat()
            )
        if isinstance(value, str):
            if len(value) > _LONGEST_TEXT:
                raise too_large(
                    f"a cell holds {_LONGEST_TEXT:,} letters, and {schema.names[column]} has more"
                )
            sheet.write_string(row, column, value)
        elif value is not None:
            sheet.write(row, column, value)

    def write(batch: pa.RecordBatch) -> None:
        nonlocal written
        if written + len(batch) > MOST_ROWS:
            raise too_large(f"a sheet holds {MOST_ROWS:,} rounds")
        columns = [json_cells(cells) if pa.types.is_nested(cells.type) else cells for cells in batch.columns]
        for values in zip(*(cells.to_pylist() for cells in columns), strict=True):
            written += 1
            for column, value in enumerate(values):
                put(written, column, value)

    for column, field in enumerate(schema):
        sheet.set_column(
            column, column, 20 if pa.types.is_timestamp(field.type) else max(len(field.name) + 2, 10)
        )
        put(0, column, field.name)
    try:
        yield write
    finally:
        book.close()  # It also removes the sheet's temporary file.
