"""The one scorer, against pandas; and its rivals, against the reducer's own account."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import saol_es
from saol_es.model.sum_tables import Measures, SumTable
from saol_es.replay.scoring.coverage import worst_stretch
from saol_es.replay.scoring.rivals import newest_known_outcomes


@given(st.integers(0, 99), st.integers(0, 60), st.sampled_from([0.0, 0.4, 1.0]))
def test_sums_by_group_and_name_are_the_same_however_the_rounds_are_cut(seed, cut, absent):
    random = np.random.default_rng(seed)
    losses, ours, groups = random.random((3, 60)), random.random(60), 1.0 * random.integers(7, size=60)
    losses[random.random((3, 60)) < absent], ours[::9] = np.nan, np.nan
    table = SumTable.joining(
        [
            SumTable.of(Measures("abc", {"loss": losses[:, :cut], "ours": ours[:cut]}), groups[:cut]),
            SumTable.of(Measures("cba", {"loss": losses[::-1, cut:], "ours": ours[cut:]}), groups[cut:]),
        ]
    )
    long = {"group": np.tile(groups, 3), "name": np.repeat([*"abc"], 60), "loss": losses.ravel()}
    rows = pd.DataFrame(long | {"ours": np.tile(ours, 3), "rounds": 1}).dropna(subset="loss")
    expected = rows.groupby(["group", "name"]).sum()
    assert list(zip(table.groups, table.row_names, strict=True)) == list(expected.index)
    assert all(table[field] == approx(expected[field].to_numpy()) for field in expected)


def timed(step, rounds):
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=rounds, freq=step)})


def issued_ahead():
    cutoffs = np.repeat(pd.date_range("2024-01-01", periods=20), 3)
    return pd.DataFrame({"cutoff": cutoffs, "time": cutoffs + pd.to_timedelta(np.tile([1, 2, 3], 20), "D")})


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (pd.DataFrame(index=range(40)), {}),
        (pd.DataFrame(index=range(40)), {"together": 4, "delay": 3}),
        (timed("6h", 40), {}),
        (timed("6h", 40), {"delay": "30h"}),
        (timed("1D", 40), {"together": "1w"}),
        (timed("1min", 2000), {}),
        (issued_ahead(), {}),
        (issued_ahead(), {"delay": "2d"}),
    ],
)
def test_the_newest_known_outcome_is_the_newest_that_the_decision_learned_from(table, options):
    outcomes = 1.0 + (table["time"].rank(method="dense") if "time" in table else table.index).to_numpy()
    noise = np.random.default_rng(0).normal(size=(2, len(table)))
    with saol_es.open(":memory:", **options) as ledger:
        ledger.ingest(table.assign(y=outcomes, a=outcomes + noise[0], b=outcomes + noise[1]))
        found = newest_known_outcomes(ledger.history().stream())
        for row in range(len(table)) if len(table) < 100 else (511, 512, 1023, 1024, 1439, 1440, 1951, 1952):
            newest = saol_es.explain(ledger, row + 1).newest_learned
            assert found[row] == outcomes[newest - 1] if newest else np.isnan(found[row])


def test_a_day_of_misses_is_a_worse_stretch_than_a_season_that_falls_a_little_short():
    covered = np.ones(9000)
    covered[:6000:10], covered[6000::8], covered[2001:2025] = 0, 0, 0
    found = worst_stretch(np.arange(1.0, 9001), covered, 0.9)
    assert (found["first"], found["last"], found["coverage"]) == (2001, 2025, 0)
    covered[2001:2025] = 1
    assert worst_stretch(np.arange(1.0, 9001), covered, 0.9)["rounds"] > 2900
    assert worst_stretch(np.arange(1.0, 9), np.ones(8), 0.9) is None
