"""Putting incoming events under a stream's own columns, and finding those that it has no room for."""

import numpy as np

from saol_es.model.events import DECIDED, KIND, Events
from saol_es.model.limits import MAX_LABELS
from saol_es.model.settings import Settings
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.faults import Fault, first_error
from saol_es.writing.matching.incoming import Batch, Incoming
from saol_es.writing.names import adopted

# A cause and a column, by row.
Misfits = dict[int, tuple[str, str | None]]


def fitted(settings: Settings, stream: OpenStream, incoming: Incoming) -> tuple[Incoming, list[Fault]]:
    """The events under the stream's columns followed by any new ones, less those that do not fit."""
    events = adopted(settings, incoming.events, stream.columns, stream.labels)
    incoming = incoming if events is incoming.events else incoming._replace(events=events)
    faults: list[Fault] = []
    while len(incoming.rows) and (misfits := _misfits(settings, stream, incoming.events)):
        faults += (Fault(int(incoming.rows[row]), *why) for row, why in misfits.items())
        incoming = incoming.take(np.delete(np.arange(len(incoming.rows)), list(misfits)))
    return incoming, faults


def previewed(stream: OpenStream, batch: Batch) -> Events:
    """The events of a batch of one stream, ready for `stream.extend`. Its first fault is raised."""
    faults = batch.faults
    if not faults:
        incoming, faults = fitted(stream.settings, stream, batch.streams[stream.name])
    if refused := first_error(batch.rows, (), faults):
        raise refused[1]
    return incoming.events


def _misfits(settings: Settings, stream: OpenStream, events: Events) -> Misfits:
    if len(events.columns) > settings.max_columns or len(events.labels) > MAX_LABELS:
        cause = (
            f"a stream takes at most {settings.max_columns:,} columns and {MAX_LABELS:,} labels, and "
            "this is one more."
        )
        _, lineups = stream.lined_up(events)
        if past := [
            each.start
            for each in lineups
            if len(each.columns) > settings.max_columns or len(each.labels) > MAX_LABELS
        ]:
            return dict.fromkeys(past, (cause, None))
    return _wrong_coordinates(settings, stream, events) if settings.problem_type.is_point else {}


def _wrong_coordinates(settings: Settings, stream: OpenStream, events: Events) -> Misfits:
    layout, records = settings.layout, events.records
    given = ~np.isnan(
        np.where(records[:, KIND, None] == DECIDED, layout.context(records), layout.feedback(records))
    )
    fixed = (
        np.arange(len(events.columns)) < len(stream.columns)
        if stream.columns
        else given[given.any(axis=1).argmax()]
    )
    cause = "every round needs a value for each coordinate of the first round, and for no other."
    rows = np.flatnonzero(given.any(axis=1) & (given != fixed).any(axis=1))
    return {row: (cause, events.columns[int((given[row] != fixed).argmax())]) for row in rows.tolist()}
