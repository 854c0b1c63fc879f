"""Online convex optimisation: the decision is a point, and the outcome is the parameters of a loss."""

from typing import Any

from saol_es.reducer.arrays import copy_into, weighted_sum
from saol_es.reducer.compiler.lanes import Either, Lanes, Mask, spread
from saol_es.reducer.compiler.structs import Array, Struct, array, lanes, number, per_column
from saol_es.reducer.constants import BOX, LINEAR, QUADRATIC
from saol_es.reducer.portable import clip, flushed, is_present
from saol_es.reducer.records import PairedRecord
from saol_es.reducer.rules.problems.base import Paired
from saol_es.reducer.rules.scoring import absolute, linear, sign, square


class Work(Struct):
    gradient_at_mixture = array(number(), per_column)
    gradients = array(lanes(), per_column)


class Convex(Paired):
    work_type = Work

    def prepare(self, memo: Struct, work: Work, record: PairedRecord) -> bool:
        return self.shape.columns > 0

    def propose(
        self, block: Any, offer: int, work: Work, record: PairedRecord, proposal: Array[Lanes]
    ) -> None:
        copy_into(proposal, block.learner.points)

    def issue(
        self, memo: Struct, work: Work, mixture: Array[float], record: PairedRecord, round_number: int
    ) -> None:
        for axis in range(len(mixture)):
            if self.settings.domain == BOX:  # Rounding can carry a mean of points on a face just outside it.
                mixture[axis] = clip(mixture[axis], self.settings.box_low, self.settings.box_high)
            record.pairs[axis].share = mixture[axis]
        record.decision = 0.0

    def review(self, memo: Struct, work: Work, mixture: Array[float], record: PairedRecord) -> bool:
        for axis in range(len(mixture)):
            if not is_present(record.pairs[axis].feedback):
                return False
            work.gradient_at_mixture[axis] = self.slope(mixture[axis], record.pairs[axis].feedback)
        return True

    def slope(self, coordinates: Either, parameter: float) -> Either:
        if self.settings.loss == LINEAR:
            return 0.0 * coordinates + flushed(parameter)
        gaps = flushed(coordinates - parameter)
        return 2.0 * gaps if self.settings.loss == QUADRATIC else sign(gaps)

    def losses(self, work: Work, record: PairedRecord, proposal: Array[Lanes], is_linearised: bool) -> Lanes:
        if is_linearised:
            return weighted_sum(proposal, work.gradient_at_mixture)
        sums = spread(0.0)
        for coordinates, pair in zip(proposal, record.pairs):
            if self.settings.loss == LINEAR:
                sums += linear(coordinates, spread(pair.feedback))
            elif self.settings.loss == QUADRATIC:
                sums += square(coordinates, spread(pair.feedback))
            else:
                sums += absolute(coordinates, spread(pair.feedback))
        return sums

    def teach(
        self, block: Any, work: Work, record: PairedRecord, proposal: Array[Lanes], taught: Mask
    ) -> None:
        for axis in range(len(proposal)):
            work.gradients[axis] = self.slope(proposal[axis], record.pairs[axis].feedback)
        block.learner.learn(work.gradients, taught)
