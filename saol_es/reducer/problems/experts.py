"""Prediction with expert advice, and its bandit version: the decision is one column, drawn."""

from typing import Any

from saol_es.events import ABSENT
from saol_es.reducer.draws import uniform
from saol_es.reducer.lanes import Lanes, Mask, larger, smaller, where
from saol_es.reducer.learners.base import weighted_sum
from saol_es.reducer.portable import clip, flushed, is_present
from saol_es.reducer.problems.base import Problem
from saol_es.reducer.records import PairedRecord
from saol_es.reducer.structs import Array, Struct, array, integer, number, per_column
from saol_es.reducer.trace import Draw

# Keeps an importance-weighted loss finite, whatever propensity another system reports.
_LEAST_PROPENSITY = 1e-12


class Memo(Struct):
    played = integer()
    probability = number()


class Work(Struct):
    # When deciding, who is present; when learning, the losses in [0, 1]. Either is ABSENT otherwise.
    values = array(number(), per_column)
    # The same losses, with the mixture's own in place of each that went unreported.
    scored = array(number(), per_column)


class Experts(Problem):
    record_type = PairedRecord
    memo_type = Memo
    work_type = Work

    def prepare(self, memo: Memo, work: Work, record: PairedRecord) -> bool:
        anyone = False
        for column in range(len(work.values)):
            work.values[column] = record.pairs[column].share
            anyone |= is_present(work.values[column])
        return anyone

    def propose(
        self, block: Any, offer: int, work: Work, record: PairedRecord, proposal: Array[Lanes]
    ) -> None:
        block.learner.weigh(block.intervals, offer, work.values, proposal)

    def issue(
        self, memo: Memo, work: Work, mixture: Array[float], record: PairedRecord, round_number: int
    ) -> None:
        """Draw from the mixture, which is the same in law as drawing an interval and then its expert."""
        remaining, played = uniform(self.settings.key, round_number), 0
        for column in range(len(mixture)):
            if is_present(work.values[column]):
                share = record.pairs[column].share = smaller(mixture[column], 1.0)
                played = column if (share > 0.0) & (remaining >= 0.0) else played
                remaining -= share
        record.decision = memo.played = played
        memo.probability = record.pairs[played].share

    def finish_description(self, work: Work, record: PairedRecord, weights: Array[float]) -> None:
        """The weights are the recorded distribution, to the bit."""
        for column in range(len(work.values)):
            weights[column] = larger(record.pairs[column].share, 0.0)

    def unit_loss(self, loss: float) -> float:
        return flushed(clip((loss - self.settings.least_loss) * self.settings.loss_scale, 0.0, 1.0))

    def review(self, memo: Memo, work: Work, mixture: Array[float], record: PairedRecord) -> bool:
        anyone = unreported = False
        for column in range(len(work.values)):
            pair = record.pairs[column]
            is_known = is_present(pair.share) & is_present(pair.feedback)
            work.values[column] = work.scored[column] = where(is_known, self.unit_loss(pair.feedback), ABSENT)
            anyone |= is_known
            unreported |= is_present(pair.share) & (not is_known)
        if anyone and unreported:
            self.fill_unreported(work, mixture)
        return anyone

    def fill_unreported(self, work: Work, mixture: Array[float]) -> None:
        """Backing an expert whose loss never came is then neither rewarded nor punished."""
        loss = weight = 0.0
        for column in range(len(mixture)):
            if is_present(work.values[column]):
                loss += mixture[column] * work.values[column]
                weight += mixture[column]
        for column in range(len(mixture)):
            if not is_present(work.values[column]):
                work.scored[column] = where(weight > 0.0, loss / weight, 0.5)

    def losses(self, work: Work, record: PairedRecord, proposal: Array[Lanes], is_linearised: bool) -> Lanes:
        return weighted_sum(proposal, work.scored) * (1.0 / self.settings.loss_scale)

    def teach(
        self, block: Any, work: Work, record: PairedRecord, proposal: Array[Lanes], taught: Mask
    ) -> None:
        own = weighted_sum(proposal, work.scored)
        block.learner.learn(block.intervals, work.values, own, 1.0 * taught, taught)

    def draw(self, memo: Memo, chance: float) -> Draw | None:
        return Draw(chance, "columns", memo.played, float(memo.probability))


class Bandit(Experts):
    """Section 4: only the played arm's loss is seen, so learners get an unbiased estimate of them all."""

    def review(self, memo: Memo, work: Work, mixture: Array[float], record: PairedRecord) -> bool:
        is_foreign = is_present(record.foreign)
        played = where(is_foreign, record.foreign, float(memo.played))
        probability = where(is_foreign, record.propensity, memo.probability)
        loss = ABSENT
        for column in range(len(work.values)):
            pair = record.pairs[column]
            estimate = where(is_present(pair.share), 0.0, ABSENT)
            if column == played and is_present(pair.share) and probability > 0.0:
                loss = where(is_present(record.outcome), record.outcome, pair.feedback)
                estimate = self.unit_loss(loss) / larger(probability, _LEAST_PROPENSITY)
            work.values[column] = work.scored[column] = estimate
        return is_present(loss)
