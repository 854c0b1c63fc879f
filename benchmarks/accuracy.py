"""Print every accuracy figure of the default forecast rule, with the cases that it loses.

Usage: python benchmarks/accuracy.py DATA

docs/default-rule.md explains the figures. No data is in this repository: DATA must hold these files.
Those in forecasts/ have an outcome y, an optional time and stream, and a column for each expert.

  forecasts/epex_de_2019_2023.csv.gz
      Uniejewski, for Lipiecki, Uniejewski and Weron (2024); from lipiecki/PostForecasts.jl
  forecasts/epf_de.csv, epf_np.csv
      Lago, Marcjasz, De Schutter and Weron (2021); from jeslago/epftoolbox
  forecasts/football_home_win.csv.gz, as-saved/football_2002-2003_Premier.csv
      football-data.co.uk; from jokecamp/FootballData
  forecasts/innsbruck_temp.csv
      NOAA reforecasts, packaged by Jakob Messner; from cran/ensemblepp
  forecasts/opera_covid_load.csv, opera_weekly_load.csv
      the opera authors; the first from RTE and Météo-France data; from Dralliag/opera, opera-python
  forecasts/river_leaf.csv
      Vrugt and Robinson (2007); from jaspervrugt/MODELAVG
  forecasts/solar_flares.csv; spf_gdp_decline.csv
      Leka and Park (2019); Philadelphia Fed; from TimoDimi/replication_triptych
  forecasts/spf_unemployment.csv
      Philadelphia Fed; from jmontgomery/EBMAforecast
  forecasts/temp_germany_ecmwf.csv.gz
      ECMWF, packaged by Gross and Möller; from JuGross/ensAR
  forecasts/tennis_atp.csv
      tennis-data.co.uk; from edouardthom/ATPBetting
  forecasts/uk_electricity_supply.csv
      Weiss, Raviv and Roetzer; from cran/ForecastComb
  as-saved/entsoe_load_2024.csv
      ENTSO-E; from AAV77/Sustainability_Analytics
  as-saved/True_unemp.csv
      Philadelphia Fed: the survey and four benchmark forecasts, by horizon
  features/elec2.csv
      Harries (1999); from scikit-multiflow/streaming-datasets
  features/sru.csv
      not named at the source; from li-lf/PyNOL
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import NormalDist, fmean, geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from saol_es.model.events import ABSENT, DECISION, KIND, OUTCOME, PLAIN, WHOLE_ROUND, Floats
from saol_es.model.losses import scalar_loss
from saol_es.model.settings import Settings
from saol_es.reducer import init

MLPOL = {"meta": "none", "learner": "mlpol"}
RIVALS = ("average", "mlpol", "boa", "ridge")
MARKETS = ("epf_de", "epf_np")
# Each panel's file in DATA/forecasts, and its real timing: one for all its streams, or a delay for each.
DAY_AHEAD = {"together": 24}
PANELS: dict[str, dict[str, int]] = {
    "epex_de_2019_2023.csv.gz": DAY_AHEAD,
    "epf_de.csv": DAY_AHEAD,
    "epf_np.csv": DAY_AHEAD,
    "football_home_win.csv.gz": {"D1": 8, "E0": 19, "E1": 23, "I1": 9, "SP1": 9},
    "innsbruck_temp.csv": {"delay": 1},
    "opera_covid_load.csv": {},
    "opera_weekly_load.csv": {},
    "river_leaf.csv": {},
    "solar_flares.csv": {},
    "spf_gdp_decline.csv": {f"h{horizon}": horizon for horizon in range(5)},
    "spf_unemployment.csv": {},
    "temp_germany_ecmwf.csv.gz": {"Magdeburg_h24": 0, "Magdeburg_h48": 1, "Sylt_h24": 0},
    "tennis_atp.csv": {"delay": 30},
    "uk_electricity_supply.csv": {},
}
LOSSES: dict[str, dict[str, Any]] = {
    "absolute": {"loss": "absolute"},
    **{f"pinball {share}": {"loss": "pinball", "quantile": share} for share in (0.1, 0.9, 0.99)},
    "percentage": {"loss": "percentage"},
    "log": {"loss": "log"},
}
RECOVERY = 1_000


class Stream(NamedTuple):
    forecasts: Floats
    outcomes: Floats
    # The settings that make each outcome as late as it really was.
    timing: dict[str, int]


Case = Sequence[Stream]


def decisions(stream: Stream, **options: Any) -> Floats:
    records = np.full((len(stream.outcomes), PLAIN.width(stream.forecasts.shape[1])), ABSENT)
    records[:, KIND], records[:, OUTCOME] = WHOLE_ROUND, stream.outcomes
    PLAIN.context(records)[:] = stream.forecasts
    state = init(Settings(**stream.timing, **options))
    state.widen(stream.forecasts.shape[1])
    state.apply(records)
    return records[:, DECISION]


def mean_loss(case: Case, **options: Any) -> float:
    loss = scalar_loss(Settings(**options))
    return geometric_mean(float(loss(decisions(one, **options), one.outcomes).mean()) for one in case)


def to_mlpol(case: Case, **options: Any) -> float:
    return mean_loss(case, **options) / mean_loss(case, **options, **MLPOL)


def show(title: str, headings: Sequence[str], rows: Iterable[tuple[str, Sequence[float | None]]]) -> None:
    print(f"\n{title}\n{'':32}" + "".join(f"{heading:>14}" for heading in headings))
    for name, ratios in rows:
        cells = ("-" if ratio is None else f"{ratio:.3f}" for ratio in ratios)
        print(f"{name:32}" + "".join(f"{cell:>14}" for cell in cells))


def summarised(rows: dict[str, Sequence[float | None]]) -> list[tuple[str, Sequence[float | None]]]:
    columns = [[ratio for ratio in column if ratio] for column in zip(*rows.values(), strict=True)]
    means, worst = [geometric_mean(column) for column in columns], [max(column) for column in columns]
    return [*rows.items(), ("geometric mean", means), ("worst", worst)]


def from_table(table: pd.DataFrame, timing: dict[str, int], outcome: str = "y") -> Stream:
    forecasts = table.drop(columns=[outcome, "time", "stream"], errors="ignore").dropna(axis=1, how="all")
    is_scored = forecasts.notna().any(axis=1) & table[outcome].notna()
    return Stream(forecasts[is_scored].to_numpy(float), table[outcome][is_scored].to_numpy(float), timing)


def read_panel(path: Path, timing: dict[str, int]) -> Case:
    table = pd.read_csv(path)
    if "stream" not in table:
        return [from_table(table, timing)]
    return [from_table(rows, {"delay": timing.get(str(name), 0)}) for name, rows in table.groupby("stream")]


def with_naive_experts(series: pd.Series, period: int, horizon: int = 1, **timing: int) -> Stream:
    """Forecast a series by its last value, by earlier cycles and by two exponential averages."""
    cycle = -(-horizon // period) * period
    experts = {
        "last": series.shift(horizon),
        "cycle": series.shift(cycle),
        "earlier cycle": series.shift(cycle + period),
        "quick": series.ewm(alpha=0.3).mean().shift(horizon),
        "slow": series.ewm(alpha=0.03).mean().shift(horizon),
    }
    return from_table(pd.DataFrame({"y": series, **experts}).dropna(), timing)


def unseen_cases(data: Path) -> Iterator[tuple[str, Stream]]:
    """Series that no constant was fitted to. docs/default-rule.md says how they bore on the design."""
    market = pd.read_csv(data / "features" / "elec2.csv")
    late = market[40_032:]
    for column in ("nswdemand", "vicdemand", "vicprice", "transfer"):
        yield column, with_naive_experts(late[column], 48)
        yield f"{column}, a day ahead", with_naive_experts(late[column], 48, 48, together=48)
    sulphur = pd.read_csv(data / "features" / "sru.csv")[5_100:]
    yield "sulphur", with_naive_experts(sulphur["y"], 2)
    yield "air flow, 10 ahead", with_naive_experts(sulphur["u3"], 2, 10, delay=9)
    load = (
        pd.read_csv(data / "as-saved" / "entsoe_load_2024.csv")
        .iloc[:, 1:3]
        .set_axis(["forecast", "y"], axis=1)
    )
    yield "Swiss load, a day ahead", from_table(load, {"together": 24, "delay": 24})
    surveys = pd.read_csv(data / "as-saved" / "True_unemp.csv")
    for step in (3, 5):
        table = surveys.filter(regex=f"(_Step|Realiz){step}$").dropna()
        yield f"unemployment, {step} ahead", from_table(table, {"delay": step - 1}, f"Realiz{step}")
    matches = pd.read_csv(data / "as-saved" / "football_2002-2003_Premier.csv", usecols=range(44))
    for result, name in (("D", "draws"), ("A", "away wins")):
        chances = {
            book: 1 / matches[book + result] / sum(1 / matches[book + side] for side in "HDA")
            for book in ("B365", "GB", "IW", "LB", "SO", "SB", "WH")
        }
        table = pd.DataFrame({"y": matches["FTR"] == result, **chances})[matches["FTR"].notna()]
        yield f"football {name}", from_table(table, {"delay": 19})


def steady_stream(kind: str, rounds: int, seed: int) -> Stream:
    """Generated: each expert is the truth plus its own fixed bias and noise, and nothing drifts."""
    random = np.random.default_rng([seed, rounds])
    experts = (3, 10, 30)[seed % 3]
    noises = {
        "equal experts": np.ones(experts),
        "graded experts": np.linspace(0.3, 2.0, experts),
        "one good expert": np.r_[0.1, np.full(experts - 1, 2.0)],
        "nearly alike experts": np.full(experts, 0.1),
        "biased experts": np.full(experts, 0.5),
    }[kind]
    biases = random.normal(size=experts) * (kind == "biased experts")
    truth = 10 + 3 * random.normal(size=rounds)
    forecasts = truth[:, None] + biases + noises * random.normal(size=(rounds, experts))
    return Stream(forecasts, truth + random.normal(size=rounds), {})


def shocked(stream: Stream, at: int) -> Iterator[tuple[str, Stream, float]]:
    """The stream with one shock at a round, and its units from there on."""
    outcomes, forecasts = stream.outcomes.copy(), stream.forecasts.copy()
    outcomes[at] = forecasts[at, 0] = 1e9
    yield "an outcome of 1e9", stream._replace(outcomes=outcomes), 1.0
    yield "a forecast of 1e9", stream._replace(forecasts=forecasts), 1.0
    for unit in (1e-6, 1e-3, 0.1, 10.0, 1e3, 1e9):
        units = np.where(np.arange(len(outcomes)) < at, 1.0, unit)
        yield (
            f"units times {unit:g}",
            Stream(stream.forecasts * units[:, None], stream.outcomes * units, stream.timing),
            unit,
        )


def recoveries(stream: Stream) -> dict[str, list[float]]:
    """For each shock at each of several rounds, the later squared error over the clean run's."""
    ratios: dict[str, list[float]] = {}
    clean = decisions(stream) - stream.outcomes
    for at in range(1_000, len(clean) - 2 * RECOVERY, 2_000):
        later = slice(at + RECOVERY, at + 2 * RECOVERY)
        for name, changed, unit in shocked(stream, at):
            errors = (decisions(changed) - changed.outcomes)[later] / unit
            ratios.setdefault(name, []).append(float(errors @ errors / (clean[later] @ clean[later])))
    return ratios


