import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from attrs import asdict
from typer import Argument, Option

from saol_es.cli.options import Corrections, Json, Log, Wait, command
from saol_es.cli.output import announce_compiling, progress, show_facts, show_json
from saol_es.cli.status import listed

if TYPE_CHECKING:
    from saol_es.ledger import Ledger
    from saol_es.writing.receipt import Receipt

Decisions = Annotated[
    str | None,
    Option(
        metavar="OUT",
        help="Write the decisions of rows with no outcome to a .csv, .jsonl or .parquet file, or -.",
    ),
]
_NAMES_SHOWN = 12


@command
def run(
    log: Log,
    source: Annotated[
        str, Argument(metavar="FILE", help="CSV, JSON Lines or Parquet, or - for standard input.")
    ],
    *,
    decisions: Decisions = None,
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
    """Decide and learn from a file's rows. Running it again adds only what is new."""
    from saol_es.ledger import open as open_log

    announce_compiling()
    with ExitStack() as stack:
        ledger = stack.enter_context(open_log(log, wait=wait, **settings))
        advance = stack.enter_context(progress("Ingesting"))
        write_out = stack.enter_context(decision_writer(ledger, decisions, source))

        def on_batch(batch: "Receipt") -> None:
            advance(batch.progress)
            write_out(batch)

        policy = {
            "append": append,
            "arrival_order": arrival_order,
            "corrections": corrections,
            "rejects": rejects,
        }
        receipt = ledger.ingest(source, on_batch=on_batch, **policy, **roles, **dialect)
    with redirect_stdout(sys.stderr if decisions == "-" else sys.stdout):
        show_receipt(log, receipt, json)


@contextmanager
def decision_writer(ledger: "Ledger", out: str | None, source: str) -> Iterator[Callable[["Receipt"], None]]:
    yield lambda _: None


def show_receipt(log: str, receipt: "Receipt", json: bool) -> None:
    from saol_es.replay.status import status

    after = status(log)
    counts = {name: value for name, value in asdict(receipt).items() if type(value) is int}
    roles = {role: name for role, name in asdict(receipt.roles).items() if isinstance(name, str)}
    totals = {"rounds": after.rounds, "pending": after.pending, "head": after.head}
    if json:
        return show_json(
            counts | {"roles": roles, "columns": receipt.columns} | totals | {"state": after.state}
        )
    names, more = receipt.columns[:_NAMES_SHOWN], len(receipt.columns) - _NAMES_SHOWN
    columns = ", ".join(names) + (f" and {more:,} more" if more > 0 else "")
    shown = {name: count for name, count in counts.items() if count or name in ("rows", "added")}
    return show_facts({"roles": listed(roles) or None, "columns": columns or None} | shown | totals)
