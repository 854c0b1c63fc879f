"""The simple forecasts that combining has to beat, beside the best expert."""

from heapq import heappop, heappush
from itertools import chain

import numpy as np

from saol_es.history import StreamHistory
from saol_es.model.events import (
    ABSENT,
    DECIDED,
    DUE,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    OUTCOME,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Floats,
)
from saol_es.model.losses import scalar_loss
from saol_es.model.problems.base import mean_of_present
from saol_es.model.scores import beside
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import Measures
from saol_es.reducer.compiler.compiling import compiled, step
from saol_es.reducer.engine import LARGEST_ASSUMED_GROUP
from saol_es.storage.block import Block

AVERAGE, MEDIAN, LAST_OUTCOME = "average", "median", "last outcome"
# Each rival's name in a table, and in a sentence.
RIVALS = {
    AVERAGE: "the plain average",
    MEDIAN: "the median",
    LAST_OUTCOME: "repeating the newest known outcome",
}
# After an event's outcome: its series' number, and the last round that `together` and `delay` keep it from.
_SERIES, _RIPE = OUTCOME + 1, OUTCOME + 2
_LEAST_BATCH = 1 << 14


def rival_forecasts(theirs: Floats, newest_known: Floats) -> Floats:
    """A row for each of RIVALS, given a row for each expert."""
    ordered, rounds = np.sort(theirs.T), np.arange(theirs.shape[1])  # Absent ones are sorted last.
    counts = np.count_nonzero(~np.isnan(theirs), axis=0)
    medians = (
        (ordered[rounds, (counts - 1) // 2] + ordered[rounds, counts // 2]) / 2 if len(theirs) else ABSENT
    )
    return np.array(np.broadcast_arrays(mean_of_present(theirs), medians, newest_known))


def rival_measures(settings: Settings, records: Floats, ours: Measures, newest_known: Floats) -> Measures:
    """The losses of RIVALS in some rounds of forecasts, beside the "issued" measures of those rounds."""
    forecasts = rival_forecasts(settings.layout.context(records).T, newest_known)
    return beside(ours, list(RIVALS), scalar_loss(settings)(forecasts, records[:, OUTCOME]))


def newest_known_outcomes(stream: StreamHistory, first: int = 0, last: int = 0) -> Floats:
    """For each kept round, the latest outcome of its own series that its decision could learn from.

    It is NaN where there was none. Where an outcome is not one number, it is 0 if there was any.
    Given a `first` and a `last` round, it is for those alone, from the outcomes that came among them.
    """
    events = (stream.event_opening(first) - 1, stream.event_opening(last)) if first else (0, None)
    series, issue, found = np.sort([0.0, *stream.texts]), np.full(2, ABSENT), list[Floats]()
    newest, parts = np.tile([-np.inf, -np.inf, ABSENT], (len(series), 1)), [np.empty((0, _RIPE + 1))]
    for part in chain(stream.parts(*events), [None]):
        parts += [_with_timing(stream, series, *part)] if part else []
        # Each batch begins with the outcomes that still wait, so it must be large beside those.
        if not part or sum(map(len, parts)) > 2 * len(parts[0]) + _LEAST_BATCH:
            known, waiting = _follow(np.concatenate(parts), bool(stream.settings.cuts_days), issue, newest)
            found.append(known)
            parts = [waiting]
    return np.concatenate(found)


def _with_timing(stream: StreamHistory, series: Floats, block: Block, start: int, stop: int) -> Floats:
    """The block's records as far as the outcome, with their true due moments, and then _SERIES and _RIPE."""
    records, era = block.events.records[start:stop], stream.blocks.log.eras[block.header.era].settings
    ripe = np.ceil(records[:, ROUND] / era.together) * era.together + era.delay
    events = np.column_stack(
        [records[:, : OUTCOME + 1], series[:-1].searchsorted(era.layout.series(records)), ripe]
    )
    events[:, DUE] = np.fmax(
        np.fmax(records[:, DUE], records[:, TIME] + (era.delay_microseconds or ABSENT)), -np.inf
    )
    return events


@step
def _is_known(events: Floats, row: int, issue: Floats, ends_group: bool) -> bool:
    """As `Issue.follows` in the reducer. A very full day whose timing was assumed is learned in groups."""
    time, due, is_by_time = events[row, TIME], events[row, DUE], np.isnan(events[row, KNOWN])
    is_due = (time if ends_group and is_by_time and np.isnan(events[row, ISSUED]) else due) <= issue[0]
    return bool(due == -np.inf or (is_due and not (is_by_time and time >= issue[1])))


@step
def _learn(events: Floats, row: int, newest: Floats) -> None:
    own = newest[int(events[row, _SERIES])]
    time = np.fmax(events[row, TIME], -np.inf)
    outcome = events[row, OUTCOME]
    if (time, events[row, ROUND]) > (own[0], own[1]):
        own[0], own[1], own[2] = time, events[row, ROUND], 0.0 if np.isnan(outcome) else outcome


@compiled
def _follow(events: Floats, cuts_days: bool, issue: Floats, newest: Floats) -> tuple[Floats, Floats]:
    """The newest known outcome for each round that these events open, and the outcomes that still wait.

    `issue` is the latest issue's moment and earliest time. `newest` is each series' time, round and outcome.
    """
    found, unripe, held = [0.0][:0], [(0.0, 0)][:0], [(0.0, 0)][:0]  # Empty lists whose types numba knows.
    for row in range(len(events)):
        kind, time, issued = events[row, KIND], events[row, TIME], events[row, ISSUED]
        if kind <= DECIDED:
            moment = time if np.isnan(issued) else issued
            issue[0], issue[1] = moment, np.fmin(time, issue[1] if moment == issue[0] else ABSENT)
            while unripe and unripe[0][0] < events[row, ROUND]:
                heappush(held, (events[unripe[0][1], DUE], heappop(unripe)[1]))
            ends_group = cuts_days and len(held) >= LARGEST_ASSUMED_GROUP
            while held and _is_known(events, held[0][1], issue, ends_group):
                _learn(events, heappop(held)[1], newest)
            found.append(newest[int(events[row, _SERIES]), 2])
        if kind in (WHOLE_ROUND, OBSERVED):
            heappush(unripe, (events[row, _RIPE], row))
    waiting = events[np.sort(np.array([row for _, row in unripe + held]))]
    waiting[:, KIND] = OBSERVED
    return np.array(found), waiting
