"""Checking when each outcome was due. A replay trusts that, so a forged time would let a rule peek."""

from contextlib import suppress
from datetime import UTC, tzinfo

import numpy as np

from saol_es.model.errors import DamagedLogError, InputError
from saol_es.model.events import (
    ABSENT,
    DUE,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    OFFSET,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Bools,
    Floats,
)
from saol_es.model.settings import Settings
from saol_es.model.times import DAY, SECOND
from saol_es.model.timing import issue_moments, set_due
from saol_es.model.zones import parse_zone
from saol_es.storage.codec import BLOCK_EVENTS, stream_prefix

_WRONG_DUE = (
    "the outcome of round {:.0f} is not recorded as due when the settings say, so decisions may have learned "
    "from it too soon."
)
_WRONG_OFFSET = "round {:.0f} records another offset from UTC than the log's zone has at its time."


class DueCheck:
    """Refuses a `due` or an offset that the settings would not give. It works in batches, for speed."""

    def __init__(self, noted_zone: str | None) -> None:
        """Before format 3 the zone is a note outside the chain, and not a setting."""
        self._noted_zone = noted_zone
        self._waiting: dict[Settings, list[tuple[str, Floats]]] = {}
        self._rows = self._in_other_zones = 0

    def add(self, settings: Settings, stream: str, records: Floats) -> None:
        last = OFFSET if settings.layout.is_extended else DUE
        self._waiting.setdefault(settings, []).append((stream, np.array(records[:, : last + 1], order="F")))
        self._rows += len(records)
        if self._rows >= BLOCK_EVENTS:
            self.finish()

    def finish(self) -> int:
        """Check what is waiting. Return how many events so far went by another zone than the log's.

        That is no fault in itself, since a zone's rules can change, and before format 3 so could the zone.
        """
        for settings, parts in self._waiting.items():
            records, zone = np.concatenate([some for _, some in parts]), None
            with suppress(InputError):  # A log still verifies on a machine that does not know its zone.
                zone = parse_zone(settings.timezone or None if settings.format > 2 else self._noted_zone)
            is_certain = settings.format > 2 and zone is not None and zone.utcoffset(None) is not None
            has_other_due, has_other_offset = _differences(settings, records, zone or UTC)
            rows = np.flatnonzero(has_other_due | has_other_offset)
            if len(rows) and not is_certain:
                offsets = records[rows, -1]
                is_an_offset = (abs(offsets) < DAY) & (offsets % SECOND == 0)
                has_other_due[rows] &= ~_fits_some_zone(settings, records[rows])
                has_other_offset[rows] &= ~is_an_offset
            for row in np.flatnonzero(has_other_due | has_other_offset)[:1]:
                stream = parts[np.cumsum([len(some) for _, some in parts]).searchsorted(row, "right")][0]
                fault = _WRONG_DUE if has_other_due[row] else _WRONG_OFFSET
                raise DamagedLogError(stream_prefix(stream) + fault.format(records[row, ROUND]))
            self._in_other_zones += len(rows)
        self._waiting, self._rows = {}, 0
        return self._in_other_zones


def _differences(settings: Settings, records: Floats, zone: tzinfo) -> tuple[Bools, Bools]:
    """For each record: whether that zone gives a first outcome another `due`, and whether another offset."""
    redone, is_extended = records.copy("F"), settings.layout.is_extended
    redone[:, DUE] = ABSENT
    if is_extended or not np.isnan(redone[:, TIME:DUE]).all():
        set_due(settings, redone, zone)
    recorded, expected, kinds = records[:, DUE], redone[:, DUE], records[:, KIND]
    differs = (recorded != expected) & ~(np.isnan(recorded) & np.isnan(expected))
    is_first = (kinds == WHOLE_ROUND) | (kinds == OBSERVED)
    return differs & is_first, is_extended & (records[:, -1] != redone[:, -1])


def _fits_some_zone(settings: Settings, records: Floats) -> Bools:
    times, due, is_backtested = records[:, TIME], records[:, DUE], records[:, KIND] == WHOLE_ROUND
    is_assumed = settings.assumes_timing & is_backtested & np.isnan(records[:, ISSUED])
    has_period = (settings.format > 1) & np.isnan(records[:, KNOWN]) & (bool(settings.calendar) | is_assumed)
    days, ends = 7 if settings.calendar == "1w" else 1, due - settings.delay_microseconds
    # No zone is a day from UTC, or has set its clocks back by more. 5 January 1970 was a Monday.
    is_near_an_end = (ends - 3 * DAY) % (days * DAY) < 2 * DAY
    is_an_end = is_near_an_end & (ends % SECOND == 0) & (ends <= times + (days + 1) * DAY)
    after_issue = np.where(is_backtested, issue_moments(records) + 1, -np.inf)
    is_in_time = (ends > times) & (due >= after_issue)
    return np.asarray(has_period & is_in_time & (is_an_end | ((due == after_issue) & (due > times + 1))))
