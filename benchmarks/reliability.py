"""The long form of the tests' trouble: simulations, real kills, flipped bits and fuzzing.

Usage: python benchmarks/reliability.py [SEED] [TIMES]    TIMES makes it that much longer
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from flipping import flip_long_lived
from fuzzing import fuzz
from simulation import JOBS, flip_repeatedly, kill_repeatedly, simulate

if __name__ == "__main__":
    seed, times = int(sys.argv[1]) if sys.argv[1:] else 100, int(sys.argv[2]) if sys.argv[2:] else 1
    for job in JOBS:
        kill_repeatedly(seed, 60 * times, job)
        print(f"{60 * times} kills of the {job.__name__}: nothing acknowledged was lost", flush=True)
    for run in range(30 * times):
        simulate(seed + run, steps=500)
    print(f"{30 * times} simulations of 500 steps: all agreed with the model", flush=True)
    print("flipped bits, with no wrong answer:", dict(flip_repeatedly(seed, 2_000 * times)), flush=True)
    print("more in a changed and pruned log:", dict(flip_long_lived(seed, 500 * times)), flush=True)
    print("fuzzed inputs under a memory cap:", dict(fuzz(seed, 50_000 * times)))
