"""Every kind of source gives the same rows, in bounded batches and without delay."""

import gzip
import json
import os
import subprocess
import sys
import threading
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from saol_es.inputs import Dialect, Roles, read

DICTS = [
    {
        "time": datetime(2024, 1, 1, n % 24, tzinfo=UTC),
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


SOURCES = {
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
            "time": f"2024-01-01T{record['time'].hour:02}:00:00Z",
            "id": record["id"] and str(record["id"]),
            "outcome": record["y"] if problem == "forecast" or record["y"] is None else str(record["y"]),
            **{name: record[name] for name in ("stream", "gam", "gbm")},
        }
        for record in DICTS
    ]
    records = load(SOURCES[kind](), "data", problem=problem).records
    assert records == [
        {name: value for name, value in record.items() if value is not None} for record in expected
    ]


def test_other_types_are_converted_exactly(load):
    table = pa.table(
        {"date": [date(2024, 1, 31)], "y": [True], "a": [Decimal("0.3")], "b": np.float32([0.5])}
    )
    assert load(table).records == [{"time": "2024-01-31T00:00:00Z", "outcome": 1, "a": 0.3, "b": 0.5}]


def test_a_series_is_a_table_of_one_column(load):
    assert load(pd.Series([1], name="y")).records == load(pl.Series("y", [1])).records == [{"outcome": 1}]


def test_an_index_that_parquet_holds_only_as_a_range_is_read(load):
    frame = pd.DataFrame({"y": [1.0, 2.0]}, pd.RangeIndex(10, 14, 2, name="id"))
    assert load(frame.to_parquet(), "in.parquet").column("id") == ["10", "12"]


def test_a_bad_cell_of_a_frame_is_rejected_by_row(attempt):
    result = attempt(pd.DataFrame({"id": [1.0, 2.0, 2.0**60], "y": [1.5, "oops", 2]}))
    assert result.lines == [1]
    assert result.rejects[0].reason == 'the table, row 2, column "y": "oops" is not a number.'
    assert "too large to have kept all its digits" in result.rejects[1].reason


def test_what_is_not_a_table_is_refused(attempt):
    assert "a dict cannot be read" in attempt({"y": [1]}).error
    assert "not a record" in attempt([{"y": 1}, 2]).rejects[0].reason


def test_rows_do_not_change_with_their_source(load):
    outcomes = np.array([1.0, 2.0])
    result = load(pa.table({"y": outcomes, "a": outcomes}))
    outcomes[:] = 0
    assert result.column("outcome") == result.column("a") == [1, 2]


@pytest.mark.parametrize(
    "make",
    [
        lambda: "y,a\n" + "1,2\n" * 150_000,
        lambda: pa.table({f"e{n}": np.zeros(5_000) for n in range(500)}),
        lambda: "".join(f'{{"e{n}": 1}}\n' for n in range(2_000)),
    ],
    ids=["long", "wide", "scattered keys"],
)
def test_batches_are_bounded(load, make):
    result = load(make())
    assert len(result.batches) > 1
    assert all(len(rows) <= 1 << 16 and rows.values.nbytes < 9e6 for rows in result.batches)
    assert np.array_equal(np.diff(result.lines), np.ones(len(result.lines) - 1))
    assert [rows.progress == 1 for rows in result.batches][-2:] == [False, True]


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of standard input, and the batches read from it."""
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield writer, read("-", problem="forecast", roles=Roles(), stored=None, dialect=Dialect())


@pytest.mark.parametrize(("first", "second"), [(b"y,a\n1,2\n3", b",4\n"), (b'{"y": 1}\n{"y"', b": 3}\n")])
def test_a_slow_pipe_gives_whole_lines_without_waiting_for_more(pipe, first, second):
    writer, batches = pipe
    # A reader that waited would get the end of the pipe, and be late.
    timeout = threading.Timer(5, writer.close)
    timeout.start()
    for written, outcome in ((first, 1), (second, 3)):
        writer.write(written)
        start = time.monotonic()
        assert next(batches).outcomes.tolist() == [outcome]
        assert time.monotonic() - start < 2
    timeout.cancel()


def test_a_fast_pipe_gives_large_batches(pipe):
    writer, batches = pipe

    def write():
        with writer:
            writer.write(b"y,a\n")
            for _ in range(500):
                writer.write(b"1.5,2.5\n" * 200)

    threading.Thread(target=write).start()
    sizes = [len(rows) for rows in batches]
    assert (sum(sizes), max(sizes) > 10_000) == (100_000, True)


def test_reading_a_clean_file_imports_neither_pandas_nor_numba(tmp_path):
    (tmp_path / "in.csv").write_text("time,id,y,a\n2024-01-01,r1,1,\n")
    script = (
        "import sys; from saol_es.inputs import *;"
        "list(read('in.csv', problem='forecast', roles=Roles(), stored=None, dialect=Dialect()));"
        "print({'pandas', 'numba'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "set()"
