"""Outcomes that came before their decisions. They wait in a note, outside the chain."""

from typing import NamedTuple

import numpy as np

from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    KIND,
    KNOWN,
    OBSERVED,
    OUTCOME,
    SERIES,
    TIME,
    Events,
    Floats,
    Layout,
    pack_ids,
)
from saol_es.storage.sealed import PARKED, pack_note, unpack_note
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.names import extended


class Parked(NamedTuple):
    """An outcome that waits for its decision, by id, or by time and series."""

    key: str | float
    outcome: float | str
    is_correction: bool
    known: float | None = None
    series: float = 0.0


def parked_in(stream: OpenStream) -> list[Parked]:
    return [Parked(*each) for each in unpack_note((PARKED, stream.name), stream.parked_note) or ()]


def parked_note(stream: str, parked: list[Parked]) -> bytes | None:
    """Earlier releases can still read the note where no outcome has the fields that they lack."""
    trimmed = [each if each.series else each[: -2 if each.known is None else -1] for each in parked]
    return pack_note((PARKED, stream), trimmed) if parked else None


def parked_events(layout: Layout, parked: list[Parked], like: Events) -> Events:
    labels = extended(
        like.labels, tuple(sorted({each.outcome for each in parked if isinstance(each.outcome, str)}))
    )
    records = np.full((len(parked), like.records.shape[1]), ABSENT)
    for record, (key, outcome, is_correction, known, _) in zip(records, parked, strict=True):
        record[KIND] = CORRECTED if is_correction else OBSERVED
        record[[TIME, KNOWN]] = ABSENT if isinstance(key, str) else key, ABSENT if known is None else known
        record[OUTCOME] = labels.index(outcome) if isinstance(outcome, str) else outcome
    if layout.is_extended:
        records[:, SERIES] = [each.series for each in parked]
    ids = [each.key if isinstance(each.key, str) else "" for each in parked]
    return Events(records, like.columns, labels, pack_ids(ids))


def waiting_in(events: Events, series: Floats, corrections: bool) -> list[list[Parked]]:
    """These outcomes by key, oldest first, less those that would only repeat one before them."""
    waiting: dict[str | tuple[float, float], list[Parked]] = {}
    fields = events.records[:, [KIND, TIME, KNOWN, OUTCOME]].tolist()
    for round_id, key, (kind, time, known, outcome) in zip(
        events.ids(), series.tolist(), fields, strict=True
    ):
        outcome = events.labels[int(outcome)] if events.labels else outcome
        parked = Parked(round_id or time, outcome, kind == CORRECTED, known if known == known else None, key)
        earlier = waiting.setdefault(round_id or (key, time), [])
        if parked not in (earlier[-1:] if parked.is_correction or corrections else earlier):
            earlier.append(parked)
    return list(waiting.values())
