"""The rounds that a stream's fast path can settle, or answer a retry for, without reading the log."""

from datetime import tzinfo
from itertools import islice
from typing import Any

from saol_es.history import Span, StreamHistory
from saol_es.history.alignment import Names, under
from saol_es.model.events import ABSENT, DECIDED, DUE, KIND, KNOWN, OUTCOME, ROUND, Events
from saol_es.model.settings import Settings
from saol_es.model.timing import set_due

# A round's id, or else minus its number.
RoundKey = str | int
# The record that opened a round, its packed id, and its weights and offset unless it was read from the log.
Opening = tuple[bytearray, bytes, list[float] | None]
# The field OUTCOME, or each column's feedback.
Given = float | tuple[float, ...]

_MOST_SETTLED = 1_024
# Of a round in these dicts, apart from its numbers.
_OVERHEAD_BYTES = 400


class RecentRounds:
    def __init__(self) -> None:
        self.pending: dict[RoundKey, Opening] = {}
        self.settled: dict[RoundKey, tuple[Opening, Given]] = {}
        # For some times, all their rounds by series. Times are kept once an outcome has come by time.
        self.by_time: dict[float, dict[float, list[RoundKey]]] = {}
        # How many rounds that holds, and the most that were read for one time. A panel's may be many, and
        # they must fit whatever the budget, or each outcome would read them all again.
        self._timed = self._most_of_a_time = 0

    def nbytes(self, record_bytes: int) -> int:
        return (len(self.pending) + len(self.settled)) * _round_bytes(record_bytes)

    def trim(self, record_bytes: int, budget_bytes: int) -> None:
        """Forget the oldest of any kind that has outgrown its share."""
        least = 2 * self._most_of_a_time
        most = max(16, least, budget_bytes // _round_bytes(record_bytes))
        _forget_oldest(self.pending, most)
        _forget_oldest(self.settled, min(most, max(least, _MOST_SETTLED)))
        if self._timed > most:
            self.by_time, self._timed = {}, 0

    def opening(self, key: RoundKey) -> Opening | None:
        return self.pending.get(key) or self.settled.get(key, (None,))[0]

    def note_time(self, key: RoundKey, series: float, time: float) -> None:
        self.by_time.setdefault(time, {}).setdefault(series, []).append(key)
        self._timed += 1

    def recall_time(self, history: StreamHistory, columns: Names, zone: tzinfo, time: float) -> None:
        """Take all the rounds of one time."""
        self.by_time[time], before = {}, self._timed
        for rounds in history.rounds(Span(earliest=time, latest=time)):
            self.recall(history.settings, rounds, columns, zone)
            series = history.settings.layout.series(rounds.records).tolist()
            for key, one in zip(_keys(rounds), series, strict=True):
                self.note_time(key, one, time)
        self._most_of_a_time = max(self._most_of_a_time, self._timed - before)

    def forget(self, events: Events) -> None:
        for key in _keys(events):
            self.pending.pop(key, None)
            self.settled.pop(key, None)

    def recall(self, settings: Settings, rounds: Events, columns: Names, zone: tzinfo) -> None:
        """Take rounds as the log holds them, unless they may use a column that has left."""
        if not set(rounds.columns) <= set(columns):
            return
        records = under(settings.layout, rounds, columns).records.copy()
        set_due(settings, records, zone)  # A round from before a change of zone has another offset.
        is_pending = (records[:, KIND] == DECIDED).tolist()
        outcomes = records[:, OUTCOME].tolist()
        records[:, [KNOWN, DUE, OUTCOME]] = ABSENT
        for key, record, waits, outcome in zip(_keys(rounds), records, is_pending, outcomes, strict=True):
            opening = bytearray(record), (key.encode() if isinstance(key, str) else b"") + b"\0", None
            if waits:
                self.pending.setdefault(key, opening)
            elif not settings.layout.is_paired:
                self.settled.setdefault(key, (opening, outcome))


def _keys(events: Events) -> list[RoundKey]:
    numbers = events.records[:, ROUND].tolist()
    return [round_id or -int(number) for round_id, number in zip(events.ids(), numbers, strict=True)]


def _forget_oldest(rounds: dict[RoundKey, Any], most: int) -> None:
    """A few at a time, so that no call waits long."""
    if len(rounds) > most:
        for key in list(islice(rounds, len(rounds) - most + most // 64)):
            del rounds[key]


def _round_bytes(record_bytes: int) -> int:
    # A weight in a list takes four times as much as a number in a record.
    return 4 * record_bytes + _OVERHEAD_BYTES
