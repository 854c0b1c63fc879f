"""What an audit says of how its rounds came about: the timing, and changes of settings."""

from collections.abc import Collection
from datetime import tzinfo

import numpy as np

from saol_es.display import Table
from saol_es.history import History
from saol_es.model.events import ISSUED, KNOWN, ROUND, TIME
from saol_es.model.timing import describe
from saol_es.replay.audit.selection import Selection
from saol_es.replay.status import past_changes


def eras_of(selection: Selection) -> set[int]:
    """The eras of the log's settings, from that of the first round to that of the last."""
    stream, blocks = selection.stream, selection.stream.blocks
    if not (selection.last and blocks.tip.era):
        return {0} if selection.last else set()
    ends = (selection.first, selection.last)
    first, last = (blocks[blocks.number_with_event(stream.event_opening(end))].header.era for end in ends)
    return set(range(first, last + 1))


def timing_of(history: History, sample: Selection, all_came_later: bool) -> str | None:
    """When outcomes were learned from, at the range's end. The sample's ends show which times were given."""
    if not sample.last:
        return None
    settings = history.eras[max(eras_of(sample))].settings
    ends = sample.stream.events_where(ROUND, np.array([sample.first, sample.last], np.float64)).records
    has_times, has_issued, has_known = (not np.isnan(ends[:, at]).all() for at in (TIME, ISSUED, KNOWN))
    holds_back = settings.together > 1 or settings.delay or settings.delay_microseconds or settings.calendar
    if all_came_later and not (holds_back or has_issued or has_known):
        return "as recorded: an outcome is learned once it has arrived."
    return describe(
        settings,
        has_times=has_times,
        has_issued=has_issued,
        has_known=has_known,
        zone=history.zone or "UTC",
        assumed=history.assumed,
    )


def changes_within(history: History, eras: Collection[int], zone: tzinfo) -> Table | None:
    """A row for each setting that changed between those eras."""
    rows = [
        (change.time, name, str(old), str(new))
        for change in past_changes(history, zone)[min(eras, default=0) : max(eras, default=0)]
        for name, (old, new) in change.changed.items()
    ]
    return Table.from_rows(("recorded", "setting", "old", "new"), rows) if rows else None
