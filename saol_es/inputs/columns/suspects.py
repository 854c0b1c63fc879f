"""Refusing the columns that are plainly no experts or features, by a source's first rows.

The advice never leads to a wrong result: leaving out a column of issue times would let forecasts learn from
the future, and leaving out one that names series would merge them.
"""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from saol_es.inputs.columns.leaks import refuse_derived_columns, refuse_unsaid_issues
from saol_es.inputs.columns.times import holds_times, horizon_advice, is_horizon
from saol_es.inputs.drafts import Draft
from saol_es.inputs.faults import Fault, listed, quoted
from saol_es.inputs.names import BOOKKEEPING, IN_LONG_TABLES, as_word, folded, quantile_named
from saol_es.inputs.request import Request
from saol_es.inputs.rows import LongRows, Rows
from saol_es.inputs.values.arrays import Column, codes_of
from saol_es.inputs.values.mixed import distinct_texts_of
from saol_es.inputs.values.numbers import NOT_A_NUMBER
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.inputs.values.texts import read_texts
from saol_es.model.errors import InputError
from saol_es.model.events import Floats, Ints

_SHORTEST_COUNTER = 50
# Values are judged by this many rows at least, and by no more than this.
_FEWEST_ROWS, _MOST_ROWS = 10, 4_096
# A column is far from the outcomes if it misses by this many times their spread, and the best column's miss.
_FAR = 5


def refuse_suspect_columns(draft: Draft, request: Request) -> None:
    _refuse_text(draft)
    rows = draft.rows
    _refuse_unfilled_streams(draft, request)
    if request.chosen is None and not isinstance(rows, LongRows):
        _refuse_numbers(rows, request)
        if request.is_forecast and not request.experts:
            refuse_derived_columns(rows)
    if request.assumes_timing:
        refuse_unsaid_issues(rows, request)


def _refuse_unfilled_streams(draft: Draft, request: Request) -> None:
    """Merged cells that were saved without their ranges leave each name in its first row alone."""
    for name, column in draft.cells.parts("stream") if draft.rows.named is None else ():
        codes, names, _ = distinct_texts_of(column, read_texts)
        named = np.flatnonzero(codes >= 0)
        is_once_each = len(named) == len(names) and 2 * len(named) < len(codes)
        if is_once_each and codes[0] >= 0 and "" not in request.streams():
            fault = Fault("follows the only row of a stream, as merged cells do. Fill in each row's stream.")
            raise InputError(draft.reject(int(np.argmax(codes < 0)), name, column, fault).reason)


def _refuse_numbers(rows: Rows, request: Request) -> None:
    # Most columns have an early fraction within the range of the outcomes, and need no further look.
    is_plain = np.zeros(len(rows.names), np.bool_)
    if isinstance(rows.outcomes, np.ndarray) and not np.isnan(rows.outcomes).all():
        firsts = rows.values[:_FEWEST_ROWS]
        is_near = (firsts >= np.nanmin(rows.outcomes)) & (firsts <= np.nanmax(rows.outcomes))
        is_plain = (is_near & (firsts != np.rint(firsts))).any(axis=0)
    for name, values, is_forecast in zip(rows.names, rows.values.T, is_plain.tolist(), strict=True):
        if is_forecast or folded(name) in request.experts or quantile_named(name):
            continue
        given = values[~np.isnan(values)]
        if cause := next(_causes(name, values, given, rows, request), None):
            raise InputError(f"{rows.source}, column {quoted(name)} {cause}. {_advice(name, rows)}")


def _causes(name: str, values: Floats, given: Floats, rows: Rows, request: Request) -> Iterator[str]:
    if not len(given) or not np.isfinite(given).all():
        return
    is_whole = bool(given[0].is_integer() and (given == np.rint(given)).all())
    if is_whole and len(given) >= _SHORTEST_COUNTER and (np.diff(given) == 1).all():
        yield f"counts up from {given[0]:.0f} to {given[-1]:.0f}, so it looks like a row number"
    if not request.is_forecast:
        return
    if is_whole and BOOKKEEPING.fullmatch(as_word(name)) and not _forecasts_well(values, rows):
        yield "holds whole numbers that say when or where a row is, and no forecasts"
    if is_whole and len(given) == len(rows) >= _FEWEST_ROWS and _names_series(values, rows):
        yield "tells apart the rows that share a time, so it looks like a key and no forecast"
    if _is_far_off(values, rows):
        yield f"runs from {given.min():g} to {given.max():g}, far from the outcomes, and does not follow them"


def _advice(name: str, rows: Rows) -> str:
    keeping = "If it is an expert after all, name all the experts in --columns."
    if is_horizon(name) and not (rows.roles.issued and rows.roles.time):
        return f"{horizon_advice(has_issued=bool(rows.roles.issued))} {keeping}"
    time = f" If it is part of the time, give --time {_with(rows.roles.time, name)}." * (
        "," not in (rows.roles.time or "")
    )
    return (
        f"If it names separate series, give --stream {_with(rows.roles.stream, name)}; if it names each "
        f"round, --id {quoted(name)}.{time} Only if it is none of these, leave it out with --ignore. "
        f"{keeping}"
    )


def _with(names: str | None, name: str) -> str:
    return quoted(f"{names},{name}" if names else name)


def _scored(values: Floats, rows: Rows) -> Ints:
    if not isinstance(rows.outcomes, np.ndarray):
        return np.zeros(0, np.int64)
    step = len(rows) // _MOST_ROWS + 1
    return step * np.flatnonzero(np.isfinite(values[::step]) & np.isfinite(rows.outcomes[::step]))


