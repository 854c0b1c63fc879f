"""Finding the separator and the header of delimited text, below any titles and notes."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from statistics import median_low

import numpy as np
from attrs import frozen

from saol_es.inputs.faults import listed
from saol_es.inputs.formats.lines import TOO_LONG, Lines, undecodable
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.values.numbers import MISSING
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_LINE_BYTES

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 1 << 17
_NUMBER_OR_TIME = re.compile(r"[-+$€£]?[.,]?\d[-+\d.,:/ eETZ%]*")


@frozen(slots=False)
class _Row:
    cells: list[str]
    # The position of the first line after it.
    end: int

    @cached_property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @cached_property
    def data_count(self) -> int:
        return sum(bool(_NUMBER_OR_TIME.fullmatch(cell)) or cell.lower() in MISSING for cell in self.filled)

    def names_any(self, names: set[str]) -> bool:
        # A note such as "Date,2024-01-31" also has a name in it.
        is_note = len(self.filled) - self.data_count < 2 and len(self.filled) < 3
        return not is_note and not names.isdisjoint(map(folded, self.filled))


@frozen
class Header:
    delimiter: str
    names: list[str]
    # The first few rows of data.
    sample: list[list[str]]
    # Whether spaces follow the separators, and so are no part of the cells.
    is_padded: bool

    def column(self, at: int) -> list[str]:
        return [row[at].strip() if at < len(row) else "" for row in self.sample]


def find_header(blocks: Iterator[Lines], request: Request) -> tuple[Header, Lines]:
    """Read as far as the first row of data. Return the header, and the lines that were read below it."""
    lines = Lines.split(b"", 1)
    for block in blocks:
        lines = lines.followed_by(block)
        delimiter, rows, at, is_sure = _search(lines, request)
        if is_sure or len(lines) >= _SAMPLE_LINES or len(lines.view()) > _SAMPLE_BYTES:
            break
    else:
        delimiter, rows, at, _ = _search(lines, request)
    if not rows:
        raise InputError(f"{request.source} has no header, and no rows that can be split into cells.")
    header = rows[at]
    if "\0" in header.filled[0][:2]:
        raise InputError(f"{request.place(lines.numbers[header.end - 1])}: {undecodable(request)}")
    if request.dialect.skip_rows is None and _is_data(header):
        number = int(lines.numbers[header.end - 1])
        raise InputError(
            f"{request.place(number)}: there is no header, only {listed(header.filled)}. Add a line that "
            f"names the columns, or give --skip-rows {number - 1} if these are their names."
        )
    below = _rows(_sample(lines.slice(header.end)), delimiter)
    sample = [row.cells for row in below]
    # numpy writes its header as a comment.
    names = [header.cells[0].removeprefix("# "), *header.cells[1:]]
    # R's write.table leaves out the header's cell above the row numbers.
    if sample and all(len(row) == len(names) + 1 and row[0] == str(n) for n, row in enumerate(sample, 1)):
        names = ["", *names] if any(row[-1].strip() for row in sample) else names
    is_padded = bool(
        re.search(f" {re.escape(delimiter)}|{re.escape(delimiter)} ", lines.text(header.end - 1))
    )
    return Header(delimiter, names, sample, is_padded), lines.slice(header.end)


def _search(lines: Lines, request: Request) -> tuple[str, list[_Row], int, bool]:
    """The separator, the rows that it gives, which is the header, and whether data was seen below that."""
    # Most files begin with their header, and a folder may have thousands of files.
    if len(lines) > 2:
        _, rows, at, _ = found = _search(lines.slice(0, 2), request)
        is_full = len(rows) == 2 and len(rows[0].filled) == len(rows[1].cells) > 2
        if (
            is_full
            and at == 0
            and rows[1].data_count
            and rows[0].names_any(request.expected_names())
            and not rows[0].data_count
        ):
            return found
    texts = _sample(lines)
    if len(texts) < len(lines) and len(lines[len(texts)]) > MAX_LINE_BYTES and not "".join(texts).strip():
        raise InputError(f"{request.place(lines.numbers[len(texts)])}: {TOO_LONG}")
    delimiters = request.dialect.delimiter or _DELIMITERS
    if texts and (hint := re.fullmatch(r'"?sep=([\t -~])"?\s*', texts[0])):
        texts[0], delimiters = "", request.dialect.delimiter or hint[1]
    expected = request.expected_names()

    def attempt(delimiter: str) -> tuple[tuple[bool, int, int], tuple[str, list[_Row], int, bool]]:
        rows = _rows(texts, delimiter)
        if not rows:
            return (False, 0, 0), (delimiter, rows, 0, False)
        at = 0 if request.dialect.skip_rows is not None else _header_position(rows, expected)
        is_named, below = rows[at].names_any(expected), rows[at + 1 :]
        data_count = sum(row.data_count for row in below)
        is_sure = bool(below) and (is_named or data_count > 0)
        return (is_named, data_count, len(rows[at].filled)), (delimiter, rows, at, is_sure)

    whole = "".join(texts)
    attempts = [
        attempt(delimiter) for delimiter in delimiters if delimiter in whole or delimiter == delimiters[0]
    ]
    # Spaces also occur within names, times and numbers, so they are the last resort.
    if len(delimiters) > 1 and all(width < 2 for (_, _, width), _ in attempts):
        (is_named, data_count, _), _ = spaced = attempt(" ")
        attempts += [spaced] if is_named or data_count else []
    return max(attempts, key=lambda scored: scored[0])[1]


def _sample(lines: Lines) -> list[str]:
    """The first lines, up to any that is past the limit."""
    bounds = lines.bounds[: _SAMPLE_LINES + 1]
    count = min(len(bounds) - 1, max(5, int(bounds.searchsorted(bounds[0] + _SAMPLE_BYTES, "right"))))
    too_long = np.flatnonzero(np.diff(bounds[: count + 1]) > MAX_LINE_BYTES + 1)
    text = str(lines.slice(0, too_long[0] if len(too_long) else count).view(), errors="replace")
    return [line + "\n" for line in text.split("\n")[:-1]]


def _rows(texts: list[str], delimiter: str) -> list[_Row]:
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    rows = []
    with suppress(csv.Error):
        for cells in reader:
            rows.append(_Row(cells, reader.line_num))
    return [row for row in rows if "".join(row.cells).strip()]


def _header_position(rows: list[_Row], expected: set[str]) -> int:
    """The row most like a header, no lower than the first full row of data."""
    usual_width = median_low(len(row.filled) for row in rows[len(rows) // 2 :])
    first_data = next(
        (at for at, row in enumerate(rows) if row.data_count and len(row.filled) >= usual_width),
        len(rows) - 1,
    )

    def likeness(at: int) -> tuple[bool, bool, int]:
        row = rows[at]
        is_wordy = not row.data_count and len(row.filled) + (not row.cells[0].strip()) >= min(usual_width, 2)
        return row.names_any(expected), is_wordy, len(row.filled)

    best = max(range(first_data + 1), key=likeness)
    # With nothing to go by, take the first row that is not plainly a title.
    return (
        best
        if any(likeness(best)[:2])
        else next((at for at, row in enumerate(rows) if len(row.filled) > 1), 0)
    )


def _is_data(row: _Row) -> bool:
    # pandas numbers the columns of a frame that has no names.
    is_numbered = len(row.cells) > 2 and row.filled == [str(number) for number in range(len(row.filled))]
    return row.data_count == len(row.filled) and not is_numbered
