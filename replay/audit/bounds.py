"""The bounds of the paper's Theorems 1 and 2, and of the default forecast rule, where they hold."""

from math import log, log2, sqrt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from attrs import evolve

from saol_es.history import Span, StreamHistory
from saol_es.history.net_sums import packed_net_sums
from saol_es.model.events import PAIRED, Floats
from saol_es.model.guarantee import NetSums
from saol_es.model.scores import scoring_of
from saol_es.model.settings import DEFAULT_FORECAST, Settings
from saol_es.model.sum_tables import Tables
from saol_es.replay.audit.circumstances import eras_of
from saol_es.replay.audit.figures import furthest_ahead
from saol_es.replay.audit.points import lowest_point
from saol_es.replay.audit.selection import Selection
from saol_es.replay.ranges import events_through

if TYPE_CHECKING:
    from saol_es.history.cursor import Cursor
    from saol_es.reducer import State


class Guarantee(NamedTuple):
    """What a rule guarantees of its regret on a range; or why nothing is proved."""

    bound: float | None = None
    unless: str | None = None
    # What holds for any rule: our loss, less the least that a rival could lose.
    trivial: float | None = None


def guarantee(selection: Selection, tables: Tables, extent: Span, may_replay: bool) -> Guarantee:
    """The default forecast rule's bound takes a short replay, unless the range is a whole stream."""
    settings, history = selection.settings, selection.stream.blocks.log
    is_default, is_papers = settings.rule == DEFAULT_FORECAST, settings.meta == "saol" and settings.bounds
    if scoring_of(settings) != scoring_of(history.settings):
        return Guarantee(unless="the rule's guarantee is for the loss that it learns from")
    if history.era.number and eras_of(selection) - {history.era.number}:
        return Guarantee(unless="some of the rounds were decided under earlier settings")
    if not (tables["experts"] and (is_default or is_papers)):
        return Guarantee()
    faults = {
        "a loss of your own is not known to be convex": settings.loss_revision,
        "some decisions are foreign": tables["totals"].total("foreign"),
        **(_outside_the_net if is_default else _outside_the_paper)(selection, tables, extent),
    }
    if any(faults.values()):
        return Guarantee(unless=next(reason for reason, holds in faults.items() if holds))
    return (
        _of_the_net(selection.stream, tables, extent, may_replay)
        if is_default
        else _of_the_paper(selection, tables, extent)
    )


def _outside_the_net(selection: Selection, tables: Tables, extent: Span) -> dict[str, object]:
    rounds, between = tables["totals"].total("scored"), Span(extent.first, extent.last)
    has_gaps = rounds <= extent.last - extent.first
    return {
        "revision 1 of the rule has no guarantee": selection.settings.revision == 1,
        "the rounds are not consecutive": has_gaps and selection.stream.counts(between)["scored"] > rounds,
    }


