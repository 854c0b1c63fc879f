"""The `saol` command. Each command parses, calls the API and prints.

Commands import the API inside their bodies, so that one command does not pay to load another's.
"""

import gc
import io
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

import saol_es
from saol_es.cli.backtest import MostNeededFirst
from saol_es.cli.output import say, show, show_warning
from saol_es.model.errors import SaolError

_COMMANDS = (
    *("demo", "backtest", "ingest", "follow", "serve", "status", "audit", "explain", "replay", "report"),
    *("verify", "checkpoint", "export", "import_", "backup", "change", "prune", "erase", "repair"),
    "rejects",
)


def _options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """What may come before a command."""
    if version:
        show(f"saol-es {saol_es.__version__}")
        raise typer.Exit


def _application() -> typer.Typer:
    app = typer.Typer(
        help="Strongly adaptive online learning, with a log that can prove what was decided and why.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback(invoke_without_command=True)(_options)
    for name in _COMMANDS:
        app.command(name.rstrip("_"), cls=MostNeededFirst if name == "backtest" else None)(
            import_module(f"{__name__}.{name}").run
        )
    return app


def main() -> None:
    # Loading numba makes a great many objects and no garbage, so frequent collection only costs time.
    gc.set_threshold(100_000)
    warnings.showwarning = show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _application()()
    except SaolError as error:
        # A URL may hold a password.
        command = ["saol", *("URL" if "://" in word else word for word in sys.argv[1:])]
        say(f"error: {error.after(command)}")
        sys.exit(error.exit_status)
    except OSError as error:
        say(f"error: {error}")
        sys.exit(SaolError.exit_status)