def _least_miss(rows: Rows, scored: Ints) -> float:
    """The median absolute error of the best column."""
    misses = np.abs(rows.values[scored] - np.asarray(rows.outcomes)[scored, None])
    return float(np.nanmedian(misses[:, ~np.isnan(misses).all(axis=0)], axis=0).min())


def _follows(values: Floats, outcomes: Floats) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(values, outcomes)[0, 1] > 0.5)


def _forecasts_well(values: Floats, rows: Rows) -> bool:
    """An expert may well be called "week", for last week's value."""
    if len(scored := _scored(values, rows)) < _FEWEST_ROWS:
        return False
    own, outcomes = values[scored], np.asarray(rows.outcomes)[scored]
    return _follows(own, outcomes) and bool(
        np.median(abs(own - outcomes)) <= _FAR * _least_miss(rows, scored)
    )


def _is_far_off(values: Floats, rows: Rows) -> bool:
    """A constant, a biased forecast and one in other units are all still forecasts."""
    if len(scored := _scored(values, rows)) < _FEWEST_ROWS:
        return False
    own, outcomes = values[scored], np.asarray(rows.outcomes)[scored]
    if own.min() == own.max() or (own.min() <= outcomes.max() and own.max() >= outcomes.min()):
        return False
    spread = np.mean(abs(outcomes - np.median(outcomes)))
    is_far = np.median(abs(own - outcomes)) > _FAR * max(float(spread), _least_miss(rows, scored)) > 0
    return bool(is_far) and not _follows(own, outcomes)


def _round_keys(rows: Rows) -> list[Floats]:
    texts = [codes_of(column)[0] for column in (rows.streams, rows.ids) if column is not None]
    return [key for key in (*texts, rows.issued, rows.times) if key is not None]  # type: ignore[misc]


def _share_times(rows: Rows) -> bool:
    keys = _round_keys(rows)
    return bool(keys) and joint_ranks(keys, len(rows))[1] < len(rows)


def _names_series(column: Floats | Ints, rows: Rows) -> bool:
    """Whether the rows are a grid, with one for most pairs of a time and a value of this column."""
    if rows.times is None and rows.ids is None:
        return False
    rounds, round_count = joint_ranks(_round_keys(rows), len(rows))
    if not 1 < round_count < len(rows):
        return False
    _, count = joint_ranks([column], len(rows))
    return (
        joint_ranks([rounds, column], len(rows))[1] == len(rows) and 4 * len(rows) >= 3 * count * round_count
    )


def _holds_spans(column: Column) -> bool:
    return isinstance(column, list) and any(isinstance(cell, timedelta) for cell in column[:_FEWEST_ROWS])


def _refuse_text(draft: Draft) -> None:
    """Refuse a column that has words and no numbers. One that has both has typos, which are rejects."""
    rows = draft.rows
    converted = dict(zip(rows.names, rows.values.T, strict=True))
    if rows.roles.outcome and isinstance(rows.outcomes, np.ndarray):
        converted[rows.roles.outcome] = rows.outcomes
    wordy = {
        name: (min(faults), column)
        for name, column, faults in draft.faults
        if name in converted
        and sum(fault is NOT_A_NUMBER for fault in faults.values()) >= max(2, len(rows) / 2)
        and np.isnan(converted[name]).all()
    }
    if not wordy:
        return
    cells = {name: distinct_texts_of(column, read_texts) for name, (_, column) in wordy.items()}
    dated = [name for name, (_, texts, _) in cells.items() if holds_times(texts[:_FEWEST_ROWS].to_pylist())]
    numeric = [name for name in rows.names if name not in wordy]
    models = [name for name in wordy if as_word(name) in IN_LONG_TABLES["model"]]
    keys = [name for name, (codes, _, _) in cells.items() if _names_series(codes.astype(np.int64), rows)]
    measures = [name for name in numeric if as_word(name) not in IN_LONG_TABLES["level"]]
    horizons = [
        name
        for name, (_, column) in wordy.items()
        if not (rows.roles.issued and rows.roles.time)
        and (_holds_spans(column) or is_horizon(name, cells[name][1][:_FEWEST_ROWS].to_pylist()))
    ]
    name = next(iter([*dated, *horizons, *models, *keys, *wordy]))
    if rows.roles.outcome in wordy:
        name, advice = rows.roles.outcome, "For outcomes that are labels, give --problem classification."
    elif dated and not rows.roles.time:
        advice = (
            "It holds times. Give the time that each row is for as --time, and that of its issue as --issued."
        )
    elif dated:
        advice = (
            f"It holds times. If they say when each forecast was issued, give --issued {quoted(name)}; if "
            f"when its outcome became known, --known {quoted(name)}."
        )
    elif horizons:
        advice = horizon_advice(has_issued=bool(rows.roles.issued))
    elif measures and (
        models or (len(measures) == 1 and (len(cells[name][1]) < len(rows) or _share_times(rows)))
    ):
        value = next((name for name in measures if as_word(name) == "value"), measures[-1])
        level = "".join(f" --level {quoted(name)}" for name in numeric if name not in measures)
        advice = (
            f"If the table has a row for each model, give --model {quoted(name)} --value "
            f"{quoted(value)}{level}. "
            f"If the column names separate series, give --stream {_with(rows.roles.stream, name)}."
        )
    elif keys:
        advice = (
            f"It tells apart the rows that share a time, so give --stream {_with(rows.roles.stream, name)}."
        )
    else:
        advice = (
            f"Of {listed(wordy)}, give those that name separate series as --stream, like A,B, and one that "
            "names each round as --id. Leave out the rest with --ignore, or choose the experts with "
            "--columns."
        )
    row, column = wordy[name]
    fault = Fault(f"is not a number, and nor is the rest of the column. {advice}")
    raise InputError(draft.reject(row, name, column, fault).reason)
