"""The simple forecasts that combining has to beat, beside the best expert."""

from itertools import groupby

import numpy as np
from attrs import define, field
from numpy.typing import NDArray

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
    SERIES,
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
from saol_es.replay.scoring.panels import numbered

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


def newest_known_outcomes(stream: StreamHistory, first: int = 0, last: int = 0) -> Floats:
    """For each kept round, the latest outcome of its own series that its decision could learn from.

    It is NaN where there was none. Where an outcome is not one number, it is 0 if there was any.
    Given a `first` and a `last` round, it is for those alone, from the outcomes that came among them.
    """
    events = (stream.event_opening(first) - 1, stream.event_opening(last)) if first else (0, None)
    following, found = _Following(stream.settings, max(first - 1, stream.pruned.rounds)), [np.empty(0)]
    for era, parts in groupby(stream.parts(*events), lambda part: part[0].header.era):
        settings, waiting = stream.blocks.log.eras[era].settings, []
        for block, start, stop in parts:
            records = block.events.records[start:stop]
            waiting.append(np.column_stack([records[:, : OUTCOME + 1], settings.layout.series(records)]))
            # Each batch sorts the outcomes that are carried over, so it must be large beside those.
            if sum(map(len, waiting)) > 4 * len(following.outcomes):
                found.append(following.take(np.concatenate(waiting), settings))
                waiting = []
        found += [following.take(np.concatenate(waiting), settings)] if waiting else []
    return np.concatenate(found)


# Of an outcome: its round's series, time and number, its value, and what a decision must meet to learn from
# it. Its round must be `least` or later; it must be issued at `due` or later, unless its round has reached
# `latest`; and its issue must forecast only times later than `after`.
_OUTCOME = np.dtype(
    [(name, "f8") for name in ("series", "time", "round", "value", "least", "due", "latest", "after")]
)


@define
class _Following:
    """Follows the reducer's timing through a stream, some blocks at a time, so that memory stays small.

    In a log whose rounds are out of order it may learn too early, which only makes the rival harder to beat.
    """

    settings: Settings
    opened: int
    # Each series' newest outcome that has been learned, and those that have not been yet.
    outcomes: NDArray[np.void] = field(factory=lambda: np.empty(0, _OUTCOME))
    # When the last round was issued; the latest issue; and the latest time that any issue began with.
    last_issue: float = np.nan
    latest_issue: float = -np.inf
    latest_start: float = -np.inf
    # Where the timing is assumed: the first round of each day, by when that day's outcomes are due.
    day_starts: dict[float, float] = field(factory=dict)

    def take(self, events: Floats, era: Settings) -> Floats:
        """The newest known outcome for each round that these events open."""
        rounds = events[events[:, KIND] <= DECIDED]
        outcomes = np.append(self.outcomes, self._brought(events, era))
        self.outcomes = outcomes = outcomes[
            np.lexsort((outcomes["round"], outcomes["time"], outcomes["series"]))
        ]
        if not len(rounds):
            return np.empty(0)
        firsts, size, places = self._first_to_learn(rounds, outcomes), len(rounds), np.arange(len(outcomes))
        ours, theirs = np.split(numbered(np.append(rounds[:, SERIES], outcomes["series"])), [size])
        # For each round, taken series by series: the last of the sorted outcomes that it knows, or -1.
        order, newest = ours.argsort(kind="stable"), np.full(size + 1, -1)
        np.maximum.at(newest, (ours[order] * size + order).searchsorted(theirs * size + firsts), places)
        newest[order] = np.maximum.accumulate(newest[:-1])
        is_own = np.append(theirs, -1)[newest[:-1]] == ours
        # No outcome that is older than its series' newest known one can ever be the newest.
        known = np.zeros(size + len(outcomes), np.int64)
        np.maximum.at(known, theirs, places * (firsts < size))
        self.outcomes, self.opened = outcomes[places >= known[theirs]], self.opened + size
        return np.where(is_own, np.append(outcomes["value"], ABSENT)[newest[:-1]], ABSENT)

    def _brought(self, events: Floats, era: Settings) -> NDArray[np.void]:
        brings = (events[:, KIND] == WHOLE_ROUND) | (events[:, KIND] == OBSERVED)
        opened = self.opened + (events[:, KIND] <= DECIDED).cumsum()[brings]
        records = events[brings].T
        numbers, times, is_by_time = records[ROUND], records[TIME], np.isnan(records[KNOWN])
        due = np.fmax(records[DUE], times + (era.delay_microseconds or np.nan))
        found = np.empty(len(numbers), _OUTCOME)
        found["series"], found["time"], found["round"] = records[SERIES], np.fmax(times, -np.inf), numbers
        found["value"], found["due"] = np.nan_to_num(records[OUTCOME]), np.fmax(due, -np.inf)
        found["least"] = 1 + np.maximum(opened, np.ceil(numbers / era.together) * era.together + era.delay)
        # Whoever still forecasts a time does not know its outcome, unless the outcome says when it was known.
        found["after"] = np.where(is_by_time & ~np.isnan(due), times, np.nan)
        found["latest"] = np.inf
        if self.settings.cuts_days:
            assumed = is_by_time & np.isnan(records[ISSUED]) & ~np.isnan(due)
            found["latest"][assumed] = self._after_groups(numbers[assumed], due[assumed])
        return found

    def _after_groups(self, numbers: Floats, due: Floats) -> Floats:
        """A very full day is learned in groups. For each round, this is the first one after its group."""
        days, firsts, places = np.unique(due, return_index=True, return_inverse=True)
        starts = np.array(list(map(self.day_starts.setdefault, days.tolist(), numbers[firsts].tolist())))
        return np.asarray(
            numbers + LARGEST_ASSUMED_GROUP - (numbers - starts[places]) % LARGEST_ASSUMED_GROUP
        )

    def _first_to_learn(self, rounds: Floats, outcomes: NDArray[np.void]) -> Ints:
        """For each outcome, the place of the first of these rounds to learn from it, or their count."""
        moments = np.fmax(issue_moments(rounds), -np.inf)
        # An issue's first round has its earliest time.
        starts_issue = moments != np.append(self.last_issue, moments[:-1])
        starts = np.where(starts_issue, np.fmin(rounds[:, TIME], np.inf), -np.inf)
        issues = np.maximum(np.maximum.accumulate(moments), self.latest_issue)
        starts = np.maximum(np.maximum.accumulate(starts), self.latest_start)
        self.last_issue, self.latest_issue, self.latest_start = moments[-1], issues[-1], starts[-1]
        in_time = np.minimum(issues.searchsorted(outcomes["due"]), outcomes["latest"] - self.opened - 1)
        past = np.where(np.isnan(outcomes["after"]), 0, starts.searchsorted(outcomes["after"], "right"))
        firsts = np.max([outcomes["least"] - self.opened - 1, in_time, past], axis=0)
        return np.asarray(firsts.clip(0, len(rounds)), np.int64)
