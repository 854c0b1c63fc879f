"""Tables that would let a backtest see the future are read so that it cannot, or are refused."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import saol_es
from saol_es import InputError, backtest

WEEK = pd.Timedelta("7D")


def with_forecasts(frame):
    rng = np.random.default_rng(0)
    return frame.assign(a=frame.y + rng.normal(size=len(frame)), b=frame.y + rng.normal(1, 2, len(frame)))


def hourly(zone=None):
    times = pd.date_range("2024-03-29", periods=96, freq="h", tz=zone)
    return with_forecasts(pd.DataFrame({"time": times, "y": 50 + 9 * np.sin(np.arange(96))}))


def cross_validation():
    days = pd.date_range("2024-01-01", periods=40)
    rows = [("north", days[at + h], days[at], 50 + np.sin(at + h)) for at in range(36) for h in (1, 2, 3)]
    return with_forecasts(pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y"]))


def hub(horizons=(1,)):
    rows = [
        (
            model,
            week,
            "wk inc",
            h,
            week + h * WEEK,
            "US",
            "quantile",
            level,
            90 + bias + 20 * level,
            99.0 + at + h,
        )
        for at, week in enumerate(pd.date_range("2024-01-06", periods=8, freq="7D"))
        for h in horizons
        for model, bias in (("a", 0), ("b", 5))
        for level in (0.1, 0.5, 0.9)
    ]
    names = (
        "model_id reference_date target horizon target_end_date location output_type output_type_id value y"
    )
    return pd.DataFrame(rows, columns=names.split())


def decisions(table, **options):
    return np.asarray(backtest(table, **options).decisions["decision"]).tolist()


@pytest.mark.parametrize(
    "renumbered",
    [
        lambda frame: frame,
        lambda frame: frame.sample(frac=1, random_state=0),
        lambda frame: frame.set_axis(frame.index * 3 + 7),
        lambda frame: frame.set_axis(frame.index % 6),
        lambda frame: frame.reset_index(),
        lambda frame: frame.to_csv(),
        lambda frame: pd.concat(dict(list(frame.groupby("model_id")))),
    ],
)
def test_row_numbers_are_no_part_of_a_hubs_streams(load, renumbered):
    assert load(renumbered(hub())).records == load(hub().to_csv(index=False)).records


def test_a_columns_zone_gives_the_days(tmp_path):
    frame = hourly("Europe/Berlin")
    frame.to_parquet(tmp_path / "in.parquet")
    local = decisions(frame, timezone="Europe/Berlin")
    assert local != decisions(frame, timezone="UTC")
    for table in (frame, frame.set_index("time"), pl.from_pandas(frame), tmp_path / "in.parquet"):
        assert decisions(table) == local
    assert decisions(frame.to_dict("records")) == local


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "America/New_York"])
def test_hourly_offsets_need_a_zone_where_outcomes_wait_for_the_day(tmp_path, zone):
    hourly(zone).to_csv(path := tmp_path / "in.csv", index=False)
    for options in ({}, {"together": "1d"}):
        with pytest.raises(InputError, match=r"line 2.*has an offset but no zone.*timezone"):
            backtest(path, **options)
    assert decisions(path, timezone=ZoneInfo(zone)) == decisions(hourly(zone))
    assert decisions(path, delay=0) == decisions(hourly(zone), delay=0, timezone="UTC")
    hourly(zone)[::24].to_csv(path, index=False)
    assert len(decisions(path)) == 4


@pytest.mark.parametrize("name", ["step", "Forecast Horizon", "gap"])
@pytest.mark.parametrize("spell", [lambda span: span, lambda span: span.astype(str)])
def test_a_horizon_of_any_type_is_told_to_give_the_issue(attempt, name, spell):
    frame = cross_validation()
    frame[name] = spell(frame.ds - frame.pop("cutoff"))
    for table in (frame, frame.set_index(["unique_id", "ds", name])):
        error = attempt(table).error
        assert "--issued" in error
        assert "--stream" not in error


def test_several_horizons_with_no_issue_are_refused_until_the_timing_is_given():
    frame = cross_validation().drop(columns="cutoff")
    with pytest.raises(InputError, match="several horizons"):
        backtest(frame)
    with pytest.raises(InputError, match="several horizons"):
        backtest(frame.assign(step=frame.index % 3), stream="unique_id,step")
    assert len(decisions(frame, delay="3d")) == len(decisions(frame.assign(y=frame.a.round(1)))) == len(frame)


def test_a_hub_learns_no_outcome_that_it_still_forecasts():
    frame = hub((-1, 0, 1, 2))
    changed = frame.assign(y=frame.y.mask(frame.target_end_date == "2024-01-27", 10))
    for options, first in (({}, "2024-02-10"), ({"delay": "7d"}, "2024-02-03")):
        before, after = (backtest(table, **options).decisions for table in (frame, changed))
        assert f"{before.issued[before['q0.5'] != after['q0.5']].min():%F}" == first


def test_a_hubs_weekly_job_decides_as_its_backtest_does():
    frame = hub((-1, 0, 1, 2))
    outcomes = (
        frame[["location", "target_end_date", "y"]].drop_duplicates().rename(columns={"y": "observation"})
    )
    with saol_es.open(":memory:") as weekly, saol_es.open(":memory:") as whole:
        whole.ingest(frame)
        for week, forecasts in frame.drop(columns="y").groupby("reference_date"):
            weekly.ingest([forecasts, outcomes[outcomes.target_end_date <= week]])
        tables = [saol_es.export_table(ledger).to_pandas() for ledger in (weekly, whole)]
    assert tables[0]["q0.5"].tolist() == tables[1]["q0.5"].tolist()


@pytest.mark.parametrize("spell", [lambda times: times.dt.date, lambda times: times.dt.strftime("%F")])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_a_known_date_is_the_end_of_that_day_beside_times_of_day(spell, zone):
    frame = hourly(zone)
    assert decisions(frame.assign(known=spell(frame.time))) == decisions(frame)


def test_a_known_date_beside_dates_is_that_date(load):
    assert load("time,known,y,a\n2024-01-01,2024-01-03,1,2\n").column("known")[0].startswith("2024-01-03")


def test_an_outcome_is_known_before_its_time_only_after_its_issue(attempt, load):
    frame = hourly().assign(known=lambda frame: frame.time - WEEK)
    for table in (frame, frame.assign(issued=frame.known)):
        assert 'row 1, column "known"' in attempt(table).rejects[0].reason
    assert len(load(frame.assign(issued=frame.known - WEEK)).records) == len(frame)


@pytest.mark.parametrize(
    "derive",
    [
        lambda f: f.y,
        lambda f: f.y.astype("float32"),
        lambda f: f.y - f.a,
        lambda f: (f.b - f.y).round(3),
        lambda f: (f.y - f.a) ** 2,
        lambda f: 100 * abs(f.y - f.a) / f.y,
    ],
)
def test_a_column_made_from_the_outcome_is_refused_unless_it_is_chosen(attempt, load, derive):
    frame = hourly().assign(y=lambda f: f.y - 45, a=lambda f: f.a - 45, b=lambda f: f.b - 45)
    frame = frame.assign(extra=derive)
    assert 'column "extra"' in attempt(frame).error
    assert "extra" in load(frame, columns="a,extra").names
    assert "extra" in load(frame[:8]).names


def test_nixtlas_level_is_pointed_to_quantiles():
    with pytest.raises(InputError, match=r"quantiles="):
        backtest(cross_validation(), level=[80])


@pytest.mark.parametrize("wrong", [[80], 1.5, {"a": 1}])
def test_a_wrongly_typed_option_is_refused(wrong):
    for option in saol_es.writing.reading.ReadingOptions.__annotations__.keys() - {"missing", "sheet"}:
        if option not in ("columns", "ignore", "time", "stream", "series", "features") or not isinstance(
            wrong, dict
        ):
            with pytest.raises(InputError):
                backtest(hourly(), **{option: wrong})
