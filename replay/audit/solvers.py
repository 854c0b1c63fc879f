"""Least squares in bounded memory, and linear programs for losses with a kink."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from saol_es.model.errors import SaolError
from saol_es.model.events import Floats


def triangular_factor(batches: Iterable[Floats]) -> Floats:
    """An R with |R w| = |A w| for all w, where A is the batches stacked. Unlike A'A, it squares no error."""
    held: list[Floats] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= 4 * batch.shape[1]:
            held = [np.asarray(np.linalg.qr(np.vstack(held), mode="r"))]
    return np.asarray(np.linalg.qr(np.vstack(held), mode="r"))


def column_norms(matrix: Floats) -> Floats:
    """What to divide each column by, so that a solver sees no units."""
    norms: Floats = np.linalg.norm(matrix, axis=0)
    return np.where(norms > 0, norms, 1.0)


def typical_size(values: Floats) -> float:
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


def linear_program(costs: Floats, **constraints: Any) -> Any:
    """Callers pass the dual, which has a constraint for each column and not for each round."""
    from scipy.optimize import linprog

    solved = linprog(costs, method="highs-ipm", options={"presolve": False}, **constraints)
    if not solved.success:
        raise SaolError(
            f"the solver found no best comparator: {solved.message} A wild value may be the cause, "
            "so audit the rounds on either side of it."
        )
    return solved
