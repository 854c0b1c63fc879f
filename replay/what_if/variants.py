"""A recorded stream as another rule is offered it: the same events, in the same order."""

from collections.abc import Iterable, Iterator
from datetime import UTC, tzinfo
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
from attrs import evolve, frozen

from saol_es.history import History, Span, StreamHistory, Tip, stream_prefix
from saol_es.history.alignment import under
from saol_es.model.errors import InputError
from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    DECIDED,
    DECISION,
    FOREIGN,
    KIND,
    OBSERVED,
    OUTCOME,
    PROPENSITY,
    ROUND,
    WHOLE_ROUND,
    Events,
    Floats,
    relaid,
)
from saol_es.model.names import FEATURE_MARK, is_feature
from saol_es.model.problems import issued_decisions
from saol_es.model.scores import score
from saol_es.model.settings import Settings
from saol_es.replay.export.round_tables import at_places
from saol_es.replay.off_policy import Estimator
from saol_es.replay.what_if.policies import Policy


@frozen(kw_only=True)
class Variant:
    settings: Settings
    span: Span
    left_out: frozenset[str] = frozenset()
    # Whether the issued decisions stay in the events, as foreign ones that the rule shadows.
    keeps_issued: bool = False
    # In a bandit log: the policy that decides in the rule's place; and what estimates the losses of the
    # arms that were not played.
    policy: Policy | None = None
    estimator: Estimator | None = None
    # Whether each round is decided under the settings that it had, and must come out as it was recorded.
    is_as_recorded: bool = False
    # The log's zone, whose calendar the timing may follow.
    zone: tzinfo = UTC

    def offered(self, stream: StreamHistory, events: Events) -> Events:
        """A copy in this run's layout, for the rule to decide afresh."""
        settings, problem = self.settings, self.settings.problem_type
        records = np.array(relaid(events.records, stream.settings.layout, settings.layout))
        if self.keeps_issued:
            if problem.has_propensities:
                records[:, PROPENSITY] = _propensities(settings, records)
            records[:, FOREIGN] = issued_decisions(records)
        is_kept = np.array([name not in self.left_out for name in events.columns], bool)
        places = np.where(is_kept, is_kept.cumsum() - 1, ABSENT)
        for field in problem.column_fields if self.left_out else ():
            records[:, field] = at_places(
                np.broadcast_to(places, (len(records), len(places))), records[:, field]
            )
        events = under(
            settings.layout, evolve(events, records=records), tuple(compress(events.columns, is_kept))
        )
        if problem.is_choice and not all(map(is_feature, self.left_out)):
            _mend_choices(settings, events)
        return events

    def events(self, stream: StreamHistory) -> Iterator[Events]:
        """Each batch as it is offered, from the first event to the end of the span."""
        settings = self.settings
        for recorded in stream.events(0, events_through(stream, self.span)):
            offered = self.offered(stream, recorded)
            with np.errstate(all="ignore"):
                bad = min(
                    settings.problem_type.bad_values(settings, offered), key=itemgetter(0), default=None
                )
            if bad:
                column = f', column "{bad.column}"' if isinstance(bad.column, str) else ""
                place = f"{stream_prefix(stream.name)}round {offered.records[bad.row, ROUND]:.0f}{column}"
                raise InputError("it does not fit those settings: ", *bad.cause, place=place)
            is_void = (offered.records[:, KIND] == CORRECTED) & np.isnan(offered.records[:, OUTCOME])
            is_void &= np.isnan(settings.layout.feedback(offered.records)).all(axis=1)
            yield offered.take(np.flatnonzero(~is_void)) if self.left_out and is_void.any() else offered

    def roles(self, roles: dict[str, Any] | None) -> dict[str, Any] | None:
        """How a saved log reads later files: as the first log did, less what is left out."""
        if not (roles and self.left_out):
            return roles
        kept = roles.get("columns") and [name for name in roles["columns"] if name not in self.left_out]
        return roles | {"columns": kept, "ignore": sorted(self.left_out.union(roles.get("ignore", ())))}


def _mend_choices(settings: Settings, events: Events) -> None:
    """A round whose experts were all left out becomes one with no losses yet, as a writer would have it."""
    records, are_choices = events.records, np.array([not is_feature(name) for name in events.columns], bool)
    is_empty = np.isnan(settings.layout.feedback(records)[:, are_choices]).all(axis=1)
    records[is_empty & (records[:, KIND] == WHOLE_ROUND), KIND] = DECIDED
    records[is_empty & (records[:, KIND] == OBSERVED), KIND] = CORRECTED  # which `events` then drops
    context = settings.layout.context(records)
    context[(records[:, KIND] == DECIDED) & np.isnan(context).all(axis=1)] = np.where(
        are_choices, 1.0, ABSENT
    )


def plain_names(columns: Iterable[str]) -> tuple[str, ...]:
    """The columns as the user names them, in order."""
    return tuple(sorted(column.removeprefix(FEATURE_MARK) for column in columns))


def events_through(stream: StreamHistory, span: Span) -> int:
    """How many events came before the first decision past the span."""
    if span.last >= stream.round_count and not span.is_timed:
        return stream.size
    extent = stream.extent(evolve(span, first=1, earliest=-np.inf))
    last = int(extent.last) if extent else 0
    return stream.event_opening(last + 1) - 1 if last < stream.round_count else stream.size


def _propensities(settings: Settings, records: Floats) -> Floats:
    """The probability with which each issued arm was played."""
    own = at_places(settings.layout.context(records), records[:, DECISION])
    return np.where(np.isnan(records[:, FOREIGN]), own, records[:, PROPENSITY])


def loss_range(history: History, task: tuple[Variant, dict[str, Tip]]) -> tuple[float, float]:
    """The least and the greatest loss of the experts, or where there are none, of the recorded decisions."""
    variant, tips = task
    settings, low, high = variant.settings, 0.0, 0.0
    for events in _all_events(history, tips):
        scores = score(settings, relaid(events.records, history.settings.layout, settings.layout))
        kept = [name not in variant.left_out for name in events.columns]
        losses = scores.experts[kept] if settings.problem_type.has_experts else scores.own
        low, high = np.fmin.reduce(losses, None, initial=low), np.fmax.reduce(losses, None, initial=high)
    return float(low), float(high)


def lacks_losses(history: History, tips: dict[str, Tip]) -> bool:
    """Whether any outcome of a bandit leaves the loss of an arm unknown."""
    layout = history.settings.layout
    for events in _all_events(history, tips):
        records = events.records[events.records[:, KIND] != DECIDED]
        is_unknown = np.isnan(layout.feedback(records)) & ~np.isnan(layout.context(records))
        if is_unknown.any() or (np.isnan(records[:, FOREIGN]) & ~np.isnan(records[:, OUTCOME])).any():
            return True
    return False


def _all_events(history: History, tips: dict[str, Tip]) -> Iterator[Events]:
    return (events for name, tip in tips.items() for events in history.stream_at(name, tip).events())
