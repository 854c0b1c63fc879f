import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from workbench import forecasts, hashes, make_log, rounds_of, saol

import saol_es
from saol_es import InputError, audit
from saol_es.model.events import DECISION
from saol_es.replay import parallel

NAN = float("nan")


@pytest.fixture
def ledger():
    with saol_es.open(":memory:") as opened:
        yield opened


@pytest.fixture(scope="module")
def long_log(tmp_path_factory):
    """Long enough for audits to use the tree of sums, with absences and one huge loss."""
    table = forecasts(150_000, times=True, absent=0.1)
    outcomes = table["y"].to_numpy().copy()
    outcomes[99] = 1e9
    path = make_log(
        tmp_path_factory.mktemp("long") / "log.saol", table.set_column(0, "y", pa.array(outcomes))
    )
    theirs = np.array([table[f"e{expert}"].to_numpy() for expert in range(3)])
    return path, (rounds_of(path).records[:, DECISION] - outcomes) ** 2, (theirs - outcomes) ** 2


@given(st.integers(101, 149_000), st.integers(20, 150_000))
def test_any_interval_after_a_spike_matches_plain_sums(long_log, first, length):
    path, ours, theirs = long_log
    ours, theirs = ours[first - 1 :][:length], theirs[:, first - 1 :][:, :length]
    found, regrets = audit(path, first, first + length - 1), np.nansum(ours - theirs, axis=1)
    assert (found.rounds, found.unscored) == (np.isfinite(ours).sum(), np.isnan(ours).sum())
    assert found.loss == approx(np.nansum(ours), rel=1e-12)
    assert (found.best_expert, found.regret) == (f"e{regrets.argmax()}", approx(regrets.max(), abs=1e-7))
    assert found.best_loss == approx(np.nansum(theirs[regrets.argmax()]), rel=1e-12)


def test_a_round_with_no_outcome_is_pending_and_never_a_zero(ledger):
    ledger.decide({"A": 1.0, "B": 3.0}, id="r1")
    waiting = audit(ledger)
    assert (waiting.rounds, waiting.pending, waiting.regret, waiting.best_expert) == (0, 1, None, None)
    issued = ledger.decide({"A": 1.0, "B": 3.0}, id="r2").value
    ledger.observe("r2", 6.0)
    found = audit(ledger)
    assert (found.rounds, found.pending, found.live, found.backtested) == (1, 1, 1, 0)
    assert (found.loss, found.average_loss, found.best_loss) == ((issued - 6) ** 2, 16.0, 9.0)


def test_late_outcomes_are_scored_against_what_was_issued(ledger):
    issued = [ledger.decide({"A": hour, "B": 2.0 * hour}, id=hour).value for hour in range(24)]
    ledger.observe_many({hour: float(hour) for hour in reversed(range(24))})
    assert audit(ledger).regret == approx(sum((value - hour) ** 2 for hour, value in enumerate(issued)))


def test_a_late_joiner_is_compared_on_its_own_rounds_and_does_not_win_by_having_fewer(ledger):
    columns = {"y": [0.0] * 4, "A": [1.0] * 4, "C": [NAN, NAN, NAN, 1.5], "theirs": [2.0] * 4}
    ledger.ingest(pa.table(columns), decision="theirs")
    found = audit(ledger)
    assert [row[:5] for row in found.experts.rows] == [("A", 4, 4.0, 16.0, 12.0), ("C", 1, 2.25, 4.0, 1.75)]
    assert (found.best_expert, found.regret) == ("A", 12.0)
    assert audit(ledger, 1, 3).experts["expert"] == ("A",)


def test_foreign_rounds_are_counted_apart_and_show_both_losses(ledger):
    columns = {"y": [0.0] * 3, "A": [1.0] * 3, "theirs": [3.0, 3.0, NAN]}
    ledger.ingest(pa.table(columns), decision="theirs")
    found, own = audit(ledger), rounds_of(ledger).records[:, DECISION]
    assert (found.foreign, found.backtested, found.live) == (2, 1, 0)
    assert (found.loss, found.shadow_loss) == approx((18 + own[2] ** 2, (own**2).sum()))


def test_a_correction_counts_unless_asked_as_known_then(tmp_path):
    with saol_es.open(log := tmp_path / "log") as ledger:
        ledger.decide({"A": 4.0}, id="r1")
        before = datetime.now(UTC)
        time.sleep(0.002)
        ledger.observe("r1", 3.8)
        then = datetime.now(UTC)
        time.sleep(0.002)
        ledger.correct("r1", 3.7)
    assert (audit(log).loss, audit(log).corrections) == (approx(0.09), 1)
    assert audit(log, as_known_at=then).loss == audit(log, corrections=False).loss == approx(0.04)
    assert audit(log, as_known_at=before).pending == 1
    assert audit(log, as_known_at="2000-01-01").pending == 0


