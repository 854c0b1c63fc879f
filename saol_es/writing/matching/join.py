"""Pairing each row with its round, among the stored ones and those that the rows before it opened.

A number or an id names one round. A time and issue may name several, and then the rows of a tie are paired
with them by their values. A round answers for one row of the tie, or for its decision and then its outcome.
A row that is left over is new only if no round is left over too: else it could be that round, revised.
"""

import numpy as np

from saol_es.model.events import DECIDED, ISSUED, KIND, ROUND, TIME, Ints
from saol_es.reducer.compiler.compiling import compiled, step
from saol_es.writing.matching.identity import BY_ID, BY_NUMBER, BY_TIME, BY_TIME_AND_ISSUE, NONE
from saol_es.writing.matching.table import GIVER, OPENER, PREVIOUS, VERDICT, Joined, Table
from saol_es.writing.matching.verdicts import (
    AMBIGUOUS,
    CORRECTION,
    CORRECTS,
    NO_ROUND,
    OPENS,
    OTHER_FORECASTS,
    OTHER_OUTCOME,
    REPEATS,
    RESTORES,
    SETTLES,
    SUPERSEDED,
    intent_of,
    known_later_by,
    verdict_on,
)

# The passes over a tie, each named by the worst verdict that it accepts. Outcomes that the log holds are
# paired first, so that none is given to a second round that has the same forecasts.
_PASSES = (RESTORES, SETTLES, OTHER_OUTCOME)


@step
def _has(table: Table, row: int, field: int) -> bool:
    return not np.isnan(table.records[row, field])


@step
def _head(table: Table, joined: Joined, row: int, way: int) -> int:
    """The first round that has the row's key."""
    return int(joined.heads[way, table.codes[way, row]])


@step
def _enter(table: Table, joined: Joined, opener: int) -> None:
    for way in range(len(table.codes)):
        code = table.codes[way, opener]
        if code != NONE:
            if joined.heads[way, code] == NONE:
                joined.heads[way, code] = opener
            else:
                joined.links[way, joined.tails[way, code]] = opener
            joined.tails[way, code] = opener


@step
def _note(table: Table, joined: Joined, row: int, opener: int, verdict: int) -> None:
    event = joined.events[joined.event_count[0]]
    event[GIVER], event[OPENER], event[VERDICT], event[PREVIOUS] = row, opener, verdict, joined.newest[opener]
    if table.has_outcome[row]:
        joined.newest[opener] = joined.event_count[0]
    joined.event_count[0] += 1


@step
def _may_be(table: Table, row: int, opener: int) -> bool:
    """Whether a round of the row's time is not told apart from it by an id or an issue."""
    if table.codes[BY_ID, row] != NONE and table.codes[BY_ID, opener] != NONE:
        return False
    if not _has(table, opener, ISSUED) and (not table.is_live or table.is_outcome_alone[row]):
        return True
    return not _has(table, row, ISSUED) or table.records[row, ISSUED] == table.records[opener, ISSUED]


@step
def _is_taken(table: Table, joined: Joined, row: int, opener: int, worst: int) -> bool:
    """Whether the round is of no use to the row in this pass, nor to any later one of its kind in the tie."""
    tie, as_decision, with_outcome = table.ties[row], joined.claims[opener, 0], joined.claims[opener, 1]
    if worst == OTHER_FORECASTS:
        return bool(max(as_decision, with_outcome) >= tie)
    if table.has_outcome[row]:
        return bool(with_outcome >= tie or (worst == RESTORES and joined.newest[opener] == NONE))
    return bool(as_decision >= tie or tie <= with_outcome < row)


@compiled
def _search(table: Table, joined: Joined, row: int, way: int, worst: int, passed: Ints) -> int:
    """The first free round of the row's time that fits it so well.

    The rounds up to `passed[0]` are taken, and are skipped so that a long tie takes linear time.
    """
    opener = _head(table, joined, row, way) if passed[0] == NONE else int(joined.links[way, passed[0]])
    while opener != NONE and _is_taken(table, joined, row, opener, worst):
        passed[0], opener = opener, int(joined.links[way, opener])
    while opener != NONE:
        is_free = not _is_taken(table, joined, row, opener, worst) and _may_be(table, row, opener)
        if is_free and verdict_on(table, joined, row, opener) <= worst:
            break
        opener = int(joined.links[way, opener])
    return opener


