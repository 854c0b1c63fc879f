"""Several files, folders, outcomes in a file of their own, and a hub's files as they are published."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import saol_es

JANUARY = {number: f"2025-01-{number:02}T00:00:00Z" for number in range(1, 32)}


@pytest.fixture
def files(load):
    def files(contents):
        for name, text in contents.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text.replace("| ", "\n"))
        return list(map(Path, contents))

    return files


def test_a_folder_is_its_tables_in_the_order_of_their_names(load, files):
    files(
        {
            "d/part-10.csv": "y,a| 3,1",
            "d/part-2.jsonl": '{"y": 2, "a": 1}',
            "d/_SUCCESS": "",
            "d/notes.md": "Hi",
        }
    )
    assert load(Path("d")).column("outcome") == [2, 3]


def test_files_are_put_in_order_as_one_table(load, files):
    paths = files({"late.csv": "time,y,a| 2025-01-02,2,1", "early.csv": "date,a,y| 2025-01-01,1,1"})
    assert load(paths, delay=None).column("outcome") == [1, 2]


def test_files_with_different_experts_are_laid_side_by_side(load, attempt, files):
    paths = files({"a.csv": "time,y,a| 2025-01-01,5,1| 2025-01-02,6,2", "b.csv": "time,b| 2025-01-02,3"})
    assert 'a.csv holds the outcomes, and also "a"' in attempt(paths).error
    assert load(paths, columns="a,b").records == [
        {"time": JANUARY[1], "outcome": 5, "a": 1},
        {"time": JANUARY[2], "outcome": 6, "a": 2, "b": 3},
    ]


def test_rounds_that_share_times_within_a_file_are_not_merged_across_files(load, files):
    paths = files({"a.csv": "time,a| 2025-01-01,1| 2025-01-01,2", "b.csv": "time,b| 2025-01-01,3"})
    assert len(load(paths, outcome="y").records) == 3


def test_rounds_with_different_ids_are_not_merged_across_files(load, files):
    paths = files(
        {"a.csv": "time,id,a| 2025-01-02,r1,1", "b.csv": "time,id,a| 2025-01-01,r2,2| 2025-01-02,r3,3"}
    )
    assert load(paths, delay=None, outcome="y").column("id") == ["r2", "r1", "r3"]


def test_a_file_for_each_model_is_named_by_its_name(load, files):
    paths = files({"gam.csv": "id,guess| r,1", "gbm.csv": "id,guess| r,2"})
    assert load(paths, value="guess").records == [{"id": "r", "gam": 1, "gbm": 2}]


def test_a_file_that_lacks_the_issue_times_of_the_others_is_refused(attempt, files):
    paths = files({"a.csv": "ds,cutoff,a| 2025-01-02,2025-01-01,1", "b.csv": "ds,b| 2025-01-02,1"})
    assert 'b.csv has nothing like the column "cutoff"' in attempt(paths).error


def test_folders_named_by_a_column_never_merge_series(load, attempt, files):
    files({f"d/store={store}/year=2025/0.csv": "time,y,a| 2025-01-01,1,2" for store in (1, 2)})
    assert "--series store" in attempt(Path("d")).error
    assert load(Path("d"), series="store").column("series") == ["1", "2"]


FORECASTS = (
    "unique_id,ds,cutoff,a| n,2025-01-03,2025-01-01,1| n,2025-01-03,2025-01-02,2| s,2025-01-03,2025-01-01,3"
)


def test_outcomes_are_joined_by_stream_and_time(load, files):
    paths = files(
        {"y.csv": "stream,date,sales,known| n,2025-01-03,7,2025-01-05| n,2025-01-02,6,", "f.csv": FORECASTS}
    )
    for sources in (paths, paths[::-1], [pd.read_csv(path) for path in paths]):
        result = load(sources, outcome="sales")
        assert (result.column("outcome"), result.column("known")) == (
            [7, None, 7],
            [JANUARY[5], None, JANUARY[5]],
        )
        assert result.roles.outcome == "sales"


def test_joined_outcomes_are_first_offered_to_the_rounds_that_the_log_has(load, files):
    paths = files({"y.csv": "unique_id,ds,y| n,2025-01-02,6| west,2025-01-02,9", "f.csv": FORECASTS})
    first = load("unique_id,ds,cutoff,a\nn,2025-01-02,2025-01-01,1\n", outcome="y")
    result = load(paths, after=first)
    assert (result.column("outcome"), result.receipt.settled) == ([6, None, None, None], 1)


def test_nixtlas_forecasts_wait_for_outcomes_that_come_with_their_history(load, attempt):
    first = load("unique_id,ds,ets\nn,2025-01-03,1\n")
    history = "unique_id,ds,y\nn,2025-01-02,6\nn,2025-01-03,7\n"
    assert "the log has no series for this" in attempt(history.replace("\nn,", "\nN1,"), after=first).error
    assert load(history, after=first).column("outcome") == [7]


def test_a_long_table_is_joined_to_outcomes_whose_other_columns_are_left_out(load, files):
    paths = files({"f.csv": "id,model,value| r,gam,1", "y.csv": "id,y,price| r,2,30"})
    assert load(paths, model="model", ignore="price").records == [{"id": "r", "outcome": 2, "gam": 1}]


def test_labels_are_joined_by_id(load, files):
    paths = files({"x.csv": "id,a| r1,1| r2,2", "y.csv": "id,y| r2,cat"})
    assert load(paths, problem="classification").column("outcome") == [None, "cat"]


@pytest.mark.parametrize(
    ("outcomes", "cause"),
    [
        ("unique_id,ds,y| n,2025-01-03,7| n,2025-01-03,8", "y.csv, line 2, which is the same round"),
        ("ds,y| 2025-01-03,7", 'y.csv has no column "unique_id"'),
        ("unique_id,ds,y| n,,7", "line 2: this outcome has no time"),
        ("id,y| r1,7", "shares no time or id"),
    ],
)
def test_outcomes_that_could_be_misplaced_are_refused(attempt, files, outcomes, cause):
    assert cause in attempt(files({"y.csv": outcomes, "f.csv": FORECASTS})).error


def test_two_files_must_agree_on_an_outcome(attempt, files):
    paths = files({"f.csv": "id,y,a| r,1,2", "y.csv": "id,y| r,3"})
    assert 'f.csv, line 2, column "y": the outcome differs from that in y.csv, line 2' in attempt(paths).error


def test_a_mistyped_name_is_refused_if_no_file_has_it(attempt, files):
    paths = files({"f.csv": "id,a| r,2", "y.csv": "id,actual| r,3"})
    assert 'no column "actaul", which --outcome names' in attempt(paths, outcome="actaul").error


HUB = {
    "hub/model-output/north-arima/2025-01-04-north-arima.csv": (
        "reference_date,target,horizon,target_end_date,location,output_type,output_type_id,value"
        "| 2025-01-04,wk inc,1,2025-01-11,01,quantile,0.25,4| 2025-01-04,wk "
        "inc,1,2025-01-11,01,quantile,0.75,8"
        "| 2025-01-04,wk trend,1,2025-01-11,01,pmf,large_rise,0.1| 2025-01-04,peak,NA,NA,01,quantile,0.25,90"
    ),
    "hub/model-output/south-gam/2025-01-04-south-gam.csv": (
        "location,horizon,output_type,output_type_id,value,target_end_date,target,reference_date"
        '| "01",1.0,quantile,0.250,5,2025-01-11,wk inc,2025-01-04'
        '| "01",1,sample,s17,6,2025-01-11,wk inc,2025-01-04'
    ),
}
ROUND = {"stream": "01/wk inc/1", "issued": JANUARY[4], "time": JANUARY[11]} | {
    "north-arima": 6,
    "south-gam": 5,
    ("north-arima", 0.25): 4,
    ("north-arima", 0.75): 8,
    ("south-gam", 0.25): 5,
}
TARGET_DATA = {
    "admissions.csv": "date,location,location_name,value,weekly_rate| 2025-01-11,01,Alabama,7,0.1",
    "time-series.csv": "as_of,date,target,location,observation| 2025-01-22,2025-01-11,wk inc,01,7"
    "| 2025-01-15,2025-01-11,wk inc,01,6| 2025-01-22,2025-01-11,wk deaths,01,0",
    "oracle-output.csv": "location,target_end_date,target,output_type,output_type_id,oracle_value"
    "| 01,2025-01-11,wk inc,quantile,NA,7| 01,2025-01-11,wk inc,pmf,low,1",
}


def test_a_hubs_quantile_rows_are_used_and_the_others_counted(load, files):
    paths = files(HUB)
    for source in (paths, Path("hub/model-output")):
        result = load(source)
        assert (result.records, result.skipped) == ([ROUND], 3)


def test_a_team_with_a_column_of_its_own_does_not_get_streams_of_its_own(attempt, files):
    name, text = next(iter(HUB.items()))
    files(HUB | {name: text.replace("| ", "| x,").replace("reference_date", "note,reference_date")})
    assert "names its streams by" in attempt(Path("hub")).error


def test_a_hubs_file_alone_is_named_by_its_name(load):
    result = load(next(iter(HUB.values())).replace("| ", "\n"), "2025-01-04-west-ets.csv")
    assert result.names == ("west-ets",)


def test_a_hubs_parquet_file_is_read_as_its_csv_is(load, files):
    for path in files(HUB):
        pd.read_csv(path, dtype={"location": str}).to_parquet(path.with_suffix(".parquet"))
        path.unlink()
    assert load(Path("hub")).records == [ROUND]


@pytest.mark.parametrize("name", TARGET_DATA)
def test_target_data_are_joined_to_a_hub_or_settle_its_rounds_later(load, files, name):
    *_, target = files(HUB | {f"hub/target-data/{name}": TARGET_DATA[name]})
    for source in (Path("hub"), [target, Path("hub/model-output")]):
        result = load(source)
        assert [record | {"known": None} for record in result.records] == [
            ROUND | {"outcome": 7, "known": None}
        ]
    assert load(target, after=load(Path("hub/model-output"))).column("outcome") == [7]


def test_target_data_that_name_no_target_do_not_settle_two(attempt, load, files):
    (target,) = files({"admissions.csv": TARGET_DATA["admissions.csv"]})
    text = next(iter(HUB.values())).replace("wk inc", "wk deaths", 1).replace("| ", "\n")
    assert 'no column "target"' in attempt(target, after=load(text)).error


def test_a_hub_with_no_target_dates_counts_in_the_unit_of_its_target(load, attempt):
    text = "origin_date,horizon,target,output_type,output_type_id,value\n2025-01-04,2,wk inc,quantile,0.5,4\n"
    assert load(text).column("time") == [JANUARY[18]]
    assert "steps of unknown length" in attempt(text.replace("wk ", "")).error


def test_a_hub_may_name_its_folder_and_keep_arrow_files(load, files):
    paths = files({name.replace("model-output", "forecasts"): text for name, text in HUB.items()})
    files({"hub/hub-config/admin.json": '{"model_output_dir": "forecasts"}'})
    pd.read_csv(paths[0], dtype={"location": str}).to_feather(paths[0].with_name("week.arrow"))
    paths[0].unlink()
    assert load(Path("hub")).records == [ROUND]


def scenario_hub(files, target_data):
    weeks = pd.date_range("2025-01-04", periods=6, freq="7D").strftime("%F")
    header = "origin_date,forecast_date,scenario_id,target_end_date,output_type,output_type_id,value"
    for team, value in (("low", 4), ("high", 9)):
        rows = [
            f"{week},{week},{scenario},{end},quantile,0.5,{value}"
            for week, end in pairwise(weeks)
            for scenario in "AB"
        ]
        files({f"hub/model-output/{team}/all.csv": "| ".join([header, *rows])})
    files({"hub/target-data/time-series.csv": target_data})
    return Path("hub")


def test_scenarios_are_streams_that_share_their_outcomes(load, files):
    result = load(scenario_hub(files, "target_end_date,oracle_value| 2025-01-11,7"))
    assert [(row["stream"], row["outcome"]) for row in result.records if "outcome" in row] == [
        ("A", 7),
        ("B", 7),
    ]


def test_the_first_version_is_learned_once_it_is_out_and_the_newest_is_scored(load, files):
    def run(first, newest, after=None):
        versions = f"as_of,date,observation| 2025-03-01,2025-01-11,{newest}| 2025-01-22,2025-01-11,{first}"
        result = load(scenario_hub(files, versions), delay=None, after=after)
        return result, saol_es.export_table(result.ledger, stream="A")["q0.5"].to_pylist()

    result, decisions = run(4, 9)
    assert result.column("outcome")[0] == 9
    assert run(4, 5)[1] == decisions
    assert np.equal(run(9, 9)[1], decisions).tolist() == [True, True, True, False, False]
    head = saol_es.status(result.ledger).head
    assert saol_es.status(run(4, 9, result)[0].ledger).head == head
