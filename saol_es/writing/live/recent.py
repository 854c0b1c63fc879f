"""The rounds that a stream's fast path can settle, or answer a retry for, without reading the log."""

from datetime import tzinfo
from itertools import islice

from saol_es.history import Span
from saol_es.history.alignment import under
from saol_es.model.events import ABSENT, DECIDED, DUE, KIND, KNOWN, OUTCOME, ROUND, Events, Floats
from saol_es.model.timing import set_due
from saol_es.writing.commit.stream import OpenStream

# A round's id, or else minus its number.
RoundKey = str | int
# The record that opened a round, its packed id, and its weights and offset unless it was read from the log.
Opening = tuple[bytearray, bytes, list[float] | None]

_MOST_SETTLED = 1_024
# Of a round in these dicts, apart from its numbers.
_OVERHEAD_BYTES = 400
_RECALLED_BYTES = 256 << 10


class RecentRounds:
    def __init__(self) -> None:
        self.pending: dict[RoundKey, Opening] = {}
        # Each with its field OUTCOME, or with each column's feedback.
        self.settled: dict[RoundKey, tuple[Opening, float | tuple[float, ...]]] = {}
        # For some times, all their rounds by series. Times are kept once an outcome has come by time.
        self.by_time: dict[float, dict[float, list[RoundKey]]] = {}
        # How many rounds that holds, and the most that were read for one time. A panel's may be many, and
        # they must fit whatever the budget, or each outcome would read them all again.
        self._timed = self._most_of_a_time = self._last_recalled = 0

    def nbytes(self, record_bytes: int) -> int:
        return (len(self.pending) + len(self.settled)) * _round_bytes(record_bytes)

    def trim(self, record_bytes: int, budget_bytes: int) -> None:
        """Forget the oldest of any kind that has outgrown its share, a few at a time, lest a call wait."""
        least = 2 * self._most_of_a_time
        most = max(16, least, budget_bytes // _round_bytes(record_bytes))
        for rounds, share in ((self.pending, most), (self.settled, min(most, max(least, _MOST_SETTLED)))):
            for key in list(islice(rounds, len(rounds) - share + share // 64)) if len(rounds) > share else ():
                del rounds[key]
        if self._timed > most:
            self.by_time, self._timed = {}, 0

    def opening(self, key: RoundKey) -> Opening | None:
        return self.pending.get(key) or self.settled.get(key, (None,))[0]

    def note_time(self, key: RoundKey, series: float, time: float) -> None:
        self.by_time.setdefault(time, {}).setdefault(series, []).append(key)
        self._timed += 1

    def follow(self, events: Events, takes_new: bool) -> None:
        """Forget the rounds of events that came by another way, or take those that they leave pending."""
        for key, record in zip(_keys(events), events.records, strict=True):
            self.pending.pop(key, None)
            self.settled.pop(key, None)
            if takes_new and record[KIND] == DECIDED:
                self.pending[key] = _opening(key, record)

    def recall_round(self, stream: OpenStream, zone: tzinfo, number: int, record_bytes: int) -> None:
        """Where outcomes come for older rounds near one another, read those around this one too."""
        count, last, self._last_recalled = _RECALLED_BYTES // record_bytes, self._last_recalled, number
        count = count if last and 0 < abs(number - last) <= count else 0
        first = max(number - count // (4 if number > last else 1), stream.pruned.rounds + 1)
        self._recall(stream, zone, Span(first, number + count))

    def recall_time(self, stream: OpenStream, zone: tzinfo, time: float) -> None:
        found, self.by_time[time] = self._recall(stream, zone, Span(earliest=time, latest=time)), {}
        for key, series in found:
            self.note_time(key, series, time)
        self._most_of_a_time = max(self._most_of_a_time, len(found))

    def _recall(self, stream: OpenStream, zone: tzinfo, span: Span) -> list[tuple[RoundKey, float]]:
        """Take rounds as the log holds them, unless they may use a column that has left.

        Return the key and the series of each, whether it was taken or not.
        """
        layout, found = stream.settings.layout, list[tuple[RoundKey, float]]()
        for rounds in stream.history().rounds(span):
            keys, records = _keys(rounds), under(layout, rounds, stream.columns).records.copy()
            found += zip(keys, layout.series(records).tolist(), strict=True)
            if set(rounds.columns) <= set(stream.columns):
                # A round from before a change of zone has another offset.
                set_due(stream.settings, records, zone)
                standings = records[:, [KIND, OUTCOME]].tolist()
                records[:, [KNOWN, DUE, OUTCOME]] = ABSENT
                for key, record, (kind, outcome) in zip(keys, records, standings, strict=True):
                    if kind == DECIDED:
                        self.pending.setdefault(key, _opening(key, record))
                    elif not layout.is_paired:
                        self.settled.setdefault(key, (_opening(key, record), outcome))
        return found


def _opening(key: RoundKey, record: Floats) -> Opening:
    return bytearray(record.data), (key.encode() if isinstance(key, str) else b"") + b"\0", None


def _keys(events: Events) -> list[RoundKey]:
    numbers = events.records[:, ROUND].tolist()
    return [round_id or -int(number) for round_id, number in zip(events.ids(), numbers, strict=True)]


def _round_bytes(record_bytes: int) -> int:
    # A weight in a list takes four times as much as a number in a record.
    return 4 * record_bytes + _OVERHEAD_BYTES
