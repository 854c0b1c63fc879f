"""What a log holds, from the ends of its streams alone."""

from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo
from functools import reduce
from itertools import pairwise
from math import inf
from operator import or_
from typing import Any

from attrs import frozen

from saol_es.display import Displayed, Table, View, fields_of
from saol_es.display.view import listed
from saol_es.history import History, Log, Tip, reading
from saol_es.history.eras import differences
from saol_es.model.events import ISSUED, KNOWN
from saol_es.model.settings import Settings
from saol_es.model.times import to_datetime, to_local
from saol_es.model.timing import describe
from saol_es.model.zones import parse_zone
from saol_es.storage.sealed import REJECTED

_ALWAYS_SHOWN = ("problem", "loss", "meta", "learner", "seed", "revision", "format")
_SHOWN_IF_ANY = ("expired", "untaught", "corrected_late", "late_outcomes", "erased_streams", "pruned_rounds")


@frozen(kw_only=True)
class PastChange:
    """When the settings were changed, and each option that was, with its old and its new value."""

    time: datetime
    changed: dict[str, tuple[Any, Any]]


@frozen(kw_only=True)
class Status(Displayed):
    """What `status` found. Counts include what was pruned, and times are in the log's zone.

    Attributes:
        rounds, events, streams, corrections: How many the log has.
        pending: Rounds that await their outcomes.
        head, state: The hashes of the history, and of all that has been learned.
        undecided: Rounds for which there was nothing to decide from.
        expired: Rounds that the rule stopped waiting for, as too many others were pending.
        untaught: Outcomes that the rule set aside as wild, and so taught it nothing.
        corrected_late: Corrections that came after their outcome was learned. A change with `relearn` takes
            them in. These three are counted in format 3 only.
        parked, rejected: Outcomes that await their decisions, and records that were set aside.
        late_outcomes: Outcomes that came apart from their decisions.
        mean_lag, longest_lag: How many rounds were decided while such an outcome was awaited. Events that
            were written in format 1 are not counted here, though an audit counts them.
        timing: When outcomes are learned from, in words.
        timezone: The log's zone, if it was given one.
        erased_streams: Those of the streams that were erased.
        pruned_rounds, pruned_through: How many rounds were pruned or erased, and the latest time among them.
        last_commit: When an event was last added.
        settings, changes: The settings in force, and each change that led to them.
        roles: The columns from which a source's outcomes, times and so on are taken.

    >>> with saol_es.open(":memory:", loss="absolute") as ledger:
    ...     saol_es.status(ledger).settings.loss
    'absolute'
    """

    rounds: int
    pending: int
    head: str
    state: str
    streams: int
    events: int
    corrections: int
    undecided: int
    expired: int
    untaught: int
    corrected_late: int
    parked: int
    rejected: int
    late_outcomes: int
    mean_lag: float | None
    longest_lag: int | None
    timing: str | None
    timezone: str | None
    erased_streams: int
    pruned_rounds: int
    pruned_through: datetime | None
    last_commit: datetime | None
    settings: Settings
    changes: tuple[PastChange, ...]
    roles: dict[str, Any]

    def view(self) -> View:
        usual = Settings().options()
        chosen = {
            name: value
            for name, value in self.settings.options().items()
            # The timing has a line of its own.
            if name in _ALWAYS_SHOWN or (value != usual[name] and name != "assumes_timing")
        }
        facts = fields_of(self, "changes") | {
            **{name: getattr(self, name) or None for name in _SHOWN_IF_ANY},
            "mean_lag": None if self.mean_lag is None else f"{self.mean_lag:,.1f} rounds",
            "longest_lag": None if self.longest_lag is None else f"{self.longest_lag:,} rounds",
            "settings": listed(chosen),
            "roles": listed(self.roles) or None,
        }
        if self.erased_streams:
            facts["pruned_or_erased_rounds"] = facts.pop("pruned_rounds")
        return View("Status", facts, {"changes of settings": changes_table(self.changes)})


def past_changes(history: History, clock: tzinfo) -> tuple[PastChange, ...]:
    return tuple(
        PastChange(
            time=to_datetime(new.committed).astimezone(clock), changed=differences(old.settings, new.settings)
        )
        for old, new in pairwise(history.eras)
    )


def changes_table(changes: Sequence[PastChange]) -> Table:
    return Table(
        {
            "time": [change.time for change in changes],
            "from": [listed({name: old for name, (old, _) in one.changed.items()}) for one in changes],
            "to": [listed({name: new for name, (_, new) in one.changed.items()}) for one in changes],
        }
    )


def status(log: Log) -> Status:
    """Count a log's rounds, and give its settings and hashes.

    Args:
        log: A path, a URL or an open ledger.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.decide_many([{"a": 1.0}, {"a": 2.0}], ids=["first", "second"])
    ...     ledger.observe("first", 1.5)
    ...     found = saol_es.status(ledger)
    >>> found.rounds, found.pending, found.mean_lag
    (2, 1, 1.0)
    """
    with reading(log) as history:
        tips, cuts, zone = history.tips().values(), history.pruned.values(), history.zone
        clock, lagged = parse_zone(zone), sum(tip.late_outcomes for tip in tips)
        return Status(
            rounds=sum(tip.rounds for tip in tips),
            pending=sum(tip.rounds - tip.settled for tip in tips),
            head=history.head(),
            state=history.state(),
            streams=len(tips),
            events=sum(tip.events for tip in tips),
            corrections=sum(tip.corrections for tip in tips),
            undecided=sum(tip.undecided for tip in tips),
            **history.counts()._asdict(),
            parked=history.parked_count(),
            rejected=history.store.count_notes(REJECTED),
            late_outcomes=sum(map(_late_outcomes, tips)),
            mean_lag=sum(tip.total_lag for tip in tips) / lagged if lagged else None,
            longest_lag=max(tip.longest_lag for tip in tips) if lagged else None,
            timing=_timing(history, tips) if tips else None,
            timezone=zone,
            erased_streams=len(history.erased),
            pruned_rounds=sum(tip.rounds for tip in cuts),
            pruned_through=to_local(max((tip.latest_time for tip in cuts), default=-inf), clock),
            last_commit=to_local(max((tip.committed for tip in tips), default=-inf), clock),
            settings=history.settings,
            changes=past_changes(history, clock),
            roles={role: name for role, name in history.roles.items() if role != "assumed"},
        )


def _late_outcomes(tip: Tip) -> int:
    return tip.events - tip.rounds - tip.corrections


def _timing(history: History, tips: Collection[Tip]) -> str:
    settings, used = history.settings, reduce(or_, (tip.used_fields for tip in tips), 0)
    is_live = not used >> ISSUED & 1 and all(tip.settled == _late_outcomes(tip) for tip in tips)
    if settings.assumes_timing and is_live:
        return "live: an outcome is learned when it arrives."
    return describe(
        settings,
        has_times=any(tip.latest_time > -inf for tip in tips),
        has_issued=bool(used >> ISSUED & 1),
        has_known=bool(used >> KNOWN & 1),
        zone=history.zone or "UTC",
        is_live=is_live and settings.problem != "forecast",
        assumed=history.assumed,
    )
