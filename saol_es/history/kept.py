"""What a stream keeps of its pruned events, so that it can go on as if it still had them."""

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np
from attrs import field, frozen

from saol_es.history.blocks import Blocks
from saol_es.history.catalog import Catalog
from saol_es.model.errors import DamagedLogError
from saol_es.model.events import Events, relaid
from saol_es.storage.block import Tip
from saol_es.storage.codec import stream_prefix
from saol_es.storage.sealed import KEPT, PRUNED, kept_parts_kind, read_note
from saol_es.storage.store import Row

_FORMAT_2_FIELDS = 5
# No store takes a note of a gigabyte. So a large one is cut, and holds only its events and its parts' keys.
_PART_BYTES = 64 << 20
_FIELDS_IF_CUT = 2


@frozen(eq=False)
class Kept:
    # The state at the cut, by era: of the era then in force, and of each later one's warm start.
    states: Mapping[int, bytes]
    # The stream's columns and labels at the cut.
    columns: tuple[str, ...]
    labels: tuple[str, ...]
    # The decisions whose outcomes had not come by then, in the layout of the newest settings.
    awaited: Events
    # By column, the last round that used it, if that was shortly before the cut.
    last_uses: Mapping[str, int] = field(factory=dict)
    # Where the cut is inside a block, the packed hashes of the ids that it lost.
    id_hashes: bytes = bytes(8)
    # Whether the state is to stay however old it grows, as it is blank or an archive leads to it.
    is_final: bool = False


class PrunedStart(NamedTuple):
    """All that a store holds of a stream's pruned blocks."""

    rows: Sequence[Row]
    tip: Tip
    # The body of the stream's note of the kind KEPT.
    kept: Any
    # When the stream was erased, if it was.
    erased: int | None = None


def kept_note(log: Catalog, events: int, kept: Kept) -> tuple[Any, ...]:
    """The body of the note for a cut after that many events."""
    awaited = kept.awaited
    decisions = (log.era.number, awaited.columns, awaited.records.tobytes(), awaited.packed_ids)
    # A short stream's state is mostly zeros, and would else take more room than the events that went.
    states = [(era, zlib.compress(state, 1)) for era, state in sorted(kept.states.items())]
    later = dict(kept.last_uses), kept.id_hashes, kept.is_final
    return events, states, kept.columns, kept.labels, decisions, *later


def in_parts(kept_note: Sequence[Any]) -> tuple[Sequence[Any], dict[str, memoryview]]:
    """The body to store, and any parts by key. Their content names them, so they can be stored first."""
    packed = memoryview(msgpack.packb(kept_note))
    parts = [packed[start : start + _PART_BYTES] for start in range(0, len(packed), _PART_BYTES)]
    keys = [hashlib.sha256(part).hexdigest()[:32] for part in parts if parts[1:]]
    return ((kept_note[0], keys), dict(zip(keys, parts, strict=True))) if keys else (kept_note, {})


def format_of(kept_note: Sequence[Any]) -> int:
    return 2 if len(kept_note) == _FORMAT_2_FIELDS else 3


def states_in(kept_note: Sequence[Any]) -> dict[int, bytes]:
    return {era: zlib.decompress(state) if format_of(kept_note) > 2 else state for era, state in kept_note[1]}


def pruned_start(blocks: Blocks) -> PrunedStart:
    rows = [blocks.pruned_row(number)[0] for number in blocks.stubs]
    return PrunedStart(rows, blocks.pruned, _stored_note(blocks), blocks.log.erased.get(blocks.name))


def _stored_note(blocks: Blocks) -> Any:
    stored = read_note(blocks.store, (KEPT, blocks.name))
    if stored and len(stored) == _FIELDS_IF_CUT:
        parts = [read_note(blocks.store, (kept_parts_kind(blocks.name), key)) for key in stored[1]]
        stored = None if None in parts else msgpack.unpackb(b"".join(parts), use_list=False)
    if stored is None or stored[0] != blocks.pruned.events:
        blocks.log.require_current(PRUNED)
        raise DamagedLogError(
            f"{stream_prefix(blocks.name)}the state at the end of the pruned events is missing. "
            "Restore the log from a backup."
        )
    return stored


def read_kept(blocks: Blocks) -> Kept:
    _, _, columns, labels, (era, awaited_columns, packed, packed_ids), *later = note = _stored_note(blocks)
    layout = blocks.log.layouts[era]
    records = np.frombuffer(packed, "<f8").reshape(-1, layout.width(len(awaited_columns)))
    awaited = Events(relaid(records, layout, blocks.settings.layout), awaited_columns, labels, packed_ids)
    return Kept(states_in(note), columns, labels, awaited, *later)
