"""Checking a whole log: its hashes, then a full replay against every decision, snapshot and audit sum."""

import re
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import nullcontext
from datetime import datetime
from operator import ne
from typing import Any

from attrs import frozen

from saol_es.display import Displayed, Table, View, fields_of
from saol_es.history import History, Log, Tip, reading
from saol_es.model.errors import DamagedCacheWarning, InputError
from saol_es.model.options import Option, Phrase
from saol_es.model.times import to_datetime
from saol_es.replay.checkpoint import (
    Checkpoint,
    read_checkpoints,
    require_extends,
    without_pruned,
)
from saol_es.replay.ranges import zone_of
from saol_es.replay.status import PastChange, changes_table, past_changes
from saol_es.replay.verify.archives import check_archive
from saol_es.replay.verify.growth import growth
from saol_es.replay.verify.heads import log_with_head
from saol_es.replay.verify.omissions import omissions
from saol_es.replay.verify.stretches import replay_all
from saol_es.storage import Location
from saol_es.storage.sealed import checked_notes

_FINDINGS = {
    "ok": "ok: every hash holds, and a replay gives every recorded decision.",
    "head_committed": "The log had that head.",
    "since": "The log extends each checkpoint, commit times included, as far as it has kept the events.",
}
_WARNINGS: dict[str, str | Phrase] = {
    "backdated": "Backdated rounds were added with a time earlier than their stream had already reached.",
    "predated": "Predated rounds claim a commit from before the checkpoint, which does not hold it.",
    "corrected": "Corrected rounds have another outcome now. `saol audit --no-corrections` scores the first.",
    "pruned_events": (
        "Pruned events were not checked, nor searched for gaps. Pass ",
        Option("archive"),
        " to check them.",
    ),
    "unarchived_events": "The archive lacks late outcomes or corrections of pruned rounds, so its audits "
    "miss them. Run the same `saol prune` again.",
    "due_in_other_zones": "Some events went by the days of another zone than the log's. Unless that zone or "
    "its rules were changed, decisions learned from outcomes sooner or later than the settings say.",
    "unchecked_checkpoints": (
        "Some checkpoints end in pruned events. Pass ",
        Option("archive"),
        " to check them whole.",
    ),
    "erased_elsewhere": "Some streams had been erased from the log that a checkpoint was made of, so it "
    "vouches for their events but not for their commit times.",
    "erased": "Nothing can be checked of an erased stream but its head and its length.",
    "gaps": "Gaps are times that are missing from regular ones. Rounds may have been left out there.",
    "long_pending": "Long pending rounds are in no score. Their outcomes may have been withheld.",
    "changes": "An audit scores every round by the newest loss, whichever it was decided under.",
}


@frozen(kw_only=True)
class Verification(Displayed):
    """What was checked. A log that fails a check raises DamagedLogError instead.

    Attributes:
        pruned_events: Those of the `events` that are gone, and so unchecked, unless `archive` is given.
        unarchived_events: Late outcomes and corrections of pruned rounds that `archive` lacks, so that its
            audits miss them. Running the same prune again adds them.
        due_in_other_zones: Events that went by another zone than the log's. That zone or its rules
            were changed since, or else decisions learned sooner than the settings say.
        timezone, timezone_is_pinned: The log's zone, and whether the head covers it, as it does in format 3.
        changes: Each change of settings, with the old and the new values.
        erased: A row for each erased stream, with when that was and its counts.
        warnings: Caches that were damaged or missing, which costs only time.
        head_committed, since: When the log had the given head, and when the oldest checkpoint was made.
        checkpoints, until: How many there are, and when the newest was made.
        unchecked_checkpoints: Those that end in pruned events of some stream, and were checked in the others.
        erased_elsewhere: Streams that this log holds, and a checkpoint has as erased, with no commit times.
        added: The rounds decided since the oldest checkpoint, or else since that head.
        backdated: Those of them with a time earlier than their stream had already reached.
        corrected, settled: The rounds that got another outcome, and the earlier ones that got their first.
        predated: The rounds with a new event that claims a commit from before a checkpoint that lacks it.
        growth: A row for each run of such rounds, with its stream and its times.
        gaps, missing_times: The 1,000 widest gaps in regular times or issue times of a stream or series, and
            how many times all the gaps lack. Given a head or `since`, these and the next cover the log.
        long_pending, long_pending_rounds: The first 1,000 rounds with overdue outcomes, and their number.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.decide({"a": 1.0}, time="2024-04-01")
    ...     pinned = saol_es.checkpoint(ledger)
    ...     _ = ledger.decide({"a": 2.0}, time="2024-04-02")
    ...     checked = saol_es.verify(ledger, since=pinned)
    >>> checked.added, checked.backdated, checked.growth["first"]
    (1, 0, (2,))
    """

    ok: bool = True
    rounds: int
    events: int
    pruned_events: int | None = None
    unarchived_events: int | None = None
    due_in_other_zones: int | None = None
    streams: int
    snapshots: int
    head: str
    state: str
    timezone: str
    timezone_is_pinned: bool
    changes: tuple[PastChange, ...]
    erased: Table
    warnings: tuple[str, ...]

    head_committed: datetime | None = None
    since: datetime | None = None
    until: datetime | None = None
    checkpoints: int | None = None
    unchecked_checkpoints: int | None = None
    erased_elsewhere: int | None = None
    added: int | None = None
    backdated: int | None = None
    corrected: int | None = None
    settled: int | None = None
    predated: int | None = None
    new_events: int | None = None
    new_streams: int | None = None
    changes_of_settings: int | None = None
    growth: Table | None = None
    gaps: Table | None = None
    missing_times: int | None = None
    long_pending: Table | None = None
    long_pending_rounds: int | None = None

    def view(self) -> View:
        told = "ok", "warnings", "changes", "timezone_is_pinned"
        zone = self.timezone if self.timezone_is_pinned else f"{self.timezone} (outside the chain)"
        found = {
            "Erased": self.erased,
            "Gaps": self.gaps,
            "Long pending": self.long_pending,
            "Since then": self.growth,
        }
        return View(
            "Verification",
            fields_of(self, *told) | {"timezone": zone},
            {"Changes of settings": changes_table(self.changes)}
            | {title: table and table.without_blank_columns() for title, table in found.items()},
            summary=[text for name, text in _FINDINGS.items() if getattr(self, name)],
            notes=[text for name, text in _WARNINGS.items() if getattr(self, name)],
            ranked=list(found),
        )


