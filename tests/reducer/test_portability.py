"""The same bits on any processor, whatever has happened to the cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reducer_streams import delivered_late, generated, run, settings_for

import saol_es
from saol_es.reducer import portable
from saol_es.reducer.draws import uniform

# Between them they use every operation on lanes: exp, log, square roots, divisions, sums and draws.
PINNED = [("bandit", "none", "exp3s"), ("experts", "saol", "mw")]
SMALL_KERNEL = """
from saol_es.reducer import on_compile
from saol_es.reducer.compiler.compiling import compiled, step

@step
def factor():
    return {factor}

@compiled
def scaled(number):
    return factor() * number

on_compile(print)
print(scaled(21))
"""
KEYS = """
from saol_es.history.tally import tallied
from saol_es.reducer.compiler.sources import fingerprint
from saol_es.reducer.draws import uniform

print(fingerprint(uniform), fingerprint(tallied))
"""


def digests():
    found = []
    for settings in map(settings_for, PINNED):
        state, records = run(
            settings, delivered_late(settings, generated(settings, 1, 270, absent=0.1), 1, 2)
        )
        found.append(state.digest().hex() + str(np.nan_to_num(records).view(np.uint64).sum()))
    return " ".join(found)


def python(*arguments, **switches):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | switches, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    "switches",
    [
        {"NUMBA_CPU_NAME": "generic", "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA"},
        {"NUMBA_DISABLE_JIT": "1"},
        {"PYTHONHASHSEED": "123"},
    ],
    ids=lambda switches: "+".join(switches),
)
def test_another_process_gives_the_same_bits_under_each_switch(switches):
    folders = os.pathsep.join(map(str, Path(__file__).parents[:2]))
    expected = digests().split()
    script = "import test_portability; print(test_portability.digests())"
    assert python("-c", script, PYTHONPATH=folders, **switches) == expected


def test_a_kernel_is_cached_and_survives_an_edit_a_damaged_cache_and_having_none(tmp_path):
    script, cache = tmp_path / "kernel.py", tmp_path / "cache"

    def printed():
        return python(script, NUMBA_CACHE_DIR=str(cache))

    script.write_text(SMALL_KERNEL.format(factor=2))
    assert printed() == ["scaled", "42"]
    [stored] = cache.rglob("*.kernel")
    code = stored.read_bytes()
    middle = len(code) // 2
    for damaged in (
        code[:60],
        code[:middle] + bytes([code[middle] ^ 1]) + code[middle + 1 :],
        code[:middle] + bytes(len(code) - middle),
    ):
        stored.write_bytes(damaged)
        assert printed() == ["scaled", "42"]
    assert printed() == ["42"]
    script.write_text(SMALL_KERNEL.format(factor=3))
    assert printed() == ["scaled", "63"]
    # Code with no file has nowhere to be cached, as has code in a read-only home.
    assert python("-c", SMALL_KERNEL.format(factor=4)) == ["scaled", "84"]


def test_a_kernels_key_follows_every_file_that_it_may_import(tmp_path):
    shutil.copytree(Path(saol_es.__file__).parent, tmp_path / "saol_es", ignore=lambda *_: ["__pycache__"])

    def keys_after_editing(name):
        with (tmp_path / "saol_es" / name).open("a") as file:
            file.write("# An edit.\n")
        return python("-P", "-c", KEYS, PYTHONPATH=str(tmp_path))

    names = "ledger.py", "storage/block.py", "model/limits.py"
    rules, others = zip(*map(keys_after_editing, names), strict=True)
    assert len(set(others)) == 3 and rules[0] == rules[1] != rules[2]


def test_exp_and_log_are_right_to_a_few_units_in_the_last_place():
    generator = np.random.default_rng(1)
    for exponents in (*generator.uniform(-200, 200, (200, 8)), *generator.normal(0, 1e-3, (50, 8))):
        values = np.exp(exponents)
        np.testing.assert_array_max_ulp(portable.exp(exponents), values, 2)
        np.testing.assert_array_max_ulp(portable.log(values), np.log(values), 4)


def test_draws_are_uniform_and_unrelated_from_round_to_round_and_key_to_key():
    first, second = (np.array([uniform(key, t) for t in range(1, 20_001)]) for key in (-5, -4))
    assert abs(np.histogram(first, 10, (0, 1))[0] - 2_000).max() < 170
    assert abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.03
