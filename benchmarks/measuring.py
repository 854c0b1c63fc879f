"""Generated data, timing, and the table that every benchmark prints."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

REPEATS = 5


def generated(rounds: int, experts: int = 10, seed: int = 0) -> pa.Table:
    """Forecasts of a wandering level, by experts whose skills are dealt again every 5,000 rounds."""
    random = np.random.default_rng(seed)
    outcomes = 10 * np.sin(np.arange(rounds) / 500) + random.normal(0, 1, rounds)
    skills = random.uniform(0.3, 3, (experts, rounds // 5000 + 1))
    forecasts = {
        f"e{number}": outcomes + random.normal(0, 1, rounds) * np.repeat(skill, 5000)[:rounds]
        for number, skill in enumerate(skills)
    }
    return pa.table({"y": outcomes, **forecasts})


def write_parquet(path: Path, rounds: int, extra: Callable[[int, int], dict] = lambda *_: {}) -> Path:
    """A million rounds at a time. `extra(first, count)` gives further columns."""
    writer = None
    for first in range(0, rounds, 1_000_000):
        table = generated(min(1_000_000, rounds - first), seed=first)
        for name, column in extra(first, len(table)).items():
            table = table.append_column(name, pa.array(column))
        writer = writer or pyarrow.parquet.ParquetWriter(path, table.schema)
        writer.write_table(table)
    writer.close()
    return path


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def race(*actions: Callable[[], object], repeats: int = REPEATS) -> list[float]:
    """The median seconds of each action. They take turns, after one turn each to warm up."""
    turns = [[seconds(action) for action in actions] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*turns[1:], strict=True)]


def fresh(path: Path) -> Path:
    for leftover in path.parent.glob(f"{path.name}*"):
        leftover.unlink()
    return path


def rate(count: float, taken: float) -> str:
    per_second = count / taken
    return f"{per_second / 1e6:.2f}M/s" if per_second >= 1e6 else f"{per_second / 1e3:.1f}k/s"


def show(what: str, figure: str, detail: str = "") -> None:
    print(f"{what:58}{figure:>10}  {detail}", flush=True)


def show_ratio(what: str, ours: tuple[float, float], theirs: tuple[float, float]) -> None:
    """Our rate over theirs, each given as a count and its seconds."""
    ratio = (ours[0] / ours[1]) / (theirs[0] / theirs[1])
    show(what, f"{ratio:.2f}x", f"{rate(*ours)} against {rate(*theirs)}")