def _of_the_net(stream: StreamHistory, tables: Tables, extent: Span, may_replay: bool) -> Guarantee:
    """A bound on the regret to every expert and their average, from the net's sums at the range's ends."""
    # No expert is further ahead than the leader, so its bound covers them all.
    leader, ours = furthest_ahead(tables["experts"]), tables["totals"].total("loss")
    regret = leader.total("our_loss") - leader.total("loss")
    # Against an expert that lost nothing, the regret is our loss summed in another order, so it may round up.
    trivial = max(ours, regret)
    stored = packed_net_sums(stream) if extent.last == stream.round_count else None
    start, end = NetSums(), NetSums.from_bytes(stored, stream.columns) if stored else None
    if extent.first > 1 or end is None:
        if not may_replay:
            return Guarantee()
        from saol_es.history.cursor import Cursor  # Loads numba, which an audit of a whole log does without.

        after, through = (
            stream.event_opening(int(extent.first)) - 1,
            events_through(stream, Span(last=extent.last)),
        )
        early = late = Cursor(stream)
        early.approach((2 * after + through) // 3)
        if early.events > after:
            late = Cursor(stream)
            late.approach(through)
            # The bound only grows with the range. If it is trivial between snapshots inside, it stays so.
            if _sums(late.state, late).paid_since(_sums(early.state, early), None)[1] > trivial:
                return Guarantee(trivial, trivial=trivial)
        start = _sums(early.before(after + 1)[0], early)
        end = end or _sums(late.seek(through), late)
    to_average = ours - tables["totals"].total("average_loss")
    proved = max(end.bound(start, leader.row_names[0], regret), end.bound(start, None, to_average))
    return Guarantee(min(proved, trivial), trivial=trivial)


def _sums(state: "State", cursor: "Cursor") -> NetSums:
    return NetSums.from_bytes(state.net_sums(), cursor.columns)


def _outside_the_paper(selection: Selection, tables: Tables, extent: Span) -> dict[str, object]:
    settings, stream, totals = selection.settings, selection.stream, tables["totals"]
    # An outcome with a lag came after the next round's decision, and one that has not come will.
    earlier = StreamHistory(stream.blocks, stream.size, corrected=False).sums(Span(last=extent.last - 1))[
        "totals"
    ]
    were_late = earlier.total("lag_rounds") or earlier.total("opened") > earlier.total("settled")
    is_deferred = settings.together > 1 or settings.delay or settings.delay_microseconds
    return {
        "the paper gives a regret for learners mw and ogd only": settings.learner not in ("mw", "ogd"),
        "it is on the expected regret, and the log holds only the drawn interval's decision": settings.draw,
        "some outcomes were corrected": totals.total("corrections") and stream.corrected,
        "the scored rounds are not consecutive": totals.total("scored") <= extent.last - extent.first,
        "some experts were absent": tables["experts"]["rounds"].min() < totals.total("scored"),
        "some outcomes were learned late": is_deferred or were_late,
    }


def _of_the_paper(selection: Selection, tables: Tables, extent: Span) -> Guarantee:
    """Theorem 1."""
    settings, rounds = selection.settings, tables["totals"].total("scored")
    low, high = settings.bounds or (0.0, 1.0)
    if settings.problem_type.has_experts:
        learners = 2 * sqrt(log(len(tables["experts"]))) * (high - low)
        trivial = tables["totals"].total("expected_loss") - low * rounds
    else:
        # Lemma 1 rests on every round so far, and not only on those of the interval.
        so_far = evolve(selection, span=Span(last=extent.last)).records()
        spread, gradient = np.max(
            [_extremes(settings, PAIRED.feedback(one)) for one in so_far], axis=0
        ).tolist()
        if spread > (high - low) * (1 + 1e-12):
            return Guarantee(
                unless=f"a round's loss may vary by {spread:g} over the domain, beyond the bounds"
            )
        # Here the bounds hold only how far a round's loss varies, and not where it lies.
        learners, trivial = 3 * _diameter(settings, len(selection.stream.columns)) * gradient, None
    constant = 4 / (sqrt(2) - 1) * learners + 40 * log2(extent.last + 1) * (high - low)
    return Guarantee(constant * sqrt(rounds), trivial=trivial)


def _diameter(settings: Settings, dimensions: int) -> float:
    box = (settings.box[1] - settings.box[0]) * sqrt(dimensions)
    return {"ball": 2 * settings.radius, "box": box, "simplex": sqrt(2)}[settings.domain]


def _extremes(settings: Settings, parameters: Floats) -> tuple[float, float]:
    """Bounds on how far these losses vary over the domain, and on the norm of their gradients."""
    if settings.loss == "linear":
        widths = (lowest_point(settings, -parameters) - lowest_point(settings, parameters)) * parameters
        return widths.sum(axis=1).max(), np.linalg.norm(parameters, axis=1).max()
    # The point of the domain that lies farthest from each parameter.
    centre = sum(settings.box) / 2 if settings.domain == "box" else 0.0
    gaps = np.abs(lowest_point(settings, parameters - centre) - parameters)
    root_dimensions = sqrt(parameters.shape[1])
    if settings.loss == "quadratic":
        at_least = settings.radius if settings.domain == "ball" else 0.0
        distance = max(np.linalg.norm(gaps, axis=1).max(), at_least)
        return distance * distance, 2 * distance
    if settings.domain == "ball":
        return np.abs(parameters).sum(axis=1).max() + settings.radius * root_dimensions, root_dimensions
    return gaps.sum(axis=1).max(), root_dimensions
