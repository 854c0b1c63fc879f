"""A log that lives long: its settings change, its experts come and go, and its start is pruned."""

import json

import numpy as np
import pyarrow as pa
import pytest
from workbench import forecasts, hashes, hashes_of, make_log, rounds_of

import saol_es
from saol_es import ConflictError, InputError, StoreError
from saol_es.history import reading
from saol_es.model.events import DECISION

TABLE = forecasts(300, times=True)
AB = {"e0": 50.0, "e1": 53.0}


def decisions(log):
    return rounds_of(log).records[:, DECISION].tolist()


def eras(log):
    with reading(log) as history:
        return [(era.settings.format, era.settings.revision) for era in history.eras]


@pytest.mark.parametrize(
    "settings", [{"delay": 0}, {"loss": "absolute"}, {"meta": "none", "learner": "mlpol"}]
)
def test_after_a_change_the_past_stays_and_the_new_rule_goes_on_as_if_it_had_always_run(tmp_path, settings):
    log = make_log(tmp_path / "log", TABLE[:200])
    before, old_head = decisions(log), hashes(log)[0]
    assert saol_es.change(log, **settings).head == hashes(log)[0] != old_head
    assert not saol_es.change(log, **settings).differences
    make_log(log, TABLE)
    assert decisions(log) == before + decisions(make_log(tmp_path / "always", TABLE, **settings))[200:]
    assert saol_es.verify(log).state == hashes(log)[1]


def test_pending_rounds_and_retries_cross_a_change():
    with saol_es.open(":memory:") as ledger:
        made = [ledger.decide(AB, id=f"r{number}") for number in range(3)]
        ledger.change(quantiles=[0.1, 0.9])
        ledger.observe("r1", 51.0)
        assert ledger.decide(AB, id="r2") == made[2]
        assert list(ledger.decide(AB).quantiles) == [0.1, 0.9]
        assert saol_es.verify(ledger).events == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"problem": "regression"}, "its events fit no other"),
        ({"loss": "log"}, "round 1 does not fit"),
        ({"loss": "x"}, "not a loss"),
    ],
)
def test_a_change_that_the_events_do_not_fit_is_refused(tmp_path, settings, message):
    log = make_log(tmp_path / "log", TABLE)
    with pytest.raises(InputError, match=message):
        saol_es.change(log, **settings)
    assert hashes(log) == hashes_of(TABLE)


def test_changing_a_log_that_is_not_there_makes_none(tmp_path):
    with pytest.raises((InputError, StoreError)):
        saol_es.change(tmp_path / "log", delay=3)
    assert not list(tmp_path.iterdir())


def test_another_writer_follows_a_change_at_its_next_call(postgres):
    log = postgres.new_log()
    with saol_es.open(log) as first, saol_es.open(log) as second:
        made = [second.decide(AB, id=f"r{number}") for number in range(2)]
        first.change(quantiles=[0.5])
        assert second.decide(AB, id="r2").quantiles
        first.change(delay=2)
        second.observe(made[0], 51.0)
        second.change(loss="absolute")
        first.ingest(forecasts(50, ids=True))
        assert (first.settings.delay, first.settings.quantiles, first.settings.loss) == (
            2,
            (0.5,),
            "absolute",
        )
    assert saol_es.verify(log).events == 54


@pytest.fixture
def old_log(tmp_path):
    return make_log(tmp_path / "log", TABLE[:100], format=1, together=4)


def test_an_old_log_moves_to_revision_3_with_its_next_new_event_and_says_so(old_log):
    before = hashes(old_log)
    with saol_es.open(old_log) as ledger:
        previewed = ledger.preview(
            {name: TABLE[name][100].as_py() for name in ("e0", "e1", "e2")}, time=TABLE["time"][100].as_py()
        )
        assert not ledger.ingest(TABLE[:100]).notices
        with pytest.raises(ConflictError):
            ledger.ingest(forecasts(100, seed=1, times=True))
        assert hashes(ledger) == before
        assert "revision 3" in ledger.ingest(TABLE).notices[0]
        assert (ledger.settings.together, ledger.settings.assumes_timing) == (4, False)
    assert (eras(old_log), decisions(old_log)[100]) == ([(1, 1), (3, 3)], previewed.value)
    saol_es.verify(old_log)


def test_a_live_call_announces_the_move_through_logging(old_log, caplog):
    with saol_es.open(old_log) as ledger:
        ledger.ingest(TABLE[:100])
        ledger.decide(AB)
    assert "revision 3" in caplog.text


@pytest.mark.parametrize(
    "pin", [lambda log: saol_es.open(log, revision=1).close(), lambda log: saol_es.change(log, revision=1)]
)
def test_a_pinned_log_stays_as_release_1_would_write_it_until_it_needs_issue_times(old_log, pin):
    pin(old_log)
    assert hashes(make_log(old_log, TABLE)) == hashes_of(TABLE, format=1, together=4)
    with saol_es.open(old_log) as ledger:
        for day in (2, 3):
            ledger.decide(AB, time=f"2030-01-0{day}", issued="2030-01-01")
    assert eras(old_log) == [(1, 1), (3, 1)]


