"""What a log has gained since an earlier moment, as someone who distrusts its operator would ask."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from math import inf
from typing import Any

import numpy as np

from saol_es.display import Table
from saol_es.history import History
from saol_es.history.blocks import commit_times
from saol_es.model.events import CORRECTED, DECIDED, ISSUED, KIND, OBSERVED, ROUND, TIME, Bools, Floats, Ints
from saol_es.model.times import to_local
from saol_es.model.timing import issue_moments
from saol_es.replay.checkpoint import Checkpoint
from saol_es.replay.verify.archives import Part, parts_of

# The most suspect first.
KINDS = ("backdated", "predated", "corrected", "settled", "added")
# Clocks differ a little, and a commit's time is taken before it can be seen.
_SLACK_MICROSECONDS = 60e6


def growth(
    history: History,
    archive: History | None,
    era: int,
    lengths: Mapping[str, int],
    pins: Sequence[Checkpoint] = (),
) -> dict[str, Any]:
    """Count and list the rounds that each stream has gained or had changed, past that era and those lengths.

    `pins` are checkpoints, oldest first, at which the log is known to have held no more than they do.
    """
    rows, made = list[dict[str, Any]](), np.array([-inf, *(pin.made for pin in pins)])
    for name in history.tips():
        held = np.maximum.accumulate([pin.streams[name].events if name in pin.streams else 0 for pin in pins])
        later, runs = parts_of(history.stream_at(name), archive, lengths.get(name, 0)), defaultdict(list)
        for kind, records in _gains(later, made, held):
            runs[kind].append(_merged(records[:, [ROUND, ROUND, TIME, TIME]]))
        for kind, parts in runs.items():
            rows += (_row(kind, name, *run) for run in _merged(np.vstack(parts)))
    counts = {kind: sum(row["rounds"] for row in rows if row["what"] == kind) for kind in KINDS}
    return counts | {
        "new_events": sum(tip.events for tip in history.tips().values()) - sum(lengths.values()),
        "new_streams": sum(not lengths.get(name) for name in history.tips()),
        "changes_of_settings": history.era.number - era,
        "growth": Table.from_dicts(sorted(rows, key=lambda row: KINDS.index(row["what"]))),
    }


def _gains(parts: Iterator[Part], made: Floats, held: Ints) -> Iterator[tuple[str, Floats]]:
    """`held` has the events in each checkpoint, and `made` their times after one for no checkpoint."""
    known_rounds = None
    for before, block, start, stop in parts:
        records = block.events.records[:stop, : ISSUED + 1]
        kinds, opens = records[:, KIND], records[:, KIND] <= DECIDED
        if known_rounds is None:
            known_rounds = before.rounds + int(opens[:start].sum())
        # Forecasts for several horizons go back and forth in time, but their issue times only advance.
        issues = issue_moments(records)
        frontier = np.fmax.accumulate(np.concatenate([[before.latest_issue], issues]))
        last_without = held.searchsorted(block.header.events_before + 1 + np.arange(stop))
        chosen: dict[str, Bools] = {
            "added": opens,
            "backdated": opens & (np.fmin(issues, records[:, TIME]) < frontier[:-1]),
            "predated": commit_times(block)[:stop] < made[last_without] - _SLACK_MICROSECONDS,
            "corrected": kinds == CORRECTED,
            "settled": (kinds == OBSERVED) & (records[:, ROUND] <= known_rounds),
        }
        for kind, rows in chosen.items():
            if rows[start:].any():
                yield kind, records[start:][rows[start:]]


def _merged(runs: Floats) -> Floats:
    """Merge runs of rounds that touch. A run is a row: first and last round, earliest and latest time."""
    first, last, earliest, latest = runs[np.argsort(runs[:, 0], kind="stable")].T
    starts = np.flatnonzero(np.concatenate([[True], first[1:] > np.maximum.accumulate(last)[:-1] + 1]))
    ends = np.maximum.reduceat(last, starts)
    times = np.fmin.reduceat(earliest, starts), np.fmax.reduceat(latest, starts)
    return np.column_stack([first[starts], ends, *times])


def _row(kind: str, stream: str, first: float, last: float, earliest: float, latest: float) -> dict[str, Any]:
    return {
        "what": kind,
        "stream": stream,
        "rounds": int(last - first + 1),
        "first": int(first),
        "last": int(last),
        "earliest": to_local(earliest, UTC),
        "latest": to_local(latest, UTC),
    }
