"""Generated data, and ways to look at a log, for the tests of the write side."""

import io
import sqlite3
import subprocess
import sys
import warnings
from contextlib import chdir, closing
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest

import saol_es
from saol_es.cli import main
from saol_es.history import reading
from saol_es.model.events import concatenate

HOUR = 3_600_000_000
START = 1_704_067_200_000_000  # 2024-01-01
SAOL = (sys.executable, "-m", "saol_es")


def forecasts(size, experts=3, seed=0, *, ids=False, times=False, streams=0, absent=0.0):
    random = np.random.default_rng(seed)
    outcomes = 50 + np.cumsum(random.normal(0, 0.3, size))
    columns = {"y": outcomes}
    for expert in range(experts):
        values = outcomes + random.normal(expert, 1 + expert, size)
        columns[f"e{expert}"] = np.where(random.random(size) < absent, np.nan, values)
    if ids:
        columns["id"] = [f"r{seed}-{row}" for row in range(size)]
    if times:
        columns["time"] = pa.array(START + HOUR * np.arange(size), pa.timestamp("us", "UTC"))
    if streams:
        columns["stream"] = [f"s{number}" for number in random.integers(0, streams, size)]
    return pa.table(columns)


def hashes(log):
    status = saol_es.status(log)
    return status.head, status.state


def hashes_of(*sources, **settings):
    with saol_es.open(":memory:", **settings) as ledger:
        for source in sources:
            ledger.ingest(source)
        return hashes(ledger)


def rounds_of(log, stream=None):
    with reading(log) as history:
        return concatenate(list(history.stream(stream).rounds()))


def make_log(path, table, **settings):
    with saol_es.open(path, **settings) as ledger:
        ledger.ingest(table)
    return path


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, parameters).fetchall()


def flip(path, table, row, column, byte, bit=0):
    """Flip a bit in the nth row of a table."""
    key, value = sql(path, f"SELECT key, {column} FROM {table} ORDER BY key LIMIT 1 OFFSET ?", row)[0]
    damaged = bytearray(value)
    damaged[byte % len(value)] ^= 1 << bit
    sql(path, f"UPDATE {table} SET {column} = ? WHERE key = ?", bytes(damaged), key)


def saol(*arguments, status=0, cwd=".", **options):
    """Run a command. Starting a process takes a second, so it gets its own only with `options`."""
    words = list(map(str, arguments))
    with chdir(cwd):
        done = (
            subprocess.run([*SAOL, *words], capture_output=True, text=True, **options)
            if options
            else _here(words)
        )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def _here(words):
    out, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        patch.multiple(sys, argv=["saol", *words], stdout=out, stderr=errors, path=list(sys.path)),
        patch("gc.set_threshold"),
        warnings.catch_warnings(action="default"),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    printed = (one.buffer.getvalue().decode() for one in (out, errors))
    return subprocess.CompletedProcess(words, ended.value.code or 0, *printed)
