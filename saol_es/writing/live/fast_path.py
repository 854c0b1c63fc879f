"""The short way for one live call, where it is plainly new, or plainly repeats a recent one.

It writes the record that the general way would, into a buffer that the same kernel reduces. Whatever is
in doubt it declines, untouched, and the general way then takes it or says what is wrong.
"""

from datetime import tzinfo
from struct import Struct, pack
from time import time_ns
from typing import Any

import numpy as np

from saol_es.history.ids import hashes_of
from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    DECIDED,
    DUE,
    FOREIGN,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    OFFSET,
    OUTCOME,
    SERIES,
    TIME,
    Events,
)
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.names import series_key
from saol_es.model.timing import offset_at
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.known_dates import goes_by_dates, is_early
from saol_es.writing.live.arguments import text
from saol_es.writing.live.calls import PlainDecide, PlainObserve
from saol_es.writing.live.decision import Decision, Naming
from saol_es.writing.live.fields import Fields
from saol_es.writing.live.recent import RecentRounds, RoundKey
from saol_es.writing.live.timing import period_end
from saol_es.writing.matching.faults import value_faults
from saol_es.writing.matching.keys import is_past_every_round

_DECIDED, _OBSERVED, _CORRECTED = float(DECIDED), float(OBSERVED), float(CORRECTED)
_ABSENT_BYTES = pack("<d", ABSENT)
# Rounds that were decided another way are taken up to this many, as only a commit of its own trims them.
_MOST_FOLLOWED = 256
# All the series' rounds of a time are worth reading only once their outcomes come one after another.
_MISSES_BEFORE_RECALL = 32


