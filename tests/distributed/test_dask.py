"""Verify, audit and what-if on a real Dask scheduler, with workers in processes of their own."""

import json
import re
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path
from uuid import uuid4

import pyarrow.parquet as pq
import pytest
from servers import PASSWORD, Scheduler, held_port, wait_until
from workbench import forecasts, make_log, saol

import saol_es
from saol_es.cli import main
from saol_es.cli.output import show_json
from saol_es.cli.workers import executor_for
from saol_es.model.errors import DamagedLogError, InputError, SaolError

# A user's own loss. It also kills, once, the process that is using it when a file appears.
PLUGIN = """
import os, pathlib, signal, saol_es

class Fatal:
    name, revision = "fatal", 1

    def value(self, decisions, outcomes):
        return (decisions - outcomes) ** 2

    def slope(self, decisions, outcomes):
        try:
            pathlib.Path({trigger!r}).unlink()
        except FileNotFoundError:
            return 2 * (decisions - outcomes)
        os.kill(os.getpid(), signal.SIGKILL)

saol_es.register(Fatal())
"""


@pytest.fixture(scope="module")
def cluster():
    with Scheduler() as scheduler:
        for _ in range(2):
            scheduler.add_worker()
        yield scheduler


def test_results_are_those_of_one_core(cluster, postgres, monkeypatch, capsys):
    monkeypatch.setattr("saol_es.replay.parallel.EVENTS_PER_TASK", 1000)
    url, results = make_log(postgres.new_log(), forecasts(3000, streams=12)), []
    for workers, address in ((1, None), (None, cluster.address)):
        with executor_for(workers, address) as executor:
            submitted, submit = [], executor.submit
            executor.submit = lambda job, seen=submitted, submit=submit: seen.append(job) or submit(job)
            found = [
                saol_es.verify(url, executor=executor),
                saol_es.audit(url, worst=True, executor=executor),
                saol_es.what_if(url, seed=3, delay=2, executor=executor),
            ]
        assert len(submitted) >= 3 * 3
        show_json(found)
        results.append(capsys.readouterr().out)
    assert results[0] == results[1]


def test_damage_found_by_a_worker_is_reported_as_such_and_no_password_is_logged(cluster, postgres):
    name = uuid4().hex
    url = make_log(postgres.url(name), forecasts(100))
    postgres.sql(f"UPDATE saol_{name}.events SET payload = set_bit(payload, 999, 1 - get_bit(payload, 999))")
    with pytest.raises(DamagedLogError, match="block 0"), executor_for(None, cluster.address) as executor:
        saol_es.verify(url, executor=executor)
    wait_until(lambda: "DamagedLogError" in cluster.output())
    assert PASSWORD not in cluster.output()


def test_a_worker_killed_in_mid_task_costs_only_time_and_plugins_reach_the_other(cluster, tmp_path):
    plugin, trigger = tmp_path / "fatal.py", tmp_path / "trigger"
    plugin.write_text(PLUGIN.format(trigger=str(trigger)))
    forecasts(40).to_pandas().to_csv(tmp_path / "rounds.csv", index=False)
    log, options = tmp_path / "log.saol", ("--plugin", plugin, "--json")
    made = json.loads(
        saol("ingest", log, tmp_path / "rounds.csv", "--loss", "fatal", *options, timeout=600).stdout
    )
    trigger.touch()
    checked = json.loads(saol("verify", log, "--cluster", cluster.address, *options, timeout=600).stdout)
    assert (checked["head"], checked["state"]) == (made["head"], made["state"])
    assert [worker.poll() for worker in cluster.workers].count(-signal.SIGKILL) == 1


def test_a_scheduler_with_no_workers_says_so_and_one_that_dies_is_a_clear_error(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "2s")
    log = make_log(tmp_path / "log.saol", forecasts(10))
    with (
        Scheduler() as scheduler,
        pytest.raises(SaolError, match="the scheduler went away"),
        executor_for(None, scheduler.address) as executor,
    ):
        threading.Timer(0.3, scheduler.kill).start()
        saol_es.verify(log, executor=executor)
    assert "has no workers yet" in capsys.readouterr().err


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{}", "carrier-pigeon://127.0.0.1:{}"])
def test_an_address_with_no_scheduler_is_a_clear_error(address, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "200ms")
    with (
        held_port() as port,
        pytest.raises(InputError, match="no Dask scheduler answers there"),
        executor_for(None, address.format(port)),
    ):
        pass


def test_the_examples_in_the_manual_run(cluster, postgres, broker, tmp_path, monkeypatch):
    feeds, page = (Path(__file__).parents[2] / "docs/service.md").read_text().split("## Beyond one machine")
    messages = re.search(r"```json\n(.*?)```", feeds, re.DOTALL)[1]
    for example, ours in {
        "postgresql://saol@db:5432/forecasts?log=demand": postgres.url("demand"),
        "nats://broker:4222/": broker.url(),
        "tcp://scheduler:8786": cluster.address,
    }.items():
        page = page.replace(example, ours)
    commands, grants, pool, script = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    pq.write_table(forecasts(100), "history.parquet")
    broker.manage("add_stream", name="demand", subjects=["demand.>"])
    broker.publish("demand.rounds", messages.encode().splitlines())
    assignment, *lines = map(shlex.split, commands.splitlines())
    for words in lines:
        monkeypatch.setattr("sys.argv", [word.replace("$LOG", assignment[0][4:]) for word in words])
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
    exec(script, {})
    found = saol_es.status("demand.saol")
    assert (found.rounds, found.pending, found.corrections, found.rejected) == (102, 0, 1, 0)
    for role in ("auditor", "server"):
        postgres.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    postgres.sql(grants)
    with saol_es.open(postgres.url("demand", user="server")) as ledger:
        ledger.decide({"gam": 1.0}, stream="shop-7")
    assert saol_es.verify(postgres.url("demand", user="auditor")).rounds == 103
    Path("workers.py").write_text(pool)
    subprocess.run([sys.executable, "workers.py"], check=True)
    assert saol_es.verify(postgres.url("demand")).rounds == 111
