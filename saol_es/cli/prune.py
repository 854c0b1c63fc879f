from typing import Annotated

from typer import Option

from saol_es.cli.options import Json, Log, Timezone, Wait, command
from saol_es.cli.output import progress, show_result


@command
def run(
    log: Log,
    before: Annotated[str, Option(metavar="TIME", help="Delete what lies before this, like 2024-01-01.")],
    archive: Annotated[
        str | None, Option(metavar="FILE", help="First copy it to this log, which is made or continued.")
    ] = None,
    timezone: Timezone = None,
    wait: Wait = 10,
    json: Json = False,
) -> None:
    """Delete old events and rejects. The head and the state stay the same."""
    from saol_es.replay.copying.prune import prune

    with progress("Pruning") as advance:
        done = prune(log, before, archive=archive, timezone=timezone, wait=wait, on_progress=advance)
    show_result(done, json)