def report_against_rivals(title: str, cases: dict[str, Case]) -> None:
    rows: dict[str, Sequence[float | None]] = {}
    for name, case in cases.items():
        ours, rivals = mean_loss(case), [mean_loss(case, meta="none", learner=rival) for rival in RIVALS]
        rows[name] = [ours / min(rivals), ours / rivals[0], mean_loss(case, offset=False) / min(rivals)]
    headings = ("/ best", "/ average", "no offset/best")
    show(f"{title}: mean squared error under real timing", headings, summarised(rows))


def report_other_losses(cases: dict[str, Case]) -> None:
    def applies(loss: str, case: Case) -> bool:
        outcomes = np.concatenate([one.outcomes for one in case])
        if loss == "log":
            return bool(outcomes.min() >= 0 and outcomes.max() <= 1)
        return loss != "percentage" or bool(outcomes.all())

    rows: dict[str, Sequence[float | None]] = {
        name: [to_mlpol(case, **options) if applies(loss, case) else None for loss, options in LOSSES.items()]
        for name, case in cases.items()
    }
    show("Other losses, over MLpol's under the same loss", list(LOSSES), summarised(rows))


def report_no_drift() -> None:
    lengths = (200, 1_000, 5_000)

    def row(kind: str, shift: float = 0.0, **options: float) -> list[float]:
        streams = ([steady_stream(kind, rounds, seed) for seed in range(60)] for rounds in lengths)
        return [
            fmean(to_mlpol([Stream(one.forecasts + shift, one.outcomes, {})], **options) for one in seeded)
            for seeded in streams
        ]

    kinds = ("equal experts", "graded experts", "one good expert", "nearly alike experts", "biased experts")
    rows = summarised({kind: row(kind) for kind in kinds})
    rows.append(("right quantiles, pinball 0.9", row(kinds[3], NormalDist().inv_cdf(0.9), quantile=0.9)))
    headings = [f"{rounds} rounds" for rounds in lengths]
    show("Generated, no drift: loss over MLpol's, mean of 60 seeds", headings, rows)


def report_recovery(cases: dict[str, Case]) -> None:
    streams = {name[-2:]: cases[name][0] for name in MARKETS}
    streams["generated"] = steady_stream("biased experts", 17_472, 1)
    ratios = [recoveries(stream) for stream in streams.values()]
    rows = [
        (shock, [summary(one[shock]) for one in ratios for summary in (fmean, max)]) for shock in ratios[0]
    ]
    headings = [heading for name in streams for heading in (name, "worst")]
    show("1,000 to 2,000 rounds after a shock, over the clean run: mean of 8 moments", headings, rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    cases = {
        name.split(".")[0]: read_panel(data / "forecasts" / name, timing) for name, timing in PANELS.items()
    }
    report_against_rivals("Held-out series", {name: [one] for name, one in unseen_cases(data)})
    report_against_rivals("Panels used in design", cases)
    report_other_losses(cases)
    report_no_drift()
    report_recovery(cases)


if __name__ == "__main__":
    main()
