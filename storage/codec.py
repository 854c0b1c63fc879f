"""Packing a block into the rows of a store, one for each chunk, and checking it on the way back.

Where a chunk ends depends on the commits, so chunks are merged as they pile up, and no hash sees them.
"""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgpack
import numpy as np

from saol_es.model.errors import DamagedLogError
from saol_es.model.events import ABSENT, KIND, ROUND, WHOLE_ROUND, Events, Floats, Ints, Layout
from saol_es.storage.block import (
    BLOCK_EVENTS,
    COMMIT,
    FORMAT_1_HEADER,
    FORMAT_1_TIP,
    FORMAT_2_HEADER,
    KIND_AND_ROUND,
    Block,
    Hasher,
    Header,
    Tip,
    fields_in,
    optional_fields,
    pack,
    stored_fields,
)
from saol_es.storage.store import Row


class Envelope(NamedTuple):
    """What a chunk says of itself. Only the first of a block has the header."""

    tip: Tip
    size: int
    packed_commits: bytes
    header: Header | None


@lru_cache(maxsize=256)
def _sources(omitted: int, width: int) -> Ints:
    """For each field in memory, a stored one to copy into it. Any will do for one that is omitted."""
    return (
        stored_fields(omitted, width).searchsorted(np.arange(width)).clip(max=width - omitted.bit_count() - 1)
    )


def _restored(header: Header, stored: Floats, width: int) -> Floats:
    records = stored.take(_sources(header.omitted, width), axis=1)
    for field in fields_in(header.omitted & ~KIND_AND_ROUND):
        records[:, field] = ABSENT
    if header.omitted & KIND_AND_ROUND:
        first = header.rounds_before + 1.0
        records[:, KIND], records[:, ROUND] = WHOLE_ROUND, first + np.arange(len(records))
    records.flags.writeable = False
    return records


def pack_chunk(
    header: Header, tip: Tip, events: Events, packed_commits: bytes, stored: Floats | None = None
) -> tuple[int, bytes, bytes | memoryview]:
    """The row that holds `events`, which end at `tip`. Pass their `stored` records if they are at hand."""
    count = len(events)
    starts_block = tip.position == header.position(count)
    stored_tip = tip if header.era_hash else tip[:FORMAT_1_TIP]
    envelope = pack_envelope(
        header.stream, stored_tip, count, packed_commits, header if starts_block else None
    )
    records = (header.stored(events.records) if stored is None else stored).data.cast("B")
    payload = b"".join((records, events.packed_ids)) if events.packed_ids else records
    return tip.position, envelope, payload


def pack_envelope(
    stream: str, tip: Sequence[object], count: int, commits: bytes, header: Header | None
) -> bytes:
    fields: bytes = pack((tip, count, commits, header and header.as_stored()))
    return checksum(stream, fields) + fields


def checksum(stream: str, fields: bytes) -> bytes:
    return zlib.crc32(fields, zlib.crc32(stream.encode())).to_bytes(4, "little")


_TIP_TYPES = [type(default) for default in Tip()]
_TIP_FORMS = (_TIP_TYPES, _TIP_TYPES[:FORMAT_1_TIP])
_HEADER_TYPES = [str, int, int, int, tuple, tuple, bytes, int, bytes, int, bool, int]
_HEADER_FORMS = (_HEADER_TYPES, _HEADER_TYPES[:FORMAT_2_HEADER], _HEADER_TYPES[:FORMAT_1_HEADER])
_DECODING_FAULTS = (ValueError, TypeError, msgpack.UnpackException)


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


