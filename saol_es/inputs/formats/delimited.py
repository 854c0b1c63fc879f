"""CSV and its kin. Arrow parses each batch if it can, and Python splits only the irregular ones."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, pairwise, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from saol_es.inputs.cells import Cells, batch_rows
from saol_es.inputs.columns.assignment import assign_table
from saol_es.inputs.conversion import numeric_roles
from saol_es.inputs.faults import RecordError
from saol_es.inputs.formats.header import Split, find_header
from saol_es.inputs.formats.lines import TOO_LONG, Lines
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Reject
from saol_es.inputs.values.arrays import from_texts
from saol_es.inputs.values.numbers import NumberReader
from saol_es.inputs.values.texts import MISSING
from saol_es.model.limits import MAX_LINE_BYTES
from saol_es.model.names import is_feature
from saol_es.model.options import Option

_NULLS = sorted({spelling for word in MISSING for spelling in (word, word.upper(), word.title())})
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")
_LAST_ROWS = 4


def read_delimited(blocks: Iterator[Lines], request: Request, numbers: NumberReader) -> Iterator[Cells]:
    split, first = find_header(blocks, request)
    parser = _Parser(split, first.text(split.end - 1), request, numbers)
    # The lines of a row whose quote is still open.
    waiting = first.slice(0, 0)
    for block in chain([first.slice(split.end)], blocks):
        # Equal parts, so that a block does not end in a tiny batch.
        cuts = np.linspace(0, len(block), 2 + len(block) // batch_rows(len(split.names)), dtype=int)
        for start, stop in pairwise(cuts.tolist()):
            cells, waiting = parser.parse(waiting.followed_by(block.slice(start, stop)))
            yield cells


class _Parser:
    def __init__(self, split: Split, header_line: str, request: Request, numbers: NumberReader) -> None:
        def sample(at: int) -> list[str]:
            return [row[at].strip() if at < len(row) else "" for row in split.sample]

        self._request, self._numbers, self._delimiter, self._width = (
            request,
            numbers,
            split.delimiter,
            len(split.names),
        )
        # Whether spaces stand beside the separators, and so are no part of the cells.
        self._is_padded = f" {split.delimiter}" in header_line or f"{split.delimiter} " in header_line
        # pandas leaves the name of each level of an index empty, if it has none.
        levels = range(len(list(takewhile(lambda name: not name.strip(), split.names))))
        self._header = header = assign_table(split.names, request, sample, levels=levels)
        numeric = header.in_roles("expert", *numeric_roles(request.problem))
        self._numeric, self._has_short_rows = (
            {at for at in numeric if not is_feature(header.names[at])},
            False,
        )
        numbers.trusts_points = split.delimiter != ";"
        if not numbers.plain_mark:
            numbers.survey([from_texts([cell for at in sorted(self._numeric) for cell in sample(at)])])

    def parse(self, lines: Lines) -> tuple[Cells, Lines]:
        """The cells, and any last lines that begin a row which continues later."""
        # Numbers are parsed as such if their mark is known and they all have it, and otherwise as text.
        for mark in dict.fromkeys([self._numbers.plain_mark, None]) if self._is_regular(lines) else ():
            with suppress(pa.ArrowInvalid):
                return self._parse_regular(lines, mark), lines.slice(0, 0)
        return self._parse_irregular(lines)

    def _is_regular(self, lines: Lines) -> bool:
        """Whether Arrow will either read these lines as Python would, or fail."""
        if not len(lines) or lines.longest() > MAX_LINE_BYTES or self._delimiter == " ":
            return False
        if b'"' in lines and (self._is_padded or lines[len(lines) - 1].count(b'"') % 2):
            return False
        last = range(len(lines))[-_LAST_ROWS:]
        return not any(self._is_total(lines.text(row).split(self._delimiter), lines, row) for row in last)

    def _parse_regular(self, lines: Lines, mark: str | None) -> Cells:
        used = self._header.used
        types = {str(at): pa.float64() if mark and at in self._numeric else pa.string() for at in used}
        table = pyarrow.csv.read_csv(
            lines.for_arrow(),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(self._width))), block_size=lines.arrow_block_size()
            ),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[*_NULLS, *self._request.selection.missing],
                decimal_point=mark or ".",
            ),
        )
        if len(table) != len(lines):
            raise pa.ArrowInvalid("a row spans lines")
        if mark and mark.encode() in lines:
            self._numbers.mark = mark
        arrays = (column.chunk(0) for column in table.combine_chunks().columns)
        columns = {
            at: pc.utf8_trim_whitespace(cells) if self._is_padded and cells.type == pa.string() else cells
            for at, cells in zip(used, arrays, strict=False)
        }
        return self._header.cells(
            columns, lines.numbers, lines.text, has_types=False, progress=lines.progress
        )

    def _parse_irregular(self, lines: Lines) -> tuple[Cells, Lines]:
        rows, spans, rejects, start = [], [], [], 0
        while start < len(lines):
            stop = start + 1
            try:
                cells, stop = self._split(lines, start)
                if any(map(str.strip, cells)) and not cells[0].startswith("```"):
                    rows.append(self._fitted(cells, lines, start, stop))
                    spans.append(range(start, stop))
            except EOFError:
                break
            except (RecordError, csv.Error) as error:
                cause = getattr(error, "parts", "a quote is opened and never closed.")
                number = int(lines.numbers[start])
                rejects.append(Reject(number, cause, lines.text(start), self._request.place(number)))
            start = stop
        parsed = self._header.cells(
            {at: pa.array([row[at] for row in rows], pa.string()) for at in self._header.used},
            lines.numbers[np.array([span.start for span in spans], np.int64)],
            lambda row: "\n".join(map(lines.text, spans[row])),
            rejects=rejects,
            has_types=False,
            progress=lines.progress,
        )
        return parsed, lines.slice(start)

    def _split(self, lines: Lines, start: int) -> tuple[list[str], int]:
        """The cells of the row that begins at a line, and the line after it."""
        line, is_spaced, count = lines[start], self._delimiter == " ", 1
        if len(line) > MAX_LINE_BYTES:
            raise RecordError(TOO_LONG)
        if b'"' in line:
            options: Any = {"delimiter": self._delimiter, "skipinitialspace": self._is_padded or is_spaced}
            reader = csv.reader(_onward(lines, start), **options)
            cells, count = next(reader), reader.line_num
            # A stray quote would swallow good lines as far as the next quote, which then ends no cell.
            if count > 1:
                next(csv.reader(_onward(lines, start), strict=True, **options))
        else:
            cells = line.decode().split(None if is_spaced else self._delimiter)
        return [cell.strip() for cell in cells] if self._is_padded else cells, start + count

    def _fitted(self, cells: list[str], lines: Lines, start: int, stop: int) -> list[str]:
        """A row at the header's width. Spreadsheets leave out empty cells at the end, or add some."""
        width, is_unended = self._width, lines.is_unended and stop == len(lines)
        if self._is_total(cells, lines, start):
            raise RecordError("this is a row of totals, not a round. Remove it.")
        if len(cells) < width and (len(cells) == 1 or (is_unended and not self._has_short_rows)):
            raise RecordError(
                f"it has only {len(cells)} of the header's {width} cells, so it may be cut off."
            )
        if any(map(str.strip, cells[width:])):
            raise RecordError(
                f"it has {len(cells)} cells, but the header has {width}. Quote any cell that holds the "
                "separator, or see ",
                *(Option("delimiter"), " and ", Option("skip_rows"), "."),
            )
        self._has_short_rows |= len(cells) < width
        return cells + [""] * (width - len(cells))

    def _is_total(self, cells: list[str], lines: Lines, row: int) -> bool:
        """Whether a row sums up the table: it is at the end, says so, and has nothing to identify it."""
        if lines.progress != 1 or row < len(lines) - _LAST_ROWS or not _TOTAL.fullmatch(cells[0].strip('" ')):
            return False
        if keys := set(self._header.in_roles("time", "id")) - {0}:
            return not any(cells[at].strip('" ') for at in keys if at < len(cells))
        # A stream, a series or a label may well be called "total".
        return 0 not in self._header.in_roles("stream", "series", "outcome", "decision", "model")


def _onward(lines: Lines, start: int) -> Iterator[str]:
    yield from (lines.text(row) + "\n" for row in range(start, len(lines)))
    # The lines ran out within quotes, which a later block may close.
    raise csv.Error if lines.progress == 1 else EOFError
