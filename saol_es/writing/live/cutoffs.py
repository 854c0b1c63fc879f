"""The cutoff of a future whose own times do not show it, as when each series has only one."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np
from attrs import evolve

from saol_es.inputs import Rows
from saol_es.inputs.table.calendars import shifted
from saol_es.inputs.table.codes import joint_codes
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.model.events import ABSENT, ISSUED, TIME, Floats
from saol_es.model.times import DAY

_MONTH = 30.44 * DAY


def with_true_cutoffs(parts: Sequence[Rows], recent: Floats, zone: tzinfo) -> Sequence[Rows]:
    """Where the log's recent records have cutoffs, each series was issued one step before its first time."""
    parts_of_times = [rows.times for rows in parts if rows.times is not None]
    if not parts or len(parts_of_times) < len(parts) or np.isnan(recent[:, ISSUED]).all():
        return parts
    times = np.concatenate(parts_of_times)
    given = np.concatenate([np.full(len(x), ABSENT) if x.issued is None else x.issued for x in parts])
    if not np.isnan(given).any():
        return parts
    series, count = joint_ranks(
        [joint_codes(list(parts), name) for name in ("streams", "series")], len(times)
    )
    np.fmin.at(firsts := np.full(count, ABSENT), series, times)
    cutoffs = np.where(np.isnan(given), _step_before(firsts, recent, zone)[series], given)
    cuts = np.cumsum([len(rows) for rows in parts])[:-1]
    return [evolve(rows, issued=some) for rows, some in zip(parts, np.split(cutoffs, cuts), strict=True)]


def _step_before(times: Floats, recent: Floats, zone: tzinfo) -> Floats:
    """By the least step among the log's times and cutoffs, which may be of months or of local days."""
    known = np.unique(recent[:, [TIME, ISSUED]])
    known = known[~np.isnan(known)]
    if len(known) < 2:
        return times
    at = np.diff(known).argmin()
    start, end = known[at : at + 1], known[at + 1 : at + 2]
    counts = {"mo": round((end - start).item() / _MONTH), "d": round((end - start).item() / DAY)}
    fitting = (unit for unit, count in counts.items() if shifted(end, -count, unit, zone) == start)
    unit = next(fitting, None)
    stepped = shifted(times, -counts[unit], unit, zone) if unit else times - (end - start)
    # A weekend makes the step of business days look longer than it is.
    return np.asarray(np.fmax(stepped, np.append(ABSENT, known)[known.searchsorted(times)]))
