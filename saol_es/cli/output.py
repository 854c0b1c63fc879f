"""Results go to standard output. Progress, warnings and errors go to standard error."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from saol_es.display import Displayed, View, as_text, json_text
from saol_es.display.table import printable


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def show(text: str) -> None:
    try:
        print(printable(text), flush=True)
    except BrokenPipeError:  # A reader that has seen enough must not change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    say(f"warning: {message}")


def announce_compiling() -> None:
    """Have the reducer say why it is slow, the first time that a rule is used."""
    from saol_es.reducer import on_compile

    on_compile(lambda _: _say_compiling())


@cache
def _say_compiling() -> None:
    say("Compiling the rule for this machine. That takes some seconds, and happens once.")


def show_json(result: object) -> None:
    show(json_text(result))


def show_result(result: Displayed | View, json: bool = False, top: int = 20) -> None:
    """Print a result as people read it, or as JSON. The JSON of a bare view is its facts."""
    if isinstance(result, View):
        show(json_text(result.facts) if json else as_text(result, top))
    else:
        show(json_text(result) if json else as_text(result.view(), top))


@contextmanager
def progress(task: str) -> Iterator[Callable[[float | None], None]]:
    """A bar on a terminal, and nothing elsewhere. Call it with the share done, or None if that is unknown."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task(task, total=None)
        yield lambda share: bars.update(bar, total=None if share is None else 1, completed=share or 0)
