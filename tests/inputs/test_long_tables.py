"""Tables with issue times or a row for each model: the same rounds in one order, however they came."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import saol_es

LONG = {"model": "model", "value": "value"}
LEVELS = {"quantiles": [0.1, 0.5, 0.9]}


def day(number):
    return f"2024-01-{number:02}T00:00:00Z"


@st.composite
def panels(draw):
    """Rounds in their one order, each with a forecast from some of three models."""
    keys = draw(st.sets(st.tuples(st.sampled_from("ns"), st.integers(1, 4), st.integers(1, 3)), min_size=1))
    forecasts = st.dictionaries(
        st.sampled_from(["arima", "ets", "gbm"]), st.integers(0, 9).map(float), min_size=1
    )
    return [
        {
            "stream": stream,
            "issued": day(issued),
            "time": day(issued + ahead),
            "outcome": issued + ahead + 0.5,
        }
        | draw(forecasts)
        for stream, issued, ahead in sorted(keys)
    ]


@settings(max_examples=40)
@given(
    panels(),
    st.booleans(),
    st.sampled_from(["as it is", "shuffled", "by issue"]),
    st.sampled_from(["csv", "parquet", "json lines", "pandas", "two frames"]),
    st.randoms(),
)
def test_any_shape_order_and_format_gives_the_same_rounds(load, rounds, is_long, order, form, rng):
    table = pd.DataFrame(rounds).rename(columns={"outcome": "y"})
    if is_long:
        table = table.melt(["stream", "issued", "time", "y"], var_name="model").dropna()
    if order != "as it is":
        table = table.iloc[rng.sample(range(len(table)), len(table))]
    if order == "by issue":
        table = table.sort_values("issued", kind="stable")
    table = table.reset_index(drop=True)
    source = {
        "csv": lambda: table.to_csv(index=False),
        "parquet": table.to_parquet,
        "json lines": lambda: table.to_json(orient="records", lines=True),
        "pandas": lambda: table,
        "two frames": lambda: [pl.from_pandas(table[::2]), table[1::2]],
    }[form]()
    # So few whole numbers can look like anything.
    result = load(
        source,
        "data",
        columns=sorted(set().union(*rounds) & {"arima", "ets", "gbm"}),
        **(LONG if is_long else {}),
    )
    assert result.records == rounds


def test_nixtla_tables_need_no_option(load):
    text = """\
        unique_id,ds,cutoff,y,ets,ets-lo-80,ets-median,ets-hi-80,naive
        a,2024-01-03,2024-01-02,5,4,2,4.5,7,3
        a,2024-01-03,2024-01-01,5,6,1,5.5,9,2
    """.replace(" ", "")
    same = {"series": "a", "time": day(3), "outcome": 5}
    assert load(text, **LEVELS).records == [
        same | {"issued": day(1), "ets": 6, "naive": 2, ("ets", 0.1): 1, ("ets", 0.5): 5.5, ("ets", 0.9): 9},
        same | {"issued": day(2), "ets": 4, "naive": 3, ("ets", 0.1): 2, ("ets", 0.5): 4.5, ("ets", 0.9): 7},
    ]
    assert "may learn from outcomes that came after" in load(text, ignore="cutoff").notices[0]
    assert load(text, ignore="ets").names == ("naive",)
    assert load(text, columns="ets", **LEVELS).column(("ets", 0.1)) == [1, 2]


def test_nixtla_steps_are_days(load, attempt):
    assert "--time-unit" in attempt("ds,y\n45322,1\n").error
    result = load(pd.DataFrame({"unique_id": 1, "ds": [701, 702], "cutoff": 700, "y": 1.5, "ets": 2.5}))
    assert (result.column("time")[0][:10], result.column("issued")[0][:10]) == ("1971-12-03", "1971-12-02")
    assert result.notices == ["ds counts steps, which are logged as days from 1970-01-01."]


@pytest.mark.parametrize("header", ["ETS-LO-80,ETS-MEDIAN", "ETS.lo.80,ETS.median", "ETS_lo_80,ETS_median"])
def test_intervals_are_known_after_other_tools_have_renamed_them(load, header):
    assert load(f"ETS,{header}\n2,1,3\n", outcome="y", **LEVELS).records == [
        {"ETS": 2, ("ETS", 0.1): 1, ("ETS", 0.5): 3}
    ]


def test_a_lone_median_is_an_expert(load):
    assert load("y,ensemble-median,gam\n1,2,3\n").names == ("ensemble-median", "gam")


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("as_table", [False, True])
def test_an_object_of_levels_holds_an_experts_quantiles(load, count, as_table):
    record = {"y": 1, "context": {"gam": {"0.1": 2, "q0.90": 4, "mean": 3}, "gbm": 5}, "ets": {"0.1": 6}}
    source = pa.Table.from_pylist([record] * count) if as_table else f"{json.dumps(record)}\n" * count
    expected = {"outcome": 1, "gam": 3, "gbm": 5, ("gam", 0.1): 2, ("gam", 0.9): 4, "ets": 6, ("ets", 0.1): 6}
    assert load(source, "in.jsonl", **LEVELS).records == [expected] * count


def test_levels_are_matched_however_they_are_spelt(attempt):
    rows = ["a,0.15000000000000002,1", "b,0.150,2", "a,median,3", "a,mean,4", "b,,5", "b,95,6"]
    result = attempt(
        "id,model,p,value\n" + "".join(f"r,{row}\n" for row in rows), level="p", quantiles=[0.15, 0.5], **LONG
    )
    assert result.records == [{"id": "r", "a": 4, "b": 5, ("a", 0.15): 1, ("b", 0.15): 2, ("a", 0.5): 3}]
    assert 'line 7, column "p": "95" is not a quantile\'s level' in result.rejects[0].reason


def test_rounds_with_only_ids_keep_the_order_in_which_each_stream_first_has_them(load):
    text = "stream,id,model,value\nn,z,a,1\nn,m,a,2\ns,m,a,3\ns,z,a,4\nn,z,b,5\n"
    assert load(text, **LONG).column("id") == ["z", "m", "m", "z"]


def test_models_are_chosen_and_left_out_as_columns_are(load, attempt):
    text = "id,model,value\nr,a,1\nr,b,2\nr,ensemble,3\n"
    assert load(text, ignore="Ensemble", **LONG).records == [{"id": "r", "a": 1, "b": 2}]
    assert 'no column or model "ensmble"' in attempt(text, ignore="ensmble", **LONG).error
    assert load(text + "s,A,4\n", **LONG).column("A") == [1, 4]
    assert load(text, columns="b", **LONG).records == [{"id": "r", "b": 2}]


def test_the_log_remembers_that_a_table_is_long(load):
    first = load("id,team,guess\nq,a,1\n", model="team", value="guess")
    assert load("id,team,guess\nr,a,1\n", after=first).records[1] == {"id": "r", "a": 1}
    assert load("id,y\nr,2\n", after=first).column("outcome") == [None, 2]


def test_a_long_table_may_have_many_models_that_come_and_go(load, monkeypatch):
    monkeypatch.setattr("saol_es.inputs.cells._BATCH_VALUES", 4_000)
    rounds = np.repeat(np.arange(160), 2)
    table = pa.table({"id": rounds, "model": rounds // 2 + np.tile([0, 1], 160), "value": rounds * 1.0})
    expected = [{"id": str(n), str(n // 2): n, str(n // 2 + 1): n} for n in range(160)]
    assert load(table, **LONG).records == expected


def test_rows_of_one_round_must_agree(attempt, load):
    head = "time,model,value,y\n2024-01-01,a,1,\n2024-01-01,b,2,5\n"
    assert load(head + "2024-01-01,a,1,5\n", **LONG).records == [
        {"time": day(1), "outcome": 5, "a": 1, "b": 2}
    ]
    error = attempt(head + "2024-01-01,c,3,6\n", **LONG).error
    assert error.startswith('in.csv, line 4, column "y": 6.0 differs from 5.0 in in.csv, line 3')
    result = attempt(head + "2024-01-01,a,7,5\n", **LONG)
    assert result.rejects[0].reason.startswith('in.csv, line 4: "a" forecasts 7.0, but 1.0 in in.csv, line 2')
    assert result.records == [{"time": day(1), "outcome": 5, "b": 2}]


def test_a_long_table_can_correct_an_outcome(load):
    text = "id,model,value,y,correction\nr,a,1,5,true\nr,b,2,5,true\n"
    assert load(text, after=load("id,y,a,b\nr,4,1,2\n"), **LONG).column("outcome") == [5]


def test_a_bad_row_is_reported_before_any_round_that_it_may_belong_to(attempt):
    text = "time,model,value\n2024-01-01,a,1\n2024-01-01,b,oops\n2024-01-01,,3\n,a,4\n"
    assert (attempt(text, **LONG).rejected_lines, attempt(text, rejects=False, **LONG).records) == (
        [3, 4, 5],
        [],
    )


def test_a_sorted_round_is_still_found_at_its_own_line(attempt):
    text = "cutoff,ds,y,a\n2024-01-02,2024-01-03,1,1\n2024-01-01,2024-01-03,1,1e99\n"
    assert attempt(text).rejected_lines == [3]


def test_rounds_that_share_both_times_have_one_order_too(load):
    rows = [f"2024-01-01,2024-01-02,{id},{value}\n" for id, value in (("9", 3), ("10", 2), ("", 1), ("", 0))]
    for _ in range(4):
        rows.insert(0, rows.pop())
        assert load("issued,time,id,a\n" + "".join(rows), outcome="y").column("a") == [0, 1, 3, 2]


def test_a_table_with_only_times_is_put_in_order_where_the_timing_goes_by_them(load):
    days = [1, 2, 2, 4, 5, 6, 7, 8, 3, 2]
    text = "time,a\n" + "".join(f"{day(number)},{9.5 - row}\n" for row, number in enumerate(days))
    assert load(text, delay=None, outcome="y").column("a") == [
        9.5,
        8.5,
        7.5,
        0.5,
        1.5,
        6.5,
        5.5,
        4.5,
        3.5,
        2.5,
    ]
    assert load(text, arrival_order=True, outcome="y").column("time") == list(map(day, days))


def test_a_record_of_live_events_keeps_its_order(load):
    records = [
        {"id": "b", "issued": day(2), "a": 1},
        {"id": "a", "issued": day(1), "a": 1},
        {"id": "b", "y": 2},
    ]
    assert load(records, delay=None, arrival_order=True).column("id") == ["b", "a"]


def test_a_source_that_can_be_read_only_once_is_never_left_out_of_order(attempt):
    def stream(size):
        issued = np.append(np.arange(1, size), 0).astype("datetime64[s]")
        table = pa.table({"issued": issued, "time": issued + 10**6, "y": np.ones(size), "a": np.zeros(size)})
        return table.to_reader(size // 5)

    assert attempt(stream(20)).column("issued") == [f"1970-01-01T00:00:{n:02}Z" for n in range(20)]
    assert "was issued before rows that came earlier" in attempt(stream(600_000)).error


def test_a_sorted_table_streams():
    size, batches_read, seen = 1 << 16, [], []

    def batches():
        for start in range(0, 40 * size, size):
            batches_read.append(start)
            times = (np.arange(start, start + size) // 2).astype("datetime64[s]")
            yield pa.record_batch({"time": times, "model": ["a", "b"] * (size // 2), "value": np.ones(size)})

    def stop(receipt):
        seen.append(len(batches_read))
        raise KeyboardInterrupt

    with saol_es.open(":memory:") as ledger, pytest.raises(KeyboardInterrupt):
        ledger.ingest(
            pa.RecordBatchReader.from_batches(next(batches()).schema, batches()), on_batch=stop, **LONG
        )
    assert seen[0] < 40


def test_each_model_goes_through_a_repeated_hour_by_itself(load):
    rows = [f"2024-10-27 0{hour}:00,{model},{at}\n" for at, hour in enumerate((1, 2, 2, 3)) for model in "ab"]
    result = load("time,model,value\n" + "".join(rows), timezone="Europe/Berlin", **LONG)
    assert result.column("a") == result.column("b") == [0, 1, 2, 3]


def test_streams_are_named_by_several_columns(load, attempt):
    result = load("store,item,y,a\nnorth,7,1,2\na/b,c,1,2\na,b/c,1,2\n", stream="store,item")
    assert set(result.column("stream")) == {"north/7", "a\\/b/c", "a/b\\/c"}
    records = [{"item": 7, "store": "north", "y": 1, "a": 2}] * 20
    assert set(load(records, stream=["store", "item"]).column("stream")) == {"north/7"}
    assert 'no column "item"' in attempt("store,y,a\nnorth,1,2\n", after=result).error


@pytest.mark.parametrize(
    ("text", "options", "advice"),
    [
        ("time,team,guess\n2024-01-01,a,1\n2024-01-01,b,2\n", {}, "--model team --value guess"),
        ("id,model,quantile,value\nr,a,0.1,1\nr,a,0.9,2\n", {}, "--value value --level quantile"),
        ("time,made,a\n2024-01-02,2024-01-01,1\n2024-01-03,2024-01-01,1\n", {}, "--issued made"),
        ("time,horizon,a\n2024-01-02,1,1.5\n2024-01-02,2,1.5\n", {}, "--lead horizon"),
        ("time,horizon,model,value\n2024-01-02,1,a,1\n", LONG, "--lead horizon"),
        ("time,made,model,value\n2024-01-02,2024-01-01,a,1\n", LONG, "--issued"),
        (
            "time,shop,a,b\n" + "".join(f"{day(n)},{s},1,2\n" for n in (1, 2) for s in "ns"),
            {},
            "--series shop",
        ),
        ("model,value\na,1\n", LONG, "--time or --id"),
        ("id,model,guess\nr,a,1\n", {"model": "model"}, "--model needs --value"),
    ],
)
def test_a_refusal_names_the_option_that_is_right_and_none_that_leaks(attempt, text, options, advice):
    error = attempt(text, **options).error
    assert (advice in error, "--ignore" in error) == (True, False)


def test_the_column_of_models_is_never_left_out_for_the_sake_of_a_file_of_outcomes(tmp_path):
    files = tmp_path / "forecasts.csv", tmp_path / "outcomes.csv"
    files[0].write_text("date,team,guess\n2024-03-31,a,10\n2024-03-31,b,13\n")
    files[1].write_text("date,team,y\n2024-03-31,office,11\n")
    with saol_es.open(":memory:") as ledger:
        with pytest.raises(saol_es.InputError, match="Remove that from this file") as refusal:
            ledger.ingest(*files, model="team", value="guess")
        assert not refusal.value.choices
        with pytest.raises(saol_es.InputError, match="another option gives a role"):
            ledger.ingest(*files, model="team", value="guess", ignore="team")
        files[1].write_text("date,y\n2024-03-31,11\n")
        ledger.ingest(*files, model="team", value="guess")
        assert saol_es.export_table(ledger)["decision"].to_pylist() == [11.5]
