"""Prediction with expert advice, and its bandit version: the decision is one column, drawn."""

from typing import Any

from saol_es.model.events import ABSENT
from saol_es.reducer.compiler.lanes import Lanes, Mask, larger, smaller, where
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, number, part, per_column
from saol_es.reducer.draws import uniform
from saol_es.reducer.portable import is_present
from saol_es.reducer.records import PairedRecord
from saol_es.reducer.rules.learners.base import Advice, weighted_sum
from saol_es.reducer.rules.problems.base import Problem
from saol_es.reducer.rules.scoring import unit
from saol_es.reducer.trace import Draw

# Keeps an importance-weighted loss finite, whatever propensity another system reports.
_LEAST_PROPENSITY = 1e-12


class Memo(Struct):
    played = integer()
    probability = number()


class Work(Struct):
    # When deciding, who is present; when learning, the reported losses, in [0, 1].
    advice = part(Advice)
    # The same losses, with the mixture's own in place of each that went unreported.
    scored = array(number(), per_column)


class Experts(Problem):
    record_type = PairedRecord
    memo_type = Memo
    work_type = Work

    def prepare(self, memo: Memo, work: Work, record: PairedRecord) -> bool:
        count = 0
        for column in range(len(record.pairs)):
            count += work.advice.put(column, is_present(record.pairs[column].share), 0.0)
        work.advice.count = count
        return count > 0

    def propose(
        self, block: Any, offer: int, work: Work, record: PairedRecord, proposal: Array[Lanes]
    ) -> None:
        block.learner.weigh(block.intervals, offer, work.advice, proposal)

    def issue(
        self, memo: Memo, work: Work, mixture: Array[float], record: PairedRecord, round_number: int
    ) -> None:
        """Draw from the mixture, which is the same in law as drawing an interval and then its expert."""
        remaining, played = uniform(self.settings.key, round_number), 0
        for column in range(len(mixture)):
            pair, share = record.pairs[column], smaller(mixture[column], 1.0)
            pair.share = where(is_present(pair.share), share, ABSENT)
            played = column if (share > 0.0) & (remaining >= 0.0) else played
            remaining -= share
        record.decision = memo.played = played
        memo.probability = record.pairs[played].share

    def finish_description(self, work: Work, record: PairedRecord, weights: Array[float]) -> None:
        """The weights are the recorded distribution, to the bit."""
        for column in range(len(record.pairs)):
            weights[column] = larger(record.pairs[column].share, 0.0)

    def unit_loss(self, loss: float) -> float:
        return unit(loss, self.settings.least_loss, self.settings.loss_scale)

    def review(self, memo: Memo, work: Work, mixture: Array[float], record: PairedRecord) -> bool:
        advice, present, reported = work.advice, 0, 0
        for column in range(len(record.pairs)):
            pair = record.pairs[column]
            present += is_present(pair.share)
            is_reported = is_present(pair.share) & is_present(pair.feedback)
            reported += advice.put(column, is_reported, self.unit_loss(pair.feedback))
            work.scored[column] = advice.values[column]
        advice.count = reported
        if 0 < reported < present:
            self.fill_unreported(work, mixture)
        return reported > 0

    def fill_unreported(self, work: Work, mixture: Array[float]) -> None:
        """Backing an expert whose loss never came is then neither rewarded nor punished."""
        loss = weight = 0.0
        for column in range(len(mixture)):
            loss += mixture[column] * work.advice.values[column]
            weight += mixture[column] * work.advice.is_present[column]
        for column in range(len(mixture)):
            if not work.advice.is_present[column]:
                work.scored[column] = where(weight > 0.0, loss / weight, 0.5)

    def losses(self, work: Work, record: PairedRecord, proposal: Array[Lanes], is_linearised: bool) -> Lanes:
        return weighted_sum(proposal, work.scored) * (1.0 / self.settings.loss_scale)

    def teach(
        self, block: Any, work: Work, record: PairedRecord, proposal: Array[Lanes], taught: Mask
    ) -> None:
        own = weighted_sum(proposal, work.scored)
        block.learner.learn(block.intervals, work.advice, own, 1.0 * taught, taught)

    def draw(self, memo: Memo, chance: float) -> Draw | None:
        return Draw(chance, "columns", memo.played, float(memo.probability))


class Bandit(Experts):
    """Section 4: only the played arm's loss is seen, so learners get an unbiased estimate of them all."""

    def recall(self, memo: Memo, record: PairedRecord) -> None:
        for column in range(len(record.pairs)):
            if column == record.decision:
                memo.played, memo.probability = column, record.pairs[column].share

    def review(self, memo: Memo, work: Work, mixture: Array[float], record: PairedRecord) -> bool:
        is_foreign = is_present(record.foreign)
        played = where(is_foreign, record.foreign, float(memo.played))
        probability = where(is_foreign, record.propensity, memo.probability)
        loss = ABSENT
        self.prepare(memo, work, record)
        for column in range(len(record.pairs)):
            if column == played and work.advice.is_present[column] and probability > 0.0:
                loss = where(is_present(record.outcome), record.outcome, record.pairs[column].feedback)
                work.advice.values[column] = self.unit_loss(loss) / larger(probability, _LEAST_PROPENSITY)
            work.scored[column] = work.advice.values[column]
        return is_present(loss)


class RevisedBandit(Bandit):
    """Revision 2."""
