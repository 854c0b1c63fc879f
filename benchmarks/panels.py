"""Panels of many series: the accuracy figures of docs/panels.md, and their speed beside one long series.

    python benchmarks/panels.py              accuracy, on generated panels
    python benchmarks/panels.py --data DATA  and on the real panels in DATA/many-series and DATA/forecasts
    python benchmarks/panels.py --speed [--series 30000] [--rounds 1000000]
    python benchmarks/panels.py --growth     whole commands, at 30,000 series and at ten times as many

Each accuracy figure is our score over that of the best rival, chosen for each panel in hindsight. A score is
the mean over series of the RMSE, or of the mean absolute error, in units of the series' naive error.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import fresh, generated, race, seconds, show, show_ratio
from scale import command

import saol_es

KEYS = ["unique_id", "ds", "cutoff", "y"]
START, WEEK = pd.Timestamp("2020-01-05"), pd.Timedelta(weeks=1)
SERIES, HISTORY, CUTOFFS, HORIZONS = 300, 60, 60, 4
WEEKS = np.arange(HISTORY + CUTOFFS + HORIZONS)
POWERS = {"square": 2, "absolute": 1}
# How many rounds of each are decided together, and how late. benchmarks/accuracy.py credits them.
LONG_SERIES = {
    "epex_de_2019_2023.csv.gz": (24, 0),
    "epf_de.csv": (24, 0),
    "epf_np.csv": (24, 0),
    "innsbruck_temp.csv": (1, 1),
    "river_leaf.csv": (1, 0),
    "tennis_atp.csv": (1, 30),
}


def sales(random: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Weekly sales that wander, with holidays at which they are two to six times as high."""
    walks = random.normal(0, 0.04, (SERIES, len(WEEKS))).cumsum(axis=1)
    levels = random.lognormal(4, 1.5, (SERIES, 1)) * np.exp(walks)
    lifts = 1 + np.isin(WEEKS % 52, (14, 30, 47, 51)) * random.uniform(1, 5, (SERIES, 1))
    outcomes = random.poisson(levels * lifts * random.lognormal(0, 0.1, levels.shape))
    return outcomes, {"with holidays": levels * lifts, "without holidays": levels}


