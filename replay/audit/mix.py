"""The best fixed convex mix of the experts in hindsight."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize, nnls

from saol_es.model.events import OUTCOME, Floats
from saol_es.model.losses import LossFunction, scalar_loss
from saol_es.model.problems import issued_decisions
from saol_es.model.scores import LOSS
from saol_es.model.settings import Settings
from saol_es.replay.audit.findings import Mix
from saol_es.replay.audit.selection import Places, Selection, sample_of, sampling_note
from saol_es.replay.audit.solvers import column_norms, linear_program, triangular_factor, typical_size
from saol_es.replay.audit.standing import Standing

_NEGLIGIBLE_WEIGHT = 1e-12
_CANDIDATES = 128
_CELLS_SOLVED_WHOLE = 1 << 21
_SMALL_STEP = 0.01


def best_mix(selection: Selection, standing: Standing) -> Mix:
    settings, ours = selection.settings, float(standing.totals[LOSS])
    if settings.problem_type.is_choice:
        name, best = standing.furthest_ahead()
        loss = best.loss if best.rounds == standing.rounds else ours - best.regret
        method = "losses are linear in the weights, so no mix beats the best expert"
        return Mix(loss=loss, regret=best.regret, weights={name: 1.0}, method=method, is_exact=True)
    experts, loss_of = _candidates(selection, standing), scalar_loss(settings)
    if settings.loss == "square":
        errors = (table[:, 1:] - table[:, :1] for table in _tables(selection, experts))
        weights, method, is_exact = _least_squares(triangular_factor(errors)), "least squares", True
    else:
        sample = sample_of(_tables(selection, experts), standing.rounds, len(experts))
        forecasts, outcomes = sample[:, 1:], sample[:, 0]
        is_kinked = settings.loss in ("absolute", "pinball", "percentage")
        if is_kinked:
            weights, method = _kinked(settings, forecasts, outcomes), "linear programming"
        else:
            weights, method = _smooth(loss_of, forecasts, outcomes), "numerical search (SLSQP)"
        method += sampling_note(sample, standing.rounds)
        is_exact = is_kinked and len(sample) == standing.rounds
    if len(experts) < len(standing.rivals):
        method += f", among the {len(experts):,} most promising of {len(standing.rivals):,} experts"
        is_exact = False
    weights = np.maximum(weights, 0.0) / np.maximum(weights, 0.0).sum()
    loss = sum(
        float(loss_of(table[:, 1:] @ weights, table[:, 0]).sum()) for table in _tables(selection, experts)
    )
    named = sorted(zip(experts.numbers, weights.tolist(), strict=True), key=lambda pair: -pair[1])
    held = {name: weight for name, weight in named if weight > _NEGLIGIBLE_WEIGHT}
    return Mix(loss=loss, regret=ours - loss, weights=held, method=method, is_exact=is_exact)


def _candidates(selection: Selection, standing: Standing) -> Places:
    """Every expert, unless so many came and went that a solver would mostly be given absent ones.

    Then it is the best expert, and those towards which a small step from our decisions gains the most.
    """
    everyone, most = Places(standing.rivals), max(_CANDIDATES, 2 * len(selection.stream.columns))
    if len(everyone) <= most or len(everyone) * standing.rounds <= _CELLS_SOLVED_WHOLE:
        return everyone
    settings, gains = selection.settings, np.zeros(len(everyone))
    for columns, records, scores in selection.scored_by_name():
        (rows, numbers), ours = everyone.among(columns), issued_decisions(records)
        nudged = ours + _SMALL_STEP * (settings.layout.context(records).T[rows] - ours)
        gains[numbers] += np.nansum(
            scores.issued - scalar_loss(settings)(nudged, records[:, OUTCOME]), axis=1
        )
    gains[everyone.numbers[standing.furthest_ahead()[0]]] = np.inf
    names = list(standing.rivals)
    return Places(names[at] for at in np.argsort(-gains, kind="stable")[:most])


def _tables(selection: Selection, experts: Places) -> Iterator[Floats]:
    """Batches with a row for each round: its outcome, then each expert's forecast.

    An absent expert repeats our decision, so all the weight on one expert gives the regret against it.
    """
    for columns, records, _ in selection.scored_by_name():
        (rows, numbers), ours = experts.among(columns), issued_decisions(records)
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


def _smooth(loss_of: LossFunction, forecasts: Floats, outcomes: Floats) -> Floats:
    start = np.full(forecasts.shape[1], 1 / forecasts.shape[1])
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
