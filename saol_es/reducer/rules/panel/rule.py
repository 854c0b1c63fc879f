"""The order of the steps: line the forecasts up, mix, correct, and let the net decide; then learn each."""

from typing import Any

from attrs import evolve

from saol_es.model.events import ABSENT
from saol_es.reducer.arrays import fill, survey
from saol_es.reducer.compiler.lanes import larger, spread, sqrt
from saol_es.reducer.compiler.structs import (
    Array,
    Shape,
    Struct,
    array,
    integer,
    lanes,
    number,
    outlined,
    part,
    per_column,
    per_key,
    per_quantile,
    remembered,
)
from saol_es.reducer.portable import clip, flushed, gap, is_present
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.forecast_3.net import Net, Wager
from saol_es.reducer.rules.forecast_3.rule import DefaultForecast
from saol_es.reducer.rules.keys import UNKNOWN, Keys
from saol_es.reducer.rules.panel.alone import (
    FEW_SERIES,
    MOST_SERIES,
    AloneMemo,
    one_if_alone,
    per_key_if_alone,
)
from saol_es.reducer.rules.panel.correcting import Corrector
from saol_es.reducer.rules.panel.learning import LARGEST_ERROR, MEMORY, Gate, Lesson
from saol_es.reducer.rules.panel.lineup import Lineup, Screen
from saol_es.reducer.rules.panel.mixing import Mixer, Mixture
from saol_es.reducer.rules.panel.quantiles import FromExperts, FromPoints, NoQuantiles
from saol_es.reducer.rules.panel.series import Series
from saol_es.reducer.rules.quantiles.experts import Submission
from saol_es.reducer.rules.quantiles.possible import Range
from saol_es.reducer.rules.quantiles.rule import with_quantiles
from saol_es.reducer.trace import Trace, in_stages

# A time is taken to have at least this many outcomes, so that a small panel remembers enough of them.
_LEAST_TIME = 16.0


class Memo(Struct):
    """A large panel has millions of these pending, so nothing is kept that can be worked out again."""

    # With quantiles, one element: eight guesses at the size of the error.
    guesses = array(lanes(), 0)
    # Of stage 2, in the series' units.
    features = lanes()
    correction = number()
    correction_share = number()
    lineup = part(Lineup)
    mixture = part(Mixture)
    # The series' number, or UNKNOWN if no expert was present.
    series = integer()
    # How many steps the round lay past the newest known outcome, or 0 if it has expired.
    age = number()
    wager = part(Wager)
    # One element where each series has a rule of its own, and otherwise none.
    alone = array(part(AloneMemo), one_if_alone)

    def pooled(self) -> float:
        return self.mixture.mix() + self.correction_share * self.correction


class Work(Struct):
    lesson = part(Lesson)
    # Each quantile's distance from the decision, in widths.
    distances = array(number(), per_quantile)
    submissions = array(part(Submission), per_column)
    scratch = array(number(), lambda shape: shape.columns + 1)
    alone: Any = part(Struct)


