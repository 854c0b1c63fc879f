"""The best linear predictor in hindsight, for regression and classification."""

import numpy as np

from saol_es.display.table import Table
from saol_es.model.events import OUTCOME, PLAIN, Floats
from saol_es.model.losses import scalar_loss
from saol_es.model.sum_tables import Measures, SumTable, Tables
from saol_es.replay.audit.findings import Comparator
from saol_es.replay.audit.selection import Selection
from saol_es.replay.audit.solvers import column_norms, linear_program, triangular_factor, typical_size

_INTERCEPT = "(intercept)"
# Directions in which the scaled features vary less than this are rounding error.
_LEAST_SINGULAR_VALUE = 1e-11
_LOGISTIC_STEPS = 200


def _means(selection: Selection) -> Floats:
    """That of each column, over the rounds that have it."""
    sums = SumTable.joining(
        SumTable.of(Measures(columns, {"value": PLAIN.context(records).T}))
        for columns, records, _ in selection.scored()
    )
    return np.bincount(sums.places, sums.mean("value"), len(sums.names)).astype(np.float64)


def _design(records: Floats, means: Floats) -> Floats:
    """A constant, then each column less its mean. A missing value stands at the mean."""
    centred = PLAIN.context(records) - means
    # A constant column differs from its mean only by rounding, which a fit must not take for a feature.
    return np.column_stack([np.ones(len(records)), np.where(abs(centred) > 1e-13 * abs(means), centred, 0.0)])


def _uncentred(coefficients: Floats, means: Floats) -> Floats:
    """The same predictor, on the columns as the user gave them."""
    return np.concatenate([coefficients[:1] - means @ coefficients[1:], coefficients[1:]])


def best_predictor(selection: Selection, rounds: int) -> tuple[Tables, Comparator]:
    means, name, loss = _means(selection), selection.settings.loss, scalar_loss(selection.settings)
    if name == "absolute":
        sample, note = selection.sample(rounds)
        fitted = _least_deviations(_design(sample, means), sample[:, OUTCOME])
        method, is_exact = f"least absolute deviations, by linear programming{note}", not note
    else:
        fitted, is_exact = _least_squares(selection, means), name == "square"
        method = "least squares" if is_exact else f"least squares, a surrogate for the {name} loss"
    table = Table(
        {"feature": (_INTERCEPT, *selection.stream.columns), "coefficient": _uncentred(fitted, means)}
    )
    sums = selection.beside(
        "best linear predictor", lambda some: loss(_design(some, means) @ fitted, some[:, OUTCOME])
    )
    return sums, Comparator(method=method, is_exact=is_exact, coefficients=table)


def best_classifier(selection: Selection, rounds: int) -> tuple[Tables, Comparator]:
    means, (sample, note) = _means(selection), selection.sample(rounds)
    labels = np.unique(sample[:, OUTCOME])
    fitted = _logistic(_design(sample, means), sample[:, OUTCOME, None] == labels)

    def mistakes(records: Floats) -> Floats:
        return np.asarray(
            1.0 * (labels[(_design(records, means) @ fitted).argmax(axis=1)] != records[:, OUTCOME])
        )

    rows = [
        (selection.stream.labels[int(label)], *named)
        for label, column in zip(labels, _uncentred(fitted, means).T, strict=True)
        for named in zip((_INTERCEPT, *selection.stream.columns), column, strict=True)
    ]
    return selection.beside("best linear classifier", mistakes), Comparator(
        method=f"logistic regression, a surrogate for the count of errors{note}",
        is_exact=False,
        coefficients=Table.from_rows(("label", "feature", "coefficient"), rows),
    )


def _least_squares(selection: Selection, means: Floats) -> Floats:
    factor = triangular_factor(
        np.column_stack([_design(some, means), some[:, OUTCOME]]) for some in selection.records()
    )
    norms = column_norms(factor[:, :-1])
    return np.asarray(
        np.linalg.lstsq(factor[:, :-1] / norms, factor[:, -1], _LEAST_SINGULAR_VALUE)[0] / norms
    )


def _whitening(design: Floats) -> Floats:
    """A matrix that turns the design's columns into uncorrelated ones, each with mean square 1."""
    norms = column_norms(design)
    _, sizes, directions = np.linalg.svd(triangular_factor([design / norms]), full_matrices=False)
    kept = sizes > _LEAST_SINGULAR_VALUE * sizes[0]
    return np.asarray(directions[kept].T / sizes[kept] / norms[:, None] * np.sqrt(len(design)))


def _least_deviations(design: Floats, outcomes: Floats) -> Floats:
    whitening = _whitening(design)
    white = design @ whitening
    # The solver's tolerances are absolute, so it is given only what least squares leaves, in units near 1.
    start = white.T @ outcomes / len(white)
    left = outcomes - white @ start
    scale = typical_size(left)
    solved = linear_program(-left / scale, A_eq=white.T, b_eq=np.zeros(len(start)), bounds=(-1, 1))
    return np.asarray(whitening @ (start - scale * solved.eqlin.marginals))


def _logistic(design: Floats, indicators: Floats) -> Floats:
    from scipy.optimize import minimize

    whitening = _whitening(design)
    white, targets = np.ascontiguousarray((design @ whitening).T), np.ascontiguousarray(indicators.T)

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        margins = flat.reshape(len(targets), -1) @ white
        margins -= margins.max(axis=0)
        odds = np.exp(margins)
        sums = odds.sum(axis=0)
        loss = np.log(sums).sum() - (margins * targets).sum()
        return loss / len(design), ((odds / sums - targets) @ white.T).ravel() / len(design)

    start, options = np.zeros(len(targets) * len(white)), {"maxiter": _LOGISTIC_STEPS, "gtol": 1e-7}
    solved = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return np.asarray(whitening @ solved.x.reshape(len(targets), -1).T)
