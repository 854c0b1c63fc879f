import json
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from workbench import forecasts, make_log, saol

import saol_es
from saol_es import InputError, audit
from saol_es.replay.audit import selection
from saol_es.replay.scoring.coverage import surprise


@pytest.fixture
def ledger():
    with saol_es.open(":memory:") as opened:
        yield opened


@pytest.fixture(scope="module")
def quantile_log(tmp_path_factory):
    """Its outcomes are far noisier in rounds 301 to 320."""
    frame = forecasts(500, times=True).to_pandas()
    frame.loc[300:319, "y"] += 30 * (-1) ** np.arange(20)
    return make_log(tmp_path_factory.mktemp("quantiles") / "log", pa.table(frame), quantiles=[0.1, 0.5, 0.9])


@given(st.integers(1, 400), st.integers(30, 199), st.sampled_from([1, 1 << 16]))
def test_coverage_and_its_worst_stretch_match_brute_force(quantile_log, first, length, cells):
    frame = saol_es.export_table(quantile_log, first, first + length).to_pandas().dropna(subset="q0.1")
    with patch.object(selection, "_CELLS_PER_BATCH", cells):
        found = audit(quantile_log, first, first + length).quantiles
    covered, levels = frame.outcome.between(frame["q0.1"], frame["q0.9"]), np.array([0.1, 0.5, 0.9])
    errors = frame.outcome.to_numpy()[:, None] - frame[["q0.1", "q0.5", "q0.9"]].to_numpy()
    assert found.wis == approx(2 * np.maximum(levels * errors, (levels - 1) * errors).mean())
    assert found.intervals.rows == [
        ("80%", 0.8, approx(covered.mean()), approx((frame["q0.9"] - frame["q0.1"]).mean()))
    ]
    running = np.append(0, covered.cumsum()).tolist()
    stretches = combinations(range(len(running)), 2)
    greatest = max(surprise(stop - start, running[stop] - running[start], 0.8) for start, stop in stretches)
    for row in found.worst:
        inside = covered[frame["round"].between(row["first"], row["last"])]
        assert (row["rounds"], row["coverage"]) == (len(inside), approx(inside.mean(), abs=1e-9))
        assert surprise(len(inside), inside.sum(), 0.8) > 0.7 * greatest
    assert len(found.worst) == (not covered.all())


def test_the_command_fails_where_coverage_falls_short(quantile_log, ledger):
    found = audit(quantile_log, by="day")
    worst = min(found.periods, key=lambda row: row["coverage"])
    limit = 0.8 - worst["coverage"] - 0.01
    failed = saol("audit", quantile_log, "--by", "day", "--max-miscoverage", limit, "--json", status=1)
    assert f"the miscoverage in {worst['period']}" in failed.stderr
    assert json.loads(failed.stdout)["quantiles"]["wis"] == found.quantiles.wis
    assert found.breaches(max_miscoverage=limit + 0.02) == []
    ledger.ingest(forecasts(5))
    with pytest.raises(InputError, match="none were issued"):
        audit(ledger).breaches(max_miscoverage=0.1)
