"""What an audit returns, and the limits that a scheduled check holds it to."""

from collections.abc import Iterator

from attrs import evolve, frozen

from saol_es.display import text_of
from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.replay.audit.findings import Findings
from saol_es.replay.audit.view import audit_view


@frozen(kw_only=True)
class Audit(Findings):
    """The decisions as they were issued, beside the best choice in hindsight. It can be printed.

    Attributes:
        rounds: The scored rounds: `live`, `backtested` (decided with the outcome in hand) and `foreign`.
        rmse, mae, bias: Of decision minus outcome, where decisions are numbers. For labels, `error_rate`.
        skill: The share of the plain average's loss that we saved. It is negative if we lost more.
        loss: Our summed loss, under `loss_function`.
        best_expert: The one that did best against us, of those present for at least half the rounds.
        regret: Our loss less `best_loss`, on the `shared_rounds`. Negative is good.
        greatest_regret: The same against any expert, however brief.
        bound: What the rule guarantees of the regret here, or else `no_bound_because`. Under the default rule
            it is never more than our own loss, and `is_bound_trivial` where it is that.
        timing: When outcomes were learned from, in words.
        panel: Where there are several series, a score that is fair to the small ones: see `Panel`.
        experts, streams, series, periods, horizons: Tables with such figures in each row.
        quantiles, mix, tracking, worst, windows: See `QuantileAudit`, `Mix`, `Tracking` and `Interval`.

    The manual's page on audits lists the other fields.

    >>> with saol_es.open(":memory:") as ledger:
    ...     ledger.observe(ledger.decide({"a": 10, "b": 14}), 13)
    ...     found = saol_es.audit(ledger)
    >>> found.rmse, found.bias, found.best_expert, found.regret
    (1.0, -1.0, 'b', 0.0)
    >>> found.experts["mae"]
    (1.0, 3.0)
    """

    view = audit_view

    def as_backtest(self) -> "Audit":
        """With no round called live, as those of a table are where the outcomes stand apart from them."""
        return evolve(self, live=0, backtested=self.live + self.backtested, committed_late=0)

    def breaches(self, max_regret: float | None = None, max_miscoverage: float | None = None) -> list[str]:
        """Describe each figure above its limit, over the range or in any stream, series, period or horizon.

        Args:
            max_regret: Applies against every expert, however brief, and also to the worst intervals.
            max_miscoverage: As a share: 0.05 lets a 90% interval hold as few as 85% of the outcomes.
        """
        if max_regret != max_regret or not 0 <= (max_miscoverage or 0) < 1:
            raise InputError(
                *(Option("max_regret"), " must be a number, and "),
                *(Option("max_miscoverage"), " a share from 0 to 1, such as 0.05."),
            )
        if max_miscoverage is not None and self.rounds and not (self.quantiles and self.quantiles.levels):
            raise InputError(
                Option("max_miscoverage"), " checks quantiles, and none were issued in those rounds."
            )
        limits = {"regret": max_regret, "miscoverage": max_miscoverage}
        found = [
            f"the {name} {place} is {text_of(figure)}, above {text_of(limit)}"
            for place, *figures in self._checked()
            for (name, limit), figure in zip(limits.items(), figures, strict=True)
            if limit is not None and figure is not None and figure > limit
        ]
        # A check of nothing must not pass for a good one.
        return ["no scored round is witnessed"] if self.unwitnessed and not self.rounds else found

    def _checked(self) -> Iterator[tuple[str, float | None, float | None]]:
        """Each place, with its regret and its miscoverage. A series is too short to judge the second."""
        yield "over the range", self.regret, self.quantiles.miscoverage if self.quantiles else None
        if self.greatest_regret != self.regret:
            brief = max(self.experts, key=lambda row: row["regret"])
            yield f'against "{brief["expert"]}", on its {brief["rounds"]:,} rounds,', brief["regret"], None
        parts = {
            'of stream "{stream}"': self.streams,
            "in {period}": self.periods,
            "at horizon {horizon}": self.horizons,
        }
        for place, table in parts.items():
            yield from (
                (place.format(**row), row["greatest_regret"], row.get("miscoverage")) for row in table or ()
            )
        yield from (
            (f'of series "{row["series"]}"', row["greatest_regret"], None) for row in self.series or ()
        )
        yield from (
            (f"on rounds {row['first']} to {row['last']}", row["regret"], None) for row in self.intervals
        )
