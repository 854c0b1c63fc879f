"""A sheet of a workbook, as the lines of CSV that it would be saved as, so that both are read alike."""

import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from saol_es.inputs.faults import listed
from saol_es.inputs.formats.lines import Lines, read_lines
from saol_es.inputs.request import Request
from saol_es.model.errors import InputError
from saol_es.model.options import Option

# A sheet may take this much memory, and this much more for each byte of its file.
_LEAST_BYTES, _BYTES_PER_BYTE = 256 << 20, 200


def read_sheet(file: io.BufferedReader, request: Request) -> Iterator[Lines]:
    """The lines have commas between their cells, and are numbered as the sheet's rows are."""
    saved, wanted = file.read(), request.dialect.sheet
    most_bytes = _LEAST_BYTES + _BYTES_PER_BYTE * len(saved)
    arguments = [most_bytes, request.dialect.decimal or ".", *([] if wanted is None else [wanted])]
    # It starts sooner if it is told where the packages are, and does not look for them.
    paths = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-S", *map(str, [Path(__file__).with_name("sheet_text.py"), *arguments])]
    with tempfile.TemporaryFile() as text:
        done = subprocess.run(
            command, input=saved, stdout=text, stderr=subprocess.PIPE, env=paths, check=False
        )
        report = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if done.returncode < 0 or report == "MemoryError" or "Cell limit exceeded" in report:
            raise InputError(
                f"{request.source} would take more than {most_bytes >> 20:,} MiB to read, the limit for a "
                "workbook of its size. Most likely a stray cell lies far from the table: Ctrl+End leads to "
                "its row and column. Delete it, or save the table as CSV."
            )
        if done.returncode:
            raise InputError(
                f"{request.source} cannot be read as a workbook ({report.rpartition(': ')[2]}). If it is a "
                "zip archive, unpack it; if it has a password, save it without."
            )
        names, found = json.loads(report)
        if len(found) != 1 and (found or wanted is not None):
            raise InputError(
                f"{request.source} has the sheets {listed(found or names)}. Choose one with ",
                *(Option("sheet"), "."),
                choices=[[Option("sheet", name)] for name in found],
            )
        text.seek(0)
        yield from read_lines(text, request)
