"""Counting a batch's wild outcomes, for its receipt. A rule's own count comes later, and not of a panel."""

from collections.abc import Sequence

import numpy as np

from saol_es.history.alignment import joined
from saol_es.model.events import DECISION, OUTCOME, Events
from saol_es.model.problems.base import mean_of_present
from saol_es.model.scores import are_wild
from saol_es.model.settings import Settings

_SUSPECT = 30


def count_wild(settings: Settings, events: Events, earlier: Sequence[Events]) -> int:
    """The earlier events only help to show the usual error."""
    layout = settings.layout
    records = (joined(layout, [events, *earlier], events.columns, ()) if earlier else events).records
    errors = abs(records[:, DECISION] - records[:, OUTCOME])
    # Only where the greatest error stands far above most is it worth a look at the experts.
    far_below = np.count_nonzero((errors > 0) & (errors < np.fmax.reduce(errors) / _SUSPECT))
    if 2 * far_below <= np.count_nonzero(errors > 0):
        return 0
    average = (
        mean_of_present(layout.context(records).T)
        if settings.problem_type.has_experts
        else records[:, DECISION]
    )
    return int(are_wild(settings, records, errors, average - records[:, OUTCOME])[: len(events)].sum())
