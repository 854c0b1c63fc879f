"""Where a stream can be cut, and what is left of it then. Pruning and erasure are both such a cut."""

from typing import NamedTuple

import numpy as np
from attrs import evolve

from saol_es.history import StreamHistory, Tip
from saol_es.history.alignment import joined, union
from saol_es.history.blocks import Blocks, commit_times
from saol_es.history.cursor import Cursor
from saol_es.history.ids import hashes_through, packed_hashes
from saol_es.history.kept import Kept, read_kept
from saol_es.history.stream import is_among
from saol_es.history.tally import advanced, tallied
from saol_es.model.events import DECIDED, KIND, OBSERVED, ROUND, TIME
from saol_es.reducer import init
from saol_es.storage.block import BLOCK_EVENTS, Block, positions
from saol_es.storage.codec import open_envelope, pack_envelope
from saol_es.storage.sealed import PARKED, names_kind, pack_pruned_row, unpack_pruned_row
from saol_es.storage.store import Change, Row, Store
from saol_es.writing.names import ROUNDS_OF_ABSENCE, last_uses_in


class Cut(NamedTuple):
    tip: Tip
    # What is left of each block that goes now, and of the one that is split, if any.
    rows: list[Row]
    rest: Block | None
    # All that the stream keeps, but for the states, which are still those at its last cut.
    kept: Kept
    # How many events from before the moment follow the cut.
    older_events: int


def latest_cut(stream: StreamHistory, moment: float) -> Cut:
    """Read, and so check, the events that can go: the most that all lie before the moment."""
    blocks, layout, tip = stream.blocks, stream.settings.layout, stream.pruned
    kept = read_kept(blocks) if tip.events else Kept({}, (), (), joined(layout, [], (), ()))
    rows, rest, older = list[Row](), None, 0
    decisions, settled, last_uses = [kept.awaited], [np.empty(0)], dict(kept.last_uses)
    for block in map(blocks.as_of_tip, range(blocks.first, blocks.last + 1)):
        header, times = block.header, block.events.records[:, TIME]
        is_older = np.where(np.isnan(times), commit_times(block), times) < moment
        count = len(times) if is_older.all() else block.last_span_start(int(is_older.argmin()))
        count = count if header.events_before == tip.events else 0
        older += int(is_older[count:].sum())
        if not is_older.any():
            break
        if not count:
            continue
        hashes = packed_hashes(hashes_through(blocks, block, count))
        if count < len(times):
            tip, rest = _tip_inside(blocks, block, count), block.after(count)
        else:
            tip, envelope = (
                block.tip,
                pack_envelope(stream.name, block.tip, count, block.packed_commits, header),
            )
            rows.append(pack_pruned_row(stream.name, tip.position, envelope, hashes))
        kept = Kept({}, header.columns, header.labels, kept.awaited, id_hashes=hashes if rest else bytes(8))
        events = blocks.events_of(block).slice(0, count)
        kinds, numbers = events.records[:, KIND], events.records[:, ROUND]
        settled.append(numbers[kinds == OBSERVED])
        decisions.append(events.take(np.flatnonzero((kinds == DECIDED) & ~np.isin(numbers, settled[-1]))))
        last_uses |= last_uses_in(layout, events.take(np.flatnonzero(kinds <= DECIDED)[-ROUNDS_OF_ABSENCE:]))
    numbers = np.sort(np.concatenate(settled))
    awaited = [part.take(np.flatnonzero(~is_among(part.records[:, ROUND], numbers))) for part in decisions]
    columns = union(part.columns for part in awaited if len(part))
    recent = {name: last for name, last in last_uses.items() if last > tip.rounds - ROUNDS_OF_ABSENCE}
    kept = evolve(kept, awaited=joined(layout, awaited, columns, kept.labels), last_uses=recent)
    return Cut(tip, rows, rest, kept, older)


def _tip_inside(blocks: Blocks, block: Block, count: int) -> Tip:
    header, before = block.header, blocks.tip_before(block.header.number)
    added = tallied(block.events.records[:count], before.rounds, is_paired=blocks.settings.layout.is_paired)
    tip = advanced(before, header, added, block.head_after(count), int(commit_times(block)[count - 1]), b"")
    return tip._replace(position=positions(header.number)[0] - 1, departed_columns=block.tip.departed_columns)


def closed(stream: StreamHistory, last: Row) -> tuple[Row, Tip]:
    """The last row of a stream that goes whole, and its tip, which must now hold the hash of the state.

    It moves within its block, so that the commit of any writer that has not seen the cut is refused.
    """
    name, end = stream.name, stream.blocks.tip
    tip, size, commits, header = open_envelope(name, *last[:2])
    position = end.block * BLOCK_EVENTS + (end.position + 1) % BLOCK_EVENTS
    tip = tip._replace(position=position, state=end.state or Cursor(stream).seek(stream.size).digest())
    envelope = pack_envelope(name, tip, size, commits, header)
    return pack_pruned_row(name, position, envelope, unpack_pruned_row(name, last) or b""), tip


def blank(blocks: Blocks, columns: tuple[str, ...] = (), labels: tuple[str, ...] = ()) -> Kept:
    """What a stream keeps that is to forget all but its count of rounds."""
    states = {}
    for era in blocks.log.eras[blocks.tip.era :]:
        state = init(era.settings, blocks.name, rounds=blocks.tip.rounds)
        state.widen(len(columns), len(labels))
        states[era.number] = state.to_bytes()
    return Kept(states, columns, labels, joined(blocks.settings.layout, [], (), labels), is_final=True)


def forget_notes(change: Change, store: Store, stream: str) -> None:
    """Add to a change what deletes the names of a stream's series or categories, and its parked outcomes."""
    change.notes |= dict.fromkeys([*store.notes(names_kind(stream)), (PARKED, stream)])
