"""The order of the steps: screen, combine and correct; then judge the outcome, and learn."""

from typing import Any

from attrs import evolve

from saol_es.reducer.compiler.lanes import larger
from saol_es.reducer.compiler.structs import Array, Struct, integer, number, part
from saol_es.reducer.portable import gap, is_present
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.forecast_1.combining import Combination, Combiner
from saol_es.reducer.rules.forecast_1.correcting import Correction, Corrector
from saol_es.reducer.rules.forecast_1.guard import Forecasts, Guard
from saol_es.reducer.rules.forecast_1.lineup import CARRIED, COMBINERS, CORRECTORS
from saol_es.reducer.rules.forecast_shared.moments import Factors
from saol_es.reducer.rules.intervals import interval_of
from saol_es.reducer.trace import Candidate, Trace


class Memo(Struct):
    correction = part(Correction)
    combination = part(Combination)
    forecasts = part(Forecasts)
    # How many rounds old the newest known outcome was: 1 where nothing is late, and 0 if the round expired.
    age = number()


class DefaultForecast(Rule):
    """Revision 1 of the default forecast rule, which is frozen: decision = mix + correction.

    The mix is convex in the forecasts, by coin betting over MLpol on intervals. The correction comes from
    coin betting over ridge regressions of the mix's error. No theorem covers it.
    """

    memo_type = Memo
    work_type = Factors

    combiner = part(Combiner)
    corrector = part(Corrector)
    guard = part(Guard)
    # The newest round that has been learned from.
    newest = integer()

    def decide(self, memo: Memo, work: Factors, record: Any, round_number: int) -> None:
        forecasts, combination, correction = memo.forecasts, memo.combination, memo.correction
        self.combiner.advance(round_number)
        if self.settings.offset:
            self.corrector.advance(round_number, work)
        self.guard.screen(record.context, forecasts)
        if not forecasts.count:
            return
        memo.age = round_number - self.newest
        self.combiner.combine(forecasts, combination, round_number)
        record.decision = combination.mix
        if self.settings.offset:
            self.corrector.look_back(forecasts, combination, correction, self.guard, memo.age)
            self.corrector.correct(forecasts, combination, correction, self.guard.reach(), round_number)
            record.decision = correction.decision
        self.guard.last_average = forecasts.average

    def reconsider(self, memo: Memo, work: Factors, record: Any, clock: int) -> None:
        self.guard.screen(record.context, memo.forecasts)
        if memo.forecasts.count:
            self.combiner.combine(memo.forecasts, memo.combination, clock)

    def describe(self, memo: Memo, work: Factors, record: Any, weights: Array[float]) -> None:
        self.combiner.describe(memo.forecasts, memo.combination, weights)
        weights[len(record.context)] = record.decision - memo.combination.mix

    def learn(self, memo: Memo, work: Factors, record: Any, round_number: int, clock: int) -> bool:
        forecasts, outcome = memo.forecasts, record.outcome
        if not (forecasts.count and is_present(outcome)):
            return False
        if self.guard.is_wild(forecasts, outcome):
            self.guard.review(record.context, forecasts, outcome)
            return True
        self.combiner.follow_reach(self.guard.reach())
        taught = self.combiner.panel.still_in(round_number, clock)
        self.combiner.learn(forecasts, memo.combination, outcome, larger(memo.age, 1.0), taught)
        if not memo.age:
            return False  # An outcome this old says nothing of the next one, so only the weights learn.
        if self.settings.offset:
            self.learn_to_correct(memo, outcome, round_number, clock)
        if round_number > self.newest:
            self.newest, self.guard.last_outcome = round_number, outcome
            self.combiner.remember(forecasts, outcome - forecasts.average)
        return False

    def learn_to_correct(self, memo: Memo, outcome: float, round_number: int, clock: int) -> None:
        corrector, forecasts, mix = self.corrector, memo.forecasts, memo.combination.mix
        is_break = corrector.recent.is_break(forecasts, outcome)
        corrector.follow_unit(self.guard.reach())
        if is_break:
            corrector.recent.count, corrector.broken_at = 0, clock
        if corrector.may_learn(round_number):
            corrector.learn(
                forecasts, memo.correction, outcome, gap(outcome, mix), memo.age, round_number, clock
            )
        corrector.take_in(forecasts, outcome, mix, round_number > self.newest)

    def explain(self, memo: Memo, trace: Trace) -> Trace:
        stages = ((COMBINERS[:CARRIED], memo.combination), (CORRECTORS, memo.correction))
        found = tuple(
            Candidate(
                entrant.name, *interval_of(entrant.level, trace.round), float(share), float(proposal), stage
            )
            for stage, (entrants, proposed) in enumerate(stages[: 1 + self.settings.offset], 1)
            for entrant, share, proposal in zip(entrants, proposed.shares, proposed.proposals, strict=False)
        )
        return evolve(trace, candidates=found) if memo.forecasts.count else trace
