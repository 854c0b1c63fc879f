"""Inverse gap weighting, as in SquareCB (Foster and Rakhlin, 2020).

The arm with the least expected loss leads, and takes what the others leave. Each of those has the chance

    1 / (arms * (1 + 6 * gap * sqrt(its rewards) / the deviation of the losses + its doubt)).
"""

from attrs import evolve

from saol_es.model.events import ABSENT
from saol_es.reducer.arrays import count_present
from saol_es.reducer.compiler.lanes import larger, smaller, sqrt, where
from saol_es.reducer.compiler.structs import (
    Array,
    Shape,
    Struct,
    array,
    number,
    part,
    per_column,
    per_key,
    present,
)
from saol_es.reducer.draws import uniform
from saol_es.reducer.portable import flushed, is_present
from saol_es.reducer.records import PairedRecord
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.keys import UNKNOWN
from saol_es.reducer.rules.problems import experts
from saol_es.reducer.rules.problems.experts import NO_COLUMN, issued_column, reward_of
from saol_es.reducer.rules.routing.arrivals import Arrivals
from saol_es.reducer.rules.routing.context import Context, Places, per_feature
from saol_es.reducer.rules.routing.regression import ROW, SCHEDULE, Regression
from saol_es.reducer.rules.routing.spread import Spread
from saol_es.reducer.trace import Candidate, Draw, Trace

# A loss counts as at most this many times as far from the mean as any before it. So one spike is cut
# down, and spikes that keep coming soon count in full.
_GROWTH = 3.0
_GREED = 6.0
# Rewards beyond this many make the rule no surer of an arm, since the arm may change.
_SUREST = 1_024.0
# The share of the traffic that is spread evenly over the arms, at least.
_LEAST_EXPLORATION = 0.01
# A category's offset starts as if it had seen six errors of 0, and follows about its last 64.
_OFFSET_PRIOR, _OFFSET_MEMORY = 6.0, 64.0


def per_arm(shape: Shape) -> int:
    return shape.arms


class Offset(Struct):
    """How much more an arm loses in one category than the regression expects."""

    value = number()
    rewards = number()

    def learn(self, error: float) -> None:
        self.rewards = smaller(self.rewards + 1.0, _OFFSET_MEMORY)
        self.value = flushed(self.value + error / (self.rewards + _OFFSET_PRIOR))


class Arm(Struct):
    arrivals = part(Arrivals)
    # The rewards that the regression has learned.
    learned = number()
    regression = part(Regression)
    offsets = array(part(Offset), per_key)

    def rank(self) -> int:
        """An arm with no reward yet leads only if no other can, and one in doubt comes after even that."""
        return 2 * (self.arrivals.doubt() > 0.0) + (self.learned == 0.0)


class Memo(experts.Memo):
    # By column. It is NaN unless that is an arm on offer, with a reward.
    expected = array(number(ABSENT), per_column)
    recent = array(number(), per_feature)


class Work(Struct):
    row = part(ROW)
    shares = array(number(), per_column)
    # The number of each column's category, or NaN.
    categories = array(number(), per_column)


