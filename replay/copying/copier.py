"""The one way that blocks get into a store without being decided there: by backup, archive or import."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from saol_es.history import Era, History, StreamHistory, Tip, record_creation
from saol_es.history.blocks import Blocks
from saol_es.history.kept import PrunedStart, format_of, in_parts, pruned_start
from saol_es.history.snapshots import pack_snapshot, snapshot_rows
from saol_es.history.tree import positions_touching
from saol_es.model.errors import InputError
from saol_es.model.events import concatenate
from saol_es.model.limits import BYTES_PER_COMMIT
from saol_es.replay.outputs import drafted
from saol_es.storage import MEMORY, Location, is_server, open_store
from saol_es.storage.block import Block, positions
from saol_es.storage.codec import pack_chunk
from saol_es.storage.sealed import (
    BEGUN,
    ERAS,
    ERASED,
    KEPT,
    PRUNED,
    SETTINGS,
    kept_parts_kind,
    pack_note,
    unpack_cache,
)
from saol_es.storage.sqlite import SQLiteStore
from saol_es.storage.store import LAST_POSITION, NO_POSITION, Change, Put, Store, Table

if TYPE_CHECKING:
    from saol_es.ledger import Ledger


class Copier:
    """Adds whole blocks to a store, a stream at a time, in commits of bounded size.

    `log` is what the store holds. It stays a whole log after each commit, and a commit is refused if another
    writer has changed it. With no log, as in a backup, the caller brings the sums and the settings.
    """

    def __init__(self, store: Store, log: History | None, archiver: "Copier | None" = None) -> None:
        """Whatever an `archiver` has been given is made durable before each commit here."""
        self.store, self._log, self.archiver = store, log, archiver
        self._notes = {name: log.packed_note(name) if log else None for name in (SETTINGS, ERAS, PRUNED)}
        self.tips, self._cuts = (dict(log.tips()), dict(log.pruned)) if log else ({}, {})
        # What the next commit will do, to which a caller may add notes.
        self.change, self._bytes = Change(), 0
        # The stream that is being added to, which holds the sums that are not committed yet.
        self._blocks: Blocks | None = None
        # Its last block, unless that is full. A block gets its sums once it is full or has a successor.
        self._unsummed: list[Block] = []

    def tip(self, stream: str) -> Tip:
        """Where the stream ends, counting what is not committed yet."""
        return self.tips.get(stream, Tip())

    def stored(self, stream: str) -> StreamHistory:
        """The stream as the log has it, once all that was added to it is committed."""
        if stream in self.change.expected_tips:
            self.commit()
        assert self._log is not None
        return self._log.stream_at(stream, self.tip(stream))

    def copy(self, source: Blocks, last: int, on_block: Callable[[], object] = lambda: None) -> None:
        """Add what the store lacks of another log's stream, up to block `last`, with its snapshots."""
        name = source.name
        if source.pruned.events and not self.tip(name).events:
            self.lay_pruned_start(name, pruned_start(source))
        held = self.tip(name)
        for number in range(max(held.block, source.first), last + 1):
            if (block := source.as_of_tip(number)).tip.events > held.events:
                self.add(block)
                on_block()
        for row in snapshot_rows(source, held.events, self.tip(name).events):
            if payload := unpack_cache(Table.SNAPSHOTS, name, row):
                self.put(*pack_snapshot(name, row[0], payload[:32], [payload[32:]]))
        self.put()

    def lay_pruned_start(self, stream: str, start: PrunedStart) -> None:
        """Begin a stream with what is left of its pruned events, or put that in place of those events.

        The rest of a block that was cut must go in the same commit. So this commits only the parts of a large
        note, which mean nothing until then.
        """
        change = self.change
        if stream not in self.tips:
            change.expected_tips[stream], self.tips[stream] = NO_POSITION, start.tip
        self._cuts[stream] = start.tip
        kind, (body, parts) = kept_parts_kind(stream), in_parts(start.kept)
        change.notes |= {name: None for name in self.store.notes(kind) if name[1] not in parts}
        for key, part in parts.items():
            self.store.commit(Change({}, self._notes, notes={(kind, key): pack_note((kind, key), part)}))
        change.format = max(change.format, format_of(body))
        change.notes[KEPT, stream] = packed = pack_note((KEPT, stream), body)
        if start.erased:
            change.notes[ERASED, stream] = pack_note((ERASED, stream), start.erased)
        change.puts += ((Table.EVENTS, stream, *row) for row in start.rows)
        self._bytes += len(packed) + sum(len(payload) for *_, payload in start.rows)

    def cut(self, blocks: Blocks, start: PrunedStart, rest: Block | None = None) -> None:
        """Delete a stream's events and caches up to a cut. `rest` is what stays of a block that it splits."""
        name, is_whole = blocks.name, start.tip.events == blocks.tip.events
        last = rest.header.number if rest else start.tip.block
        if last == blocks.last:  # Only this block may be growing.
            self.change.expected_tips[name] = blocks.tip.position
        first = 0 if start.erased else min(blocks.first, last)
        sums = [(0, LAST_POSITION)] if is_whole else positions_touching(last + 1)
        self.change.removals += [
            (Table.EVENTS, name, positions(first)[0], positions(last)[1]),
            (Table.SNAPSHOTS, name, 0, LAST_POSITION if is_whole else start.tip.events),
            (Table.ID_HASHES, name, 0, last),
            *((Table.SUMS, name, low, high) for low, high in sums),
        ]
        self.lay_pruned_start(name, start)
        self.put(*[_as_put(rest)] if rest else ())

    def add(self, block: Block) -> None:
        """Add the block that follows the stream's end, or a longer form of its last one."""
        name, number = block.header.stream, block.header.number
        held = self.tip(name)
        if held.block == number:
            # One of the two may have been pruned further into the block, and the store keeps its own start.
            ours = self.stored(name).blocks.as_of_tip(number)
            later = block.events.slice(held.events - block.header.events_before, len(block.events))
            block = evolve(block, header=ours.header, events=concatenate([ours.events, later]))
            self.change.removals.append((Table.EVENTS, name, *positions(number)))
        if self._log and not block.header.skipped:
            self._add_sums(block)
        self.change.expected_tips.setdefault(name, held.position)
        self.tips[name] = block.tip
        self.put(_as_put(block))

    def _add_sums(self, block: Block) -> None:
        from saol_es.writing.commit.journal import add_caches  # Loads numba, which a backup never needs.

        name, number = block.header.stream, block.header.number
        if self._blocks is None or self._blocks.name != name:
            self._blocks = blocks = self.stored(name).blocks
            self._unsummed = [blocks[blocks.last]] if blocks.first <= blocks.last < number else []
        due = [*self._unsummed, block]
        self._unsummed = [] if block.is_full else [due.pop()]
        add_caches(self.change, self._blocks, due)

    def put(self, *rows: Put) -> None:
        """The rows go in one commit, with all that came before them."""
        self.change.puts += rows
        self._bytes += sum(len(envelope) + len(payload) for *_, envelope, payload in rows)
        if self._bytes >= BYTES_PER_COMMIT:
            self.commit()

    def commit(self) -> None:
        if self.archiver:
            self.archiver.commit()
        change = self.change
        if not (change.puts or change.notes):
            return
        change.expected_notes |= self._notes
        if has_cuts := any(kind == KEPT for kind, _ in change.notes):
            change.notes[PRUNED] = self._notes[PRUNED] = pack_note(PRUNED, sorted(self._cuts.items()))
        if self.store.shared and change.puts:
            change.notes[BEGUN] = pack_note(BEGUN, True)
        self.store.commit(change)
        self.change, self._bytes = Change(), 0
        if self._log and has_cuts:
            self._log = History(self.store)


