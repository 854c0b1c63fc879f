"""The best fixed point of the convex problem's domain, in closed form."""

from bisect import bisect_right

import numpy as np

from saol_es.display.table import Table
from saol_es.model.events import PAIRED, Floats
from saol_es.model.losses import point_loss
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import Tables
from saol_es.replay.audit.findings import Comparator
from saol_es.replay.audit.selection import Selection

# How finely the slack of a ball is sought.
_STEPS = 1 << 62


def best_point(selection: Selection, rounds: int) -> tuple[Tables, Comparator]:
    settings, note = selection.settings, ""
    if settings.loss == "absolute":
        sample, note = selection.sample(rounds)
        point = _constrained_medians(settings, np.sort(PAIRED.feedback(sample), axis=0))
        method = "the medians, held within the"
    else:
        sums = np.sum([PAIRED.feedback(records).sum(axis=0) for records in selection.records()], axis=0)
        if settings.loss == "linear":
            point, method = lowest_point(settings, sums), "the lowest point for the summed gradient on the"
        else:
            point, method = _projected(settings, sums / rounds), "the mean, projected on the"
    comparator = Comparator(
        method=f"{method} {settings.domain}{note}",
        is_exact=not note,
        coefficients=Table({"coordinate": selection.stream.columns, "value": point + 0.0}),
    )
    loss = point_loss(settings)
    return selection.beside("best fixed point", lambda some: loss(point, PAIRED.feedback(some))), comparator


def lowest_point(settings: Settings, gradients: Floats) -> Floats:
    """The point of the domain that minimises the product with a gradient, or with each row of them."""
    if settings.domain == "ball":
        norms = np.linalg.norm(gradients, axis=-1, keepdims=True)
        return np.asarray(-settings.radius * gradients / np.where(norms > 0, norms, 1.0))
    if settings.domain == "box":
        return np.where(gradients > 0, *settings.box)
    return np.asarray(np.arange(gradients.shape[-1]) == gradients.argmin(axis=-1, keepdims=True), np.float64)


def _projected(settings: Settings, point: Floats) -> Floats:
    if settings.domain == "ball":
        return point * (settings.radius / max(float(np.linalg.norm(point)), settings.radius))
    if settings.domain == "box":
        return np.clip(point, *settings.box)
    point = point - point.max()
    threshold = ((np.sort(point)[::-1].cumsum() - 1) / np.arange(1, len(point) + 1)).max()
    return np.asarray(np.maximum(point - threshold, 0.0))


def _constrained_medians(settings: Settings, ordered: Floats) -> Floats:
    """Between its k-th and next value of n, a coordinate's summed loss has slope 2k - n."""
    if settings.domain == "box":
        return _projected(settings, ordered[len(ordered) // 2])
    if settings.domain == "simplex":
        # Raising all coordinates rank by rank spends the unit of mass on the lowest slopes first.
        ladder = np.vstack([np.zeros_like(ordered[0]), np.clip(ordered, 0, 1), np.ones_like(ordered[0])])
        above = int(ladder.sum(axis=1).searchsorted(1.0))
        low, high = ladder[above - 1], ladder[above]
        return np.asarray(low + (high - low) * (1 - low.sum()) / (high - low).sum())
    # On a ball, the optimum adds a penalty |x|^2 / (2 * slack), and its norm grows with the slack.
    ceilings = np.vstack([ordered, np.full_like(ordered[0], np.inf)])
    descents = len(ordered) - 2.0 * np.arange(len(ceilings))[:, None]

    def point_at(step: int) -> Floats:
        return np.asarray(np.minimum(ceilings, step / _STEPS * settings.radius * descents).max(axis=0))

    fitting = bisect_right(
        range(_STEPS), settings.radius, key=lambda step: float(np.linalg.norm(point_at(step)))
    )
    return point_at(fitting - 1)
