"""Corrections that teach, and rounds that may not expire before their time."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest
from workbench import forecasts, hashes, make_log, rounds_of

import saol_es
from saol_es.history import reading
from saol_es.model.events import DECISION, Counts

TABLE = forecasts(400, ids=True, times=True)
LEVELS = [0.1, 0.9]


def counts(log):
    with reading(log) as history:
        return history.counts()


def with_outcome(table, row, outcome):
    outcomes = table["y"].to_numpy().copy()
    outcomes[row] = outcome
    return table.set_column(table.schema.get_field_index("y"), "y", pa.array(outcomes))


def experts_of(row):
    return {name: TABLE[name][row].as_py() for name in ("e0", "e1", "e2")}


def issued_after(send, **settings):
    with saol_es.open(":memory:", **settings) as ledger:
        ledger.ingest(TABLE[:60].drop(["time"]))
        ledger.decide(experts_of(60), id="slip")
        send(ledger)
        decision = ledger.decide(experts_of(61))
        saol_es.verify(ledger)
        return decision.value, decision.quantiles, counts(ledger)


@pytest.mark.parametrize(
    "settings",
    [{"quantiles": LEVELS}, {"quantiles": LEVELS, "delay": 0}, {"meta": "none", "learner": "mlpol"}],
)
def test_a_correction_before_the_next_decision_replaces_the_outcome_to_the_bit(settings):
    def slip(ledger):
        ledger.observe("slip", 350.8)

    def slip_and_mend(ledger):
        slip(ledger)
        ledger.correct("slip", 35.08)

    right = issued_after(lambda ledger: ledger.observe("slip", 35.08), **settings)
    assert issued_after(slip_and_mend, **settings) == right != issued_after(slip, **settings)


def test_a_correction_replaces_the_last_outcome_of_a_file_across_a_restart(tmp_path):
    log = make_log(tmp_path / "log", with_outcome(TABLE, 99, 500.0)[:100], delay=0)
    with saol_es.open(log) as ledger:
        ledger.correct(TABLE["id"][99].as_py(), TABLE["y"][99].as_py())
        ledger.ingest(TABLE[100:])
    right = make_log(tmp_path / "right", TABLE, delay=0)
    assert np.array_equal(rounds_of(log).records[:, DECISION], rounds_of(right).records[:, DECISION])
    assert counts(log) == Counts()


@pytest.mark.parametrize("relearn", [False, True])
def test_a_late_correction_teaches_only_after_relearning_and_no_issued_decision_changes(tmp_path, relearn):
    log = make_log(tmp_path / "log", with_outcome(TABLE, 190, 55.0)[:200], quantiles=LEVELS, delay=0)
    issued = rounds_of(log).records[:, DECISION].tolist()
    with saol_es.open(log) as ledger:
        ledger.correct(TABLE["id"][190].as_py(), TABLE["y"][190].as_py())
        assert counts(ledger).corrected_late == 1
        ledger.change(relearn=relearn)
        ledger.ingest(TABLE[200:])
    right = rounds_of(make_log(tmp_path / "right", TABLE, quantiles=LEVELS, delay=0)).records
    decided = rounds_of(log).records[:, DECISION].tolist()
    assert decided[:200] == issued
    assert (decided[200:] == right[200:, DECISION].tolist()) == relearn
    assert saol_es.verify(log).state == hashes(log)[1]


def test_a_relearned_log_goes_on_to_the_same_bits_once_it_is_pruned(tmp_path):
    table = forecasts(9_000, ids=True, times=True)
    logs = [make_log(tmp_path / name, table[:8_500], delay=0) for name in ("whole", "pruned")]
    for log in logs:
        with saol_es.open(log) as ledger:
            ledger.correct(table["id"][10].as_py(), 20.0)
            ledger.change(relearn=True)
    assert saol_es.prune(logs[1], before=table["time"][8_000].as_py()).events
    assert hashes(make_log(logs[0], table[8_500:])) == hashes(make_log(logs[1], table[8_500:]))
    assert saol_es.verify(logs[1]).state == hashes(logs[0])[1]


def long_horizons(days=40, horizons=20):
    dice, first = np.random.default_rng(0), date(2024, 1, 1)
    outcomes = dice.normal(50, 3, days + horizons + 1)
    return [
        [
            {
                "cutoff": first + timedelta(day),
                "time": first + timedelta(day + ahead),
                "y": outcomes[day + ahead],
                "a": outcomes[day + ahead] + dice.normal(1, 1),
                "b": outcomes[day + ahead] + dice.normal(0, 3),
            }
            for ahead in range(1, horizons + 1)
        ]
        for day in range(days)
    ]


def test_a_daily_job_with_more_horizons_than_may_wait_gives_the_decisions_of_one_file(tmp_path):
    issues = long_horizons()
    whole = make_log(tmp_path / "whole", [row for rows in issues for row in rows], max_pending=50)
    with saol_es.open(tmp_path / "daily", max_pending=50) as ledger:
        for rows in issues:
            ledger.ingest([row | {"y": None} for row in rows])
            ledger.observe(rows[0]["time"], rows[0]["y"])
        assert counts(ledger).expired == 0
        assert np.array_equal(rounds_of(ledger).records[:, DECISION], rounds_of(whole).records[:, DECISION])


def test_rounds_whose_outcomes_are_overdue_expire_and_are_counted(tmp_path):
    with saol_es.open(tmp_path / "log", max_pending=5) as ledger:
        for day in range(1, 13):
            ledger.decide(experts_of(day), time=date(2024, 1, day))
    assert counts(tmp_path / "log") == Counts(expired=7)


def test_relearning_is_told_in_words():
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(TABLE[:5])
        shown = str(ledger.change(relearn=True))
    assert "from the corrected history" in shown and "0 to 1" not in shown
