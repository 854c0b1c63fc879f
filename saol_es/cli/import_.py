from typing import Annotated

from typer import Argument

from saol_es.cli.options import Json, Log, command
from saol_es.cli.output import progress, show_result


@command
def run(
    log: Log,
    source: Annotated[str, Argument(metavar="FILE", help="A file from `saol export --events`, or -.")],
    json: Json = False,
) -> None:
    """Read another log's events, to the same head. Running it again adds only what is new."""
    from saol_es.replay.copying.event_files import import_events

    with progress("Importing") as advance:
        done = import_events(log, source, on_progress=advance)
    show_result(done, json)
