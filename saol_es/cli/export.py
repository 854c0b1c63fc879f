from typing import Annotated

from typer import Argument, Option

from saol_es.cli.audit import Series
from saol_es.cli.options import First, Json, Last, Log, Stream, Timezone, Verbatim, command
from saol_es.cli.output import announce_compiling, progress, show
from saol_es.display import json_text


@command
def run(
    log: Log,
    out: Annotated[str, Argument(metavar="OUT", help="A .csv, .jsonl, .parquet or .xlsx file, or -.")],
    first: First = None,
    last: Last = None,
    stream: Stream = None,
    series: Series = None,
    timezone: Timezone = None,
    context: Annotated[bool, Option("--context", help="Add each expert's or feature's value.")] = False,
    weights: Annotated[bool, Option("--weights", help="Add the weights behind each decision.")] = False,
    events: Annotated[bool, Option("--events", help="Write the events, for `saol import`.")] = False,
    hub: Annotated[bool, Option("--hub", help="Write the quantiles as a hubverse model's output.")] = False,
    hub_config: Annotated[
        str | None, Option(metavar="HUB", help="The hub's folder or tasks.json, if OUT is not inside it.")
    ] = None,
    format: Annotated[str | None, Option(help="csv, jsonl, parquet or xlsx, whatever OUT is called.")] = None,
    verbatim: Verbatim = False,
    json: Json = False,
) -> None:
    """Write each round's decision, outcome and loss, in order."""
    from saol_es.replay.export import export

    if weights:
        announce_compiling()
    with progress("Exporting") as advance:
        written = export(
            *(log, out, first, last),
            stream=stream,
            series=series,
            timezone=timezone,
            context=context,
            weights=weights,
            events=events,
            hub=hub,
            hub_config=hub_config,
            format=format,
            verbatim=verbatim,
            on_progress=advance,
        )
    unit = "event" if events else "row" if hub or hub_config else "round"
    said = f"Wrote {written.rows:,} {unit}{'s' * (written.rows != 1)} to {out}."
    if out != "-":
        show(json_text(written) if json else said)
