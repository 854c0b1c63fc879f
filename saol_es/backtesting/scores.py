"""The table that compares the combined forecast with the simple alternatives and with each expert."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from saol_es.backtesting.contest import COMBINED, OTHERS, Contest
from saol_es.backtesting.significance import diebold_mariano
from saol_es.history import History
from saol_es.model.errors import InputError
from saol_es.model.events import DECISION, OUTCOME, ROUND, TIME, Floats, Ints
from saol_es.model.losses import scalar_loss
from saol_es.model.options import Option
from saol_es.model.problems.base import error_fields
from saol_es.model.scores import beside, loss_measures
from saol_es.model.sum_tables import Measures, SumTable
from saol_es.replay.audit import Audit
from saol_es.replay.ranges import PERIODS
from saol_es.replay.scoring import enough_rounds, ratio
from saol_es.replay.scoring.groups import horizon_names, periods_of
from saol_es.replay.scoring.rivals import LAST_OUTCOME, newest_known_outcomes

SPLITS = ("stream", "horizon", *PERIODS)
# Scoring makes several passes over some rounds, so they should fit in a processor's cache.
_CELLS_AT_ONCE = 1 << 16


def require_split(by: str | None) -> None:
    if by not in (None, *SPLITS):
        raise InputError(Option("by"), f" must be {' or '.join(SPLITS)}, not {by!r}.")


def scores_of(contest: Contest, has_points: bool, by: str | None = None) -> dict[str, Any]:
    """The columns of a table with a row for each forecaster in each group of rounds."""
    (group_names, groups), (steps, waits) = _groups(contest, by), contest.steps()
    scored = np.flatnonzero(~np.isnan(contest.records[:, DECISION] + contest.records[:, OUTCOME]))
    scored = scored[np.argsort((groups * (steps.max() + 1) + steps)[scored], kind="stable")]
    groups, steps, horizons = groups[scored], steps[scored], np.ones(len(group_names), np.int64)
    np.maximum.at(horizons, groups, waits[scored])
    parts, gaps, size = (
        [],
        np.empty((len(contest.names), len(scored))),
        _CELLS_AT_ONCE // len(contest.names) + 1,
    )
    for rows in (slice(start, start + size) for start in range(0, len(scored), size)):
        measures = _measures(contest, scored[rows])
        parts.append(SumTable.of(measures, groups[rows]))
        gaps[:, rows] = measures.values["loss"] - measures.values["our_loss"]
    sums = _ranked(SumTable.joining(parts), *(("loss", "our_loss") if has_points else ("wis", "our_wis")))
    cells = sums.places, sums.groups.astype(np.int64)
    dm, p_value = diebold_mariano(gaps, groups, steps, horizons)
    columns = {
        "name": sums.row_names,
        "rounds": sums["rounds"].astype(np.int64),
        "rmse": np.sqrt(sums.mean("squared_error")),
        "mae": sums.mean("absolute_error"),
        "bias": sums.mean("error"),
        "mean_loss": sums.mean("loss"),
        "skill": 1 - ratio(sums["loss"], sums["average_loss"]),
        "mean_weight": np.where(sums.places < len(OTHERS), np.nan, sums.mean("weight")),
        "dm": dm[cells],
        "p_value": p_value[cells],
        "combined_rmse": np.sqrt(sums.mean("our_squared_error")),
        "combined_loss": sums.mean("our_loss"),
    }
    if theirs := contest.quantile_scores:
        dm, p_value = diebold_mariano((theirs["wis"] - theirs["our_wis"])[:, scored], groups, steps, horizons)
        columns |= {
            "wis": ratio(sums["wis"], sums["with_quantiles"]),
            "combined_wis": ratio(sums["our_wis"], sums["with_quantiles"]),
            "coverage": ratio(sums["covered"], sums["with_interval"]),
            "width": ratio(sums["width"], sums["with_interval"]),
            "wis_dm": dm[cells],
            "wis_p_value": p_value[cells],
        }
    return ({"period" if by in PERIODS else by: [group_names[at] for at in cells[1]]} if by else {}) | columns


def _measures(contest: Contest, rounds: Ints) -> Measures:
    forecasts, outcomes = contest.forecasts.take(rounds, axis=1), contest.records[rounds, OUTCOME]
    losses, errors = scalar_loss(contest.settings)(forecasts, outcomes), error_fields(forecasts - outcomes)
    # The first two forecasters are the combination and the plain average.
    fields = {"loss": losses, "our_loss": losses[0], "average_loss": losses[1], **errors}
    fields |= {
        "our_squared_error": errors["squared_error"][0],
        "weight": contest.weights.take(rounds, axis=1),
    }
    if contest.quantile_scores:
        fields |= {name: values.take(rounds, axis=1) for name, values in contest.quantile_scores.items()}
        # These are 1 where there is such a score, and otherwise NaN, so their sums count those rounds.
        fields |= {"with_quantiles": 0 * fields["wis"] + 1, "with_interval": 0 * fields["covered"] + 1}
    return Measures(contest.names, fields)


def _ranked(sums: SumTable, theirs: str, ours: str) -> SumTable:
    """In each group the experts come last, in the order of an audit: best first, and then the brief ones."""
    is_expert, groups = sums.places >= len(OTHERS), sums.groups.astype(np.int64)
    scored, most = np.zeros((2, groups.max() + 1))
    np.maximum.at(scored, groups, sums["rounds"])
    np.maximum.at(most, groups, sums["rounds"] * is_expert)
    is_brief = sums["rounds"] < enough_rounds(scored, most)[groups]
    return sums.take(
        np.lexsort(((sums[theirs] - sums[ours]) * is_expert, is_brief & is_expert, is_expert, groups))
    )


def _groups(contest: Contest, by: str | None) -> tuple[Sequence[str], Ints]:
    """The groups' names in order, and each round's group."""
    if by is None:
        return [""], np.zeros(len(contest.records), np.int64)
    if by == "stream":
        return contest.stream_names, contest.streams
    if by == "horizon":
        horizons, groups = np.unique(contest.horizons, return_inverse=True)
        return horizon_names(horizons.tolist()), groups
    return periods_of(contest.records[:, TIME], by, contest.zone)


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


def gains(contest: Contest) -> Floats:
    """The shares of the plain average's loss that the weights saved, and that the offset then saved."""
    decisions, outcomes = contest.records[:, DECISION], contest.records[:, OUTCOME]
    stages = np.array([contest.forecasts[1], decisions - contest.offsets, decisions])
    with np.errstate(all="ignore"):
        losses = scalar_loss(contest.settings)(stages, outcomes)
    sums = losses.compress(~np.isnan(losses.sum(axis=0)), axis=1).sum(axis=1)
    return ratio(sums[:-1] - sums[1:], sums[0])
