"""The replay that `verify` runs.

Each stretch between two snapshots is checked alone, on any worker. It ends by confirming the snapshot from
which the next one starts.
"""

import hashlib
import secrets
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from itertools import groupby, islice

import numpy as np
from attrs import define, field

from saol_es.history import History, StreamHistory, Tip
from saol_es.history.blocks import Blocks
from saol_es.history.cursor import Cursor
from saol_es.history.net_sums import packed_net_sums
from saol_es.history.snapshots import newest_snapshot, snapshot_rows
from saol_es.model.events import Events, Ints
from saol_es.replay.parallel import EVENTS_PER_TASK, read_ahead, run_tasks, stream_groups
from saol_es.replay.verify.block_checks import check_block, check_pruned
from saol_es.replay.verify.due import check_due
from saol_es.replay.verify.outcomes import NO_SUMMARIES, check_outcomes, summaries_of, unmatched
from saol_es.replay.verify.texts import UsedTexts
from saol_es.storage.block import Header
from saol_es.storage.sealed import TIMEZONE, unpack_cache
from saol_es.storage.store import Table

# Events of the block with that header, and the hash of the state in the snapshot that follows them, if any.
_Piece = tuple[Header, Events, bytes | None]


@define
class Stretch:
    """The events of a stream after `after` and through `through`, and what checking them has found."""

    stream: str
    tip: Tip
    after: int
    through: int
    snapshots: int = 0
    due_in_other_zones: int = 0
    # That of the stream's state, if the stretch is its last.
    digest: bytes = b""
    warnings: list[str] = field(factory=list)
    # The summaries of decisions and outcomes whose other halves may lie in another stretch.
    unmatched: Ints = NO_SUMMARIES

    def opened_in(self, log: History) -> StreamHistory:
        """The stream, for one thread to read. Its warnings are kept with the findings."""
        stream = log.stream_at(self.stream, self.tip)
        stream.blocks.warn = self.warnings.append
        return stream


def replay_all(
    history: History, executor: Executor | None, on_progress: Callable[[float], None] | None
) -> list[Stretch]:
    """Every stretch of the log in order, once all have passed."""
    tips, secret, checked, passed = history.tips(), secrets.token_bytes(16), list[Stretch](), 0
    events = sum(tip.events for tip in tips.values()) - sum(tip.events for tip in history.pruned.values())
    for name in history.pruned.keys() - tips.keys():
        raise history.stream_at(name).blocks.fault("every block is missing")
    for stretches in run_tasks(history, partial(_check_each, secret), _tasks(history), executor):
        checked += stretches
        passed += sum(one.through - one.after for one in stretches)
        if on_progress:
            on_progress(passed / max(1, events))
    for _, [*stretches] in groupby(checked, lambda one: one.stream):
        if len(summaries := np.concatenate([one.unmatched for one in stretches])):
            check_outcomes(secret, stretches[0].opened_in(history), summaries)
    return checked