def _as_put(block: Block) -> Put:
    return (
        Table.EVENTS,
        block.header.stream,
        *pack_chunk(block.header, block.tip, block.events, block.packed_commits),
    )


def log_in(store: Store) -> History | None:
    return History(store) if store.note(*SETTINGS) or store.streams() else None


def adopt_settings(
    store: Store, log: History | None, eras: Sequence[Era], notes: Mapping[tuple[str, str], bytes | None]
) -> Copier:
    """Give the store another log's eras and these notes, and return a copier for that log's blocks.

    A `log` with no events takes any eras. Those of any other must have been found to agree.
    """
    change, known = Change(notes=dict(notes)), log.eras if log and log.tips() else ()
    if not known:
        record_creation(change, eras[0].settings)
        change.expected_notes[BEGUN] = None
    changes = [era.as_stored() for era in (*known, *eras[len(known) :])[1:]]
    change.notes[ERAS] = pack_note(ERAS, changes) if changes else None
    change.format = max(eras[-1].settings.format, 2) if changes else change.format
    change.expected_notes |= {name: log.packed_note(name) if log else None for name in (SETTINGS, ERAS)}
    store.commit(change)
    return Copier(store, History(store))


def exclusive_store(
    log: "Location | Ledger", wait: float = 10.0, sources: Sequence[Location] = ()
) -> AbstractContextManager[Store]:
    """Open a log's store for writing. A new file is made as private as the `sources` that will fill it.

    A ledger makes no write of its own meanwhile, and reads the log anew afterwards.
    """
    if not isinstance(log, str | os.PathLike):
        return log.exclusive()
    if not (is_server(log) or log == MEMORY or os.path.lexists(log)):
        with new_store(log, sources):
            pass
    return closing(open_store(log, write=True, wait_seconds=wait))


@contextmanager
def new_store(out: Location, sources: Sequence[Location] = ()) -> Iterator[Store]:
    """A store that holds no log yet. A file gets its name once it is whole and durable."""
    if is_server(out):
        with closing(open_store(out, write=True)) as store:
            if store.note(*SETTINGS) is not None:
                raise InputError(f"{store.name} already holds a log. Choose a new name.")
            yield store
        return
    _require_free(out)
    with drafted(Path(out), sources) as draft:
        with closing(SQLiteStore(str(draft), write=True, is_draft=True)) as store:
            yield store
        _require_free(out)


def _require_free(out: Location) -> None:
    if "://" in os.fspath(out) or not Path(out).parent.is_dir():
        raise InputError("a copy goes to a postgresql:// URL, or to a file in a folder that exists.")
    for taken in filter(os.path.lexists, (out, f"{out}-wal")):
        raise InputError(f"{taken} already exists. Choose a new name, or move it away first.")
