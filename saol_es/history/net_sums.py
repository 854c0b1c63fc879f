"""A cache of the default forecast rule's running sums at a stream's tip, which spares an audit a replay."""

from saol_es.history.stream import StreamHistory
from saol_es.storage.sealed import pack_cache, unpack_cache
from saol_es.storage.store import LAST_POSITION, Table


def pack_net_sums(stream: str, head: bytes, sums: bytes) -> tuple[Table, str, int, bytes, bytes]:
    """The row names the head that it follows. No node of the tree of sums has its position."""
    return pack_cache(Table.SUMS, stream, LAST_POSITION, head + sums)


def packed_net_sums(history: StreamHistory) -> bytes | None:
    """The sums after the history's last event, or None if the row is missing, out of date or damaged."""
    blocks = history.blocks
    for row in blocks.store.read(Table.SUMS, history.name, LAST_POSITION, LAST_POSITION):
        payload = unpack_cache(Table.SUMS, history.name, row)
        if payload and history.size == blocks.tip.events and payload[:32] == blocks.tip.head:
            return payload[32:]
    return None