def epidemic(random: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Waves that reach all places at about the same time. Models are early or late, and all err together."""
    sizes, lags = random.lognormal(3, 1.5, (SERIES, 1)), random.normal(0, 1.5, (SERIES, 1))

    def wave(delay: float) -> np.ndarray:
        return sizes * np.exp(2.5 * np.sin((WEEKS - lags - delay) / 6))

    shock = np.exp(np.convolve(random.normal(0, 0.1, len(WEEKS)), np.ones(4), "same"))
    models = {"early": wave(-1), "late": wave(1.5), "low": 0.8 * wave(0.5), "high": 1.3 * wave(0)}
    return random.poisson(wave(0) * shock), models


def intermittent(random: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Demand that is 0 in most weeks, and that dies out for a third of the parts."""
    ends = np.where(
        random.random((SERIES, 1)) < 1 / 3, random.uniform(HISTORY, len(WEEKS), (SERIES, 1)), np.inf
    )
    chances, sizes = random.uniform(0.05, 0.5, (SERIES, 1)), random.lognormal(0.5, 1, (SERIES, 1))
    is_sold = random.random((SERIES, len(WEEKS))) < chances * (ends > WEEKS)
    outcomes = is_sold * (1 + random.poisson(sizes, is_sold.shape))
    return outcomes, {"model": chances * (1 + sizes) * np.ones(len(WEEKS))}


def cross_validated(kind: Callable, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table with noisy models and four simple methods, and each series' naive error before it."""
    random = np.random.default_rng(seed)
    outcomes, models = kind(random)
    cutoff, series, ahead = np.indices((CUTOFFS, SERIES, HORIZONS)).reshape(3, -1)
    cutoff += HISTORY
    time, sums = cutoff + ahead + 1, outcomes.cumsum(axis=1)
    columns = {
        "unique_id": series,
        "ds": START + time * WEEK,
        "cutoff": START + cutoff * WEEK,
        "y": outcomes[series, time],
        "naive": outcomes[series, cutoff],
        "last year": outcomes[series, time - 52],
        "last 8 weeks": (sums[series, cutoff] - sums[series, cutoff - 8]) / 8,
        "all weeks": sums[series, cutoff] / (cutoff + 1),
    }
    for name, means in models.items():
        columns[name] = means[series, time] * random.lognormal(0, 0.12 * np.sqrt(ahead + 1))
    changes = np.abs(np.diff(outcomes[:, :HISTORY]))
    scales = pd.DataFrame({"rms": np.sqrt((changes**2).mean(axis=1)), "mae": changes.mean(axis=1)})
    return pd.DataFrame(columns), scales.clip(lower=0.1)


def rivals(table: pd.DataFrame, scale: pd.Series, loss: str) -> Iterator[tuple[str, np.ndarray]]:
    """Simple rules, refitted at each cutoff on the scaled errors that were known then."""
    forecasts = table.drop(columns=KEYS)
    errors = forecasts.sub(table["y"], axis=0).div(scale, axis=0).abs() ** POWERS[loss]
    inverse, best = forecasts.mean(axis=1), forecasts.mean(axis=1)
    for cutoff, now in forecasts.groupby(table["cutoff"]):
        if len(known := errors[table["ds"] <= cutoff]):
            means = known.groupby(table["unique_id"]).mean().loc[table["unique_id"][now.index]]
            weights = 1 / (means.to_numpy() + 1e-9)
            inverse[now.index] = (now * weights).sum(axis=1) / weights.sum(axis=1)
            best[now.index] = now[known.mean().idxmin()]
    yield "the mean", forecasts.mean(axis=1)
    yield "the median", forecasts.median(axis=1)
    yield "inverse errors", inverse
    yield "the best model so far", best
    yield "separate streams", saol_es.backtest(table, loss=loss, stream="unique_id").decisions["decision"]


def score(table: pd.DataFrame, decisions: pd.Series, scale: pd.Series, loss: str) -> float:
    errors = ((table["y"] - decisions) / scale).abs() ** POWERS[loss]
    return float((errors.groupby(table["unique_id"]).mean() ** (1 / POWERS[loss])).mean())


def show_accuracy(name: str, table: pd.DataFrame, scales: pd.DataFrame, known: dict | None = None) -> None:
    """`known` has the rivals' scores, where they have been worked out before."""
    for loss, unit in (("square", "rms"), ("absolute", "mae")):
        scale = table["unique_id"].map(scales[unit])
        ours = saol_es.backtest(table, loss=loss, quantiles=[0.05, 0.95]).decisions
        theirs = (
            known[loss]
            if known
            else {rival: score(table, made, scale, loss) for rival, made in rivals(table, scale, loss)}
        )
        best, ratio = (
            min(theirs, key=theirs.get),
            score(table, ours["decision"], scale, loss) / min(theirs.values()),
        )
        covered = (
            table["y"].between(ours["q0.05"], ours["q0.95"])[table["cutoff"] >= table["ds"].min()].mean()
        )
        show(f"{name}, {loss} loss / {best}", f"{ratio:.3f}", f"the 90% interval holds {covered:.1%}")


def windows(rows: pd.DataFrame, count: int, together: int, delay: int) -> pd.DataFrame:
    """A panel of stretches of one long series, which begin at random and may overlap."""
    length = min(len(rows) // 2, 3000)
    starts = np.random.default_rng(0).integers(0, len(rows) - length, count) // together * together
    series, step = np.indices((count, length)).reshape(2, -1)
    return rows.iloc[starts[series] + step].assign(
        unique_id=series,
        ds=START + pd.to_timedelta(step + 1, "h"),
        cutoff=START + pd.to_timedelta(step // together * together - delay, "h"),
    )


def squared_error(table: pd.DataFrame, **options: str) -> float:
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(table, columns=list(table.columns.drop(KEYS)), **options)
        rounds = saol_es.export_table(ledger).to_pandas()
    return float(((rounds["decision"] - rounds["outcome"]) ** 2).mean())


def show_long_series(folder: Path) -> None:
    for name, timing in LONG_SERIES.items():
        rows = pd.read_csv(folder / name).drop(columns="time", errors="ignore").dropna(subset="y")
        for count in (8, 40):
            table = windows(rows, count, *timing)
            ratio = squared_error(table) / squared_error(table, stream="unique_id")
            show(f"{count} stretches of {name} / as streams", f"{ratio:.3f}")


def accuracy(data: Path | None) -> None:
    for seed, kind in enumerate((sales, epidemic, intermittent)):
        show_accuracy(f"generated {kind.__name__}", *cross_validated(kind, seed))
    if data:
        folder = data / "many-series"
        for name, known in json.loads((folder / "rivals.json").read_text()).items():
            scales = pd.read_parquet(folder / f"{name}.scale.parquet").set_index("unique_id")
            show_accuracy(name, pd.read_parquet(folder / f"{name}.parquet"), scales, known)
        show_long_series(data / "forecasts")


def hourly(series: int, cutoffs: int, first: int = 0, horizons: int = 7) -> pd.DataFrame:
    """Ten experts' forecasts of each series, made at each cutoff for the seven hours until the next."""
    cutoff, number, ahead = np.indices((cutoffs, series, horizons)).reshape(3, -1)
    issued = START + pd.to_timedelta((first + cutoff) * horizons, "h")
    names = pd.Categorical.from_codes(number, [f"sku {each}" for each in range(series)])
    table = generated(len(cutoff), seed=first).to_pandas()
    return table.assign(unique_id=names, cutoff=issued, ds=issued + pd.to_timedelta(ahead + 1, "h"))


def ingest(log: Path, table: pd.DataFrame | Path) -> None:
    with saol_es.open(log) as ledger:
        ledger.ingest(table)


def speed(series: int, rounds: int) -> None:
    """Each figure is a ratio of times, so lower is better. The single series has no key, and so no panel."""
    cutoffs = max(round(rounds / (7 * series)), 1)
    many, one = hourly(series, cutoffs), hourly(1, cutoffs * series).drop(columns="unique_id")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        logs = folder / "many.saol", folder / "one.saol"
        ours, unit = race(
            lambda: ingest(fresh(logs[0]), many), lambda: ingest(fresh(logs[1]), one), repeats=3
        )
        show(
            f"ingest of {len(many):,} rounds in {series:,} series / in one",
            f"{ours / unit:.2f}",
            f"target 2; {unit:.2f} s in one",
        )

        # Not every closing writes a snapshot, so several cutoffs in a row give the usual cost.
        copy = shutil.copy(logs[0], fresh(folder / "copy.saol"))
        taken = [seconds(partial(ingest, copy, hourly(series, 1, cutoffs + day))) for day in range(6)]
        show(
            "one more cutoff, on the reopened log / ingest in one",
            f"{np.mean(taken) / unit:.2f}",
            f"target 1; the mean of six, from {min(taken) / unit:.2f} to {max(taken) / unit:.2f}",
        )
        show(
            "backtest / ingest in one",
            f"{race(partial(saol_es.backtest, many), repeats=3)[0] / unit:.2f}",
            "target 5",
        )
        for read in (saol_es.verify, saol_es.audit, saol_es.export_table, saol_es.status):
            ours, theirs = race(*(partial(read, log) for log in logs), repeats=3)
            show(
                f"{read.__name__} / that of one series",
                f"{ours / theirs:.2f}",
                f"target 2; {theirs:.3f} s for one",
            )
        learn = peers.vowpal_wabbit(generated(len(many)), folder)
        many.to_parquet(source := folder / "many.parquet")
        ours, *theirs = race(
            lambda: ingest(fresh(logs[0]), source), learn, partial(peers.on_one_core, learn), repeats=3
        )
        show_ratio("ingest from Parquet / VW, at its faster", (len(many), ours), (len(many), min(theirs)))


def growth() -> None:
    """Five cutoffs are written to a file one at a time, and then ingested by one command."""
    with tempfile.TemporaryDirectory() as name:
        log, source = Path(name, "log.saol"), Path(name, "panel.parquet")
        for series in (30_000, 300_000):
            cutoffs = (pa.Table.from_pandas(hourly(series, 1, first)) for first in range(5))
            with pq.ParquetWriter(source, (first := next(cutoffs)).schema) as writer:
                for table in chain([first], cutoffs):
                    writer.write_table(table)
            taken, megabytes = command("ingest", fresh(log), source)
            show(
                f"saol ingest of {35 * series:,} rounds in {series:,} series",
                f"{taken:.1f} s",
                f"{megabytes:.0f} MB",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder that has many-series/")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--series", type=int, default=30_000)
    parser.add_argument("--rounds", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.speed:
        speed(arguments.series, arguments.rounds)
    elif arguments.growth:
        growth()
    else:
        accuracy(arguments.data)
