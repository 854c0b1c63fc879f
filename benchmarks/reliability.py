"""The long form of the tests' trouble: simulations, real kills, flipped bits and fuzzing.

Usage: python benchmarks/reliability.py [SEED]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from flipping import flip_long_lived
from fuzzing import fuzz
from simulation import JOBS, flip_repeatedly, kill_repeatedly, simulate

if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 100
    for job in JOBS:
        kill_repeatedly(seed, 200, job)
        print(f"200 kills of the {job.__name__}: nothing acknowledged was lost", flush=True)
    for run in range(100):
        simulate(seed + run, steps=500)
    print("100 simulations of 500 steps: all agreed with the model", flush=True)
    print("10,000 flipped bits, with no wrong answer:", dict(flip_repeatedly(seed, flips=10_000)), flush=True)
    print("2,000 more in a changed and pruned log:", dict(flip_long_lived(seed, 2_000)), flush=True)
    print("200,000 fuzzed inputs under a memory cap:", dict(fuzz(seed, cases=200_000)))
