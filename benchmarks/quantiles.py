"""Quantiles: their speed beside the point rule and SAOCP, a hub's backtest, and their accuracy.

    python benchmarks/quantiles.py [--small]    speed, on generated data
    python benchmarks/quantiles.py --data DATA  the accuracy figures of docs/quantiles.md

SAOCP comes from `pip install --no-deps online_conformal tqdm`.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from measuring import generated, race, seconds, show, show_ratio

import saol_es
from saol_es.model.events import KIND, OUTCOME, WHOLE_ROUND
from saol_es.model.quantile_scores import level_name, pinball, score_quantiles

NINE_LEVELS = tuple(tenths / 10 for tenths in range(1, 10))
HUB_LEVELS = (0.01, 0.025, *(twentieths / 20 for twentieths in range(1, 20)), 0.975, 0.99)
NINETY = (0.05, 0.95)
# These were not scored until the rule was first fixed.
SET_ASIDE = ("epf_np", "temp_germany_ecmwf", "sari_germany", "var_stoxx_garch")


def logits(levels: tuple[float, ...]) -> np.ndarray:
    return np.log(np.array(levels) / (1 - np.array(levels)))


def reducer(table: pa.Table, **options: object) -> Callable[[], None]:
    """The kernel alone, from its first round, on records in memory."""
    settings, values = saol_es.Settings(**options), np.column_stack(table.columns)
    layout, experts = settings.layout, values.shape[1] - 1
    records = np.full((len(table), layout.width(experts)), np.nan)
    records[:, KIND], records[:, OUTCOME], layout.context(records)[:] = (
        WHOLE_ROUND,
        values[:, 0],
        values[:, 1:],
    )
    if settings.expert_quantiles:
        layout.expert_quantiles(records)[:] = values[:, 1:, None] + logits(settings.quantiles)

    def run() -> None:
        state = saol_es.init(settings)
        state.widen(experts)
        state.apply(records)

    return run


def saocp(table: pa.Table) -> Callable[[], None]:
    """One interval around the plain average. It takes all outcomes in one call, which is its quickest way."""
    # Merlion, which needs an old numpy, only supplies the forecasters that SAOCP can wrap.
    for module in ("", ".models.forecast.base", ".models.forecast.sklearn_base", ".models.ensemble.forecast"):
        sys.modules[f"merlion{module}"] = MagicMock()
    for module in (".models.utils.rolling_window_dataset", ".transform.base", ".utils"):
        sys.modules[f"merlion{module}"] = MagicMock()
    from online_conformal.saocp import SAOCP

    values = np.column_stack(table.columns)
    outcomes, averages = pd.Series(values[:, 0]), pd.Series(values[:, 1:].mean(axis=1))
    return lambda: SAOCP(None, None, max_scale=10.0, coverage=0.9).update(outcomes, averages, 1)


def write_hub(folder: Path, teams: int, places: int, weeks: int) -> int:
    """A hubverse folder, with a file for each team and week, and its target data. Return its rows."""
    random, first = np.random.default_rng(0), np.datetime64("2022-01-01")
    truth = 100 * np.exp(np.cumsum(random.normal(0, 0.1, (weeks + 5, places)), axis=0))
    names = pa.array([f"place {number}" for number in range(places)])
    week, place, horizon, level = np.indices((weeks, places, 4, len(HUB_LEVELS))).reshape(4, -1)
    ahead = week + horizon + 1
    for team in range(teams):
        misses = np.repeat(random.normal(0, random.uniform(0.05, 0.3), weeks * places * 4), len(HUB_LEVELS))
        columns = {
            "reference_date": first + 7 * week,
            "target": pa.repeat("cases", len(week)),
            "horizon": horizon + 1,
            "target_end_date": first + 7 * ahead,
            "location": names.take(place),
            "output_type": pa.repeat("quantile", len(week)),
            "output_type_id": np.array(HUB_LEVELS)[level],
            "value": (truth[ahead, place] * np.exp(misses + 0.1 * logits(HUB_LEVELS)[level])).round(2),
        }
        (path := folder / "model-output" / f"team{team}-model").mkdir(parents=True)
        for number, rows in enumerate(pa.table(columns).to_batches(len(week) // weeks)):
            pyarrow.csv.write_csv(rows, path / f"{first + 7 * number}-{path.name}.csv")
    when, where = np.indices(truth.shape).reshape(2, -1)
    observed = {
        "target_end_date": first + 7 * when,
        "location": names.take(where),
        "observation": truth.ravel(),
    }
    pyarrow.csv.write_csv(pa.table(observed), folder / "time-series.csv")
    return teams * len(week)


def speed(rounds: int, teams: int, places: int) -> None:
    table, few = generated(rounds), max(rounds // 200, 100)
    point, ours, from_experts, theirs = race(
        reducer(table),
        reducer(table, quantiles=NINE_LEVELS),
        reducer(table, quantiles=NINE_LEVELS, expert_quantiles=True),
        saocp(table.slice(0, few)),
    )
    for source, taken in (("points", ours), ("experts' quantiles", from_experts)):
        show_ratio(f"9 levels from 10 {source} / the point rule", (rounds, taken), (rounds, point))
        show_ratio("    / SAOCP's one interval", (rounds, taken), (few, theirs))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = write_hub(folder, teams, places, weeks=156)
        taken = seconds(lambda: saol_es.backtest([folder / "model-output", folder / "time-series.csv"]))
    what = f"backtest of a hub: 23 levels, {teams} teams, {4 * places} series"
    show(what, f"{taken:.1f} s", f"{rows:,} rows over three years")


def streams(data: Path, panel: dict) -> Iterator[tuple[str, pd.DataFrame, dict]]:
    """Each stream's name, its rows that have an outcome, and the timing with which they really came."""
    table = pd.read_csv(data / panel["file"], converters={"stream": str}).dropna(subset="y")
    for name, rows in table.groupby(table.pop("stream") if "stream" in table else [""] * len(table)):
        delays = panel["delay"] if isinstance(panel["delay"], dict) else {name: panel["delay"]}
        yield name, rows, {"together": panel["together"], "delay": delays[name]}


