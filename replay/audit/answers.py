"""What an audit finds in one stream, in a form that adds up over several."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import reduce
from math import inf
from operator import or_
from typing import Any, Self

import numpy as np
from attrs import Factory, define, evolve

from saol_es.history import Span
from saol_es.history.span import NOTHING
from saol_es.model.events import Floats
from saol_es.model.sum_tables import Tables, in_group, joining
from saol_es.model.timing import first_moment
from saol_es.replay.audit import bandit, linear, points
from saol_es.replay.audit.bounds import Guarantee, guarantee
from saol_es.replay.audit.circumstances import eras_of
from saol_es.replay.audit.figures import furthest_ahead, has_points
from saol_es.replay.audit.findings import Comparator, Interval, Mix, Tracking
from saol_es.replay.audit.panel import panel_rounds
from saol_es.replay.audit.quantiles import sum_quantiles
from saol_es.replay.audit.question import Question
from saol_es.replay.audit.selection import Selection
from saol_es.replay.ranges import PERIODS, last_moment, period_of, times_of
from saol_es.replay.scoring import require_scorable
from saol_es.replay.scoring.groups import grouping

# In the problems without experts, what finds the rivals. It gives their sums, and says how it did so.
_FITS = {
    "regression": linear.best_predictor,
    "classification": linear.best_classifier,
    "convex": points.best_point,
    "bandit": bandit.estimated_arms,
}


@define
class Answer:
    # The scorer's sums: of all the rounds, and by series, horizon or period.
    whole: Tables
    parts: Tables
    extent: Span
    # The eras of the log's settings in which the rounds were decided.
    eras: set[int]
    # The rows of `QuantileAudit.worst` that compete, and each stream's `panel_rounds`.
    stretches: list[dict[str, Any]]
    panels: list[list[Floats]]
    # By the length asked for, the worst interval of each stream that has one.
    intervals: list[tuple[int | None, Interval]] = Factory(list)
    comparator: Comparator | None = None
    # Of one stream only: the bound, and by the audit's field, the "mix" and the "tracking".
    promise: Guarantee = Factory(Guarantee)
    rivals: dict[str, Mix | Tracking | None] = Factory(dict)

    @classmethod
    def joining(cls, answers: Sequence[Self]) -> Self:
        comparators = [one.comparator for one in answers if one.comparator]
        return cls(
            whole=joining(one.whole for one in answers),
            parts=joining(one.parts for one in answers),
            extent=reduce(or_, (one.extent for one in answers)),
            eras={era for one in answers for era in one.eras},
            stretches=[row for one in answers for row in one.stretches],
            intervals=[pair for one in answers for pair in one.intervals],
            panels=[rounds for one in answers for rounds in one.panels],
            comparator=min(comparators, key=lambda one: one.is_exact, default=None),
        )


def answer(question: Question, selection: Selection) -> Answer:
    """Of experts' point forecasts, a plain audit reads only the tree of sums and the blocks at the ends."""
    stream, settings, span, by = selection.stream, selection.settings, selection.span, question.by
    if question.scoring and not settings.problem_type.takes_any_number(settings):
        for batch in selection.batches():
            require_scorable(settings, stream.name, batch)
    keys = (
        grouping(by, settings.layout, question.zone, (one.records for one in stream.events())) if by else None
    )
    whole, parts, stretches = sum_quantiles(selection, keys, question.zone)
    whole |= _with_counts(question, selection)
    parts |= stream.sums(span, keys, by_time=by in PERIODS) if keys else {}
    panels = [panel_rounds(selection, by_quantiles=not has_points(whole))] if question.is_panel else []
    found = Answer(whole, parts, stream.extent(span) or NOTHING, eras_of(selection), stretches, panels)
    rounds = int(whole["totals"].total("scored"))
    if rounds and settings.problem in _FITS:
        rivals, found.comparator = _FITS[settings.problem](selection, rounds)
        whole |= rivals
        parts |= joining(_fitted_by_period(question, selection, parts)) if by in PERIODS else {}
    found.promise = guarantee(selection, whole, found.extent, question.may_replay)
    _search(question, selection, found)
    return found


def _with_counts(question: Question, selection: Selection) -> Tables:
    """The selection's sums, with the totals that no event tells: what was left out, or never issued."""
    stream, tables = selection.stream, selection.sums()
    totals, has_start = tables["totals"].columns, question.span.first > 1 or question.span.earliest > -inf
    totals["pruned"] = np.array([0.0 if has_start else stream.pruned.rounds])
    if question.witnesses is not None:
        totals["unwitnessed"] = stream.counts(question.span)["scored"] - tables["totals"]["scored"]
    if selection.first <= min(stream.replayed_rounds, selection.last):
        # A what-if copy has the events of live rounds, but nobody issued its decisions.
        copied = selection.between(1, stream.replayed_rounds).sums()["totals"]
        live = copied["scored"] - copied["backtested"] - copied["foreign"]
        totals["backtested"] = tables["totals"]["backtested"] + live
        totals["committed_late"] = tables["totals"]["committed_late"] - copied["committed_late"]
    return tables


def _fitted_by_period(question: Question, selection: Selection, parts: Tables) -> Iterator[Tables]:
    span, zone, totals = selection.span, question.zone, parts["totals"].take(parts["totals"]["scored"] > 0)
    for key, rounds in zip(totals.groups.tolist(), totals["scored"].tolist(), strict=True):
        period = period_of(date.fromordinal(int(key)), str(question.by))
        earliest = max(span.earliest, first_moment(period.first, zone))
        latest = min(span.latest, last_moment(period.last, zone))
        inside = evolve(selection, span=evolve(span, earliest=earliest, latest=latest))
        yield in_group(_FITS[selection.settings.problem](inside, int(rounds))[0], key)


def _search(question: Question, selection: Selection, found: Answer) -> None:
    """Add what takes a solver or a kernel. Their modules are slow to load, so that waits until here."""
    experts = found.whole["experts"].row_names
    if question.mix:
        from saol_es.replay.audit.mix import best_mix

        found.rivals["mix"] = best_mix(selection, found.whole) if experts else None
    if question.switches is not None:
        from saol_es.replay.audit.tracking import best_sequence

        found.rivals["tracking"] = (
            best_sequence(selection, found.whole, question.switches, found.promise) if experts else None
        )
    for length in question.lengths:
        from saol_es.replay.audit.intervals import worst_interval

        if experts and (length or 0) <= selection.last - selection.first + 1:
            ends = worst_interval(selection, experts, length, question.expected)
            found.intervals.append((length, interval_of(question, selection.between(*ends))))


def interval_of(question: Question, selection: Selection) -> Interval:
    """The figures of rounds that were shared with some expert."""
    tables, extent = selection.sums(), selection.stream.extent(selection.span) or NOTHING
    totals, experts, leader = tables["totals"], tables["experts"], furthest_ahead(tables["experts"])
    is_drawn = "expected_regret" in selection.settings.problem_type.figures
    return Interval(
        stream=selection.stream.name,
        first=selection.first,
        last=selection.last,
        **times_of(extent, question.zone),
        rounds=int(totals.total("scored")),
        loss=totals.total("loss"),
        best_expert=leader.row_names[0],
        best_loss=leader.total("loss"),
        regret=leader.total("our_loss") - leader.total("loss"),
        expected_regret=float(max(experts["our_expected_loss"] - experts["loss"])) if is_drawn else None,
        bound=guarantee(selection, tables, extent, question.may_replay).bound,
    )
