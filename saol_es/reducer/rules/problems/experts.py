"""Prediction with expert advice, and its bandit version: the decision is one column, drawn."""

from typing import Any

from saol_es.model.events import ABSENT
from saol_es.reducer.arrays import copy_into, weighted_sum
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import Lanes, Mask, larger, smaller, where
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, number, part, per_column
from saol_es.reducer.draws import uniform
from saol_es.reducer.portable import is_present
from saol_es.reducer.records import PairedRecord
from saol_es.reducer.rules.learners.base import Advice
from saol_es.reducer.rules.problems.base import Paired
from saol_es.reducer.rules.scoring import unit
from saol_es.reducer.trace import Draw

# Keeps an importance-weighted loss finite, whatever propensity another system reports.
_LEAST_PROPENSITY = 1e-12
NO_COLUMN = -1


class Memo(Struct):
    played = integer()
    probability = number()

    def draw(self, shares: Array[float], record: PairedRecord, chance: float) -> None:
        """Write the shares into the record, with the column on which a number in [0, 1) falls."""
        remaining, played = chance, 0
        for column in range(len(shares)):
            pair, share = record.pairs[column], smaller(shares[column], 1.0)
            pair.share = where(is_present(pair.share), share, ABSENT)
            played = column if (share > 0.0) & (remaining >= 0.0) else played
            remaining -= share
        record.decision = self.played = played
        self.probability = record.pairs[played].share


class Work(Struct):
    # When deciding, who is present; when learning, the reported losses, in [0, 1].
    advice = part(Advice)
    # The same losses, with the mixture's own in place of each that went unreported.
    scored = array(number(), per_column)


class Experts(Paired):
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
        memo.draw(mixture, record, uniform(self.settings.key, round_number))

    def unit_loss(self, loss: float) -> float:
        return unit(loss, self.settings.least_loss, self.settings.loss_scale)

    def review(self, memo: Memo, work: Work, mixture: Array[float], record: PairedRecord) -> bool:
        advice, present, reported = work.advice, 0, 0
        for column, pair in enumerate(record.pairs):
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

    # Whether it learns from a play whose probability was 0.
    takes_impossible_plays = False

    def recall(self, memo: Memo, record: PairedRecord) -> None:
        for column in range(len(record.pairs)):
            if column == record.decision:
                memo.played, memo.probability = column, record.pairs[column].share

    def review(self, memo: Memo, work: Work, mixture: Array[float], record: PairedRecord) -> bool:
        column = issued_column(record, memo.played)
        probability = where(is_present(record.foreign), record.propensity, memo.probability)
        if column == NO_COLUMN or not is_present(reward_of(record, column)):
            return False
        self.prepare(memo, work, record)
        work.advice.values[column] = self.estimate(memo, column, reward_of(record, column), probability)
        copy_into(work.scored, work.advice.values)
        return self.takes_impossible_plays or probability > 0.0

    def estimate(self, memo: Any, column: int, loss: float, probability: float) -> float:
        """Of the played arm's loss. That of every other arm is 0."""
        return self.unit_loss(loss) / larger(probability, _LEAST_PROPENSITY)


class Tally(Struct):
    plays = number()
    rewards = number()


class CountingMemo(Memo):
    # How often the issued arm had been played, with this round.
    plays = number()


class RevisedBandit(Bandit):
    """Revision 2 estimates gains, as Auer et al. do, so a reward that never comes earns its arm nothing.

    Those that come are divided by the arm's rate of arrival, so it is not punished for the others either.
    """

    memo_type = CountingMemo
    takes_impossible_plays = True

    tallies = array(part(Tally), per_column)

    def issue(
        self, memo: Any, work: Work, mixture: Array[float], record: PairedRecord, round_number: int
    ) -> None:
        memo.draw(mixture, record, uniform(self.settings.key, round_number))
        column = issued_column(record, memo.played)
        if column != NO_COLUMN:
            self.tallies[column].plays += 1.0
            memo.plays = self.tallies[column].plays

    def estimate(self, memo: Any, column: int, loss: float, probability: float) -> float:
        tally = self.tallies[column]
        tally.rewards += 1.0
        # Later plays are left out, as their rewards may be on the way. An expired round has lost its count.
        plays: float = where(memo.plays > 0.0, memo.plays, tally.plays)
        rate = smaller((tally.rewards + 1.0) / (plays + 1.0), 1.0)
        return -((1.0 - self.unit_loss(loss)) / larger(probability * rate, _LEAST_PROPENSITY))


@step
def issued_column(record: PairedRecord, own: int) -> int:
    """The arm that another system played, or else our own; or NO_COLUMN, if that was not on offer."""
    issued = where(is_present(record.foreign), record.foreign, float(own))
    if 0.0 <= issued < len(record.pairs) and is_present(record.pairs[int(issued)].share):
        return int(issued)
    return NO_COLUMN


@step
def reward_of(record: PairedRecord, column: int) -> float:
    return where(is_present(record.outcome), record.outcome, record.pairs[column].feedback)
