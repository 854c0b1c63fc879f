from typing import Annotated

from typer import Argument, Option

from saol_es.cli.audit import Series
from saol_es.cli.options import Json, Log, Stream, Timezone, command
from saol_es.cli.output import show_result
from saol_es.model.errors import DamagedLogError


@command
def run(
    log: Log,
    round: Annotated[str, Argument(metavar="ROUND", help="A round's number, time or id.")],
    stream: Stream = None,
    series: Series = None,
    by_id: Annotated[bool, Option("--id", help="ROUND is an id, even if it looks like a number.")] = False,
    timezone: Timezone = None,
    json: Json = False,
) -> None:
    """Show why a decision was what it was, and rebuild it from the log."""
    from saol_es.replay.explain import explain

    found = explain(log, round, stream, series=series, by_id=by_id, timezone=timezone)
    show_result(found, json)
    if not found.matches:
        raise DamagedLogError(
            f"round {found.round} does not replay to its recorded decision. Run `saol verify`."
        )
