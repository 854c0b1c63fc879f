"""Putting incoming events under a stream's names, less those that it has no room for."""

import numpy as np

from saol_es.model.events import DECIDED, KIND, Events
from saol_es.model.limits import MAX_LABELS
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.faults import Fault
from saol_es.writing.matching.incoming import Part
from saol_es.writing.names import adopted


def fitted(stream: OpenStream, part: Part) -> tuple[Part, list[Fault]]:
    """The events that fit, under the stream's columns followed by any new ones; and the others' faults."""
    part = Part(adopted(stream.settings, part.events, stream.columns, stream.labels), *part[1:])
    faults = list[Fault]()
    while len(part.rows) and (misfits := _misfits(stream, part.events)):
        faults += (fault.among(part.rows) for fault in misfits)
        part = part.without(faults)
    return part, faults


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
