from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from saol_es.cli.options import Corrections, Json, Verbatim, command
from saol_es.cli.output import progress, show_result

_MOST_NEEDED = (
    "outcome",
    "time",
    "issued",
    "series",
    "columns",
    "quantiles",
    "loss",
    "by",
    "decisions",
    "report",
)


class MostNeededFirst(TyperCommand):
    """Leaves only those options in the first panel of the help."""

    def get_params(self, ctx: Any) -> list[Any]:
        given: dict[str | None, Any] = {one.name: one for one in super().get_params(ctx)}
        for name, option in given.items():
            if name not in ("sources", "help"):
                option.rich_help_panel = (
                    None if name in _MOST_NEEDED else option.rich_help_panel or "More options"
                )
        return [given[name] for name in dict.fromkeys((*_MOST_NEEDED, *given))]


@command
def run(
    sources: Annotated[
        list[str], Argument(metavar="FILE...", help="Tables of forecasts and outcomes, a folder, or -.")
    ],
    *,
    by: Annotated[
        str | None, Option(help="Add scores by stream, series, horizon, day, week, month, quarter or year.")
    ] = None,
    decisions: Annotated[
        str | None,
        Option(metavar="OUT", help="Write every decision, with its weights, as `saol export` does."),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write the page of `saol report`.")
    ] = None,
    verbatim: Verbatim = False,
    corrections: Corrections = False,
    append: Annotated[bool, Option("--append", help="Rows with no id or time are all new.")] = False,
    arrival_order: Annotated[
        bool, Option("--arrival-order", help="Take rows as they come, whatever their times.")
    ] = False,
    rejects: Annotated[bool, Option("--rejects", help="Leave bad rows out, count them, and go on.")] = False,
    top: Annotated[int, Option(min=1, help="How many rows of scores to print.")] = 20,
    json: Json = False,
    settings: dict[str, Any],
    roles: dict[str, Any],
    dialect: dict[str, Any],
) -> None:
    """Combine a table's forecasts as a live run would have, in memory, and say whether that helped."""
    import saol_es

    with progress("Backtesting") as advance:
        found = saol_es.backtest(
            *sources,
            by=by,
            decisions=decisions,
            report=report,
            verbatim=verbatim,
            on_batch=lambda batch: advance(batch.progress),
            append=append,
            arrival_order=arrival_order,
            corrections=corrections,
            rejects=rejects,
            **settings | roles | dialect,
        )
    show_result(found, json, top)
