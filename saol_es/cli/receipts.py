"""What `ingest` and `follow` share: the open log, the progress bar, the decisions out, and the summary."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from attrs import evolve
from typer import Option

from saol_es.cli.output import progress, say, show_json, show_result

if TYPE_CHECKING:
    from saol_es.ledger import Ledger
    from saol_es.writing.receipt import Receipt

Decisions = Annotated[
    str | None,
    Option(metavar="OUT", help="Write the decisions of rows with no outcome to .csv, .jsonl, .parquet or -."),
]


@contextmanager
def listening(
    ledger: "Ledger", sources: list[str], out: str | None, **writing: Any
) -> Iterator[Callable[["Receipt"], None]]:
    """What to call after each commit."""
    with ExitStack() as stack:
        write = None
        if out:
            from saol_es.replay.export import decision_writer

            write = stack.enter_context(decision_writer(ledger, out, sources=sources, **writing))
        advance = stack.enter_context(progress("Learning"))

        def on_batch(batch: "Receipt") -> None:
            advance(batch.progress)
            if write and batch.asked:
                write(batch.asked)
            if batch.rejected:
                say(f"warning: {batch.rejected:,} set aside. `saol rejects` lists them, with the reasons.")

        yield on_batch


def show_receipt(ledger: "Ledger", receipt: "Receipt", json: bool, decisions: str | None) -> None:
    from saol_es.replay.status import status

    after = status(ledger)
    totals = {"rounds": after.rounds, "pending": after.pending, "head": after.head}
    with redirect_stdout(sys.stderr if decisions == "-" else sys.stdout):
        if json:
            show_json(receipt.as_dict() | totals | {"state": after.state, "warnings": receipt.warnings()})
        else:
            view = receipt.view()
            show_result(evolve(view, facts={**view.facts, **totals}))