def _events_per_task(tip: Tip) -> int:
    """Wide records make short blocks, and then fewer events are worth a task."""
    return max(1, EVENTS_PER_TASK * tip.events // (tip.position + 1))


def _tasks(history: History) -> Iterator[list[Stretch]]:
    for group in stream_groups(history.tips()):
        stretches: list[Stretch] = []
        for name, tip in group.items():
            after, step = history.cut_of(name).events, _events_per_task(tip)
            first, last = after + step, tip.events - 1
            for end, envelope in (
                history.store.envelopes(name, first, last, Table.SNAPSHOTS) if first <= last else ()
            ):
                # The further parts of a large snapshot have no envelope.
                if envelope and end // step > after // step:
                    yield [*stretches, Stretch(name, tip, after, end)]
                    stretches, after = [], end
            stretches.append(Stretch(name, tip, after, tip.events))
        yield stretches


def _check_each(secret: bytes, log: History, tasks: list[Stretch]) -> list[Stretch]:
    # Freeing one large buffer makes glibc keep smaller ones for reuse, which saves page faults.
    np.empty(16 << 20, np.uint8)
    # A cluster may run a task twice, and must then start from the same blank findings.
    stretches = [Stretch(one.stream, one.tip, one.after, one.through) for one in tasks]
    for stretch in stretches:
        if stretch.after < stretch.tip.events:
            _replay(secret, log, stretch)
        else:
            check_pruned(stretch.opened_in(log).blocks)
            stretch.digest = stretch.tip.state
    return stretches


def _replay(secret: bytes, log: History, stretch: Stretch) -> None:
    history, tip = stretch.opened_in(log), stretch.tip
    if history.name in log.erased:
        raise history.blocks.fault("it is marked as erased, but holds events")
    cursor = Cursor(history)
    cursor.seek(stretch.after)
    pieces = _pieces(secret, history, stretch)
    # A large state has few snapshots to start from, so another core can only do the work around the kernel.
    if stretch.through - stretch.after > 2 * _events_per_task(tip):
        pieces = read_ahead(_pieces(secret, stretch.opened_in(log), stretch))
    with closing(pieces):
        for header, events, snapshot in pieces:
            cursor.take(header, events)
            if snapshot is not None or cursor.events == tip.events:
                stretch.digest = cursor.state.digest()
            if snapshot == stretch.digest:
                stretch.snapshots += 1
            elif snapshot is not None and newest_snapshot(history, cursor.events - 1, cursor.events):
                raise history.blocks.fault(
                    f"the snapshot after event {cursor.events} (round {cursor.state.rounds}) passes its "
                    "checksum, but is not the state that a replay gives"
                )
    if stretch.through == tip.events:
        if tip.state not in (b"", stretch.digest):
            raise history.blocks.fault("the stored state hash is not the one that a replay gives")
        if (sums := packed_net_sums(history)) is not None and sums != cursor.state.net_sums():
            raise history.blocks.fault(
                "the sums behind the regret bound pass their checksum, but are not those that a replay gives"
            )
        _require_no_later_snapshot(history.blocks)


def _pieces(secret: bytes, stream: StreamHistory, stretch: Stretch) -> Generator[_Piece, None, None]:
    """Read the stretch, and check all that needs no state.

    A block is checked after it is given out, so that the replay's own faults are reported first.
    """
    log, summaries, texts = stream.blocks.log, [NO_SUMMARIES], UsedTexts()
    for block, start, stop in stream.parts(stretch.after, stretch.through):
        header, before = block.header, block.header.events_before
        for row in snapshot_rows(stream.blocks, before + start, before + stop):
            end, payload = row[0] - before, memoryview(unpack_cache(Table.SNAPSHOTS, stream.name, row) or b"")
            state = payload[32:] if payload[:32] == block.head_after(end) else b""
            yield header, block.events.slice(start, end), hashlib.sha256(state).digest()
            start = end
        if start < stop:
            yield header, block.events.slice(start, stop), None
        if before + stop == min(block.tip.events, stream.size):
            events, settings = block.events.slice(0, stop), log.eras[header.era].settings
            check_block(stream.blocks, header.number)
            stretch.due_in_other_zones += check_due(settings, log.note(TIMEZONE), header, events.records)
            texts.add(settings.layout, events)
            summaries.append(summaries_of(secret, stream, events, header.era))
    texts.require_named(stream.name, stream.texts if texts else {})
    stretch.unmatched = unmatched(np.concatenate(summaries))


def _require_no_later_snapshot(blocks: Blocks) -> None:
    name, tip = blocks.name, blocks.tip
    for row in islice(snapshot_rows(blocks, tip.events), 1):
        newest = blocks.log.read_tips([name]).get(name, tip)  # A writer may have gone on meanwhile.
        if row[0] > newest.events and unpack_cache(Table.SNAPSHOTS, name, row):
            raise blocks.fault(
                f"the log ends at event {tip.events} (round {tip.rounds}), but holds a snapshot after event "
                f"{row[0]}: its end was cut off"
            )
