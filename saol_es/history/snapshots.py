"""Stored states. One is under the settings and the columns of the event that it follows."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from saol_es.history.blocks import Blocks
from saol_es.history.stream import StreamHistory
from saol_es.model.errors import DamagedLogError
from saol_es.reducer import State
from saol_es.storage.sealed import begin_seal, unpack_cache
from saol_es.storage.store import LAST_POSITION, Put, Row, Table, rows_between

_WORTH_REPLAYING = 16 << 20
# No store takes a row of a gigabyte, and each copies a row several times. So a large snapshot is cut. Its
# first row's envelope counts the other parts, which lie at the positions just before it, with no envelope.
_PART_BYTES = 4 << 20
_HASH_BYTES = 32


def bytes_between_snapshots(state: State, is_closing: bool = False) -> int:
    """A snapshot is due once the events since the last weigh four states, and 2 MiB if more follow.

    On closing it is due sooner for a large state: once replaying would cost about as much as writing it.
    """
    if is_closing:
        return min(4 * state.nbytes, max(state.nbytes // 2, _WORTH_REPLAYING))
    return max(4 * state.nbytes, 2 << 20)


def superseded_snapshots(
    stream: str, state: State, events: int, columns: int
) -> list[tuple[Table, str, int, int]]:
    """What to remove with a large snapshot, so that about one stays for each four states' worth of events."""
    spacing = 4 * state.nbytes // (8 * state.settings.layout.width(columns))
    is_early = 4 * state.nbytes > _WORTH_REPLAYING
    return [(Table.SNAPSHOTS, stream, events - events % spacing, events)] if is_early else []


def pack_snapshot(stream: str, events: int, head: bytes, state: Iterable[Any]) -> Iterator[Put]:
    """The rows for the pieces of a state. The one that makes them a snapshot comes last.

    A snapshot names the head that it follows, so it cannot pass for one of another history.
    """
    seal = begin_seal((Table.SNAPSHOTS.value, stream, events))
    parts = _parts(chain([head], state), most=events)
    seal.update(first := next(parts))
    count = 0
    for count, part in enumerate(parts, 1):
        seal.update(part)
        yield Table.SNAPSHOTS, stream, events - count, b"", part
    others = count.to_bytes(4, "little") if count else b""
    yield Table.SNAPSHOTS, stream, events, seal.digest() + others, first


def _parts(pieces: Iterable[Any], most: int) -> Iterator[memoryview]:
    part = bytearray()
    for piece in pieces:
        data = memoryview(piece).cast("B")
        for start in range(0, len(data), _PART_BYTES):
            if len(part) >= _PART_BYTES and most > 1:
                yield memoryview(part)
                part, most = bytearray(), most - 1
            part += data[start : start + _PART_BYTES]
    yield memoryview(part)


def _joined(blocks: Blocks, row: Row) -> Row | None:
    """The whole snapshot that starts in the row. None if none does, or if a part has been deleted."""
    events, envelope, payload = row
    if not (isinstance(envelope, bytes) and len(envelope) > _HASH_BYTES):
        return None if envelope == b"" else row
    count = int.from_bytes(envelope[_HASH_BYTES:], "little")
    first = max(events - count, 0)
    rest = blocks.store.read(Table.SNAPSHOTS, blocks.name, first, events - 1, newest=True)
    parts = [payload, *(part for _, _, part in rest)]
    if len(rest) != count or not all(isinstance(part, bytes) for part in parts):
        return None
    return events, envelope[:_HASH_BYTES], b"".join(parts)


def unpack_snapshot(history: StreamHistory, row: Row) -> State | None:
    """The state in a whole snapshot, or None if it is damaged."""
    blocks, events, payload = history.blocks, row[0], unpack_cache(Table.SNAPSHOTS, history.name, row)
    if payload is None or not history.pruned.events < events <= history.size:
        return None
    if payload[:_HASH_BYTES] != history.head_after(events):
        return None
    era = blocks.log.eras[blocks[blocks.number_with_event(events)].header.era]
    try:
        return State.from_bytes(era.settings, history.name, memoryview(payload)[_HASH_BYTES:])
    except DamagedLogError:
        return None


def snapshot_rows(blocks: Blocks, after: int, through: int = LAST_POSITION) -> Iterator[Row]:
    """Every stored snapshot within those events, whole and in order, whether damaged or not."""
    rows = rows_between(blocks.store, Table.SNAPSHOTS, blocks.name, after + 1, through)
    return filter(None, (_joined(blocks, row) for row in rows))


def newest_snapshot(history: StreamHistory, after: int, through: int) -> tuple[int, State] | None:
    """The last good snapshot within those events, and how many events it covers."""
    blocks, name = history.blocks, history.name
    while after < through and (
        rows := blocks.store.read(Table.SNAPSHOTS, name, after + 1, through, limit=1, newest=True)
    ):
        covered = rows[0][0]
        if row := _joined(blocks, rows[0]):
            if (state := unpack_snapshot(history, row)) is not None:
                return covered, state
            blocks.report(f"the snapshot after event {covered} is damaged")
        through = covered - 1
    return None
