"""The log to which pruning first copies what it will delete. It is a whole log after each of its commits."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from saol_es.history import History, Span, StreamHistory, Tip, stream_prefix
from saol_es.history.eras import record_creation
from saol_es.history.kept import lay_pruned_start, pack_kept, read_kept
from saol_es.history.snapshots import pack_snapshot, snapshot_rows, unpack_snapshot
from saol_es.model.errors import ConflictError, InputError
from saol_es.replay.checkpoint import ARCHIVE, commits_digest
from saol_es.replay.copying.backup import new_store
from saol_es.storage import MEMORY, Location, is_server, open_store
from saol_es.storage.codec import Block, pack_chunk, positions
from saol_es.storage.sealed import ERAS, LOG, SETTINGS, is_portable, pack_note
from saol_es.storage.store import Change, Store, Table
from saol_es.writing.commit.journal import add_caches

_BYTES_PER_COMMIT = 16 << 20


@contextmanager
def opened_archive(log: History, location: Location, wait: float) -> Iterator["Archive"]:
    """A new log with the same settings, or one that an earlier pruning of this log made."""
    target, source = os.fspath(location), log.store.location
    is_file = not is_server(target) and Path(target).exists() and Path(source).exists()
    if target in (MEMORY, source) or (is_file and Path(target).samefile(source)):
        raise InputError("the archive must be another log, in a file or a database. Nothing was pruned.")
    if not is_server(target) and not os.path.lexists(target) and Path(target).parent.is_dir():
        with new_store(target, log.store):  # This keeps the archive as private as the log.
            pass
    with closing(open_store(location, write=True, wait_seconds=wait)) as store:
        change = Change()
        # An archive of a log that had no events yet follows it to whatever settings it then took.
        if not store.streams() and (store.note(*SETTINGS) is None or store.note(*ARCHIVE)):
            record_creation(change, log.eras[0].settings)
            change.expected_notes[SETTINGS] = store.note(*SETTINGS)
        else:
            _require_archive_of(log, History(store))
        change.notes |= {name: packed for name, packed in log.store.notes(LOG).items() if is_portable(name)}
        change.notes[ARCHIVE] = pack_note(ARCHIVE, True)
        change.notes[ERAS] = log.packed_note(ERAS)
        change.format = 2 if log.era.number else change.format
        store.commit(change)
        yield Archive(store)


def _require_archive_of(log: History, archive: History) -> None:
    """Refuse a log that the kept events do not continue."""
    if archive.eras != log.eras[: len(archive.eras)]:
        _refuse(f"{archive.name} has other settings than {log.name}")
    for name, held in archive.tips().items():
        ours, theirs = log.stream_at(name, log.tips().get(name, Tip())), archive.stream(name)
        shared, place = min(held.events, ours.size), stream_prefix(name) + archive.name
        if held.events < ours.pruned.events:
            _refuse(
                f"{place} ends at event {held.events:,}, but the log was pruned to {ours.pruned.events:,}"
            )
        if theirs.pruned.events > ours.pruned.events:
            _refuse(f"{place} is itself pruned further than the log")
        if not shared or theirs.head_after(shared) != ours.head_after(shared):
            _refuse(f"{place} holds another history")
        if commits_digest(theirs, shared) != commits_digest(ours, shared):
            _refuse(f"{place} has other commit times than the log")


def _refuse(cause: str) -> None:
    raise ConflictError(f"{cause}. Nothing was pruned. Name a new archive.")


class Archive:
    def __init__(self, store: Store) -> None:
        self.name, self._store, self._log = store.name, store, History(store)
        self._tips = dict(self._log.tips())

    def catch_up(self, stream: StreamHistory) -> None:
        """Add the outcomes and corrections of pruned rounds that have come since they were taken."""
        if stream.pruned.events and stream.name in self._tips:
            self.take(stream, stream.pruned, None)

    def take(self, stream: StreamHistory, cut: Tip, state: bytes | None) -> None:
        """Make the stream's events durable as far as `cut`, where it has that state.

        It goes on to the last outcome or correction of those rounds, so that its audits of them are right.
        """
        name, blocks = stream.name, stream.blocks
        if name not in self._tips and blocks.first:
            rows = [blocks.pruned_row(number)[0] for number in range(blocks.first)]
            kept = pack_kept(blocks.log, name, stream.pruned.events, read_kept(blocks))
            lay_pruned_start(self._log, name, rows, stream.pruned, kept)
            self._log, self._tips[name] = History(self._store), stream.pruned
        held = self._tips.get(name, Tip())
        # What an interrupted run left there is about to be the only copy, so it is read back.
        for _ in self._log.stream_at(name, held).parts(stream.pruned.events, cut.events):
            pass
        batch: list[Block] = []
        for block, _, _ in stream.parts(
            held.events, max(cut.events, stream.last_event_of(Span(last=cut.rounds)))
        ):
            batch.append(block)
            if block.tip == cut or len(batch) * block.events.records.nbytes >= _BYTES_PER_COMMIT:
                self._commit(stream, batch, state if block.tip == cut else None)
                batch = []
        if batch:
            self._commit(stream, batch, None)

    def _commit(self, stream: StreamHistory, batch: list[Block], state: bytes | None) -> None:
        name, held, tip = stream.name, self._tips.get(stream.name, Tip()), batch[-1].tip
        change = Change(expected_tips={name: held.position})
        change.removals.append((Table.EVENTS, name, *positions(batch[0].header.number)))
        for block in batch:
            row = pack_chunk(block.header, block.tip, block.events, block.packed_commits)
            change.puts.append((Table.EVENTS, name, *row))
        ours = self._log.stream_at(name, held).blocks
        if ours.first <= held.block < batch[0].header.number:  # A backup's last block has no caches.
            batch = [ours[held.block], *batch]
        add_caches(change, ours, batch)
        for row in snapshot_rows(stream, held.events):
            if row[0] > tip.events:
                break
            if unpack_snapshot(stream, row):
                change.puts.append((Table.SNAPSHOTS, name, *row))
        if state is not None:
            change.puts.append(pack_snapshot(name, tip.events, tip.head, state))
        self._store.commit(change)
        self._tips[name] = tip
