"""Copying a log, as of one moment and beside a live writer, to a file or a database."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from saol_es.history import History, Log, reading
from saol_es.history.blocks import Blocks
from saol_es.model.errors import InputError
from saol_es.replay.outputs import draft_of, sync_folder
from saol_es.replay.status import Status, status
from saol_es.storage import Location, is_server, open_store
from saol_es.storage.codec import pack_chunk
from saol_es.storage.sealed import PRUNED, SETTINGS, unpack_cache, unpack_note
from saol_es.storage.sqlite import SQLiteStore
from saol_es.storage.store import LAST_POSITION, Change, Store, Table

_BYTES_PER_COMMIT = 16 << 20
_ROWS_PER_READ = 64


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
    with reading(log) as opened, new_store(out, opened.store) as target:
        # Only the ends and the notes need one moment, since what lies before an end does not change.
        with opened.store.frozen():
            history = History(opened.store)
            tips, notes = history.tips(), history.store.notes()
            change = Change(format=max(history.format, history.store.format()))
        for name, packed in notes.items():
            unpack_note(name, packed)
        size, copied, blocks = 0, 0, sum(tip.block + 1 for tip in tips.values())
        # What an interrupted copy left behind.
        change.removals += ((table, name, 0, LAST_POSITION) for name in target.streams() for table in Table)
        for stream, tip in tips.items():
            for table, position, envelope, payload in _rows(history.stream_at(stream, tip).blocks):
                change.puts.append((table, stream, position, envelope, payload))
                size, copied = size + len(envelope) + len(payload), copied + (table is Table.EVENTS)
                if size >= _BYTES_PER_COMMIT:
                    target.commit(change)
                    change, size = Change(), 0
                    if on_progress:
                        on_progress(copied / blocks)
        history.require_current(PRUNED)
        # The settings come last, so that half a copy never opens as a log.
        change.notes, change.expected_notes = dict(notes), {SETTINGS: None}
        target.commit(change)
        return status(History(target))


def _rows(blocks: Blocks) -> Iterator[tuple[Table, int, bytes, bytes | memoryview]]:
    yield from ((Table.EVENTS, *row) for row in islice(blocks.rows(), blocks.last))
    # A writer may have added to the last block since.
    block, tip = blocks[blocks.last], blocks.tip
    size, commits = tip.events - block.header.events_before, block.commits()
    packed_commits = commits[commits[:, 0] <= size].tobytes()
    yield Table.EVENTS, *pack_chunk(block.header, tip, block.events.slice(0, size), packed_commits)
    # Sums of blocks that were finished since are harmless: the copy makes them anew before it reads them.
    caches = {Table.SNAPSHOTS: tip.events}
    if blocks.last or size == block.header.capacity(block.events.records.shape[1]):
        caches |= {Table.SUMS: LAST_POSITION, Table.ID_HASHES: blocks.last}
    for table, last in caches.items():
        first = 0
        while rows := blocks.store.read(table, blocks.name, first, last, limit=_ROWS_PER_READ):
            yield from ((table, *row) for row in rows if unpack_cache(table, blocks.name, row) is not None)
            first = max(first, rows[-1][0]) + 1


@contextmanager
def new_store(out: Location, source: Store | None = None) -> Iterator[Store]:
    """A store that holds no log yet. A file gets its name once it is whole and durable.

    It is closed to those who cannot read the source's file.
    """
    if is_server(out):
        with closing(open_store(out, write=True)) as store:
            if store.note(*SETTINGS) is not None:
                raise InputError(f"{store.name} already holds a log. Choose a new name.")
            yield store
        return
    path = Path(out)
    if "://" in os.fspath(out) or not path.parent.is_dir():
        raise InputError("a copy goes to a postgresql:// URL, or to a file in a folder that exists.")
    _require_absent(path)
    with draft_of(path) as draft:
        if source and Path(source.name).is_file():
            draft.touch(Path(source.name).stat().st_mode & 0o666 | 0o600)
        with closing(SQLiteStore(str(draft), write=True, is_draft=True)) as store:
            yield store
        _require_absent(path)
        draft.rename(path)
    sync_folder(path.parent)


def _require_absent(path: Path) -> None:
    for taken in (path, f"{path}-wal"):
        if os.path.lexists(taken):
            raise InputError(f"{taken} already exists. Choose a new name, or move it away first.")
