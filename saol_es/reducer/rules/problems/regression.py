"""Predicting a number from raw features, or from forecasts taken as features, by ridge regression."""

from typing import Any

from saol_es.model.events import ABSENT
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.reducer.arrays import count_present, survey
from saol_es.reducer.compiler.lanes import Lanes, Mask, spread, total, where
from saol_es.reducer.compiler.structs import Array, Shape, Struct, number, part, present
from saol_es.reducer.portable import clip, difference, flushed, is_present
from saol_es.reducer.records import PlainRecord
from saol_es.reducer.rules.learners.ridge import Example, Ridge
from saol_es.reducer.rules.problems.features import FromFeatures, Scales
from saol_es.reducer.rules.problems.forecast import Scalar


def _with_lags(shape: Shape) -> tuple[int, int]:
    return 1 + shape.columns, 2


def _without_lags(shape: Shape) -> int:
    return 1 + shape.columns


class Lags(Struct):
    """The outcome last learned, and its step from the one before."""

    outcome = number(ABSENT)
    step = number(ABSENT)


class Regression(Scalar, FromFeatures):
    """The features are the columns and the lags. An instance out of its depth repeats the last outcome."""

    learner_type = Ridge.sized(_with_lags, Scalar.width)
    memo_type = Lags
    work_type = Example.sized(_with_lags, Scalar.width)

    scales = part(Scales.sized(_with_lags))
    lags = part(Lags)

    def prepare(self, memo: Lags, work: Example, record: PlainRecord) -> bool:
        memo.outcome, memo.step = self.lags.outcome, self.lags.step
        self.read_features(memo, work, record)
        return True

    def read_features(self, memo: Lags, work: Example, record: PlainRecord) -> None:
        columns = self.read_columns(work, record)
        work.features[1 + columns], work.features[2 + columns] = memo.outcome, memo.step

    def propose(
        self, block: Any, offer: int, work: Example, record: PlainRecord, proposal: Array[Lanes]
    ) -> None:
        block.learner.predict(work, proposal)
        trust, fallback = block.learner.trust(work), self.fallback(record)
        fitted = clip(proposal[0] + self.baseline(record), -MAX_MAGNITUDE, MAX_MAGNITUDE)
        proposal[0] = trust * fitted + (1.0 - trust) * fallback

    def baseline(self, record: PlainRecord) -> float:
        """What is taken from outcomes before they are fitted."""
        return 0.0

    def fallback(self, record: PlainRecord) -> float:
        return where(is_present(self.lags.outcome), self.lags.outcome, 0.0)

    def issue(
        self, memo: Any, work: Any, mixture: Array[float], record: PlainRecord, round_number: int
    ) -> None:
        record.decision = mixture[0]

    def describe(
        self, block: Any, work: Example, proposal: Array[Lanes], shares: Lanes, weights: Array[float]
    ) -> None:
        block.learner.solve(work)
        shares = shares * block.learner.trust(work)
        block.learner.coefficients(work.gains)
        for column in range(self.shape.columns):
            if is_present(work.features[1 + column]):
                weights[column] += total(shares * work.gains[1 + column])

    def finish_description(self, work: Example, record: PlainRecord, weights: Array[float]) -> None:
        """The intercept is all that the present columns leave unexplained, the lags' part included."""
        intercept = record.decision
        for column, value in present(record.context):
            intercept -= weights[column] * value
        weights[len(record.context)] = intercept

    def review(self, memo: Lags, work: Example, mixture: Array[float], record: PlainRecord) -> bool:
        if not is_present(record.outcome):
            return False
        outcome = work.targets[0] = flushed(record.outcome)
        work.slope = self.scoring.slope(mixture[0], record.outcome)
        is_outcome_tame, is_context_tame = self.judge(record)
        if is_outcome_tame:
            self.lags.step = where(is_present(self.lags.outcome), outcome - self.lags.outcome, ABSENT)
            self.lags.outcome = outcome
        if not (is_outcome_tame and is_context_tame):
            return False
        self.read_features(memo, work, record)
        self.scales.set_penalties(work, self.strength)
        return True

    def judge(self, record: PlainRecord) -> tuple[bool, bool]:
        """Show the screen a round, and return whether it admits the outcome, and the context."""
        if not self.is_screened:
            return True, True
        is_explained = self.screen.explains(record.context, record.outcome)
        return (
            self.screen.admits_outcome(record.outcome, is_explained),
            self.screen.admits_context(record, is_explained),
        )

    def teach(
        self, block: Any, work: Example, record: PlainRecord, proposal: Array[Lanes], taught: Mask
    ) -> None:
        self.take_in(block.learner, work, taught)
        block.learner.fit(0, work, spread(work.targets[0]))


class RidgeForecasts(Regression):
    """Regress the average's error on each forecast's distance from it. Weights sum to 1, with any sign."""

    learner_type = Ridge.sized(_without_lags, Scalar.width)
    work_type = Example.sized(_without_lags, Scalar.width)
    # Forecasts are many and alike, so their weights need more holding back.
    strength = 1.0

    scales = part(Scales.sized(_without_lags))

    add_intercept = Regression.finish_description

    def baseline(self, record: PlainRecord) -> float:
        count, summed, _, _ = survey(record.context)
        return summed / count

    fallback = baseline

    def prepare(self, memo: Lags, work: Example, record: PlainRecord) -> bool:
        if not count_present(record.context):
            return False
        average = self.baseline(record)
        for column in range(len(record.context)):
            work.features[1 + column] = flushed(difference(record.context[column], average))
        return True

    def finish_description(self, work: Example, record: PlainRecord, weights: Array[float]) -> None:
        left = 1.0
        for column in range(len(record.context)):
            left -= weights[column]
        share = left / count_present(record.context)
        for column, _ in present(record.context):
            weights[column] += share
        self.add_intercept(work, record, weights)

    def review(self, memo: Lags, work: Example, mixture: Array[float], record: PlainRecord) -> bool:
        if not (is_present(record.outcome) and self.prepare(memo, work, record)):
            return False
        is_outcome_tame, is_context_tame = self.judge(record)
        if not (is_outcome_tame and is_context_tame):
            return False
        work.targets[0] = flushed(record.outcome - self.baseline(record))
        work.slope = self.scoring.slope(mixture[0], record.outcome)
        self.scales.set_penalties(work, self.strength)
        return True
