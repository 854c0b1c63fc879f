"""A row's key, and what the log holds under it.

The key is the round number that a caller gave; else the id; else the series, time and issue; else the
position. A round that was stored with no id is found by the row's next key.
"""

from typing import Any, NamedTuple

import numpy as np

from saol_es.history.ids import NO_ID
from saol_es.model.events import (
    ABSENT,
    ISSUED,
    KIND,
    OBSERVED,
    ROUND,
    SERIES,
    TIME,
    Bools,
    Events,
    Floats,
    Ints,
)
from saol_es.reducer.compiler.compiling import step
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.incoming import Part
from saol_es.writing.matching.policy import Policy, Progress


class Keys(NamedTuple):
    """What each row is looked up by, apart from its id."""

    # The round's number, or that of the round at the row's position, where either counts.
    numbers: Floats
    goes_by_time: Bools


@step
def is_past_every_round(time: Any, issued: Any, latest_time: float, latest_issue: float) -> Any:
    """Of numbers or arrays: whether a time or issue is later than a stream's, so names none of its rounds."""
    return (time > latest_time) | (issued > latest_issue)


def ids_suffice(stream: OpenStream, policy: Policy) -> bool:
    """Whether a row with an unknown id is new. It may not be where the stream began without ids.

    A feed's decisions among experts or arms have no forecasts that could show them to be stored rounds.
    """
    is_exact = policy.direct or (policy.live and stream.settings.layout.is_paired)
    return is_exact or not stream.state.rounds or bool(stream.first_round.id)


def shares_only_positions(stream: OpenStream, events: Events, progress: Progress, policy: Policy) -> bool:
    """Whether the rows have ids or times and the stream's first rounds do not, so that positions count."""
    if not (progress.is_in_step and progress.rows < progress.positions_held(stream.state.rounds, policy)):
        return False
    first, has_id = stream.first_round, bool(events.packed_ids)
    has_time = not np.isnan(events.records[0, TIME])
    return (has_id or has_time) and not (has_id and first.id) and not (has_time and first.has_time)


def keys_of(stream: OpenStream, part: Part, progress: Progress, policy: Policy) -> Keys:
    records, has_id = part.events.records, part.id_hashes != NO_ID
    numbers = records[:, ROUND].copy()
    has_time = ~np.isnan(records[:, TIME]) & np.isnan(numbers)
    if not policy.live:
        is_placed = ~(has_id | has_time) | shares_only_positions(stream, part.events, progress, policy)
        positions = progress.positions(len(records), policy)
        numbers = np.where(is_placed & (records[:, KIND] != OBSERVED), positions, ABSENT)
    return Keys(numbers, has_time & ~has_id if ids_suffice(stream, policy) else has_time)


def stored_events(stream: OpenStream, part: Part, keys: Keys) -> Events:
    """Every event of every round that a row may be about."""
    numbers = keys.numbers[keys.numbers <= stream.state.rounds]
    if part.events.packed_ids:
        numbers = np.concatenate([numbers, stream.index().rounds_like(part.id_hashes)])
    return events_of_times(stream, part.events.records, keys.goes_by_time, numbers)


def events_of_times(stream: OpenStream, records: Floats, is_chosen: Bools, numbers: Floats) -> Events:
    """Every event of the rounds that have the series and time of a chosen record, or one of the numbers."""
    is_chosen = is_chosen & (records[:, TIME] <= stream.latest_time)
    times = records[is_chosen, TIME]
    if not (len(times) or len(numbers)):
        return Events(records[:0], ())
    history = stream.history()
    # Rows that cover most series of their times, as a day's outcomes do, have no use for the index.
    if stream.settings.series and 2 * len(times) < len(np.unique(times)) * len(stream.texts):
        numbers = np.append(
            numbers, stream.series_index.rounds_like(history, records[is_chosen, SERIES], times)
        )
        # The index lacks the pruned rounds that still await their outcomes.
        times = times[times <= stream.pruned.latest_time]
    if not len(numbers):
        return history.events_where(TIME, times)
    numbers = np.append(numbers, history.events_where(TIME, times).records[:, ROUND])
    return history.events_where(ROUND, numbers)


def are_held(stream: OpenStream, hashes: Ints, last_round: int) -> Bools:
    """Whether a round up to that one has each of these ids.

    The index does not say which id a round has, so the ids are halved until all or none of them are held.
    """
    rounds = stream.index().rounds_like(hashes)
    count = len(np.unique(rounds[rounds <= last_round]))
    if not count or count >= len(np.unique(hashes[hashes != NO_ID])):
        return np.asarray((hashes != NO_ID) & bool(count))
    return np.concatenate([are_held(stream, half, last_round) for half in np.array_split(hashes, 2)])


def were_pruned(stream: OpenStream, part: Part, keys: Keys) -> Bools:
    """Whether each row's key lies among the pruned rounds, of which only the hashes of the ids are left."""
    pruned, records = stream.pruned, part.events.records
    is_later = is_past_every_round(
        records[:, TIME], records[:, ISSUED], pruned.latest_time, pruned.latest_issue
    )
    by_id = bool(part.events.packed_ids) and are_held(stream, part.id_hashes, pruned.rounds)
    return np.asarray((keys.numbers <= pruned.rounds) | (keys.goes_by_time & ~is_later) | by_id)
