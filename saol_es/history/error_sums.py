"""A block's sums in one compiled pass, where the loss is itself one of the errors that are summed anyway.

It is a shortcut for `model.scores.summed_losses`, which short audits use since it needs no numba.
"""

import numpy as np

from saol_es.model import scores
from saol_es.model.events import DECISION, FOREIGN, KIND, OBSERVED, OUTCOME, WHOLE_ROUND, Floats
from saol_es.model.scores import (
    ABSOLUTE_ERROR,
    AVERAGE_ABSOLUTE_ERROR,
    AVERAGE_LOSS,
    AVERAGE_SQUARED_ERROR,
    ERROR,
    EXPECTED_LOSS,
    LOSS,
    OUR_EXPECTED_LOSS,
    OUR_LOSS,
    OWN_LOSS,
    SHARED_AVERAGE_LOSS,
    SHARED_ROUNDS,
    SQUARED_ERROR,
    THEIR_ABSOLUTE_ERROR,
    THEIR_ERROR,
    THEIR_LOSS,
    THEIR_SQUARED_ERROR,
    SummedLosses,
    Sums,
)
from saol_es.model.settings import Settings
from saol_es.reducer.compiler.compiling import compiled


@compiled
def _add_errors(
    records: Floats, first: int, is_square: bool, totals: Floats, experts: Floats, errors: Floats
) -> None:
    """Add up the rounds that are scored, and write each one's error beside that of the plain average."""
    for row in range(len(records)):
        record = records[row]
        outcome, forecasts = record[OUTCOME], record[first:]
        own = record[DECISION] - outcome
        error = own if np.isnan(record[FOREIGN]) else record[FOREIGN] - outcome
        if np.isnan(error) or not (record[KIND] == WHOLE_ROUND or record[KIND] == OBSERVED):
            continue
        average, count = 0.0, 0
        for forecast in forecasts:
            average += 0.0 if np.isnan(forecast) else forecast - outcome
            count += not np.isnan(forecast)
        average /= max(count, 1)
        errors[0, row], errors[1, row] = error, average if count else np.nan
        loss, average_loss = (error * error, average * average) if is_square else (abs(error), abs(average))
        totals[OWN_LOSS] += own * own if is_square else abs(own)
        for field, value in ((SQUARED_ERROR, error), (AVERAGE_SQUARED_ERROR, average)):
            totals[field] += value * value
            totals[field + ABSOLUTE_ERROR - SQUARED_ERROR] += abs(value)
            totals[field + ERROR - SQUARED_ERROR] += value
        for column in range(len(forecasts)):
            is_present = not np.isnan(forecasts[column])
            theirs = forecasts[column] - outcome if is_present else 0.0
            experts[SHARED_ROUNDS, column] += is_present
            experts[OUR_LOSS, column] += loss if is_present else 0.0
            experts[SHARED_AVERAGE_LOSS, column] += average_loss if is_present else 0.0
            experts[THEIR_SQUARED_ERROR, column] += theirs * theirs
            experts[THEIR_ABSOLUTE_ERROR, column] += abs(theirs)
            experts[THEIR_ERROR, column] += theirs


def summed_losses(settings: Settings, records: Floats, columns: tuple[str, ...]) -> SummedLosses:
    layout, is_square = settings.layout, settings.loss == "square"
    if settings.problem != "forecast" or layout.stride > 1 or not (is_square or settings.loss == "absolute"):
        return scores.summed_losses(settings, records, columns)
    totals, errors = np.zeros(scores.TOTALS), np.full((2, len(records)), np.nan)
    experts = np.zeros((scores.PER_EXPERT, len(columns)))
    records = np.ascontiguousarray(records[:, : layout.width(len(columns))])
    _add_errors(records, layout.header, is_square, totals, experts, errors)
    totals[[LOSS, EXPECTED_LOSS]] = totals[SQUARED_ERROR if is_square else ABSOLUTE_ERROR]
    totals[AVERAGE_LOSS] = totals[AVERAGE_SQUARED_ERROR if is_square else AVERAGE_ABSOLUTE_ERROR]
    experts[THEIR_LOSS] = experts[THEIR_SQUARED_ERROR if is_square else THEIR_ABSOLUTE_ERROR]
    experts[OUR_EXPECTED_LOSS] = experts[OUR_LOSS]
    kept = np.flatnonzero(experts[SHARED_ROUNDS])
    sums = Sums(totals, experts[:, kept], tuple(columns[column] for column in kept))
    return SummedLosses(sums, ~np.isnan(errors[0]), *errors)
