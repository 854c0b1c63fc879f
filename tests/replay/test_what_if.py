from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from example_logs import RULES, live_log

import saol_es


def generated(rounds, **more):
    values = np.random.default_rng(2).random((3, rounds))
    return pa.table({"y": values[0], "a": values[0] + values[1] / 9, "b": values[2]} | more)


@pytest.mark.parametrize("rule", RULES)
def test_a_replay_as_recorded_gives_the_same_loss_and_state(rule):
    ledger, _ = live_log(streams=("north", "south"), **RULES[rule])
    found = saol_es.what_if(ledger)
    assert (found.changes, found.changed, found.difference, found.rounds) == ({}, 0, 0, 80)
    assert found.loss == pytest.approx(saol_es.audit(ledger).loss)
    assert found.state == saol_es.status(ledger).state


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("forecast", {"delay": 3}),
        ("forecast", {"loss": "absolute"}),
        ("drawn", {"seed": 5}),
        ("experts", {"seed": 5, "together": 4}),
        *((rule, {"delay": 2}) for rule in ("regression", "classification", "convex")),
    ],
)
def test_a_what_if_is_the_run_that_those_settings_would_have_made_live(rule, change):
    (ledger, issued), (other, decisions) = live_log(**RULES[rule]), live_log(**RULES[rule] | change)
    with saol_es.open(":memory:", **RULES[rule] | change) as saved:
        found, wanted = saol_es.what_if(ledger, save=saved, **change), saol_es.status(other)
    assert (found.state, found.saved_head) == (wanted.state, wanted.head)
    assert found.loss == pytest.approx(saol_es.audit(other).loss) == sum(found.periods["loss"])
    assert found.changed == sum(a.value != b.value for a, b in zip(issued, decisions, strict=True)) > 0
    window = saol_es.what_if(ledger, 11, "2024-01-01", **change)
    assert (window.rounds, window.loss) == (13, pytest.approx(saol_es.audit(other, 11, 23).loss))


@pytest.mark.parametrize("problem", ["forecast", "experts", "regression"])
def test_leaving_a_column_out_is_never_having_had_it(tmp_path, problem):
    table = generated(300, c=[None] * 100 + [0.5] * 200).drop_columns(["y"] if problem == "experts" else [])
    with saol_es.open(":memory:", problem=problem, bounds=(0, 2)) as ledger:
        ledger.ingest(table, columns="a,b,c")
        found = saol_es.what_if(ledger, ignore="a", save=tmp_path / "new.saol")
        assert saol_es.what_if(ledger, columns=["b", "c"]).state == found.state
    with saol_es.open(":memory:", problem=problem, bounds=(0, 2)) as other:
        other.ingest(table.drop_columns(["a"]), columns="b,c")
        assert (found.saved_head, found.state) == (saol_es.status(other).head, saol_es.status(other).state)
        assert found.loss == pytest.approx(saol_es.audit(other).loss)
    with saol_es.open(tmp_path / "new.saol") as saved:
        assert saved.ingest(table).repeats == 300


@pytest.mark.parametrize("problem", ["forecast", "experts"])
def test_rounds_that_only_one_run_could_decide_count_for_neither(tmp_path, problem):
    ledger, _ = live_log(problem=problem)
    found = saol_es.what_if(ledger, columns="b", save=tmp_path / "new.saol")
    rows = saol_es.export_table(ledger).to_pylist()
    losses = [row["loss"] for row in rows if row["round"] % 4 and row["loss"] is not None]
    assert (found.compared, found.issued_loss) == (len(losses), pytest.approx(sum(losses)))
    assert found.state == saol_es.status(tmp_path / "new.saol").state


def test_quantiles_are_compared_on_the_rounds_that_both_runs_have_and_as_an_audit_scores_them(tmp_path):
    table, log = generated(400, id=[f"r{row}" for row in range(400)]), tmp_path / "log.saol"
    with saol_es.open(log) as ledger:
        ledger.ingest(table[:200])
    for levels, rounds in ([0.1, 0.9], 300), ([0.25, 0.75], 400):
        saol_es.change(log, quantiles=levels)
        with saol_es.open(log) as ledger:
            ledger.ingest(table[:rounds])
        again = saol_es.what_if(log, quantiles=levels).quantiles
        assert again["issued"][0] == again["this_run"][0] > 0
    audited, plain = saol_es.audit(log).quantiles, saol_es.what_if(log).quantiles
    assert (
        plain["issued"]
        == plain["this_run"]
        == pytest.approx((audited.pinball, *audited.intervals["coverage"]))
    )


def test_an_assumed_delay_is_called_so_where_it_changes(tmp_path):
    with saol_es.open(log := tmp_path / "log.saol") as ledger:
        ledger.ingest(generated(5))
    assert saol_es.what_if(log, delay=0).changes == {"delay": ("assumed", 0)}
    saol_es.change(log, delay=0)
    with saol_es.open(log) as ledger:
        ledger.observe(ledger.decide({"a": 1.0}), 1.0)
    assert [row[1:] for row in saol_es.audit(log).changes.rows] == [("delay", "assumed", "0")]


def test_the_papers_rule_takes_its_bounds_from_the_log_and_says_so():
    table = generated(200)
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(table)
        found = saol_es.what_if(ledger, meta="saol")
        with pytest.raises(saol_es.InputError, match=r'round \d+, column "b": it does not fit'):
            saol_es.what_if(ledger, meta="saol", bounds=(0, 0.1))
    assert found.settings.bounds == (0, np.square(np.subtract(table["b"], table["y"])).max())
    assert "hindsight" in found.notes[0]


