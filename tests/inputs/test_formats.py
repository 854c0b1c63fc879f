"""Every kind of source gives the same rows, in bounded batches and without delay."""

import gzip
import io
import json
import os
import queue
import subprocess
import sys
import threading
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import saol_es

DICTS = [
    {
        "time": datetime(2024, 1, 1, 0, n, tzinfo=UTC),
        "id": None if n == 3 else 1000 + 7 * n,
        "stream": f"0{n % 2}",
        "y": None if n == 5 else n % 3,
        "gam": n / 7,
        "gbm": None if n < 30 else -n * 1e-9,
    }
    for n in range(40)
]
JSON_LINES = "".join(json.dumps(record, default=datetime.isoformat) + "\n" for record in DICTS)


def as_parquet(table):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return sink.getvalue().to_pybytes()


def as_arrow_stream(table):
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, max_chunksize=7)
    return sink.getvalue().to_pybytes()


def as_feather(frame):
    frame.to_feather(saved := io.BytesIO(), chunksize=7)
    return saved.getvalue()


SOURCES = {
    "arrow file": lambda: pl.DataFrame(DICTS).write_ipc(None, compression="zstd").getvalue(),
    "file of an arrow stream": lambda: as_arrow_stream(pa.Table.from_pylist(DICTS)),
    "feather from pandas": lambda: as_feather(pd.DataFrame(DICTS).set_index("time")),
    "csv": lambda: pl.DataFrame(DICTS).write_csv(),
    "json lines": lambda: JSON_LINES,
    "gzipped json lines": lambda: gzip.compress(JSON_LINES.encode()),
    "irregular json lines": lambda: JSON_LINES.replace("\n", "\n\n"),
    "parquet": lambda: as_parquet(pa.Table.from_pylist(DICTS)),
    "parquet from pandas": lambda: pd.DataFrame(DICTS).set_axis([n * n for n in range(40)]).to_parquet(),
    "dicts": lambda: DICTS,
    "arrow": lambda: pa.Table.from_pylist(DICTS),
    "arrow stream": lambda: pa.Table.from_pylist(DICTS).to_reader(max_chunksize=7),
    "polars": lambda: pl.DataFrame(DICTS).cast({"stream": pl.Categorical}),
    "polars struct": lambda: pl.DataFrame(DICTS).select(pl.exclude("gam", "gbm"), at=pl.struct("gam", "gbm")),
    "pandas": lambda: pd.DataFrame(DICTS),
    "pandas objects": lambda: pd.DataFrame(DICTS).convert_dtypes().astype(object),
    "pandas named index": lambda: pd.DataFrame(DICTS).set_index(["stream", "id"]),
    "pandas time index": lambda: pd.DataFrame(DICTS).set_index("time").rename_axis(None),
}


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("problem", ["forecast", "classification"])
def test_every_source_gives_the_same_rows(load, kind, problem):
    expected = [
        {
            "time": f"2024-01-01T00:{record['time'].minute:02}:00Z",
            "id": record["id"] and str(record["id"]),
            "outcome": record["y"] if problem == "forecast" or record["y"] is None else str(record["y"]),
            **{name: record[name] for name in ("stream", "gam", "gbm")},
        }
        for record in sorted(DICTS, key=lambda record: record["stream"])
    ]
    records = load(SOURCES[kind](), "data", problem=problem, columns="gam,gbm").records
    assert records == [
        {name: value for name, value in record.items() if value is not None} for record in expected
    ]


def test_a_damaged_arrow_file_is_refused(attempt):
    saved = as_arrow_stream(pa.table({"id": ["first", "second"], "y": [1, 2], "a": [1, 2]}))
    offsets = np.int32([0, 5, 11]).tobytes()
    for damaged in (saved[:-40], saved.replace(offsets, np.int32([0, 1 << 30, 11]).tobytes()), b"y,a\n1,2\n"):
        assert "cut off, damaged or not Arrow" in attempt(damaged, "in.arrow").error


def test_other_types_are_converted_exactly(load):
    table = pa.table(
        {"date": [date(2024, 1, 31)], "y": [True], "a": [Decimal("0.3")], "b": np.float32([0.5])}
    )
    assert load(table).records == [{"time": "2024-01-31T00:00:00Z", "outcome": 1, "a": 0.3, "b": 0.5}]


@pytest.mark.parametrize("series", [pd.Series([1], name="a"), pl.Series("a", [1])])
def test_a_series_is_a_table_of_one_column(load, series):
    assert load(series, problem="experts").records == [{"a": 1}]


