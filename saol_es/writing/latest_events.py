"""A stream's last hundred or so events, in memory. Decoding them would take most of a small call's time."""

from math import inf

import numpy as np

from saol_es.history import Span, StreamHistory
from saol_es.history.alignment import joined, union
from saol_es.model.events import DECIDED, KIND, ROUND, TIME, Events, Floats, concatenate

_FEWEST, _MOST = 128, 512


class LatestEvents:
    __slots__ = ("_events", "_rounds_before", "_size", "_time_before")

    def __init__(self) -> None:
        # They are read once they are needed, and are the last of the stream's first `_size` events.
        self._events: Events | None = None
        self._size, self._rounds_before, self._time_before = 0, 0, inf

    @property
    def nbytes(self) -> int:
        return self._events.records.nbytes if self._events else 0

    def follow(self, events: Events) -> None:
        """Take note of new events. If any others come between, the count shows it."""
        held, self._events = self._events, None
        is_alike = held and (held.columns, held.labels) == (events.columns, events.labels)
        if held and is_alike and len(held) + len(events) <= _MOST:
            self._events, self._size = concatenate([held, events]), self._size + len(events)

    def of(self, history: StreamHistory) -> Events:
        if self._events is None or self._size != history.size:
            parts = list(history.events(max(history.size - _FEWEST, history.pruned.events)))
            columns = union([history.columns, *(part.columns for part in parts)])
            events = joined(history.settings.layout, parts, columns, history.labels)
            # The copy lets go of the blocks' memory.
            self._events, self._size, self._time_before = (
                events.take(np.arange(len(events))),
                history.size,
                inf,
            )
            self._rounds_before = history.round_count - int((events.records[:, KIND] <= DECIDED).sum())
        return self._events

    def where(self, history: StreamHistory, numbers: Floats, times: Floats) -> Events | None:
        """Every event of the rounds with those numbers or times, or None if any may be an earlier round."""
        if len(numbers) + len(times) > _FEWEST or (numbers <= history.round_count - _MOST).any():
            return None
        events, pruned = self.of(history), history.pruned
        if len(times) and self._time_before == inf:
            earlier = self._rounds_before > pruned.rounds and history.extent(Span(1, self._rounds_before))
            self._time_before = max(earlier.latest if earlier else -inf, pruned.latest_time)
        if (numbers <= self._rounds_before).any() or (times <= self._time_before).any():
            return None
        is_found = (events.records[:, ROUND, None] == numbers).any(axis=1)
        return events.take((is_found | (events.records[:, TIME, None] == times).any(axis=1)).nonzero()[0])
