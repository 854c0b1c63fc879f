"""The two ways in: whole sources, and a batch of separate messages."""

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from saol_es.inputs.cells import Cells
from saol_es.inputs.conversion import Converter
from saol_es.inputs.formats.lines import Lines
from saol_es.inputs.formats.records import RecordParser
from saol_es.inputs.listing import list_sources
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows
from saol_es.inputs.table.clocks import with_hours_placed
from saol_es.inputs.table.quantile_columns import with_foreign_decision
from saol_es.inputs.table.timing import with_known_times
from saol_es.inputs.table.together import read_together
from saol_es.inputs.values.arrays import decoded
from saol_es.model.events import Ints


def read(source: object, request: Request) -> Iterator[Rows]:
    """Read a path, a folder, "-" for standard input, a frame, a list of those, or a list of dicts.

    Each row that comes out is a round or an outcome. A record that does not parse becomes a reject, and a
    fault of a whole source raises InputError.
    """
    yield from map(_finished, with_known_times(read_together(list_sources(source, request)), request))


def parse_messages(payloads: Sequence[bytes], numbers: Ints, request: Request) -> Rows:
    """Parse one JSON record from each payload, each on its own merits. Every fault is a reject."""
    payloads = [payload.removesuffix(b"\n") for payload in payloads]
    bounds = np.cumsum([0, *(len(payload) + 1 for payload in payloads)])
    lines = Lines(b"\n".join([*payloads, b""]), bounds, np.asarray(numbers, np.int64))
    cells, _ = RecordParser(request, splits_batches=False).parse_some(lines)
    return convert_separately(cells, request)


def convert_separately(cells: Cells, request: Request) -> Rows:
    """Convert a feed's records, so that none bears on how another is read."""
    (rows,) = with_hours_placed([Converter(request).convert(cells)], request)
    rejects = (
        reject
        if reject.text or reject in cells.rejects
        else evolve(reject, text=cells.raw(int(cells.lines.searchsorted(reject.line))))
        for reject in rows.rejects
    )
    return evolve(_finished(rows), rejects=tuple(rejects))


def _finished(rows: Rows) -> Rows:
    return evolve(with_foreign_decision(rows), streams=decoded(rows.streams))