def test_an_index_that_parquet_holds_only_as_a_range_is_read(load):
    frame = pd.DataFrame({"y": [1.0, 2.0], "a": 1.5}, pd.RangeIndex(10, 14, 2, name="id"))
    assert load(frame.to_parquet(), "in.parquet").column("id") == ["10", "12"]


def test_a_bad_cell_of_a_frame_is_rejected_by_row(attempt):
    result = attempt(pd.DataFrame({"id": [1.0, 2.0, 2.0**60], "y": [1.5, "oops", 2], "a": 1.5}))
    assert result.column("id") == ["1"]
    assert result.rejects[0].reason == 'the table, row 2, column "y": "oops" is not a number.'
    assert "too large to have kept all its digits" in result.rejects[1].reason


def test_what_is_not_a_table_is_refused(attempt):
    assert "a dict cannot be read" in attempt({"y": [1]}).error
    assert "not a record" in attempt([{"y": 1, "a": 1}, 2]).rejects[0].reason


def test_rows_do_not_change_with_their_source(load):
    outcomes = np.array([1.0, 2.0])
    result = load(pa.table({"y": outcomes, "a": outcomes}))
    outcomes[:] = 0
    assert result.column("outcome") == result.column("a") == [1, 2]


@pytest.mark.parametrize(
    ("make", "size", "most"),
    [
        (lambda: "y,a\n" + "1,2\n" * 150_000, 150_000, 1 << 16),
        (
            lambda: pa.table({name: np.zeros(2_600) for name in ["y", *map("e{}".format, range(450))]}),
            2_600,
            2_500,
        ),
    ],
    ids=["long", "wide"],
)
def test_batches_are_bounded(load, make, size, most):
    result = load(make(), problem="regression")
    assert (result.receipt.added, max(batch.rows for batch in result.batches) <= most) == (size, True)
    assert [batch.progress == 1 for batch in result.batches][-2:] == [False, True]


def test_records_with_scattered_keys_are_taken_in_bounded_batches(load, monkeypatch):
    monkeypatch.setattr("saol_es.inputs.cells._BATCH_VALUES", 1_000)
    result = load("".join(f'{{"e{n}": 1}}\n' for n in range(60)), problem="experts")
    assert (result.receipt.added, len(result.batches) > 1) == (60, True)


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of standard input, and the receipts of the commits of an ingest that reads it."""
    reading, writing = os.pipe()
    receipts = queue.Queue()
    with os.fdopen(reading) as stdin, saol_es.open(":memory:") as ledger:
        monkeypatch.setattr(sys, "stdin", stdin)
        thread = threading.Thread(target=ledger.ingest, args="-", kwargs={"on_batch": receipts.put})
        thread.start()
        with os.fdopen(writing, "wb", buffering=0) as writer:
            yield writer, receipts
        thread.join()


@pytest.mark.parametrize(
    "pieces", [(b"y,a\n1,2\n3", b",4\n"), (b'{"y": 1, "a": 2}\n{"y"', b': 3, "a": 4}\n')]
)
def test_a_slow_pipe_gives_whole_lines_without_waiting_for_more(pipe, pieces):
    writer, receipts = pipe
    for piece in pieces:
        writer.write(piece)
        assert receipts.get(timeout=120).added == 1


def test_a_quote_that_is_open_when_a_pipe_ends_is_a_bad_record(attempt, monkeypatch, block_bytes):
    block_bytes(1)
    reading, writing = os.pipe()
    os.write(writing, b'id,y,a\nr1,1,2\n"r2,1,2\nr3,1,2\n')
    os.close(writing)
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        result = attempt("-")
    assert (result.column("id"), result.rejected_lines) == (["r1", "r3"], [3])


def test_a_fast_pipe_gives_large_batches(pipe):
    writer, receipts = pipe
    writer.write(b"y,a\n" + b"1.5,2.5\n" * 100_000)
    writer.close()
    sizes = []
    while sum(sizes) < 100_000:
        sizes.append(receipts.get(timeout=120).added)
    assert max(sizes) > 5_000


def test_ingesting_a_clean_file_does_not_import_pandas(tmp_path):
    (tmp_path / "in.csv").write_text("time,y,a\n2024-01-01,1,2\n2024-01-02,,2\n")
    script = "import sys, saol_es; saol_es.open(':memory:').ingest('in.csv'); print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "False"
