"""From a standing's sums to the figures that an audit gives."""

from datetime import timedelta, tzinfo
from math import sqrt
from typing import Any

from saol_es.display import Table
from saol_es.model import scores
from saol_es.model.problems import ProblemType
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import SumTable
from saol_es.replay.audit.findings import QuantileAudit
from saol_es.replay.audit.standing import Rival, Standing, times_of
from saol_es.replay.scoring import Tables, enough_rounds

# Of the figures that only some problems have, those that are in a row of streams, periods or horizons.
_IN_ROWS = ("expected_regret", "standard_error", "rmse", "mae", "bias", "skill", "error_rate")


def row_of(standing: Standing, settings: Settings) -> dict[str, Any]:
    """The figures in a table of streams, periods or horizons."""
    own = _of_problem(standing, settings.problem_type)
    row = _headline(standing) | {name: own[name] for name in _IN_ROWS if name in own}
    return row | _quantile_headline(standing.quantiles) if settings.quantiles else row


def _headline(standing: Standing) -> dict[str, Any]:
    totals, (name, best) = standing.totals.tolist(), standing.best()
    return {
        "rounds": standing.rounds,
        "pending": int(totals[scores.OPENED] - totals[scores.SETTLED]),
        "loss": totals[scores.LOSS],
        "best_expert": name,
        "best_loss": best and best.loss,
        "regret": best and best.regret,
        "greatest_regret": best and standing.furthest_ahead()[1].regret,
    }


def _of_problem(standing: Standing, problem: ProblemType) -> dict[str, Any]:
    """The figures that this problem has, and some others do not."""
    totals, rounds, best = standing.totals.tolist(), standing.rounds, standing.best()[1]
    average = _errors(rounds, *totals[scores.AVERAGE_SQUARED_ERROR : scores.AVERAGE_ERROR + 1])
    figures = {
        **_errors(rounds, *totals[scores.SQUARED_ERROR : scores.ERROR + 1]),
        "skill": _skill(totals[scores.LOSS], totals[scores.AVERAGE_LOSS]),
        "error_rate": _mean(totals[scores.LOSS], rounds),
        "expected_loss": best and totals[scores.EXPECTED_LOSS],
        "expected_regret": best and max(rival.expected_regret for rival in standing.contenders().values()),
        "average_loss": best and totals[scores.AVERAGE_LOSS],
        "average_rmse": average["rmse"],
        "average_mae": average["mae"],
        "standard_error": best and sqrt(best.variance),
        "shadow_standard_error": sqrt(standing.shadow_variance) if standing.has_shadow else None,
    }
    return {name: figures[name] for name in problem.figures}


def figures_of(standing: Standing, settings: Settings, zone: tzinfo) -> dict[str, Any]:
    """Every field of an Audit that these sums settle."""
    totals, rounds, best = standing.totals.tolist(), standing.rounds, standing.best()[1]
    backtested, foreign = int(totals[scores.BACKTESTED]), int(totals[scores.FOREIGN_ROUNDS])
    known_lag = _mean(totals[scores.KNOWN_LAG], totals[scores.KNOWN_OUTCOMES])
    own = _of_problem(standing, settings.problem_type)
    return {
        **_headline(standing),
        **own,
        **times_of(standing.extent, zone),
        "shared_rounds": best and int(best.rounds),
        "shared_loss": best and best.our_loss,
        "is_estimate": "standard_error" in own,
        "shadow_loss": totals[scores.OWN_LOSS] if standing.has_shadow and best else None,
        "live": rounds - backtested - foreign,
        "backtested": backtested,
        "foreign": foreign,
        "unscored": int(totals[scores.SETTLED]) - rounds,
        "corrections": int(totals[scores.CORRECTIONS]),
        "wild_outcomes": int(totals[scores.WILD]),
        # The sums also count pending rounds, such as an old table's gaps, which are in no figure.
        "committed_late": min(int(totals[scores.COMMITTED_LATE]), rounds - backtested - foreign),
        "mean_lag": _mean(totals[scores.LAG_ROUNDS], totals[scores.LATE_OUTCOMES]),
        "mean_known_lag": None if known_lag is None else timedelta(microseconds=known_lag),
        "problem": settings.problem,
        "loss_function": settings.loss,
        "comparator": standing.comparator,
        "experts": _experts(standing, settings.problem_type),
        "quantiles": _quantiles(standing, zone) if standing.quantiles else None,
    }


