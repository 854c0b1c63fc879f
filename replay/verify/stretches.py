"""The replay that `verify` runs.

Each stretch between two snapshots is checked alone, on any worker. It ends by confirming the snapshot from
which the next one starts.
"""

import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np
from attrs import define, field

from saol_es.history import History, Tip, stream_prefix
from saol_es.history.cursor import Cursor
from saol_es.history.net_sums import packed_net_sums
from saol_es.history.snapshots import snapshot_rows, unpack_snapshot
from saol_es.model.errors import DamagedLogError
from saol_es.model.events import Ints
from saol_es.replay.parallel import EVENTS_PER_TASK, run_tasks, stream_groups
from saol_es.replay.verify.block_checks import check_block, check_pruned
from saol_es.replay.verify.due import DueCheck
from saol_es.replay.verify.outcomes import NO_SUMMARIES, check_outcomes, summaries_of, unmatched
from saol_es.replay.verify.texts import UsedTexts
from saol_es.storage.sealed import TIMEZONE, read_note, unpack_cache
from saol_es.storage.store import Row, Table


class _Stretch(NamedTuple):
    stream: str
    tip: Tip
    after: int
    through: int


@define
class Findings:
    events: int = 0
    snapshots: int = 0
    due_in_other_zones: int = 0
    state_digests: dict[str, bytes] = field(factory=dict)
    warnings: list[str] = field(factory=list)
    # By stream: the summaries of decisions and outcomes whose other halves may lie in another stretch.
    unmatched: dict[str, list[Ints]] = field(factory=dict)
    texts: dict[str, UsedTexts] = field(factory=dict)


def replay_all(
    history: History, executor: Executor | None, on_progress: Callable[[float], None] | None
) -> Findings:
    tips, whole, secret = history.tips(), Findings(), secrets.token_bytes(16)
    events = sum(tip.events for tip in tips.values()) - sum(tip.events for tip in history.pruned.values())
    for name in history.pruned.keys() - tips.keys():
        raise DamagedLogError(f"{stream_prefix(name)}every block is missing. Restore the log from a backup.")
    for part in run_tasks(history, partial(_check, secret), _tasks(history), executor):
        whole.events += part.events
        whole.snapshots += part.snapshots
        whole.due_in_other_zones += part.due_in_other_zones
        whole.state_digests |= part.state_digests
        whole.warnings += part.warnings
        for name, summaries in part.unmatched.items():
            whole.unmatched.setdefault(name, []).extend(summaries)
        for name, used in part.texts.items():
            for feature, keys in used.keys.items():
                whole.texts.setdefault(name, UsedTexts()).keys[feature] |= keys
        if on_progress:
            on_progress(whole.events / max(1, events))
    for name, summaries in whole.unmatched.items():
        stream = history.stream_at(name, tips[name])
        stream.blocks.warn = whole.warnings.append
        check_outcomes(secret, stream, np.concatenate(summaries))
    for name, used in whole.texts.items():
        used.require_named(name, history.names(name))
    return whole


def _tasks(history: History) -> Iterator[list[_Stretch]]:
    for group in stream_groups(history.tips()):
        stretches: list[_Stretch] = []
        for name, tip in group.items():
            # Wide records make short blocks, and then fewer events are worth a task.
            step = max(1, EVENTS_PER_TASK * tip.events // (tip.position + 1))
            after = history.pruned.get(name, Tip()).events
            while tip.events - after > step:
                found = history.store.read(Table.SNAPSHOTS, name, after + step, tip.events - 1, limit=1)
                if not (found and after < found[0][0] < tip.events):
                    break
                yield [*stretches, _Stretch(name, tip, after, found[0][0])]
                stretches, after = [], found[0][0]
            stretches.append(_Stretch(name, tip, after, tip.events))
        yield stretches


def _check(secret: bytes, log: History, stretches: list[_Stretch]) -> Findings:
    # Freeing one large buffer makes glibc keep smaller ones for reuse, which saves page faults.
    np.empty(16 << 20, np.uint8)
    findings, due = Findings(), DueCheck(read_note(log.store, TIMEZONE))
    for name, tip, after, through in stretches:
        history, summaries = log.stream_at(name, tip), [NO_SUMMARIES]
        history.blocks.warn = findings.warnings.append
        if after == tip.events:  # No event is left to replay.
            check_pruned(history.blocks)
            findings.state_digests[name] = tip.state
            continue
        if name in log.erased:
            raise DamagedLogError(f"{stream_prefix(name)}it is marked as erased, but holds events.")
        cursor, used = Cursor(history), findings.texts.setdefault(name, UsedTexts())
        cursor.seek(after)
        for row in snapshot_rows(history, after):
            if row[0] > through:
                _require_within_log(log, name, row, tip)
                break
            summaries += _advance(secret, cursor, row[0], due, used)
            findings.snapshots += _check_snapshot(cursor, row)
        summaries += _advance(secret, cursor, through, due, used)
        findings.events += through - after
        if any(map(len, summaries)):
            findings.unmatched[name] = [unmatched(np.concatenate(summaries))]
        if through == tip.events:
            findings.state_digests[name] = cursor.state.digest()
            if tip.state not in (b"", findings.state_digests[name]):
                raise DamagedLogError(
                    f"{stream_prefix(name)}the stored state hash is not the one that a replay gives."
                )
            if (sums := packed_net_sums(history)) is not None and sums != cursor.state.net_sums():
                raise DamagedLogError(
                    f"{stream_prefix(name)}the sums behind the regret bound pass their checksum, but are not "
                    "those that a replay gives."
                )
    findings.due_in_other_zones = due.finish()
    return findings


def _advance(secret: bytes, cursor: Cursor, through: int, due: DueCheck, used: UsedTexts) -> Iterator[Ints]:
    history = cursor.history
    for block, start, stop in history.parts(cursor.events, through):
        events = block.events.slice(start, stop)
        cursor.take(block.header, events)
        if cursor.events == min(block.tip.events, history.size):
            check_block(history.blocks, block.header.number)
        due.add(cursor.era.settings, history.name, events.records)
        used.add(cursor.era.settings.layout, events)
        yield summaries_of(secret, history, events, block.header.era)


def _check_snapshot(cursor: Cursor, row: Row) -> bool:
    history = cursor.history
    expected = history.head_after(row[0]) + cursor.state.to_bytes()
    if unpack_cache(Table.SNAPSHOTS, history.name, row) == expected:
        return True
    if unpack_snapshot(history, row) is not None:
        raise DamagedLogError(
            f"{stream_prefix(history.name)}the snapshot after event {row[0]} (round {cursor.state.rounds}) "
            "passes its checksum, but is not the state that a replay gives."
        )
    history.blocks.report(f"the snapshot after event {row[0]} is damaged")
    return False


def _require_within_log(log: History, name: str, snapshot: Row, tip: Tip) -> None:
    events = snapshot[0]
    if events <= tip.events or unpack_cache(Table.SNAPSHOTS, name, snapshot) is None:
        return
    # A writer may have gone on since the tip was read.
    if events > log.read_tips([name]).get(name, tip).events:
        raise DamagedLogError(
            f"{stream_prefix(name)}the log ends at event {tip.events} (round {tip.rounds}), but holds a "
            f"snapshot after event {events}: its end was cut off. Restore it from a backup."
        )