class FastPath:
    """It holds the events that it has reduced until they are committed.

    They are records under the stream's columns. The same memory is seen as bytes, a matrix and numbers.
    """

    __slots__ = (
        *("_bytes", "_cells", "_columns", "_dated", "_fields", "_has_calendar", "_index", "_is_extended"),
        *("_keeps_settled", "_labels", "_last_times", "_missed_times", "_naming", "_pack_into", "_recent"),
        *("_records", "_rounds", "_safe_range", "_settings", "_state", "_takes_any_context"),
        *("_takes_any_number", "_takes_timing", "_undecided", "_unreduced", "_width"),
        *("limit", "packed_ids", "record_bytes", "room", "stream", "zone"),
    )

    def __init__(self, stream: OpenStream, zone: tzinfo, keeps_settled: bool) -> None:
        self.stream = stream
        settings = self._settings = stream.settings
        self.zone, self._takes_timing, self._has_calendar = zone, settings.format > 1, bool(settings.calendar)
        self._takes_any_number = settings.problem_type.takes_any_number(settings)
        self._safe_range = settings.problem_type.safe_range(settings) or (np.inf, -np.inf)
        # Which choices are present cannot be out of range.
        self._takes_any_context = self._takes_any_number or settings.layout.is_paired
        self._index, self._state, self._recent = stream.index(), stream.state_for_new_events(), RecentRounds()
        self._rounds, self._is_extended = self._state.rounds, settings.layout.is_extended
        # By series, the latest time among the rounds of the stream's latest issue; or None until it is read.
        self._last_times: dict[float, float] | None = None
        # How many outcomes at the buffer's end are left for the kernel's next call, which saves it one; and
        # how many came by a time that was not held.
        self._unreduced = self._missed_times = 0
        # The stream's latest time, and whether it then went by plain dates.
        self._dated = ABSENT, False
        # Keeping settled rounds costs a tenth of a call in memory, so there it waits until one is asked for.
        self._keeps_settled = keeps_settled
        # One packed id for each record in use.
        self.packed_ids: list[bytes] = []
        # While it holds fewer events than this, it has room for another and needs no commit.
        self.limit = 0
        self._fit()

    def _fit(self) -> None:
        """Take the stream's columns and labels. The buffer must be empty."""
        self._columns, self._labels = self.stream.columns, self.stream.labels
        self._width = self._settings.layout.width(len(self._columns))
        self.record_bytes = 8 * self._width
        self._hold(bytearray(self.record_bytes))
        self._naming = Naming(self._settings, self.stream.name, self._columns, self._labels)
        self._fields = Fields(self._settings, self._columns, self._labels)
        # The fields from OUTCOME to the end of the header are absent until the reducer writes them.
        header = self._settings.layout.header
        self._undecided = _ABSENT_BYTES * (header - OUTCOME)
        self._pack_into = Struct(f"<{OUTCOME}d{len(self._undecided)}s{self._width - header}d").pack_into

    def _hold(self, data: bytearray) -> None:
        records, cells = np.frombuffer(data).reshape(-1, self._width), memoryview(data).cast("d")
        self._bytes, self._records, self._cells, self.room = data, records, cells, len(records)

    def reserve(self, count: int) -> None:
        """Make room for that many more events."""
        while len(self.packed_ids) + count > self.room:
            self._hold(self._bytes * 2)

    @property
    def nbytes(self) -> int:
        return len(self._bytes) + self._recent.nbytes(self.record_bytes)

    def events(self) -> Events:
        if self._unreduced:
            self._state.apply(self._records, len(self.packed_ids) - self._unreduced, len(self.packed_ids))
            self._unreduced = 0
        packed_ids, count = b"".join(self.packed_ids), len(self.packed_ids)
        has_ids = len(packed_ids) > count
        return Events(self._records[:count], self._columns, self._labels, packed_ids if has_ids else b"")

    def empty(self, budget_bytes: int) -> None:
        """Once its events are committed. It may keep about that much memory for later calls."""
        self.packed_ids, self.limit = [], 0
        if len(self._bytes) > budget_bytes:
            self._hold(bytearray(self.record_bytes))
        self._recent.trim(self.record_bytes, budget_bytes)

    def follow(self, events: Events) -> None:
        """Take note of events that the stream has taken by another way."""
        is_few = len(events) + len(self._recent.pending) <= _MOST_FOLLOWED
        if self._columns != self.stream.columns[: len(self._columns)]:
            self._recent = RecentRounds()
        if is_few or self._recent.pending or self._recent.settled:
            self._recent.follow(events, is_few and events.columns == self.stream.columns)
        if self._rounds != self._state.rounds:
            self._rounds, self._last_times, self._recent.by_time = self._state.rounds, None, {}
        if (self._columns, self._labels) != (self.stream.columns, self.stream.labels):
            self._fit()

    def decide(self, call: PlainDecide) -> Decision | None:
        stream, row, round_id, issued = self.stream, len(self.packed_ids), call.id, call.issued
        values, foreign, start = self._fields.of_context(call), call.decision, row * self.record_bytes
        if (
            values is None
            or stream.parked_note
            or call.propensity is not ABSENT
            or (issued == issued and not self._takes_timing)
            or (call.series and not self._settings.series)
            or not (
                foreign is None or (self._settings.problem_type.is_numeric and abs(foreign) <= MAX_MAGNITUDE)
            )
        ):
            return None
        time = time_ns() // 1000 + 0.0 if call.time != call.time else call.time
        series = series_key(call.series) if call.series else 0.0
        self._pack_into(
            self._bytes, start, _DECIDED, ABSENT, time, issued, ABSENT, ABSENT, ABSENT,
            ABSENT if foreign is None else foreign, self._undecided, *values,
        )  # fmt: skip
        if self._is_extended:
            self._cells[row * self._width + SERIES] = series
            self._cells[row * self._width + OFFSET] = offset_at(time, self.zone)
        if not (self._takes_any_context or self._passes_checks(row)):
            return None
        if round_id is None and not (call.time is ABSENT or self._is_new(series, time, issued)):
            return None
        packed_id = b"\0" if round_id is None else round_id.encode() + b"\0"
        if not self._index.claim(packed_id):
            return self._retried(call, self._bytes[start : start + self.record_bytes])
        if call.series or call.features:
            stream.introduce(self._fields.categories if call.features else {series: call.series})
        numbers = self._state.decide(self._records, row, self._unreduced)
        record, recent = self._bytes[start : start + self.record_bytes], self._recent
        self.packed_ids.append(packed_id)
        self._rounds, self._unreduced = self._rounds + 1, 0
        recent.pending[round_id or -self._rounds] = record, packed_id, numbers
        if self._missed_times and (time > stream.latest_time or time in recent.by_time):
            recent.note_time(round_id or -self._rounds, series, time)
        moment = issued if issued == issued else time
        if moment > stream.latest_issue:
            stream.latest_issue, self._last_times = moment, {series: time}
        elif moment == stream.latest_issue and self._last_times is not None:
            self._last_times[series] = max(time, self._last_times.get(series, time))
        stream.latest_time = max(stream.latest_time, time)
        return Decision(self._naming, round_id, record, numbers, call.series)

    def _is_new(self, series: float, time: float, issued: float) -> bool:
        """Whether a round with no id is past all others, or past its series' in the latest issue."""
        stream = self.stream
        if (issued if issued == issued else time) != stream.latest_issue or time > stream.latest_time:
            return bool(is_past_every_round(time, issued, stream.latest_time, stream.latest_issue))
        if self._last_times is None and not self.packed_ids:
            self._last_times = stream.last_times()
        return self._last_times is not None and time > self._last_times.get(series, -np.inf)

    def _retried(self, call: PlainDecide, asked: bytearray) -> Decision | None:
        """The first decision of a recent round, if this call repeats its series, context and features."""
        layout, opening = self._settings.layout, self._recent.opening(call.id or "")
        self._keeps_settled = True
        if not opening or opening[2] is None or len(opening[0]) != len(asked) or self._labels:
            return None
        first, again = (memoryview(record).cast("q") for record in (opening[0], asked))
        given = slice(layout.header + layout.is_paired, None, 1 + layout.is_paired)
        is_same = first[given] == again[given] and (not self._is_extended or first[SERIES] == again[SERIES])
        is_same &= call.decision is None or first[FOREIGN] == again[FOREIGN]
        return Decision(self._naming, call.id, opening[0], opening[2], call.series) if is_same else None

    def recall(self, call: PlainObserve) -> None:
        """Read from the log the rounds that an outcome may be for. The buffer must be empty."""
        key: Any = call.key if call.number is None or self._index.has_ids else -call.number
        if type(key) is float:
            self._missed_times += 1
            is_worth_it = not call.series or self._missed_times % _MISSES_BEFORE_RECALL == 0
            if is_worth_it and key > self.stream.pruned.latest_time:
                self._recent.recall_time(self.stream, self.zone, key)
        elif not self._recent.opening(key):
            hashes = hashes_of([text(call.method, "an id", key)]) if type(key) is str else None
            for number in [-key] if hashes is None else self._index.rounds_like(hashes):
                self._recent.recall_round(self.stream, self.zone, int(number), self.record_bytes)

    def observe(self, call: PlainObserve) -> int | None:
        """Return how many events the outcome or correction added."""
        key: Any = call.key if call.number is None or self._index.has_ids else -call.number
        if type(key) is float:
            keys = self._recent.by_time.get(key, {}).get(series_key(call.series), [])
            return self._give(keys[0], call) if len(keys) == 1 else self._give_to_horizons(keys, key, call)
        if call.series and not (self._is_extended and self._field(key, SERIES) == series_key(call.series)):
            return None
        return self._give(key, call)

    def _field(self, key: RoundKey, field: int) -> float:
        opening = self._recent.opening(key)
        return memoryview(opening[0]).cast("d")[field] if opening else ABSENT

    def _give_to_horizons(self, keys: list[RoundKey], time: float, call: PlainObserve) -> int | None:
        """They must be from different issues and alike so far, so that all take the outcome, or none."""
        issues = {self._field(key, ISSUED) for key in keys}
        outcomes = {self._recent.settled.get(key, (None, None))[1] for key in keys}
        are_alike = len(outcomes) == 1 and sum(issue == issue for issue in issues) == len(keys)
        if not (are_alike and self._takes_any_number) or is_early(self._known(call), time, max(issues)):
            return None
        self.reserve(len(keys))
        added: list[Any] = [self._give(key, call) for key in keys]
        return None if None in added else sum(added)

    def _give(self, key: RoundKey, call: PlainObserve) -> int | None:
        """Settle a pending round, correct a settled one, or find that it has this outcome already."""
        given, known, corrects = call.outcome, call.known, call.is_correction
        is_plain = (
            self._takes_any_number and type(given) is float and -MAX_MAGNITUDE <= given <= MAX_MAGNITUDE
        )
        if not is_plain and (given := self._fields.of_outcome(given)) is None:
            return None
        if corrects or not (opening := self._recent.pending.get(key)):
            opening, held = self._recent.settled.get(key, (None, None))
            self._keeps_settled |= opening is not None
            if not (corrects and opening and given != held and known != known):
                return 0 if given == held and not corrects else None
        row, cells, size = len(self.packed_ids), self._cells, self.record_bytes
        at, record = row * self._width, opening[0]
        # Columns may have joined since the round was opened.
        self._bytes[8 * at : 8 * at + size] = (
            record if len(record) == size else record + _ABSENT_BYTES * ((size - len(record)) // 8)
        )
        cells[at + KIND] = _CORRECTED if corrects else _OBSERVED
        if is_plain:
            cells[at + OUTCOME] = given
        elif not self._write_outcome(row, given):
            return None
        if not corrects and (
            known == known or cells[at + ISSUED] == cells[at + ISSUED] or self._has_calendar
        ):
            known, time, settings = self._known(call), cells[at + TIME], self._settings
            if not self._takes_timing or (known == known and is_early(known, time, cells[at + ISSUED])):
                return None
            # As `set_due` would have it.
            end = period_end(time, settings.calendar, self.zone) if self._has_calendar else time
            cells[at + KNOWN], cells[at + DUE] = (
                known,
                known if known == known else end + settings.delay_microseconds,
            )
        self.packed_ids.append(opening[1])
        self._unreduced += 1
        if self._keeps_settled:
            self._recent.settled[key] = opening, given
        if not corrects:
            del self._recent.pending[key]
        return 1

    def _write_outcome(self, row: int, given: float | tuple[float, ...]) -> bool:
        """Say whether it is in range."""
        settings = self._settings
        if isinstance(given, tuple):
            settings.layout.feedback(self._records[row])[:] = given
        else:
            self._cells[row * self._width + OUTCOME] = given
        if settings.problem_type.is_choice:
            losses, bounds = given if isinstance(given, tuple) else (given,), settings.bounds
            return not bounds or (bounds[0] <= min(losses) and max(losses) <= bounds[1])
        return self._takes_any_number or settings.problem_type.has_labels or self._passes_checks(row)

    def _known(self, call: PlainObserve) -> float:
        """As `place_known_dates` would have it."""
        if call.known_is_date and self._dated[0] != self.stream.latest_time:
            waiting = self._records[: len(self.packed_ids), TIME]
            self._dated = self.stream.latest_time, goes_by_dates(self.stream, waiting, self.zone)
        return (
            period_end(call.known, "1d", self.zone)
            if call.known_is_date and not self._dated[1]
            else call.known
        )

    def _passes_checks(self, row: int) -> bool:
        (low, high), at = self._safe_range, row * self._width
        values = [
            *self._cells[at + FOREIGN : at + OUTCOME + 1],
            *self._cells[at + self._settings.layout.header : at + self._width],
        ]
        is_safe = not any(value < low or value > high for value in values)
        return is_safe or not value_faults(
            self._settings, Events(self._records[row : row + 1], self._columns)
        )
