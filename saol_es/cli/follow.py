import signal
import threading
from contextlib import ExitStack
from typing import Annotated, Any

from typer import Argument, Option

import saol_es
from saol_es.cli.options import Corrections, Json, Log, Verbatim, Wait, command
from saol_es.cli.output import say
from saol_es.cli.receipts import Decisions, listening, show_receipt


@command
def run(
    log: Log,
    source: Annotated[str, Argument(metavar="SOURCE", help="A growing JSON Lines file, or a nats:// URL.")],
    *,
    decisions: Decisions = None,
    verbatim: Verbatim = False,
    corrections: Corrections = False,
    until_idle: Annotated[bool, Option("--until-idle", help="Stop once nothing more is waiting.")] = False,
    metrics: Annotated[
        str | None,
        Option(metavar="[HOST:]PORT", help="Serve /metrics and /health there, as `saol serve` does."),
    ] = None,
    wait: Wait = 10,
    json: Json = False,
    settings: dict[str, Any],
    roles: dict[str, Any],
    dialect: dict[str, Any],
) -> None:
    """Take in a live feed from where it was left, until stopped. Bad records are set aside."""
    stop = threading.Event()
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: stop.set())
    with saol_es.open(log, wait=wait, **settings) as ledger, ExitStack() as serving:
        if metrics is not None:
            from saol_es.service import monitoring

            say(f"Serving metrics at {serving.enter_context(monitoring(ledger, metrics))}/metrics")
        with listening(ledger, [source], decisions, append=True, verbatim=verbatim) as on_batch:
            receipt = ledger.follow(
                source,
                on_batch=on_batch,
                stop=stop,
                until_idle=until_idle,
                corrections=corrections,
                **roles | dialect,
            )
        show_receipt(ledger, receipt, json, decisions)
