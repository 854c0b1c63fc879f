"""What a stream keeps of its pruned events, so that it can go on as if it still had them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen

from saol_es.history.blocks import Blocks
from saol_es.history.catalog import Catalog
from saol_es.model.errors import DamagedLogError
from saol_es.model.events import Events, relaid
from saol_es.storage.codec import Tip, stream_prefix
from saol_es.storage.sealed import KEPT, PRUNED, read_note
from saol_es.storage.store import Row


@frozen(eq=False)
class Kept:
    # The state at the cut, by era: of the era then in force, and of each later one's warm start.
    states: Mapping[int, bytes]
    # The stream's columns and labels at the cut.
    columns: tuple[str, ...]
    labels: tuple[str, ...]
    # The decisions whose outcomes had not come by then, in the layout of the newest settings.
    awaited: Events


class PrunedStart(NamedTuple):
    """All that a store holds of a stream's pruned blocks."""

    rows: Sequence[Row]
    tip: Tip
    # The body of the stream's note of the kind KEPT.
    kept: Any


def kept_note(log: Catalog, events: int, kept: Kept) -> tuple[Any, ...]:
    """The body of the note for a cut after that many events."""
    awaited = kept.awaited
    decisions = (log.era.number, awaited.columns, awaited.records.tobytes(), awaited.packed_ids)
    return events, sorted(kept.states.items()), kept.columns, kept.labels, decisions


def pruned_start(blocks: Blocks) -> PrunedStart:
    rows = [blocks.pruned_row(number)[0] for number in range(blocks.first)]
    return PrunedStart(rows, blocks.pruned, _stored_note(blocks))


def _stored_note(blocks: Blocks) -> Any:
    stored = read_note(blocks.store, (KEPT, blocks.name))
    if stored is None or stored[0] != blocks.pruned.events:
        blocks.log.require_current(PRUNED)
        raise DamagedLogError(
            f"{stream_prefix(blocks.name)}the state at the end of the pruned events is missing. "
            "Restore the log from a backup."
        )
    return stored


def read_kept(blocks: Blocks) -> Kept:
    _, states, columns, labels, (era, awaited_columns, packed, packed_ids) = _stored_note(blocks)
    layout = blocks.log.layouts[era]
    records = np.frombuffer(packed, "<f8").reshape(-1, layout.width(len(awaited_columns)))
    awaited = Events(relaid(records, layout, blocks.settings.layout), awaited_columns, labels, packed_ids)
    return Kept(dict(states), columns, labels, awaited)
