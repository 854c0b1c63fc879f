"""The table that compares the combined forecast with the simple alternatives and with each expert."""

from collections.abc import Mapping, Sequence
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
from saol_es.model.sum_tables import Measures, SumTable
from saol_es.replay.audit import Audit
from saol_es.replay.ranges import PERIODS, require_series
from saol_es.replay.scoring import best_first, ratio
from saol_es.replay.scoring.groups import horizon_names, periods_of
from saol_es.replay.scoring.panels import share_won
from saol_es.replay.scoring.rivals import LAST_OUTCOME, newest_known_outcomes
from saol_es.replay.scoring.significance import steps_of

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
    group_names, groups = _groups(contest, by)
    steps, waits = steps_of(contest.settings, contest.series, *contest.records.T[[TIME, ISSUED, DUE]])
    scored = np.flatnonzero(~np.isnan(contest.losses[0]))
    scored = scored[np.argsort((groups * (steps.max() + 1) + steps)[scored], kind="stable")]
    groups, steps, horizons = groups[scored], steps[scored], np.ones(len(group_names), np.int64)
    np.maximum.at(horizons, groups, waits[scored])
    scales, size = contest.scale_weights if audit.panel else {}, _CELLS_AT_ONCE // len(contest.names) + 1
    sums = SumTable.joining(
        SumTable.of(_measures(contest, scored[start : start + size], scales), groups[start : start + size])
        for start in range(0, len(scored), size)
    )
    judged = "loss" if audit.has_points else "wis"
    sums = _ranked(sums, f"scaled_{judged}" if scales else judged)
    cells = sums.places, sums.groups.astype(np.int64)

    def tested(theirs: Floats, ours: Floats, field: str) -> list[Floats]:
        gaps = (theirs - ours).take(scored, axis=1)
        gaps *= scales[field][scored] if field in scales else 1.0
        return [found[cells] for found in diebold_mariano(gaps, groups, steps, horizons)]

    quantiles, counted = contest.quantile_scores, {"loss": "rounds", "wis": "with_quantiles"}
    columns: dict[str, Any] = {"name": sums.row_names, "rounds": sums["rounds"].astype(np.int64)}
    columns |= {f"scaled_{field}": ratio(sums[f"scaled_{field}"], sums[counted[field]]) for field in scales}
    if scales and not by:
        pairs = np.broadcast_arrays(
            *(
                (contest.losses[0], contest.losses)
                if audit.has_points
                else (quantiles["our_wis"], quantiles["wis"])
            )
        )
        columns["won"] = [
            share_won(contest.series, *(one[at] for one in pairs)) if at else None for at in sums.places
        ]
    columns |= {
        "rmse": np.sqrt(sums.mean("squared_error")),
        "mae": sums.mean("absolute_error"),
        "bias": sums.mean("error"),
        "mean_loss": sums.mean("loss"),
        "skill": 1 - ratio(sums["loss"], sums["average_loss"]),
        "mean_weight": np.where(sums.places < len(OTHERS), np.nan, sums.mean("weight")),
        **dict(zip(("dm", "p_value"), tested(contest.losses, contest.losses[0], "loss"), strict=True)),
        "combined_rmse": np.sqrt(sums.mean("our_squared_error")),
        "combined_loss": sums.mean("our_loss"),
    }
    columns |= {
        f"combined_scaled_{field}": ratio(sums[f"our_scaled_{field}"], sums[counted[field]])
        for field in scales
    }
    if quantiles:
        dm, p_value = tested(quantiles["wis"], quantiles["our_wis"], "wis")
        columns |= {
            "wis": ratio(sums["wis"], sums["with_quantiles"]),
            "combined_wis": ratio(sums["our_wis"], sums["with_quantiles"]),
            "coverage": ratio(sums["covered"], sums["with_interval"]),
            "width": ratio(sums["width"], sums["with_interval"]),
            "wis_dm": dm,
            "wis_p_value": p_value,
        }
    return ({"period" if by in PERIODS else by: [group_names[at] for at in cells[1]]} if by else {}) | columns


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
        # These are 1 where there is such a score, and otherwise NaN, so their sums count those rounds.
        fields |= {"with_quantiles": 0 * fields["wis"] + 1, "with_interval": 0 * fields["covered"] + 1}
    for field, weights in scales.items():
        fields |= {f"{our}scaled_{field}": fields[our + field] * weights[rounds] for our in ("", "our_")}
    return Measures(contest.names, fields)


def _ranked(sums: SumTable, field: str) -> SumTable:
    """In each group the experts come last, in the order of an audit."""
    is_expert = sums.places >= len(OTHERS)
    experts = np.flatnonzero(is_expert)
    rows = np.arange(len(sums))
    rows[experts] = experts[
        best_first(sums.take(experts), sums.take(np.flatnonzero(sums.places == 0)), field)
    ]
    return sums.take(rows)


def _groups(contest: Contest, by: str | None) -> tuple[Sequence[str], Ints]:
    """The groups' names in order, and each round's group."""
    if by is None:
        return [""], np.zeros(len(contest.records), np.int64)
    if by == "stream":
        return contest.stream_names, contest.streams
    if by == "series":
        require_series(contest.settings)
        keys, names = zip(*sorted(contest.series_names.items()), strict=True)
        ordered, places = np.unique(np.array(names, object), return_inverse=True)
        return ordered.tolist(), places[
            np.searchsorted(keys, contest.settings.layout.series(contest.records))
        ]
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


def gains(contest: Contest, is_panel: bool) -> Floats:
    """The shares of the plain average's loss that the weights saved, and that the offset then saved."""
    decisions, outcomes = contest.records[:, DECISION], contest.records[:, OUTCOME]
    stages = np.array([contest.forecasts[1], decisions - contest.offsets, decisions])
    with np.errstate(all="ignore"):
        losses = scalar_loss(contest.settings)(stages, outcomes)
    losses *= contest.scale_weights["loss"] if is_panel else 1.0
    sums = losses.compress(~np.isnan(losses.sum(axis=0)), axis=1).sum(axis=1)
    return ratio(sums[:-1] - sums[1:], sums[0])
