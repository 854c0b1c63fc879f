"""What a row amounts to, once its round is known; and the arrays in which the join works that out."""

from math import ceil, log10
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from saol_es.model.events import CORRECTED, FOREIGN, KIND, KNOWN, Bools, Floats, Ints
from saol_es.reducer.compiler.compiling import compiled, step

# No row, round or event.
NONE = -1

# The verdicts on a row that has a round, from the best fit to the worst. RESTORES is a correction back to an
# earlier outcome, and an AMBIGUOUS row could settle any of several rounds.
REPEATS, SUPERSEDED, RESTORES, SETTLES, CORRECTS, OTHER_OUTCOME, OTHER_FORECASTS, AMBIGUOUS = range(8)
# Those on a row that has none. One that WAITS is an outcome whose decision is yet to come.
OPENS, WAITS, PRUNED, NO_ROUND = range(8, 12)

# What the row's outcome is to the round.
_NO_OUTCOME, _FIRST, _CURRENT, _FORMER, _ANOTHER = range(5)
# A correction is outdated if it was known before the round's newest outcome was.
PLAIN, CORRECTION, OUTDATED = range(3)
# fmt: off
_VERDICTS = (
    # PLAIN         CORRECTION  OUTDATED
    (REPEATS,       REPEATS,    REPEATS),     # _NO_OUTCOME
    (SETTLES,       SETTLES,    SETTLES),     # _FIRST
    (REPEATS,       REPEATS,    REPEATS),     # _CURRENT
    (SUPERSEDED,    RESTORES,   SUPERSEDED),  # _FORMER
    (OTHER_OUTCOME, CORRECTS,   SUPERSEDED),  # _ANOTHER
)
# fmt: on

# What is noted of each event: the row with its outcome, its round, the verdict that made it, and the event
# with that round's outcome before.
GIVER, OPENER, VERDICT, PREVIOUS = range(4)

DIFFERENT, RESAVED, EQUAL = range(3)
_FLOAT32_ERROR = 2.0**-23
# Six digits are the fewest that programs write unless asked: %g keeps six in all, and %f six decimals.
_SIX_DIGITS = 5.000001e-6


class Table(NamedTuple):
    """The stored events, and from row `first` on the incoming ones. A round is known by its opening row."""

    records: Floats
    first: int
    series: Floats
    # The packed ids and where each starts. And by way of looking up, the hash of each row's key, or 0.
    ids: NDArray[np.uint8]
    id_starts: Ints
    hashes: Ints
    goes_by_time: Bools
    has_forecasts: Bools
    has_outcome: Bools
    is_outcome_alone: Bools
    # The verdict on each row if it turns out to have no round.
    if_unknown: Ints
    forecast_fields: Ints
    quantile_fields: Ints
    outcome_fields: Ints
    is_live: bool
    corrections: bool
    # In a log from before format 3 they may not be, as its files could begin within a tie.
    ties_are_in_order: bool


class Joined(NamedTuple):
    """What the join has found so far. Unless it says otherwise, an array has an entry for each row."""

    verdicts: Ints
    # The round that the row is about.
    rounds: Ints
    # By round: how far the source has used it; the first of the rounds that share its series, time and
    # issue, if any other does; and the event with its newest outcome.
    claims: Ints
    ties: Ints
    newest: Ints
    # The events, and how many those are, as one number.
    events: Ints
    event_count: Ints
    # Hash tables of rows. For each, `links` has the next row after each row, and then the first of each slot.
    # `marks` has a place in each slot's list.
    links: NDArray[np.int32]
    marks: NDArray[np.int32]


@step
def _is_multiple(value: float, unit: float) -> bool:
    count = abs(value) / unit
    return abs(count - int(count + 0.5)) <= 1e-9 * max(count, 1.0)


@compiled
def _is_resaved(new: float, old: float, old_record: Floats, fields: Ints) -> bool:
    """Whether one of two unequal numbers is the other as float32, or with six digits or more."""
    gap, largest = abs(new - old), 0.0
    for field in fields:
        largest = abs(old_record[field]) if abs(old_record[field]) > largest else largest
    # Six decimals are too few where all of a round's values are tiny.
    if not gap <= _SIX_DIGITS * min(largest, max(abs(old), 0.1)):
        return False
    # The finest decimal place at which rounding can move a number so far.
    unit = 10.0 ** ceil(log10(1.999999 * gap))
    return (
        gap <= _FLOAT32_ERROR * max(abs(new), abs(old)) or _is_multiple(new, unit) or _is_multiple(old, unit)
    )


@step
def likeness(new: Floats, old: Floats, fields: Ints, may_be_resaved: bool, may_lack: bool) -> int:
    """How alike two records are in those fields. With `may_lack`, what only one has is passed over."""
    found = EQUAL
    for field in fields:
        lacking = int(new[field] != new[field]) + int(old[field] != old[field])
        if not (new[field] == old[field] or lacking + may_lack >= 2):
            if not (may_be_resaved and _is_resaved(new[field], old[field], old, fields)):
                return DIFFERENT
            found = RESAVED
    return found


@step
def forecast_likeness(table: Table, row: int, opener: int) -> int:
    new, old, may_be_resaved = table.records[row], table.records[opener], not table.is_live
    if new[FOREIGN] == new[FOREIGN] != old[FOREIGN] or 0 != table.series[row] != table.series[opener]:
        return DIFFERENT
    if not table.has_forecasts[row]:
        return EQUAL
    # A level that only one side has was left out, or was not yet among the log's.
    return min(
        likeness(new, old, table.forecast_fields, may_be_resaved, False),
        likeness(new, old, table.quantile_fields, may_be_resaved, True),
    )


@step
def known_later_by(table: Table, joined: Joined, row: int, event: int) -> float:
    """How long after that event's outcome the row's became known. It is NaN unless both say when."""
    return float(table.records[row, KNOWN] - table.records[joined.events[event, GIVER], KNOWN])


@step
def intent_of(table: Table, joined: Joined, row: int, opener: int) -> int:
    if not (table.corrections or table.records[row, KIND] == CORRECTED):
        return PLAIN
    newest = joined.newest[opener]
    return OUTDATED if newest != NONE and known_later_by(table, joined, row, newest) < 0 else CORRECTION


@step
def _standing(table: Table, joined: Joined, row: int, opener: int, may_be_resaved: bool) -> int:
    event = newest = joined.newest[opener]
    if not table.has_outcome[row] or newest == NONE:
        return _FIRST if table.has_outcome[row] else _NO_OUTCOME
    while event != NONE:
        held = table.records[joined.events[event, GIVER]]
        if likeness(table.records[row], held, table.outcome_fields, may_be_resaved, False) != DIFFERENT:
            return _CURRENT if event == newest else _FORMER
        event = joined.events[event, PREVIOUS]
    return _ANOTHER


@step
def verdict_on(table: Table, joined: Joined, row: int, opener: int) -> int:
    forecasts, intent = forecast_likeness(table, row, opener), intent_of(table, joined, row, opener)
    if forecasts == DIFFERENT:
        return OTHER_FORECASTS
    # A small revision is still a revision, unless the forecasts show that the whole row was saved again.
    may_be_resaved = forecasts == RESAVED or (intent == PLAIN and not table.is_live)
    return _VERDICTS[_standing(table, joined, row, opener, may_be_resaved)][intent]