class Router(Rule):
    record_type = PairedRecord
    memo_type = Memo
    work_type = Work
    grown_sizes = ("arms", "features")

    context = part(Context)
    losses = part(Spread)
    arrivals = part(Arrivals)
    # Their clock is the count of rewards, so that a short interval has some, however late they come.
    intervals = part(SCHEDULE)
    places = part(Places)
    arms = array(part(Arm), per_arm)

    def arms_with(self, record: PairedRecord) -> int:
        count = self.places.count
        for column in range(len(record.pairs)):
            count += is_present(record.pairs[column].share) and not self.places.numbers[column]
        return count

    def needs_room(self, record: PairedRecord) -> bool:
        has_new = (
            self.arms_with(record) > len(self.arms)
            or self.context.features_with(record) > self.shape.features
        )
        return self.context.lacks_keys(record) or has_new

    def grown(self, record: PairedRecord) -> Shape:
        return self.shape._replace(
            arms=int(self.arms_with(record)),
            features=int(self.context.features_with(record)),
            keys=max(2 * self.shape.keys, 2) if self.context.lacks_keys(record) else self.shape.keys,
        )

    def decide(self, memo: Memo, work: Work, record: PairedRecord, round_number: int) -> None:
        self.context.take_in(record)
        self.context.recall(memo.recent)
        self.read(memo, work, record)
        leader, offered = self.compare(memo, work, record)
        if not offered:
            return
        left = 1.0
        for column in range(len(record.pairs)):
            work.shares[column] = 0.0
            if column != leader and self.is_offered(record, column):
                gap = larger(memo.expected[column] - memo.expected[leader], 0.0)  # 0 where either is absent
                work.shares[column] = self.share(self.arm(column), gap) / offered
                left -= work.shares[column]
        work.shares[leader] = left
        memo.draw(work.shares, record, uniform(self.settings.key, round_number))
        column = issued_column(record, memo.played)
        if column != NO_COLUMN and self.is_offered(record, column):
            self.arm(column).arrivals.play(round_number, self.arrivals)

    def is_offered(self, record: PairedRecord, column: int) -> bool:
        return is_present(record.pairs[column].share) and self.places.find(column, len(self.arms)) != UNKNOWN

    def arm(self, column: int) -> Arm:
        """Only for a column that `is_offered`."""
        return self.arms[self.places.numbers[column] - 1]

    def read(self, memo: Memo, work: Work, record: PairedRecord) -> None:
        self.context.write_terms(record, memo.recent, work.row.features)
        for column, pair in enumerate(record.pairs):
            category = self.context.category(pair)
            work.categories[column] = where(category == UNKNOWN, ABSENT, category)

    def offset(self, arm: Arm, work: Work) -> float:
        offset = 0.0
        for _, category in present(work.categories):
            offset += arm.offsets[int(category)].value
        return offset

    def compare(self, memo: Memo, work: Work, record: PairedRecord) -> tuple[int, int]:
        """Write each arm's expected loss. Return the leader's column, and how many arms are on offer."""
        leader = offered = best_rank = 0
        for column in range(len(record.pairs)):
            memo.expected[column] = ABSENT
            if is_present(record.pairs[column].share) and self.places.add(column, len(self.arms)) != UNKNOWN:
                arm = self.arm(column)
                if arm.learned:
                    memo.expected[column] = arm.regression.predict(work.row) + self.offset(arm, work)
                rank, is_cheaper = arm.rank(), memo.expected[column] < memo.expected[leader]
                if not offered or rank < best_rank or (rank == best_rank and is_cheaper):
                    leader, best_rank = column, rank
                offered += 1
        return leader, offered

    def share(self, arm: Arm, gap: float) -> float:
        """Of an even share of the traffic, for an arm that does not lead."""
        deviation = self.losses.deviation()
        evidence = where(deviation > 0.0, gap * sqrt(smaller(arm.learned, _SUREST)) / deviation, 0.0)
        return larger(1.0 / (1.0 + _GREED * evidence + arm.arrivals.doubt()), _LEAST_EXPLORATION)

    def describe(self, memo: Memo, work: Work, record: PairedRecord, weights: Array[float]) -> None:
        for column in range(len(record.pairs)):
            weights[column] = larger(record.pairs[column].share, 0.0)

    def reconsider(self, memo: Memo, work: Work, record: PairedRecord, clock: int) -> None:
        self.context.recall(memo.recent)
        memo.played = int(record.decision) if 0.0 <= record.decision < len(record.pairs) else NO_COLUMN

    def learn(self, memo: Memo, work: Work, record: PairedRecord, round_number: int, clock: int) -> bool:
        """The regression is of the loss given the arm and the features, so it needs no propensities."""
        column = issued_column(record, memo.played)
        if column == NO_COLUMN or not (
            self.is_offered(record, column) and is_present(reward_of(record, column))
        ):
            return False
        arm, loss = self.arm(column), flushed(reward_of(record, column))
        arm.arrivals.hear(round_number, clock)
        self.arrivals.hear(round_number, clock)
        is_judged = self.losses.can_judge(loss)
        loss = self.losses.include(loss, _GROWTH * self.losses.whole.greatest_deviation)
        fresh = self.intervals.advance(0, self.losses.count)
        for each in self.arms:
            each.regression.advance(self.intervals, fresh)
        if is_judged:
            self.read(memo, work, record)
            self.teach(arm, work, loss)
        return False

    def teach(self, arm: Arm, work: Work, loss: float) -> None:
        arm.learned += 1.0
        error = arm.regression.learn(work.row, loss - self.offset(arm, work), self.losses.deviation())
        named = count_present(work.categories)
        for _, category in present(work.categories):
            # Many categories of one round must not correct more than the whole error between them.
            arm.offsets[int(category)].learn(error / larger(named / _OFFSET_PRIOR, 1.0))

    def explain(self, memo: Memo, trace: Trace) -> Trace:
        """Each arm weighs its intervals apart, so there is one candidate: the expected loss, by column."""
        candidate = Candidate("expected loss", None, 1, None, 1.0, tuple(map(float, memo.expected)))
        draw = Draw(uniform(self.settings.key, trace.round), "columns", memo.played, float(memo.probability))
        return evolve(trace, candidates=(candidate,), draw=draw) if memo.probability else trace
