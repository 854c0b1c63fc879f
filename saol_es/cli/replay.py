import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from typer import Option

from saol_es.cli.audit import Series
from saol_es.cli.options import First, Json, Last, Log, Stream, Timezone, command
from saol_es.cli.output import progress, show_result
from saol_es.cli.workers import Cluster, Workers, executor_for
from saol_es.model import options
from saol_es.model.errors import InputError


def _imported(name: str) -> Any:
    sys.path.insert(0, str(Path.cwd()))  # As `python -m` does.
    try:
        return resolve_name(name)
    except Exception as error:
        raise InputError(
            options.Option("policy", name),
            f" could not be loaded: {error}. For the function `route` in mine.py, here, write mine:route.",
        ) from error


@command
def run(
    log: Log,
    *,
    at: Annotated[
        str | None, Option(metavar="R", help="Only show the state after this round or time.")
    ] = None,
    first: First = None,
    last: Last = None,
    stream: Stream = None,
    series: Series = None,
    timezone: Timezone = None,
    policy: Annotated[
        str | None,
        Option(metavar="MODULE:NAME", help="For bandit: a function of features and arms to route by."),
    ] = None,
    columns: Annotated[str | None, Option(help="Use only these experts or features, like A,B.")] = None,
    ignore: Annotated[str | None, Option(help="Leave these out, like A,B.")] = None,
    save: Annotated[str | None, Option(metavar="NEW", help="Save the run as a new log.")] = None,
    keep_issued: Annotated[
        bool, Option("--keep-issued", help="In the new log, keep the issued decisions and shadow them.")
    ] = False,
    workers: Workers = None,
    cluster: Cluster = None,
    json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Decide every round again, as recorded or with other settings, beside what was issued."""
    from saol_es.replay.past_state import state_at
    from saol_es.replay.what_if import what_if

    if at is not None:
        if settings or any((first, last, series, policy, columns, ignore, save, keep_issued)):
            raise InputError(
                options.Option("at"),
                " shows the recorded state. To stop a what-if run at a round, use ",
                options.Option("last"),
                ".",
            )
        return show_result(state_at(log, at, stream, timezone=timezone), json)
    with executor_for(workers, cluster) as executor, progress("Replaying") as advance:
        found = what_if(
            *(log, first, last),
            stream=stream,
            series=series,
            timezone=timezone,
            policy=None if policy is None else _imported(policy),
            columns=columns,
            ignore=ignore,
            save=save,
            keep_issued=keep_issued,
            executor=executor,
            on_progress=advance,
            **settings,
        )
    return show_result(found, json)
