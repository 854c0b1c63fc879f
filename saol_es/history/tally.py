"""The running counts that a stream's tip carries, and the header that they give its next block."""

from math import inf
from typing import Any

import numpy as np

from saol_es.history.eras import Era
from saol_es.model.events import (
    CORRECTED,
    DECIDED,
    DECISION,
    DUE,
    FOREIGN,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    PROPENSITY,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Events,
    Floats,
)
from saol_es.reducer.compiler.compiling import compiled
from saol_es.storage.block import KIND_AND_ROUND, Header, Tip, omitted_after
from saol_es.storage.store import NO_POSITION


@compiled
def _count(
    records: Floats, rounds: int, omitted: int, is_paired: bool, spared: int, until: float
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """A tip's fields from `events` to `latest_time`, and those from `latest_issue` on."""
    events = opened = settled = undecided = corrections = used = late = total_lag = longest_lag = 0
    latest_time = latest_issue = -np.inf
    for row in range(len(records)):
        kind, time, issued = records[row, KIND], records[row, TIME], records[row, ISSUED]
        uses = KIND_AND_ROUND if kind != WHOLE_ROUND else 0
        for field in (TIME, ISSUED, KNOWN, DUE, FOREIGN):
            uses |= 0 if np.isnan(records[row, field]) else 1 << field
        if is_paired and not np.isnan(records[row, PROPENSITY]):
            uses |= 1 << PROPENSITY
        if uses & omitted or (time > until and row >= spared):
            break
        events, used = events + 1, used | uses
        latest_time = time if time > latest_time else latest_time
        if kind <= DECIDED:
            opened += 1
            settled += 1 if kind == WHOLE_ROUND else 0
            undecided += 1 if np.isnan(records[row, DECISION]) else 0
            moment = time if np.isnan(issued) else issued
            latest_issue = moment if moment > latest_issue else latest_issue
        elif kind == OBSERVED:
            lag = rounds + opened - int(records[row, ROUND])
            settled, late, total_lag = settled + 1, late + 1, total_lag + lag
            longest_lag = max(longest_lag, lag)
        elif kind == CORRECTED:
            corrections += 1
    return (
        (events, opened, settled, undecided, corrections, latest_time),
        (latest_issue, 0, used, 0, late, total_lag, longest_lag),
    )


def tallied(
    records: Floats,
    rounds_before: int = 0,
    omitted: int = 0,
    is_paired: bool = False,
    spared: int = 0,
    until: float = inf,
) -> Tip:
    """The counts of these events alone, as a tip that has no position.

    They stop before the first that needs an `omitted` field or has a time past `until`.
    The first `spared` events may have any time.
    """
    older, newer = _count(records, rounds_before, omitted, is_paired, spared, until)
    return Tip._make((NO_POSITION, b"", *older, 0, b"", *newer))


def advanced(tip: Tip, header: Header, added: Tip, head: bytes, committed: int, state: bytes) -> Tip:
    """The tip after more events of the block with that header."""
    events, latest_time = tip.events + added.events, max(tip.latest_time, added.latest_time)
    counts = (
        *(header.position(events - header.events_before), head, events, tip.rounds + added.rounds),
        *(tip.settled + added.settled, tip.undecided + added.undecided, tip.corrections + added.corrections),
        *(latest_time, committed, state),
    )
    if header.is_format_1:
        return Tip(*counts, latest_time)
    return Tip(
        *counts,
        *(max(tip.latest_issue, added.latest_issue), header.era, tip.used_fields | added.used_fields),
        *(tip.departed_columns, tip.late_outcomes + added.late_outcomes, tip.total_lag + added.total_lag),
        max(tip.longest_lag, added.longest_lag),
    )


def next_block(
    stream: str, tip: Tip, columns: tuple[str, ...], origin: bytes, era: Era, events: Events
) -> tuple[Header, Tip]:
    """The header of a block that begins with these events, and the tip to count them from.

    `tip` and `columns` are the stream's until then.
    """
    previous, layout = tip.head or origin, era.settings.layout
    header = Header(stream, tip.block + 1, tip.events, tip.rounds, events.columns, events.labels, previous)
    if era.settings.format == 1 and not era.number:
        return header, tip
    needed = tallied(events.records[:1], is_paired=layout.is_paired).used_fields
    if columns != events.columns[: len(columns)]:
        tip = tip._replace(departed_columns=tip.departed_columns + len({*columns} - {*events.columns}))
    omitted, has_spans = omitted_after(tip, needed, layout), era.settings.format > 2
    return header._replace(era=era.number, era_hash=era.hash, omitted=omitted, has_spans=has_spans), tip
