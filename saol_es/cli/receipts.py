"""What `ingest` and `follow` share: the open log, the progress bar, the decisions out, and the summary."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from attrs import asdict
from typer import Option

from saol_es.cli.output import announce_compiling, listed, progress, say, show_facts, show_json

if TYPE_CHECKING:
    from saol_es.ledger import Ledger
    from saol_es.writing.receipt import Receipt

Decisions = Annotated[
    str | None,
    Option(metavar="OUT", help="Write the decisions of rows with no outcome to .csv, .jsonl, .parquet or -."),
]
_NAMES_SHOWN = 12


@contextmanager
def listening(
    ledger: "Ledger", source: str, out: str | None, **writing: Any
) -> Iterator[Callable[["Receipt"], None]]:
    """What to call after each commit."""
    with ExitStack() as stack:
        write = None
        if out:
            from saol_es.replay.export import decision_writer

            write = stack.enter_context(decision_writer(ledger, out, source=source, **writing))
        advance = stack.enter_context(progress("Learning"))

        def on_batch(batch: "Receipt") -> None:
            advance(batch.progress)
            if write and batch.asked:
                write(batch.asked)
            if batch.rejected:
                say(f"warning: {batch.rejected:,} set aside. `saol rejects` lists them, with the reasons.")

        yield on_batch


def open_ledger(log: str, wait: float, settings: dict[str, Any]) -> "Ledger":
    from saol_es.ledger import open as open_log

    announce_compiling()
    return open_log(log, wait=wait, **settings)


def show_receipt(ledger: "Ledger", receipt: "Receipt", json: bool, decisions: str | None) -> None:
    from saol_es.replay.status import status

    after = status(ledger)
    counts = {name: value for name, value in asdict(receipt).items() if type(value) is int}
    roles = {role: name for role, name in asdict(receipt.roles).items() if isinstance(name, str)}
    totals = {"rounds": after.rounds, "pending": after.pending, "head": after.head}
    names, more = receipt.columns[:_NAMES_SHOWN], len(receipt.columns) - _NAMES_SHOWN
    columns = ", ".join(names) + (f" and {more:,} more" if more > 0 else "")
    with redirect_stdout(sys.stderr if decisions == "-" else sys.stdout):
        if json:
            show_json(counts | {"roles": roles, "columns": receipt.columns} | totals | {"state": after.state})
        else:
            shown = {name: count for name, count in counts.items() if count or name in ("rows", "added")}
            show_facts({"roles": listed(roles) or None, "columns": columns or None} | shown | totals)
