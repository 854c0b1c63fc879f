import gc
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from saol_es.cli.options import Corrections, Log, Wait, command
from saol_es.cli.output import say


@command
def run(
    log: Log,
    *,
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="The port to listen on, or 0 for a free one.")] = 8000,
    token_file: Annotated[Path | None, Option(help="A file with the token (default: $SAOL_TOKEN).")] = None,
    read_token_file: Annotated[
        Path | None, Option(help="A file with a token that can only read (default: $SAOL_READ_TOKEN).")
    ] = None,
    corrections: Corrections = False,
    wait: Wait = 10,
    settings: dict[str, Any],
    roles: dict[str, Any],
    dialect: dict[str, Any],
) -> None:
    """Decide, observe and read over HTTP, until stopped. The options for columns apply to /events."""
    from saol_es.service import serve

    serve(
        log,
        host,
        port,
        token_file=token_file,
        read_token_file=read_token_file,
        corrections=corrections,
        reading=roles | dialect,
        on_ready=_announce,
        wait=wait,
        **settings,
    )


def _announce(url: str) -> None:
    # What has been loaded stays for good, and looking through it for garbage would stall requests.
    gc.freeze()
    say(f"Serving at {url}")
