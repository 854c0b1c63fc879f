"""The best fixed convex mix of the experts in hindsight."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize, nnls

from saol_es.model.events import OUTCOME, Floats
from saol_es.model.losses import scalar_loss
from saol_es.model.problems import issued_decisions
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import SumTable, Tables, numbering
from saol_es.replay.audit.figures import furthest_ahead
from saol_es.replay.audit.findings import Mix
from saol_es.replay.audit.selection import Selection, among, sample_of
from saol_es.replay.audit.solvers import column_norms, linear_program, triangular_factor, typical_size

_NEGLIGIBLE_WEIGHT = 1e-12
_CANDIDATES = 128
_CELLS_SOLVED_WHOLE = 1 << 21
_SMALL_STEP = 0.01


def best_mix(selection: Selection, tables: Tables) -> Mix:
    settings, rivals = selection.settings, tables["experts"]
    ours, rounds = tables["totals"].total("loss"), int(tables["totals"].total("scored"))
    if settings.problem_type.is_choice:
        best = furthest_ahead(rivals)
        method = "losses are linear in the weights, so no mix beats the best expert"
        loss = best.total("loss") + (ours - best.total("our_loss") if best.total("rounds") < rounds else 0.0)
        return Mix(
            loss=loss, regret=ours - loss, weights={best.row_names[0]: 1.0}, method=method, is_exact=True
        )
    experts, loss_of = numbering(_candidates(selection, rivals, rounds)), scalar_loss(settings)
    if settings.loss == "square":
        errors = (table[:, 1:] - table[:, :1] for table in _tables(selection, experts))
        weights, method, is_exact = _least_squares(triangular_factor(errors)), "least squares", True
    else:
        sample, note = sample_of(_tables(selection, experts), rounds, len(experts))
        is_kinked = settings.loss in ("absolute", "pinball", "percentage")
        solve, method = (
            (_kinked, "linear programming") if is_kinked else (_smooth, "numerical search (SLSQP)")
        )
        weights, is_exact = solve(settings, sample[:, 1:], sample[:, 0]), is_kinked and not note
        method += note
    if len(experts) < len(rivals):
        method = f"{method}, among the {len(experts):,} most promising of {len(rivals):,} experts"
        is_exact = False
    weights = np.maximum(weights, 0.0) / np.maximum(weights, 0.0).sum()
    loss = sum(
        float(loss_of(table[:, 1:] @ weights, table[:, 0]).sum()) for table in _tables(selection, experts)
    )
    named = sorted(zip(experts, weights.tolist(), strict=True), key=lambda pair: -pair[1])
    held = {name: weight for name, weight in named if weight > _NEGLIGIBLE_WEIGHT}
    return Mix(loss=loss, regret=ours - loss, weights=held, method=method, is_exact=is_exact)


def _candidates(selection: Selection, rivals: SumTable, rounds: int) -> list[str]:
    """Every expert, unless so many came and went that a solver would mostly be given absent ones.

    Then it is the best expert, and those towards which a small step from our decisions gains the most.
    """
    names, most = rivals.row_names, max(_CANDIDATES, 2 * len(selection.stream.columns))
    if len(names) <= most or len(names) * rounds <= _CELLS_SOLVED_WHOLE:
        return names
    settings, everyone, gains = selection.settings, numbering(names), np.zeros(len(names))
    for columns, records, scores in selection.scored():
        (rows, numbers), ours = among(columns, everyone), issued_decisions(records)
        nudged = ours + _SMALL_STEP * (settings.layout.context(records).T[rows] - ours)
        gains[numbers] += np.nansum(
            scores.issued - scalar_loss(settings)(nudged, records[:, OUTCOME]), axis=1
        )
    gains[everyone[furthest_ahead(rivals).row_names[0]]] = np.inf
    return [names[at] for at in np.argsort(-gains, kind="stable")[:most]]


def _tables(selection: Selection, experts: dict[str, int]) -> Iterator[Floats]:
    """Batches with a row for each round: its outcome, then each expert's forecast.

    An absent expert repeats our decision, so all the weight on one expert gives the regret against it.
    """
    for columns, records, _ in selection.scored():
        (rows, numbers), ours = among(columns, experts), issued_decisions(records)
        table, given = (
            np.tile(ours, (1 + len(experts), 1)),
            selection.settings.layout.context(records).T[rows],
        )
        table[0], table[1 + numbers] = records[:, OUTCOME], np.where(np.isnan(given), ours, given)
        yield table.T


def _least_squares(errors: Floats) -> Floats:
    """The u >= 0 that minimises |E u|^2 + (sum u - 1)^2 is a multiple of the best weights."""
    norms = column_norms(errors)
    design = np.vstack([errors / norms, norms.min() / norms])
    target = np.append(np.zeros(len(errors)), 1.0)
    return np.asarray(nnls(design, target, maxiter=100 * len(norms))[0] / norms)


def _kinked(settings: Settings, forecasts: Floats, outcomes: Floats) -> Floats:
    """A round's loss is the largest of slope * shortfall over a range of slopes: a game with the weights."""
    shortfalls = outcomes[:, None] - forecasts
    if settings.loss == "percentage":
        shortfalls /= np.abs(outcomes[:, None])
    shortfalls /= typical_size(shortfalls)
    # Scaling down a wild expert keeps it within the solver's range.
    scales = np.maximum(np.abs(shortfalls).max(axis=0) / 1e6, 1.0)
    level = settings.quantile if settings.loss == "pinball" else 0.5
    solved = linear_program(
        np.append(np.zeros(len(outcomes)), -1.0),
        A_ub=np.column_stack([-(shortfalls / scales).T, scales.min() / scales]),
        b_ub=np.zeros(len(scales)),
        bounds=[*[(level - 1, level)] * len(outcomes), (None, None)],
    )
    return np.asarray(-solved.ineqlin.marginals / scales)


def _smooth(settings: Settings, forecasts: Floats, outcomes: Floats) -> Floats:
    loss_of, start = scalar_loss(settings), np.full(forecasts.shape[1], 1 / forecasts.shape[1])
    scale = abs(float(loss_of(forecasts @ start, outcomes).sum())) or 1.0
    solved = minimize(
        lambda weights: loss_of(forecasts @ weights, outcomes).sum() / scale,
        start,
        method="SLSQP",
        bounds=[(0, 1)] * len(start),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        options={"ftol": 1e-12, "maxiter": 300},
    )
    return np.asarray(solved.x)