def test_days_follow_the_stated_zone_through_a_clock_change(ledger):
    ledger.ingest(forecasts(24 * 310, times=True))
    autumn = audit(ledger, "2024-10-27", "2024-10-27", timezone="Europe/Berlin")
    assert (autumn.rounds, autumn.timezone) == (25, "Europe/Berlin")
    assert autumn.latest.isoformat() == "2024-10-27T23:00:00+01:00"
    assert audit(ledger, date(2024, 3, 31), date(2024, 3, 31), timezone="Europe/Berlin").rounds == 23
    assert audit(ledger, "2024-10-27", "2024-10-27").rounds == 24
    assert audit(ledger, "2024-10-27T02:00+02:00", "2024-10-27T02:00+01:00").rounds == 2
    with pytest.raises(InputError, match="clocks of Europe/Berlin change"):
        audit(ledger, "2024-10-27T02:00", timezone="Europe/Berlin")


@pytest.mark.parametrize(
    ("by", "name", "first", "last"),
    [
        ("day", "2024-03-10", "2024-03-10", "2024-03-10"),
        ("week", "2024-W10", "2024-03-04", "2024-03-10"),
        ("month", "2024-02", "2024-02-01", "2024-02-29"),
        ("year", "2023", "2023-01-01", "2023-12-31"),
    ],
)
def test_periods_share_out_the_rounds_and_each_is_an_audit_of_its_dates(ledger, by, name, first, last):
    ledger.ingest(forecasts(2000, times=True))
    periods = audit(ledger, by=by, timezone="America/New_York").periods
    alone = audit(ledger, first, last, timezone="America/New_York")
    row = next(row for row in periods if row["period"] == name)
    assert (row["rounds"], row["regret"], sum(periods["rounds"])) == (
        alone.rounds,
        approx(alone.regret),
        2000,
    )


def test_dates_select_by_each_rounds_own_time_when_rounds_arrive_out_of_order(ledger):
    for day, forecast in (3, 1.0), (1, 2.0), (3, 3.0), (2, 4.0):
        made = ledger.decide({"A": forecast}, id=f"r{forecast}", time=f"2024-01-0{day}", decision=5.0)
        ledger.observe(made, 0.0)
    found = audit(ledger, "2024-01-03", worst=True)
    assert (found.rounds, found.best_loss, found.worst.regret) == (2, 10.0, 40.0)
    assert audit(ledger, by="day").periods["best_loss"] == (4.0, 16.0, 10.0)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"first": 0}, "count from 1"),
        ({"first": 9, "last": 3}, "runs backwards"),
        ({"first": "March"}, "not a round number, a date or a time"),
        ({"first": 21}, "has rounds 1 to 20"),
        ({"first": "2024Q5"}, "not a round number"),
        ({"first": "-99999999999d"}, "not a round number"),
        ({"first": "2024-01-01"}, "no time"),
        ({"by": "day"}, "no time"),
        ({"by": "fortnight"}, "day or week"),
        ({"timezone": "Mars/Olympus"}, "not a time zone"),
        ({"window": 21}, "longer than the range"),
        ({"window": 0}, "1 or more"),
        ({"switches": -1}, "0 or more"),
        ({"stream": "north"}, "no stream 'north'"),
        ({"worst": True, "expected": True}, "experts problem"),
        ({"as_known_at": "12"}, "not a time"),
    ],
)
def test_a_question_with_no_answer_is_refused_with_its_cause(ledger, asked, cause):
    ledger.ingest(forecasts(20))
    with pytest.raises(InputError, match=cause):
        audit(ledger, **asked)


def test_in_experts_the_loss_is_that_of_the_draws_with_the_expected_loss_beside_it():
    losses = np.random.default_rng(0).random((50, 3))
    with saol_es.open(":memory:", problem="experts") as ledger:
        drawn = expected = 0.0
        for row in losses:
            named = dict(zip("abc", row, strict=True))
            made = ledger.decide(list(named))
            ledger.observe(made, named)
            drawn += named[made.value]
            expected += sum(made.weights[name] * loss for name, loss in named.items())
        found, best = audit(ledger), losses.sum(axis=0).min()
    assert (found.loss, found.expected_loss) == approx((drawn, expected))
    assert (found.regret, found.expected_regret) == approx((drawn - best, expected - best))


