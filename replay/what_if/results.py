"""The result of a what-if run, from the sums of its streams."""

from collections.abc import Callable
from functools import partial
from itertools import compress, pairwise
from math import sqrt
from typing import Any

from attrs import evolve, frozen

from saol_es.display import Displayed, Table, View, fields_of
from saol_es.history import History
from saol_es.history.eras import differences, first_era
from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.model.setting_values import SettingOptions
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import SumTable
from saol_es.replay.off_policy import Estimator
from saol_es.replay.scoring import Tables, by_group, joining
from saol_es.replay.what_if import reruns
from saol_es.replay.what_if.variants import Variant, plain_names

_CHOSEN = tuple(SettingOptions.__annotations__)
_SIDE_BY_SIDE = ("compared", "issued_loss", "loss", "difference")
# A later one takes the place of an earlier one, figure by figure.
_QUANTILE_TABLES = ("issued_quantiles", "own_quantiles", "shared_quantiles")
_STREAMS = "Streams, greatest difference first"
_ESTIMATE = (
    "The log holds only the rewards that came for the arms that were played. So these losses are doubly "
    "robust estimates, over all the rounds. A 95% interval is two standard errors either way."
)
_SHADOWED = "The rule learned from the logged plays, not from its own."


@frozen(kw_only=True)
class WhatIf(Displayed):
    """How a replay fared, beside the decisions that were issued.

    Attributes:
        changes, left_out: Each setting that differs, as (the log's, this run's); and the columns left out.
        changed: How many of the `rounds` were decided otherwise than they were issued.
        compared: The rounds that both runs scored. `issued_loss` and `loss` are sums over those, under this
            run's loss, and their `difference` is negative where this run did better.
        standard_error: That of the difference, where a bandit's losses are estimates. Those are over all the
            rounds, whether or not a reward came.
        issued_expected_loss, expected_loss: In `experts`, the means over the draws.
        state, saved_head: The hash of the rule's last state, and the head of the log that it was saved as.
        streams, periods: The comparison for each stream; and for a single one, for each tenth of its rounds.
        quantiles: The mean pinball loss and each interval's coverage, as issued and in this run, on the
            rounds and levels that both have.

    >>> ledger = saol_es.open(":memory:")
    >>> _ = ledger.ingest([{"y": 11, "a": 10, "b": 20}])
    >>> run = saol_es.what_if(ledger, ignore="b")
    >>> run.issued_loss, run.loss, run.difference
    (16.0, 1.0, -15.0)
    """

    changes: dict[str, tuple[Any, Any]]
    left_out: tuple[str, ...]
    rounds: int
    changed: int
    compared: int
    issued_loss: float
    loss: float
    difference: float
    standard_error: float | None
    issued_expected_loss: float | None
    expected_loss: float | None
    state: str | None
    saved_head: str | None
    notes: tuple[str, ...]
    settings: Settings
    streams: Table
    periods: Table
    quantiles: Table

    def view(self) -> View:
        changes = [
            f"{name} {'unset' if old is None else old} -> {new}" for name, (old, new) in self.changes.items()
        ]
        facts = fields_of(self, "notes", "settings") | {
            "changes": ", ".join(changes) or (None if self.left_out or not self.state else "none"),
            "left_out": ", ".join(self.left_out) or None,
        }
        streams = Table.from_rows(
            self.streams.names, sorted(self.streams.rows, key=lambda row: -abs(row[-1]))
        )
        tables = {"Periods": self.periods} if self.periods else {_STREAMS: streams}
        return View(
            "What if", facts, tables | {"Quantiles": self.quantiles}, notes=self.notes, ranked=[_STREAMS]
        )


def _side_by_side(tables: Tables) -> tuple[int, float, float, float]:
    rounds, issued, loss = (_total(tables, "compared", field) for field in ("rounds", "our_loss", "loss"))
    return int(rounds), issued, loss, loss - issued


