"""The table that compares the combined forecast with the simple alternatives and with each expert."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from saol_es.backtesting.contest import COMBINED, OTHERS, Contest
from saol_es.backtesting.significance import diebold_mariano
from saol_es.history import History
from saol_es.model.errors import InputError
from saol_es.model.events import DECISION, DUE, ISSUED, OUTCOME, ROUND, TIME, Floats, Ints
from saol_es.model.losses import scalar_loss
from saol_es.model.options import Option
from saol_es.model.problems import PROBLEMS
from saol_es.model.problems.base import error_fields
from saol_es.model.scores import beside, loss_measures
from saol_es.model.sum_tables import Measures, SumTable, ratio
from saol_es.replay.audit import Audit
from saol_es.replay.audit.figures import errors_of
from saol_es.replay.ranges import PERIODS, require_series
from saol_es.replay.scoring import best_first
from saol_es.replay.scoring.groups import require_horizons
from saol_es.replay.scoring.rivals import LAST_OUTCOME, newest_known_outcomes
from saol_es.replay.scoring.significance import p_values, steps_of

SPLITS = ("stream", "series", "horizon", *PERIODS)
# Scoring makes several passes over some rounds, so they should fit in a processor's cache.
_CELLS_AT_ONCE = 1 << 16


def require_split(by: str | None) -> None:
    if by not in (None, *SPLITS):
        raise InputError(Option("by"), f" must be {' or '.join(SPLITS)}, not {by!r}.")


def scores_of(contest: Contest, audit: Audit, by: str | None = None) -> dict[str, Any]:
    """The columns of a table with a row for each forecaster in each group of rounds.

    In a panel, the tests and the order of the experts go by the scaled scores.
    """
    (names, groups), scales = contest.groups(by), contest.scale_weights if audit.panel else {}
    if by == "series":
        require_series(contest.settings)
    elif by == "horizon":
        require_horizons(names)
    # The rounds of a group are summed together, so that no part of the table is held many times over.
    scored, size = np.flatnonzero(~np.isnan(contest.losses[0])), _CELLS_AT_ONCE // len(contest.names) + 1
    parts = np.split(scored[np.argsort(groups[scored], kind="stable")], range(size, len(scored), size))
    sums = SumTable.joining(SumTable.of(_measures(contest, part, scales), groups[part]) for part in parts)
    sums = _ranked(sums, "scaled_" * bool(scales) + ("loss" if audit.has_points else "wis"))
    tested = partial(_tested, contest, groups, sums)
    counts = {"loss": sums["rounds"], "wis": sums["with_quantiles"]}
    dm, p_value = tested(contest.losses, contest.losses[:1], scales.get("loss"))
    columns: dict[str, Any] = {
        **(
            {"period" if by in PERIODS else by: np.array(names, object)[sums.groups.astype(int)]}
            if by
            else {}
        ),
        "name": sums.row_names,
        "rounds": sums["rounds"].astype(int),
        **{f"scaled_{field}": ratio(sums[f"scaled_{field}"], counts[field]) for field in scales},
        **errors_of(sums, sums["rounds"]),
        "mean_loss": sums.mean("loss"),
        "skill": 1 - ratio(sums["loss"], sums["average_loss"]),
        "mean_weight": np.where(sums.places < len(OTHERS), np.nan, sums.mean("weight")),
        "dm": dm,
        "p_value": p_value,
        "combined_rmse": np.sqrt(sums.mean("our_squared_error")),
        "combined_loss": sums.mean("our_loss"),
        **{f"combined_scaled_{field}": ratio(sums[f"our_scaled_{field}"], counts[field]) for field in scales},
    }
    if quantiles := contest.quantile_scores:
        dm, p_value = tested(quantiles["wis"], quantiles["our_wis"], scales.get("wis"))
        columns |= {
            "wis": ratio(sums["wis"], counts["wis"]),
            "combined_wis": ratio(sums["our_wis"], counts["wis"]),
            "coverage": ratio(sums["covered"], sums["with_interval"]),
            "width": ratio(sums["width"], sums["with_interval"]),
            "wis_dm": dm,
            "wis_p_value": p_value,
        }
    return columns


def _measures(contest: Contest, rounds: Ints, scales: Mapping[str, Floats]) -> Measures:
    losses = contest.losses.take(rounds, axis=1)
    errors = error_fields(contest.forecasts.take(rounds, axis=1) - contest.records[rounds, OUTCOME])
    # The first two forecasters are the combination and the plain average.
    fields = {"loss": losses, "our_loss": losses[0], "average_loss": losses[1], **errors}
    fields |= {
        "our_squared_error": errors["squared_error"][0],
        "weight": contest.weights.take(rounds, axis=1),
    }
    if contest.quantile_scores:
        fields |= {name: values.take(rounds, axis=1) for name, values in contest.quantile_scores.items()}
        fields |= {"with_quantiles": ~np.isnan(fields["wis"]), "with_interval": ~np.isnan(fields["covered"])}
    for field, weights in scales.items():
        fields |= {f"{our}scaled_{field}": fields[our + field] * weights[rounds] for our in ("", "our_")}
    return Measures(contest.names, fields)


def _ranked(sums: SumTable, field: str) -> SumTable:
    """In each group the experts come last, in the order of an audit."""
    rows, is_expert = np.arange(len(sums)), sums.places >= len(OTHERS)
    sums.columns["row"] = rows.astype(np.float64)
    rows[is_expert] = best_first(sums.take(is_expert), sums.take(sums.places == 0), "rounds", field)["row"]
    return sums.take(rows)


def _tested(
    contest: Contest, groups: Ints, sums: SumTable, theirs: Floats, ours: Floats, weights: Floats | None
) -> tuple[Floats, Floats]:
    """The statistic and the p-value for each row of the sums."""
    steps, waits = steps_of(contest.settings, contest.series, *contest.records.T[[TIME, ISSUED, DUE]])
    horizons, count = np.ones(groups.max() + 1, np.int64), steps.max() + 1
    np.maximum.at(horizons, groups, waits * ~np.isnan(contest.losses[0]))
    keys, cells = (
        np.unique(groups * count + steps, return_inverse=True) if groups.any() else (np.arange(count), steps)
    )
    cuts = keys.searchsorted(count * np.arange(len(horizons) + 1))
    weights = np.ones(len(steps)) if weights is None else weights
    found = diebold_mariano(theirs, ours, weights, cells, cuts, horizons)
    statistics, sizes = found[:, sums.places, sums.groups.astype(int)]
    return statistics, p_values(statistics, sizes)


def scores_in(audit: Audit, repeating: SumTable) -> dict[str, Any]:
    """The columns where there are no forecasts to compare: of the audit's rivals, and of any last outcome."""
    rows = [(COMBINED, audit.rounds, audit.loss, audit.loss), *(row[:4] for row in audit.experts.rows)]
    rows += [
        (name, *map(repeating.total, ("rounds", "loss", "our_loss"))) for name in repeating.row_names if name
    ]
    names, rounds, *sums = zip(*rows, strict=True)
    means, ours = np.array(sums) / rounds
    # Of a rival we know only the loss, which gives one of these.
    errors: dict[str, Any] = {
        name: [getattr(audit, name)] + [None] * (len(rows) - 1)
        for name in ("rmse", "mae", "bias", "error_rate")
    }
    errors[known_figure(audit)] = np.sqrt(means) if known_figure(audit) == "rmse" else means
    return {"name": names, "rounds": map(int, rounds), **errors, "mean_loss": means, "combined_loss": ours}


