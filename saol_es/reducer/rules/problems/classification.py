"""Predicting a label from raw features: a linear score for each label, learned through ridge regression.

Probabilities are the scores' nearest point of the simplex (sparsemax: Martins and Astudillo, 2016).
"""

from typing import Any

from saol_es.model.events import ABSENT
from saol_es.reducer.arrays import weighted_sum
from saol_es.reducer.compiler.lanes import Lanes, Mask, larger, spread, where
from saol_es.reducer.compiler.structs import Array, Shape, Struct, array, lanes, least, number, part
from saol_es.reducer.portable import FLOOR, clip, is_present
from saol_es.reducer.records import PlainRecord
from saol_es.reducer.rules.learners.base import simplex_thresholds
from saol_es.reducer.rules.learners.ridge import Example, Ridge
from saol_es.reducer.rules.problems.features import FromFeatures, Scales

# The last label is a feature, by an indicator for each of this many labels but the first.
_LAGGED_LABELS = 16
# Ridge counts every row's curvature, though the easy rows have none, so its steps are lengthened.
_PUSH = 2.0


def _features(shape: Shape) -> tuple[int, int]:
    return 1 + shape.columns, least(shape.labels, _LAGGED_LABELS) - least(shape.labels, 1)


def _per_label(shape: Shape) -> int:
    return shape.labels


class Memo(Struct):
    last_label = number()


class Work(Example):
    # The gradient of the Brier score at the mixture.
    slopes = array(number(), _per_label)
    scores = array(lanes(), _per_label)


class Classification(FromFeatures):
    """A proposal is a probability for each label. An instance that knows nothing repeats the last label.

    A label that was never learned keeps a score of 0, and so gets no probability.
    """

    learner_type = Ridge.sized(_features, _per_label)
    width = staticmethod(_per_label)
    memo_type = Memo
    work_type = Work.sized(_features, _per_label)
    describes_probabilities = True

    scales = part(Scales.sized(_features))
    last_label = number(ABSENT)

    def prepare(self, memo: Memo, work: Work, record: PlainRecord) -> bool:
        memo.last_label = self.last_label
        self.read_features(memo, work, record)
        return is_present(self.last_label)

    def read_features(self, memo: Memo, work: Work, record: PlainRecord) -> None:
        columns = self.read_columns(work, record)
        for label in range(1, len(work.features) - columns):
            indicator = where(memo.last_label == label, 1.0, 0.0)
            work.features[columns + label] = where(is_present(memo.last_label), indicator, ABSENT)

    def propose(
        self, block: Any, offer: int, work: Work, record: PlainRecord, proposal: Array[Lanes]
    ) -> None:
        block.learner.predict(work, proposal)
        cuts = simplex_thresholds(proposal, 0.0)
        for label in range(len(proposal)):
            proposal[label] -= cuts
        self.to_probabilities(proposal)

    def to_probabilities(self, scores: Array[Lanes]) -> None:
        sums = spread(0.0)
        for label in range(len(scores)):
            scores[label] = clip(scores[label], 0.0, 1.0 / FLOOR)
            sums += scores[label]
        for label in range(len(scores)):
            repeated = where(self.last_label == label, 1.0, 0.0)
            scores[label] = where(sums > FLOOR, scores[label] / sums, repeated)
        if self.settings.draw:
            self.commit(scores)

    def commit(self, probabilities: Array[Lanes]) -> None:
        """The paper's instances each name one label."""
        best, top = spread(0.0), spread(0.0)
        for label in range(len(probabilities)):
            best = where(probabilities[label] > top, label, best)
            top = larger(probabilities[label], top)
        for label in range(len(probabilities)):
            probabilities[label] = 1.0 * (best == label)

    def issue(
        self, memo: Memo, work: Work, mixture: Array[float], record: PlainRecord, round_number: int
    ) -> None:
        best = 0
        for label in range(1, len(mixture)):
            if mixture[label] > mixture[best]:
                best = label
        record.decision = best

    def review(self, memo: Memo, work: Work, mixture: Array[float], record: PlainRecord) -> bool:
        if not is_present(record.outcome):
            return False
        self.last_label = record.outcome
        if self.is_screened and not self.screen.admits_context(record, False):
            return False
        for label in range(len(work.targets)):
            work.targets[label] = where(record.outcome == label, 1.0, 0.0)
            work.slopes[label] = mixture[label] - work.targets[label]
        self.read_features(memo, work, record)
        self.scales.set_penalties(work, self.strength)
        return True

    def losses(self, work: Work, record: PlainRecord, proposal: Array[Lanes], is_linearised: bool) -> Lanes:
        """The chance of a wrong label; or, as that has no useful tangent, the Brier score's."""
        if is_linearised:
            return weighted_sum(proposal, work.slopes)
        return 1.0 - weighted_sum(proposal, work.targets)

    def teach(
        self, block: Any, work: Work, record: PlainRecord, proposal: Array[Lanes], taught: Mask
    ) -> None:
        """Fit each score to itself plus a multiple of its probability's error.

        A label that is already certain and right then pulls on nothing, as it would in least squares.
        """
        learner, scores = block.learner, work.scores
        pushes = where(learner.is_empty(), 1.0, _PUSH)
        self.take_in(learner, work, taught)
        for label in range(len(scores)):
            scores[label] = learner.fitted(label, work)
        cuts = simplex_thresholds(scores, 0.0)
        for label in range(len(scores)):
            errors = work.targets[label] - clip(scores[label] - cuts, 0.0, 1.0)
            learner.fit(label, work, scores[label] + pushes * errors)
