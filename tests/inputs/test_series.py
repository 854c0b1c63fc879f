"""Series within a stream: how they are named, keyed and ordered. All data here is generated."""

import json

import numpy as np
import pandas as pd
import pytest

import saol_es

DAY = pd.Timedelta(days=1)
START = pd.Timestamp("2024-01-01")


def panel(series=4, cutoffs=6, horizons=3):
    """A cross-validation table, series by series, with an outcome for each series and day."""
    random = np.random.default_rng(1)
    outcomes = random.normal(10, 1, (series, cutoffs + horizons)) * np.arange(1, series + 1)[:, None]
    one, cutoff, step = np.indices((series, cutoffs, horizons)).reshape(3, -1)
    y = outcomes[one, cutoff + step + 1]
    keys = {"unique_id": [f"s{at}" for at in one], "ds": START + (cutoff + step + 1) * DAY}
    forecasts = {"a": y + random.normal(0, 1, len(y)), "b": y + random.normal(1, 2, len(y))}
    return pd.DataFrame(keys | {"cutoff": START + cutoff * DAY, "y": y} | forecasts)


def decisions(ledger):
    return saol_es.export_table(ledger)["decision"].to_pylist()


def head(result):
    return result.ledger.history().head()


def lines(*records):
    return [json.dumps(record).encode() for record in records]


@pytest.fixture(params=[65_536, 5], ids=["whole", "in batches"])
def batches(request, monkeypatch):
    monkeypatch.setattr("saol_es.inputs.cells._BATCH_ROWS", request.param)


@pytest.mark.parametrize("name", ["unique_id", "series", "Series"])
def test_a_usual_name_gives_the_series_in_a_new_log(load, name):
    result = load(f"{name},date,y,a\nb,2024-01-01,1,2\na,2024-01-02,2,4\na,2024-01-01,3,5\n")
    assert result.column("series") == ["a", "b", "a"]
    assert list(result.ledger.history().tips()) == [""]


def test_series_can_be_named_by_several_columns_within_streams(load):
    text = "tenant,store,item,date,y,a\nt,n/e,beer,2024-01-01,1,2\nu,n/e,beer,2024-01-01,3,4\n"
    result = load(text, stream="tenant", series="store,item")
    assert [(one["stream"], one["series"]) for one in result.records] == [
        ("t", "n\\/e/beer"),
        ("u", "n\\/e/beer"),
    ]


@pytest.mark.parametrize("options", [{"stream": "unique_id"}, {"delay": 2}])
def test_unique_id_names_streams_if_asked_or_if_the_timing_counts_rounds(load, options):
    result = load(panel(2), **options)
    load(panel(3).query("unique_id == 's2'"), after=result)
    assert list(result.ledger.history().tips()) == ["s0", "s1", "s2"]
    assert not result.ledger.settings.series


def test_unique_id_names_streams_in_a_log_that_has_them_from_live_calls(load, result_of):
    with saol_es.open(":memory:") as ledger:
        ledger.decide({"a": 1.0, "b": 2.0}, stream="s0", time="2023-01-01")
        load(panel(2), after=result_of(ledger))
        assert list(ledger.history().tips()) == ["s0", "s1"]


def test_series_are_refused_where_they_would_be_mistimed_merged_or_meaningless(attempt, load):
    assert "count of rounds" in attempt(panel(), series="unique_id", together=3).error
    assert "--series does not apply" in attempt(panel(), series="unique_id", problem="regression").error
    for table, options in (panel().drop(columns="unique_id"), {}), (panel(), {"stream": "unique_id"}):
        assert "does not name its series" in attempt(table, after=load(panel()), **options).error


def test_a_logs_history_is_not_counted_again_under_series(attempt, load):
    table = panel(1)
    result = attempt(table, after=load(table.drop(columns="unique_id")), series="unique_id")
    assert "counted twice" in result.error
    assert not result.ledger.settings.series


