"""Refusing the tables that would let forecasts see the future, by a source's first rows."""

import numpy as np

from saol_es.inputs.columns.times import horizon_advice, is_horizon
from saol_es.inputs.faults import quoted
from saol_es.inputs.names import as_word
from saol_es.inputs.request import Request
from saol_es.inputs.rows import LongRows, Rows
from saol_es.inputs.values.arrays import codes_of
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.model.errors import InputError
from saol_es.model.events import Bools, Floats

# A coincidence must hold for this many different outcomes, and is looked for in about this many rows.
_FEWEST_OUTCOMES, _MOST_ROWS = 20, 256
# A column of errors is a poor forecast, so only this many of the poorest are compared with all the others.
_POOREST = 16
# What saving may have rounded away: of an outcome, in single precision, and of a typical error.
_COPY_ROUNDING, _ERROR_ROUNDING = 1e-7, 0.01


def refuse_unsaid_issues(rows: Rows, request: Request) -> None:
    """Forecasts at several horizons cannot all have been issued at their times, as the default assumes."""
    if rows.times is None or rows.issued is not None or rows.known is not None or not rows.names:
        return
    if any(as_word(name) in request.usual_names("issued") for name in request.ignored()):
        return  # The user chose this, and the receipt warns of it.
    if horizons := [name for name in (rows.roles.stream or "").split(",") if is_horizon(name)]:
        cause = f"{rows.source}, column {quoted(horizons[0])} holds horizons"
    elif (row := _repeated_target(rows)) is not None:
        cause = f"{rows.place(row)}: this time, like others, is forecast more than once with one outcome"
    else:
        return
    raise InputError(
        f"{cause}, but no column says when each forecast was issued. {horizon_advice(has_issued=False)} Or "
        "give the longest horizon as --delay, like 7d."
    )


def _repeated_target(rows: Rows) -> int | None:
    """A row that forecasts an earlier row's time anew, if all the rows of each time share their outcome."""
    if isinstance(rows, LongRows) or rows.ids is not None or not isinstance(rows.outcomes, np.ndarray):
        return None
    assert rows.times is not None
    streams = [] if rows.streams is None else [codes_of(rows.streams)[0]]
    targets, count = joint_ranks([*streams, rows.times], len(rows))
    if count == len(rows):
        return None
    firsts = np.unique(targets, return_index=True)[1][targets]
    again = np.flatnonzero((abs(rows.values - rows.values[firsts]) > 0).any(axis=1))
    changes = abs(rows.outcomes - rows.outcomes[firsts])[again]
    again = again[changes == 0]
    is_sure = not (changes > 0).any() and len(np.unique(rows.outcomes[again])) >= _FEWEST_OUTCOMES // 4
    return int(again[0]) if is_sure else None


def refuse_derived_columns(rows: Rows) -> None:
    """Refuse a copy of the outcome, and a column that holds another's errors."""
    if not isinstance(rows.outcomes, np.ndarray) or not rows.names:
        return
    scored = np.flatnonzero(np.isfinite(rows.outcomes))
    scored = scored[:: len(scored) // _MOST_ROWS + 1]
    if len(np.unique(rows.outcomes[scored])) < _FEWEST_OUTCOMES:
        return
    with np.errstate(all="ignore"):
        found = _derived(rows.values[scored], rows.outcomes[scored, None], rows.names)
    if found:
        raise InputError(
            f"{rows.source}, column {quoted(found[0])} {found[1]}, so it was not known in advance. Leave it "
            "out with --ignore. If it is an expert after all, name all the experts in --columns."
        )


def _derived(values: Floats, outcomes: Floats, names: tuple[str, ...]) -> tuple[str, str] | None:
    errors = abs(values - outcomes)
    if (is_copy := _agree(values, outcomes, _COPY_ROUNDING * np.fmin(abs(outcomes), np.ptp(outcomes)))).any():
        return names[is_copy.argmax()], "is a copy of the outcome"
    shares = np.where(outcomes == 0, np.nan, errors / abs(outcomes))
    misses = np.nansum(errors, axis=0) / np.isfinite(errors).sum(axis=0)
    for at in np.argsort(-misses)[:_POOREST].tolist():
        own = abs(values[:, at, None])
        if not np.isfinite(own).any():
            continue
        for kind in (errors, errors**2, shares, 100 * shares):
            is_source = _agree(own, kind, _ERROR_ROUNDING * np.nanmedian(own))
            is_source[at] = False
            if is_source.any():
                return names[at], f"holds the errors of {quoted(names[is_source.argmax()])}"
    return None


def _agree(values: Floats, others: Floats, tolerance: Floats | np.float64) -> Bools:
    """For each column, whether the two are alike wherever both are given, and take many values there."""
    gaps = abs(values - others)
    is_alike = np.asarray(~(gaps > tolerance).any(axis=0))
    for at in np.flatnonzero(is_alike).tolist():
        shared = np.broadcast_to(values, gaps.shape)[np.isfinite(gaps[:, at]), at]
        is_alike[at] = len(np.unique(shared)) >= _FEWEST_OUTCOMES
    return is_alike
