"""Finding the incoming events that a stream has no room for."""

import numpy as np

from saol_es.model.events import DECIDED, KIND, Events, Ints
from saol_es.model.limits import MAX_LABELS
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.faults import Fault, first_error
from saol_es.writing.matching.incoming import Batch
from saol_es.writing.names import adopted


def fitted(stream: OpenStream, events: Events, rows: Ints) -> tuple[Events, Ints, list[Fault]]:
    """The events that fit, under the stream's columns followed by any new ones; and their rows."""
    events, faults = adopted(stream.settings, events, stream.columns, stream.labels), list[Fault]()
    while len(rows) and (misfits := _misfits(stream, events)):
        faults += (fault.among(rows) for fault in misfits)
        kept = np.delete(np.arange(len(rows)), [fault.row for fault in misfits])
        events, rows = events.take(kept), rows[kept]
    return events, rows, faults


def previewed(stream: OpenStream, batch: Batch) -> Events:
    """The events of a batch of one stream, ready for `stream.extend`. Its first fault is raised."""
    faults = batch.faults
    if not faults:
        events, _, faults = fitted(stream, batch.streams[stream.name], batch.order)
    if refused := first_error(batch.rows, (), faults):
        raise refused[1]
    return events


def _misfits(stream: OpenStream, events: Events) -> list[Fault]:
    most = stream.settings.max_columns
    if len(events.columns) > most or len(events.labels) > MAX_LABELS:
        cause = f"a stream takes at most {most:,} columns and {MAX_LABELS:,} labels, and this is one more."
        lineups = stream.lined_up(events)[1]
        if past := [each for each in lineups if len(each.columns) > most or len(each.labels) > MAX_LABELS]:
            return [Fault(each.start, cause) for each in past]
    return _wrong_coordinates(stream, events) if stream.settings.problem_type.is_point else []


def _wrong_coordinates(stream: OpenStream, events: Events) -> list[Fault]:
    layout, records = stream.settings.layout, events.records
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
    return [Fault(row, cause, events.columns[int((given[row] != fixed).argmax())]) for row in rows.tolist()]
