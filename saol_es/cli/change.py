from typing import Annotated, Any

from typer import Option

from saol_es.cli.options import Json, Log, Wait, command
from saol_es.cli.output import show_json, show_result
from saol_es.model.errors import InputError


@command
def run(
    log: Log,
    *,
    relearn: Annotated[bool, Option("--relearn", help="Go on from the corrected history.")] = False,
    wait: Wait = 10,
    json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Record new settings. Earlier decisions stay as issued, and the new rule starts from the history."""
    from saol_es.ledger import change

    if not (settings or relearn):
        raise InputError("name a setting to change, such as --delay 2d or --revision 2.")
    changed = change(log, relearn=relearn, wait=wait, **settings)
    if json:
        show_json(
            {"differences": changed.differences, "settings": changed.after.options(), "head": changed.head}
        )
    else:
        show_result(changed, json)