def _experts(standing: Standing, problem: ProblemType) -> Table:
    def row(name: str, rival: Rival) -> dict[str, Any]:
        figures = {
            "standard_error": sqrt(rival.variance),
            **_errors(rival.rounds, rival.squared_error, rival.absolute_error, rival.error),
            "skill": _skill(rival.loss, rival.average_loss),
        }
        cells = {"expert": name, "rounds": int(rival.rounds), "loss": rival.loss, "our_loss": rival.our_loss}
        return cells | {"regret": rival.regret} | {name: figures[name] for name in problem.rival_figures}

    rows = [tuple(row(*named).values()) for named in standing.ranked()]
    return Table.from_rows(list(row("", Rival(0, 0, 0, 0))), rows)


def _quantile_headline(tables: Tables) -> dict[str, float | None]:
    """The weighted interval score, the widest interval's coverage, and the greatest miscoverage."""
    if not tables.get("quantiles"):
        return dict.fromkeys(("wis", "coverage", "miscoverage"))
    intervals, levels = tables["intervals"], tables["levels"]
    coverage, ends = (
        intervals.mean("covered").tolist(),
        {at for one in intervals.row_names for at in (one.low, one.high)},
    )
    gaps = [one.nominal - held for one, held in zip(intervals.row_names, coverage, strict=True)]
    # A level that ends no interval can be off either way. Beside intervals, the median is left out.
    for place, level, below in zip(
        levels.places, levels.row_names, levels.mean("below").tolist(), strict=True
    ):
        if place not in ends and not (intervals and level == 0.5):
            gaps.append(abs(below - level))
    wis = tables["quantiles"].mean("wis").item()
    return {"wis": wis, "coverage": next(iter(coverage), None), "miscoverage": max(gaps)}


def _quantiles(standing: Standing, zone: tzinfo) -> QuantileAudit:
    tables, headline = standing.quantiles, _quantile_headline(standing.quantiles)
    overall, intervals, levels = tables["quantiles"], tables["intervals"], tables["levels"]
    experts, average = [], tables.get("average_quantiles")
    if theirs := tables.get("expert_quantiles"):
        means = theirs["rounds"].astype(int), theirs.mean("wis"), theirs.mean("our_wis")
        enough = enough_rounds(overall.total("rounds"), theirs["rounds"].max())
        experts = sorted(
            zip(theirs.row_names, *means, strict=True),
            key=lambda row: (row[1] < enough, row[1] * (row[2] - row[3])),
        )
    worst = [
        (
            interval.name,
            stream,
            one.first,
            one.last,
            *times_of(extent, zone).values(),
            one.rounds,
            one.coverage,
        )
        for interval in intervals.row_names
        if interval in standing.stretches
        for one, stream, extent in [standing.stretches[interval]]
    ]
    by_interval = {
        "interval": [one.name for one in intervals.row_names],
        "nominal": [one.nominal for one in intervals.row_names],
        "coverage": intervals.mean("covered"),
        "width": intervals.mean("width"),
    }
    by_level = {"level": levels.row_names, "pinball": levels.mean("pinball"), "below": levels.mean("below")}
    return QuantileAudit(
        pinball=headline["wis"] and headline["wis"] / 2,
        wis=headline["wis"],
        average_wis=average.mean("wis").item() if average else None,
        has_points=standing.has_points,
        miscoverage=headline["miscoverage"],
        intervals=_with_rounds(by_interval, intervals, standing.rounds),
        levels=_with_rounds(by_level, levels, standing.rounds),
        experts=Table.from_rows(("expert", "rounds", "wis", "our_wis"), experts),
        crossed=int(overall.total("crossed")),
        worst=Table.from_rows(
            ("interval", "stream", "first", "last", "earliest", "latest", "rounds", "coverage"), worst
        ),
    )


def _with_rounds(columns: dict[str, Any], sums: SumTable, scored: int) -> Table:
    """Where the levels changed on the way, each row says how many rounds issued it."""
    return Table(
        columns | ({"rounds": sums["rounds"].astype(int)} if (sums["rounds"] < scored).any() else {})
    )


def _errors(rounds: float, squared: float, absolute: float, signed: float) -> dict[str, float | None]:
    rmse = sqrt(squared / rounds) if rounds else None
    return {"rmse": rmse, "mae": _mean(absolute, rounds), "bias": _mean(signed, rounds)}


def _skill(loss: float, average_loss: float) -> float | None:
    return 1 - loss / average_loss if average_loss > 0 else None


def _mean(total: float, count: float) -> float | None:
    return total / count if count else None
