"""When an outcome is said to be known, be it by a file, a feed or a call.

A bare date means the end of that day, unless its stream's times are plain dates too.
"""

from datetime import tzinfo
from typing import Any

import numpy as np

from saol_es.history import Span
from saol_es.inputs.rows import Rows
from saol_es.model.events import KNOWN, TIME, Floats
from saol_es.model.timing import period_ends
from saol_es.reducer.compiler.compiling import step
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.incoming import Part


@step
def is_early(known: Any, time: Any, issued: Any) -> Any:
    """Of numbers or arrays: whether an outcome is said to be known too soon to be true.

    Some, such as day-ahead prices, are out before their time, though after their forecasts.
    """
    return (known < time) & ((known <= issued) | (issued != issued))


def goes_by_dates(stream: OpenStream, times: Floats, zone: tzinfo) -> bool:
    """Whether these times and the stream's two latest are all midnights. One alone may be among hours."""
    earlier = stream.history().extent(Span(latest=stream.latest_time - 1))
    times = np.append(times, [stream.latest_time, earlier.latest if earlier else np.nan])
    times = times[np.isfinite(times)]
    return bool(len(times) and (period_ends(times - 1, "1d", zone) <= times).all())


def place_known_dates(stream: OpenStream, rows: Rows, part: Part, zone: tzinfo) -> None:
    """Such dates come as the starts of their days."""
    if rows.known is None or rows.known_is_date is None:
        return
    records = part.events.records
    is_date = rows.known_is_date[part.rows] & ~np.isnan(records[:, KNOWN])
    if is_date.any() and not goes_by_dates(stream, records[:, TIME], zone):
        records[is_date, KNOWN] = period_ends(rows.known[part.rows[is_date]], "1d", zone)
