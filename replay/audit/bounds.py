"""The bounds of the paper's Theorems 1 and 2, and of the default forecast rule, where they hold."""

from math import log, log2, sqrt

import numpy as np
from attrs import evolve, frozen

from saol_es.history import Span, StreamHistory
from saol_es.history.net_sums import stored_net_sums
from saol_es.model import scores
from saol_es.model.events import DECIDED, KIND, OBSERVED, PAIRED, Floats
from saol_es.model.guarantee import NetSums
from saol_es.model.settings import DEFAULT_FORECAST, Settings
from saol_es.replay.audit.points import lowest_point
from saol_es.replay.audit.selection import Selection
from saol_es.replay.audit.standing import Standing


@frozen
class Guarantee:
    """What a rule guarantees of its regret on a range; or why nothing is proved."""

    # The paper's rule: at most `constant * sqrt(|I|)` on every interval I of the range.
    constant: float | None = None
    # The default forecast rule: at most this on the range itself.
    on_range: float | None = None
    unless: str | None = None
    # What holds for any rule: our loss, less the least that a rival could lose.
    trivial: float | None = None

    def bound(self, rounds: int, switches: int = 0) -> float | None:
        """With switches, Theorem 2, for which m switches make m + 1 intervals."""
        if self.constant is None:
            return None if switches else self.on_range
        return self.constant * sqrt(min(switches + 1, rounds) * rounds)


def guarantee(selection: Selection, standing: Standing, may_replay: bool = True) -> Guarantee:
    """The default forecast rule's bound takes a short replay, unless the range is a whole stream."""
    settings = selection.settings
    if not (standing.extent and standing.rivals):
        return Guarantee()
    if settings.rule == DEFAULT_FORECAST:
        if reason := _outside_the_net(selection, standing, standing.extent):
            return Guarantee(unless=reason)
        return _of_the_net(selection.stream, standing, standing.extent, may_replay)
    if settings.meta != "saol" or not settings.bounds:
        return Guarantee()
    last, loss_range = int(standing.extent.last), settings.bounds[1] - settings.bounds[0]
    if reason := _broken_assumption(selection, standing, standing.extent):
        return Guarantee(unless=reason)
    if settings.problem_type.has_experts:
        learners = 2 * sqrt(log(len(standing.rivals))) * loss_range
    else:
        # Lemma 1 rests on every round so far, and not only on those of the interval.
        history = evolve(selection, span=Span(last=last))
        extremes = [_extremes(settings, PAIRED.feedback(records)) for records, _ in history.scored()]
        spread, gradient = np.max(extremes, axis=0).tolist()
        if spread > loss_range * (1 + 1e-12):
            return Guarantee(
                unless=f"a round's loss may vary by {spread:g} over the domain, beyond the bounds"
            )
        learners = 3 * _diameter(settings, len(selection.stream.columns)) * gradient
    constant = 4 / (sqrt(2) - 1) * learners + 40 * log2(last + 1) * loss_range
    above_least = float(standing.totals[scores.EXPECTED_LOSS]) - settings.bounds[0] * standing.rounds
    # In `convex`, the bounds hold only how far a round's loss varies, and not where it lies.
    return Guarantee(constant, trivial=above_least if settings.problem_type.has_experts else None)


def _of_the_net(stream: StreamHistory, standing: Standing, extent: Span, may_replay: bool) -> Guarantee:
    """A bound on the regret to every expert and their average, from the net's sums at the range's ends."""
    first, last = int(extent.first), int(extent.last)
    start = NetSums() if first == 1 else None
    end = stored_net_sums(stream) if last == stream.round_count else None
    if start is None or end is None:
        if not may_replay:
            return Guarantee()
        from saol_es.history.cursor import Cursor  # Loads numba, which an audit of a whole log does without.

        cursor = Cursor(stream)
        start = start or NetSums.from_bytes(cursor.before_round(first)[0].net_sums(), cursor.columns)
        events = stream.size if last == stream.round_count else stream.event_opening(last + 1) - 1
        end = end or NetSums.from_bytes(cursor.seek(events).net_sums(), cursor.columns)
    # No expert is further ahead than the leader, so its bound covers them all.
    (leader, rival), ours = standing.furthest_ahead(), float(standing.totals[scores.LOSS])
    to_average = ours - float(standing.totals[scores.AVERAGE_LOSS])
    proved = max(end.bound(start, leader, rival.regret), end.bound(start, None, to_average))
    # Against an expert that lost nothing, the regret is our loss summed in another order, so it may round up.
    trivial = max(ours, rival.regret)
    return Guarantee(on_range=min(proved, trivial), trivial=trivial)


def _outside_the_net(selection: Selection, standing: Standing, extent: Span) -> str | None:
    settings = selection.settings
    if settings.revision == 1:
        return "revision 1 of the rule has no guarantee"
    if settings.loss_revision:
        return "a loss of your own is not known to be convex"
    if standing.totals[scores.FOREIGN_ROUNDS]:
        return "some decisions are foreign"
    if standing.rounds <= extent.last - extent.first:
        between = selection.stream.sums(Span(extent.first, extent.last))
        if between.totals[scores.SCORED] > standing.rounds:
            return "the rounds are not consecutive"
    return None


def _broken_assumption(selection: Selection, standing: Standing, extent: Span) -> str | None:
    settings, totals = selection.settings, standing.totals
    if settings.learner not in ("mw", "ogd") or settings.loss_revision:
        return "the paper gives a regret for learners mw and ogd only, on convex losses"
    if settings.draw:
        return "it is on the expected regret, and the log holds only the drawn interval's decision"
    if totals[scores.FOREIGN_ROUNDS]:
        return "some decisions are foreign"
    if totals[scores.CORRECTIONS] and selection.stream.corrected:
        return "some outcomes were corrected"
    if standing.rounds <= extent.last - extent.first:
        return "the scored rounds are not consecutive"
    if any(rival.rounds < standing.rounds for rival in standing.rivals.values()):
        return "some experts were absent"
    is_deferred = settings.together > 1 or settings.delay or settings.delay_microseconds
    if is_deferred or _has_late_outcome(selection.stream, int(extent.last)):
        return "some outcomes were learned late"
    return None


def _has_late_outcome(stream: StreamHistory, last: int) -> bool:
    """Whether any round up to `last` was decided while an earlier one awaited its outcome."""
    totals = stream.uncorrected().sums(Span(last=last - 1)).totals
    if totals[scores.OPENED] > totals[scores.SETTLED]:
        return True
    if not totals[scores.LATE_OUTCOMES]:
        return False
    waiting = 0
    for events in stream.events(through=stream.event_opening(last)):
        kinds = events.records[:, KIND]
        steps = (kinds == DECIDED).astype(np.int64) - (kinds == OBSERVED)
        if (waiting + steps.cumsum() - steps)[kinds <= DECIDED].any():
            return True
        waiting += int(steps.sum())
    return False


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
