import sys
from typing import Annotated

from typer import Option

from saol_es.cli.options import Json, Log, Wait, command
from saol_es.cli.output import say, show_result
from saol_es.model import options
from saol_es.model.errors import InputError


@command
def run(
    log: Log,
    stream: Annotated[str, Option(metavar="NAME", help="The stream. A series cannot be erased alone.")],
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    wait: Wait = 10,
    json: Json = False,
) -> None:
    """Remove all of one stream but its name, head and counts. It cannot be undone."""
    from saol_es.history import reading
    from saol_es.replay.copying.erase import erasable, erase

    if not yes:
        with reading(log) as history:
            rounds = erasable(history, stream).round_count
            say(f'Erase the stream "{stream}" of {history.name}, with its {rounds:,} rounds, for good? [y/N]')
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("nothing was erased. Answer y, or pass ", options.Option("yes"), ".")
    show_result(erase(log, stream=stream, wait=wait), json)
