"""The short way for one live call, where it is plainly new, or plainly repeats a recent one.

It writes the record that the general way would, into a buffer that the same kernel reduces. Whatever is
in doubt it declines, untouched, and the general way then takes it or says what is wrong.
"""

from collections.abc import Iterable
from datetime import tzinfo
from struct import Struct, pack
from time import time_ns
from typing import Any, cast

import numpy as np

from saol_es.history import Span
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
from saol_es.writing.commit.cache import EventBuffer
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.commit.writer import Writer
from saol_es.writing.known_dates import goes_by_dates, is_early
from saol_es.writing.live.calls import PlainDecide, PlainObserve
from saol_es.writing.live.decision import Decision, Naming
from saol_es.writing.live.fields import Fields
from saol_es.writing.live.recent import Given, Opening, RecentRounds, RoundKey
from saol_es.writing.live.timing import offset_at, period_end
from saol_es.writing.matching.faults import value_faults
from saol_es.writing.matching.keys import is_past_every_round

_DECIDED, _OBSERVED, _CORRECTED = float(DECIDED), float(OBSERVED), float(CORRECTED)
_ABSENT_BYTES = pack("<d", ABSENT)
_RECALLED_BYTES = 256 << 10
# All the series' rounds of a time are worth reading only once their outcomes come one after another.
_MISSES_BEFORE_RECALL = 32