def issue(rows: pd.DataFrame, levels: tuple[float, ...], timing: dict, **roles: object) -> np.ndarray:
    with saol_es.open(":memory:", quantiles=levels, **timing) as ledger:
        ledger.ingest(rows, **roles)
        issued = saol_es.export_table(ledger)
    return np.column_stack([issued[level_name(level)] for level in levels])


def from_points(data: Path, panel: dict) -> tuple[float, str]:
    losses, covered, start = [], [], panel["warm_up"]
    for _, rows, timing in streams(data, panel):
        experts = list(rows.dropna(axis=1, how="all").columns.drop(["y", "time"], errors="ignore"))
        rows = rows.dropna(subset=experts, how="all")[["y", *experts]]
        quantiles = issue(rows, NINETY, timing, columns=experts)
        scores = score_quantiles(NINETY, quantiles[start:], rows["y"].to_numpy()[start:])
        # The interval score of a 90% interval is 20 times the weighted interval score of its two levels.
        losses.append(20 * scores["quantiles"].values["wis"].mean())
        covered.extend(scores["intervals"].values["covered"][0])
    return geometric_mean(losses), f"coverage {np.mean(covered):.1%}"


def from_quantiles(data: Path, panel: dict) -> tuple[float, str]:
    losses, to_official = [], []
    official = pd.read_csv(data / panel["official"]) if "official" in panel else None
    for name, rows, timing in streams(data, panel):
        levels, outcomes = tuple(sorted(set(rows["quantile"]))), rows.groupby("time")["y"].first()
        rows = rows.sort_values("time", kind="stable").rename(columns={"time": "id"})
        quantiles = issue(rows, levels, timing, model="model", level="quantile", value="value")
        ours = pinball(levels, quantiles, outcomes.to_numpy()).mean(axis=1)
        losses.append(ours.mean())
        if official is not None and len(given := official[official["stream"] == name]):
            given = given[given["model"] == given["model"].iloc[0]].pivot_table("value", "time", "quantile")
            given = given.reindex(index=outcomes.index, columns=levels).to_numpy()
            theirs = pinball(levels, given, outcomes.to_numpy()).mean(axis=1)
            if (shared := ~np.isnan(theirs)).sum() > 5:
                to_official.append(ours[shared].sum() / theirs[shared].sum())
    detail = f"{geometric_mean(to_official):.3f} of the official ensemble" if to_official else ""
    return geometric_mean(losses), detail


def accuracy(data: Path) -> None:
    panels = json.loads((data / "panels.json").read_text())
    for kind, measure in (("interval", from_points), ("quantile", from_quantiles)):
        ratios = []
        for name, panel in panels.items():
            if kind in panel:
                loss, detail = measure(data, panel)
                ratios.append(loss / min(panel[kind].values()))
                label = f"{name}{' (set aside)' * (name in SET_ASIDE)} / its best rival"
                show(label, f"{ratios[-1]:.3f}", detail)
        show(f"geometric mean of the {kind} panels", f"{geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder of panels, with panels.json")
    parser.add_argument("--small", action="store_true", help="a quick run, whose figures mean little")
    arguments = parser.parse_args()
    if arguments.data:
        accuracy(arguments.data)
    elif arguments.small:
        speed(rounds=20_000, teams=5, places=5)
    else:
        speed(rounds=200_000, teams=50, places=50)
