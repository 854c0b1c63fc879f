"""One time, as a call gives it; and whether times are bare dates."""

from datetime import UTC, datetime, tzinfo

import numpy as np
import pyarrow as pa

from saol_es.inputs.dialect import Dialect
from saol_es.inputs.faults import Fault, RecordError, quoted
from saol_es.inputs.values import zones
from saol_es.inputs.values.arrays import Column, matches
from saol_es.inputs.values.date_spellings import CERTAIN, readings
from saol_es.inputs.values.dates import TimeReader
from saol_es.inputs.values.texts import as_text
from saol_es.model.events import Bools
from saol_es.model.times import to_microseconds

_NO_OPTIONS = Dialect()


def read_moment(value: object, zone: tzinfo, role: str = "time") -> float:
    """One time, as a feed's record gives it. With no zone of its own, it is on the clock of `zone`.

    Where the clock changes, the roles "issued" and "known" take the reading that learns nothing too soon.
    """
    moment = readings(value).get(CERTAIN) if isinstance(value, str) else value
    if isinstance(moment, datetime) and 1 < moment.year < 9999:
        time, is_local = to_microseconds(moment), moment.tzinfo is None
    else:
        (found,) = TimeReader(_NO_OPTIONS, zone, learns=False).read_each([str(value)])
        if isinstance(found, Fault) or np.isnan(found[0]):
            raise RecordError(
                f"{quoted(value)} is not a time with one reading. Write it like 2024-03-01T14:00Z."
            )
        time, is_local = found
    first, second = zones.both_readings(time, zone) if is_local and zone is not UTC else (time, time)
    if first != second and role == "time":
        cause = "happens twice" if first < second else "does not exist"
        raise RecordError(f"{quoted(value)} {cause} in {zone}, where the clock changes. Give its offset.")
    return max(first, second) if role == "known" else min(first, second)


def are_bare_dates(column: Column) -> Bools:
    """Whether each cell gives no time of day, as an empty one does not."""
    if isinstance(column, pa.Array) and pa.types.is_temporal(column.type):
        return np.full(len(column), pa.types.is_date(column.type))
    return ~matches(as_text(column), r":|\d{9}|\dT\d|\d\.\d{5}")
