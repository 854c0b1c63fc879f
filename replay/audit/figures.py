"""From the scorer's sums to the figures that an audit gives, with a value for each group of rounds."""

from typing import Any

import numpy as np

from saol_es.display import Table
from saol_es.model.problems import ProblemType
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import SumTable, Tables, ratio
from saol_es.replay.audit.quantiles import quantile_headline
from saol_es.replay.scoring import best_first

# Of the figures that only some problems have, those in a row of streams, series, periods or horizons.
_IN_ROWS = ("expected_regret", "standard_error", "rmse", "mae", "bias", "skill", "error_rate")


def row_figures(tables: Tables, settings: Settings) -> dict[str, Any]:
    """The columns of a table of streams, series, periods or horizons."""
    own = [name for name in _IN_ROWS if name in settings.problem_type.figures]
    quantiles = quantile_headline(tables, tables["totals"].groups) if settings.quantiles else {}
    return figures_of(tables, own) | quantiles


def figures_of(tables: Tables, own: list[str] | tuple[str, ...]) -> dict[str, Any]:
    """Those that every problem has, and a problem's `own`. One that does not apply to a group is NaN."""
    totals, rivals = tables["totals"], best_first(tables["experts"], tables["totals"])
    keys, rounds, regrets = totals.groups, totals["scored"], rivals["our_loss"] - rivals["loss"]
    expected = np.where(rivals["brief"], -np.inf, rivals["our_expected_loss"] - rivals["loss"])
    is_scored = np.where(rounds, 1.0, np.nan)
    figures = {
        **errors_of(totals, rounds),
        **errors_of(totals, rounds, "average_"),
        "skill": 1 - ratio(totals["loss"], totals["average_loss"]),
        "error_rate": ratio(totals["loss"], rounds),
        "expected_loss": totals["expected_loss"] * is_scored,
        "expected_regret": rivals.greatest(expected, keys),
        "average_loss": totals["average_loss"] * is_scored,
        "standard_error": rivals.firsts(np.sqrt(rivals["variance"]), keys),
    }
    return {
        "rounds": rounds.astype(int),
        "pending": (totals["opened"] - totals["settled"]).astype(int),
        "loss": totals["loss"],
        "best_expert": rivals.firsts(np.array(rivals.row_names, object), keys),
        "best_loss": rivals.firsts(rivals["loss"], keys),
        "regret": rivals.firsts(regrets, keys),
        "greatest_regret": rivals.greatest(regrets, keys),
    } | {name: figures[name] for name in own}


def errors_of(sums: SumTable, rounds: Any, prefix: str = "") -> dict[str, Any]:
    return {
        f"{prefix}rmse": np.sqrt(ratio(sums[f"{prefix}squared_error"], rounds)),
        f"{prefix}mae": ratio(sums[f"{prefix}absolute_error"], rounds),
        f"{prefix}bias": ratio(sums[f"{prefix}error"], rounds),
    }


def rivals_table(tables: Tables, problem: ProblemType) -> Table:
    """A row for each rival of the one group, best first."""
    rivals = best_first(tables["experts"], tables["totals"])
    figures = errors_of(rivals, rivals["rounds"]) | {
        "standard_error": np.sqrt(rivals["variance"]),
        "skill": 1 - ratio(rivals["loss"], rivals["average_loss"]),
    }
    columns: dict[str, Any] = {
        "expert": rivals.row_names,
        "rounds": rivals["rounds"].astype(int),
        "loss": rivals["loss"],
        "our_loss": rivals["our_loss"],
        "regret": rivals["our_loss"] - rivals["loss"],
    }
    # Of a fitted rival, only the loss is summed.
    return Table(
        columns
        | {
            name: cells
            for name, cells in figures.items()
            if name in problem.figures and not problem.has_features
        }
    )


def furthest_ahead(rivals: SumTable) -> SumTable:
    """The row of the rival that gives the greatest regret, however brief it was."""
    return rivals.take(np.lexsort((rivals["loss"], rivals["loss"] - rivals["our_loss"]))[:1])


def has_points(tables: Tables) -> bool:
    """False where the experts gave nothing but quantiles."""
    return not tables.get("quantiles") or tables["quantiles"].total("has_points") > 0
