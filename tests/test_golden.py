"""What was stored in format 1 opens, and replays to the same bits."""

import os
import subprocess
import sys

import golden_logs
import pytest
from workbench import hashes

import saol_es
from saol_es.history import reading

USUAL = [
    f"{problem}_coin-betting_default"
    for problem in ("forecast", "experts", "regression", "classification", "convex")
]


@pytest.mark.parametrize("pattern", ["forecast_[cs]*", "forecast_[!cs]*", "[!f]*"])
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
        with saol_es.open(":memory:", seed=7, **golden_logs.rules()[name]) as ledger:
            for events in history.stream().events():
                ledger.append(events)
            assert hashes(ledger) == hashes(history)
        assert saol_es.audit(history).pending == 3
