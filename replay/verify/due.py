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
    ROUND,
    TIME,
    WHOLE_ROUND,
    Bools,
    Floats,
    Ints,
)
from saol_es.model.settings import Settings
from saol_es.model.times import DAY, SECOND
from saol_es.model.timing import issue_moments, set_due
from saol_es.model.zones import parse_zone
from saol_es.storage.codec import BLOCK_EVENTS, stream_prefix


class DueCheck:
    """Refuses a `due` that the settings would not give in any zone. It works in batches, for speed."""

    def __init__(self, zone: str | None) -> None:
        self._zone: tzinfo = UTC
        with suppress(InputError):  # A log still verifies on a machine that does not know its zone.
            self._zone = parse_zone(zone)
        self._waiting: dict[Settings, list[tuple[str, Floats]]] = {}
        self._rows = self._in_other_zones = 0

    def add(self, settings: Settings, stream: str, records: Floats) -> None:
        self._waiting.setdefault(settings, []).append((stream, np.array(records[:, : DUE + 1], order="F")))
        self._rows += len(records)
        if self._rows >= BLOCK_EVENTS:
            self.finish()

    def finish(self) -> int:
        """Check what is waiting. Return how many outcomes so far were due by another zone than the log's.

        That is no fault in itself, since a log's zone can be changed, and so can a zone's rules.
        """
        for settings, parts in self._waiting.items():
            records = np.concatenate([some for _, some in parts])
            rows = _differing(settings, records, self._zone)
            if len(rows) and len(wrong := rows[~_fits_some_zone(settings, records[rows])]):
                stream = parts[np.cumsum([len(some) for _, some in parts]).searchsorted(wrong[0], "right")][0]
                raise DamagedLogError(
                    f"{stream_prefix(stream)}the outcome of round {records[wrong[0], ROUND]:.0f} is not "
                    "recorded as due when the settings say, so decisions may have learned from it too soon."
                )
            self._in_other_zones += len(rows)
        self._waiting, self._rows = {}, 0
        return self._in_other_zones


def _differing(settings: Settings, records: Floats, zone: tzinfo) -> Ints:
    """The rows that bring a first outcome, and have another `due` in that zone."""
    redone = records.copy("F")
    redone[:, DUE] = ABSENT
    if not np.isnan(redone[:, TIME:DUE]).all():
        set_due(settings, redone, zone)
    recorded, expected, kinds = records[:, DUE], redone[:, DUE], records[:, KIND]
    differs = (recorded != expected) & ~(np.isnan(recorded) & np.isnan(expected))
    return np.flatnonzero(differs & ((kinds == WHOLE_ROUND) | (kinds == OBSERVED)))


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
