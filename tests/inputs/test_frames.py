"""Data frames and typed files: their indexes, and their less usual types."""

import io
import uuid
from datetime import datetime, time
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

DAYS = pd.date_range("2024-01-01", periods=3)
PANEL = pd.DataFrame(
    [(store, item, day, 1.5, 2.5) for store in (7, 8) for item in (1, 2) for day in DAYS],
    columns=["store", "item", "when", "y", "a"],
)
SERIES = [f"{store}/{item}" for _ in DAYS for store in (7, 8) for item in (1, 2)]


def as_parquet(table, **options):
    pq.write_table(table, sink := io.BytesIO(), **options)
    return sink.getvalue()


@pytest.mark.parametrize("has_names", [True, False])
@pytest.mark.parametrize("form", ["frame", "arrow", "parquet"])
def test_levels_of_an_index_are_the_series_and_the_time(load, form, has_names):
    frame = PANEL.set_index(["store", "item", "when"])
    frame = frame if has_names else frame.rename_axis([None] * 3)
    result = load({"frame": frame, "arrow": pa.table(frame), "parquet": frame.to_parquet()}[form], "data")
    assert (result.column("series"), result.names) == (SERIES, ("a",))
    assert result.column("time")[4] == "2024-01-02T00:00:00Z"


def test_the_keys_of_joined_frames_are_series_and_their_row_numbers_are_dropped(load):
    frame = pd.DataFrame({"time": DAYS, "y": 1.5, "a": 2.5})
    for keys in (["n", "s"], [1, 2]):
        joined = pd.concat([frame, frame], keys=keys)
        for source in (joined, joined.to_csv()):
            assert load(source).column("series") == [str(key) for _ in DAYS for key in keys]
    assert load(pd.concat([frame, frame.assign(time=DAYS + pd.Timedelta(days=3))])).roles.series is None


def test_an_index_that_may_say_something_is_never_dropped_or_averaged_in(attempt, load):
    frame = pd.DataFrame({"time": DAYS, "y": 1.5, "a": 2.5})
    assert "--issued '(index)'" in attempt(frame.set_axis(DAYS - pd.Timedelta(days=1))).error
    assert "--series '(index)'" in attempt(frame.set_axis(["north"] * 3)).error
    numbered = frame.set_axis(pd.Index([4, 9, 2], name="plant"))
    assert 'column "plant" has no role' in attempt(numbered).error
    assert load(numbered, ignore="plant").names == load(frame.set_axis(DAYS)).names == ("a",)


def test_an_index_that_says_nothing_new_is_dropped(load):
    frame = pd.DataFrame({"time": DAYS.strftime("%d %b %Y"), "y": 1.5, "a": 2.5})
    assert load(frame.set_axis(DAYS)).records == load(frame).records
    assert load(frame.rename_axis("line"), columns="a").records == load(frame).records


def test_an_index_gives_no_new_streams_to_a_log_that_has_rounds(attempt, load):
    frame = PANEL.set_index(["store", "item", "when"])
    assert "--stream store,item" in attempt(frame, after=load("y,a\n1,2\n")).error


def test_an_index_that_once_held_the_times_gives_way_to_a_column_of_them(load):
    frame = pd.DataFrame({"y": 1.5, "a": 2.5}, DAYS)
    assert load(frame[2:].reset_index(names="time"), after=load(frame[:2])).roles.time == "time"


def test_a_range_that_was_left_on_a_sliced_table_gives_no_ids(load):
    frame = pd.DataFrame({"y": [1.0, 2.0, 3.0], "a": 1.5}, pd.RangeIndex(10, 13, name="id"))
    for source in (pa.table(frame).slice(1), as_parquet(pa.table(frame).slice(1))):
        assert load(source, "in.parquet").column("id") == [None, None]


def test_int96_times_do_not_wrap(load):
    table = pa.table({"time": [datetime(2500, 1, 1)], "y": [1.0], "a": [2.0]})
    saved = as_parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert load(saved, "in.parquet").column("time") == ["2500-01-01T00:00:00Z"]


def test_a_decimal_id_is_its_number(load):
    records = [{"id": Decimal("17.00"), "y": 1, "a": 2}, {"id": Decimal("100.00"), "y": 1, "a": 2}]
    assert load(records).column("id") == load(pa.Table.from_pylist(records)).column("id") == ["17", "100"]


