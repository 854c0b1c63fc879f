"""Opening a source, and reading it in the format that it has."""

import re
import sys
from collections.abc import Generator, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from saol_es.inputs.cells import Cells
from saol_es.inputs.formats.arrow_files import read_columnar
from saol_es.inputs.formats.delimited import read_delimited
from saol_es.inputs.formats.frames import is_frame, read_frame
from saol_es.inputs.formats.lines import Lines, read_lines
from saol_es.inputs.formats.records import RecordParser
from saol_es.inputs.formats.workbooks import read_sheet
from saol_es.inputs.request import Request
from saol_es.inputs.values.numbers import NumberReader
from saol_es.model.errors import InputError
from saol_es.model.options import Option

STANDARD_INPUT = "-"
_BY_START = {
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",
}
_BY_SUFFIX = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    ".parquet": "parquet",
}


def read_cells(source: Any, request: Request, numbers: NumberReader) -> Generator[Cells]:
    """Read a path, standard input, a frame or some dicts."""
    if isinstance(source, str):
        yield from _read_file(source, request, numbers)
    elif is_frame(source):
        yield from read_frame(source, evolve(request, unit="row"))
    else:
        yield from RecordParser(evolve(request, unit="row")).from_dicts(source)


def _read_file(source: str, request: Request, numbers: NumberReader) -> Iterator[Cells]:
    is_path = source != STANDARD_INPUT
    if not is_path and sys.stdin is None:
        raise InputError("standard input is closed.")
    try:
        # A reader of our own: Python aborts at exit if a thread is still waiting on sys.stdin's.
        with open(source if is_path else sys.stdin.fileno(), "rb", closefd=is_path) as file:
            start, suffix = file.peek(8), Path(source.lower().removesuffix(".gz")).suffix
            shown = (format for mark, format in _BY_START.items() if start.startswith(mark))
            chosen = next(shown, request.dialect.format or _BY_SUFFIX.get(suffix)) if start else None
            if chosen == "xlsx":
                as_saved = evolve(
                    request, unit="row", dialect=evolve(request.dialect, delimiter=",", encoding=None)
                )
                yield from _read_text(read_sheet(file, as_saved), "csv", as_saved, numbers)
            elif chosen in ("parquet", "arrow"):
                yield from read_columnar(file, chosen, evolve(request, unit="row"))
            else:
                yield from _read_text(read_lines(file, request), chosen, request, numbers)
    except OSError as error:
        raise InputError(f"{request.source} cannot be read: {error.strerror or error}.") from None


def _read_text(
    blocks: Iterator[Lines], chosen: str | None, request: Request, numbers: NumberReader
) -> Iterator[Cells]:
    skipped = request.dialect.skip_rows or 0
    blocks = (lines.slice(int(np.searchsorted(lines.numbers, skipped + 1))) for lines in blocks)
    for first in blocks:
        if start := re.search(rb"\S.*", first.view()):
            break
    else:
        raise InputError(
            f"{request.source} is empty", *(" below ", Option("skip_rows", skipped)) * bool(skipped), "."
        )
    blocks, opening = chain([first], blocks), bytes(start[0]).strip()
    if chosen == "csv" or not (chosen or re.match(rb'\[?\s*\{\s*("|$)|```json', opening)):
        yield from read_delimited(blocks, request, numbers)
    elif re.match(rb"\[\s*(\{|$)", opening):
        raise InputError(
            f"{request.source} is one JSON array. Write one object a line, as `jq -c '.[]'` does."
        )
    else:
        # The lines are UTF-8 by now, whatever the file's encoding.
        parser = RecordParser(evolve(request, dialect=evolve(request.dialect, encoding=None)))
        yield from (cells for lines in blocks if lines for cells, _ in parser.parse(lines))
