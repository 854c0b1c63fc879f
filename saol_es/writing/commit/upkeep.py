"""Storing and repairing what only makes a log quicker to read, or its damage easier to find. And closing."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from saol_es.history import History, StreamHistory
from saol_es.history.blocks import Blocks
from saol_es.history.cursor import Cursor
from saol_es.history.ids import stored_hashes_of
from saol_es.history.net_sums import pack_net_sums, packed_net_sums
from saol_es.history.snapshots import pack_snapshot, snapshot_rows, superseded_snapshots, unpack_snapshot
from saol_es.history.tree import completed_by
from saol_es.model.errors import StoreError
from saol_es.model.limits import BYTES_PER_COMMIT
from saol_es.model.scores import scoring_of
from saol_es.storage import MEMORY
from saol_es.storage.sealed import LEAST_SIZE, pack_cache, pack_note
from saol_es.storage.store import Change, Put, Table
from saol_es.writing.commit.creation import close_store
from saol_es.writing.commit.writer import Transaction, Writer


def snapshot(writer: Writer) -> None:
    def attempt() -> None:
        for stream in writer.streams(names):
            writer.refresh(stream)
        _tidy(writer, force_snapshots=True)

    with writer.in_step():
        names = list(writer.cache.streams)
        writer.retrying(attempt, names)


def _tidy(writer: Writer, force_snapshots: bool = False) -> None:
    """A large snapshot goes in several commits, so that it is never whole in memory."""
    streams = writer.cache.streams
    entries = {name: entry for name, stream in streams.items() if (entry := stream.tidying())}
    transaction, size = Transaction(entries=entries, touched=list(entries)), 0
    for name, stream in streams.items():
        tip, state, puts = stream.journal.tip, stream.state, list[Iterable[Put]]()
        if stream.has_new_events and (sums := state.net_sums()):
            puts.append([pack_net_sums(name, tip.head, sums)])
        if stream.claim_snapshot(force_snapshots):
            transaction.change.removals += superseded_snapshots(name, state, tip.events, len(stream.columns))
            puts.append(pack_snapshot(name, tip.events, tip.head, state.pieces()))
        for put in chain(*puts):
            if size >= BYTES_PER_COMMIT:
                writer.commit(transaction)
                transaction, size = Transaction(), 0
            # Another writer may have erased the stream.
            transaction.change.expected_tips[name] = tip.position
            transaction.change.puts.append(put)
            size += len(put[-1])
    writer.commit(transaction)


def _mark_length(writer: Writer) -> None:
    """Note how long the log is, since a chain cannot show that its own end is missing."""
    if writer.has_written:
        tips = History(writer.store).tips().values()
        size = sum(tip.events for tip in tips), len(tips)
        writer.store.commit(Change(notes={LEAST_SIZE: pack_note(LEAST_SIZE, size)}))


def close(writer: Writer, removes_if_empty: bool) -> None:
    # A writer that is closed, or that a forked child has from its parent, refuses the turn.
    turn = writer.turn
    if not writer.is_open:
        return
    with turn:
        if not writer.is_open:
            return
        try:
            # Tidying only saves time, and all that was acknowledged is already durable.
            with suppress(StoreError), writer.in_step():
                if writer.log.name != MEMORY:  # Nobody will open that again.
                    _mark_length(writer)
                    _tidy(writer)
        finally:
            writer.close()
            close_store(writer.store, removes_if_empty)


def repair(writer: Writer) -> int:
    """Rebuild every cache that is damaged or out of date, and return how many."""
    with writer.in_step():
        log, change = History(writer.store), Change()
        for history in map(log.stream, log.tips()):
            history.blocks.warn = lambda _: None
            _mend_sums(history.blocks)
            change.puts += history.blocks.repairs
            _mend_states(history, change)
        count = len(change.puts)
        writer.commit(Transaction(change))
        return count


def _mend_sums(blocks: Blocks) -> None:
    """Sums from release 1.0, or under an earlier loss, are sound, but audits must read past them."""
    scoring = scoring_of(blocks.settings)
    for number in range(blocks.first, blocks.last):
        stored_hashes_of(blocks, number)
        for place in completed_by(number):
            if place.blocks.start >= blocks.first and blocks.node(place).scoring != scoring:
                blocks.remember(place, node := blocks.rebuilt(place))
                blocks.repairs.append(pack_cache(Table.SUMS, blocks.name, place.position, node.to_bytes()))


def _mend_states(history: StreamHistory, change: Change) -> None:
    cursor = Cursor(history)
    for row in snapshot_rows(history.blocks, history.pruned.events):
        events = row[0]
        # One past the end is evidence that the end was cut off, which `verify` must go on finding.
        if events <= history.size and unpack_snapshot(history, row) is None:
            state = cursor.seek(events).pieces()
            change.puts += pack_snapshot(history.name, events, history.head_after(events), state)
    if packed_net_sums(history) is None and (sums := cursor.seek(history.size).net_sums()):
        change.puts.append(pack_net_sums(history.name, history.blocks.tip.head, sums))