class FastPath(EventBuffer):
    __slots__ = (
        *("_period", "_fields", "_has_calendar", "_index", "_is_extended", "_last_missed", "_last_times"),
        *("_naming", "_pack_into", "_recent", "_rounds", "_safe_range", "_settings", "_state"),
        *("_takes_any_context", "_takes_any_number", "_takes_timing", "_undecided", "_unreduced"),
        *("_dated", "_missed_times", "keeps_settled", "zone"),
    )

    def __init__(self, stream: OpenStream, zone: tzinfo, keeps_settled: bool) -> None:
        settings = self._settings = stream.settings
        self.zone, self._takes_timing, self._has_calendar = zone, settings.format > 1, bool(settings.calendar)
        self._takes_any_number = settings.problem_type.takes_any_number(settings)
        self._safe_range = settings.problem_type.safe_range(settings)
        # Which choices are present cannot be out of range.
        self._takes_any_context = self._takes_any_number or settings.layout.is_paired
        self._index, self._state, self._recent = stream.index(), stream.state_for_new_events(), RecentRounds()
        self._rounds = self._state.rounds
        self._is_extended = settings.layout.is_extended
        # By series, the latest time among the rounds of the stream's latest issue; or None until it is read.
        self._last_times: dict[float, float] | None = None
        # How many outcomes at the buffer's end are left for the kernel's next call, which saves it one.
        self._unreduced = 0
        # A time that was lately settled, and the end of its calendar period.
        self._period = ABSENT, ABSENT
        # The stream's latest time, and whether it then went by plain dates.
        self._dated = ABSENT, False
        # Keeping settled rounds costs a tenth of a call in memory, so there it waits until one is asked for.
        self.keeps_settled = keeps_settled
        # The last round whose outcome went the general way, and how many came by a time that is not held.
        self._last_missed = self._missed_times = 0
        super().__init__(stream)

    def _fit(self) -> None:
        super()._fit()
        self._naming = Naming(self._settings, self.stream.name, self._columns, self._labels)
        self._fields = Fields(self._settings, self._columns, self._labels)
        # The fields from OUTCOME to the end of the header are absent until the reducer writes them.
        header = self._settings.layout.header
        self._undecided = _ABSENT_BYTES * (header - OUTCOME)
        self._pack_into = Struct(f"<{OUTCOME}d{len(self._undecided)}s{self._width - header}d").pack_into

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._recent.nbytes(self.record_bytes)

    def events(self) -> Events:
        if self._unreduced:
            self._state.apply(self._records, len(self.packed_ids) - self._unreduced, len(self.packed_ids))
            self._unreduced = 0
        return super().events()

    def empty(self, budget_bytes: int) -> None:
        super().empty(budget_bytes)
        self._recent.trim(self.record_bytes, budget_bytes)

    def follow(self, events: Events) -> None:
        if self._columns != self.stream.columns[: len(self._columns)]:
            self._recent = RecentRounds()
        elif self._recent.pending or self._recent.settled:
            self._recent.forget(events)
        if self._rounds != self._state.rounds:
            self._rounds, self._last_times, self._recent.by_time = self._state.rounds, None, {}
        super().follow(events)

    def remember(self, decisions: Iterable[Decision]) -> None:
        """Take pending rounds that the general way has just decided."""
        for made in decisions:
            if made._naming.columns == self._columns:
                packed_id = (made.id or "").encode() + b"\0"
                self._recent.pending[made.id or -made.round] = (
                    bytearray(made._bytes),
                    packed_id,
                    made._numbers,
                )

    def recall_around(self, number: int) -> None:
        """Where outcomes come for older rounds near one another, read those around this one at once."""
        count, last, self._last_missed = _RECALLED_BYTES // self.record_bytes, self._last_missed, number
        if last and abs(number - last) <= count:
            span = Span(max(number - count // (4 if number > last else 1), 0) + 1, number + count)
            for rounds in self.stream.history().rounds(span):
                self._recent.recall(self._settings, rounds, self._columns, self.zone)

    def _write_opening(self, call: PlainDecide, row: int) -> float | None:
        """Write the record of a round that is yet to be decided, and return its time."""
        values, time, issued = self._fields.of_context(call), call.time, call.issued
        if (
            values is None
            or (issued == issued and not self._takes_timing)
            or (call.series and not self._settings.series)
        ):
            return None
        if (foreign := call.decision) is None:
            foreign = ABSENT
        elif not (self._settings.problem_type.is_numeric and abs(foreign) <= MAX_MAGNITUDE):
            return None
        time = time if time == time else time_ns() // 1000 + 0.0
        self._pack_into(
            self._bytes, row * self.record_bytes,
            _DECIDED, ABSENT, time, issued, ABSENT, ABSENT, ABSENT, foreign, self._undecided, *values,
        )  # fmt: skip
        if self._is_extended:
            at = row * self._width
            self._cells[at + SERIES], self._cells[at + OFFSET] = (
                series_key(call.series),
                offset_at(time, self.zone),
            )
        return time if self._takes_any_context or self._passes_checks(row) else None

    def decide(self, call: PlainDecide) -> Decision | None:
        stream, row, round_id, issued = self.stream, len(self.packed_ids), call.id, call.issued
        time, start = self._write_opening(call, row), row * self.record_bytes
        if time is None or stream.parked_note or call.propensity is not ABSENT:
            return None
        series = self._cells[row * self._width + SERIES] if self._is_extended else 0.0
        if round_id is not None:
            packed_id = round_id.encode() + b"\0"
        elif call.time is ABSENT or self._is_new(series, time, issued):
            packed_id = b"\0"
        else:
            return None
        if not self._index.claim(packed_id):
            return self._retried(call, self._bytes[start : start + self.record_bytes])
        if call.series or call.features:
            stream.introduce(self._fields.categories if call.features else {series: call.series})
        numbers = self._state.decide(self._records, row, self._unreduced)
        record, recent = self._bytes[start : start + self.record_bytes], self._recent
        self.packed_ids.append(packed_id)
        self._rounds += 1
        self._unreduced = 0
        recent.pending[round_id or -self._rounds] = record, packed_id, numbers
        if self._missed_times and (time > stream.latest_time or time in recent.by_time):
            recent.note_time(round_id or -self._rounds, series, time)
        moment = issued if issued == issued else time
        if moment > stream.latest_issue:
            stream.latest_issue, self._last_times = moment, {series: time}
        elif moment == stream.latest_issue and self._last_times is not None:
            self._last_times[series] = max(time, self._last_times.get(series, time))
        if time > stream.latest_time:
            stream.latest_time = time
        return Decision(self._naming, round_id, record, numbers, call.series)

    def _is_new(self, series: float, time: float, issued: float) -> bool:
        """Whether a round with no id is past all others, or past its series' in the latest issue."""
        stream = self.stream
        if is_past_every_round(time, issued, stream.latest_time, stream.latest_issue):
            return True
        if (issued if issued == issued else time) != stream.latest_issue:
            return False
        if self._last_times is None and not self.packed_ids:
            self._last_times = stream.last_times()
        return self._last_times is not None and time > self._last_times.get(series, -np.inf)

    def _retried(self, call: PlainDecide, asked: bytearray) -> Decision | None:
        """The first decision of a recent round, if this call repeats its series, context and features."""
        key, layout = call.id or "", self._settings.layout
        opening = self._recent.opening(key)
        if not opening or opening[2] is None or len(opening[0]) != len(asked) or self._labels:
            return None
        first, again = (memoryview(record).cast("q") for record in (opening[0], asked))
        given = slice(layout.header + layout.is_paired, None, 1 + layout.is_paired)
        is_same = first[given] == again[given] and (not self._is_extended or first[SERIES] == again[SERIES])
        is_same &= call.decision is None or first[FOREIGN] == again[FOREIGN]
        return Decision(self._naming, key, opening[0], opening[2], call.series) if is_same else None

    def preview(self, call: PlainDecide) -> Decision | None:
        if self._write_opening(call, row := len(self.packed_ids)) is None:
            return None
        numbers = self._state.copy().decide(self._records, row, self._unreduced)
        return Decision(
            self._naming._replace(is_preview=True), None, self._records[row].tobytes(), numbers, call.series
        )

    def observe(self, call: PlainObserve) -> int | None:
        """Return how many events the outcome or correction added."""
        key: Any = call.key if call.number is None or self._index.has_ids else -call.number
        if type(key) is float:
            return self._observe_by_time(key, call)
        opening = self._recent.opening(key) if call.series else None
        if call.series and not (
            opening and self._is_extended and _field(opening, SERIES) == series_key(call.series)
        ):
            return None
        return self._correct(key, call) if call.is_correction else self._settle(key, call)

    def _observe_by_time(self, time: float, call: PlainObserve) -> int | None:
        recent, stream = self._recent, self.stream
        if time not in recent.by_time:
            self._missed_times += 1
            is_worth_it = not call.series or self._missed_times % _MISSES_BEFORE_RECALL == 0
            if is_worth_it and not self.packed_ids and time > stream.pruned.latest_time:
                recent.recall_time(stream.history(), self._columns, self.zone, time)
        keys = recent.by_time.get(time, {}).get(series_key(call.series), [])
        openings = list(filter(None, map(recent.opening, keys)))
        if len(openings) < len(keys):
            del recent.by_time[time]
            return None
        if len(keys) == 1:
            return self._correct(keys[0], call) if call.is_correction else self._settle(keys[0], call)
        # Horizons must be from different issues, and all sure to take the outcome, or all to have it already.
        issues, known = [_field(opening, ISSUED) for opening in openings], self._known(call)
        if call.is_correction or not keys or len({issue for issue in issues if issue == issue}) < len(keys):
            return None
        if all(key in recent.settled and recent.settled[key][1] == call.outcome for key in keys):
            return 0
        are_pending = all(key in recent.pending for key in keys) and self._takes_any_number
        if not are_pending or any(is_early(known, time, issue) for issue in issues):
            return None
        self.reserve(len(keys))
        return sum(self._settle(key, call) or 0 for key in keys) or None

    def _settle(self, key: RoundKey, call: PlainObserve) -> int | None:
        recent, given, known = self._recent, call.outcome, call.known
        is_plain = (
            self._takes_any_number and type(given) is float and -MAX_MAGNITUDE <= given <= MAX_MAGNITUDE
        )
        if not is_plain:
            given = self._fields.of_outcome(given)
        if not (opening := recent.pending.get(key)):
            return 0 if key in recent.settled and recent.settled[key][1] == given else None
        row, cells, size = len(self.packed_ids), self._cells, self.record_bytes
        at = row * self._width
        if is_plain and len(opening[0]) == size:
            self._bytes[8 * at : 8 * at + size] = opening[0]
            cells[at + KIND], cells[at + OUTCOME] = _OBSERVED, given
        elif not self._fill(row, opening, _OBSERVED, given):
            return None
        if known == known or cells[at + ISSUED] == cells[at + ISSUED] or self._has_calendar:
            known, time = self._known(call), cells[at + TIME]
            if not self._takes_timing or (known == known and is_early(known, time, cells[at + ISSUED])):
                return None
            cells[at + KNOWN], cells[at + DUE] = known, known if known == known else self._due_of(time)
        self.packed_ids.append(opening[1])
        self._unreduced += 1
        if self.keeps_settled:
            recent.settled[key] = opening, given
        del recent.pending[key]
        return 1

    def _correct(self, key: RoundKey, call: PlainObserve) -> int | None:
        found, given = self._recent.settled.get(key), self._fields.of_outcome(call.outcome)
        if not found or call.known == call.known or given is None or given == found[1]:
            return None
        if not self._fill(len(self.packed_ids), found[0], _CORRECTED, given):
            return None
        self.packed_ids.append(found[0][1])
        self._unreduced += 1
        self._recent.settled[key] = found[0], given
        return 1

    def _fill(self, row: int, opening: Opening, kind: float, given: Given | None) -> bool:
        """Write an outcome's record, and say whether its values are in range."""
        if given is None:
            return False
        size, settings, at = self.record_bytes, self._settings, row * self._width
        self._bytes[8 * at : 8 * at + size] = opening[0] + _ABSENT_BYTES * ((size - len(opening[0])) // 8)
        self._cells[at + KIND] = kind
        if isinstance(given, tuple):
            settings.layout.feedback(self._records[row])[:] = given
        else:
            self._cells[at + OUTCOME] = given
        if settings.problem_type.is_choice:
            losses, bounds = given if isinstance(given, tuple) else (given,), settings.bounds
            return not bounds or (bounds[0] <= min(losses) and max(losses) <= bounds[1])
        return self._takes_any_number or settings.problem_type.has_labels or self._passes_checks(row)

    def _known(self, call: PlainObserve) -> float:
        """As `place_known_dates` would have it."""
        if not call.known_is_date:
            return call.known
        if self._dated[0] != self.stream.latest_time:
            waiting = self._records[: len(self.packed_ids), TIME]
            self._dated = self.stream.latest_time, goes_by_dates(self.stream, waiting, self.zone)
        return call.known if self._dated[1] else period_end(call.known, "1d", self.zone)

    def _due_of(self, time: float) -> float:
        """As `set_due` would have it. The calendar is slow, so it is asked only about a new period."""
        earliest, end = self._period
        if self._has_calendar and not earliest <= time < end:
            self._period = earliest, end = time, period_end(time, self._settings.calendar, self.zone)
        return (end if self._has_calendar else time) + self._settings.delay_microseconds

    def _passes_checks(self, row: int) -> bool:
        if self._safe_range:
            (low, high), at = self._safe_range, row * self._width
            values = [
                *self._cells[at + FOREIGN : at + OUTCOME + 1],
                *self._cells[at + self._settings.layout.header : at + self._width],
            ]
            if not any(value < low or value > high for value in values):
                return True
        return not value_faults(self._settings, Events(self._records[row : row + 1], self._columns))


def _field(opening: Opening, field: int) -> float:
    return memoryview(opening[0]).cast("d")[field]


def fast_path_of(writer: Writer, name: str) -> FastPath | None:
    """Only an open stream has one, and none has while the log's next new event is to change its rule."""
    path, stream = cast("FastPath | None", writer.cache.buffers.get(name)), writer.cache.streams.get(name)
    is_stale = path is None or (path.zone != writer.zone and not path.packed_ids)
    if is_stale and stream and stream.columns and not writer.is_due_a_revision:
        path = writer.cache.buffers[name] = FastPath(stream, writer.zone, not writer.is_volatile)
    return path
