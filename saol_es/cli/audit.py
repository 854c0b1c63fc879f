from typing import Annotated

from typer import Exit, Option

from saol_es.cli.options import AsKnownAt, Corrected, First, Json, Last, Log, Stream, Timezone, command
from saol_es.cli.output import say, show_result
from saol_es.cli.workers import Cluster, Workers, executor_for

Series = Annotated[str | None, Option(metavar="NAME", help="Only this series of a panel.")]


@command
def run(
    log: Log,
    first: First = None,
    last: Last = None,
    stream: Stream = None,
    series: Series = None,
    timezone: Timezone = None,
    as_known_at: AsKnownAt = None,
    as_of: Annotated[
        str | None, Option(metavar="CHECKPOINT", help="Leave out what the log did not hold then.")
    ] = None,
    witnessed: Annotated[
        str | None, Option(metavar="FOLDER", help="Score only what these checkpoints prove was issued ahead.")
    ] = None,
    corrections: Corrected = True,
    loss: Annotated[str | None, Option(help="Score under this loss, such as absolute.")] = None,
    quantile: Annotated[float | None, Option(help="Score under the pinball loss at this level.")] = None,
    by: Annotated[
        str | None, Option(help="Add a row for each day, week, month, quarter, year, horizon or series.")
    ] = None,
    mix: Annotated[bool, Option("--mix", help="Add the best convex mix in hindsight.")] = False,
    switches: Annotated[int | None, Option(help="Add the best sequence with this many switches.")] = None,
    worst: Annotated[bool, Option("--worst", help="Add the worst interval of any length.")] = False,
    window: Annotated[list[int] | None, Option(help="Add the worst interval of this many rounds.")] = None,
    expected: Annotated[bool, Option("--expected", help="Seek those by expected regret.")] = False,
    bound: Annotated[bool, Option(help="Give the rule's bound even where it takes a replay.")] = True,
    max_regret: Annotated[float | None, Option(help="Exit with 1 if a regret is above this.")] = None,
    max_miscoverage: Annotated[
        float | None, Option(help="Exit with 1 if coverage falls short by more: 0.05 lets 90% hold 85%.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many experts, streams and series to print.")] = 20,
    workers: Workers = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Compare the decisions as they were issued with the best in hindsight, on any interval."""
    from saol_es.replay.audit import audit

    with executor_for(workers, cluster) as executor:
        found = audit(
            log,
            first,
            last,
            stream=stream,
            series=series,
            timezone=timezone,
            as_known_at=as_known_at,
            as_of=as_of,
            witnessed=witnessed,
            corrections=corrections,
            loss=loss,
            quantile=quantile,
            by=by,
            mix=mix,
            switches=switches,
            worst=worst,
            window=window or (),
            expected=expected,
            bound=bound,
            executor=executor,
        )
    is_check = max_regret is not None or max_miscoverage is not None
    breaches = found.breaches(max_regret, max_miscoverage) if is_check else []
    show_result(found, json, top)
    if found.regret is None:
        say("warning: no round could be scored, so there is no regret.")
    for breach in breaches[:top]:
        say(f"failed: {breach}.")
    if len(breaches) > top:
        say(f"and {len(breaches) - top:,} more.")
    if breaches:
        raise Exit(1)