def test_a_bandit_is_replayed_exactly_only_where_every_arms_loss_is_known():
    table = generated(200).drop_columns(["y", "a"]).append_column("c", [[0.3] * 200])
    with (
        saol_es.open(":memory:", problem="bandit") as ledger,
        saol_es.open(":memory:", problem="bandit", seed=4) as other,
    ):
        ledger.ingest(table), other.ingest(table)
        exact = saol_es.what_if(ledger, seed=4)
        assert (exact.loss, exact.standard_error) == (pytest.approx(saol_es.audit(other).loss), None)
    ledger, issued = live_log(problem="bandit")
    with saol_es.open(":memory:", problem="bandit", rate=1.0) as saved:
        estimate = saol_es.what_if(ledger, learner="exp3s", rate=1.0, save=saved)
        rows = saol_es.export_table(saved, weights=True).to_pylist()
    assert [(row["decision"], row["probability"]) for row in rows] == [
        (d.value, d.probability) for d in issued
    ]
    assert estimate.compared == len(issued)
    assert estimate.standard_error > 0
    assert "estimate" in estimate.notes[0]


def test_a_series_is_compared_alone_in_a_run_that_learns_from_all_and_is_saved_with_its_names(tmp_path):
    options = {"meta": "none", "learner": "mlpol"}
    with saol_es.open(":memory:", timezone="Asia/Tokyo", **options) as ledger:
        for day, (y, a, b) in enumerate(np.random.default_rng(0).random((20, 3)).tolist(), 1):
            for name in ("north", "south"):
                decision = ledger.decide({"a": a, "b": b}, series=name, time=f"2024-03-{day:02}")
                ledger.observe(decision, y * len(name) + (name == "south"))
        assert saol_es.what_if(ledger, series="north").changed == 0
        whole = saol_es.what_if(ledger, delay="3d", save=tmp_path / "new.saol")
        north = saol_es.what_if(ledger, delay="3d", series="north")
        with pytest.raises(saol_es.InputError, match="no series 'west'"):
            saol_es.what_if(ledger, series="west")
    assert (whole.compared, north.compared, north.state) == (40, 20, whole.state)
    assert north.loss == pytest.approx(saol_es.audit(tmp_path / "new.saol", series="north").loss)
    assert saol_es.status(tmp_path / "new.saol").state == whole.state


def test_results_do_not_depend_on_the_number_of_workers(tmp_path, monkeypatch):
    monkeypatch.setattr("saol_es.replay.parallel.EVENTS_PER_TASK", 1)
    with saol_es.open(tmp_path / "log.saol") as ledger:
        ledger.ingest(generated(600, stream=[f"s{row % 6}" for row in range(600)]))
        results = [
            saol_es.what_if(tmp_path / "log.saol", meta="saol", executor=ThreadPoolExecutor(n))
            for n in (1, 3)
        ]
    assert results[0] == results[1]
    assert results[0].streams["compared"] == (100,) * 6


def test_saving_again_catches_up_and_keeps_what_was_issued_when_asked(tmp_path):
    (ledger, issued), new = live_log(), tmp_path / "new.saol"
    saol_es.what_if(ledger, last=20, delay=3, save=new, keep_issued=True)
    assert saol_es.status(new).rounds == 20
    found = saol_es.what_if(ledger, delay=3, save=new, keep_issued=True)
    table = saol_es.export_table(new)
    assert table["decision"].to_pylist() == [decision.value for decision in issued]
    assert sum(filter(None, table["shadow_loss"].to_pylist())) == pytest.approx(found.loss)
    with pytest.raises(saol_es.ConflictError, match="other events"):
        saol_es.what_if(ledger, delay=3, save=new)
    with pytest.raises(saol_es.InputError, match="being replayed"):
        saol_es.what_if(new, save=new)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ignore": "z"}, 'no column "z"'),
        ({"ignore": "a,b,loss"}, "every column"),
        ({"problem": "experts"}, "keeps"),
    ],
)
def test_a_run_that_makes_no_sense_is_refused(options, cause):
    with pytest.raises(saol_es.InputError, match=cause):
        saol_es.what_if(live_log(rounds=12)[0], **options)


def test_the_state_at_a_past_round_is_the_one_that_the_log_had_then():
    ledger, _ = live_log(delay=1)
    for number, name in ((1, 1), (17, 17), (23, "2024-01-01"), (40, None)):
        then, past = saol_es.status(live_log(rounds=number, delay=1)[0]), saol_es.state_at(ledger, name)
        assert (past.round, past.events, past.head, past.state) == (
            number,
            then.events,
            then.head,
            then.state,
        )
        assert saol_es.what_if(ledger, last=name).state == then.state
    for name in (41, "2023-01-01"):
        with pytest.raises(saol_es.InputError, match="no round"):
            saol_es.state_at(ledger, name)


def test_a_saved_run_never_calls_its_decisions_live_but_those_made_after_it_are(tmp_path):
    saol_es.what_if(live_log()[0], delay=1, save=tmp_path / "copy.saol")
    saol_es.export(tmp_path / "copy.saol", tmp_path / "events.jsonl", events=True)
    saol_es.import_events(tmp_path / "again.saol", tmp_path / "events.jsonl")
    with saol_es.open(tmp_path / "again.saol") as ledger:
        ledger.observe(ledger.decide({"a": 1.0}), 1.0)
        assert saol_es.audit(ledger).live == 1
        assert saol_es.export_table(ledger)["origin"].to_pylist() == ["backtested"] * 40 + ["live"]
        assert saol_es.explain(ledger, 5).origin == "backtested"
