"""The rule as the engine sees it: the forecaster proposes, and the net decides."""

from typing import Any

from attrs import evolve

from saol_es.reducer.compiler.structs import Array, Struct, integer, outlined, part
from saol_es.reducer.portable import is_present
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.forecast_2 import combining, ridges
from saol_es.reducer.rules.forecast_2.forecaster import Forecaster, Grounds, Work
from saol_es.reducer.rules.forecast_2.net import Net, Wager
from saol_es.reducer.rules.forecast_2.seasons import CYCLES, FIRST_SEASONAL
from saol_es.reducer.trace import Trace, in_stages

_COMBINERS = ("average", *(f"mlpol, memory {memory:.0f}" for memory in combining.MEMORIES))
_CORRECTORS = (
    "no correction",
    *(
        f"ridge on {size:.0f} features, memory {memory:.0f}"
        + (f", by {CYCLES[index - FIRST_SEASONAL]}" if index >= FIRST_SEASONAL else "")
        for index, (size, memory) in enumerate(zip(ridges.SIZES, ridges.MEMORIES, strict=True))
        if index
    ),
)


class Memo(Struct):
    grounds = part(Grounds)
    wager = part(Wager)
    # How many experts were present.
    count = integer()
    is_timely = integer()


class DefaultForecast(Rule):
    """Combine forecasts with nothing to tune, and with a bound on the regret over every interval.

    The forecaster, which is heuristic, proposes `h`. The net issues `(M h + sum s x) / (M + sum s)`, where
    the stake `s` on a forecast `x` stays 0 until its expert has beaten the decisions for some time.
    """

    memo_type = Memo
    work_type = Work

    forecaster = part(Forecaster)
    net = part(Net)

    def decide(self, memo: Memo, work: Work, record: Any, round_number: int) -> None:
        self.propose(memo, work, record, round_number, True)
        self.net.advance(round_number, memo.count)
        if not memo.count:
            return
        self.forecaster.note_issued(memo.grounds)
        self.net.decide(record.context, memo.wager)
        record.decision = memo.wager.decision

    def reconsider(self, memo: Memo, work: Work, record: Any, clock: int) -> None:
        self.propose(memo, work, record, clock, False)

    @outlined
    def propose(self, memo: Memo, work: Work, record: Any, round_number: int, is_timely: bool) -> None:
        forecasts = memo.grounds.forecasts
        forecasts.take(record.context)
        memo.count, memo.is_timely, memo.wager.average = forecasts.count, is_timely, forecasts.average
        if memo.count:
            self.forecaster.propose(memo.grounds, work, record, round_number, is_timely)
            memo.wager.forecast = memo.grounds.forecast

    def describe(self, memo: Memo, work: Work, record: Any, weights: Array[float]) -> None:
        grounds, wager = memo.grounds, memo.wager
        self.forecaster.lessons.combiner.describe(grounds.forecasts, grounds.combination, weights)
        self.net.describe(record.context, wager, wager.forecasters_share, weights)
        weights[len(record.context)] = wager.forecasters_share * (grounds.forecast - grounds.combination.mix)

    def learn(self, memo: Memo, work: Work, record: Any, round_number: int, clock: int) -> bool:
        if not (memo.count and is_present(record.outcome)):
            return False
        if memo.is_timely:  # The stakes of an expired round are no longer known.
            self.net.learn(record.context, record.outcome, memo.wager, work.scratch)
        return self.forecaster.learn(memo.grounds, work, record, round_number if memo.is_timely else 0)

    def net_sums(self) -> bytes:
        return self.net.cells_of("totals").tobytes()

    def explain(self, memo: Memo, trace: Trace) -> Trace:
        if not memo.count:
            return trace
        grounds, combination, correction = memo.grounds, memo.grounds.combination, memo.grounds.correction
        stages = [
            zip(_COMBINERS, combination.shares, grounds.forecasts.average + combination.leans, strict=True)
        ]
        if grounds.is_corrected:
            stages.append(zip(_CORRECTORS, correction.shares, correction.proposals, strict=True))
        return evolve(trace, candidates=in_stages([*stages, *memo.wager.stages()]))
