"""Tables that are easy to misread, from the file to the audit. All are generated."""

import numpy as np
import pandas as pd
import pytest
from workbench import hashes

import saol_es
from saol_es.model.errors import InputError


@pytest.fixture
def ingest(tmp_path, monkeypatch):
    """Take CSV files into a new log, or into the last. Give its path and the receipt."""
    monkeypatch.chdir(tmp_path)
    logs = []

    def ingest(*tables, again=False, **options):
        paths = [f"in{number or ''}.csv" for number in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            (tmp_path / path).write_text(table if isinstance(table, str) else table.to_csv(index=False))
        logs.extend([] if again else [tmp_path / f"{len(logs)}.saol"])
        with saol_es.open(logs[-1]) as ledger:
            return logs[-1], ledger.ingest(*paths, **options)

    return ingest


def rounds_of(log):
    return saol_es.export_table(log).to_pandas()


def weather(days):
    rng = np.random.default_rng(1)
    y = 15 + 4 * np.sin(np.arange(days) / 9) + rng.normal(size=days)
    forecasts = {name: (y + rng.normal(size=days)).round(1) for name in ("near", "far")}
    return pd.DataFrame({"time": pd.date_range("2023-03-01", periods=days), "y": y.round(1), **forecasts})


def test_a_year_is_the_time_and_no_forecast(ingest):
    table = weather(12).assign(time=range(2001, 2013)).rename(columns={"time": "year"})
    log, receipt = ingest(table)
    rounds = rounds_of(log)
    assert (receipt.columns, rounds.time.dt.year.tolist()) == (("near", "far"), table.year.tolist())
    assert abs(rounds.decision - table.y).max() < 5


DAYS = "time,y,a,b\n2023-05-01,7,6,9\n2023-05-02,8,6,11\n{}\n2023-05-03,9,8,10\n"


@pytest.mark.parametrize("line", ["2023-05-02,8,6,11", "2023-05-02,30,6,11"])
def test_a_round_that_stands_twice_is_refused_with_both_lines(ingest, line):
    with pytest.raises(InputError) as refusal:
        ingest(DAYS.format(line))
    assert all(part in refusal.value.message for part in ("line 3", "line 4", "--id"))


def test_a_code_for_a_missing_outcome_is_counted_as_wild_or_left_unscored(ingest):
    table = weather(200)
    table.loc[[20, 90, 150], "y"] = -999
    log, receipt = ingest(table)
    assert receipt.wild == saol_es.audit(log).wild_outcomes == 3
    log, receipt = ingest(table[:100], missing=-999)
    ingest(table[100:], again=True)
    audit = saol_es.audit(log)
    assert (saol_es.status(log).pending, audit.rmse < 2) == (3, True)


def test_times_with_the_names_of_their_zone_are_hours_apart(ingest):
    times = ["01:00 CEST", "02:00 CEST", "02:00 CET", "03:00 CET"]
    table = weather(4).assign(time=[f"2023-10-29 {time}" for time in times])
    with pytest.raises(InputError, match=r"CEST.*abbreviation.*timezone"):
        ingest(table)
    log, _ = ingest(table, timezone="Europe/Paris")
    assert rounds_of(log).time.diff()[1:].tolist() == [pd.Timedelta(hours=1)] * 3


def test_a_day_of_24_rows_on_which_the_clock_goes_back_has_a_way_in(ingest):
    table = weather(24).assign(time=pd.date_range("2023-11-05", periods=24, freq="h"))
    with pytest.raises(InputError) as refusal:
        ingest(table, timezone="America/Chicago")
    assert "the clock goes back" in refusal.value.message
    assert "--repeated-hour first" in refusal.value.message
    log, _ = ingest(table, again=True, timezone="America/Chicago", repeated_hour="first")
    assert rounds_of(log).time.dt.tz_convert("UTC").dt.hour[:3].tolist() == [5, 6, 8]


def test_a_long_table_gives_the_log_of_the_wide_one(ingest):
    wide = weather(30).assign(stream="US")
    long = wide.melt(["time", "stream", "y"], var_name="model_id").sample(frac=1, random_state=0)
    log, receipt = ingest(long.rename(columns={"time": "target_end_date", "stream": "location"}))
    assert (receipt.added, hashes(log)) == (30, hashes(ingest(wide)[0]))


def test_a_decision_knows_only_the_outcomes_that_were_known(ingest):
    def third_decision(first, second):
        text = (
            f"time,published,y,a,b\n2023-05-01,2023-05-06,{first},10,20\n2023-05-02,2023-05-03,{second},10,20\n"
            "2023-05-03,2023-05-08,15,10,20\n"
        )
        return rounds_of(ingest(text, known="published")[0]).decision[2]

    assert third_decision(10, 20) == third_decision(20, 20) > third_decision(10, 10)


def cross_validation(step):
    """Forecasts of five days, from a cutoff every `step` days, as statsforecast lays them out."""
    days = weather(60).set_index("time").y
    rows = [
        (
            "s1",
            days.index[at + ahead],
            days.index[at],
            days.iloc[at + ahead],
            days.iloc[at],
            days[: at + 1].mean(),
        )
        for at in range(10, 55, step)
        for ahead in range(1, 6)
    ]
    return pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y", "Naive", "HistoricAverage"])


@pytest.mark.parametrize("step", [5, 1])
def test_no_decision_uses_an_outcome_later_than_its_cutoff_in_any_order_of_rows(ingest, step):
    table = cross_validation(step)
    log, receipt = ingest(table)
    assert receipt.added == len(table)
    for reordered in (table.sort_values("ds"), table.sample(frac=1, random_state=0)):
        assert hashes(ingest(reordered)[0]) == hashes(log)
    cutoff = table.cutoff[len(table) // 2]
    changed, _ = ingest(table.assign(y=table.y + 3 * (table.ds > cutoff)))
    is_same = rounds_of(changed).decision == rounds_of(log).decision
    assert is_same[table.cutoff <= cutoff].all()
    assert not is_same[table.cutoff > cutoff].all()


def test_outcomes_in_their_own_file_give_the_log_of_the_one_table(ingest):
    table = cross_validation(step=2)
    outcomes = weather(60).rename(columns={"time": "ds"}).assign(unique_id="s1")[["unique_id", "ds", "y"]]
    assert hashes(ingest(outcomes, table.drop(columns="y"))[0]) == hashes(ingest(table)[0])


def test_a_hubs_rounds_are_settled_by_target_data_that_come_later(ingest):
    forecasts = pd.DataFrame(
        [
            (team, "2023-11-04", "wk inc", horizon, end, "01", "quantile", level, 40 * level + shift)
            for team, shift in (("north", 0), ("south", 5))
            for horizon, end in enumerate(["2023-11-04", "2023-11-11"])
            for level in (0.25, 0.5, 0.75)
        ],
        columns=[
            "model_id",
            "reference_date",
            "target",
            "horizon",
            "target_end_date",
            "location",
            "output_type",
            "output_type_id",
            "value",
        ],
    )
    log, receipt = ingest(forecasts)
    assert (receipt.added, saol_es.status(log).pending) == (2, 2)
    ingest(
        "date,location,location_name,value\n2023-10-28,01,Alabama,9\n2023-11-04,01,Alabama,21\n", again=True
    )
    assert saol_es.status(log).pending == 1
    assert rounds_of(log).outcome.dropna().tolist() == [21]
