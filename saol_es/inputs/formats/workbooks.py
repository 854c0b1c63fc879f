"""A sheet of a workbook, as the lines of CSV that it would be saved as, so that both are read alike."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import Any

from attrs import evolve

from saol_es.inputs.cells import batch_rows
from saol_es.inputs.faults import listed, quoted
from saol_es.inputs.formats.lines import Lines
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.model.errors import InputError

_NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")


def read_sheet(file: io.BufferedReader, request: Request) -> Iterator[Lines]:
    """The lines have commas between their cells, and are numbered as the sheet's rows are."""
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(file if file.seekable() else io.BytesIO(file.read()))
        sheet = _chosen_sheet(book, request, calamine.SheetVisibleEnum.Visible)
        merged = []
        with suppress(calamine.MergedCellsNotSupported):
            merged = sheet.merged_cell_ranges
    except calamine.CalamineError as error:
        raise InputError(
            f"{request.source} cannot be read as a workbook ({error}). If it is a zip archive, unpack it; "
            "if it has a password, save it without."
        ) from None
    # The rows start at the sheet's first, and the columns at the first that holds anything.
    rows, done = _filled(sheet.iter_rows(preserve_errors=True), merged, sheet.start[1]), 0
    mark = request.dialect.decimal or "."
    while part := list(islice(rows, batch_rows(sheet.width))):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([_text(cell, mark) for cell in row] for row in part)
        lines = Lines.split(text.getvalue().encode(errors="replace"), done + 1)
        done += len(part)
        yield evolve(lines, progress=min(done / (sheet.end[0] + 1), 1.0))


def _filled(rows: Iterator[list[Any]], merged: list[Any], first_column: int) -> Iterator[list[Any]]:
    """A cell that is merged with those below it holds for each of their rows that is not blank."""
    waiting = sorted((span for span in merged if span[0][0] < span[1][0]), reverse=True)
    # By column: the last row of its latest range, and the cell.
    held: dict[int, tuple[int, Any]] = {}
    for number, row in enumerate(rows):
        while waiting and waiting[-1][0][0] <= number:
            (_, column), (last, _) = waiting.pop()
            if 0 <= (at := column - first_column) < len(row):
                held[at] = last, row[at]
        for at, (last, cell) in held.items() if held and row.count("") < len(row) else ():
            if number <= last:
                row[at] = cell
        yield row


def _sheet(book: Any, name: str) -> Any:
    from python_calamine import MergedCellsNotSupported

    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # As in .ods files.
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _chosen_sheet(book: Any, request: Request, visible: object) -> Any:
    if (wanted := request.dialect.sheet) is not None:
        names = [name for name in book.sheet_names if folded(name) == folded(str(wanted))]
        if not names:
            raise InputError(
                f"{request.source} has no sheet {quoted(wanted)}, which --sheet names. Its sheets are "
                f"{listed(book.sheet_names)}."
            )
    else:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    sheets = [sheet for name in names if (sheet := _sheet(book, name)).height]
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if _has_numbers(sheet)] or sheets  # The others are notes.
    if len(sheets) > 1:
        names = [sheet.name for sheet in sheets]
        raise InputError(f"{request.source} has the sheets {listed(names)}. Choose one with --sheet.")
    if not sheets:
        raise InputError(f"{request.source} is empty.")
    return sheets[0]


def _has_numbers(sheet: Any) -> bool:
    """Numbers may be stored as text."""
    cells = (cell for row in sheet.iter_rows() for cell in row)
    return any(isinstance(cell, int | float) or _NUMBER.fullmatch(str(cell)) for cell in cells)


def _text(cell: Any, decimal_mark: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal_mark)
    if isinstance(cell, str):
        return cell.replace("\r", "").replace("\n", " ")
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    # An error, such as #DIV/0!, has its text as its value.
    return str(getattr(cell, "value", cell))