def known_figure(audit: Audit) -> str:
    """The column that people know its loss by."""
    name = {"square": "rmse", "absolute": "mae", "zero-one": "error_rate"}.get(audit.loss_function, "")
    return name if name in PROBLEMS[audit.problem].figures else "mean_loss"


def repeating_the_last_outcome(history: History) -> SumTable:
    """Sums of the rounds that had one. It is a rival, with a name, where an outcome could be a decision."""
    settings, parts = history.settings, []
    is_rival = not settings.layout.is_paired
    for stream in map(history.stream, history.tips()):
        newest = newest_known_outcomes(stream)
        for rounds in stream.rounds():
            last = newest[rounds.records[:, ROUND].astype(np.int64) - 1]
            losses = scalar_loss(settings)(last, rounds.records[:, OUTCOME]) if is_rival else last
            ours = loss_measures(settings, rounds.records, ())[0]
            parts.append(SumTable.of(beside(ours, [LAST_OUTCOME * is_rival], losses)))
    return SumTable.joining(parts)


def gains(contest: Contest, offsets: Floats, is_panel: bool) -> list[float]:
    """The shares of the plain average's loss that the weights saved, and that the offset then saved."""
    decisions, outcomes = contest.records[:, DECISION], contest.records[:, OUTCOME]
    stages = np.array([contest.forecasts[1], decisions - offsets, decisions])
    with np.errstate(all="ignore"):
        losses = scalar_loss(contest.settings)(stages, outcomes)
    losses *= contest.scale_weights["loss"] if is_panel else 1.0
    sums = losses.compress(~np.isnan(losses.sum(axis=0)), axis=1).sum(axis=1)
    return list(ratio(sums[:-1] - sums[1:], sums[0]).tolist())
