"""Combining forecasts: each instance weighs the experts, and proposes their weighted mean."""

import math
from typing import Any

from saol_es.reducer.arrays import survey, weighted_sum
from saol_es.reducer.compiler.lanes import Lanes, Mask, lane, larger, smaller, spread, total, where
from saol_es.reducer.compiler.structs import Array, Shape, Struct, array, lanes, number, part, per_column
from saol_es.reducer.portable import RecentMaximum, clip, is_present
from saol_es.reducer.records import PlainRecord
from saol_es.reducer.rules.learners.base import Advice
from saol_es.reducer.rules.problems.base import Problem
from saol_es.reducer.rules.scoring import Scoring, unit


class Scalar(Problem):
    """A problem whose decision is one number."""

    is_scalar = True

    scoring = part(Scoring)

    @staticmethod
    def width(shape: Shape) -> int:
        return 1

    def losses(self, work: Any, record: PlainRecord, proposal: Array[Lanes], is_linearised: bool) -> Lanes:
        if is_linearised:
            return float(work.slope) * proposal[0]
        return self.scoring.value(proposal[0], record.outcome)


class Work(Struct):
    lowest = number()
    highest = number()
    slope = number()
    forecasts = part(Advice)
    unit_losses = part(Advice)
    weights = array(lanes(), per_column)


class Forecasts(Scalar):
    """For learners that take the tangent of the loss at their own forecast, as opera's rules do."""

    work_type = Work

    def prepare(self, memo: Struct, work: Work, record: PlainRecord) -> bool:
        work.forecasts.count, _, work.lowest, work.highest = survey(record.context)
        for column, forecast in enumerate(record.context):
            work.forecasts.put(column, is_present(forecast), forecast)
        return work.forecasts.count > 0

    def propose(
        self, block: Any, offer: int, work: Work, record: PlainRecord, proposal: Array[Lanes]
    ) -> None:
        block.learner.weigh(block.intervals, offer, work.forecasts, work.weights)
        # Rounding must not carry a mean outside its values: a lone forecast is passed on exactly.
        proposal[0] = clip(weighted_sum(work.weights, work.forecasts.values), work.lowest, work.highest)

    def issue(
        self, memo: Struct, work: Work, mixture: Array[float], record: PlainRecord, round_number: int
    ) -> None:
        record.decision = mixture[0] = clip(mixture[0], work.lowest, work.highest)

    def describe(
        self, block: Any, work: Work, proposal: Array[Lanes], shares: Lanes, weights: Array[float]
    ) -> None:
        block.learner.weigh(block.intervals, 0, work.forecasts, work.weights)
        for column in range(len(work.weights)):
            weights[column] += total(shares * work.weights[column])

    def review(self, memo: Struct, work: Work, mixture: Array[float], record: PlainRecord) -> bool:
        if not (is_present(record.outcome) and self.prepare(memo, work, record)):
            return False
        work.slope = self.scoring.slope(mixture[0], record.outcome)
        self.score_experts(work, record.outcome)
        return True

    def score_experts(self, work: Work, outcome: float) -> None:
        """Only learners of bounded losses need this."""

    def teach(
        self, block: Any, work: Work, record: PlainRecord, proposal: Array[Lanes], taught: Mask
    ) -> None:
        slopes = where(taught, self.scoring.slope(proposal[0], record.outcome), 0.0)
        block.learner.learn(block.intervals, work.forecasts, proposal[0], slopes, taught)


class BoundedForecasts(Forecasts):
    """For learners that take each expert's own loss, in [0, 1].

    With no bounds declared, that is its excess over the round's best, by the recent maximum of those.
    """

    excess = part(RecentMaximum)

    def score_experts(self, work: Work, outcome: float) -> None:
        forecasts, losses, best, worst = work.forecasts, work.unit_losses, math.inf, -math.inf
        for column in range(len(losses.values)):
            loss = lane(self.scoring.value(spread(forecasts.values[column]), outcome), 0)
            if losses.put(column, forecasts.is_present[column] != 0, loss):
                best, worst = smaller(loss, best), larger(loss, worst)
        losses.count, least, scale = forecasts.count, self.settings.least_loss, self.settings.loss_scale
        if scale == 0.0:
            span = self.excess.include(worst - best)
            least, scale = best, where(span > 0.0, 1.0 / span, 0.0)
        for column in range(len(losses.values)):
            losses.values[column] = losses.is_present[column] * unit(losses.values[column], least, scale)

    def teach(
        self, block: Any, work: Work, record: PlainRecord, proposal: Array[Lanes], taught: Mask
    ) -> None:
        block.learner.learn(block.intervals, work.unit_losses, proposal[0], 1.0 * taught, taught)
