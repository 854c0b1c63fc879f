"""The worst intervals and the best sequence, against brute force; and where the theorems' bounds appear."""

from contextlib import contextmanager
from itertools import pairwise, product
from math import log, log2, sqrt
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx
from workbench import make_log, rounds_of

import saol_es
from saol_es import audit
from saol_es.history import cursor
from saol_es.model.events import PAIRED
from saol_es.replay.audit import intervals

NAN = float("nan")


@contextmanager
def log_of(ours, theirs):
    """A log with exactly these losses. NaN in ours leaves a round pending, and in theirs an expert absent."""
    columns = {f"e{expert}": row for expert, row in enumerate(theirs)}
    with saol_es.open(":memory:", loss="absolute") as ledger:
        table = pa.table({"y": 0 * ours, "ours": np.nan_to_num(ours), **columns})
        ledger.ingest(table, decision="ours", columns=list(columns))
        yield ledger


@st.composite
def losses(draw, most_rounds):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(2, 4)), draw(st.integers(1, most_rounds))
    values = np.where(random.random(shape) < draw(st.sampled_from([0, 0.4])), NAN, random.random(shape))
    ours, theirs = values[0] * draw(st.sampled_from([0.01, 1, 3])), values[1:]
    assume(np.isfinite(ours - theirs).any())
    return ours, theirs


def worst_by_brute_force(regrets, lengths):
    parts = (
        row[start:][:size] for row in regrets for size in lengths for start in range(len(row) - size + 1)
    )
    return max(np.nansum(part) for part in parts if np.isfinite(part).any())


@given(losses(30), st.integers(1, 30), st.sampled_from([1, 30, 70, 10_000]))
def test_the_worst_intervals_match_brute_force_however_the_work_is_cut(drawn, length, cells):
    ours, theirs = drawn
    length = min(length, len(ours))
    with (
        log_of(ours, theirs) as ledger,
        patch.multiple(intervals, _CELLS_PER_WINDOW_TASK=cells),
    ):
        found = audit(ledger, worst=True, window=length)
    assert found.worst.regret == approx(worst_by_brute_force(ours - theirs, range(1, len(ours) + 1)))
    assert found.windows[0].regret == approx(worst_by_brute_force(ours - theirs, [length]))
    assert found.windows[0].last - found.windows[0].first + 1 == length


@given(losses(7), st.integers(0, 8))
def test_the_best_sequence_matches_brute_force(drawn, switches):
    ours, theirs = drawn
    with log_of(ours, theirs) as ledger:
        found = audit(ledger, switches=switches).tracking
    regrets = [np.nan_to_num(row) for row in ours - theirs if np.isfinite(row).any()]
    best = max(
        sum(regrets[expert][at] for at, expert in enumerate(sequence))
        for sequence in product(range(len(regrets)), repeat=len(ours))
        if sum(one != other for one, other in pairwise(sequence)) <= switches
    )
    assert (found.regret, found.loss) == approx((best, np.nansum(ours) - best))
    assert len(found.segments) <= switches + 1


def test_a_sequence_of_many_switches_is_traced_back():
    theirs = np.random.default_rng(1).random((4, 6000))
    costs = np.zeros((41, 4))
    for row in theirs.T:
        costs[1:] = np.minimum(costs[1:], costs[:-1].min(axis=1, keepdims=True))
        costs += row
    with log_of(np.ones(6000), theirs) as ledger:
        found = audit(ledger, switches=40).tracking
    assert len(found.segments) == 41
    assert found.loss == approx(costs.min()) == sum(found.segments["loss"])


def test_a_spike_does_not_blur_the_intervals_or_the_switches_after_it():
    ours, theirs = np.full(300, 0.5), np.ones((2, 300))
    theirs[:, 5], theirs[0, :150], theirs[1, 150:], theirs[1, 200:210] = 1e18, 0.75, 0.75, 0.25
    theirs[0, 5] = 1e18
    with log_of(ours, theirs) as ledger:
        found = audit(ledger, worst=True, window=10, switches=1)
    for interval in found.worst, found.windows[0]:
        assert (interval.first, interval.last, interval.regret) == (201, 210, 2.5)
    assert found.tracking.segments["first"] == (1, 151)


def expert_losses(size=200):
    return dict(zip("abc", np.random.default_rng(2).random((3, size)), strict=True))


def test_windows_can_be_sought_by_expected_regret(tmp_path):
    path = make_log(tmp_path / "log.saol", pa.table(expert_losses(60)), problem="experts")
    records = rounds_of(path).records
    theirs = PAIRED.feedback(records).T
    regrets = (PAIRED.context(records).T * theirs).sum(axis=0) - theirs
    found = audit(path, worst=True, window=7, expected=True)
    assert found.worst.expected_regret == approx(worst_by_brute_force(regrets, range(1, 61)))
    assert found.windows[0].expected_regret == approx(worst_by_brute_force(regrets, [7]))


