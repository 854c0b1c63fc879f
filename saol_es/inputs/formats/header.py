"""Finding the separator and the header of delimited text, below any titles and notes."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from statistics import median_low
from typing import NamedTuple

from attrs import frozen

from saol_es.inputs.faults import listed
from saol_es.inputs.formats.lines import TOO_LONG, Lines, undecodable
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.values.numbers import MISSING
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_LINE_BYTES
from saol_es.model.options import Option

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 1 << 17
_NUMBER_OR_TIME = re.compile(r"[-+$€£]?[.,]?\d[-+\d.,:/ eETZ%]*")


class _Row(NamedTuple):
    cells: list[str]
    # The position of the first line after it.
    end: int
    # How many of its cells are filled, and how many of those hold numbers or times.
    width: int
    data_count: int
    # Whether it has a name that an option, the log or custom gives a role.
    is_named: bool


class _Split(NamedTuple):
    """The first lines as one separator splits them."""

    is_named: bool
    data_count: int
    width: int
    delimiter: str
    # The header, and the rows below it.
    rows: list[_Row]

    @property
    def is_plain(self) -> bool:
        """Whether this is a row of names, one of them known, above data of the same width."""
        has_data = self.is_named and self.data_count and not self.rows[0].data_count
        return bool(has_data) and self.width == len(self.rows[1].cells) > 2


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
        texts = _sample(lines)
        # Most files plainly begin with their header, and a folder may have thousands of them.
        if not (best := _best_split(texts[:2], request)).is_plain:
            best = _best_split(texts, request)
        if len(texts) < len(lines) or (best.rows[1:] and (best.is_named or best.data_count)):
            break
    if not best.rows:
        cause = TOO_LONG if lines.longest() > MAX_LINE_BYTES else "it cannot be split into a header's cells."
        raise InputError(cause, place=request.place(lines.numbers[min(len(texts), len(lines) - 1)]))
    header, delimiter = best.rows[0], best.delimiter
    number, filled = int(lines.numbers[header.end - 1]), [cell for cell in header.cells if cell.strip()]
    if "\0" in filled[0][:2]:
        raise InputError(*undecodable(request), place=request.place(number))
    # pandas numbers the columns of a frame that has no names.
    is_numbered = len(header.cells) > 2 and filled == list(map(str, range(header.width)))
    if request.dialect.skip_rows is None and header.data_count == header.width and not is_numbered:
        raise InputError(
            f"there is no header, only {listed(filled)}. Add a line that names the columns, or give ",
            *(Option("skip_rows", number - 1), " if these are their names."),
            place=request.place(number),
        )
    sample = [cells for cells, _ in _cells(texts[header.end :], delimiter)]
    # numpy writes its header as a comment.
    names = [header.cells[0].removeprefix("# "), *header.cells[1:]]
    # R's write.table leaves out the header's cell above the row numbers.
    is_from_r = all(len(row) == len(names) + 1 and row[0] == str(n) for n, row in enumerate(sample, 1))
    names = ["", *names] if is_from_r and any(row[-1].strip() for row in sample) else names
    is_padded = f" {delimiter}" in texts[header.end - 1] or f"{delimiter} " in texts[header.end - 1]
    return Header(delimiter, names, sample, is_padded), lines.slice(header.end)


def _sample(lines: Lines) -> list[str]:
    """The first lines, up to any that is past the limit."""
    count = max(5, int(lines.bounds[:_SAMPLE_LINES].searchsorted(lines.bounds[0] + _SAMPLE_BYTES, "right")))
    first = bytes(lines.slice(0, count).view()).split(b"\n")[:-1]
    return [f"{line.decode()}\n" for line in takewhile(lambda line: len(line) <= MAX_LINE_BYTES, first)]


def _best_split(texts: list[str], request: Request) -> _Split:
    delimiters, expected = request.dialect.delimiter or _DELIMITERS, request.expected_names()
    if texts and (hint := re.fullmatch(r'"?sep=([\t -~])"?\s*', texts[0])):
        texts, delimiters = ["", *texts[1:]], request.dialect.delimiter or hint[1]
    whole = "".join(texts)
    found = [delimiters[0], *(delimiter for delimiter in delimiters[1:] if delimiter in whole)]
    splits = [_split(texts, delimiter, expected, request) for delimiter in found]
    # Spaces also occur within names and times, so they count only if nothing else splits the header.
    if len(delimiters) > 1 and " " in whole:
        spaced = _split(texts, " ", expected, request)
        is_last_resort = all(split.width < 2 for split in splits) and (spaced.is_named or spaced.data_count)
        if is_last_resort or (spaced.is_plain and set(delimiters).isdisjoint("".join(spaced.rows[0].cells))):
            splits.append(spaced)
    return max(splits, key=lambda split: (split.is_named, split.data_count, split.width))


def _split(texts: list[str], delimiter: str, expected: set[str], request: Request) -> _Split:
    rows: list[_Row] = []
    for cells, end in _cells(texts, delimiter):
        filled = [cell.strip() for cell in cells if cell.strip()]
        data_count = sum(bool(_NUMBER_OR_TIME.fullmatch(cell)) or cell.lower() in MISSING for cell in filled)
        # A note such as "Date,2024-01-31" also has a name in it.
        is_note = len(filled) < 3 and len(filled) - data_count < 2
        rows.append(
            _Row(
                cells, end, len(filled), data_count, not (is_note or expected.isdisjoint(map(folded, filled)))
            )
        )
    if not rows:
        return _Split(False, 0, 0, delimiter, rows)
    rows = rows if request.dialect.skip_rows is not None else rows[_header_position(rows) :]
    return _Split(rows[0].is_named, sum(row.data_count for row in rows[1:]), rows[0].width, delimiter, rows)


def _cells(texts: list[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """The rows that are not blank, each with the position of the line after it."""
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        yield from ((cells, reader.line_num) for cells in reader if "".join(cells).strip())


def _header_position(rows: list[_Row]) -> int:
    """The row most like a header, no lower than the first full row of data."""
    usual_width = median_low(row.width for row in rows[len(rows) // 2 :])
    full = (at for at, row in enumerate(rows) if row.data_count and row.width >= usual_width)

    def likeness(at: int) -> tuple[bool, bool, int]:
        row = rows[at]
        is_wordy = not row.data_count and row.width + (not row.cells[0].strip()) >= min(usual_width, 2)
        # With nothing to go by, take the first row that is not plainly a title.
        return row.is_named, is_wordy, row.width if row.is_named or is_wordy else min(row.width, 2)

    return max(range(next(full, len(rows) - 1) + 1), key=likeness)
