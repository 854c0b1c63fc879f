"""Deciding now, and hearing the outcome later."""

import json
import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from workbench import forecasts, hashes, rounds_of

import saol_es
from saol_es import ConflictError, InputError, StoreError
from saol_es.model.events import DECISION, FOREIGN, OUTCOME, PROPENSITY

AB = {"a": 1.0, "b": 3.0}


@pytest.fixture(params=["memory", "file"])
def ledger(request, tmp_path):
    with saol_es.open(":memory:" if request.param == "memory" else tmp_path / "log") as opened:
        yield opened


def test_a_decision_is_its_weights_and_offset(ledger):
    ledger.ingest(forecasts(300))
    context = {"e0": 50.0, "e1": 53.0, "e2": None}
    decision = ledger.decide(context, id="a17", time="2024-03-01T14:00Z")
    assert decision.weights.keys() == {"e0", "e1"}
    assert decision.value == pytest.approx(
        sum(context[name] * w for name, w in decision.weights.items()) + decision.offset
    )
    assert (decision.round, decision.id, decision.time) == (301, "a17", datetime(2024, 3, 1, 14, tzinfo=UTC))


def test_a_decision_then_its_outcome_gives_the_decisions_of_whole_rounds(ledger):
    table = forecasts(70, ids=True, times=True, absent=0.2)
    for row in table.to_pylist():
        outcome, round_id, moment = row.pop("y"), row.pop("id"), row.pop("time")
        ledger.decide(row, id=round_id, time=moment)
        ledger.observe(round_id, outcome)
    with saol_es.open(":memory:", delay=0) as backtest:
        backtest.ingest(table)
        assert (
            rounds_of(ledger).records[:, DECISION].tobytes()
            == rounds_of(backtest).records[:, DECISION].tobytes()
        )


def test_a_retry_returns_the_first_decision_even_after_its_outcome_and_a_restart(tmp_path):
    with saol_es.open(tmp_path / "log") as ledger:
        ledger.observe(ledger.decide(AB), 1.0)
        first = ledger.decide(AB, id="r")
        assert ledger.decide(AB, id="r") == first
        ledger.observe("r", 2.0)
        ledger.decide({"c": 4.0})
    before = hashes(tmp_path / "log")
    with saol_es.open(tmp_path / "log") as ledger:
        assert ledger.decide(AB, id="r") == first
        with pytest.raises(ConflictError, match=r"""decide, "b": round 2 \('r'\) is in the log with 3"""):
            ledger.decide({"a": 1.0, "b": 4.0}, id="r")
    assert hashes(tmp_path / "log") == before


def test_a_time_identifies_a_decision_that_has_no_id(ledger):
    ledger.decide(AB, time="2024-01-01")
    assert ledger.decide(AB, time="2024-01-02") == ledger.decide(AB, time="2024-01-02")
    ledger.observe(datetime(2024, 1, 2, tzinfo=UTC), 2.0)
    assert np.array_equal(rounds_of(ledger).records[:, OUTCOME], [np.nan, 2], equal_nan=True)


def test_a_decision_with_no_time_is_stamped_with_the_present(ledger):
    for _ in range(2):
        before = time.time()
        assert before - 1e-3 <= ledger.decide(AB).time.timestamp() <= time.time()


def test_outcomes_may_come_out_of_order_after_a_restart_or_never(tmp_path):
    with saol_es.open(tmp_path / "log") as ledger:
        issued = [ledger.decide(AB, id=f"r{number}").value for number in range(1, 5)]
    with saol_es.open(tmp_path / "log") as ledger:
        for number in (3, 1, 2):
            ledger.observe(f"r{number}", float(number))
    records = rounds_of(tmp_path / "log").records
    assert np.array_equal(records[:, OUTCOME], [1, 2, 3, np.nan], equal_nan=True)
    assert records[:, DECISION].tolist() == issued
    assert saol_es.verify(tmp_path / "log").state == saol_es.status(tmp_path / "log").state
    assert saol_es.status(tmp_path / "log").pending == 1


