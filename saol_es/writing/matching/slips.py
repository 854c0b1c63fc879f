"""Slips of a whole source that would spoil a log for good: a mistyped year, and a zone given late."""

from datetime import tzinfo

import numpy as np

from saol_es.history.alignment import under
from saol_es.inputs.rows import Rows
from saol_es.model.events import TIME, Events, Ints
from saol_es.model.options import Option
from saol_es.model.times import DAY, to_datetime, to_microseconds, to_text
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.faults import Fault
from saol_es.writing.matching.incoming import Part
from saol_es.writing.matching.policy import Policy, Progress
from saol_es.writing.matching.verdicts import DIFFERENT, likeness

_TIMES_THE_SPAN = 3


def slip_of(stream: OpenStream, source: Rows, part: Part, progress: Progress, policy: Policy) -> Fault | None:
    zones = policy.zones if stream.state.rounds and not progress.rows else None
    return _stray_time(stream, source, part.events, part.rows) or (
        zones and _late_zone(stream, part.events, zones)
    )


def _stray_time(stream: OpenStream, source: Rows, events: Events, rows: Ints) -> Fault | None:
    """Refuse a row that was put last for its time, far past all the others, which were in order.

    Once stored, it would bar every round until that time.
    """
    times = events.records[:, TIME]
    if source.origins is None or source.issued is not None or source.known is not None or len(times) < 3:
        return None
    if not times[-1] - times[-2] > max(DAY, _TIMES_THE_SPAN * (times[-2] - times[0])):
        return None
    series = stream.settings.layout.series(events.records)
    own = np.flatnonzero(series == series[-1])
    origins = source.origins[rows[own]]
    later = own[origins > origins[-1]]
    if not len(later) or (np.diff(origins[:-1]) < 0).any():
        return None
    cause = (
        f"{to_text(times[-1])} is far later than the rows after it, which end at {to_text(times[-2])}. "
        "Mend the time if it is wrong, and else move the row to the end."
    )
    return Fault(len(rows) - 1, cause, TIME, stops=True, held_from=int(later[0]))


def _late_zone(stream: OpenStream, events: Events, zones: tuple[tzinfo, tzinfo]) -> Fault | None:
    """Refuse a source whose first row is a stored round only if its clock time is read in the log's zone."""
    (stored_zone, given_zone), record, layout = zones, events.records[0], stream.settings.layout
    if np.isnan(record[TIME]) or np.isnan(layout.given(record)).all():
        return None
    as_stored = to_microseconds(to_datetime(record[TIME]).astimezone(given_zone).replace(tzinfo=stored_zone))
    stored = under(
        layout, stream.history().events_where(TIME, np.array([as_stored, record[TIME]])), events.columns
    )
    fields = np.arange(layout.header + layout.is_paired, len(record), layout.stride)
    own = stored.records[layout.series(stored.records) == layout.series(record)]
    times = {old[TIME] for old in own if likeness(record, old, fields, True, False) != DIFFERENT}
    if not times or record[TIME] in times:
        return None
    cause = (
        f"the log has this row at {to_text(as_stored)}, as it read times in {stored_zone}. Read in "
        f"{given_zone}, it would be counted again. Leave out ",
        Option("timezone"),
        ", or make a new log with it.",
    )
    return Fault(0, cause, TIME, is_conflict=True, stops=True)