@pytest.mark.parametrize("has_issues", [True, False])
def test_any_order_of_rows_gives_the_same_log_and_a_second_run_adds_nothing(load, batches, has_issues):
    table = panel() if has_issues else panel(horizons=1).drop(columns="cutoff")
    first = load(table)
    order = [(one.get("issued") or one["time"], one["series"], one["time"]) for one in first.records]
    assert order == sorted(order)
    shuffled = table.sample(frac=1, random_state=0)
    assert head(load(shuffled)) == head(first)
    again = load(shuffled, after=first).receipt
    assert (again.added, again.repeats) == (0, len(table))


@pytest.mark.parametrize("role", ["series", "stream"])
def test_a_table_in_order_of_issue_gives_the_same_log_when_sorted_in_steps(load, monkeypatch, role):
    table = panel().sample(frac=1, random_state=0).sort_values("cutoff")
    whole = load(table, **{role: "unique_id"})
    monkeypatch.setattr("saol_es.inputs.cells._BATCH_ROWS", 5)
    for size in ("_LOOK_AHEAD", "_STEP"):
        monkeypatch.setattr(f"saol_es.inputs.table.ordering.{size}", 40)
    stepwise = load(table, **{role: "unique_id"})
    progress = [batch.progress for batch in stepwise.batches]
    assert (head(stepwise), progress, progress[-1]) == (head(whole), sorted(progress), 1)


def test_a_long_table_of_series_gives_the_wide_ones_log(load, batches):
    table = panel()
    long = table.melt(["unique_id", "ds", "cutoff", "y"], var_name="model").sample(frac=1, random_state=0)
    assert head(load(long, model="model", value="value")) == head(load(table))


@pytest.mark.parametrize("has_issues", [True, False])
@pytest.mark.parametrize("way", ["beside", "alone", "growing"])
def test_a_daily_job_decides_as_one_file_does(load, batches, way, has_issues):
    table = panel(horizons=3 if has_issues else 1).rename(columns={"unique_id": "series"})
    table, days = table.sample(frac=1, random_state=0), sorted(set(table["cutoff"]))
    dropped = [] if has_issues else ["cutoff"]
    actuals = table[["series", "ds", "y"]].drop_duplicates()
    with saol_es.open(":memory:") as daily:
        for today in days:
            future = table[table["cutoff"] == today].drop(columns=["y", *dropped])
            if way == "growing":
                so_far = table[table["cutoff"] <= today].drop(columns=dropped)
                daily.ingest(so_far.assign(y=so_far["y"].where(so_far["ds"] <= today)))
            elif today == days[0]:
                daily.ingest(future, outcome="y")
            elif way == "beside":
                daily.ingest(future, actuals[actuals["ds"] <= today])
            else:
                daily.ingest(actuals[actuals["ds"] == today])
                daily.ingest(future, outcome="y")
        assert decisions(daily) == decisions(load(table.drop(columns=dropped), delay=None).ledger)


def test_an_outcome_settles_every_horizon_of_its_own_series_and_no_other(load):
    table = panel(2, cutoffs=2, horizons=2)
    result = load(table.drop(columns="y"), outcome="y")
    result = load("unique_id,ds,y\ns1,2024-01-03,7\ns1,2023-12-01,6\nnew,2024-01-03,8\n", after=result)
    assert (result.receipt.settled, result.receipt.unmatched) == (2, 2)
    assert {(one["series"], one["outcome"]) for one in result.records if "outcome" in one} == {("s1", 7)}


def test_outcomes_may_lack_a_horizon_that_is_part_of_the_series_name(load):
    forecasts = panel(2, cutoffs=2, horizons=2).rename(columns={"unique_id": "store"})
    forecasts["horizon"] = (forecasts["ds"] - forecasts["cutoff"]).dt.days
    actuals = forecasts[["store", "ds", "y"]].drop_duplicates()
    joined = load([forecasts.drop(columns="y"), actuals], series="store,horizon")
    assert head(joined) == head(load(forecasts, series="store,horizon"))