def test_all_streams_are_ranked_and_totalled_alike_for_any_number_of_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "EVENTS_PER_TASK", 1000)
    log = make_log(tmp_path / "log.saol", forecasts(3000, times=True, streams=7))
    asked = {"first": "2024-02-01", "by": "month", "worst": True, "switches": 1, "mix": True}
    before, found = hashes(log), audit(log, **asked)
    alone = [audit(log, stream=name, **asked) for name in found.streams["stream"]]
    regrets = [one.regret for one in alone]
    assert list(found.streams["regret"]) == regrets == sorted(regrets, reverse=True)
    assert list(found.streams["tracking_regret"]) == [one.tracking.regret for one in alone]
    assert (found.rounds, found.summed_regret) == (3000 - 31 * 24, approx(sum(regrets)))
    assert found.regret == approx(
        sum(row["regret"] for one in alone for row in one.experts if row["expert"] == "e0")
    )
    assert found.worst == max((one.worst for one in alone), key=lambda interval: interval.regret)
    assert sum(found.periods["loss"]) == approx(found.loss)
    for workers in 1, 3:
        with ThreadPoolExecutor(workers) as executor:
            assert audit(log, executor=executor, **asked) == found
    assert hashes(log) == before


def test_results_convert_to_frames_and_keep_markup_as_text_in_a_notebook(ledger):
    ledger.ingest(pa.table({"y": [1.0, 2.0], "<b>A</b>": [1.5, 2.5]}))
    found = audit(ledger)
    assert found.experts.to_pandas()["loss"][0] == found.experts.to_polars()["loss"][0] == 0.5
    assert found.experts.to_arrow().to_pylist() == found.experts.as_json()
    assert "&lt;b&gt;A" in found._repr_html_() and "<b>" not in found._repr_html_()


def test_the_command_prints_json_and_fails_above_the_limit(tmp_path):
    log = make_log(tmp_path / "log.saol", forecasts(100, times=True))
    found = audit(log, 3, "2024-01-03", by="day")
    asked = ("audit", log, "--from", 3, "--to", "2024-01-03")
    printed = json.loads(saol(*asked, "--json", "--max-regret", found.regret).stdout)
    for name in "rounds", "loss", "best_expert", "best_loss", "regret":
        assert printed[name] == getattr(found, name)
    failed = saol(*asked, "--by", "day", "--max-regret", min(found.periods["regret"]) - 1, status=1)
    assert "the regret in 2024-01-02" in failed.stderr and "best expert" in failed.stdout


def test_a_plain_audit_loads_no_heavy_library(tmp_path):
    log = make_log(tmp_path / "log.saol", forecasts(10))
    code = "import sys, saol_es; saol_es.audit(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, log], text=True).split()
    assert "numpy" in loaded and not {"numba", "scipy", "pyarrow"} & set(loaded)


def test_the_best_expert_is_one_that_was_there_for_half_the_range(ledger):
    late = [NAN] * 8
    columns = {"y": [0.0] * 10, "A": [3.0] * 10, "B": [4.0] * 10, "theirs": [2.0] * 10}
    ledger.ingest(pa.table(columns | {"bad": [*late, 3.5, 3.5], "lucky": [*late, NAN, 0]}), decision="theirs")
    found = audit(ledger, worst=True)
    assert (found.best_expert, found.regret, found.greatest_regret) == ("A", -50.0, 4.0)
    assert found.experts["expert"] == ("A", "B", "lucky", "bad")
    assert found.worst.best_expert == "lucky"
    assert 'against "lucky"' in audit(ledger).breaches(0)[0]
    assert audit(ledger, 9, 10).best_expert == "lucky"


def test_where_nobody_was_there_for_half_the_range_the_most_present_is_best(ledger):
    present = {"A": (0, 1), "B": (2,), "C": (3,), "D": (4,)}
    columns = {name: [9.0 if at in rows else NAN for at in range(5)] for name, rows in present.items()}
    ledger.ingest(pa.table(columns | {"y": [0.0] * 5, "theirs": [2.0] * 5}), decision="theirs")
    assert (audit(ledger).best_expert, audit(ledger).shared_rounds) == ("A", 2)


@pytest.mark.parametrize(
    ("period", "hours"),
    [("2024Q1", 91 * 24 - 2), ("2024-q2", 91 * 24), ("2024-02", 29 * 24), ("2024-W13", 167)],
)
def test_a_named_period_counts_whole_on_the_logs_own_clock(ledger, period, hours):
    ledger.ingest(forecasts(24 * 190, times=True), timezone="Europe/Berlin")
    found = audit(ledger, period, period, by="quarter")
    assert (found.rounds, found.timezone, len(found.periods)) == (hours, "Europe/Berlin", 1)
    assert audit(ledger, by="quarter").periods["period"] == ("2024Q1", "2024Q2", "2024Q3")
    assert audit(ledger, period, period, timezone="UTC").earliest.utcoffset() == timedelta()


def test_a_span_counts_back_from_now(ledger):
    for hours in 49, 25, 23, 1:
        ledger.decide({"A": 1.0}, time=datetime.now(UTC) - timedelta(hours=hours))
    assert (audit(ledger, "-24h").pending, audit(ledger, timedelta(days=-2), "-90min").pending) == (2, 2)
