"""Finding each row's round, among the stored ones and those that the rows before it opened.

A number or an id names one round. A series, time and issue may name several, and a table's rows with that
key are those rounds in order. Only a row that adds the outcome to an earlier one stands for the same round.
"""

import numpy as np

from saol_es.model.events import DECIDED, ISSUED, KIND, ROUND, TIME, Ints
from saol_es.reducer.compiler.compiling import compiled, step
from saol_es.writing.matching.verdicts import (
    AMBIGUOUS,
    CORRECTION,
    CORRECTS,
    GIVER,
    NONE,
    OPENER,
    OPENS,
    OTHER_FORECASTS,
    OTHER_OUTCOME,
    PREVIOUS,
    REPEATS,
    RESTORES,
    SETTLES,
    SUPERSEDED,
    VERDICT,
    WAITS,
    Joined,
    Table,
    intent_of,
    known_later_by,
    verdict_on,
)

# The ways to look a round up, each with its hash table. A time is always that of one series, and a position
# is looked up as the number of the round that stands there. Two more tables hold the outcomes that wait.
BY_NUMBER, BY_ID, BY_TIME, _WAITING_BY_ID, _WAITING_BY_TIME = range(5)
_WAY_OF_TABLE = BY_NUMBER, BY_ID, BY_TIME, BY_ID, BY_TIME
# A source has not used a round, has asked for its decision, or has given its outcome too.
FREE, ASKED, ANSWERED = range(3)
# Each table marks the last row of each slot. The next two marks are for a slot of times: how far all its
# rounds are ASKED, and ANSWERED. Skipping those lets a long tie take linear time.
_PASSED = _WAITING_BY_TIME


