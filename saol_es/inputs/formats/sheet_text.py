"""A program that turns the workbook on standard input into the CSV that one of its sheets would be saved as.

calamine sets aside memory for every cell up to the farthest, and aborts its process if it gets none. So it
has a process of its own, with a limit, which for a quick start imports nothing of this package.
"""

import csv
import io
import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

import python_calamine as calamine

_NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")


def main(most_bytes: str, decimal_mark: str, wanted: str | None = None) -> None:
    """Standard error gets the names of all the sheets, and of those that could be meant, as JSON."""
    if sys.platform != "win32":
        import resource

        for kind in (resource.RLIMIT_DATA, resource.RLIMIT_FSIZE, resource.RLIMIT_CORE):
            with suppress(ValueError):  # A lower limit is set already.
                resource.setrlimit(
                    kind, (0, 0) if kind == resource.RLIMIT_CORE else (int(most_bytes), int(most_bytes))
                )
    book = calamine.load_workbook(io.BytesIO(sys.stdin.buffer.read()))
    sheets = _candidates(book, wanted)
    if len(sheets) == 1:
        with io.TextIOWrapper(sys.stdout.buffer, "utf-8", errors="replace", newline="") as out:
            rows = ([_text(cell, decimal_mark) for cell in row] for row in _rows(*sheets[0]))
            csv.writer(out, lineterminator="\n").writerows(rows)
    print(json.dumps([book.sheet_names, [sheet.name for sheet, _ in sheets]]), file=sys.stderr)


def _candidates(book: Any, wanted: str | None) -> list[tuple[Any, list[Any]]]:
    """The sheets that could hold the table, each with its ranges of merged cells."""
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.name.casefold().split() == (wanted or "").casefold().split()
        or (wanted is None and sheet.visible == calamine.SheetVisibleEnum.Visible)
    ]
    sheets = [found for name in names if (found := _sheet(book, name))[0].height]
    # Beside a sheet with numbers, one without holds notes.
    return [(sheet, merged) for sheet, merged in sheets if sheets[1:] and _has_numbers(sheet)] or sheets


def _sheet(book: Any, name: str) -> tuple[Any, list[Any]]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        return sheet, sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:  # As in .ods files.
        return book.get_sheet_by_name(name, load_merged_cells=False), []


def _has_numbers(sheet: Any) -> bool:
    """Numbers may be stored as text."""
    cells = (cell for row in sheet.iter_rows() for cell in row if cell != "")
    return any(isinstance(cell, int | float) or _NUMBER.fullmatch(str(cell)) for cell in cells)


def _rows(sheet: Any, merged: list[Any]) -> Iterator[list[Any]]:
    """A cell that is merged with those below it holds for each of their rows. A blank row has no cells."""
    # The rows start at the sheet's first, and the columns at the first that holds anything.
    (_, left), (bottom, right), above = sheet.start, sheet.end, list[Any]()
    continued = {
        (number, column - left)
        for (top, column), (last, _) in merged
        for number in range(top + 1, min(last, bottom) + 1)
        if left <= column <= right
    }
    columns = {at for _, at in continued}
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True)):
        is_blank = row[0] == "" and row.count("") == len(row)
        for at in columns:
            row[at] = above[at] if (number, at) in continued else row[at]
        above = row
        yield [] if is_blank else row


def _text(cell: Any, decimal_mark: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal_mark)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    # An error, such as #DIV/0!, has its text as its value.
    return str(getattr(cell, "value", cell)).replace("\r", "").replace("\n", " ")


if __name__ == "__main__":
    main(*sys.argv[1:])
