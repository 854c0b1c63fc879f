"""Checking a whole log: its hashes, then a full replay against every decision, snapshot and audit sum."""

import re
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import nullcontext
from datetime import datetime
from typing import Any

from attrs import frozen

from saol_es.display import Displayed, Table, View, fields_of
from saol_es.display.table import text_of
from saol_es.history import History, Log, reading
from saol_es.model.errors import DamagedCacheWarning, InputError
from saol_es.model.options import Option, Phrase
from saol_es.model.times import to_datetime
from saol_es.replay.checkpoint import Checkpoint, read_checkpoint, require_extends
from saol_es.replay.verify.archives import check_archive
from saol_es.replay.verify.growth import growth
from saol_es.replay.verify.heads import log_with_head
from saol_es.replay.verify.stretches import replay_all
from saol_es.storage import Location
from saol_es.storage.sealed import checked_notes

_WARNINGS: dict[str, str | Phrase] = {
    "backdated": "Backdated rounds were added with a time earlier than their stream had already reached.",
    "predated": "Predated rounds claim a commit from before the checkpoint, which does not hold it.",
    "corrected": "Corrected rounds have another outcome now. `saol audit --no-corrections` scores the first.",
    "pruned_events": ("Pruned events were not checked. Pass ", Option("archive"), " to check them."),
    "unarchived_events": "The archive lacks late outcomes or corrections of pruned rounds, so its audits "
    "miss them. Run the same `saol prune` again.",
    "due_in_other_zones": "Some outcomes were learned by the days of another zone than the log's. Unless its "
    "zone was changed, decisions learned from them sooner or later than the settings say.",
}


@frozen(kw_only=True)
class Verification(Displayed):
    """What was checked. A log that fails a check raises DamagedLogError instead.

    Attributes:
        pruned_events: Those of the `events` that are gone, and so unchecked, unless `archive` is given.
        unarchived_events: Late outcomes and corrections of pruned rounds that `archive` lacks, so that its
            audits miss them. Running the same prune again adds them.
        due_in_other_zones: Outcomes that were learned at the end of a day or week in another zone than the
            log's. Its zone was changed since, or else decisions learned sooner than the settings say.
        warnings: Caches that were damaged or missing, which costs only time.
        head_committed, since: When the log had the head that was given, and when the checkpoint was made.
        added: The rounds decided since the checkpoint, or else since that head.
        backdated: Those of them with a time earlier than their stream had already reached.
        corrected, settled: The rounds that got another outcome, and the earlier ones that got their first.
        predated: The rounds with a new event that claims a commit from before the checkpoint.
        growth: A row for each run of such rounds, with its stream and its times.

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
    warnings: tuple[str, ...]

    head_committed: datetime | None = None
    since: datetime | None = None
    added: int | None = None
    backdated: int | None = None
    corrected: int | None = None
    settled: int | None = None
    predated: int | None = None
    new_events: int | None = None
    new_streams: int | None = None
    changes_of_settings: int | None = None
    growth: Table | None = None

    def view(self) -> View:
        summary = ["ok: every hash holds, and a replay gives every recorded decision."]
        if self.head_committed:
            summary.append(f"The log had that head after its commit of {text_of(self.head_committed)}.")
        if self.since:
            summary.append(f"The log extends the checkpoint of {text_of(self.since)}, commit times included.")
        if self.new_events is not None:
            grown = f"It has grown by {self.new_events:,} events since."
            summary.append(grown if self.new_events else "It has gained no event since.")
        return View(
            "Verification",
            fields_of(self, "ok", "warnings", "head_committed", "since", "new_events"),
            {"Since then": self.growth},
            summary=summary,
            notes=[text for name, text in _WARNINGS.items() if getattr(self, name)],
            ranked=["Since then"],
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
        since: A checkpoint, or its file, that the log must extend, commit times included.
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
    pinned = None if since is None else read_checkpoint(since)
    with reading(log) as history, nullcontext() if archive is None else reading(archive) as older:
        tips = history.tips()
        checked_notes(history.store)
        whole = replay_all(history, executor, on_progress)
        unarchived, in_other_zones = 0, whole.due_in_other_zones
        if older:
            in_other_zones += verify(older, executor=executor).due_in_other_zones or 0
            unarchived = check_archive(older, history)
        past = _compared(history, older, head, pinned)
        for message in (messages := tuple(dict.fromkeys(whole.warnings))):
            warnings.warn(message, DamagedCacheWarning, stacklevel=2)
        return Verification(
            rounds=sum(tip.rounds for tip in tips.values()),
            events=sum(tip.events for tip in tips.values()),
            pruned_events=sum(tip.events for tip in (older or history).pruned.values()) or None,
            unarchived_events=unarchived or None,
            due_in_other_zones=in_other_zones or None,
            streams=len(tips),
            snapshots=whole.snapshots,
            head=history.head(),
            state=history.era.combined(whole.state_digests),
            warnings=messages,
            **past,
        )


def _compared(
    history: History, archive: History | None, head: str | None, pinned: Checkpoint | None
) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if head is not None:
        then = log_with_head(history, archive, head)
        facts["head_committed"] = to_datetime(then.committed) if then.committed else None
        if pinned is None:
            facts |= growth(history, archive, then.events) | {"predated": None}
            facts["changes_of_settings"] = history.era.number - then.era
    if pinned is not None:
        require_extends(history, pinned, archive=archive)
        facts |= growth(
            history, archive, {name: mark.events for name, mark in pinned.streams.items()}, pinned.made
        )
        facts["since"] = to_datetime(pinned.made)
        facts["changes_of_settings"] = history.era.number - len(pinned.changes)
    return facts
