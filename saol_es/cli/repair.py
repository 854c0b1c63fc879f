import saol_es
from saol_es.cli.options import Json, Log, Wait, command
from saol_es.cli.output import show_result
from saol_es.display import View


@command
def run(log: Log, wait: Wait = 10, json: Json = False) -> None:
    """Rebuild damaged, missing or outdated snapshots and audit sums from the events."""
    from saol_es.history import reading

    with reading(log):
        pass  # Opening for writing would make a log that is not there.
    with saol_es.open(log, wait=wait) as ledger:
        show_result(View("Repair", {"rebuilt": ledger.repair()}), json)