def test_a_series_that_nowcasts_does_not_learn_its_own_outcome_first(load):
    def last_decision(outcome):
        table = panel(2, horizons=1)
        last = table.iloc[-1:]
        table.loc[last.index, "y"] = outcome
        today = last["ds"].iloc[0]
        nowcast = last.assign(cutoff=today, y=outcome)
        ahead = last.assign(unique_id="s0", cutoff=today, ds=today + DAY)
        return decisions(load(pd.concat([table, ahead, nowcast], ignore_index=True)).ledger)[-2:]

    assert last_decision(20.0) == last_decision(23.0)


def test_a_late_series_is_refused_with_its_past_but_can_be_forecast(attempt, load):
    table = panel(3)
    late, result = table.query("unique_id == 's2'"), load(table.query("unique_id != 's2'"))
    refused = attempt(late, after=result, rejects=False)
    assert "Series learn together" in refused.error
    assert refused.receipt.added == 0
    future = late[late["cutoff"] == START].drop(columns="y")
    receipt = load(future, after=result).receipt
    assert (receipt.added, receipt.new_series) == (3, ("s2",))
    # The log knows what came after this cutoff in s0, and has learned it.
    known = future.assign(unique_id="s0", cutoff=START - DAY)
    assert "Series learn together" in attempt(known, after=result, rejects=False).error
    assert load(late, after=result, arrival_order=True).receipt.added == len(late) - 3


def test_a_series_can_join_the_latest_issue_in_a_later_file(load, batches):
    table = panel(3, cutoffs=1)
    result = load(table.query("unique_id == 's1'"))
    receipt = load(table, after=result).receipt
    assert (receipt.added, receipt.repeats) == (6, 3)


def test_each_series_of_a_future_is_issued_a_step_before_its_own_first_time(load):
    text = "unique_id,ds,m\na,2024-01-05,1\na,2024-01-06,2\nb,2024-01-03,1\nb,2024-01-04,3\n"
    issues = {one["series"]: one["issued"][:10] for one in load(text).records}
    assert issues == {"a": "2024-01-04", "b": "2024-01-02"}


def test_each_series_goes_through_a_repeated_hour(load):
    clock = ["01:30", "02:30", "02:30", "03:30"]
    rows = [f"{name},2024-10-27 {time},{at},{at / 2}" for name in "ba" for at, time in enumerate(clock)]
    result = load("\n".join(["series,time,y,m", *rows, ""]), timezone="Europe/Berlin")
    assert result.column("outcome") == [0, 0, 1, 1, 2, 2, 3, 3]


def test_an_id_names_one_round_in_all_the_series(attempt):
    result = attempt("series,id,y,m\na,1,1,2\nb,1,1,2\n", rejects=False)
    assert "round 1 ('1' of the series \"a\") has this row's id, but not its series" in result.error


def test_another_spelling_of_a_series_is_refused_unless_both_are_sent(attempt, load):
    header = "series,date,y,m\n"
    result = load(header + "North Shop,2024-01-01,1,2\nsouth,2024-01-01,1,3\n")
    result = attempt(header + "north_shop,2024-01-02,1,2\nsouth,2024-01-02,1,3\n", after=result)
    assert (result.receipt.added, result.rejected_lines) == (1, [2])
    assert 'another spelling of the log\'s "North Shop"' in result.rejects[0].reason
    both = load(header + "a,2024-01-01,1,2\nA,2024-01-01,1,3\n")
    assert "differ only in case or spacing" in both.notices[0]


def test_a_large_series_is_not_wild_but_a_code_among_small_ones_is(load):
    table = panel(30)
    table.loc[table["unique_id"] == "s3", ["y", "a", "b"]] *= 1e6
    assert load(table).receipt.wild == 0
    table.loc[0, "y"] = -99_999
    assert load(table).receipt.wild == 1


def test_a_feeds_early_outcome_waits_for_its_own_series(result_of):
    with saol_es.open(":memory:") as ledger:
        at = {"time": "2024-01-01"}
        early = lines(at | {"series": "b", "y": 5}, at | {"series": "c", "y": 6})
        assert ledger.receive(early).parked == 2
        for name in "ab":
            ledger.receive(lines(at | {"series": name, "m": 1.0}))
        found = [(one["series"], one.get("outcome")) for one in result_of(ledger).records]
        assert found == [("a", None), ("b", 5)]