def test_a_second_outcome_is_a_repeat_then_a_conflict_unless_a_correction(ledger):
    ledger.decide(AB, id="r1")
    ledger.observe("r1", 5)
    ledger.observe("r1", 5.0)
    state = hashes(ledger)[1]
    with pytest.raises(ConflictError, match="already has the outcome 5, not 7"):
        ledger.observe("r1", 7)
    for outcome in (7, 7, 5):
        ledger.correct("r1", outcome)
        assert rounds_of(ledger).records[0, OUTCOME] == outcome
    assert (saol_es.status(ledger).corrections, hashes(ledger)[1]) == (2, state)


def test_a_number_is_a_round_only_where_there_are_no_ids(ledger):
    for round_id in (2, 1):
        ledger.decide(AB, id=round_id, stream="with")
        ledger.decide(AB, stream="without")
    for stream, outcomes in (("with", [9, np.nan]), ("without", [np.nan, 9])):
        ledger.observe(2, 9.0, stream=stream)
        assert np.array_equal(rounds_of(ledger, stream).records[:, OUTCOME], outcomes, equal_nan=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ledger: ledger.observe("r9", 1.0), "no round 'r9'"),
        (lambda ledger: ledger.observe("r1", float("nan")), "is empty"),
        (lambda ledger: ledger.observe("r1", float("inf")), "not a finite number"),
        (lambda ledger: ledger.observe("r1", "5"), "not a number"),
        (lambda ledger: ledger.decide({"a": 1e200}), '"a": 1e\\+200'),
        (lambda ledger: ledger.decide({"a": "1"}), "not a number"),
        (lambda ledger: ledger.decide([1.0, 2.0]), "numbers by name"),
        (lambda ledger: ledger.decide(AB, id=""), "an id must be"),
        (lambda ledger: ledger.decide(AB, id="a\0b"), "an id must be"),
        (lambda ledger: ledger.decide(AB, id="\ud800"), "an id must be"),
        (lambda ledger: ledger.decide(AB, id="x" * 2000), "an id must be"),
        (lambda ledger: ledger.decide(AB, time="soon"), "not a time"),
        (lambda ledger: ledger.decide_many([AB, {"a": float("inf")}]), "item 2"),
        (lambda ledger: ledger.observe_many({"r1": 1.0, "r9": 1.0}), "no round 'r9'"),
    ],
)
def test_a_bad_call_says_why_and_changes_nothing(ledger, call, message):
    ledger.decide(AB, id="r0")
    ledger.decide(AB, id="r1")
    with pytest.raises(InputError, match=message):
        call(ledger)
    assert saol_es.verify(ledger).events == 2
    ledger.observe("r1", 2.0)
    assert saol_es.verify(ledger).events == 3


def test_batches_equal_single_calls_and_previews_equal_decisions(ledger):
    frame = pd.DataFrame({"a": np.arange(24.0), "b": 3.0}, index=np.arange(24)[::-1])
    ids, times = [f"h{hour}" for hour in range(24)], pd.date_range("2024-01-01", periods=24, freq="h")
    previewed = ledger.preview_many(frame, times=times)
    assert saol_es.status(ledger).events == 0
    decisions = ledger.decide_many(frame, ids=ids, times=times)
    assert [(d.value, d.weights) for d in previewed] == [(d.value, d.weights) for d in decisions]
    assert ledger.decide_many(frame, ids=ids, times=times) == decisions
    assert ledger.observe_many(dict.fromkeys(ids, 2.0)).settled == 24
    with saol_es.open(":memory:") as singly:
        rows = zip(frame.to_dict("records"), ids, times, strict=True)
        assert [singly.decide(row, id=round_id, time=at) for row, round_id, at in rows] == decisions
        for round_id in ids:
            singly.observe(round_id, 2.0)
        assert hashes(singly) == hashes(ledger)


def test_a_draw_keeps_the_probability_that_it_was_made_with():
    with saol_es.open(":memory:", problem="bandit", seed=3) as ledger:
        decisions = [ledger.decide(["a", "b"])]
        for _ in range(30):
            decisions.append(ledger.decide())
            ledger.observe(decisions[-2], float(decisions[-2].value == "a"))
        rounds = rounds_of(ledger)
    shares = ledger.settings.layout.context(rounds.records)
    assert [share[rounds.columns.index(d.value)] for share, d in zip(shares, decisions, strict=True)] == [
        decision.probability for decision in decisions
    ]
    assert len({decision.probability for decision in decisions}) > 1


