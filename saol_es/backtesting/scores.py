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
from saol_es.model.problems.base import error_fields
from saol_es.model.scores import beside, loss_measures
from saol_es.model.sum_tables import Measures, SumTable, ratio
from saol_es.replay.audit import Audit
from saol_es.replay.audit.figures import errors_of
from saol_es.replay.ranges import PERIODS, require_series
from saol_es.replay.scoring import best_first
from saol_es.replay.scoring.groups import group_names
from saol_es.replay.scoring.panels import share_won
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
    heading, groups = _groups(contest, by)
    scales, size = contest.scale_weights if audit.panel else {}, _CELLS_AT_ONCE // len(contest.names) + 1
    # The rounds of a group are summed together, so that no part of the table is held many times over.
    scored = np.flatnonzero(~np.isnan(contest.losses[0]))
    scored = scored[np.argsort(groups[scored], kind="stable")]
    parts = np.split(scored, range(size, len(scored), size))
    sums = SumTable.joining(SumTable.of(_measures(contest, part, scales), groups[part]) for part in parts)
    judged = "loss" if audit.has_points else "wis"
    sums = _ranked(sums, f"scaled_{judged}" if scales else judged)
    pairs = {"loss": (contest.losses[0], contest.losses)}
    pairs |= (
        {"wis": (contest.quantile_scores["our_wis"], contest.quantile_scores["wis"])}
        if audit.quantiles
        else {}
    )
    tested, counted = partial(_tested, contest, groups, sums), {"loss": "rounds", "wis": "with_quantiles"}
    tests = {
        field: tested((theirs - ours) * scales.get(field, 1.0)) for field, (ours, theirs) in pairs.items()
    }
    columns: dict[str, Any] = {
        title: np.array(names, object)[sums.groups.astype(int)] for title, names in heading.items()
    }
    columns |= {"name": sums.row_names, "rounds": sums["rounds"].astype(int)}
    columns |= {f"scaled_{field}": ratio(sums[f"scaled_{field}"], sums[counted[field]]) for field in scales}
    if scales and not by:
        ours, theirs = np.broadcast_arrays(*pairs[judged])
        columns["won"] = [
            share_won(contest.series, ours[at], theirs[at]) if at else None for at in sums.places
        ]
    columns |= {
        **errors_of(sums, sums["rounds"]),
        "mean_loss": sums.mean("loss"),
        "skill": 1 - ratio(sums["loss"], sums["average_loss"]),
        "mean_weight": np.where(sums.places < len(OTHERS), np.nan, sums.mean("weight")),
        "dm": tests["loss"][0],
        "p_value": tests["loss"][1],
        "combined_rmse": np.sqrt(sums.mean("our_squared_error")),
        "combined_loss": sums.mean("our_loss"),
        **{
            f"combined_scaled_{field}": ratio(sums[f"our_scaled_{field}"], sums[counted[field]])
            for field in scales
        },
    }
    if audit.quantiles:
        columns |= {
            "wis": ratio(sums["wis"], sums["with_quantiles"]),
            "combined_wis": ratio(sums["our_wis"], sums["with_quantiles"]),
            "coverage": ratio(sums["covered"], sums["with_interval"]),
            "width": ratio(sums["width"], sums["with_interval"]),
            "wis_dm": tests["wis"][0],
            "wis_p_value": tests["wis"][1],
        }
    return columns


def _groups(contest: Contest, by: str | None) -> tuple[dict[str, Any], Ints]:
    """The heading of the groups' column with their names in order, and each round's group."""
    if by in (None, "stream"):
        return {by: contest.stream_names} if by else {}, contest.streams * bool(by)
    if by == "series":
        require_series(contest.settings)
    keys, groups = np.unique(contest.groups(by), return_inverse=True)
    heading: dict[str, Any] = group_names(by, keys, contest.series_names)
    if by == "series":
        heading[by], places = np.unique(np.array(heading[by], object), return_inverse=True)
        groups = places[groups]
    return heading, groups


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


def _tested(contest: Contest, groups: Ints, sums: SumTable, differences: Floats) -> tuple[Floats, Floats]:
    """The statistic and the p-value for each row of the sums."""
    steps, waits = steps_of(contest.settings, contest.series, *contest.records.T[[TIME, ISSUED, DUE]])
    horizons, count = np.ones(groups.max() + 1, np.int64), steps.max() + 1
    np.maximum.at(horizons, groups, waits * ~np.isnan(contest.losses[0]))
    keys, cells = (
        np.unique(groups * count + steps, return_inverse=True) if groups.any() else (np.arange(count), steps)
    )
    cuts = keys.searchsorted(count * np.arange(len(horizons) + 1))
    statistics, sizes = diebold_mariano(differences, cells, cuts, horizons)[
        :, sums.places, sums.groups.astype(int)
    ]
    return statistics, p_values(statistics, sizes)


def scores_in(audited: Audit, repeating: SumTable | None) -> dict[str, Any]:
    """The columns where there are no forecasts to compare: of the audit's rivals, and of `repeating`."""
    rivals: list[tuple[Any, ...]] = [
        (row["expert"], row["rounds"], row["loss"], row["our_loss"]) for row in audited.experts
    ]
    if repeating:
        rivals.append((LAST_OUTCOME, *map(repeating.total, ("rounds", "loss", "our_loss"))))
    names, rounds, *sums = zip((COMBINED, audited.rounds, audited.loss, audited.loss), *rivals, strict=True)
    means, ours = np.array(sums) / rounds
    implied: dict[str, dict[str, Floats]] = {
        "square": {"rmse": np.sqrt(abs(means))},
        "absolute": {"mae": means},
        "zero-one": {"error_rate": means},
    }
    errors = {
        name: [getattr(audited, name), *implied.get(audited.loss_function, {}).get(name, np.nan * means)[1:]]
        for name in ("rmse", "mae", "bias", "error_rate")
    }
    return {"name": names, "rounds": map(int, rounds), **errors, "mean_loss": means, "combined_loss": ours}


def repeating_the_last_outcome(history: History) -> SumTable:
    """That rival's sums, in a problem with features."""
    settings, parts = history.settings, []
    for stream in map(history.stream, history.tips()):
        newest = newest_known_outcomes(stream)
        for rounds in stream.rounds():
            last = newest[rounds.records[:, ROUND].astype(np.int64) - 1]
            losses = scalar_loss(settings)(last, rounds.records[:, OUTCOME])
            ours = loss_measures(settings, rounds.records, ())[0]
            parts.append(SumTable.of(beside(ours, [LAST_OUTCOME], losses)))
    return SumTable.joining(parts)


def has_learned(history: History) -> bool:
    """Whether any decision came after an outcome that it could learn from."""
    return any(not np.isnan(newest_known_outcomes(history.stream(name))).all() for name in history.tips())


def gains(contest: Contest, offsets: Floats, is_panel: bool) -> Floats:
    """The shares of the plain average's loss that the weights saved, and that the offset then saved."""
    decisions, outcomes = contest.records[:, DECISION], contest.records[:, OUTCOME]
    stages = np.array([contest.forecasts[1], decisions - offsets, decisions])
    with np.errstate(all="ignore"):
        losses = scalar_loss(contest.settings)(stages, outcomes)
    losses *= contest.scale_weights["loss"] if is_panel else 1.0
    sums = losses.compress(~np.isnan(losses.sum(axis=0)), axis=1).sum(axis=1)
    return np.asarray(ratio(sums[:-1] - sums[1:], sums[0]))
