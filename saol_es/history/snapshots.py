"""Stored states. One is under the settings and the columns of the event that it follows."""

from collections.abc import Iterator

from saol_es.history.stream import StreamHistory
from saol_es.model.errors import DamagedLogError
from saol_es.reducer import State
from saol_es.storage.sealed import pack_cache, unpack_cache
from saol_es.storage.store import LAST_POSITION, Put, Row, Table, rows_between

_WORTH_REPLAYING = 16 << 20


def bytes_between_snapshots(state: State, is_closing: bool = False) -> int:
    """A snapshot is due once the events since the last weigh four states, and 4 MiB if more follow.

    On closing it is due sooner for a large state, so that the next opening has little to replay.
    """
    return min(4 * state.nbytes, _WORTH_REPLAYING) if is_closing else max(4 * state.nbytes, 4 << 20)


def superseded_snapshots(
    stream: str, state: State, events: int, columns: int
) -> list[tuple[Table, str, int, int]]:
    """What to remove with a large snapshot, so that about one stays for each four states' worth of events."""
    spacing = 4 * state.nbytes // (8 * state.settings.layout.width(columns))
    is_early = 4 * state.nbytes > _WORTH_REPLAYING
    return [(Table.SNAPSHOTS, stream, events - events % spacing, events)] if is_early else []


def pack_snapshot(stream: str, events: int, head: bytes, state: bytes) -> Put:
    """A snapshot names the head that it follows, so it cannot pass for one of another history."""
    return pack_cache(Table.SNAPSHOTS, stream, events, head + state)


def unpack_snapshot(history: StreamHistory, row: Row) -> State | None:
    """The state in a snapshot's row, or None if the row is damaged."""
    blocks, events, payload = history.blocks, row[0], unpack_cache(Table.SNAPSHOTS, history.name, row)
    if payload is None or not history.pruned.events < events <= history.size:
        return None
    if payload[:32] != history.head_after(events):
        return None
    era = blocks.log.eras[blocks[blocks.number_with_event(events)].header.era]
    try:
        return State.from_bytes(era.settings, history.name, payload[32:])
    except DamagedLogError:
        return None


def snapshot_rows(history: StreamHistory, after: int = -1) -> Iterator[Row]:
    """Every stored snapshot past that many events, in order, whether damaged or not."""
    return rows_between(history.blocks.store, Table.SNAPSHOTS, history.name, after + 1, LAST_POSITION)


def newest_snapshot(history: StreamHistory, after: int, through: int) -> tuple[int, State] | None:
    """The last good snapshot within those events, and how many events it covers."""
    blocks, name = history.blocks, history.name
    while after < through and (
        rows := blocks.store.read(Table.SNAPSHOTS, name, after + 1, through, limit=1, newest=True)
    ):
        covered = rows[0][0]
        if (state := unpack_snapshot(history, rows[0])) is not None:
            return covered, state
        blocks.report(f"the snapshot after event {covered} is damaged")
        blocks.repairs.removals.append((Table.SNAPSHOTS, name, covered, covered))
        through = covered - 1
    return None
