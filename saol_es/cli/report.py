from pathlib import Path
from typing import Annotated

from typer import Argument

from saol_es.cli.audit import Series
from saol_es.cli.options import AsKnownAt, Corrected, First, Json, Last, Log, Stream, Timezone, command
from saol_es.cli.output import progress, show_result
from saol_es.cli.workers import Cluster, Workers, executor_for
from saol_es.display import View


@command
def run(
    log: Log,
    out: Annotated[Path, Argument(metavar="OUT.html", help="The page to write.")],
    first: First = None,
    last: Last = None,
    stream: Stream = None,
    series: Series = None,
    timezone: Timezone = None,
    as_known_at: AsKnownAt = None,
    corrections: Corrected = True,
    workers: Workers = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Write one web page on how the decisions fared. It needs no network."""
    from saol_es.replay.report import report

    with executor_for(workers, cluster) as executor, progress("Drawing"):
        found = report(
            log,
            out,
            first,
            last,
            stream=stream,
            series=series,
            timezone=timezone,
            as_known_at=as_known_at,
            corrections=corrections,
            executor=executor,
        )
    if str(out) != "-":  # Otherwise the page itself went to standard output.
        facts = {
            "report": str(out),
            "stream": found.stream or None,
            "series": series,
            "rounds": found.rounds,
            "regret": found.regret,
        }
        show_result(View("Report", facts), json)
