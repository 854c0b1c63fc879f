"""The short way for one live call, where it is plainly a new decision or a first outcome.

It writes the record that the long way would, into a buffer that the same kernel reduces. Whatever is
in doubt it declines, untouched, and the long way then takes it or says what is wrong.
"""

from collections.abc import Collection, Mapping
from itertools import repeat
from math import hypot
from struct import Struct
from time import time_ns
from typing import Any

import numpy as np

from saol_es.events import ABSENT, DECIDED, KIND, OBSERVED, OUTCOME, ROUND, Events
from saol_es.limits import MAX_MAGNITUDE, MAX_NAME_BYTES
from saol_es.settings import Settings
from saol_es.writing.checks import has_plain_ranges, value_faults
from saol_es.writing.decision import Decision, Naming
from saol_es.writing.journal import Entry
from saol_es.writing.stream import Stream

_ABSENTS = repeat(ABSENT)
_BUFFER_BYTES = 64 << 10


class Desk:
    def __init__(self, settings: Settings, stream: Stream) -> None:
        self.stream, self._settings = stream, settings
        self._is_plain, self._is_paired = has_plain_ranges(settings), settings.layout.stride == 2
        self._index, self._state = stream.index(), stream.state
        # The record and packed id of each pending round decided here, by id or else by number.
        self._pending: dict[str | int, tuple[list[float], bytes]] = {}
        # One packed id for each record in the buffer.
        self.staged: list[bytes] = []
        self.fit()

    def fit(self) -> None:
        """Follow the stream's columns and labels. Nothing may be staged."""
        stream = self.stream
        self._naming = Naming(self._settings, stream.name, stream.columns, stream.labels)
        self._columns, self._known = stream.columns, frozenset(stream.columns)
        width = self._settings.layout.width(len(stream.columns))
        self._pack, self._record_bytes = Struct(f"<{width}d").pack_into, 8 * width
        self._new_buffer(1)

    def _new_buffer(self, rows: int) -> None:
        self.room = rows
        self._bytes = bytearray(rows * self._record_bytes)
        self._records = np.frombuffer(self._bytes).reshape(rows, -1)

    def follow(self, events: Events) -> None:
        """Take note of events that came the long way."""
        if self._pending:
            for round_id, number in zip(events.ids(), events.records[:, ROUND].tolist(), strict=True):
                self._pending.pop(round_id or int(number), None)
        self.fit()

    def decide(self, context: Any, round_id: object, time: float | None) -> Decision | None:
        stream, row = self.stream, len(self.staged)
        if round_id is None:
            packed_id = b"\0"
            if time is not None and time <= stream.latest_time:
                return None
        elif type(round_id) is str and round_id.isprintable() and 0 < len(round_id) <= MAX_NAME_BYTES // 4:
            packed_id = (round_id + "\0").encode()
        else:
            return None
        if self._is_paired:
            values = self._presence(context)
        elif type(context) is dict and context.keys() <= self._known and _are_in_range(context.values()):
            values = map(context.get, self._columns, _ABSENTS)
        else:
            return None
        if values is None or stream.parked_note:
            return None
        time = time_ns() // 1000 if time is None else time
        self._pack(
            self._bytes, row * self._record_bytes, DECIDED, ABSENT, time, ABSENT, ABSENT, ABSENT, *values
        )
        if not ((self._is_plain or self._passes_checks(row)) and self._index.claim(packed_id)):
            return None
        numbers = self._state.decide(self._records, row)
        record = self._records[row].tolist()
        self.staged.append(packed_id)
        if time > stream.latest_time:
            stream.latest_time = float(time)
        self._pending[round_id or int(record[ROUND])] = record, packed_id
        if len(self._pending) > self._settings.max_pending:
            del self._pending[next(iter(self._pending))]
        return Decision(self._naming, round_id, record, numbers)

    def _presence(self, names: object) -> Any:
        """The fields after OUTCOME, for a choice among known names, or among all of them."""
        if names is None:
            names = self._known
        if not (
            isinstance(names, list | tuple | set | frozenset) and names and self._known.issuperset(names)
        ):
            return None
        present = set(names)
        if self._settings.problem == "convex" and present != self._known:
            return None
        return [ABSENT, *(x for name in self._columns for x in (1.0 if name in present else ABSENT, ABSENT))]

    def observe(self, key: Any, outcome: Any, _: None) -> bool:
        if type(key) not in (str, int) or key not in self._pending:
            return False
        opening, packed_id = self._pending[key]
        record, row = opening + [ABSENT] * (self._record_bytes // 8 - len(opening)), len(self.staged)
        record[KIND] = OBSERVED
        if self._is_plain and type(outcome) is float and -MAX_MAGNITUDE <= outcome <= MAX_MAGNITUDE:
            record[OUTCOME] = outcome
        elif not self._fill(record, outcome):
            return False
        self._pack(self._bytes, row * self._record_bytes, *record)
        if not (self._is_plain or self._passes_checks(row)):
            return False
        self._state.apply(self._records, row, row + 1)
        self.staged.append(packed_id)
        del self._pending[key]
        return True

    def _fill(self, record: list[float], outcome: Any) -> bool:
        problem, layout = self._settings.problem, self._settings.layout
        if problem == "classification":
            if not (isinstance(outcome, str) and outcome in self._naming.labels):
                return False
            record[OUTCOME] = self._naming.labels.index(outcome)
        elif problem in ("experts", "convex"):
            if not (
                isinstance(outcome, Mapping)
                and outcome.keys() == self._known
                and _are_in_range(outcome.values())
            ):
                return False
            record[layout.header + 1 :: 2] = [outcome[name] for name in self._columns]
        elif _are_in_range([outcome]):
            record[OUTCOME] = outcome
        else:
            return False
        return True

    def _passes_checks(self, row: int) -> bool:
        return not value_faults(self._settings, Events(self._records[row : row + 1], self._columns))

    def hand_over(self, grow: bool) -> Entry:
        """Give up the staged events, to be committed before the desk is used again."""
        packed_ids, count = b"".join(self.staged), len(self.staged)
        naming = self._naming
        events = Events(
            self._records[:count], naming.columns, naming.labels, packed_ids * (len(packed_ids) > count)
        )
        self.staged = []
        if grow and count == self.room and count * self._record_bytes < _BUFFER_BYTES:
            self._new_buffer(8 * count)
        return self.stream.entry_for(events)


def _are_in_range(values: Collection[Any]) -> bool:
    try:
        return hypot(*values) <= MAX_MAGNITUDE
    except (TypeError, OverflowError, ValueError):
        return False
