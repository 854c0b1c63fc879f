"""A log's rounds as a table, in a file or in memory."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from attrs import frozen

from saol_es.display import Displayed
from saol_es.history import EVERYTHING, History, Log, Span, reading
from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.model.zones import Zone
from saol_es.replay.export.decisions import decision_writer as decision_writer
from saol_es.replay.export.hub import HubRows
from saol_es.replay.export.hub_config import config_above
from saol_es.replay.export.round_tables import RoundTable
from saol_es.replay.export.table_files import format_of, gathered, table_writer
from saol_es.replay.outputs import opened
from saol_es.replay.ranges import End, of_series, parse_span, zone_of
from saol_es.storage import Location


@frozen(kw_only=True)
class Export(Displayed):
    """What `export` wrote: where, in which format, and how many rows of which columns.

    >>> ledger = saol_es.open(":memory:")
    >>> saol_es.export(ledger, "nothing.csv").rows
    0
    """

    path: str
    format: str
    rows: int
    columns: tuple[str, ...]


def export(
    log: Log,
    out: Location,
    first: End = None,
    last: End = None,
    *,
    stream: str | None = None,
    series: str | None = None,
    timezone: Zone = None,
    context: bool = False,
    weights: bool = False,
    events: bool = False,
    hub: bool = False,
    hub_config: Location | None = None,
    format: str | None = None,
    verbatim: bool = False,
    on_progress: Callable[[float], object] | None = None,
) -> Export:
    """Write a row for each round to a .csv, .jsonl, .parquet or .xlsx file, or to "-".

    Args:
        log: A path, a URL or an open ledger.
        out: The file. One that exists is replaced only if it is an earlier export.
        first, last: Round numbers, dates or times, in `timezone` or the log's zone. Both ends count.
        stream, series: One stream, or one series, in place of all.
        context, weights: Add what each decision was made from, and the weights behind it.
        events: Write the settings and the events instead, for `import_events`.
        hub: Write the quantiles instead, as a hubverse model's output. A file whose name starts with a
            date gets the rounds issued on that day.
        hub_config: The hub's folder or its tasks.json, which gives the columns, types and levels. It is
            found by itself where `out` lies inside the hub.
        format: "csv", "jsonl", "parquet" or "xlsx", whatever the file is called.
        verbatim: In CSV, put no apostrophe before text that a spreadsheet would run.
        on_progress: Hears what share is done.

    >>> ledger = saol_es.open(":memory:")
    >>> _ = ledger.ingest([{"y": 11, "a": 10, "b": 20}])
    >>> saol_es.export(ledger, "rounds.parquet", weights=True).columns[-3:]
    ('weight.a', 'weight.b', 'issued')
    """
    with reading(log) as history, opened(out, [history.store.location]) as file:
        format, zone = format_of(out, format, piped="jsonl" if events else "csv"), zone_of(history, timezone)
        span = of_series(parse_span(first, last, zone), history, series)
        if (hub or hub_config is not None) and (events or context or weights):
            raise InputError(
                Option("hub", True), " writes only quantiles, so it takes no events, context or weights."
            )
        if events and (span != EVERYTHING or context or weights or format not in ("jsonl", "parquet")):
            raise InputError(
                Option("events", True),
                " writes whole streams to .jsonl or .parquet, with no range, series, context or weights.",
            )
        if events:
            from saol_es.replay.copying.event_format import event_rows

            schema, batches, total = event_rows(history, stream)
        elif hub or hub_config is not None:
            hub_config = config_above(out) if hub_config is None and os.fspath(out) != "-" else hub_config
            table = HubRows(history, span, stream, zone, out, hub_config)
            schema, batches, total = table.schema, iter(table), 0
        else:
            schema, batches, total = _round_rows(history, span, stream, context, weights)
        # Text that a hub has listed must stay as the hub wrote it.
        rows, verbatim = 0, verbatim or hub_config is not None
        with table_writer(file, format, schema, verbatim=verbatim, zone=zone) as write:
            for batch in gathered(batches):
                write(batch)
                rows += len(batch)
                if on_progress and total:
                    on_progress(min(rows / total, 1.0))
    return Export(path=os.fspath(out), format=format, rows=rows, columns=tuple(schema.names))


def export_table(
    log: Log,
    first: End = None,
    last: End = None,
    *,
    stream: str | None = None,
    series: str | None = None,
    timezone: Zone = None,
    context: bool = False,
    weights: bool = False,
) -> Any:
    """What `export` writes, as a pyarrow Table: call its `to_pandas`, or pass it to `polars.from_arrow`.

    Args: as for `export`.

    >>> ledger = saol_es.open(":memory:")
    >>> _ = ledger.ingest([{"y": 11, "a": 10, "b": 20}])
    >>> saol_es.export_table(ledger).select(["decision", "outcome", "loss"]).to_pylist()
    [{'decision': 15.0, 'outcome': 11.0, 'loss': 16.0}]
    """
    with reading(log) as history:
        span = of_series(parse_span(first, last, zone_of(history, timezone)), history, series)
        schema, batches, _ = _round_rows(history, span, stream, context, weights)
        return pa.Table.from_batches(gathered(batches), schema)


def _round_rows(
    history: History, span: Span, name: str | None, context: bool, weights: bool
) -> tuple[pa.Schema, Iterator[pa.RecordBatch], int]:
    """The span's rounds, and how many their streams have in all."""
    history = history.as_issued()
    names = history.stream_names(name)
    table = RoundTable.fitting(history.settings, map(history.stream, names), context, weights)

    def batches() -> Iterator[pa.RecordBatch]:
        for stream in map(history.stream, names):
            stream.require_times(span)
            cursor = table.cursor(stream)
            yield from (table.of(stream, rounds, cursor) for rounds in stream.rounds(span))

    return table.schema(), batches(), sum(history.stream(name).round_count for name in names)
