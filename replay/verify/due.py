"""Checking when each outcome was due. A replay trusts that, so a forged time would let a rule peek."""

from contextlib import suppress
from datetime import UTC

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
from saol_es.storage.block import Header
from saol_es.storage.codec import stream_prefix

_TIMES = 1 << TIME | 1 << ISSUED | 1 << KNOWN | 1 << DUE


def check_due(settings: Settings, noted_zone: str | None, header: Header, records: Floats) -> int:
    """Refuse a `due` or an offset that the settings would not give. Count the events that fit another zone.

    That is no fault in itself, since a zone's rules can change. Before format 3 so could the zone, which
    was only a note outside the chain.
    """
    is_extended, zone = settings.layout.is_extended, None
    if header.omitted & _TIMES == _TIMES and not is_extended:
        return 0
    with suppress(InputError):  # A log still verifies on a machine that does not know its zone.
        zone = parse_zone(settings.timezone or None if settings.format > 2 else noted_zone)
    records = records[:, : (OFFSET if is_extended else DUE) + 1]
    redone = np.array(records, order="F")
    redone[:, DUE] = ABSENT
    set_due(settings, redone, zone or UTC)
    differs = records[:, DUE:].view(np.int64) != redone[:, DUE:].view(np.int64)
    if not differs.any():
        return 0
    is_first = (records[:, KIND] == WHOLE_ROUND) | (records[:, KIND] == OBSERVED)
    has_other_due, has_other_offset = differs[:, 0] & is_first, differs[:, -1] & is_extended
    in_other_zones = int(np.count_nonzero(has_other_due | has_other_offset))
    if settings.format < 3 or zone is None or zone.utcoffset(None) is None:
        has_other_due &= ~_fits_some_zone(settings, records)
        has_other_offset &= ~((abs(records[:, -1]) < DAY) & (records[:, -1] % SECOND == 0))
    for row in np.flatnonzero(has_other_due | has_other_offset):
        place, number = stream_prefix(header.stream), records[row, ROUND]
        raise DamagedLogError(
            f"{place}the outcome of round {number:.0f} is not recorded as due when the settings say, so "
            "decisions may have learned from it too soon."
            if has_other_due[row]
            else f"{place}round {number:.0f} records another offset from UTC than the log's zone has then."
        )
    return in_other_zones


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
