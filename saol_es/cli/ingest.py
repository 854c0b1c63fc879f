from typing import Annotated, Any

from typer import Argument, Option

import saol_es
from saol_es.cli.options import Corrections, Json, Log, Verbatim, Wait, command
from saol_es.cli.receipts import Decisions, listening, show_receipt


@command
def run(
    log: Log,
    sources: Annotated[
        list[str],
        Argument(
            metavar="FILE...", help="CSV, JSON Lines, Parquet, workbooks or folders, or - for standard input."
        ),
    ],
    *,
    decisions: Decisions = None,
    verbatim: Verbatim = False,
    corrections: Corrections = False,
    append: Annotated[bool, Option("--append", help="Rows with no id or time are all new.")] = False,
    arrival_order: Annotated[
        bool, Option("--arrival-order", help="Take rows as they come, whatever their times.")
    ] = False,
    rejects: Annotated[bool, Option("--rejects", help="Set bad rows aside in the log, and go on.")] = False,
    wait: Wait = 10,
    json: Json = False,
    settings: dict[str, Any],
    roles: dict[str, Any],
    dialect: dict[str, Any],
) -> None:
    """Decide and learn from the rows of files. Running it again adds only what is new."""
    with saol_es.open(log, wait=wait, **settings) as ledger:
        with listening(ledger, sources, decisions, verbatim=verbatim) as on_batch:
            receipt = ledger.ingest(
                *sources,
                on_batch=on_batch,
                append=append,
                arrival_order=arrival_order,
                corrections=corrections,
                rejects=rejects,
                **roles | dialect,
            )
        show_receipt(ledger, receipt, json, decisions)
