"""The simple forecasts that combining has to beat, beside the best expert."""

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
    Ints,
)
from saol_es.model.losses import scalar_loss
from saol_es.model.problems.base import mean_of_present
from saol_es.model.scores import beside
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import Measures
from saol_es.model.timing import issue_moments
from saol_es.reducer.engine import LARGEST_ASSUMED_GROUP

AVERAGE, MEDIAN, LAST_OUTCOME = "average", "median", "last outcome"
# Each rival's name in a table, and in a sentence.
RIVALS = {
    AVERAGE: "the plain average",
    MEDIAN: "the median",
    LAST_OUTCOME: "repeating the newest known outcome",
}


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


def newest_known_outcomes(stream: StreamHistory) -> Floats:
    """For each kept round, the outcome with the latest time among those that its decision could learn from.

    It is NaN where there was none. Where an outcome is not one number, it is 0 if there was any.
    """
    parts = []
    for block, start, stop in stream.parts():
        settings = stream.blocks.log.eras[block.header.era].settings
        records = block.events.records[start:stop, : OUTCOME + 1].T.copy()
        # How many rounds must be decided before an outcome is learned, by the settings that count rounds.
        wait = np.ceil(records[ROUND] / settings.together) * settings.together + settings.delay
        if settings.delay_microseconds:
            records[DUE] = np.fmax(records[DUE], records[TIME] + settings.delay_microseconds)
        parts.append(np.vstack([records, wait]))
    events, pruned = np.hstack(parts), stream.pruned.rounds
    opens, brings = events[KIND] <= DECIDED, (events[KIND] == WHOLE_ROUND) | (events[KIND] == OBSERVED)
    rounds, outcomes = events.compress(opens, axis=1), events.compress(brings, axis=1)
    in_time = _first_in_time(stream.settings, rounds.T, outcomes.T, pruned)
    firsts = np.max([opens.cumsum()[brings], outcomes[-1].astype(np.int64) - pruned, in_time], axis=0)
    by_age = np.lexsort((outcomes[ROUND], np.nan_to_num(outcomes[TIME], nan=-np.inf)))
    # For each round, the greatest rank in age among the outcomes that it is the first to learn from.
    newest = np.full(rounds.shape[1] + 1, -1)
    np.maximum.at(newest, np.minimum(firsts, rounds.shape[1])[by_age], np.arange(len(by_age)))
    values: Floats = np.append(np.nan_to_num(outcomes[OUTCOME])[by_age], ABSENT)
    return values[np.maximum.accumulate(newest[:-1])]


def _first_in_time(settings: Settings, rounds: Floats, outcomes: Floats, pruned: int) -> Ints:
    """For each outcome, the place of the first round that was issued once it was due, as the reducer has it.

    In a log whose rounds are out of order this may be too early, which only makes the rival harder to beat.
    """
    moments, due = np.nan_to_num(issue_moments(rounds), nan=-np.inf), outcomes[:, DUE]
    firsts = np.maximum.accumulate(moments).searchsorted(due)
    is_by_time = np.isnan(outcomes[:, KNOWN])
    if settings.assumes_timing:
        places = outcomes[:, ROUND].astype(np.int64) - 1 - pruned
        _, day_starts, days = np.unique(due, return_index=True, return_inverse=True)
        group_ends = (
            places + LARGEST_ASSUMED_GROUP - (places - places[day_starts][days]) % LARGEST_ASSUMED_GROUP
        )
        firsts = np.where(is_by_time & np.isnan(outcomes[:, ISSUED]), np.minimum(firsts, group_ends), firsts)
    # Whoever still forecasts a time does not know its outcome. An issue's first round has its earliest time.
    starts_issue = np.append(True, moments[1:] != moments[:-1])
    earliest = np.where(starts_issue, np.nan_to_num(rounds[:, TIME], nan=np.inf), -np.inf)
    past = np.maximum.accumulate(earliest).searchsorted(
        np.nan_to_num(outcomes[:, TIME], nan=-np.inf), "right"
    )
    return np.where(np.isnan(due), 0, np.where(is_by_time, np.maximum(firsts, past), firsts))
