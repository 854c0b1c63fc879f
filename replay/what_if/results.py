"""The result of a what-if run, from the sums of its streams."""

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
from saol_es.replay.what_if.reruns import NO_SUMS, Rerun
from saol_es.replay.what_if.variants import Variant, plain_names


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
        title, rows = (
            "Streams, greatest difference first",
            sorted(self.streams, key=lambda row: -abs(row["difference"])),
        )
        tables = {"Periods": self.periods} if self.periods else {title: Table.from_dicts(rows)}
        return View(
            "What if", facts, tables | {"Quantiles": self.quantiles}, notes=self.notes, ranked=[title]
        )


def result_of(history: History, variant: Variant, runs: list[Rerun]) -> WhatIf:
    by_stream = NO_SUMS | joining(in_group(run.tables, number) for number, run in enumerate(runs))
    whole, new = pooled(by_stream), variant.settings
    starts, by_period = (runs[0].starts, runs[0].tables) if len(runs) == 1 else ([1], NO_SUMS)
    is_drawn, total = "expected_loss" in new.problem_type.figures, whole["compared"].total
    era = history.era if variant.is_as_recorded else first_era(new.to_bytes())
    changes = differences(history.settings, new).items()
    return WhatIf(
        changes={name: pair for name, pair in changes if name in SettingOptions.__annotations__},
        left_out=plain_names(variant.left_out),
        rounds=int(whole["decided"].total("rounds")),
        changed=int(whole["decided"].total("changed")),
        **{name: cells.item() for name, cells in _side_by_side(variant, whole, 1).items()},
        standard_error=_standard_error(variant.estimator, whole["compared"])
        if variant.estimator and whole["compared"]
        else None,
        issued_expected_loss=total("our_expected_loss") if is_drawn else None,
        expected_loss=total("expected_loss") if is_drawn else None,
        state=None if variant.policy else era.combined({run.stream: run.state for run in runs}),
        saved_head=None,
        notes=variant.notes,
        settings=new,
        streams=Table(
            {"stream": [run.stream for run in runs]} | _side_by_side(variant, by_stream, len(runs))
        ),
        periods=Table(
            {"first": starts[:-1], "last": np.subtract(starts[1:], 1)}
            | _side_by_side(variant, by_period, len(starts) - 1)
        ),
        quantiles=_quantiles(whole),
    )


def _side_by_side(variant: Variant, tables: Tables, groups: int) -> dict[str, Any]:
    sums = variant.estimator.estimate(tables["compared"]) if variant.estimator else tables["compared"]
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


def _standard_error(estimator: Estimator, whole: SumTable) -> float:
    """Refuse where the log can say nothing of the run's choices."""
    sums = estimator.estimate(whole)
    if unplayable := sums.take(sums["without_chance"] != 0):
        raise InputError(
            f"the log gave this policy's choices ({', '.join(unplayable.row_names)}) no chance on "
            f"{100 * sums.total('without_chance') / sums.total('rounds'):.3g}% of the rounds, so it cannot "
            "say what they would have lost. Compare only rounds in which the router explored, with ",
            *(Option("first"), " and ", Option("last"), "."),
        )
    if not estimator.rewards.total("rewards"):
        raise InputError("no reward has come for these rounds, so there is nothing to estimate from.")
    return sqrt(sums.total("variance"))


def _quantiles(whole: Tables) -> Table:
    """Both sides of a figure rest on the same rounds. Where there are none such, one side is given alone."""
    rows: dict[str, tuple[Any, ...]] = {}
    for sums in filter(None, map(whole.get, ("issued_quantiles", "own_quantiles", "shared_quantiles"))):
        sides = (
            sums.mean(side) if side in sums.columns else [None] * len(sums) for side in ("issued", "this_run")
        )
        rows |= {row[0]: row for row in zip(sums.row_names, *sides, strict=True)}
    return Table.from_rows(("figure", "issued", "this_run"), rows.values())
