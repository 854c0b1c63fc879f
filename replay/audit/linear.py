"""The best linear predictor in hindsight, for regression and classification."""

import numpy as np
from attrs import frozen

from saol_es.display.table import Table
from saol_es.model.events import OUTCOME, PLAIN, Floats
from saol_es.model.losses import scalar_loss
from saol_es.replay.audit.findings import Comparator
from saol_es.replay.audit.selection import Selection, sampling_note
from saol_es.replay.audit.solvers import column_norms, linear_program, triangular_factor, typical_size
from saol_es.replay.audit.standing import Fit

_INTERCEPT = "(intercept)"
# Directions in which the scaled features vary less than this are rounding error.
_LEAST_SINGULAR_VALUE = 1e-11
_LOGISTIC_STEPS = 200


@frozen(eq=False)
class Features:
    """A constant, then each column less its mean. A missing value stands at the mean."""

    means: Floats

    @classmethod
    def of(cls, selection: Selection) -> "Features":
        sums, counts = np.zeros((2, len(selection.stream.columns)))
        for records, _ in selection.scored():
            sums += np.nansum(PLAIN.context(records), axis=0)
            counts += (~np.isnan(PLAIN.context(records))).sum(axis=0)
        return cls(sums / np.maximum(counts, 1))

    def __call__(self, records: Floats) -> Floats:
        centred = PLAIN.context(records) - self.means
        return np.column_stack([np.ones(len(records)), np.where(np.isnan(centred), 0.0, centred)])

    def uncentred(self, coefficients: Floats) -> Floats:
        """The same predictor, on the columns as the user gave them."""
        return np.concatenate([coefficients[:1] - self.means @ coefficients[1:], coefficients[1:]])


def fit(selection: Selection, rounds: int) -> Fit:
    features, settings = Features.of(selection), selection.settings
    if settings.problem_type.has_labels:
        return _classifier(selection, features, rounds)
    if settings.loss == "absolute":
        sample = selection.sample(rounds)
        coefficients = _least_deviations(features(sample), sample[:, OUTCOME])
        method = f"least absolute deviations, by linear programming{sampling_note(sample, rounds)}"
        is_exact = len(sample) == rounds
    else:
        coefficients, is_exact = _least_squares(selection, features), settings.loss == "square"
        method = "least squares" if is_exact else f"least squares, a surrogate for the {settings.loss} loss"
    table = Table(
        {"feature": (_INTERCEPT, *selection.stream.columns), "coefficient": features.uncentred(coefficients)}
    )
    comparator = Comparator(method=method, is_exact=is_exact, coefficients=table)
    loss = scalar_loss(settings)
    return Fit.of_one(
        selection,
        "best linear predictor",
        comparator,
        lambda records: loss(features(records) @ coefficients, records[:, OUTCOME]),
    )


def _least_squares(selection: Selection, features: Features) -> Floats:
    factor = triangular_factor(
        np.column_stack([features(records), records[:, OUTCOME]]) for records, _ in selection.scored()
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


def _classifier(selection: Selection, features: Features, rounds: int) -> Fit:
    sample = selection.sample(rounds)
    labels = np.unique(sample[:, OUTCOME])
    coefficients = _logistic(features(sample), sample[:, OUTCOME, None] == labels)
    rows = [
        (selection.stream.labels[int(label)], *named)
        for label, column in zip(labels, features.uncentred(coefficients).T, strict=True)
        for named in zip((_INTERCEPT, *selection.stream.columns), column, strict=True)
    ]
    comparator = Comparator(
        method=f"logistic regression, a surrogate for the count of errors{sampling_note(sample, rounds)}",
        is_exact=False,
        coefficients=Table.from_rows(("label", "feature", "coefficient"), rows),
    )
    return Fit.of_one(
        selection,
        "best linear classifier",
        comparator,
        lambda records: (
            1.0 * (labels[(features(records) @ coefficients).argmax(axis=1)] != records[:, OUTCOME])
        ),
    )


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
