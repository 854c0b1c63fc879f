"""The result of a what-if run, from the sums of its streams."""

from itertools import compress
from math import sqrt
from typing import Any

import numpy as np
from attrs import frozen

from saol_es.display import Displayed, Table, View, fields_of
from saol_es.history import History
from saol_es.history.eras import differences, first_era
from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.model.setting_values import SettingOptions
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import SumTable, Tables, in_group, joining, pooled
from saol_es.replay.off_policy import Estimator
from saol_es.replay.what_if.reruns import Rerun
from saol_es.replay.what_if.variants import Variant, plain_names

_CHOSEN = tuple(SettingOptions.__annotations__)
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


def result_of(history: History, variant: Variant, runs: list[Rerun], notes: tuple[str, ...]) -> WhatIf:
    nothing = dict.fromkeys(("decided", "compared"), SumTable.of_rows((), (), ()))
    by_stream = nothing | joining(in_group(run.tables, number) for number, run in enumerate(runs))
    whole, new, estimator, standard_error = pooled(by_stream), variant.settings, variant.estimator, None
    if estimator and whole["compared"]:
        standard_error = _standard_error(estimator, whole["compared"])
        notes += (_ESTIMATE,) if variant.policy else (_ESTIMATE, _SHADOWED)

    def side_by_side(tables: Tables, groups: int) -> dict[str, Any]:
        sums = estimator.compared(tables["compared"], whole["compared"]) if estimator else tables["compared"]
        rounds, issued, loss = (
            1.0 * np.bincount(sums.groups.astype(int), sums[field], groups)
            for field in ("rounds", "our_loss", "loss")
        )
        return {
            "compared": rounds.round().astype(int),
            "issued_loss": issued,
            "loss": loss,
            "difference": loss - issued,
        }

    starts, by_period = (runs[0].starts, nothing | runs[0].tables) if len(runs) == 1 else ([1], nothing)
    periods = {"first": starts[:-1], "last": np.subtract(starts[1:], 1)} | side_by_side(
        by_period, len(starts) - 1
    )
    is_drawn, total = "expected_loss" in new.problem_type.figures, whole["compared"].total
    era = history.era if variant.is_as_recorded else first_era(new.to_bytes())
    return WhatIf(
        changes={name: pair for name, pair in differences(history.settings, new).items() if name in _CHOSEN},
        left_out=plain_names(variant.left_out),
        rounds=int(whole["decided"].total("rounds")),
        changed=int(whole["decided"].total("changed")),
        **{name: cells.item() for name, cells in side_by_side(whole, 1).items()},
        standard_error=standard_error,
        issued_expected_loss=total("our_expected_loss") if is_drawn else None,
        expected_loss=total("expected_loss") if is_drawn else None,
        state=None if variant.policy else era.combined({run.stream: run.state for run in runs}),
        saved_head=None,
        notes=notes,
        settings=new,
        streams=Table({"stream": [run.stream for run in runs]} | side_by_side(by_stream, len(runs))),
        periods=Table(periods),
        quantiles=_quantiles(whole),
    )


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


def _quantiles(whole: Tables) -> Table:
    """Both sides of a figure rest on the same rounds. Where there are none such, one side is given alone."""
    rows: dict[str, tuple[Any, ...]] = {}
    for sums in (whole[name] for name in _QUANTILE_TABLES if name in whole):
        sides = (
            sums.mean(side) if side in sums.columns else [None] * len(sums) for side in ("issued", "this_run")
        )
        rows |= {row[0]: row for row in zip(sums.row_names, *sides, strict=True)}
    return Table.from_rows(("figure", "issued", "this_run"), rows.values())
