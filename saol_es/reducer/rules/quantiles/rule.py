"""The order of the steps: scale, propose, blend, calibrate; then learn each from the outcome."""

from typing import Any

import numpy as np
from attrs import evolve

from saol_es.model.events import ABSENT
from saol_es.reducer.arrays import fill
from saol_es.reducer.compiler.lanes import WIDTH, Lanes, lane, larger, spread, total
from saol_es.reducer.compiler.structs import (
    Array,
    Struct,
    array,
    integer,
    lanes,
    number,
    outlined,
    part,
    remembered,
)
from saol_es.reducer.portable import clip, flushed, is_present
from saol_es.reducer.records import ExpertQuantilesRecord
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.quantiles.blend import Blend, Stakes
from saol_es.reducer.rules.quantiles.experts import FromExperts
from saol_es.reducer.rules.quantiles.leads import ScaleByLead
from saol_es.reducer.rules.quantiles.levels import Band, adopt_levels, eight_from, per_band, with_lane
from saol_es.reducer.rules.quantiles.possible import Range, put_in_order
from saol_es.reducer.rules.quantiles.proposals import CANDIDATES, FromPoints, Proposals, Source
from saol_es.reducer.rules.quantiles.scale import Outlook, Scale
from saol_es.reducer.trace import Candidate, Trace

# A balance of this many misses, plus the round's age, moves a quantile by one scale.
PATIENCE = 512.0


class QuantileMemo(Struct):
    outlook = part(Outlook)
    stakes = part(Stakes)
    proposals = array(part(Proposals), per_band)
    source = part(Struct)
    # What regrets are divided by, to lie in [-1, 1].
    unit = number()
    floor = number()
    ceiling = number()
    is_issued = integer()


class Quantiles(Struct):
    """Issues quantiles, given a point forecast."""

    # Whether the widest interval is made to hold the point forecast, as it is from revision 2 on.
    holds_point = False

    bands = array(part(Band), per_band)
    scale = part(Scale)
    source = part(Source)  # type: ignore[type-abstract]
    blend = part(Blend)
    # For each level, the sum of its pulls: how many fewer outcomes fell below it than should have.
    balances = array(lanes(), per_band)
    possible = part(Range)

    def decide(self, memo: QuantileMemo, work: Any, record: Any, round_number: int) -> None:
        memo.is_issued = is_present(record.decision)
        if not memo.is_issued:
            fill(record.quantiles, ABSENT)
            return
        if self.blend.rounds == 0.0:
            adopt_levels(self.bands, self.settings.quantile_levels)
        self.scale.note_time(record)
        memo.outlook.has_expired = False
        self.propose(memo, work, record, record.decision, round_number)
        self.scale.advance(memo.outlook)
        self.blend.stake(memo.stakes)
        self.mix(memo, memo.stakes.shares())
        self.calibrate(memo, record.quantiles)

    def reconsider(self, memo: QuantileMemo, work: Any, record: Any, clock: int) -> None:
        point = self.scale.stand_in(record.context)
        memo.is_issued, memo.outlook.has_expired = is_present(point) and self.blend.rounds > 0.0, True
        if memo.is_issued:
            self.propose(memo, work, record, point, clock)

    @outlined
    def propose(self, memo: QuantileMemo, work: Any, record: Any, point: float, round_number: int) -> None:
        outlook = memo.outlook
        outlook.point = outlook.centre = point
        size = self.source.locate(memo, work, record, self.bands, self.scale)
        self.scale.look(outlook, record, size, round_number)
        self.source.propose(memo, work, self.bands, self.scale.evidence(outlook))
        lowest, highest = self.source.extremes(memo, work, record)
        memo.floor = self.possible.floor(outlook.centre, lowest)
        memo.ceiling = self.possible.ceiling(outlook.centre, highest)
        for proposed in memo.proposals:
            for each in range(CANDIDATES):
                proposed.candidates[each] = clip(proposed.candidates[each], memo.floor, memo.ceiling)

    def mix(self, memo: QuantileMemo, shares: Lanes) -> None:
        distance = 0.0
        for band, proposed in zip(self.bands, memo.proposals):
            offsets, furthest = spread(0.0), spread(0.0)
            # Taken from the first candidate, so that where all agree the blend is exactly their value.
            for each in range(1, CANDIDATES):
                offsets += lane(shares, each) * (proposed.candidates[each] - proposed.candidates[0])
            proposed.blended = proposed.candidates[0] + offsets
            for each in range(CANDIDATES):
                furthest = larger(furthest, abs(proposed.candidates[each] - proposed.blended))
            distance += total(band.shares * larger(band.levels, 1.0 - band.levels) * furthest)
        memo.unit = larger(0.25 * memo.outlook.scale, distance)

    def calibrate(self, memo: QuantileMemo, issued: Array[float]) -> None:
        """Move each quantile by its balance, and then to the nearest values that are possible."""
        outlook = memo.outlook
        nudge = outlook.scale / (PATIENCE + outlook.age)
        for index in range(len(self.bands)):
            nudged = memo.proposals[index].blended + nudge * self.balances[index]
            for level in range(index * WIDTH, min((index + 1) * WIDTH, len(issued))):
                issued[level] = lane(nudged, level)
        put_in_order(issued)
        for level in range(len(issued)):
            issued[level] = clip(issued[level], memo.floor, memo.ceiling)
        for index in range(len(self.bands)):
            memo.proposals[index].calibrated = eight_from(issued, index * WIDTH, 0.0)
        # The balances go by the values before rounding, so that they can move a quantile across a gap.
        for level in range(len(issued)):
            issued[level] = self.possible.rounded(issued[level], memo.floor, memo.ceiling, outlook.scale)
        # Under the pinball loss the point forecast is itself a quantile, and may belong outside.
        levels = self.settings.quantile_levels
        if self.holds_point and levels[0] < self.settings.quantile < levels[len(issued) - 1]:
            self.possible.reach_out(issued, outlook.point, memo.floor, memo.ceiling)

    def expire(self, memo: QuantileMemo) -> None:
        """Nobody wins or loses on a round that is given up."""
        if memo.is_issued:
            self.blend.pay(memo.stakes, spread(0.0))

    @outlined
    def learn(self, memo: QuantileMemo, work: Any, outcome: float, round_number: int) -> None:
        if not (memo.is_issued and is_present(outcome)):
            return
        # An expired round's memo is gone, so it teaches only the candidates.
        if not memo.outlook.has_expired:
            self.blend.pay(memo.stakes, self.regrets(memo, outcome))
            if memo.outlook.scale > 0.0:
                for index in range(len(self.bands)):
                    self.balances[index] += self.bands[index].pull(memo.proposals[index].calibrated, outcome)
        self.teach_candidates(memo, work, outcome, round_number)

    def regrets(self, memo: QuantileMemo, outcome: float) -> Lanes:
        """How much better each candidate was than the blend, at most, by the slope of the loss."""
        regrets = spread(0.0)
        if memo.outlook.scale > 0.0:
            for each in range(CANDIDATES):
                gains = spread(0.0)
                for band, proposed in zip(self.bands, memo.proposals):
                    pulls = band.shares * band.pull(proposed.blended, outcome)
                    gains += pulls * (proposed.candidates[each] - proposed.blended)
                regrets = with_lane(regrets, each, total(gains))
            regrets = clip(flushed(regrets * (1.0 / memo.unit)), -1.0, 1.0)
        return regrets

    def teach_candidates(self, memo: QuantileMemo, work: Any, outcome: float, round_number: int) -> None:
        if memo.outlook.scale > 0.0:
            # A scale from before any outcome was a guess, whose misses say nothing of later ones.
            if memo.outlook.usual_error > 0.0:
                self.source.learn_skews(memo, self.bands, outcome, self.scale.outcomes)
            self.source.review(memo, work, self.bands, outcome, self.scale.outcomes)
        self.scale.learn(memo.outlook, outcome, round_number)
        self.possible.learn(outcome)

    def candidates(self, memo: QuantileMemo) -> tuple[Candidate, ...]:
        """Who took part, each with a proposal for every level. This runs only in Python."""
        if not memo.is_issued:
            return ()
        proposals = np.hstack([list(band.candidates) for band in memo.proposals])[:, : self.shape.quantiles]
        return tuple(
            Candidate(name, None, 1, None, float(share), tuple(proposal.tolist()))
            for name, share, proposal in zip(self.source.names, memo.stakes.shares(), proposals, strict=True)
        )


