"""Cutoffs and periods that a table leaves unsaid. All tables are generated."""

import numpy as np
import pandas as pd
import pytest
from workbench import hashes_of

import saol_es


def future(times, **columns):
    return pd.DataFrame({"unique_id": "north", "ds": times, "ets": 1.5} | columns)


@pytest.mark.parametrize("step", ["h", "D", "B", "W", "MS", "ME", "BME", "BMS", "QS", "YE"])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_a_table_of_the_future_gets_its_true_cutoff(load, step, zone):
    times = pd.date_range("2024-03-21", periods=20, freq=step, tz=zone)
    result = load(pd.concat(future(times[at + 1 : at + 8], unique_id=str(at)) for at in range(12)))
    found = {(int(one["series"]), pd.Timestamp(one["issued"])) for one in result.records}
    assert found == {(at, pd.Timestamp(times[at].value, tz="UTC")) for at in range(12)}


@pytest.mark.parametrize("step", ["h", "D", "B", "W", "MS", "ME", "BME", "QS"])
def test_a_lone_time_goes_by_the_logs_step(load, step):
    times = pd.date_range("2024-03-21", periods=9, freq=step)
    result = load(future(times[1:2], cutoff=times[:1]), outcome="y")
    for at in range(2, 9):
        result = load(future(times[at : at + 1]), after=result)
    assert pd.to_datetime(result.column("issued")).tz_localize(None).tolist() == times[:-1].tolist()


def test_five_weekdays_ask_unless_the_log_shows_that_weekends_count(attempt, load):
    week = future(pd.date_range("2024-01-08", periods=5))
    assert "2024-01-05T00:00:00Z or 2024-01-07" in attempt(week).error
    earlier = load(future(pd.date_range("2024-01-06", periods=5)))
    assert load(week, after=earlier).column("issued")[-1].startswith("2024-01-07")


def test_a_series_gets_its_cutoff_wherever_the_batches_end(monkeypatch):
    monkeypatch.setattr("saol_es.inputs.cells._BATCH_ROWS", 8)
    days = pd.date_range("2024-01-03", periods=3)
    frame = future(days.repeat([8, 1, 1]), id=np.arange(10))
    assert hashes_of(frame) == hashes_of(frame.assign(cutoff=days[0] - pd.Timedelta(days=1)).assign(y=np.nan))


def walk(times, **columns):
    y = 100 + np.cumsum(np.random.default_rng(0).normal(size=len(times)))
    return pd.DataFrame({"date": times, "y": y, "a": y[0] + 1, "b": y[0] - 2} | columns)


def first_to_learn(table, row):
    """The first row whose decision depends on that row's outcome."""
    changed = table.assign(y=table.y + 3 * (table.index == row))
    before, after = (saol_es.backtest(each).decisions.decision for each in (table, changed))
    return int((before != after).idxmax())


@pytest.mark.parametrize("step", ["h", "D", "W-MON", "MS", "ME", "QS", "YS"])
def test_an_outcome_is_not_learned_while_its_period_runs(step):
    times = pd.date_range("2001-01-01", periods=13, freq=step)
    assert first_to_learn(walk(times[1:], cutoff=times[:-1]), 4) == 5
    table = walk(times[1:], issued=times[:-1] + pd.Timedelta(minutes=30))
    assert first_to_learn(table, 4) == 6
    result = saol_es.backtest(table)
    assert result.receipt.timing.startswith("assumed")
    assert result.audit.timing.startswith("assumed")


def test_each_fold_is_decided_at_once():
    table = walk(pd.date_range("2024-01-03", periods=19), fold=np.repeat([0, 1, 2], [6, 9, 4]))
    assert [first_to_learn(table, row) for row in (0, 5, 6, 14)] == [6, 6, 15, 15]


@pytest.mark.parametrize("batch_rows", [65_536, 7])
@pytest.mark.parametrize(
    ("step", "length"), [("MS", {"months": 1}), ("QS", {"months": 3}), ("W-MON", {"days": 7})]
)
def test_each_series_has_its_own_period(load, monkeypatch, batch_rows, step, length):
    monkeypatch.setattr("saol_es.inputs.cells._BATCH_ROWS", batch_rows)
    slow, daily = pd.date_range("2024-01-01", periods=4, freq=step), pd.date_range("2024-02-02", periods=40)
    table = pd.concat([walk(slow, series="slow"), walk(daily, series="daily")])
    table = table.assign(issued=table.date - pd.Timedelta(hours=1))
    records = pd.DataFrame(load(table, delay=None, columns="a,b").records)
    known = pd.to_datetime(records.known).dt.tz_localize(None)
    assert (known[records.series == "daily"] == daily + pd.Timedelta(days=1)).all()
    assert (known[records.series == "slow"] == slow + pd.DateOffset(**length)).all()


@pytest.mark.parametrize(("start", "end"), [("2024-04-01", "2024-07-01"), ("2024-04-08", "2024-04-15")])
def test_a_series_whose_second_time_is_far_ahead_waits_for_the_longest_period(load, monkeypatch, start, end):
    monkeypatch.setattr("saol_es.inputs.cells._BATCH_ROWS", 4)
    slow, fast = pd.to_datetime([start, end]), pd.date_range(start, periods=60, freq="h")
    table = pd.concat([walk(slow, series="slow"), walk(fast, series="urgent")])
    first = load(table.assign(issued=table.date - pd.Timedelta(hours=1)), delay=None, columns="a,b").records[
        0
    ]
    assert (first["series"], first["known"][:10]) == ("slow", end)
