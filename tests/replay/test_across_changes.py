"""Explanations, exports and replays across changes of settings, turnover and pruning."""

import golden_logs
import numpy as np
import pytest
from workbench import forecasts

import saol_es


@pytest.fixture(scope="module")
def long_life(tmp_path_factory):
    golden_logs.STORIES["format_3_long_life"](path := tmp_path_factory.mktemp("life") / "log.saol")
    return path


def test_each_decision_is_explained_under_the_settings_that_it_had():
    table = forecasts(72, times=True)
    with saol_es.open(":memory:", revision=1, delay=0) as ledger:
        ledger.ingest(table[:40])
        ledger.change(revision=2, together="1d", quantiles=[0.1, 0.9])
        ledger.ingest(table[40:])
        before, after = saol_es.explain(ledger, 30), saol_es.explain(ledger, 60)
        exported = saol_es.export_table(ledger, weights=True).to_pylist()
        assert saol_es.what_if(ledger).changed == 0 < saol_es.what_if(ledger, revision=2).changed
    assert (before.matches, before.rule[-1], before.newest_learned, len(before.quantiles)) == (
        True,
        "1",
        29,
        0,
    )
    assert (after.matches, after.rule[-1], after.newest_learned) == (True, "2", 48)
    assert after.held_back == tuple(range(49, 60)) and "calendar day" in after.timing
    assert (exported[29]["q0.1"], exported[59]["q0.1"]) == (None, after.quantiles["quantile"][0])
    assert exported[59]["weight.e1"] == after.columns["weight"][1]


def test_weights_add_up_to_each_decision_as_experts_come_and_go(long_life):
    for row in saol_es.export_table(long_life, context=True, weights=True).to_pylist():
        present = [
            name.partition(".")[2] for name, x in row.items() if name.startswith("context.") and x is not None
        ]
        assert len(present) == 3
        mix = sum(row[f"context.{name}"] * row[f"weight.{name}"] for name in present)
        assert mix + row["offset"] == pytest.approx(row["decision"], abs=1e-9)
    assert saol_es.explain(long_life, 330).matches


def test_a_pruned_log_replays_from_its_cut_and_says_so(long_life, tmp_path):
    recorded, other = saol_es.what_if(long_life), saol_es.what_if(long_life, meta="none", learner="average")
    assert (recorded.changed, recorded.state) == (0, saol_es.status(long_life).state)
    assert other.loss == pytest.approx(saol_es.audit(long_life).average_loss) and "pruned" in other.notes[0]
    for refused in (
        lambda: saol_es.explain(long_life, 5),
        lambda: saol_es.export_table(long_life, 5, 300),
        lambda: saol_es.what_if(long_life, seed=1, save=tmp_path / "copy.saol"),
    ):
        with pytest.raises(saol_es.InputError, match="prune"):
            refused()


@pytest.mark.parametrize("change", [{"delay": 0}, {"together": "1w"}, {"quantiles": [0.05, 0.95]}], ids=str)
def test_another_timing_or_other_levels_give_what_a_log_made_with_them_would(change, tmp_path):
    table, zone = forecasts(400, times=True), "America/Los_Angeles"
    with (
        saol_es.open(":memory:", quantiles=[0.1, 0.9]) as ledger,
        saol_es.open(":memory:", **{"quantiles": [0.1, 0.9]} | change) as made,
    ):
        ledger.ingest(table, timezone=zone)
        made.ingest(table, timezone=zone)
        run, status = saol_es.what_if(ledger, save=tmp_path / "saved.saol", **change), saol_es.status(made)
        assert (run.state, run.saved_head) == (status.state, status.head)
        rounds = saol_es.export_table(made).to_pandas()
    low, high = rounds.filter(regex="^q").to_numpy().T
    covered = np.mean((low <= rounds["outcome"]) & (rounds["outcome"] <= high))
    assert [figure for figure in run.quantiles["this_run"][1:] if figure] == [pytest.approx(covered)]
