"""What the log holds, or held before it was pruned, of the rounds that incoming rows may be about."""

import numpy as np

from saol_es.history.ids import NO_ID
from saol_es.model.events import ISSUED, ROUND, SERIES, TIME, Bools, Events, Floats, Ints
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.identity import Keys


def stored_events(stream: OpenStream, events: Events, keys: Keys) -> Events:
    """Every event of every round that a row may be about."""
    numbers = keys.numbers[keys.numbers <= stream.state.rounds]
    if events.packed_ids:
        numbers = np.append(numbers, stream.index().rounds_like(keys.id_hashes))
    return events_of_times(stream, events.records[keys.goes_by_time, : SERIES + 1], numbers)


def events_of_times(stream: OpenStream, records: Floats, numbers: Floats) -> Events:
    """Every event of the rounds that have the series and the time of a record, or one of the numbers."""
    history, records = stream.history(), records[records[:, TIME] <= stream.latest_time]
    times = records[:, TIME]
    if stream.settings.series and len(records):
        numbers = np.append(numbers, stream.series_index.rounds_like(history, records))
        # The index lacks the pruned rounds that still await their outcomes.
        times = times[times <= stream.pruned.latest_time]
    if not len(numbers):
        return history.events_where(TIME, times)
    at_times = history.events_where(TIME, times).records[:, ROUND] if len(times) else ()
    return history.events_where(ROUND, np.append(numbers, at_times))


def are_held(stream: OpenStream, hashes: Ints, last_round: int) -> Bools:
    """Whether a round up to that one has each of these ids.

    The index does not say which id a round has, so the ids are halved until all or none of them are held.
    """
    rounds = stream.index().rounds_like(hashes)
    count = len(np.unique(rounds[rounds <= last_round]))
    if not count or count >= len(np.unique(hashes[hashes != NO_ID])):
        return np.asarray((hashes != NO_ID) & bool(count))
    return np.concatenate([are_held(stream, half, last_round) for half in np.array_split(hashes, 2)])


def were_pruned(stream: OpenStream, events: Events, keys: Keys) -> Bools:
    """Whether each row's key lies among the pruned rounds, of which only the hashes of the ids are left."""
    pruned, records = stream.pruned, events.records
    if not pruned.rounds:
        return np.zeros(len(events), bool)
    is_later = (records[:, TIME] > pruned.latest_time) | (records[:, ISSUED] > pruned.latest_issue)
    by_id = bool(events.packed_ids) and are_held(stream, keys.id_hashes, pruned.rounds)
    found: Bools = (keys.numbers <= pruned.rounds) | (keys.goes_by_time & ~is_later) | by_id
    return found
