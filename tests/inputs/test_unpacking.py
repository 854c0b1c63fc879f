"""Typed files of a few bytes that stand for gigabytes are refused before they are unpacked."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

ROWS = 20_000
LONG = pa.DictionaryArray.from_arrays(np.zeros(ROWS, np.int32), ["x" * 30_000])
NUMBERS = {"y": np.ones(ROWS), "a": np.ones(ROWS)}
PLAIN = {"store_schema": False, "compression": "zstd"}
FEW = pa.table({"id": LONG, **NUMBERS})[:300]
FEW = FEW.set_column(0, "id", FEW["id"].cast(pa.string()))
LISTS = pa.FixedSizeListArray.from_arrays(np.zeros(300 * 5_000), 5_000)
WRITERS = {
    "parquet": lambda path: pq.write_table(pa.table({"id": LONG, **NUMBERS}), path, **PLAIN),
    "no dictionary": lambda path: pq.write_table(FEW, path, use_dictionary=False, **PLAIN),
    "shared prefixes": lambda path: pq.write_table(
        FEW, path, use_dictionary=False, column_encoding={"id": "DELTA_BYTE_ARRAY"}, **PLAIN
    ),
    "lists": lambda path: pq.write_table(FEW.set_column(0, "id", LISTS), path, **PLAIN),
    "feather": lambda path: pyarrow.feather.write_feather(pa.table({"id": LONG, **NUMBERS}), path),
    "views": lambda path: pl.DataFrame(NUMBERS).with_columns(id=pl.lit("x" * 30_000)).write_ipc(path),
}


@pytest.mark.parametrize("form", WRITERS)
def test_over_long_cells_are_refused_unless_they_are_left_out(attempt, load, tmp_path, form):
    WRITERS[form](path := tmp_path / "data")
    assert "more than the limit of 1,024 bytes" in attempt(path).error
    assert load(path, ignore="id").receipt.added >= len(FEW)


def test_over_long_ids_are_never_unpacked(tmp_path):
    WRITERS["parquet"](tmp_path / "in.parquet")
    script = (
        "import contextlib, pyarrow, saol_es\n"
        "with contextlib.suppress(saol_es.InputError): saol_es.open(':memory:').ingest('in.parquet')\n"
        "print(pyarrow.default_memory_pool().max_memory())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) < 10 << 20


def test_one_over_long_id_costs_only_its_row(attempt, tmp_path):
    pq.write_table(pa.table({"id": ["p", "x" * 2_000, "q"], "y": [1] * 3, "a": [2] * 3}), tmp_path / "data")
    result = attempt(tmp_path / "data")
    assert (result.column("id"), result.rejected_lines) == (["p", "q"], [2])


@pytest.mark.parametrize("rows", [10, 30_000])
def test_many_short_categories_are_not_taken_for_long_cells(load, tmp_path, rows):
    names = pd.Categorical([f"product {number}" for number in range(30_000)])
    pd.DataFrame({"id": names, "y": 1.0, "a": 2.0})[:rows].to_parquet(tmp_path / "data")
    assert load(tmp_path / "data").receipt.added == rows
