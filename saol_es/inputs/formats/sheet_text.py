"""A program that turns the workbook on standard input into the CSV that one of its sheets would be saved as.

calamine sets aside memory for every cell up to the farthest, and aborts its process if it gets none. So it
has a process of its own, with a limit, which for a quick start imports nothing of this package.
"""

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

        most = int(most_bytes)
        for kind, limit in (
            (resource.RLIMIT_DATA, most),
            (resource.RLIMIT_FSIZE, most),
            (resource.RLIMIT_CORE, 0),
        ):
            with suppress(ValueError):  # A lower limit is set already.
                resource.setrlimit(kind, (limit, limit))
    book = calamine.load_workbook(io.BytesIO(sys.stdin.buffer.read()))
    sheets = _candidates(book, wanted)
    if len(sheets) == 1:
        with io.TextIOWrapper(sys.stdout.buffer, "utf-8", errors="replace", newline="") as out:
            # Most cells are fractions, which need no quotes. The csv module is much slower.
            plain = float if decimal_mark == "." else None
            for row in _rows(*sheets[0]):
                cells = [
                    repr(cell) if type(cell) is plain and cell % 1 else _quoted(cell, decimal_mark)
                    for cell in row
                ]
                out.write(",".join(cells) + "\n")
    print(json.dumps([book.sheet_names, [sheet.name for sheet, _ in sheets]]), file=sys.stderr)


def _candidates(book: Any, wanted: str | None) -> list[tuple[Any, list[Any]]]:
    """The sheets that could hold the table, each with its ranges of merged cells."""
    names = [
        sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible
    ]
    if wanted is not None:
        names = [name for name in book.sheet_names if name.casefold().split() == wanted.casefold().split()]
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
    waiting = sorted((span for span in merged if span[0][0] < span[1][0]), reverse=True)
    # By column: the last row of its latest range, and the cell.
    held: dict[int, tuple[int, Any]] = {}
    # The rows start at the sheet's first, and the columns at the first that holds anything.
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True)):
        while waiting and waiting[-1][0][0] <= number:
            (_, column), (last, _) = waiting.pop()
            if 0 <= (at := column - sheet.start[1]) < len(row):
                held[at] = last, row[at]
        is_blank = row[0] == "" and row.count("") == len(row)
        for at, (last, cell) in held.items():
            row[at] = cell if number <= last else row[at]
        yield [] if is_blank else row


def _quoted(cell: Any, decimal_mark: str) -> str:
    text = _text(cell, decimal_mark)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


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
