"""What `verify` asks of one block, beyond its hash and its decisions."""

import numpy as np

from saol_es.history import Tip
from saol_es.history.blocks import Blocks
from saol_es.history.ids import hashes_through, stored_hashes_of
from saol_es.history.tally import advanced, next_block, tallied
from saol_es.history.tree import Node, completed_by
from saol_es.model.scores import COUNT_FIELDS, TOTAL_FIELDS
from saol_es.storage.block import BLOCK_EVENTS
from saol_es.storage.codec import damaged


def check_block(blocks: Blocks, number: int) -> None:
    columns = blocks[number - 1].header.columns if number > blocks.first else check_pruned(blocks)
    before, block, log = blocks.tip_before(number), blocks[number], blocks.log
    tip, era = block.tip, log.eras[block.header.era]
    header, start = next_block(blocks.name, before, columns, log.origin, era, block.events)
    if block.header.skipped:  # Its header was made for an event that has gone.
        header, start = header._replace(omitted=block.header.omitted, skipped=block.header.skipped), before
    added = tallied(block.events.records, before.rounds, header.omitted, era.settings.layout.is_paired)
    if header != block.header or advanced(start, header, added, tip.head, tip.committed, tip.state) != tip:
        raise damaged(blocks.name, number, "its counts are not those of its events")
    counts, times = block.commits().T.tolist()
    ends_at_tip = counts[-1:] == [len(block.events)] and times[-1] == tip.committed
    rises = counts == sorted({*counts}) and [before.committed, *times] == sorted([before.committed, *times])
    if not (ends_at_tip and rises and before.era <= tip.era):
        raise damaged(blocks.name, number, "its commits or its settings are out of order")
    if number < blocks.last and not _has_true_caches(blocks, number):
        raise blocks.fault(f"block {number}: an audit sum or id hash passes its checksum, but is false")


def check_pruned(blocks: Blocks) -> tuple[str, ...]:
    """Check what is left of the pruned blocks, and return the stream's columns after them."""
    tip, columns = Tip(), tuple[str, ...]()
    for number in blocks.stubs:
        end, _, _, header = blocks.pruned_row(number)[1]
        if header and not header.skipped and header.previous != (tip.head or blocks.log.origin):
            raise damaged(blocks.name, number, f"it does not follow from block {number - 1}")
        tip, columns = end, header.columns if header else ()
    if tip != blocks.pruned and not (blocks.first <= blocks.last and blocks[blocks.first].header.skipped):
        raise damaged(blocks.name, tip.block, "it is not the block at which the stream was pruned")
    return columns


def _has_true_caches(blocks: Blocks, number: int) -> bool:
    hashes = hashes_through(blocks, blocks[number], BLOCK_EVENTS)
    has_true_sums = all(_agree(blocks.node(place), blocks.rebuilt(place)) for place in completed_by(number))
    return has_true_sums and stored_hashes_of(blocks, number).tobytes() == hashes.tobytes()


@np.errstate(invalid="ignore")
def _agree(stored: Node, rebuilt: Node) -> bool:
    counts = slice(len(COUNT_FIELDS))
    if stored.extent != rebuilt.extent or (stored.numbers[counts] != rebuilt.numbers[counts]).any():
        return False
    if stored.scoring != rebuilt.scoring or not stored.scoring:
        return True
    ours, theirs = (np.delete(node.numbers, TOTAL_FIELDS.index("wild")) for node in (rebuilt, stored))
    # Sums are outside the hashes, and another machine may round them otherwise.
    slack = 1e-9 * np.abs(ours) + 1e-12 * np.abs(ours).max()
    return (stored.opened, stored.names) == (rebuilt.opened, rebuilt.names) and not (
        np.abs(ours - theirs) > slack
    ).any()
