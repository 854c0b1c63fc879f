"""The arguments and options that several commands share."""

import inspect
import runpy
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from saol_es.cli.output import announce_compiling
from saol_es.cli.reading_options import READING
from saol_es.model.errors import InputError

Log = Annotated[str, Argument(metavar="LOG", help="A log's file path, or a postgresql:// URL.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Stream = Annotated[str | None, Option(help="One stream, of a log that has several.")]
First = Annotated[
    str | None,
    Option("--from", metavar="R", help="The first round or time, like 2024-03-01, 2017Q3 or -24h."),
]
Last = Annotated[
    str | None, Option("--to", metavar="R", help="The last round or time. A date or a period counts whole.")
]
Timezone = Annotated[str | None, Option(help="The zone of dates, like Europe/Berlin (default: the log's).")]
AsKnownAt = Annotated[str | None, Option(metavar="TIME", help="Leave out what was committed after this.")]
Corrected = Annotated[bool, Option(help="Score corrected outcomes, or else each round's first.")]
Wait = Annotated[float, Option(min=0, help="Seconds to wait for another writer to leave the file.")]
Verbatim = Annotated[bool, Option("--verbatim", help="In CSV, put no apostrophe before text like =1+1.")]
Corrections = Annotated[bool, Option("--corrections", help="Take a revised outcome as a correction.")]
# The commands that are done before numba could be loaded.
_WITHOUT_NUMBA = ("status", "audit", "checkpoint", "backup", "export", "rejects")


def _load_plugins(paths: list[Path] | None) -> list[Path] | None:
    for path in paths or ():
        if not path.is_file():
            raise InputError(f"--plugin {path}: there is no such file.")
        runpy.run_path(str(path))
    return paths


# Groups of options. A command takes one as a dict of those that were given, by naming a parameter after it.
_GROUPS: dict[str, tuple[str, dict[str, tuple[type, str]]]] = {
    "settings": (
        "Settings, kept by the log",
        {
            "problem": (str, "forecast (default), experts, regression, classification, convex or bandit."),
            "loss": (str, "square (default), absolute, pinball, percentage, log, linear or quadratic."),
            "meta": (str, "coin-betting (default), saol (the paper's rule) or none."),
            "learner": (str, "The base learner, such as mw, mlpol, boa, fixed-share, ridge or average."),
            "seed": (int, "The seed of every draw."),
            "revision": (int, "The revision of the rule (default: the newest)."),
            "quantiles": (str, "Levels to issue beside each forecast, like 0.05,0.5,0.95."),
            "together": (str, "Decide this many rounds, or a calendar 1d or 1w, before learning from any."),
            "delay": (
                str,
                "Learn this late: a number of rounds (0: before the next row), or a span like 3d.",
            ),
            "max_pending": (int, "The most rounds that await an outcome before the oldest expires."),
            "bounds": (str, "The least and the greatest loss, like 0,100."),
            "quantile": (float, "The level of the pinball loss."),
            "offset": (bool, "Whether the default forecast may correct its convex mix."),
            "draw": (bool, "Under --meta saol, follow one drawn interval, not their average."),
            "domain": (str, "For convex: ball (default), box or simplex."),
            "radius": (float, "The ball's radius."),
            "box": (str, "The box's range, like -1,1."),
            "switches": (int, "The switches that fixed-share and exp3s tune for."),
            "share": (float, "The share of fixed-share or exp3s, in place of tuning."),
            "rate": (float, "Their learning rate, in place of tuning."),
        },
    ),
    **READING,
}


def command(run: Callable[..., None]) -> Callable[..., None]:
    """Spread each group that `run` names into its options, and add --plugin. A compilation is announced."""
    own = inspect.signature(run).parameters
    groups = [name for name in own if name in _GROUPS]
    plugin = Option(help="A Python file that registers your own learner or loss.", callback=_load_plugins)
    added = {"plugin": Annotated[list[Path] | None, plugin]}
    for panel, options in map(_GROUPS.__getitem__, groups):
        for name, (kind, text) in options.items():
            added[name] = Annotated[kind | None, Option(help=text, rich_help_panel=panel, show_default=False)]

    @wraps(run)
    def spread(plugin: object, **arguments: Any) -> None:
        for group in groups:
            values = {name: arguments.pop(name) for name in _GROUPS[group][1]}
            arguments[group] = {name: value for name, value in values.items() if value is not None}
        if run.__module__.rpartition(".")[2] not in _WITHOUT_NUMBA:
            announce_compiling()
        run(**arguments)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [own[name].replace(kind=keyword) for name in own if name not in groups]
    parameters += [
        inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in added.items()
    ]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread
