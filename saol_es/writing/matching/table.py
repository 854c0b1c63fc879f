"""Stored and incoming events side by side, as arrays that the join reads, and those that it fills."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    DECIDED,
    ISSUED,
    KIND,
    OBSERVED,
    OUTCOME,
    ROUND,
    Bools,
    Events,
    Floats,
    Ints,
    Layout,
)
from saol_es.model.names import is_feature
from saol_es.writing.matching.identity import BY_TIME, BY_TIME_AND_ISSUE, NONE, Keys, codes_for
from saol_es.writing.matching.policy import Policy, Progress
from saol_es.writing.matching.precision import fields_of

# What is noted of each event: the row with its outcome, its round, the verdict that made it, and the event
# with that round's outcome before.
GIVER, OPENER, VERDICT, PREVIOUS = range(4)


class Table(NamedTuple):
    """The stored events, and from row `first` on the incoming ones. A round is known by its opening row."""

    records: Floats
    first: int
    series: Floats
    # By way of looking up, and by row.
    codes: Ints
    # The first row of each row's tie: the rows of a table that stand together and share a key.
    # It is 0 where the tie goes on from the source's last batch.
    ties: Ints
    goes_by_time: Bools
    has_forecasts: Bools
    has_outcome: Bools
    # Whether the row gives only an outcome, and whether it could open a round.
    is_outcome_alone: Bools
    may_open: Bools
    forecast_fields: Ints
    quantile_fields: Ints
    outcome_fields: Ints
    is_live: bool
    corrections: bool
    # Whether the source is appended, and has been no repeat of the log so far.
    appends: bool
    # In order of arrival a time can come back, so the rounds that the source added, from this on, are no
    # earlier copies of its rows. Otherwise NaN.
    own_from: float


class Joined(NamedTuple):
    """What the join has found so far. Unless it says otherwise, an array has an entry for each row."""

    verdicts: Ints
    # The round that the row is about.
    rounds: Ints
    # The rounds with one key are a list: its ends by way and code, and its links by way and round.
    heads: NDArray[np.int32]
    tails: NDArray[np.int32]
    links: NDArray[np.int32]
    # By round: the last row with no outcome that was paired with it, and the last with one.
    claims: Ints
    # By round, the event with its newest outcome; the events; and how many those are, as one number.
    newest: Ints
    events: Ints
    event_count: Ints


def table_of(
    layout: Layout, events: Events, keys: Keys, is_closed: Bools, progress: Progress, policy: Policy
) -> Table:
    """`keys` are those of the last of the events. A row that `is_closed` may open no round."""
    records, first = events.records, len(events) - len(keys.numbers)
    width, kinds, stored = records.shape[1], records[:, KIND], np.zeros(first, bool)
    # Who is present among experts or arms is known from their losses, so only features are left to compare.
    given = fields_of(layout.given, width)
    is_context = np.array([is_feature(name) or not layout.is_paired for name in events.columns], bool)
    forecast_fields, outcome_fields = given[is_context], np.append(OUTCOME, given[~is_context])
    has_forecasts = _has_any(records, forecast_fields)
    is_outcome_alone = (kinds == OBSERVED) | ((kinds == CORRECTED) & (layout.is_paired | ~has_forecasts))
    goes_by_time = np.append(stored, keys.goes_by_time)
    series, numbers = layout.series(records), np.append(records[:first, ROUND], keys.numbers)
    codes = codes_for(events, series, numbers, bool(keys.goes_by_time.any()))
    may_tie = goes_by_time & (kinds <= DECIDED) & (not policy.live)
    is_tied = np.append(False, may_tie[1:] & may_tie[:-1] & (np.diff(codes[BY_TIME_AND_ISSUE]) == 0))
    ties = np.maximum.accumulate(np.where(is_tied, 0, np.arange(len(events))))
    start = may_tie.argmax()
    if len(progress.tied) and progress.ends_at(layout, records[start]):
        ties[ties == start] = 0
    is_apart = progress.has_added or not (progress.rows or progress.runs)
    return Table(
        *(records, first, series, codes, ties, goes_by_time),
        *(has_forecasts, _has_any(records, outcome_fields), is_outcome_alone),
        np.append(stored, ~is_closed) & ~is_outcome_alone,
        *(forecast_fields, fields_of(layout.expert_quantiles, width), outcome_fields),
        *(policy.live, policy.corrections, policy.append and is_apart and not policy.corrections),
        progress.added_from if policy.arrival_order and not policy.live else ABSENT,
    )


def _has_any(records: Floats, fields: Ints) -> Bools:
    """The first field settles it for most rows, which spares a pass over all of them."""
    found = np.asarray(~np.isnan(records[:, fields[:1]]).all(axis=1))
    found[~found] = ~np.isnan(records[~found][:, fields]).all(axis=1)
    return found


def nothing_joined(table: Table, progress: Progress) -> Joined:
    size, times, numbers = len(table.records), table.codes[BY_TIME] + 1, table.records[: table.first, ROUND]
    # A row makes one event, and a round is settled once; but an outcome alone may correct every horizon.
    is_wide = table.is_outcome_alone & table.goes_by_time
    issues = len(np.unique(table.records[:, ISSUED])) if is_wide.any() else 0
    most_events = 2 * size + np.minimum(np.bincount(times)[times[is_wide]], issues).sum()
    # The last head stays NONE, and stands for the code NONE.
    heads, tails, links = np.full((3, len(table.codes), size + 1), NONE, np.int32)
    verdicts, rounds, newest = np.full((3, size), NONE)
    claims = np.full((size, 2), NONE)
    if len(progress.tied):
        claims[: table.first, 0][np.isin(numbers, progress.tied)] = 0
        claims[: table.first, 1][np.isin(numbers, np.setdiff1d(progress.tied, progress.awaited))] = 0
    events = np.empty((most_events, PREVIOUS + 1), np.int64)
    return Joined(verdicts, rounds, heads, tails, links, claims, newest, events, np.zeros(1, np.int64))
