"""Counting a batch's wild outcomes, for its receipt."""

import numpy as np

from saol_es.history.alignment import joined
from saol_es.model.events import DECIDED, DECISION, KIND, OUTCOME, Floats
from saol_es.model.wild import wild_outcomes
from saol_es.reducer.compiler.compiling import compiled
from saol_es.writing.commit.stream import Added, OpenStream

_ROUNDS_FOR_THE_USUAL_ERROR = 64
_SUSPECT = 30
_TIMES_THE_FORECAST = 10


@compiled
def _fill_errors(records: Floats, first: int, stride: int, errors: Floats) -> bool:
    """Each outcome's distance from the nearer of the decision and the plain average.

    Say whether the greatest stands so far above most of the others that it is worth a closer look.
    """
    greatest = 0.0
    for row in range(len(records)):
        own = np.nan if records[row, KIND] == DECIDED else abs(records[row, DECISION] - records[row, OUTCOME])
        total, count = 0.0, 0
        for field in range(first, records.shape[1], stride):
            is_present = not np.isnan(records[row, field])
            total, count = total + (records[row, field] if is_present else 0.0), count + is_present
        plain = abs(total / count - records[row, OUTCOME]) if count else np.inf
        errors[row] = plain if plain < own else own
        greatest = errors[row] if errors[row] > greatest else greatest
    far_below = near = 0
    for error in errors:
        far_below, near = far_below + (0 < _SUSPECT * error < greatest), near + (_SUSPECT * error >= greatest)
    return far_below > near


def count_wild(stream: OpenStream, added: Added, reads_history: bool) -> int:
    """A few outcomes, as in a daily file, are judged beside the stream's last stored rounds."""
    problem, layout, tally = stream.settings.problem_type, stream.settings.layout, added.tally
    if not (problem.is_numeric and tally.settled):
        return 0
    records = added.events.records
    if reads_history and tally.settled < _ROUNDS_FOR_THE_USUAL_ERROR:
        history = stream.history()
        recent = history.events(max(history.size - 2 * _ROUNDS_FOR_THE_USUAL_ERROR, stream.pruned.events))
        records = joined(layout, [added.events, *recent], added.events.columns, ()).records
    errors = np.empty(len(records))
    if not _fill_errors(
        records, layout.header if problem.has_experts else records.shape[1], layout.stride, errors
    ):
        return 0
    is_wild = wild_outcomes(errors, errors)
    if stream.settings.series:
        # A large series has large errors, but not beside its own forecasts.
        is_wild &= errors > _TIMES_THE_FORECAST * abs(records[:, DECISION])
    return int(is_wild[: len(added.events)].sum())