def test_another_systems_decisions_are_kept_as_issued():
    with saol_es.open(":memory:") as ledger:
        ledger.ingest([{"y": 1.0, "a": 2.0, "old": 9.0}], decision="old")
        assert ledger.decide({"a": 2.0}, decision=8.0).value != 8.0
        assert rounds_of(ledger).records[:, FOREIGN].tolist() == [9, 8]
    with saol_es.open(":memory:", problem="bandit") as ledger:
        logged = [{"arm": "b", "y": 0.5, "p": 0.25}, {"arm": "a", "y": 0.1, "p": 0.75}]
        ledger.ingest(logged, decision="arm", propensity="p")
        rounds = rounds_of(ledger)
        assert (rounds.columns, rounds.records[:, [FOREIGN, PROPENSITY]].tolist()) == (
            ("b", "a"),
            [[0, 0.25], [1, 0.75]],
        )
        saol_es.verify(ledger)


def test_an_expert_joins_without_changing_the_past(ledger):
    early = [ledger.decide(AB, id=f"r{number}").value for number in (1, 2)]
    ledger.decide({"b": 3.0, "A": 9.0}, id="r3")
    ledger.observe("r2", 2.0)
    rounds = rounds_of(ledger)
    assert (rounds.columns, rounds.records[:2, DECISION].tolist()) == (("a", "b", "A"), early)
    saol_es.verify(ledger)


def test_changing_an_argument_afterwards_does_not_change_the_event(ledger):
    context = dict(AB)
    for _ in range(2):
        ledger.decide(context)
    context["a"] = 99.0
    assert rounds_of(ledger).records[:, -2:].tolist() == [[1, 3], [1, 3]]


@pytest.mark.parametrize(("format", "teaches"), [(1, False), (2, True)])
def test_an_outcome_after_its_round_expired_is_logged_and_since_format_2_teaches(format, teaches):
    with saol_es.open(":memory:", max_pending=2, format=format) as ledger:
        for number in range(5):
            ledger.decide(AB, id=f"r{number}")
        state = hashes(ledger)[1]
        ledger.observe("r0", 2.0)
        assert (saol_es.status(ledger).pending, hashes(ledger)[1] != state) == (4, teaches)


def test_threads_share_a_ledger_with_an_ingest_and_each_event_lands_once(ledger):
    def serve(_):
        for number in range(40):
            ledger.decide(AB, id=f"r{number}", stream="live")
            ledger.observe(f"r{number}", 2.0, stream="live")

    with ThreadPoolExecutor(5) as pool:
        bulk = pool.submit(ledger.ingest, forecasts(200_000))
        list(pool.map(serve, range(4)))
        bulk.result()
    assert saol_es.verify(ledger).events == 200_080


def test_a_small_cache_of_streams_gives_the_same_log():
    table = forecasts(600, streams=30, ids=True)
    results = []
    for megabytes in (512, 0.02):
        with saol_es.open(":memory:", cache_megabytes=megabytes) as ledger:
            for start in range(0, 600, 150):
                ledger.ingest(table.slice(start, 200))
            for number in range(90):
                decision = ledger.decide({"e0": 1.0}, time=f"{2025 + number}-01-01", stream=f"s{number // 3}")
                ledger.observe(decision, 2.0)
            results.append(hashes(ledger))
    assert results[0] == results[1]


def test_a_closed_ledger_says_so(ledger):
    ledger.close()
    with pytest.raises(InputError, match="closed"):
        ledger.decide(AB)


def test_a_preview_cannot_be_settled(ledger):
    previewed = ledger.preview(AB)
    ledger.decide(AB)
    with pytest.raises(InputError, match="never issued"):
        ledger.observe(previewed, 1.0)


def test_labels_are_spelled_as_a_file_would_give_them():
    with saol_es.open(":memory:", problem="classification") as ledger:
        for label in (1, "1.0", True, "TRUE", " cat "):
            ledger.observe(ledger.decide(AB), label)
        assert rounds_of(ledger).labels == ("1", "true", "cat")


