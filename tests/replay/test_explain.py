import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
from example_logs import RULES, live_log

import saol_es
from saol_es.reducer import State


@pytest.mark.parametrize("rule", RULES)
def test_every_round_is_explained_as_it_was_issued_and_nothing_changes(rule):
    ledger, decisions = live_log(rounds=24, **RULES[rule])
    before = saol_es.status(ledger)
    for issued in decisions:
        found = saol_es.explain(ledger, issued.id)
        assert found.matches
        assert found.decision == found.rebuilt == issued.value
        assert (found.round, found.time, found.origin) == (issued.round, issued.time, "live")
        assert found.absent == (("b",) if issued.round % 4 == 0 and rule != "convex" else ())
        assert found._repr_html_()
        if issued.value is None:
            continue
        weights = (
            found.labels["probability"]
            if found.labels
            else found.columns["decision" if rule == "convex" else "weight"]
        )
        assert list(weights) == list(issued.weights.values())
        first_stage = sum(row["weight"] for row in found.intervals if row["stage"] == 1)
        assert first_stage == pytest.approx(0 if "expected_loss" in found.columns.names else 1)
        assert all(row["first"] <= found.round <= (row["last"] or found.round) for row in found.intervals)
        if found.offset is not None:
            assert sum(found.columns["contribution"]) + found.offset == pytest.approx(issued.value)
        if rule in ("experts", "bandit"):
            assert (found.draw.chosen, found.draw.probability) == (issued.value, issued.probability)
    assert saol_es.status(ledger) == before


def test_the_papers_intervals_and_its_draw_are_shown():
    found = saol_es.explain(live_log(**RULES["drawn"])[0], 13)
    intervals = {(row["first"], row["last"]): row for row in found.intervals}
    assert list(intervals) == [(13, 13), (12, 13), (12, 15), (8, 15)]
    [drawn] = [row for ends, row in intervals.items() if found.draw.chosen.endswith(str(list(ends)))]
    assert (drawn["proposal"], drawn["weight"]) == (found.decision, found.draw.probability)


@pytest.mark.parametrize(("format", "ignored"), [(1, "expired"), (2, None)])
def test_outcomes_are_told_apart_as_known_held_back_awaited_or_expired(format, ignored):
    with saol_es.open(":memory:", delay=1, max_pending=4, format=format, revision=1) as ledger:
        for number in range(1, 8):
            ledger.decide({"a": 1, "b": 2}, id=f"r{number}")
            if number in (2, 3, 4, 6):
                ledger.observe(f"r{number}", 1.5)
        ledger.observe("r5", 1.0)
        ledger.correct("r5", 1.25)
        found = saol_es.explain(ledger, 7)
        assert (found.outcomes_known, found.held_back, found.awaited, found.expired) == (4, (6,), (1, 5), 0)
        assert found.newest_learned == 4
        events = saol_es.explain(ledger, 5).events
        assert (events["kind"], events["outcome"]) == (
            ("decision", "outcome", "correction"),
            (None, 1.0, 1.25),
        )
        ledger.decide_many([{"a": 1}] * 5, ids=list("vwxyz"))
        ledger.observe("r1", 1.0)
        assert saol_es.explain(ledger, 1).ignored == ignored
        assert saol_es.explain(ledger, "z").expired == 3


def test_a_wild_outcome_is_named_even_if_it_came_late():
    ledger, _ = live_log()
    wild, tame = ledger.decide_many([{"a": 0.5, "b": 0.4}] * 2, ids=["wild", "tame"])
    ledger.observe_many({"tame": 0.45, "wild": 1e9})
    assert [saol_es.explain(ledger, decision).ignored for decision in (wild, tame)] == ["wild", None]


def test_digits_are_a_number_unless_they_are_said_to_be_an_id():
    with saol_es.open(":memory:") as ledger:
        times = ["2024-01-01T23:30Z", "2024-01-02T10:00Z", "2024-01-02T11:00Z"]
        ledger.decide_many([{"a": 1}] * 3, ids=["2", "007", "2025-05-05"], times=times)
        names = {2: 2, "2": 2, "007": 2, "2025-05-05": 3, "2024-01-01": 1, "2024-01-02T12:00+01:00": 3}
        assert {name: saol_es.explain(ledger, name).round for name in names} == names
        assert saol_es.explain(ledger, "2", by_id=True).round == 1
        assert saol_es.explain(ledger, "2024-01-02T00:30", timezone="Europe/Berlin").round == 1
        refusals = {
            4: "pass by_id=True",
            "r9": "no round has the id",
            "2024-01-02": "among them 2, 3",
            "2024-01-03": "round 3",
        }
        for name, cause in refusals.items():
            with pytest.raises(saol_es.InputError, match=cause):
                saol_es.explain(ledger, name)


def test_the_rounds_of_a_series_that_share_a_time_are_listed_with_their_issues():
    with saol_es.open(":memory:") as ledger:
        for issued in ("2026-01-01", "2026-01-02"):
            for series in "xz":
                ledger.decide({"a": 1}, time="2026-01-03", issued=issued, series=series)
        with pytest.raises(
            saol_es.InputError, match=r"1 \(issued 2026-01-01\S+, 3 \(issued 2026-01-02\S+ Give"
        ):
            saol_es.explain(ledger, "2026-01-03", series="x")


def test_a_foreign_decision_is_shown_beside_the_one_that_is_explained():
    with saol_es.open(":memory:") as ledger:
        own = ledger.decide({"<b>": 1, "c": 3}, decision=10.0)
        found = saol_es.explain(ledger, 1)
    assert (found.decision, found.origin, found.rebuilt) == (10, "foreign", own.value)
    assert "<b>" not in found._repr_html_()


def test_a_rule_that_decides_otherwise_now_is_not_said_to_match(monkeypatch):
    ledger, _ = live_log(rounds=1)
    apply = State.apply

    def drifted(state, records, *rows):
        apply(state, records, *rows)
        records[:, saol_es.model.events.DECISION] += 1e-12

    monkeypatch.setattr(State, "apply", drifted)
    found = saol_es.explain(ledger, 1)
    assert not found.matches
    assert "DIFFERS" in str(found)


def test_an_id_is_found_in_any_block_even_if_the_index_of_ids_is_damaged(tmp_path):
    values, log = np.random.default_rng(3).random((2, 9_000)), tmp_path / "log.saol"
    with saol_es.open(log) as ledger:
        ledger.ingest(
            pa.table({"id": [f"r{row + 1}" for row in range(9_000)], "y": values[0], "a": values[1]})
        )
    assert [saol_es.explain(log, f"r{number}").round for number in (1, 4097, 9000)] == [1, 4097, 9000]
    with closing(sqlite3.connect(log)) as database, database:
        database.execute("UPDATE id_hashes SET payload = x'00'")
    with pytest.warns(saol_es.DamagedCacheWarning):
        assert saol_es.explain(log, "r4097").round == 4097
