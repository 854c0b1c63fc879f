"""Copying a log, as of one moment and beside a live writer, to a file or a database."""

from collections.abc import Callable
from itertools import count

from saol_es.history import History, Log, reading
from saol_es.replay.copying.copier import Copier, new_store
from saol_es.replay.status import Status, status
from saol_es.storage import Location
from saol_es.storage.sealed import PRUNED, SETTINGS, checked_notes, kept_parts_kind, unpack_cache
from saol_es.storage.store import LAST_POSITION, Change, Table, rows_between


def backup(log: Log, out: Location, *, on_progress: Callable[[float], None] | None = None) -> Status:
    """Copy the log as it is now, checking every block on its way. Writers and readers go on meanwhile.

    Args:
        log: A path, a URL or an open ledger.
        out: A new file, or the URL of a PostgreSQL log that does not exist yet.
        on_progress: Called with the share that is done.

    >>> with saol_es.open("demand.saol") as ledger:
    ...     _ = ledger.decide({"gam": 61.2, "gbm": 63.0})
    ...     saol_es.backup(ledger, "copy.saol").head == saol_es.status(ledger).head
    True
    """
    with reading(log) as opened, new_store(out, [opened.store.location]) as target:
        # Only the ends and the notes need one moment, since what lies before an end does not change.
        with opened.store.frozen():
            history = History(opened.store)
            tips, notes = history.tips(), checked_notes(history.store)
            format = max(history.settings.format, history.store.format())
        # An interrupted copy to a database leaves rows and notes behind.
        leftovers = [(table, name, 0, LAST_POSITION) for name in target.streams() for table in Table]
        target.commit(Change({}, {SETTINGS: None}, leftovers, notes=dict.fromkeys(target.notes())))
        copier, copied, total = Copier(target, None), count(1), sum(tip.block + 1 for tip in tips.values())
        for name, tip in tips.items():
            blocks = history.stream_at(name).blocks
            copier.copy(blocks, tip.block, lambda: on_progress and on_progress(next(copied) / total))
            # Sums of blocks that were finished since are harmless: the copy makes them anew before use.
            if tip.block or blocks.pruned.events or blocks[0].is_full:
                for table, last in (Table.SUMS, LAST_POSITION), (Table.ID_HASHES, tip.block):
                    for row in rows_between(blocks.store, table, name, 0, last):
                        if unpack_cache(table, name, row) is not None:  # A damaged one can be made again.
                            copier.put((table, name, *row))
        copier.commit()
        history.require_current(PRUNED)
        # What a pruned stream keeps came with its blocks, and may be too large for one commit.
        rest = {name: packed for name, packed in notes.items() if not name[0].startswith(kept_parts_kind(""))}
        # The settings come last, so that half a copy never opens as a log.
        target.commit(Change(expected_notes={SETTINGS: None}, notes=dict(rest), format=format))
        return status(History(target))
