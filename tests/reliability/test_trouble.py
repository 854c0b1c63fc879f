import os
import random
import resource
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet
import pytest
from flipping import flip_long_lived
from simulation import JOBS, flip_repeatedly, simulate
from workbench import SAOL, forecasts, hashes, hashes_of, saol

import saol_es

TESTS = Path(__file__).parents[1]


@pytest.mark.parametrize("seed", range(4))
def test_a_simulation_with_every_fault_agrees_with_the_model(seed):
    simulate(seed, steps=250)


@pytest.mark.parametrize("job", [job.__name__ for job in JOBS])
def test_no_kill_loses_an_acknowledged_event(job):
    # In a process of its own, since it forks.
    script = f"import simulation; simulation.kill_repeatedly(seed=1, kills=6, job=simulation.{job})"
    subprocess.run([sys.executable, "-c", script], cwd=TESTS, check=True)


def test_no_flipped_bit_gives_a_wrong_answer_silently():
    results = flip_repeatedly(seed=1, flips=120)
    assert results["refused"] > 30


def test_no_flipped_bit_misleads_in_a_changed_and_pruned_log_its_archive_or_its_export():
    assert flip_long_lived(seed=1, flips=60)["refused"] > 30


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "rounds.parquet"
    pyarrow.parquet.write_table(forecasts(600_000), path)
    return path


def test_the_same_command_finishes_the_job_after_kills_at_random_moments(tmp_path, long_file):
    log, dice, expected = tmp_path / "log", random.Random(5), hashes_of(long_file)
    for _ in range(3):
        before = saol_es.status(log).rounds if log.exists() else 0
        with subprocess.Popen([*SAOL, "ingest", log, long_file], stdout=subprocess.DEVNULL) as writer:
            while writer.poll() is None and _rounds(log) <= before:
                time.sleep(0.005)
            time.sleep(dice.uniform(0, 0.02))
            writer.kill()
    saol("ingest", log, long_file)
    assert hashes(log) == expected


def _rounds(log):
    try:
        return saol_es.status(log).rounds
    except saol_es.InputError:
        return 0


def test_a_disk_that_fills_up_stops_cleanly_and_the_same_command_resumes(tmp_path, long_file):
    expected = hashes_of(long_file)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10 << 20, 10 << 20))

    stopped = saol("ingest", tmp_path / "log", long_file, status=2, preexec_fn=limit_file_size)
    assert "acknowledged before is in the log" in stopped.stderr
    assert 0 < saol_es.verify(tmp_path / "log").rounds < 600_000
    saol("ingest", tmp_path / "log", long_file)
    assert hashes(tmp_path / "log") == expected


def test_the_decoders_survive_fuzzing_under_a_memory_cap():
    environment = os.environ | {"PYTHONPATH": str(TESTS)}
    script = "import fuzzing; assert fuzzing.fuzz(seed=1, cases=3000)['refused'] > 1000"
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