class Both(Struct):
    """A memo, or scratch space, for each of the two rules."""

    point = part(Struct)
    quantiles = part(Struct)


class WithQuantiles(Rule):
    """A point rule, untouched, and quantiles around its decisions."""

    point = part(Rule)  # type: ignore[type-abstract]
    quantiles = part(Quantiles)

    def decide(self, memo: Any, work: Any, record: Any, round_number: int) -> None:
        self.point.decide(memo.point, work.point, record, round_number)
        self.quantiles.decide(memo.quantiles, work.quantiles, record, round_number)

    def reconsider(self, memo: Any, work: Any, record: Any, clock: int) -> None:
        self.point.reconsider(memo.point, work.point, record, clock)
        self.quantiles.reconsider(memo.quantiles, work.quantiles, record, clock)

    def describe(self, memo: Any, work: Any, record: Any, weights: Array[float]) -> None:
        self.point.describe(memo.point, work.point, record, weights)

    def learn(self, memo: Any, work: Any, record: Any, round_number: int, clock: int) -> bool:
        self.quantiles.learn(memo.quantiles, work.quantiles, record.outcome, round_number)
        return self.point.learn(memo.point, work.point, record, round_number, clock)

    def expire(self, memo: Any) -> None:
        self.point.expire(memo.point)
        self.quantiles.expire(memo.quantiles)

    def explain(self, memo: Any, trace: Trace) -> Trace:
        trace = self.point.explain(memo.point, trace)
        return evolve(trace, quantile_candidates=self.quantiles.candidates(memo.quantiles))

    def net_sums(self) -> bytes:
        return self.point.net_sums()


@remembered
def with_quantiles(rule: type[Rule], from_experts: bool, revision: int) -> type[Rule]:
    """The rule, issuing quantiles too: from the experts' own quantiles, or around its point forecast."""
    source = FromExperts if from_experts else FromPoints
    # The experts' own quantiles already widen with the lead.
    scale = ScaleByLead if revision > 1 and not from_experts else Scale.having(has_width=from_experts)
    quantiles = Quantiles.having(source=part(source), scale=part(scale), holds_point=revision > 1)
    memo = QuantileMemo.having(outlook=part(scale.outlook_type), source=part(source.memo_type))
    return WithQuantiles.having(
        point=part(rule),
        record_type=ExpertQuantilesRecord if from_experts else rule.record_type,
        quantiles=part(quantiles),
        memo_type=Both.having(point=part(rule.memo_type), quantiles=part(memo)),
        work_type=Both.having(point=part(rule.work_type), quantiles=part(source.work_type)),
    )
