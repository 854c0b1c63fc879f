"""What an audit finds. Losses are sums in the user's units, and None marks what does not apply."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from attrs import asdict, frozen

from saol_es.display import Displayed, Table
from saol_es.model.options import Option, Phrase


@frozen(kw_only=True)
class Comparator(Displayed):
    """How the best fixed choice in hindsight was found, in a problem that has no experts.

    Attributes:
        method: The method, in words.
        is_exact: If not, a better choice may exist, or its loss is an estimate.
        coefficients: The predictor or the point, or None for a bandit's arm.

    >>> rows = [{"x": x, "y": 2 * x + 1} for x in (3, 1, 4, 2)]
    >>> found = saol_es.backtest(rows, problem="regression").audit.comparator
    >>> found.method, [round(value) for value in found.coefficients["coefficient"]]
    ('least squares', [1, 2])
    """

    method: str
    is_exact: bool = True
    coefficients: Table | None = None


@frozen(kw_only=True)
class Mix(Displayed):
    """The best fixed convex mix of the experts. An absent expert is taken to repeat our decision.

    Attributes:
        loss, regret: The mix's loss, and ours less that.
        weights: By expert, heaviest first, without those that have none.
        method, is_exact: How it was found, and whether no better mix can exist.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.ingest([{"y": y, "low": y - 1, "high": y + 3} for y in (10, 14, 12)])
    ...     mix = saol_es.audit(ledger, mix=True).mix
    >>> {name: round(weight, 2) for name, weight in mix.weights.items()}
    {'low': 0.75, 'high': 0.25}
    """

    loss: float
    regret: float
    weights: dict[str, float]
    method: str
    is_exact: bool


@frozen(kw_only=True)
class Tracking(Displayed):
    """The best sequence of experts with at most `switches` switches.

    Attributes:
        loss, regret: The sequence's loss, and ours less that.
        expected_regret: In `experts`, the mean of the regret over the draws.
        bound: What the rule guarantees of that regret, or None.
        segments: A row for each expert followed, with its `first` and `last` round.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.ingest([{"y": y, "a": 10, "b": 12} for y in (10, 10, 12)])
    ...     tracking = saol_es.audit(ledger, switches=1).tracking
    >>> tracking.loss, tracking.segments["expert"], tracking.segments["first"]
    (0.0, ('a', 'b'), (1, 3))
    """

    switches: int
    loss: float
    regret: float
    expected_regret: float | None
    bound: float | None
    segments: Table


@frozen(kw_only=True)
class Interval(Displayed):
    """Consecutive rounds of one stream on which some expert did best against us.

    Attributes:
        first, last, earliest, latest: Its ends, as rounds and as times.
        rounds, loss: How many of its rounds were scored, and our loss on them.
        best_expert, best_loss, regret: The expert that gained most on us there, however few of the rounds
            it shared, its loss, and that gain. An audit of the interval has it as `greatest_regret`.
        expected_regret, bound: As in an `Audit`.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.ingest([{"y": y, "a": 10, "b": 12} for y in (11, 11, 12)])
    ...     worst = saol_es.audit(ledger, worst=True).worst
    >>> worst.first, worst.last, worst.best_expert
    (3, 3, 'b')
    """

    stream: str
    first: int
    last: int
    earliest: datetime | None
    latest: datetime | None
    rounds: int
    loss: float
    best_expert: str
    best_loss: float
    regret: float
    expected_regret: float | None
    bound: float | None


@frozen(kw_only=True)
class QuantileAudit(Displayed):
    """How the issued quantiles fared. Its figures are means over the scored rounds.

    Attributes:
        pinball, wis: The pinball loss over all levels, and twice that: the weighted interval score.
        average_wis: That of the experts' quantiles, averaged level by level, if they give any.
        has_points: False where the experts gave nothing but quantiles.
        miscoverage: The most by which an interval's coverage fell short of its nominal one, as a share.
            For a level with no mirror, such as a lone 0.01, it is how far off `below` was.
        intervals: For each central interval, widest first: `nominal`, `coverage` and `width`.
        levels: For each level, its `pinball` loss and the share of outcomes `below` it.
        experts: For each expert that gives quantiles, its `wis` and `our_wis` on the same rounds and levels.
        crossed: How many of the experts' forecasts had quantiles that crossed, and so were sorted.
        worst: For each interval, the stretch whose misses are the hardest to put down to chance.

    >>> rows = [{"y": day * 7 % 11, "a": 4, "b": 6} for day in range(200)]
    >>> saol_es.backtest(rows, quantiles=[0.1, 0.9]).audit.quantiles.intervals["interval"]
    ('80%',)
    """

    pinball: float | None
    wis: float | None
    average_wis: float | None
    has_points: bool
    miscoverage: float | None
    intervals: Table
    levels: Table
    experts: Table
    crossed: int
    worst: Table


@frozen(kw_only=True)
class Panel(Displayed):
    """How several series fared, with each loss in units of the experts' mean loss on its own series.

    So small series count as much as large ones. Where the experts gave only quantiles, the loss is the WIS.

    Attributes:
        series: How many have a scored round.
        scaled_loss, average_scaled_loss: Our mean loss in those units, and the plain average's.
        dm, p_value: The Diebold-Mariano test of the two, positive where we did better; None if times are few.
        won: The share of the series in which our loss was below the plain average's.
    """

    series: int
    scaled_loss: float
    average_scaled_loss: float
    dm: float | None
    p_value: float | None
    won: float


@frozen(kw_only=True)
class Findings(Displayed):
    """The fields of an `Audit`, which describes them."""

    rounds: int
    panel: Panel | None = None
    rmse: float | None = None
    mae: float | None = None
    bias: float | None = None
    skill: float | None = None
    error_rate: float | None = None

    loss: float
    best_expert: str | None
    best_loss: float | None
    regret: float | None
    greatest_regret: float | None
    shared_rounds: int | None
    shared_loss: float | None
    # A bandit's best loss and regret are estimates, with this standard error.
    is_estimate: bool
    standard_error: float | None = None
    # In `experts`, the means over the draws.
    expected_loss: float | None = None
    expected_regret: float | None = None
    bound: float | None = None
    no_bound_because: str | None = None
    # The regret to a faultless rival, which bounds that of any rule; and whether that is the lesser bound.
    trivial_bound: float | None = None
    is_bound_trivial: bool = False
    average_loss: float | None = None
    average_rmse: float | None = None
    average_mae: float | None = None
    # Where some decisions were foreign, the loss of this log's own.
    shadow_loss: float | None
    shadow_standard_error: float | None = None

    live: int
    backtested: int
    foreign: int
    # Rounds with no outcome yet, and rounds with an outcome but no decision to score.
    pending: int
    unscored: int
    corrections: int
    # Outcomes so far from every forecast that they may be glitches. They are scored all the same.
    wild_outcomes: int
    # Live decisions that were committed more than a day after their own time.
    committed_late: int
    # Of outcomes that came after their decisions: how many more rounds were decided first, on average.
    mean_lag: float | None
    # Of outcomes that say when they became known: how long after their own time that was, on average.
    mean_known_lag: timedelta | None
    # Where only witnessed rounds were asked for: the scored rounds that this left out.
    unwitnessed: int | None = None

    problem: str
    loss_function: str
    timing: str | None
    # The stream and its rounds are None where several streams were audited.
    stream: str | None = None
    # The series that was asked for, if one was.
    only_series: str | None = None
    first: int | None = None
    last: int | None = None
    earliest: datetime | None
    latest: datetime | None
    timezone: str
    as_known_at: datetime | None
    # When the checkpoint was made, in an audit as of one.
    as_of: datetime | None
    is_corrected: bool
    # How many earlier rounds were pruned, and so are in no figure.
    pruned: int = 0
    # In an audit of all streams, how many are in no figure because they were erased or pruned whole.
    removed_streams: int = 0

    comparator: Comparator | None
    experts: Table
    quantiles: QuantileAudit | None
    # Changes of settings that some of the rounds came before, and some after.
    changes: Table | None = None
    # The sum of each stream's regret against its own best expert, and the streams, worst first.
    summed_regret: float | None = None
    streams: Table | None = None
    series: Table | None = None
    periods: Table | None = None
    horizons: Table | None = None
    mix: Mix | None = None
    tracking: Tracking | None = None
    worst: Interval | None = None
    # The worst interval of each length asked for: the paper's strongly adaptive regret.
    windows: tuple[Interval, ...] = ()

    @property
    def intervals(self) -> Table:
        """The worst interval of any length, then of each length asked for."""
        found = [("any", self.worst)] if self.worst else []
        found += [(f"{window.last - window.first + 1:,}", window) for window in self.windows]
        rows = [{"length": length} | asdict(interval) for length, interval in found]
        return Table.from_dicts(rows).without_blank_columns()

    @property
    def has_points(self) -> bool:
        return self.quantiles is None or self.quantiles.has_points

    def cautions(self) -> Iterator[str | Phrase]:
        """What a reader of the figures should know of the rounds behind them."""
        if self.has_points and self.greatest_regret != self.regret and (self.greatest_regret or 0) > 0:
            brief = max(self.experts, key=lambda row: row["regret"])
            yield (
                f'"{brief["expert"]}" did better than we did on its {brief["rounds"]:,} rounds, which are '
                f"too few of the {self.rounds:,} for it to count as the best expert."
            )
        if self.wild_outcomes:
            yield (
                f"Wild outcomes, far from every forecast: {self.wild_outcomes:,}. They are scored. If "
                "they are a code for a missing value, such as -999, read the table with ",
                *(Option("missing"), "."),
            )
        if self.quantiles and self.quantiles.crossed:
            yield (
                f"Experts' forecasts whose quantiles crossed: {self.quantiles.crossed:,}. They were sorted "
                "before they were combined, averaged or scored."
            )
        if self.committed_late:
            yield (
                "Decisions that entered the log more than a day after their own time: "
                f"{self.committed_late:,}. That is usual for past data, but the log cannot show that they "
                "came before their outcomes."
            )
        if self.pruned:
            yield f"Earlier rounds that were pruned, and so are in no figure: {self.pruned:,}."
        if self.removed_streams:
            yield f"Streams that were erased or pruned whole, and are in no figure: {self.removed_streams:,}."
