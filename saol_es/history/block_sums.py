"""A block's sums, as every ingest and `verify` need them: the scorer's own formulas, in a compiled loop.

It serves forecasts under a loss that is among the errors. Other blocks go to `sum_events` itself.
"""

from itertools import compress

import numpy as np

from saol_es.model.events import ABSENT, DECISION, FOREIGN, OUTCOME, Events, Floats
from saol_es.model.problems.base import error_terms
from saol_es.model.scores import TOTAL_FIELDS, are_wild, as_stored, sum_events, total_terms
from saol_es.model.settings import Settings
from saol_es.reducer.compiler.compiling import compiled, step

_SCORED, _WILD = map(TOTAL_FIELDS.index, ("scored", "wild"))
step(error_terms)
step(total_terms)


@step
def _or_zero(term: float) -> float:
    return term if term == term else 0.0


@step
def _loss(error: float, is_square: bool) -> float:
    return error * error if is_square else abs(error)


@compiled
def _add_up(
    records: Floats,
    arrivals: Floats,
    first: int,
    is_square: bool,
    totals: Floats,
    experts: Floats,
    errors: Floats,
) -> None:
    """`experts` gets rows for their rounds, our loss and the average's in those, and their `error_terms`."""
    for row in range(len(records)):
        record, count, total, total_error = records[row], 0, 0.0, 0.0
        outcome, forecasts = record[OUTCOME], record[first:]
        for forecast in forecasts:
            count += forecast == forecast
            total, total_error = total + _or_zero(forecast), total_error + _or_zero(forecast - outcome)
        error = record[DECISION if np.isnan(record[FOREIGN]) else FOREIGN] - outcome
        loss, own = _loss(error, is_square), _loss(record[DECISION] - outcome, is_square)
        average = _loss(total / (count or ABSENT) - outcome, is_square)
        average_error = total_error / (count or ABSENT)
        counts, amounts = total_terms(
            record, arrivals[0, row], arrivals[1, row], loss, own, loss, average, error, average_error
        )
        for field in range(len(counts)):
            totals[field] += counts[field]
        for field in range(len(amounts)):
            totals[len(counts) + field] += _or_zero(amounts[field])
        if counts[_SCORED]:
            errors[0, row], errors[1, row] = error, average_error
            for column in range(len(forecasts)):
                shared = 1.0 * (forecasts[column] == forecasts[column])
                theirs = _or_zero(forecasts[column] - outcome)
                for field, value in enumerate(
                    (shared, shared * loss, shared * _or_zero(average), *error_terms(theirs))
                ):
                    experts[field, column] += value


@np.errstate(all="ignore")
def sum_block(settings: Settings, events: Events, arrivals: Floats | None) -> tuple[tuple[str, ...], Floats]:
    """What `as_stored` makes of `sum_events`."""
    layout = settings.layout
    records = np.ascontiguousarray(events.records)
    is_square = settings.loss == "square"
    if settings.problem != "forecast" or layout.stride > 1 or settings.loss not in ("square", "absolute"):
        return as_stored(sum_events(settings, events, arrivals))
    totals, experts = np.zeros(len(TOTAL_FIELDS)), np.zeros((6, len(events.columns)))
    errors = np.full((2, len(records)), ABSENT)
    arrivals = errors.copy() if arrivals is None else arrivals
    _add_up(records, arrivals, layout.header, is_square, totals, experts, errors)
    totals[_WILD], were_scored = np.count_nonzero(are_wild(settings, records, *errors)), experts[0] > 0
    in_stored_order = experts[[0, 3 if is_square else 4, 1, 1, 2, 3, 4, 5]].compress(were_scored, axis=1)
    return tuple(compress(events.columns, were_scored.tolist())), np.append(totals, in_stored_order)