def test_a_frames_outcome_is_never_taken_as_an_expert(ledger):
    with pytest.raises(InputError, match='leave out "y"'):
        ledger.decide_many(pd.DataFrame({"a": [1.0], "y": [2.0]}))


def test_choices_that_are_given_as_numbers_come_back_as_numbers(tmp_path):
    with saol_es.open(tmp_path / "log", problem="bandit") as ledger:
        assert list(ledger.decide([1, 2, 3]).weights) == [1, 2, 3]
        assert ledger.decide(["1", "2"]).value in ("1", "2")
    with saol_es.open(tmp_path / "log") as ledger:
        assert ledger.decide().value in (1, 2, 3)


def test_experts_may_give_quantiles_and_a_log_with_no_levels_takes_theirs(ledger):
    context = {"a": {0.1: 1.0, 0.5: 2.0, 0.9: 3.0}, "b": {"0.1": 3.0, "0.9": 5.0}, "c": 6.0}
    previewed, decision = ledger.preview(context), ledger.decide(context, id="r1")
    assert (decision.value, list(decision.quantiles)) == (4.0, [0.1, 0.5, 0.9])
    assert (
        previewed.quantiles
        == decision.quantiles
        == dict(sorted(decision.quantiles.items(), key=lambda pair: pair[1]))
    )
    assert len(ledger.history().eras) == 1
    with pytest.raises(ConflictError, match="other quantiles"):
        ledger.decide(context | {"a": {0.1: 0.7, 0.5: 2.0, 0.9: 3.0}}, id="r1")
    with pytest.raises(InputError, match="not a level"):
        ledger.decide({"a": {90: 1.0}})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_refused_and_its_exit_leaves_the_parent_alone(ledger):
    for number in range(2):
        ledger.decide(AB, id=f"r{number}")
    calls = [
        lambda: ledger.decide(AB, id="r0"),
        lambda: ledger.observe("r1", 1.0),
        lambda: ledger.preview(AB),
        lambda: ledger.ingest(forecasts(3)),
        lambda: saol_es.status(ledger),
    ]
    if not (child := os.fork()):
        status = 1
        try:
            for call in calls:
                with pytest.raises(StoreError, match="before this process was forked"):
                    call()
            ledger.close()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    ledger.observe("r1", 2.0)
    assert saol_es.verify(ledger).events == 3
    with pytest.raises(InputError, match="another process"):
        pickle.dumps(ledger)


@pytest.mark.parametrize(("loss", "bad"), [("log", 1.5), ("log", -0.5), ("percentage", 0.0)])
def test_a_value_that_the_loss_cannot_take_is_refused_on_the_fast_path_too(loss, bad):
    with saol_es.open(":memory:", loss=loss) as ledger:
        for _ in range(3):
            ledger.observe(ledger.decide({"a": 0.25, "b": 0.5}), 1.0)
        with pytest.raises(saol_es.InputError):
            ledger.observe(ledger.decide({"a": 0.25, "b": 0.5}), bad)
        if loss == "log":
            with pytest.raises(saol_es.InputError):
                ledger.decide({"a": 0.25, "b": bad})
        assert (saol_es.verify(ledger).rounds, saol_es.status(ledger).pending) == (4, 1)


@pytest.mark.parametrize("key", ["id", "time"])
def test_a_feed_finds_old_and_new_rounds_whatever_other_calls_came_between(ledger, key):
    table = forecasts(700, ids=key == "id", times=key == "time")
    rows = table.to_pylist()

    def settle(number):
        return ledger.receive([json.dumps({key: str(rows[number][key]), "y": 1.0}).encode()]).settled

    ledger.ingest(table[:600].drop_columns(["y"]), outcome="y")
    assert [settle(number) for number in (599, 0, 472, 471, 599)] == [1, 1, 1, 1, 0]
    for number in range(600, 610):
        ledger.decide({"e0": 1.0}, **{key: rows[number][key]})
        ledger.observe(rows[number - 10][key], 1.0)
        assert (settle(number - 10), settle(number)) == (0, 1)
