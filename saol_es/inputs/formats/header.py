"""Finding the separator and the header of delimited text, below any titles and notes."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from statistics import median_low
from typing import NamedTuple

from saol_es.inputs.faults import listed
from saol_es.inputs.formats.lines import TOO_LONG, Lines, undecodable
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.values.texts import MISSING
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_LINE_BYTES
from saol_es.model.options import Option

_DELIMITERS = ",;\t|"
_SAMPLE_LINES, _SAMPLE_BYTES, _SCORED_ROWS = 100, 1 << 17, 5
_NUMBER_OR_TIME = re.compile(r"[-+$€£]?[.,]?\d[-+\d.,:/ eETZ%]*")


class Split(NamedTuple):
    """The first lines, as one separator splits them."""

    # Whether the header has a known name; how many numbers and times stand just below it; and its width.
    score: tuple[bool, int, int]
    delimiter: str
    names: list[str]
    # The position of the first line after the header, and the rows from there on.
    end: int
    sample: list[list[str]]


def find_header(blocks: Iterator[Lines], request: Request) -> tuple[Split, Lines]:
    """Read as far as the first row of data. Return the header, and the lines that were read."""
    lines = Lines.split(b"", 1)
    for block in blocks:
        lines = lines.followed_by(block)
        count = max(
            5, int(lines.bounds[:_SAMPLE_LINES].searchsorted(lines.bounds[0] + _SAMPLE_BYTES, "right"))
        )
        first = bytes(lines.slice(0, count).view()).split(b"\n")[:-1]
        texts = [f"{line.decode()}\n" for line in takewhile(lambda line: len(line) <= MAX_LINE_BYTES, first)]
        best = _best_split(texts, request)
        if len(texts) < len(lines) or (best.sample and any(best.score[:2])):
            break
    if not (filled := _filled(best.names)):
        cause = TOO_LONG if lines.longest() > MAX_LINE_BYTES else "it cannot be split into a header's cells."
        raise InputError(cause, place=request.place(lines.numbers[min(len(texts), len(lines) - 1)]))
    number = int(lines.numbers[best.end - 1])
    if "\0" in filled[0][:2]:
        raise InputError(*undecodable(request), place=request.place(number))
    # pandas numbers the columns of a frame that has no names.
    is_numbered = len(best.names) > 2 and filled == list(map(str, range(len(filled))))
    if request.dialect.skip_rows is None and _count_data(filled) == len(filled) and not is_numbered:
        raise InputError(
            f"there is no header, only {listed(filled)}. Add a line that names the columns, or give ",
            *(Option("skip_rows", number - 1), " if these are their names."),
            place=request.place(number),
        )
    # numpy writes its header as a comment, and R's write.table leaves out the cell above the row numbers.
    names = [best.names[0].removeprefix("# "), *best.names[1:]]
    is_from_r = all(len(row) == len(names) + 1 and row[0] == str(n) for n, row in enumerate(best.sample, 1))
    is_from_r &= any(row[-1].strip() for row in best.sample)
    return best._replace(names=["", *names] if is_from_r else names), lines


def _best_split(texts: list[str], request: Request) -> Split:
    delimiters, whole = request.dialect.delimiter or _DELIMITERS, "".join(texts)
    if hint := re.match(r'"?sep=([\t -~])"?\s*?\n', whole):
        texts, delimiters = ["", *texts[1:]], request.dialect.delimiter or hint[1]
    splits = [_split(texts, mark, request) for mark in delimiters if mark in whole or mark == delimiters[0]]
    if len(delimiters) > 1 and " " in whole:
        # Spaces also occur within names and times, so they count only where they alone make a table.
        spaced = _split(texts, " ", request)
        fits = any(len(_filled(row)) == spaced.score[2] > 1 for row in spaced.sample)
        fits |= all(split.score[2] < 2 for split in splits)
        if fits and any(spaced.score[:2]) and set(delimiters).isdisjoint("".join(spaced.names)):
            splits.append(spaced)
    return max(splits, key=lambda split: split.score)


def _split(texts: list[str], delimiter: str, request: Request) -> Split:
    """The header is the row most like one, no lower than the first full row of data."""
    reader, rows = (
        csv.reader(texts, delimiter=delimiter, skipinitialspace=True),
        list[tuple[list[str], int]](),
    )
    with suppress(csv.Error):
        rows.extend((cells, reader.line_num) for cells in reader if "".join(cells).strip())
    if not rows:
        return Split((False, 0, 0), delimiter, [], 0, [])
    usual_width = median_low(len(_filled(cells)) for cells, _ in rows[len(rows) // 2 :])
    expected, likeness = request.expected_names(), []
    for cells, _ in rows if request.dialect.skip_rows is None else rows[:1]:
        filled = _filled(cells)
        width, data_count = len(filled), _count_data(filled)
        # A note such as "Date,2024-01-31" also has a name in it.
        is_named = (width > 2 or width - data_count > 1) and not expected.isdisjoint(map(folded, filled))
        is_wordy = not data_count and width + (not cells[0].strip()) >= min(usual_width, 2)
        # With nothing to go by, take the first row that is not plainly a title.
        likeness.append((is_named, is_wordy, width if is_named or is_wordy else min(width, 2)))
        if data_count and width >= usual_width:
            break
    at = likeness.index(max(likeness))
    sample = [cells for cells, _ in rows[at + 1 :]]
    data_count = sum(_count_data(_filled(cells)) for cells in sample[:_SCORED_ROWS])
    return Split((likeness[at][0], data_count, len(_filled(rows[at][0]))), delimiter, *rows[at], sample)


def _filled(cells: list[str]) -> list[str]:
    return list(filter(None, map(str.strip, cells)))


def _count_data(cells: list[str]) -> int:
    return sum(bool(_NUMBER_OR_TIME.fullmatch(cell)) or cell.lower() in MISSING for cell in cells)
