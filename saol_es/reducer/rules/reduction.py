"""The paper's reduction: one instance of a learner on each active interval, weighted by a meta rule."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from attrs import evolve

from saol_es.reducer.compiler.lanes import WIDTH, Lanes, any_lane, lane, lane_numbers, spread, total, where
from saol_es.reducer.compiler.structs import Array, Shape, Struct, array, integer, lanes, number, part
from saol_es.reducer.draws import uniform
from saol_es.reducer.portable import difference, is_present
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.intervals import Intervals
from saol_es.reducer.rules.learners.base import Learner
from saol_es.reducer.rules.meta.base import Meta
from saol_es.reducer.rules.problems.base import Problem
from saol_es.reducer.trace import Candidate, Draw, Trace


class Block(Struct):
    """Eight instances of the learner."""

    intervals = part(Intervals)
    learner = part(Learner)


class Memo(Struct):
    """What every candidate proposed, and its weight. A block gives a group for each offer of its learner."""

    is_decided = integer()
    drawn = integer()
    problem: Any = part(Struct)
    mixture = array(number(), 0)
    weights = array(lanes(), 0)
    proposals = array(array(lanes(), 0), 0)


class Work(Struct):
    problem: Any = part(Struct)
    # When deciding, the weights that the decision follows; when learning, the gains.
    per_group = array(lanes(), 0)


class Reduction(Rule):
    learner_name: ClassVar[str] = ""
    offers = 1

    problem = part(Problem)  # type: ignore[type-abstract]
    meta = part(Meta)
    blocks = array(part(Block), 0)

    def decide(self, memo: Memo, work: Work, record: Any, round_number: int) -> None:
        self.advance(round_number)
        if self.propose(memo, work, record, round_number):
            self.problem.issue(memo.problem, work.problem, memo.mixture, record, round_number)

    def reconsider(self, memo: Memo, work: Work, record: Any, clock: int) -> None:
        self.propose(memo, work, record, clock)
        self.problem.recall(memo.problem, record)

    def propose(self, memo: Memo, work: Work, record: Any, round_number: int) -> bool:
        """Mix what the candidates propose, and return whether a decision is possible."""
        memo.is_decided = self.problem.prepare(memo.problem, work.problem, record)
        if not memo.is_decided:
            return False
        self.meta.weigh(memo.weights)
        for group in range(len(memo.proposals)):
            block = self.blocks[group // self.offers]
            self.problem.propose(block, group % self.offers, work.problem, record, memo.proposals[group])
        if self.settings.draw:
            self.draw_candidate(memo, work.per_group, round_number)
        self.mix(memo, work.per_group if self.settings.draw else memo.weights)
        return True

    def advance(self, round_number: int) -> None:
        for index, block in enumerate(self.blocks):
            fresh = block.intervals.advance(index, round_number)
            if any_lane(fresh):
                block.learner.restart(block.intervals, fresh)
            elif index > 0:
                return  # A level starts afresh only when all below it do.
            for offer in range(self.offers):
                self.meta.advance(index * self.offers + offer, block.intervals, fresh)

    def draw_candidate(self, memo: Memo, followed: Array[Lanes], round_number: int) -> None:
        """Put all the weight on one candidate, chosen with its probability (Algorithm 1)."""
        remaining = uniform(self.settings.key, round_number)
        memo.drawn = 0
        for candidate in range(len(followed) * WIDTH):
            weight = lane(memo.weights[candidate // WIDTH], candidate)
            if weight > 0.0 and remaining >= 0.0:
                memo.drawn = candidate
            remaining -= weight
        for group in range(len(followed)):
            followed[group] = 1.0 * (lane_numbers() == memo.drawn - group * WIDTH)

    def mix(self, memo: Memo, weights: Array[Lanes]) -> None:
        for index in range(len(memo.mixture)):
            sums = spread(0.0)
            for shares, proposal in zip(weights, memo.proposals):
                sums += shares * proposal[index]
            memo.mixture[index] = total(sums)

    def describe(self, memo: Memo, work: Work, record: Any, weights: Array[float]) -> None:
        is_drawn = self.settings.draw != 0 and not self.problem.describes_probabilities
        followed = work.per_group if is_drawn else memo.weights
        for group in range(len(followed)):
            block = self.blocks[group // self.offers]
            self.problem.describe(block, work.problem, memo.proposals[group], followed[group], weights)
        self.problem.finish_description(work.problem, record, weights)

    def learn(self, memo: Memo, work: Work, record: Any, round_number: int, clock: int) -> bool:
        if not self.problem.review(memo.problem, work.problem, memo.mixture, record):
            return self.problem.is_screened and is_present(record.outcome)
        if memo.is_decided:
            self.score(memo, work, record, round_number, clock)
        for index, block in enumerate(self.blocks):
            taught = block.intervals.still_in(round_number, clock)
            if any_lane(taught):
                self.problem.teach(block, work.problem, record, memo.proposals[index * self.offers], taught)
        return False

    def score(self, memo: Memo, work: Work, record: Any, round_number: int, clock: int) -> None:
        """Tell the meta rule r_t(I): the mixture's expected loss, minus that of what I proposed."""
        gains, weighted = work.per_group, spread(0.0)
        for group in range(len(gains)):
            gains[group] = self.problem.losses(
                work.problem, record, memo.proposals[group], self.meta.is_linearised
            )
            weighted += memo.weights[group] * gains[group]
        expected = total(weighted)
        for group in range(len(gains)):
            scored = self.blocks[group // self.offers].intervals.still_in(round_number, clock)
            gains[group] = where(scored, difference(expected, gains[group]), 0.0)
        self.meta.learn(gains)

    def explain(self, memo: Memo, trace: Trace) -> Trace:
        if not memo.is_decided:
            return trace
        found, chance = tuple(self.candidates(memo, trace.round)), uniform(self.settings.key, trace.round)
        if self.settings.draw:
            # The paper's schedule leaves no lane idle before the last active one.
            draw = Draw(chance, "candidates", memo.drawn, found[memo.drawn].weight)
            return evolve(trace, candidates=found, draw=draw)
        return evolve(trace, candidates=found, draw=self.problem.draw(memo.problem, chance))

    def candidates(self, memo: Memo, round_number: int) -> Iterator[Candidate]:
        for group, proposal in enumerate(memo.proposals):
            block, offer = divmod(group, self.offers)
            by_lane = np.array(list(proposal)).T.tolist()
            name = self.learner_name + self.blocks[block].learner.offer_names[offer]
            for index, interval in self.blocks[block].intervals.at(block, round_number):
                values = by_lane[index][0] if self.problem.is_scalar else tuple(by_lane[index])
                yield Candidate(name, *interval, float(memo.weights[group][index]), values)


def reduction(
    problem: type[Problem],
    meta: type[Meta],
    learner: type[Learner],
    intervals: type[Intervals],
    name: str,
) -> type[Rule]:
    """Put a rule together."""
    offers = len(learner.offer_names) if meta.is_linearised else 1

    def groups(shape: Shape) -> int:
        return intervals.blocks(shape) * offers

    memo = Memo.having(
        problem=part(problem.memo_type),
        mixture=array(number(), problem.width),
        weights=array(lanes(), groups),
        proposals=array(array(lanes(), problem.width), groups),
    )
    block = Block.having(intervals=part(intervals), learner=part(learner))
    return Reduction.having(
        learner_name=name,
        offers=offers,
        record_type=problem.record_type,
        memo_type=memo,
        work_type=Work.having(problem=part(problem.work_type), per_group=array(lanes(), groups)),
        problem=part(problem),
        meta=part(meta.over(groups)),
        blocks=array(part(block), intervals.blocks),
    )
