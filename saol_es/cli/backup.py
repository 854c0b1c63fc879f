from typing import Annotated

from typer import Argument

from saol_es.cli.options import Json, Log, command
from saol_es.cli.output import progress, show_result
from saol_es.display import View


@command
def run(
    log: Log,
    out: Annotated[str, Argument(metavar="OUT", help="A new file, or a postgresql:// URL.")],
    json: Json = False,
) -> None:
    """Copy a log, with the same head, even while it is being written."""
    from saol_es.replay.copying.backup import backup

    with progress("Copying") as advance:
        copy = backup(log, out, on_progress=advance)
    facts = {"rounds": copy.rounds, "streams": copy.streams, "head": copy.head}
    show_result(copy if json else View("Backup", facts), json)