def nothing_joined(table: Table, claims: Ints, most_events: int) -> Joined:
    """`claims` has those of the stored rounds."""
    size, slots = len(table.records), 1 << (len(table.records) // 2).bit_length()
    verdicts, rounds, all_claims, ties, newest = np.full((5, size), NONE)
    all_claims[: table.first], all_claims[table.first :] = claims, FREE
    links, marks = np.full((5, size + slots), NONE, np.int32), np.full((7, slots), NONE, np.int32)
    events, count = np.empty((most_events, PREVIOUS + 1), np.int64), np.zeros(1, np.int64)
    return Joined(verdicts, rounds, all_claims, ties, newest, events, count, links, marks)


@step
def _has(table: Table, row: int, field: int) -> bool:
    return not np.isnan(table.records[row, field])


@step
def _slot(table: Table, joined: Joined, row: int, which: int) -> int:
    hashed = table.hashes[_WAY_OF_TABLE[which], row]
    # The high bits of a hash are the well-mixed ones.
    return int((hashed if which == BY_NUMBER else hashed >> 30) & joined.marks.shape[1] - 1)


@step
def _share_key(table: Table, row: int, other: int, way: int) -> bool:
    if way == BY_NUMBER or table.hashes[way, row] != table.hashes[way, other]:
        return bool(table.hashes[way, row] == table.hashes[way, other])
    if way == BY_TIME:
        is_its_time = table.records[row, TIME] == table.records[other, TIME]
        return bool(is_its_time and table.series[row] == table.series[other])
    at, other_at = table.id_starts[row], table.id_starts[other]
    while table.ids[at] == table.ids[other_at] != 0:
        at, other_at = at + 1, other_at + 1
    return bool(table.ids[at] == table.ids[other_at])


@step
def _next(table: Table, joined: Joined, row: int, which: int, after: int) -> int:
    """The next entry of that hash table with the row's key. After NONE comes the first."""
    if not table.hashes[_WAY_OF_TABLE[which], row]:
        return NONE
    start = len(table.records) + _slot(table, joined, row, which) if after == NONE else after
    found = int(joined.links[which, start])
    while found != NONE and not _share_key(table, row, found, _WAY_OF_TABLE[which]):
        found = int(joined.links[which, found])
    return found


@step
def _enter(table: Table, joined: Joined, row: int, which: int) -> None:
    if table.hashes[_WAY_OF_TABLE[which], row]:
        slot = _slot(table, joined, row, which)
        last = joined.marks[which, slot]
        joined.links[which, len(table.records) + slot if last == NONE else last] = row
        joined.marks[which, slot] = row


@step
def _share_issue(table: Table, row: int, other: int) -> bool:
    has_any = _has(table, row, ISSUED) or _has(table, other, ISSUED)
    return bool(table.records[row, ISSUED] == table.records[other, ISSUED] or not has_any)


@step
def _enter_round(table: Table, joined: Joined, opener: int) -> None:
    joined.rounds[opener], other = opener, _next(table, joined, opener, BY_TIME, NONE)
    while other != NONE and not _share_issue(table, opener, other):
        other = _next(table, joined, opener, BY_TIME, other)
    if other != NONE:
        joined.ties[opener] = joined.ties[other] = other
    for way in range(BY_TIME + 1):
        _enter(table, joined, opener, way)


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
    if table.hashes[BY_ID, row] and table.hashes[BY_ID, opener]:
        return False
    if not _has(table, opener, ISSUED) and (not table.is_live or table.is_outcome_alone[row]):
        return True
    return not _has(table, row, ISSUED) or _share_issue(table, row, opener)


@step
def _claim_of(table: Table, row: int) -> int:
    """Only a table's rows use up their rounds, and of those, not the ones that speak only of outcomes."""
    return FREE if table.is_live or table.records[row, KIND] > DECIDED else ASKED + table.has_outcome[row]


@step
def _of_its_time(table: Table, joined: Joined, row: int) -> int:
    """The first free round with the row's key. Any other of its time must show itself by its values.

    Failing both, it is one of which the row could be a revised copy, or NONE.
    """
    claim, slot, doubted = _claim_of(table, row), _slot(table, joined, row, BY_TIME), NONE
    passed = joined.marks[_PASSED + claim, slot] if claim else NONE
    opener = _next(table, joined, row, BY_TIME, passed)
    while opener != NONE:
        is_free = joined.claims[opener] == FREE or not claim
        if not (is_free or joined.claims[opener] < claim):
            if opener == joined.links[BY_TIME, len(table.records) + slot if passed == NONE else passed]:
                passed = joined.marks[_PASSED + claim, slot] = opener
        elif _may_be(table, row, opener):
            if claim and is_free and table.ties_are_in_order and _share_issue(table, row, opener):
                return opener
            verdict = verdict_on(table, joined, row, opener)
            if verdict < OTHER_OUTCOME or (verdict == OTHER_OUTCOME and not is_free):
                return opener
            # An issue that the round lacks, or a feed's id, lets other forecasts be another round.
            is_apart = _has(table, row, ISSUED) > _has(table, opener, ISSUED)
            is_apart |= table.is_live and table.hashes[BY_ID, row] != 0
            if doubted == NONE and is_free and (verdict == OTHER_OUTCOME or not is_apart):
                doubted = opener
        opener = _next(table, joined, row, BY_TIME, opener)
    return doubted


@step
def _at_its_position(table: Table, joined: Joined, row: int) -> int:
    """The round with the row's number; or the one at its position, if they share no other kind of key."""
    opener = _next(table, joined, row, BY_NUMBER, NONE)
    if opener == NONE or _has(table, row, ROUND):
        return opener
    have_ids = table.hashes[BY_ID, row] and table.hashes[BY_ID, opener]
    return NONE if have_ids or (_has(table, row, TIME) and _has(table, opener, TIME)) else opener


@step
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
def _give_to_its_time(table: Table, joined: Joined, row: int) -> int:
    """An outcome alone is for each horizon of its time, or for none if any of them refuses it."""
    worst, opener = NONE, _next(table, joined, row, BY_TIME, NONE)
    while opener != NONE and worst < OTHER_OUTCOME:
        if _may_be(table, row, opener):
            is_in_doubt = table.has_outcome[row] and joined.ties[opener] != NONE
            worst = max(worst, AMBIGUOUS if is_in_doubt else verdict_on(table, joined, row, opener))
            joined.rounds[row] = opener
        opener = _next(table, joined, row, BY_TIME, opener)
    opener = _next(table, joined, row, BY_TIME, NONE)
    while opener != NONE and REPEATS <= worst < OTHER_OUTCOME:
        if _may_be(table, row, opener):
            _give(table, joined, row, opener)
        opener = _next(table, joined, row, BY_TIME, opener)
    return int(table.if_unknown[row]) if worst == NONE else worst


@step
def _settle_other_horizons(table: Table, joined: Joined, row: int) -> None:
    """An outcome that was given to one horizon by its time is that of the others too."""
    verdict, opener = joined.verdicts[row], joined.rounds[row]
    gave_outcome = table.has_outcome[row] and (RESTORES <= verdict <= CORRECTS or verdict == OPENS)
    is_shared = gave_outcome and table.goes_by_time[row] and not table.hashes[BY_ID, row]
    other = _next(table, joined, row, BY_TIME, NONE) if is_shared and _has(table, opener, ISSUED) else NONE
    while other != NONE:
        is_pending = joined.newest[other] == NONE and not table.hashes[BY_ID, other]
        if is_pending and _has(table, other, ISSUED) and not _share_issue(table, opener, other):
            _note(table, joined, row, other, SETTLES)
        other = _next(table, joined, row, BY_TIME, other)


@step
def _take(table: Table, joined: Joined, row: int) -> int:
    """Find the row's round, note the events that it makes, and return the verdict."""
    holder = NONE if _has(table, row, ROUND) else _next(table, joined, row, BY_ID, NONE)
    opener, is_by_time = NONE if holder == NONE else joined.rounds[holder], False
    if opener == NONE and table.goes_by_time[row]:
        if table.is_outcome_alone[row]:
            return _give_to_its_time(table, joined, row)
        opener, is_by_time = _of_its_time(table, joined, row), not table.hashes[BY_ID, row]
    joined.rounds[row] = opener = _at_its_position(table, joined, row) if opener == NONE else opener
    if opener == NONE:
        if table.if_unknown[row] != OPENS:
            return int(table.if_unknown[row])
        opener, verdict = row, OPENS
        _enter_round(table, joined, row)
        _note(table, joined, row, row, OPENS)
    else:
        lacks_forecasts = len(table.forecast_fields) > 0 and not table.has_forecasts[row]
        would_settle = table.has_outcome[row] and joined.newest[opener] == NONE
        if lacks_forecasts and would_settle and is_by_time and joined.ties[opener] != NONE:
            return AMBIGUOUS
        verdict = _give(table, joined, row, opener)
        if holder == NONE and verdict < OTHER_FORECASTS and not _has(table, row, ROUND):
            # A round that was stored with no id answers to the row's for the rest of the batch.
            _enter(table, joined, row, BY_ID)
    joined.claims[opener] = max(joined.claims[opener], _claim_of(table, row))
    return verdict


@step
def _waiting_for(table: Table, joined: Joined, opener: int) -> int:
    """The first outcome that still waits for a round which has just been opened."""
    for which in (_WAITING_BY_ID, _WAITING_BY_TIME):
        row = _next(table, joined, opener, which, NONE)
        while row != NONE and joined.verdicts[row] != WAITS:
            row = _next(table, joined, opener, which, row)
        if row != NONE:
            return row
    return NONE


@step
def _take_with_waiting(table: Table, joined: Joined, first: int) -> None:
    """Take a row, and then any outcomes that waited for the round which it opens."""
    row = NONE if joined.verdicts[first] == WAITS else first
    while row != NONE:
        joined.verdicts[row] = _take(table, joined, row)
        _settle_other_horizons(table, joined, row)
        row = _waiting_for(table, joined, first) if joined.verdicts[first] == OPENS else NONE
    if joined.verdicts[first] == WAITS:
        # The note of parked outcomes has no issues, so none counts for one that waits within a batch.
        table.records[first, ISSUED] = np.nan
        _enter(table, joined, first, _WAITING_BY_ID if table.hashes[BY_ID, first] else _WAITING_BY_TIME)


@compiled
def join(table: Table, joined: Joined, rows: Ints) -> None:
    """Take those of the incoming rows. Any that is marked as waiting waits until its round opens."""
    for row in range(table.first):
        if table.records[row, KIND] <= DECIDED:
            _enter_round(table, joined, row)
        _note(table, joined, row, _next(table, joined, row, BY_NUMBER, NONE), REPEATS)
    for row in rows:
        _take_with_waiting(table, joined, row)
