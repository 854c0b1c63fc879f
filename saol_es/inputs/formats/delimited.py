"""CSV and its kin. Arrow parses each batch if it can, and Python splits only the irregular ones."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from attrs import evolve

from saol_es.inputs.cells import Cells, batch_rows
from saol_es.inputs.columns.assignment import assign_table
from saol_es.inputs.conversion import numeric_roles
from saol_es.inputs.faults import RecordError
from saol_es.inputs.formats.header import Header, find_header
from saol_es.inputs.formats.lines import TOO_LONG, Lines
from saol_es.inputs.request import Request
from saol_es.inputs.values.numbers import MISSING, NumberReader
from saol_es.model.limits import MAX_LINE_BYTES
from saol_es.model.names import is_feature
from saol_es.model.options import Option

_NULLS = sorted({spelling for word in MISSING for spelling in (word, word.upper(), word.title())})
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")
_UNCLOSED = "a quote is opened and never closed."
_LAST_ROWS = 4


class _OpenQuoteError(Exception):
    """The lines ran out within quotes."""


def read_delimited(blocks: Iterator[Lines], request: Request, numbers: NumberReader) -> Iterator[Cells]:
    header, first = find_header(blocks, request)
    parser = _Parser(header, request, numbers)
    most_rows = batch_rows(len(header.names))
    waiting = first.slice(0, 0)
    if not len(first):
        yield parser.parse(first, is_last=False)[0]
    # The end is marked by None, after which a quote that is still open will never close.
    for block in chain([first], blocks, [None]):
        lines = waiting if block is None else waiting.followed_by(block)
        waiting = lines.slice(0, 0)
        # Equal parts, so that a block does not end in a tiny batch.
        size = -(-len(lines) // -(-len(lines) // most_rows)) if len(lines) else 1
        for start in range(0, len(lines), size):
            part = waiting.followed_by(lines.slice(start, start + size))
            cells, done = parser.parse(part, is_last=block is None and start + size >= len(lines))
            waiting = part.slice(done)
            yield evolve(cells, progress=part.progress)


class _Parser:
    def __init__(self, header: Header, request: Request, numbers: NumberReader) -> None:
        self._header = header
        self._request = request
        self._numbers = numbers
        self._numbers.trusts_points = header.delimiter != ";"
        # pandas leaves the name of each level of an index empty, if it has none.
        levels = range(len(list(takewhile(lambda name: not name.strip(), header.names))))
        self._uses = uses = assign_table(header.names, request, header.column, levels=levels)
        arms_or_experts = (at for at in uses.values if not is_feature(uses.names[at]))
        self._numeric = {*arms_or_experts, *uses.positions(numeric_roles(request.problem))}
        self._nulls = [*_NULLS, *request.missing]
        self._has_short_rows = False

    def parse(self, lines: Lines, *, is_last: bool) -> tuple[Cells, int]:
        """The cells, and how many lines they took. The rest begin a row that continues later."""
        if self._is_regular(lines):
            if mark := self._numbers.plain_mark:
                with suppress(pa.ArrowInvalid):
                    cells = self._parse_regular(lines, mark)
                    if mark.encode() in lines:
                        self._numbers.mark = mark
                    return cells, len(lines)
            with suppress(pa.ArrowInvalid):
                return self._parse_regular(lines, None), len(lines)
        return self._parse_irregular(lines, is_last=is_last)

    def _is_regular(self, lines: Lines) -> bool:
        """Whether Arrow will either read these lines as Python would, or fail."""
        if not len(lines) or lines.longest() > MAX_LINE_BYTES or self._header.delimiter == " ":
            return False
        if b'"' in lines and (self._header.is_padded or lines[len(lines) - 1].count(b'"') % 2):
            return False
        return not any(
            self._is_total(lines.text(row).split(self._header.delimiter), lines, row)
            for row in range(len(lines))[-_LAST_ROWS:]
        )

    def _parse_regular(self, lines: Lines, decimal_mark: str | None) -> Cells:
        """Parse with Arrow: numbers as numbers if their mark is given, and otherwise as text."""
        used = self._uses.used
        types = {
            str(at): pa.float64() if decimal_mark and at in self._numeric else pa.string() for at in used
        }
        table = pyarrow.csv.read_csv(
            lines.for_arrow(),
            pyarrow.csv.ReadOptions(
                column_names=[str(at) for at in range(len(self._header.names))],
                block_size=lines.arrow_block_size(),
            ),
            pyarrow.csv.ParseOptions(delimiter=self._header.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=self._nulls,
                decimal_point=decimal_mark or ".",
            ),
        )
        if len(table) != len(lines):
            raise pa.ArrowInvalid("a row spans lines")
        columns = [column.chunk(0) for column in table.combine_chunks().columns]
        if self._header.is_padded:
            columns = [
                pc.utf8_trim_whitespace(cells) if cells.type == pa.string() else cells for cells in columns
            ]
        parsed = Cells.of(self._uses, dict(zip(used, columns, strict=False)), lines.numbers, lines.text)
        return evolve(parsed, has_types=False)

    def _parse_irregular(self, lines: Lines, *, is_last: bool) -> tuple[Cells, int]:
        rows, spans, rejects = [], [], []
        start = 0
        while start < len(lines):
            stop = start + 1
            try:
                cells, stop = self._split(lines, start)
                if any(map(str.strip, cells)) and not cells[0].startswith("```"):
                    if self._is_total(cells, lines, start):
                        raise RecordError("this is a row of totals, not a round. Remove it.")
                    rows.append(self._fitted(cells, is_unended=lines.is_unended and stop == len(lines)))
                    spans.append(range(start, stop))
            except _OpenQuoteError:
                if not is_last:
                    break
                rejects.append(lines.reject(start, self._request, _UNCLOSED))
            except RecordError as error:
                rejects.append(lines.reject(start, self._request, error.parts))
            start = stop
        columns = {at: pa.array([row[at] for row in rows], pa.string()) for at in self._uses.used}
        numbers = lines.numbers[np.array([span.start for span in spans], np.int64)]
        parsed = Cells.of(self._uses, columns, numbers, lambda row: "\n".join(map(lines.text, spans[row])))
        return evolve(parsed, rejects=rejects, has_types=False), start

    def _split(self, lines: Lines, start: int) -> tuple[list[str], int]:
        """The cells of the row that begins at a line, and the line after it."""
        line = lines[start]
        if len(line) > MAX_LINE_BYTES:
            raise RecordError(TOO_LONG)
        delimiter, is_padded = self._header.delimiter, self._header.is_padded
        if b'"' not in line:
            cells, stop = line.decode().split(None if delimiter == " " else delimiter), start + 1
        else:

            def onward() -> Iterator[str]:
                yield from (lines.text(row) + "\n" for row in range(start, len(lines)))
                raise _OpenQuoteError

            skips_spaces = is_padded or delimiter == " "
            reader = csv.reader(onward(), delimiter=delimiter, skipinitialspace=skips_spaces)
            try:
                cells, stop = next(reader), start + reader.line_num
                # A stray quote would swallow good lines as far as the next quote, which then ends no cell.
                if stop > start + 1:
                    next(
                        csv.reader(onward(), delimiter=delimiter, skipinitialspace=skips_spaces, strict=True)
                    )
            except csv.Error:
                raise RecordError(_UNCLOSED) from None
        return [cell.strip() for cell in cells] if is_padded else cells, stop

    def _fitted(self, cells: list[str], *, is_unended: bool) -> list[str]:
        """A row at the header's width. Spreadsheets leave out empty cells at the end, or add some."""
        width = len(self._header.names)
        if len(cells) < width:
            if len(cells) == 1 or (is_unended and not self._has_short_rows):
                raise RecordError(
                    f"it has only {len(cells)} of the header's {width} cells, so it may be cut off."
                )
            self._has_short_rows = True
            return cells + [""] * (width - len(cells))
        if any(map(str.strip, cells[width:])):
            raise RecordError(
                f"it has {len(cells)} cells, but the header has {width}. Quote any cell that holds the "
                "separator, or see ",
                *(Option("delimiter"), " and ", Option("skip_rows"), "."),
            )
        return cells

    def _is_total(self, cells: list[str], lines: Lines, row: int) -> bool:
        """Whether a row sums up the table: it is at the end, says so, and has nothing to identify it."""
        if lines.progress != 1 or row < len(lines) - _LAST_ROWS or not _TOTAL.fullmatch(cells[0].strip('" ')):
            return False
        if keys := self._uses.positions(("time", "id")) - {0}:
            return not any(cells[at].strip('" ') for at in keys if at < len(cells))
        # A stream, a series or a label may well be called "total".
        return 0 not in self._uses.positions(("stream", "series", "outcome", "decision", "model"))
