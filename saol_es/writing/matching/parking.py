"""Outcomes that came before their decisions. They wait in a note, outside the chain."""

import numpy as np

from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    KIND,
    KNOWN,
    OBSERVED,
    OUTCOME,
    TIME,
    Events,
    Ints,
    pack_ids,
)
from saol_es.writing.commit.stream import Parked
from saol_es.writing.names import extended


def parked_events(parked: list[Parked], like: Events) -> Events:
    labels = extended(
        like.labels, tuple(sorted({each.outcome for each in parked if isinstance(each.outcome, str)}))
    )
    records = np.full((len(parked), like.records.shape[1]), ABSENT)
    for record, (key, outcome, is_correction, known) in zip(records, parked, strict=True):
        record[KIND] = CORRECTED if is_correction else OBSERVED
        record[[TIME, KNOWN]] = ABSENT if isinstance(key, str) else key, ABSENT if known is None else known
        record[OUTCOME] = labels.index(outcome) if isinstance(outcome, str) else outcome
    ids = [each.key if isinstance(each.key, str) else "" for each in parked]
    return Events(records, like.columns, labels, pack_ids(ids))


def released(events: Events, order: Ints, early: Ints, openers: Ints) -> Ints:
    """The order, with each early row moved to just after the next that opens a round of its id or time.

    One that no row releases is left out.
    """
    ids, times = events.ids(), events.records[:, TIME].tolist()
    waiting: dict[str | float, list[int]] = {}
    moved, is_early, is_opener = list[int](), set(early.tolist()), set(openers.tolist())
    for row in order.tolist():
        if row in is_early:
            waiting.setdefault(ids[row] or times[row], []).append(row)
        else:
            moved += (
                [row, *waiting.pop(ids[row], ()), *waiting.pop(times[row], ())] if row in is_opener else [row]
            )
    return np.array(moved, np.int64)


def waiting_in(events: Events, corrections: bool) -> dict[str | float, list[Parked]]:
    """These outcomes by key, oldest first, less those that would only repeat one before them."""
    waiting: dict[str | float, list[Parked]] = {}
    fields = events.records[:, [KIND, TIME, KNOWN, OUTCOME]].tolist()
    for round_id, (kind, time, known, outcome) in zip(events.ids(), fields, strict=True):
        outcome = events.labels[int(outcome)] if events.labels else outcome
        parked = Parked(round_id or time, outcome, kind == CORRECTED, known if known == known else None)
        earlier = waiting.setdefault(parked.key, [])
        if parked not in (earlier[-1:] if parked.is_correction or corrections else earlier):
            earlier.append(parked)
    return waiting
