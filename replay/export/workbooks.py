"""A table as a workbook of one sheet, in which text stays text and times are dates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, tzinfo
from itertools import count
from typing import BinaryIO

import pyarrow as pa
import xlsxwriter

from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.replay.export.table_text import json_cells

MOST_ROWS = (1 << 20) - 1
# Spreadsheets have no earlier dates, and count a day in February 1900 that never was.
_FIRST_YEAR = 1901
_OPTIONS = {
    "constant_memory": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
    "remove_timezone": True,
    "use_zip64": True,
}


@contextmanager
def workbook_writer(
    file: BinaryIO, schema: pa.Schema, zone: tzinfo
) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """A cell holds no zone, so times are those of `zone`'s clocks."""

    def put(values: tuple[object, ...]) -> None:
        row = next(rows)
        # The library tells of a row that is too wide, or a text that is too long, only by a code.
        if row > MOST_ROWS or sheet.write_row(row, 0, [_in_cell(value, zone) for value in values]):
            raise InputError(
                f"row {row + 1:,} does not fit: a sheet holds {MOST_ROWS:,} rounds and 16,384 columns, and a "
                "cell 32,767 letters. Export less, with ",
                *(Option("first"), ", ", Option("last"), " or ", Option("stream")),
                ", or write .csv or .parquet.",
            )

    def write(batch: pa.RecordBatch) -> None:
        columns = [json_cells(cells) if pa.types.is_nested(cells.type) else cells for cells in batch.columns]
        for values in zip(*(cells.to_pylist() for cells in columns), strict=True):
            put(values)

    with xlsxwriter.Workbook(file, _OPTIONS) as book:
        sheet, rows = book.add_worksheet("rounds"), count()
        sheet.add_write_handler(str, type(sheet).write_string)  # Never as a formula or a link.
        sheet.freeze_panes(1, 0)
        for at, field in enumerate(schema):
            sheet.set_column(
                at, at, 20 if pa.types.is_timestamp(field.type) else max(len(field.name) + 2, 10)
            )
        put(tuple(schema.names))
        yield write


def _in_cell(value: object, zone: tzinfo) -> object:
    if isinstance(value, datetime) and value.year >= _FIRST_YEAR:
        return value.astimezone(zone)
    return value.isoformat() if isinstance(value, date) else value
