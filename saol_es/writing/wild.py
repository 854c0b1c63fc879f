"""Counting a batch's wild outcomes, for its receipt."""

import numpy as np

from saol_es.history.alignment import joined
from saol_es.model.events import DECISION, OUTCOME
from saol_es.model.problems.base import mean_of_present
from saol_es.model.wild import wild_outcomes
from saol_es.writing.commit.stream import Added, OpenStream

_ROUNDS_FOR_THE_USUAL_ERROR = 64
_SUSPECT = 30
_TIMES_THE_FORECAST = 10


def count_wild(stream: OpenStream, added: Added, reads_history: bool) -> int:
    """A few outcomes, as in a daily file, are judged beside the stream's last stored rounds."""
    problem, layout, records = stream.settings.problem_type, stream.settings.layout, added.events.records
    if not (problem.is_numeric and added.tally.settled):
        return 0
    if reads_history and added.tally.settled < _ROUNDS_FOR_THE_USUAL_ERROR:
        recent = stream.latest_events.of(stream.history())
        records = joined(layout, [added.events, recent], added.events.columns, ()).records
    errors = abs(records[:, DECISION] - records[:, OUTCOME])
    # Only where the greatest error stands far above most is it worth a look at the experts.
    far_below = np.count_nonzero((errors > 0) & (errors < np.fmax.reduce(errors) / _SUSPECT))
    if 2 * far_below <= np.count_nonzero(errors > 0):
        return 0
    average = mean_of_present(layout.context(records).T) if problem.has_experts else records[:, DECISION]
    is_wild = wild_outcomes(errors, average - records[:, OUTCOME])
    if stream.settings.series:
        # A large series has large errors, but not beside its own forecasts.
        is_wild &= errors > _TIMES_THE_FORECAST * abs(records[:, DECISION])
    return int(is_wild[: len(added.events)].sum())
