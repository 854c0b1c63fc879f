"""What a row amounts to, once its round is known."""

from saol_es.model.events import CORRECTED, FOREIGN, KIND, KNOWN
from saol_es.reducer.compiler.compiling import step
from saol_es.writing.matching.identity import NONE
from saol_es.writing.matching.precision import DIFFERENT, EQUAL, RESAVED, likeness
from saol_es.writing.matching.table import GIVER, PREVIOUS, Joined, Table

# From the best fit of a row and a round to the worst. RESTORES is a correction back to an earlier outcome.
REPEATS, SUPERSEDED, RESTORES, SETTLES, CORRECTS, OTHER_OUTCOME, OTHER_FORECASTS = range(7)
# Of a row that could settle any of several rounds, that opens a round, and that has none and opens none.
AMBIGUOUS, OPENS, NO_ROUND = range(7, 10)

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
def _forecast_likeness(table: Table, row: int, opener: int) -> int:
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
    forecasts, intent = _forecast_likeness(table, row, opener), intent_of(table, joined, row, opener)
    if forecasts == DIFFERENT:
        return OTHER_FORECASTS
    # A small revision is still a revision, unless the forecasts show that the whole row was saved again.
    may_be_resaved = forecasts == RESAVED or (intent == PLAIN and not table.is_live)
    return _VERDICTS[_standing(table, joined, row, opener, may_be_resaved)][intent]
