"""A row's key: the round number that a caller gave, else its id, else its series, time and issue, else its
position.

A round that was stored with no id is found by the row's next key.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from saol_es.history.ids import NO_ID
from saol_es.inputs.values.arrays import codes_of
from saol_es.inputs.values.ranks import joint_ranks, ranks
from saol_es.model.events import (
    ABSENT,
    ISSUED,
    KIND,
    OBSERVED,
    ROUND,
    TIME,
    Bools,
    Events,
    Floats,
    Ints,
    id_starts,
)
from saol_es.reducer.compiler.compiling import step
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.policy import Policy, Progress

# The ways to look a round up. A time is always that of one series. A position is looked up as the
# number of the round that stands there.
BY_NUMBER, BY_ID, BY_TIME_AND_ISSUE, BY_TIME = range(4)
# No code, round or event.
NONE = -1
# So few times are sorted sooner than they are hashed.
_FEW = 1_024


class Keys(NamedTuple):
    """What each row is looked up by."""

    id_hashes: Ints
    # The round's number or the row's position, where either counts.
    numbers: Floats
    goes_by_time: Bools


@step
def is_past_every_round(time: float, issued: float, latest_time: float, latest_issue: float) -> bool:
    """Whether a time and issue are later than a stream's, so that they name none of its rounds."""
    return time > latest_time or issued > latest_issue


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
    first, has_id, has_time = (
        stream.first_round,
        bool(events.packed_ids),
        not np.isnan(events.records[0, TIME]),
    )
    return (has_id or has_time) and not (has_id and first.id) and not (has_time and first.has_time)


def keys_of(stream: OpenStream, events: Events, hashes: Ints, progress: Progress, policy: Policy) -> Keys:
    records = events.records
    has_number, has_id, has_time = ~np.isnan(records[:, ROUND]), hashes != NO_ID, ~np.isnan(records[:, TIME])
    is_placed = ~(has_id | has_time) | shares_only_positions(stream, events, progress, policy)
    positions = np.where(
        is_placed & (records[:, KIND] != OBSERVED), progress.positions(len(events), policy), ABSENT
    )
    return Keys(
        hashes,
        np.where(has_number, records[:, ROUND], positions),
        has_time & ~has_number & ~(has_id & ids_suffice(stream, policy)),
    )


def codes_for(events: Events, series: Floats, numbers: Floats, uses_times: bool) -> Ints:
    """For each way to look a round up, a small number that the events with the same key share."""
    records, codes = events.records, np.full((BY_TIME + 1, len(events)), NONE)
    [numbered] = (~np.isnan(numbers)).nonzero()
    codes[BY_NUMBER, numbered] = ranks(numbers[numbered].astype(np.int64))[0]
    if events.packed_ids:
        starts = id_starts(events.packed_ids)
        buffers = [None, pa.py_buffer(starts), pa.py_buffer(events.packed_ids)]
        ids = pa.Array.from_buffers(pa.large_binary(), len(events), buffers)
        codes[BY_ID] = np.where(np.diff(starts) > 1, codes_of(ids)[0], NONE)
    if uses_times:
        times, issues = records[:, TIME], records[:, ISSUED]
        codes[BY_TIME_AND_ISSUE:] = (
            np.sort(times).searchsorted(times) if len(times) < _FEW else ranks(times)[0]
        )
        if series.any():
            codes[BY_TIME_AND_ISSUE:] = joint_ranks([codes[BY_TIME], series], len(events))[0]
        if not np.isnan(issues).all():
            codes[BY_TIME_AND_ISSUE] = joint_ranks([codes[BY_TIME], issues], len(events))[0]
        codes[BY_TIME_AND_ISSUE:, np.isnan(times)] = NONE
    return codes