TABLE = pa.table({"id": ["7", "8"], "y": [1.0, 2.0], "b": [1.5, 1.5]})


def with_column(name, column):
    return TABLE.set_column(TABLE.schema.names.index(name), name, column)


@pytest.mark.parametrize(
    "make",
    [
        lambda: with_column("y", pa.array(np.float16([1, 2]))),
        lambda: with_column("y", pa.array([1.0, 2.0]).dictionary_encode()),
        lambda: with_column("y", pa.array(["1", "2"]).dictionary_encode()),
        lambda: with_column("y", pa.compute.run_end_encode(pa.array([1, 2]))),
        lambda: with_column("y", pa.array([Decimal(1), Decimal(2)], pa.decimal256(50, 10))),
        lambda: with_column("id", pa.array([b"7", b"8"])),
        lambda: with_column("id", pa.array(["7", "8"], pa.string_view())),
        lambda: TABLE.append_column("a", pa.nulls(2)),
        lambda: TABLE.to_batches()[0],
        lambda: pyarrow.dataset.dataset(TABLE),
        lambda: pl.from_arrow(TABLE).lazy(),
        lambda: pl.from_arrow(TABLE).cast({"id": pl.Enum(["8", "7"]), "y": pl.Int128}),
        lambda: pl.from_arrow(TABLE).with_columns(pl.Series("id", [7, 8], pl.Object)),
        lambda: TABLE.to_pandas().astype({"y": pd.SparseDtype(float), "id": "category"}),
        lambda: dd.from_pandas(TABLE.to_pandas(), npartitions=2),
    ],
)
def test_less_usual_types_are_read(load, make):
    assert load(make()).records == [{"id": "7", "outcome": 1, "b": 1.5}, {"id": "8", "outcome": 2, "b": 1.5}]


def test_uuids_periods_and_times_of_day_are_read(load):
    id = uuid.UUID(int=7)
    assert load(pa.table({"id": pa.array([id.bytes], pa.uuid()), "y": [1], "a": [2]})).column("id") == [
        str(id)
    ]
    frame = pd.DataFrame({"y": [1.0], "a": [2.0]}, pd.period_range("2024Q2", periods=1, freq="Q"))
    for source in (frame, frame.to_parquet(), frame.rename_axis("time").reset_index().astype(object)):
        assert load(source, "data").column("time") == ["2024-04-01T00:00:00Z"]
    table = pa.table({"date": [datetime(2024, 1, 31)], "time": [time(14, 30)], "y": [1], "a": [2]})
    assert load(table).column("time") == ["2024-01-31T14:30:00Z"]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[1], [2]]),
        pa.array([1, 2], pa.duration("ns")),
        pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
        pa.array([b"\xff", b"\xfe"]),
        pa.array([{"deep": {"er": {"still": 1}}}] * 2),
        pa.array([(1, 1, 1)] * 2, pa.month_day_nano_interval()),
        pa.array([2**62, 2**62], pa.timestamp("s")),
    ],
    ids=lambda column: str(column.type)[:12],
)
@pytest.mark.parametrize("name", ["a", "time", "stream"])
def test_a_type_that_cannot_serve_is_named_with_its_column(attempt, column, name):
    result = attempt(TABLE.append_column(name, column))
    faults = [result.error or "", *(reject.reason for reject in result.rejects)]
    is_named = any(f'column "{name}"' in fault or 'column "deep"' in fault for fault in faults)
    assert is_named or (name == "stream" and len(set(result.column("stream")) - {None}) > 0)


def test_a_frame_that_fails_to_compute_is_an_input_error(attempt):
    assert "the LazyFrame cannot be read" in attempt(pl.LazyFrame({"y": [1]}).select("lost")).error
    assert "cannot be read" in attempt(pa.chunked_array([[1.0]])).error


def test_sktimes_columns_of_quantiles_are_an_experts(load):
    frame = pd.DataFrame([[2.0, 1.0, 3.0]], columns=pd.MultiIndex.from_product([["ets"], [0.5, 0.1, 0.9]]))
    (record,) = load(frame, outcome="y", quantiles=[0.1, 0.9]).records
    assert (record["ets", 0.1], record["ets", 0.9]) == (1, 3)
