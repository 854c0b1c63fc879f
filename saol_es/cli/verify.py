from typing import Annotated

from typer import Option

from saol_es.cli.options import Json, Log, command
from saol_es.cli.output import progress, show_json, show_result
from saol_es.cli.workers import Cluster, Workers, executor_for
from saol_es.model.errors import DamagedLogError


@command
def run(
    log: Log,
    head: Annotated[str | None, Option(metavar="HASH", help="A head that the log must have had.")] = None,
    since: Annotated[
        str | None, Option(metavar="PATH", help="A checkpoint to extend, or a folder of them.")
    ] = None,
    archive: Annotated[str | None, Option(metavar="LOG", help="The archive of its pruned events.")] = None,
    top: Annotated[int, Option(min=1, help="How many rows of each list to print.")] = 20,
    workers: Workers = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Check every hash, then replay the log against every decision, snapshot and audit sum."""
    from saol_es.replay.verify import verify

    try:
        with executor_for(workers, cluster) as executor, progress("Verifying") as advance:
            checked = verify(log, head, since=since, archive=archive, executor=executor, on_progress=advance)
    except DamagedLogError as error:
        if json:
            show_json({"ok": False, "error": error.message, "code": error.code, "place": error.place})
        raise
    show_result(checked, json, top)