def test_a_log_that_went_back_to_revision_1_stays_there(old_log):
    saol_es.change(make_log(old_log, TABLE[:200]), revision=1)
    assert eras(make_log(old_log, TABLE)) == [(1, 1), (3, 3), (3, 1)]


def test_a_log_of_format_2_moves_on_unless_it_is_pinned(tmp_path):
    free, pinned = (make_log(tmp_path / name, TABLE[:100], format=2) for name in ("free", "pinned"))
    saol_es.change(pinned, revision=2)
    assert eras(make_log(free, TABLE)) == [(2, 2), (3, 3)]
    assert hashes(make_log(pinned, TABLE)) == hashes_of(TABLE, format=2)


def coming_and_going(size, present=4, stay=12):
    """Generated rounds in which a new expert joins every few rounds, and the first comes back at the end."""
    dice, first = np.random.default_rng(0), np.arange(size) * present // stay
    outcomes, experts = dice.normal(50, 3, size), np.arange(first[-1] + present)
    is_present = (first[:, None] <= experts) & (experts < first[:, None] + present)
    is_present[-5:, 0] = True
    values = np.where(is_present, outcomes[:, None] + dice.normal(0, 1, is_present.shape), np.nan)
    return pa.table(
        {"id": [f"r{row}" for row in range(size)], "y": outcomes}
        | {f"m{at}": values[:, at] for at in experts}
    )


def test_experts_leave_at_the_same_events_however_the_rows_come(tmp_path):
    table = coming_and_going(700)
    log = make_log(tmp_path / "log", table)
    with reading(log) as history:
        assert len(history.stream().columns) < 90 < 230 < len(history.stream().all_columns)
    assert (
        hashes(make_log(log, table))
        == hashes_of(table[:130], table[100:333], table[333:340], table[340:])
        == hashes_of(table)
    )
    assert saol_es.verify(log).state == hashes(log)[1]


def test_a_round_takes_its_outcome_after_its_experts_have_left():
    rows = [{name: x for name, x in row.items() if x == x} for row in coming_and_going(400).to_pylist()]
    outcomes = {row["id"]: row.pop("y") for row in rows}
    with saol_es.open(":memory:") as ledger, saol_es.open(":memory:") as in_bulk:
        in_bulk.ingest([row | {"time": "2024-01-01"} for row in rows] + [{"id": "r3", "y": outcomes["r3"]}])
        made = [ledger.decide(row, id=row.pop("id"), time="2024-01-01") for row in rows]
        ledger.observe("r3", outcomes["r3"])
        assert ledger.decide(rows[5], id="r5") == made[5]
        assert (saol_es.verify(ledger).head, saol_es.status(ledger).pending) == (hashes(in_bulk)[0], 399)


@pytest.mark.parametrize("identity", ["id", "time"])
def test_pruned_rows_that_are_sent_again_are_repeats(tmp_path, identity):
    table = forecasts(9000, ids=identity == "id", times=True)
    log = make_log(tmp_path / "log", table[:8900])
    saol_es.prune(log, before="2024-12-01")
    with saol_es.open(log) as ledger:
        assert ledger.history().stream().pruned.rounds
        receipt = ledger.ingest(table)
        assert (receipt.repeats, receipt.added, hashes(ledger)) == (8900, 100, hashes_of(table))
        with pytest.raises(InputError) as caught:
            ledger.correct(table[identity][0].as_py(), 1.0)
        assert caught.value.code == "pruned"


def pruned_log(path, table):
    make_log(path, table)
    saol_es.prune(path, before="2100-01-01")
    return saol_es.open(path)


NUMBERED = forecasts(4400, times=True).append_column("id", pa.array(map(str, range(4400))))
RESPELLED = NUMBERED.set_column(5, "id", pa.array(f"{number}.0" for number in range(4400)))


@pytest.mark.parametrize("first", [NUMBERED, NUMBERED.drop_columns(["id"])])
def test_pruned_rounds_under_other_ids_are_not_added_again(tmp_path, first):
    with pruned_log(tmp_path / "log", first) as ledger:
        receipt = ledger.ingest(RESPELLED, arrival_order=True)
        assert (receipt.added, receipt.pruned, "not compared" in str(receipt)) == (0, 4400, True)
        records = [json.dumps(row, default=str).encode() for row in RESPELLED[4090:4100].to_pylist()]
        assert ledger.receive(records).repeats == 10


def test_what_a_pruned_range_cannot_take_is_refused(tmp_path):
    with pruned_log(tmp_path / "timed", NUMBERED) as ledger, pytest.raises(InputError, match="pruned"):
        ledger.ingest([{"id": "7", "y": 1.0}], corrections=True)
    with pruned_log(tmp_path / "by position", forecasts(4400)) as ledger:
        with pytest.raises(ConflictError, match=r"were pruned.*append=True"):
            ledger.ingest(forecasts(50, seed=1))
        with pytest.raises(ConflictError, match=r"were pruned.*append=True"):
            ledger.ingest(RESPELLED, arrival_order=True)
        assert ledger.ingest(forecasts(50, seed=1), append=True).added == 50
