"""A recorded stream as another rule is offered it: the same events, in the same order."""

from collections.abc import Iterable, Iterator
from datetime import UTC, tzinfo
from typing import Any, Self

import numpy as np
from attrs import evolve, frozen

from saol_es.history import History, Span, StreamHistory, Tip
from saol_es.history.alignment import under
from saol_es.history.warm_start import make_foreign
from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    DECIDED,
    FOREIGN,
    KIND,
    OBSERVED,
    OUTCOME,
    PAIRED,
    WHOLE_ROUND,
    Events,
    relaid,
)
from saol_es.model.names import FEATURE_MARK, is_feature
from saol_es.model.problems import issued_decisions
from saol_es.model.problems.base import at_places
from saol_es.model.scores import score
from saol_es.model.settings import Settings
from saol_es.replay.off_policy import Estimator
from saol_es.replay.ranges import events_through
from saol_es.replay.scoring import require_scorable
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
    # What a reader of the result should know of the run.
    notes: tuple[str, ...] = ()

    def noting(self, *notes: str, **changes: Any) -> Self:
        return evolve(self, notes=(*notes, *self.notes), **changes)

    def offered(self, stream: StreamHistory, events: Events) -> Events:
        """A copy in this run's layout, for the rule to decide afresh."""
        settings, problem = self.settings, self.settings.problem_type
        records = np.array(relaid(events.records, stream.settings.layout, settings.layout))
        if self.keeps_issued and problem.has_propensities:
            make_foreign(settings.layout, records)
        elif self.keeps_issued:
            records[:, FOREIGN] = issued_decisions(records)
        kept = tuple(name for name in events.columns if name not in self.left_out)
        for field in problem.column_fields if self.left_out else ():
            places = np.array([kept.index(name) if name in kept else ABSENT for name in events.columns])
            records[:, field] = at_places(
                np.broadcast_to(places, (len(records), len(places))), records[:, field]
            )
        events = under(settings.layout, evolve(events, records=records), kept)
        if problem.is_choice and not all(map(is_feature, self.left_out)):
            _mend_choices(settings, events)
        return events

    def events(self, stream: StreamHistory) -> Iterator[Events]:
        """Each batch as it is offered, from the first event to the end of the span."""
        for recorded in stream.events(0, events_through(stream, self.span)):
            offered = self.offered(stream, recorded)
            require_scorable(self.settings, stream.name, offered)
            is_void = (offered.records[:, KIND] == CORRECTED) & np.isnan(offered.records[:, OUTCOME])
            is_void &= np.isnan(self.settings.layout.feedback(offered.records)).all(axis=1)
            yield offered.take(np.flatnonzero(~is_void)) if self.left_out and is_void.any() else offered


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


def loss_range(variant: Variant, history: History, tips: dict[str, Tip]) -> tuple[float, float]:
    """The least and the greatest loss of the experts, or where there are none, of the recorded decisions."""
    settings, low, high = variant.settings, 0.0, 0.0
    for events in (events for name, tip in tips.items() for events in history.stream_at(name, tip).events()):
        scores = score(settings, relaid(events.records, history.settings.layout, settings.layout))
        kept = [name not in variant.left_out for name in events.columns]
        losses = scores.experts[kept] if len(scores.experts) else scores.own
        low, high = np.fmin.reduce(losses, None, initial=low), np.fmax.reduce(losses, None, initial=high)
    return float(low), float(high)


def lacks_losses(events: Events) -> bool:
    """Whether any outcome of a bandit leaves the loss of an arm unknown."""
    records = events.records[events.records[:, KIND] != DECIDED]
    is_unknown = np.isnan(PAIRED.feedback(records)) & ~np.isnan(PAIRED.context(records))
    return bool(is_unknown.any() or (np.isnan(records[:, FOREIGN]) & ~np.isnan(records[:, OUTCOME])).any())
