"""What was stored in any format opens, and replays to the same bits."""

import lzma
import os
import subprocess
import sys

import golden_logs
import long_runs
import pytest
from reducer_streams import COMPILED
from workbench import hashes

import saol_es
from saol_es.history import reading

USUAL = [
    f"{problem}_coin-betting_default"
    for problem in ("forecast", "experts", "regression", "classification", "convex")
]


@pytest.mark.parametrize("pattern", ["forecast_[cs]*", "forecast_[!cs]*", "[!f]*", "format_2*", "format_3*"])
def test_every_rule_replays_to_the_same_bits(pattern):
    # As plain Python, which is quicker than compiling every rule. The script alone runs them compiled.
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(
        [sys.executable, golden_logs.__file__, pattern], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "same bits" in done.stdout


@pytest.mark.parametrize("name", [*USUAL, "experts_saol_mw", "bandit_none_exp3s"])
def test_the_same_events_are_written_under_the_same_hashes_today(name):
    golden_logs.replay(name)
    with golden_logs.unpacked(name) as log, reading(log) as history:
        with saol_es.open(":memory:", format=1, seed=7, **golden_logs.rules()[name]) as ledger:
            for events in history.stream().events():
                ledger.append(events)
            assert hashes(ledger) == hashes(history)
        assert saol_es.audit(history).pending == 3


@pytest.mark.parametrize(
    "export", sorted(golden_logs.FOLDER.glob("*.events.*.xz")), ids=lambda path: path.stem
)
def test_an_export_of_events_imports_to_the_log_that_it_came_from(export, tmp_path):
    (tmp_path / export.stem).write_bytes(lzma.decompress(export.read_bytes()))
    assert saol_es.import_events(tmp_path / "copy.saol", tmp_path / export.stem).same_head
    with golden_logs.unpacked(export.name.partition(".")[0]) as log:
        assert hashes(tmp_path / "copy.saol") == hashes(log)


@pytest.mark.parametrize("name", golden_logs.STORIES)
def test_the_same_calls_write_a_log_under_the_same_hashes_today(name, tmp_path):
    golden_logs.STORIES[name](tmp_path / "today.saol")
    with golden_logs.unpacked(name) as log:
        assert hashes(tmp_path / "today.saol") == hashes(log)


def _is_compiled_anyway(options):
    """Compiling every rule takes minutes, so the script alone checks the others."""
    settings = saol_es.Settings(**options)
    return (settings.problem, settings.meta, settings.learner) in COMPILED


@pytest.mark.parametrize(
    "name", [name for name, options in long_runs.runs().items() if _is_compiled_anyway(options)]
)
def test_a_long_run_gives_the_same_bits(name):
    assert long_runs.digest(name) == long_runs.recorded()[name]