def test_the_papers_rule_gets_both_theorems_bounds_scaled_by_the_loss_range(tmp_path):
    table = pa.table(expert_losses())
    found = audit(
        make_log(tmp_path / "log.saol", table, problem="experts", meta="saol", bounds=(-2, 3)),
        51,
        150,
        switches=3,
    )
    constant = 5 * (4 / (sqrt(2) - 1) * 2 * sqrt(log(3)) + 40 * log2(151))
    assert (found.bound, found.tracking.bound) == approx((constant * sqrt(100), constant * sqrt(4 * 100)))
    assert audit(make_log(tmp_path / "default.saol", table, problem="experts")).bound is None


@pytest.mark.parametrize(
    ("settings", "changed", "reason"),
    [
        ({"delay": 1}, {}, "late"),
        ({"together": 2}, {}, "late"),
        ({}, {"c": [0.5] * 199 + [NAN]}, "absent"),
        ({}, {"theirs": ["a"] * 200}, "foreign"),
        ({}, dict.fromkeys("abc", [0.5] * 100 + [NAN] + [0.5] * 99), "not consecutive"),
    ],
)
def test_no_bound_is_given_where_an_assumption_fails(settings, changed, reason):
    with saol_es.open(":memory:", problem="experts", meta="saol", **settings) as ledger:
        ledger.ingest(
            pa.table(expert_losses() | changed | {"id": range(200)}),
            decision="theirs" if "theirs" in changed else None,
        )
        found = audit(ledger, switches=1)
    assert found.bound is None and found.tracking.bound is None and reason in found.no_bound_because


def test_the_bound_is_never_above_our_own_loss_and_says_when_it_is_that(tmp_path):
    outcomes, noise = np.random.default_rng(0).normal(size=(2, 3000))
    apart = pa.table({"y": outcomes, "a": outcomes + noise, "b": outcomes - 1.1 * noise})
    trivial = audit(make_log(tmp_path / "apart.saol", apart))
    assert trivial.bound == trivial.loss and trivial.is_bound_trivial and "(trivial" in str(trivial)
    alike = pa.table({"y": outcomes, "a": outcomes + noise, "b": outcomes + 1.01 * noise})
    proved = audit(make_log(tmp_path / "alike.saol", alike, offset=False))
    assert proved.greatest_regret <= proved.bound < proved.loss and "trivial" not in str(proved)


@pytest.mark.parametrize(("experts", "is_trivial"), [("abc", True), ("ad", False)])
def test_snapshots_spare_a_trivial_bound_its_replay_and_change_no_bound(tmp_path, experts, is_trivial):
    outcomes, noise, other = np.random.default_rng(0).normal(size=(3, 150_000))
    errors = {"a": noise, "b": -3 * noise, "c": 3 * other, "d": 1.01 * noise}
    table = pa.table({"y": outcomes} | {name: outcomes + errors[name] for name in experts})
    path = make_log(tmp_path / "log.saol", table)
    with patch.object(cursor.Cursor, "take", autospec=True, side_effect=cursor.Cursor.take) as take:
        found = audit(path, 100, 149_000)
    assert found.is_bound_trivial == is_trivial != take.called
    with patch.object(cursor, "newest_snapshot", return_value=None):
        assert audit(path, 100, 149_000) == found


def test_a_live_log_keeps_its_bound_until_an_outcome_is_late_or_corrected():
    outcome = {"a": 0.2, "b": 0.7}
    with saol_es.open(":memory:", problem="experts", meta="saol") as ledger:
        for batch in ["r1"], ["r2"], ["r3", "r4"], ["r5"]:
            ledger.decide_many([list(outcome)] * len(batch), ids=batch)
            ledger.observe_many(dict.fromkeys(batch, outcome))
        assert audit(ledger, 1, 3).bound
        assert all("late" in audit(ledger, first, last).no_bound_because for first, last in [(1, 4), (5, 5)])
        ledger.correct("r1", {"a": 0.1, "b": 0.7})
        assert "corrected" in audit(ledger, 1, 2).no_bound_because
        assert audit(ledger, 1, 2, corrections=False).bound


def test_gradient_descent_gets_a_bound_only_while_its_losses_keep_within_the_range(tmp_path):
    table = pa.table({"u": [0.3, -0.1, 3.0], "v": [0.4, 0.1, 4.0]})
    path = make_log(
        tmp_path / "log.saol", table, problem="convex", meta="saol", loss="linear", bounds=(-1, 1)
    )
    diameter, gradient = 2, 0.5
    constant = 4 / (sqrt(2) - 1) * 3 * diameter * gradient + 2 * 40 * log2(3)
    assert audit(path, 1, 2).bound == approx(constant * sqrt(2))
    assert "vary by 10" in audit(path).no_bound_because
