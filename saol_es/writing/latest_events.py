"""A stream's last few hundred live events. Decoding them would take most of a small batch's time."""

from typing import NamedTuple

import numpy as np

from saol_es.history import Tip
from saol_es.model.events import ROUND, TIME, Events, Floats, concatenate

_MOST = 512


class LatestEvents(NamedTuple):
    """Those that follow a tip. If any others came between, their count shows it."""

    before: Tip = Tip()
    events: Events = Events(np.empty((0, TIME + 1)), ())

    def followed_by(self, tip: Tip, new: Events) -> "LatestEvents":
        held, size = self.events, len(self.events) + len(new)
        is_alike = (held.columns, held.labels, held.records.shape[1]) == (
            new.columns,
            new.labels,
            new.records.shape[1],
        )
        if is_alike and self.before.events + len(held) == tip.events and size <= _MOST:
            return LatestEvents(self.before, concatenate([held, new]))
        # The copy lets go of the batch's memory.
        return LatestEvents(tip, new.take(np.arange(len(new)))) if len(new) <= _MOST else LatestEvents()

    def where(self, size: int, numbers: Floats, times: Floats) -> Events | None:
        """All the events of the rounds with those numbers or times, if it has them, as of that size."""
        before, events = self
        is_earlier = (numbers <= before.rounds).any() or (times <= before.latest_time).any()
        if is_earlier or before.events + len(events) != size:
            return None
        is_found = np.isin(events.records[:, ROUND], numbers) | np.isin(events.records[:, TIME], times)
        return events.take(is_found.nonzero()[0])