def verify(
    log: Log,
    head: str | None = None,
    *,
    since: Location | Checkpoint | None = None,
    archive: Log | None = None,
    executor: Executor | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Verification:
    """Check every hash, and replay every decision. The log is only read.

    That alone cannot show a log that was cut short or rewritten whole. A `head` or a checkpoint can.

    Args:
        log: A path, a URL or an open ledger.
        head: One that the log must have had, now or after any earlier commit.
        since: A checkpoint, its file, or a folder of them, which the log must extend, commit times included.
        archive: Where the log's pruned events went. It is verified too, and must be the start of the log.
        executor: Where the work runs. By default it is on this machine's cores.
        on_progress: Called with the share that is done.

    >>> with saol_es.open("demand.saol") as ledger:
    ...     noted = saol_es.status(ledger).head
    ...     ledger.observe(ledger.decide({"gam": 61.2, "gbm": 63.0}), 62.4)
    >>> saol_es.verify("demand.saol", noted).new_events
    2
    """
    if head is not None and not re.fullmatch(r"[0-9a-f]{64}", head := head.strip().lower()):
        raise InputError(
            f"{head!r} is not a head: that is 64 hexadecimal digits, as `saol status` prints it."
        )
    pins = [] if since is None else read_checkpoints(since)
    with reading(log) as history, nullcontext() if archive is None else reading(archive) as older:
        tips = history.tips()
        checked_notes(history.store)
        stretches = replay_all(history, executor, on_progress)
        unarchived, in_other_zones = 0, sum(one.due_in_other_zones for one in stretches)
        if older:
            in_other_zones += verify(older, executor=executor).due_in_other_zones or 0
            unarchived = check_archive(older, history)
        past = {} if head is None else _since_head(history, older, head, is_listed=not pins)
        past |= _since_checkpoints(history, older, pins) if pins else {}
        messages = tuple(dict.fromkeys(text for one in stretches for text in one.warnings))
        for message in messages:
            warnings.warn(message, DamagedCacheWarning, stacklevel=2)
        return Verification(
            rounds=sum(tip.rounds for tip in tips.values()),
            events=sum(tip.events for tip in tips.values()),
            pruned_events=sum(
                tip.events for name, tip in (older or history).pruned.items() if name not in history.erased
            )
            or None,
            unarchived_events=unarchived or None,
            due_in_other_zones=in_other_zones or None,
            streams=len(tips),
            snapshots=sum(one.snapshots for one in stretches),
            head=history.head(),
            state=history.era.combined({one.stream: one.digest for one in stretches}),
            timezone=history.zone or "UTC",
            timezone_is_pinned=history.settings.format > 2,
            changes=past_changes(history, zone_of(history)),
            erased=_erased(history),
            warnings=messages,
            **past,
            **omissions(history, older) if past else {},
        )


def _erased(history: History) -> Table:
    ends = ((name, when, history.tips().get(name, Tip())) for name, when in sorted(history.erased.items()))
    rows = [(name, to_datetime(when), tip.rounds, tip.events) for name, when, tip in ends]
    return Table.from_rows(("stream", "erased", "rounds", "events"), rows)


def _since_head(history: History, archive: History | None, head: str, is_listed: bool) -> dict[str, Any]:
    era, lengths, committed = log_with_head(history, archive, head)
    gains = growth(history, archive, era, lengths) | {"predated": None} if is_listed else {}
    return gains | {"head_committed": to_datetime(committed) if committed else None}


def _since_checkpoints(history: History, archive: History | None, pins: list[Checkpoint]) -> dict[str, Any]:
    # The newest must be checked whole, or a log could be rewritten and then pruned past them all.
    checked = pins if archive else [*(without_pruned(history, pin) for pin in pins[:-1]), pins[-1]]
    require_extends(history, checked, archive=archive)
    lengths = {name: mark.events for name, mark in pins[0].streams.items()}
    untimed = {name for pin in pins for name, mark in pin.streams.items() if not mark.times}
    return growth(history, archive, len(pins[0].changes), lengths, pins) | {
        "since": to_datetime(pins[0].made),
        "until": to_datetime(pins[-1].made),
        "checkpoints": len(pins),
        "unchecked_checkpoints": sum(map(ne, checked, pins)) or None,
        "erased_elsewhere": len(untimed - history.erased.keys()) or None,
    }