@step
def _claim(table: Table, joined: Joined, row: int, opener: int) -> None:
    joined.rounds[row] = opener
    if opener != NONE:
        joined.claims[opener, int(table.has_outcome[row])] = row
        # A round that was stored with no id answers to the row's for the rest of the batch.
        if table.codes[BY_ID, row] != NONE and _head(table, joined, row, BY_ID) == NONE:
            joined.heads[BY_ID, table.codes[BY_ID, row]] = opener


@step
def _is_sought_by_time(table: Table, joined: Joined, row: int) -> bool:
    return bool(table.goes_by_time[row] and joined.rounds[row] == NONE == _head(table, joined, row, BY_ID))


@step
def _named(table: Table, joined: Joined, row: int) -> int:
    """The round with the row's number or id; or the one at its position, if they have no other key alike."""
    by_number, by_id = _head(table, joined, row, BY_NUMBER), _head(table, joined, row, BY_ID)
    if _has(table, row, ROUND) or by_number == NONE or by_id != NONE:
        return by_number if _has(table, row, ROUND) else by_id
    have_ids = table.codes[BY_ID, row] != NONE and table.codes[BY_ID, by_number] != NONE
    return NONE if have_ids or (_has(table, row, TIME) and _has(table, by_number, TIME)) else by_number


@step
def _left_over(table: Table, joined: Joined, row: int, way: int, passed: Ints) -> int:
    """A round of which the row could be a revised copy. An issue, or a feed's id, makes it another round."""
    opener = _search(table, joined, row, way, OTHER_FORECASTS, passed)
    if opener == NONE or (table.is_live and table.codes[BY_ID, row] != NONE):
        return NONE
    if np.fmin(table.records[opener, ROUND], np.inf) >= table.own_from:
        return NONE
    return opener if _has(table, opener, ISSUED) or not _has(table, row, ISSUED) else NONE


@step
def _is_tied(table: Table, joined: Joined, opener: int) -> bool:
    is_first = _head(table, joined, opener, BY_TIME_AND_ISSUE) == opener
    return not is_first or joined.links[BY_TIME_AND_ISSUE, opener] != NONE


@compiled
def _give(table: Table, joined: Joined, row: int, opener: int) -> int:
    """Judge the row against its round, and note the event that this makes."""
    newest = joined.newest[opener]
    if newest != NONE and table.has_outcome[row] and not table.is_live:
        # A table that lists a round's revisions again does not go through them again: only the last counts.
        event = joined.events[newest]
        is_replay = event[VERDICT] == RESTORES and intent_of(table, joined, row, opener) == CORRECTION
        if is_replay and not known_later_by(table, joined, event[GIVER], event[PREVIOUS]) > 0:
            event[VERDICT] = joined.verdicts[event[GIVER]] = SUPERSEDED
            joined.newest[opener] = event[PREVIOUS]
    verdict = verdict_on(table, joined, row, opener)
    if RESTORES <= verdict <= CORRECTS:
        _note(table, joined, row, opener, verdict)
    return verdict


@step
def _give_to_its_time(table: Table, joined: Joined, row: int, way: int) -> int:
    """An outcome alone is for each horizon of its time, or for none if any of them refuses it."""
    worst, opener = NONE, _head(table, joined, row, way)
    while opener != NONE and worst < OTHER_OUTCOME:
        if _may_be(table, row, opener):
            is_in_doubt = table.has_outcome[row] and _is_tied(table, joined, opener)
            worst = max(worst, AMBIGUOUS if is_in_doubt else verdict_on(table, joined, row, opener))
            joined.rounds[row] = opener
        opener = int(joined.links[way, opener])
    opener = _head(table, joined, row, way)
    while opener != NONE and REPEATS <= worst < OTHER_OUTCOME:
        if _may_be(table, row, opener):
            _give(table, joined, row, opener)
        opener = int(joined.links[way, opener])
    return NO_ROUND if worst == NONE else worst