class Pooled(Rule):
    """Combine the forecasts of many series, which share weights, a correction and the shape of quantiles.

    One net guards all the series, in the loss's own units, so the bound is on their summed regret.
    """

    grown_sizes = ("own_rules",)

    screen = part(Screen)
    mixer = part(Mixer)
    corrector = part(Corrector)
    net = part(Net)
    quantiles = part(NoQuantiles)
    possible = part(Range)
    # How many outcomes were the newest of their series.
    news = number()
    # How often the outcomes' time has changed, and to what.
    times = integer()
    last_time = number()
    # The most times that a series has had, on average.
    length = number()
    # How far to move from the pooled forecast towards that of a series' own rule.
    alone_gate = part(Gate)
    keys = part(Keys)
    series = array(part(Series), per_key)
    alone = array(part(Rule), per_key_if_alone)  # type: ignore[type-abstract]

    def needs_room(self, record: Any) -> bool:
        return self.needs_key(record) or self.shape.own_rules != self.own_rules_with(self.shape.keys)

    def needs_key(self, record: Any) -> bool:
        return self.keys.room() == 0 and self.keys.find(record.series()) == UNKNOWN

    def own_rules_with(self, keys: int) -> int:
        return 1 if keys <= (MOST_SERIES if self.length >= MEMORY else FEW_SERIES) else 0

    def grown(self, record: Any) -> Shape:
        keys = max(2 * self.shape.keys, 2) if self.needs_key(record) else self.shape.keys
        return self.shape._replace(keys=keys, own_rules=self.own_rules_with(keys))

    def has_series(self, memo: Memo) -> bool:
        return 0 <= memo.series < len(self.series)

    def decide(self, memo: Memo, work: Work, record: Any, round_number: int) -> None:
        memo.series = self.keys.add(record.series())
        self.net.advance(round_number, self.propose(memo, work, record, True))
        if not self.has_series(memo):
            fill(record.quantiles, ABSENT)
            return
        series, share = self.series[memo.series], 1.0
        for own in memo.alone:
            self.alone[memo.series].decide(own.memo, work.alone, record, series.rounds)
            own.round, own.forecast = series.rounds, record.decision
            # The pooled forecast has at most the other series' part, so a lone series is left alone.
            share = (1.0 - 1.0 / self.keys.count) * (1.0 - self.alone_gate.share())
            move = gap(memo.wager.forecast, own.forecast)
            own.pooled_weight = share * series.allowed(move)
            memo.wager.forecast = own.forecast + own.pooled_weight * move
        self.net.decide(record.context, memo.wager)
        record.decision = memo.wager.decision
        self.quantiles.decide(memo, work, record, series, share, self.times, self.possible)

    def reconsider(self, memo: Memo, work: Work, record: Any, clock: int) -> None:
        memo.series = self.keys.find(record.series())
        self.propose(memo, work, record, False)
        if self.has_series(memo) and len(self.alone):
            own = memo.alone[0]
            own.round = self.series[memo.series].rounds
            self.alone[memo.series].reconsider(own.memo, work.alone, record, own.round)

    @outlined
    def propose(self, memo: Memo, work: Work, record: Any, is_timely: bool) -> int:
        """Write the pooled forecast into the wager, and return how many experts are present."""
        context = record.context
        count, summed, lowest, highest = survey(context)
        if not (count and self.has_series(memo)):
            memo.series = UNKNOWN
            return count
        series, memo.age = self.series[memo.series], 0.0
        if is_timely:
            series.note_round(record.time)
            memo.age = series.age(record.time)
        memo.wager.average = clip(flushed(summed) / count, lowest, highest)
        self.screen.line_up(memo.lineup, series, context, memo.wager.average, work.scratch)
        self.mixer.mix(memo.mixture, memo.lineup, series, context, lowest, highest)
        memo.features, memo.correction, memo.correction_share = spread(0.0), 0.0, 0.0
        if self.settings.offset and series.scale and is_timely:
            self.corrector.correct(memo, series, self.possible)
        memo.wager.forecast = memo.pooled()
        return count

    def expire(self, memo: Memo) -> None:
        if self.has_series(memo):
            self.series[memo.series].awaited -= 1
            if len(self.alone) and memo.alone[0].round:
                self.alone[memo.series].expire(memo.alone[0].memo)

    def learn(self, memo: Memo, work: Work, record: Any, round_number: int, clock: int) -> bool:
        if not self.has_series(memo):
            return False
        series = self.series[memo.series]
        series.awaited -= memo.age > 0.0
        if len(self.alone) and memo.alone[0].round:
            own = memo.alone[0]
            self.alone[memo.series].learn(own.memo, work.alone, record, own.round, series.rounds)
        if is_present(record.outcome):
            self.learn_pooled(memo, work, record, series)
        return False

    @outlined
    def learn_pooled(self, memo: Memo, work: Work, record: Any, series: Series) -> None:
        """An expired round teaches only the mix: the rest would judge a forecast that was never issued."""
        lineup, lesson, outcome = memo.lineup, work.lesson, record.outcome
        lesson.outcome, lesson.age = outcome, larger(memo.age, 1.0)
        self.keep_time(series, record, lesson)
        self.possible.learn(outcome)
        self.screen.learn(lineup, series, record.context, outcome)
        series.learn_scale(lineup, outcome)
        if series.scale:
            lesson.set_unit(
                sqrt(series.scale * series.scale + 0.5 * lineup.spread * lineup.spread), lineup.centre
            )
            todays_mix = self.mixer.learn(memo.mixture, lineup, series, record.context, lesson)
            reach = LARGEST_ERROR * lesson.unit
            series.learn_errors(
                lineup, record.context, outcome, clip(gap(outcome, memo.mixture.mix()), -reach, reach)
            )
            if memo.age:
                self.corrector.learn(memo, todays_mix, lesson, self.possible)
            if memo.age and len(self.alone) and memo.alone[0].round:
                move = gap(memo.alone[0].forecast, memo.pooled())
                self.alone_gate.learn(lesson, memo.pooled(), move, lesson.kept(MEMORY))
        if memo.age:
            self.net.learn(record.context, outcome, memo.wager, work.scratch)
            self.quantiles.learn(memo, work, record, series, self.possible)

    def keep_time(self, series: Series, record: Any, lesson: Lesson) -> None:
        """One time passes between two outcomes of a series, so series that have ended do not count."""
        lesson.elapsed = 0.0
        if series.note_outcome(record.time, record.outcome):
            self.news += 1.0
            lesson.elapsed, series.known_at = 1.0 / (self.news - series.known_at + _LEAST_TIME), self.news
            self.length = larger(self.news / self.keys.count, self.length)
        if record.time != self.last_time:
            self.times, self.last_time = self.times + 1, record.time if is_present(record.time) else 0.0
        lesson.time = self.times

    def describe(self, memo: Memo, work: Work, record: Any, weights: Array[float]) -> None:
        context, wager, share = record.context, memo.wager, 1.0
        for own in memo.alone:
            self.alone[memo.series].describe(own.memo, work.alone, record, weights)
            share = own.pooled_weight
            for index in range(len(context) + 1):
                weights[index] *= (1.0 - share) * wager.forecasters_share
        share *= wager.forecasters_share
        self.mixer.describe(memo.mixture, memo.lineup, self.series[memo.series], context, share, weights)
        weights[len(context)] += share * memo.correction_share * memo.correction
        self.net.describe(context, wager, 1.0, weights)

    def net_sums(self) -> bytes:
        return self.net.cells_of("totals").tobytes()

    def explain(self, memo: Memo, trace: Trace) -> Trace:
        if not self.has_series(memo):
            return trace
        mixture, mix = memo.mixture, memo.mixture.mix()
        # Each stage moves some share of the way from one proposal to another.
        moves = [
            ("steady weights", mixture.steady, "quick weights", mixture.quick, mixture.quick_share),
            ("no correction", mix, "shared correction", mix + memo.correction, memo.correction_share),
            *(
                ("the series alone", own.forecast, "pooled", memo.pooled(), own.pooled_weight)
                for own in memo.alone
                if own.round
            ),
        ]
        stages = [[(old, 1.0 - share, start), (new, share, end)] for old, start, new, end, share in moves]
        return evolve(trace, candidates=in_stages([*stages, *memo.wager.stages()]))


@remembered
def panel_rule(has_quantiles: bool, from_experts: bool) -> type[Rule]:
    """The rule with no quantiles, or with those from points or from the experts' own."""
    single = with_quantiles(DefaultForecast, from_experts, 2) if has_quantiles else DefaultForecast
    return Pooled.having(
        quantiles=part(FromExperts if from_experts else FromPoints if has_quantiles else NoQuantiles),
        alone=array(part(single), per_key_if_alone),
        record_type=single.record_type,
        memo_type=Memo.having(
            alone=array(part(AloneMemo.having(memo=part(single.memo_type))), one_if_alone),
            guesses=array(lanes(), int(has_quantiles)),
        ),
        work_type=Work.having(alone=part(single.work_type)),
    )
