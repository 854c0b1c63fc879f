"""The table that compares the combined forecast with the simple alternatives and with each expert."""

from typing import Any

import numpy as np

from saol_es.backtesting.contest import OTHERS, Contest
from saol_es.backtesting.significance import tests_of
from saol_es.backtesting.view import ScoreTable
from saol_es.display import Table
from saol_es.model.errors import InputError
from saol_es.model.events import Ints
from saol_es.model.options import Option
from saol_es.model.problems.base import error_fields
from saol_es.model.sum_tables import Measures, SumTable, ratio
from saol_es.replay.audit.figures import errors_of
from saol_es.replay.ranges import PERIODS, require_series
from saol_es.replay.scoring import best_first
from saol_es.replay.scoring.groups import require_horizons
from saol_es.replay.scoring.significance import p_values

SPLITS = ("stream", "series", "horizon", *PERIODS)


def require_split(by: str | None) -> None:
    if by not in (None, *SPLITS):
        raise InputError(Option("by"), f" must be {' or '.join(SPLITS)}, not {by!r}.")


def scores_of(contest: Contest, by: str | None = None) -> Table:
    """A row for each forecaster in each group of rounds.

    In a panel, the tests and the order of the experts go by the scaled scores.
    """
    (names, groups), scales = contest.groups(by), contest.scales
    if by == "series":
        require_series(contest.settings)
    elif by == "horizon":
        require_horizons(names)
    # The rounds of a group are summed together, so that no part of the table is held many times over.
    scored = np.flatnonzero(~np.isnan(contest.values["loss"][0]))
    ordered = scored[np.argsort(groups[scored], kind="stable")]
    parts = (ordered[rows] for rows in contest.parts(len(ordered)))
    sums = SumTable.joining(SumTable.of(_measures(contest, part), groups[part]) for part in parts)
    sums = _ranked(sums, "scaled_" * bool(scales) + ("loss" if contest.audit.has_points else "wis"))
    tests = tests_of(contest, groups)[..., sums.places, sums.groups.astype(int)]
    counts = {"loss": sums["rounds"], "wis": sums["with_wis"]}
    key = {"period" if by in PERIODS else by: np.array(names, object)[sums.groups.astype(int)]} if by else {}
    columns: dict[str, Any] = key | {
        "name": sums.row_names,
        "rounds": sums["rounds"].astype(int),
        **{f"scaled_{field}": ratio(sums[f"scaled_{field}"], counts[field]) for field in scales},
        **errors_of(sums, sums["rounds"]),
        "mean_loss": sums.mean("loss"),
        "skill": 1 - ratio(sums["loss"], sums["average_loss"]),
        "mean_weight": np.where(sums.places < len(OTHERS), np.nan, sums.mean("weight")),
        "dm": tests[0, 0],
        "p_value": p_values(*tests[0]),
        "combined_rmse": np.sqrt(sums.mean("our_squared_error")),
        "combined_loss": sums.mean("our_loss"),
        **{f"combined_scaled_{field}": ratio(sums[f"our_scaled_{field}"], counts[field]) for field in scales},
    }
    if contest.settings.quantiles:
        columns |= {
            "wis": ratio(sums["wis"], counts["wis"]),
            "combined_wis": ratio(sums["our_wis"], counts["wis"]),
            "coverage": ratio(sums["covered"], sums["with_covered"]),
            "width": ratio(sums["width"], sums["with_covered"]),
            "wis_dm": tests[1, 0],
            "wis_p_value": p_values(*tests[1]),
        }
    return ScoreTable(columns, contest.audit)


def _measures(contest: Contest, rounds: Ints) -> Measures:
    fields = {name: values.take(rounds, axis=1) for name, values in contest.values.items()}
    # The first two forecasters are the combination and the plain average.
    fields |= error_fields(fields["error"]) | {
        "our_loss": fields["loss"][0],
        "our_squared_error": fields["error"][0] ** 2,
        "average_loss": fields["loss"][1],
    }
    fields |= {f"with_{name}": ~np.isnan(fields[name]) for name in ("wis", "covered") if name in fields}
    for field, weights in contest.scales.items():
        fields |= {f"{our}scaled_{field}": fields[our + field] * weights[rounds] for our in ("", "our_")}
    return Measures(contest.names, fields)


def _ranked(sums: SumTable, field: str) -> SumTable:
    """In each group the experts come last, in the order of an audit."""
    rows, is_expert = np.arange(len(sums)), sums.places >= len(OTHERS)
    sums.columns["row"] = rows.astype(np.float64)
    rows[is_expert] = best_first(sums.take(is_expert), sums.take(sums.places == 0), "rounds", field)["row"]
    return sums.take(rows)