@step
def _settle_other_horizons(table: Table, joined: Joined, row: int, opener: int) -> None:
    issued, other = table.records[opener, ISSUED], _head(table, joined, row, BY_TIME)
    while other != NONE:
        is_pending = joined.newest[other] == NONE and table.codes[BY_ID, other] == NONE
        if is_pending and _has(table, other, ISSUED) and table.records[other, ISSUED] != issued:
            _note(table, joined, row, other, SETTLES)
        other = int(joined.links[BY_TIME, other])


@step
def _take(table: Table, joined: Joined, row: int, way: int, passed: Ints) -> int:
    if _is_sought_by_time(table, joined, row):
        if table.is_outcome_alone[row]:
            return _give_to_its_time(table, joined, row, way)
        joined.rounds[row] = _left_over(table, joined, row, way, passed)
    opener = joined.rounds[row] = (
        _named(table, joined, row) if joined.rounds[row] == NONE else joined.rounds[row]
    )
    if opener != NONE:
        lacks_forecasts = len(table.forecast_fields) > 0 and not table.has_forecasts[row]
        would_settle = table.has_outcome[row] and joined.newest[opener] == NONE
        is_by_time = table.goes_by_time[row] and table.codes[BY_ID, row] == NONE and _has(table, opener, TIME)
        is_in_doubt = lacks_forecasts and would_settle and is_by_time and _is_tied(table, joined, opener)
        return AMBIGUOUS if is_in_doubt else _give(table, joined, row, opener)
    if not table.may_open[row]:
        return NO_ROUND
    _enter(table, joined, row)
    _claim(table, joined, row, row)
    _note(table, joined, row, row, OPENS)
    return OPENS


@step
def _join_tie(table: Table, joined: Joined, rows: Ints, passed: Ints, is_apart: bool) -> bool:
    """Return whether the source still `is_apart`: appended, with no row so far paired by its time."""
    first = rows[0]
    has_its_issue = _has(table, first, ISSUED) and _head(table, joined, first, BY_TIME_AND_ISSUE) != NONE
    way = BY_TIME_AND_ISSUE if has_its_issue else BY_TIME
    for worst in _PASSES:
        if worst == OTHER_OUTCOME and is_apart and table.ties[first] > 0 and table.may_open[first]:
            # None of these rows is a stored round, so they follow all those of their time.
            opener = _head(table, joined, first, way)
            while opener != NONE:
                joined.claims[opener, 0] = joined.claims[opener, 1] = table.ties[first]
                opener = int(joined.links[way, opener])
        passed[0] = passed[1] = passed[2] = NONE
        for row in rows:
            kind = int(table.has_outcome[row])
            if (
                _is_sought_by_time(table, joined, row)
                and not table.is_outcome_alone[row]
                and (kind or worst > RESTORES)
            ):
                _claim(table, joined, row, _search(table, joined, row, way, worst, passed[kind:]))
                is_apart = is_apart and joined.rounds[row] == NONE
            if worst == OTHER_OUTCOME:
                verdict = joined.verdicts[row] = _take(table, joined, row, way, passed[2:])
                gave_outcome = kind and (RESTORES <= verdict <= CORRECTS or verdict == OPENS)
                is_by_time = table.goes_by_time[row] and table.codes[BY_ID, row] == NONE
                if gave_outcome and is_by_time and _has(table, joined.rounds[row], ISSUED):
                    _settle_other_horizons(table, joined, row, joined.rounds[row])
    return is_apart


@compiled
def join(table: Table, joined: Joined, order: Ints) -> None:
    """Take those rows, in that order."""
    for row in range(table.first):
        if table.records[row, KIND] <= DECIDED:
            _enter(table, joined, row)
        _note(table, joined, row, _head(table, joined, row, BY_NUMBER), REPEATS)
    start, passed, is_apart = 0, np.empty(3, np.int64), table.appends
    for stop in range(1, len(order) + 1):
        if stop == len(order) or table.ties[order[stop]] != table.ties[order[start]]:
            is_apart = _join_tie(table, joined, order[start:stop], passed, is_apart)
            start = stop