def _estimated(estimator: Estimator, whole: SumTable, tables: Tables) -> tuple[int, float, float, float]:
    issued = _total(tables, "estimated", "issued_loss")
    loss = estimator.loss_in(tables["estimated"], whole) if tables else 0.0
    return round(_total(tables, "estimated", "share")), issued, loss, loss - issued


def _standard_error(estimator: Estimator, whole: SumTable) -> float:
    """Refuse where the log can say nothing of the run's choices."""
    estimate = estimator.estimate(whole)
    if estimate.without_chance.any():
        arms = ", ".join(compress(whole.row_names, estimate.without_chance))
        percent = 100 * estimate.without_chance.sum() / whole.total("share")
        raise InputError(
            f"the log gave this policy's choices ({arms}) no chance on {percent:.3g}% of the rounds, so it "
            "cannot say what they would have lost. Compare only rounds in which the router explored, with ",
            Option("first"),
            " and ",
            Option("last"),
            ".",
        )
    if not estimator.rewards.total("rewards"):
        raise InputError("no reward has come for these rounds, so there is nothing to estimate from.")
    return sqrt(estimate.variance.sum())


def _pooled(table: SumTable) -> SumTable:
    return SumTable.joining([evolve(table, groups=0 * table.groups)])


def _total(tables: Tables, name: str, field: str) -> float:
    """A stream with no round in the range has no tables."""
    return tables[name].total(field) if tables else 0.0


def result_of(
    history: History,
    variant: Variant,
    runs: list[reruns.Rerun],
    notes: tuple[str, ...],
) -> WhatIf:
    new, whole = variant.settings, joining(run.tables for run in runs)
    compare: Callable[[Tables], tuple[int, float, float, float]] = _side_by_side
    is_drawn, standard_error = "expected_loss" in new.problem_type.figures, None
    if variant.estimator and whole:
        pooled = _pooled(whole["estimated"])
        compare = partial(_estimated, variant.estimator, pooled)
        standard_error = _standard_error(variant.estimator, pooled)
        notes += (_ESTIMATE,) if variant.policy else (_ESTIMATE, _SHADOWED)
    compared, issued_loss, loss, difference = compare(whole)
    era = history.era if variant.is_as_recorded else first_era(new.to_bytes())
    parts = by_group(whole) if len(runs) == 1 else {}
    periods = [
        (start, stop - 1, *compare(parts.get(period, {})))
        for period, (start, stop) in enumerate(pairwise(runs[0].starts) if parts else ())
    ]
    return WhatIf(
        changes={name: pair for name, pair in differences(history.settings, new).items() if name in _CHOSEN},
        left_out=plain_names(variant.left_out),
        rounds=int(_total(whole, "decided", "rounds")),
        changed=int(_total(whole, "decided", "changed")),
        compared=compared,
        issued_loss=issued_loss,
        loss=loss,
        difference=difference,
        standard_error=standard_error,
        issued_expected_loss=_total(whole, "compared", "our_expected_loss") if is_drawn else None,
        expected_loss=_total(whole, "compared", "expected_loss") if is_drawn else None,
        state=None if variant.policy else era.combined({run.stream: run.state for run in runs}),
        saved_head=None,
        notes=notes,
        settings=new,
        streams=Table.from_rows(
            ("stream", *_SIDE_BY_SIDE), ((run.stream, *compare(run.tables)) for run in runs)
        ),
        periods=Table.from_rows(("first", "last", *_SIDE_BY_SIDE), periods),
        quantiles=_quantiles(whole),
    )


def _quantiles(whole: Tables) -> Table:
    """Both sides of a figure rest on the same rounds. Where there are none such, one side is given alone."""
    rows: dict[str, tuple[Any, ...]] = {}
    for table in (whole[name] for name in _QUANTILE_TABLES if name in whole):
        pooled = _pooled(table)
        sides = (
            pooled.mean(side) if side in pooled.columns else [None] * len(pooled)
            for side in ("issued", "this_run")
        )
        rows |= {row[0]: row for row in zip(pooled.row_names, *sides, strict=True)}
    return Table.from_rows(("figure", "issued", "this_run"), rows.values())