def _decoded(stream: str, position: int, envelope: bytes) -> Envelope:
    _require(envelope[:4] == checksum(stream, envelope[4:]), "an envelope fails its checksum")
    tip, count, commits, header = msgpack.unpackb(envelope[4:], use_list=False)
    _require(list(map(type, tip)) in _TIP_FORMS and type(commits) is bytes, "an envelope is malformed")
    _require(type(count) is int and count > 0 and len(commits) % COMMIT.size == 0, "an envelope is malformed")
    _require(tip[0] == position, "it holds events that belong elsewhere")
    if header is not None:
        _require(list(map(type, header)) in _HEADER_FORMS, "its header is malformed")
        _require(len(header) == FORMAT_1_HEADER or Header(*header).era_hash, "its header is malformed")
        header = Header(*header)
        _require({*map(type, header.columns + header.labels)} <= {str}, "a name is not text")
    if len(tip) == FORMAT_1_TIP:
        tip += (tip[Tip._fields.index("latest_time")],)
    return Envelope(Tip(*tip), count, commits, header)


def open_envelope(stream: str, position: int, envelope: bytes) -> Envelope:
    try:
        return _decoded(stream, position, envelope)
    except _DECODING_FAULTS as error:
        raise damaged(stream, position // BLOCK_EVENTS, str(error)) from error


def unpack_block(stream: str, number: int, rows: Sequence[Row], layouts: Sequence[Layout]) -> Block:
    """Join the chunks of a block, and check them against its hash. There is a layout for each era."""
    place = ""
    try:
        _require(rows, "it is missing")
        envelopes = [_decoded(stream, position, envelope) for position, envelope, _ in rows]
        header, tip = envelopes[0].header, envelopes[-1].tip
        if header is None:
            raise ValueError("its start is missing")
        _require(header[:2] == (stream, number), "it holds events that belong elsewhere")
        place = f" (events {header.events_before + 1} to {tip.events}"
        place += (
            f", rounds {header.rounds_before + 1} to {tip.rounds})"
            if tip.rounds > header.rounds_before
            else ")"
        )
        _require(0 <= header.era == tip.era < len(layouts), "it names settings that the log does not hold")
        layout = layouts[header.era]
        _require(not header.omitted & ~optional_fields(layout), "its header is malformed")
        width = layout.width(len(header.columns))
        stored, ids = _joined(width - header.omitted.bit_count(), [one.size for one in envelopes], rows)
        size = len(stored)
        is_whole = header.position(size) == tip.position and header.events_before + size == tip.events
        _require(is_whole, "part is missing")
        hasher = Hasher(header)
        _require(
            hasher.add_stored(stored, ids or bytes(size)) == tip.head, "its events do not match their hash"
        )
    except _DECODING_FAULTS as error:
        raise damaged(stream, number, str(error), place) from error
    events = Events(_restored(header, stored, width), header.columns, header.labels, ids)
    return Block(header, events, tip, b"".join(one.packed_commits for one in envelopes), len(rows), hasher)


def _joined(width: int, counts: Sequence[int], rows: Sequence[Row]) -> tuple[Floats, bytes]:
    """The stored records and the packed ids of all the chunks."""
    records, ids = [], []
    for count, (_, _, payload) in zip(counts, rows, strict=True):
        size = 8 * width * count
        _require(len(payload) >= size, "part is missing")
        records.append(memoryview(payload)[:size])
        ids.append(payload[size:])
    packed_ids = b""
    if any(ids):
        packed_ids = b"".join(some or bytes(count) for some, count in zip(ids, counts, strict=True))
        _require(packed_ids.count(0) == sum(counts) and packed_ids[-1] == 0, "its ids are malformed")
        packed_ids.decode()
    return np.frombuffer(records[0] if len(rows) == 1 else b"".join(records), "<f8").reshape(
        -1, width
    ), packed_ids


def stream_prefix(stream: str) -> str:
    """How a message names a stream. The only stream of a log goes unnamed."""
    return f'stream "{stream}", ' if stream else ""


def damaged(stream: str, number: int, cause: str, place: str = "") -> DamagedLogError:
    return DamagedLogError(
        f"{stream_prefix(stream)}block {number}{place} is damaged: {cause}. Restore the log from a backup."
    )
