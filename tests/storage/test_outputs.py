"""No output replaces a file of another kind, or leaves a part of itself behind."""

import signal
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from workbench import forecasts, make_log

import saol_es
from saol_es import InputError
from saol_es.replay.export import decision_writer


def write_decisions(log, out):
    with decision_writer(log, out) as write:
        write({"": [1]})


WRITERS = {
    "export": saol_es.export,
    "events": lambda log, out: saol_es.export(log, out, events=True),
    "decisions": write_decisions,
    "checkpoint": saol_es.checkpoint,
    "report": saol_es.report,
}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return make_log(tmp_path_factory.mktemp("outputs") / "log", forecasts(20))


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_each_output_replaces_its_own_kind_and_no_other(log, tmp_path, ending):
    writers = {kind: write for kind, write in WRITERS.items() if (kind, ending) != ("events", "csv")}
    paths = {kind: tmp_path / f"{kind}.{ending}" for kind in (*writers, "data")}
    if ending == "parquet":
        pq.write_table(forecasts(5), paths["data"])
    else:
        paths["data"].write_text("stream,round,id,y\na,1,1,2\n" if ending == "csv" else '{"y": 2}\n')
    for kind, write in writers.items():
        write(log, paths[kind])
        write(log, paths[kind])
    before = {path: path.read_bytes() for path in paths.values()}
    for kind, write in writers.items():
        for other in paths.keys() - {kind} if ending == "jsonl" or kind != "report" else ["data"]:
            with pytest.raises(InputError, match="was left alone"):
                write(log, paths[other])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("writing", ["outputs.opened('out.csv', [])", "copier.new_store('out.saol')"])
def test_sigterm_leaves_no_draft(tmp_path, writing):
    script = f"""
import os, signal
from saol_es.replay import outputs
from saol_es.replay.copying import copier
with {writing}:
    assert os.listdir()
    signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())
