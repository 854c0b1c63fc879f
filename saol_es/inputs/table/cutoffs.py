"""Times of issue for a table that has none: a fold, or a series' future, was issued one step before it."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from attrs import evolve

from saol_es.inputs.columns.layouts import layout_of
from saol_es.inputs.names import as_word
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows
from saol_es.inputs.table.calendars import distinct_times, steps_before
from saol_es.inputs.table.codes import concatenated, split_like
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, ISSUED, TIME, Floats
from saol_es.model.times import SECOND, to_text
from saol_es.model.zones import parse_zone


def _needs_cutoffs(rows: Rows, request: Request) -> bool:
    log = request.log
    if not len(rows) or rows.times is None or rows.issued is not None or log.settings.format < 2:
        return False
    if rows.folds is not None or (log.is_future and not np.isnan(log.recent()[-1:, ISSUED]).all()):
        return True
    keys = [as_word(name) for name in (*rows.roles.subject, rows.roles.time or "")]
    if not (rows.names and rows.outcomes is None and layout_of(keys).later_outcome):
        return False
    # Beside its outcomes it may be a backtest, whose timing the user gave, or which the log has without.
    issues = log.recent()[:, ISSUED] if request.is_beside_outcomes else None
    return issues is None or (log.settings.assumes_timing and not (len(issues) and np.isnan(issues).all()))


def with_cutoffs(source: Iterable[Rows], request: Request) -> Iterator[Rows]:
    """So that today's forecast of Friday is another round than yesterday's, and cannot see Thursday."""
    batches = iter(source)
    for first in batches:
        if not _needs_cutoffs(first, request):
            yield first
            continue
        held = [first, *batches]  # A series may go on in any later batch.
        cutoffs = _cutoffs(concatenated([rows.keys() for rows in held]), request.log.recent())
        assumed = (
            f"each {'series' if first.folds is None else 'fold'} was issued one step before its first time"
        )
        for rows, issued in split_like(held, cutoffs):
            notices = (*rows.notices, f"The table has no cutoff, so {assumed}.")
            dated = evolve(rows, issued=issued, roles=evolve(rows.roles, assumed=assumed), notices=notices)
            yield evolve(rows if np.isnan(issued).all() else dated, folds=None)


def _cutoffs(table: Rows, recent: Floats) -> Floats:
    zone, logged = parse_zone(table.zone), recent[:, TIME][~np.isnan(recent[:, TIME])]
    moments = np.union1d(logged, recent[:, ISSUED][~np.isnan(recent[:, ISSUED])])
    shows_steps = len(moments) > 1 and not np.isnan(recent[-1, ISSUED]) and table.folds is None
    closest = moments[np.diff(moments).argmin() :][:2] if shows_steps else moments[:0]

    @cache  # Most series of a panel have the same times.
    def cutoff(packed: bytes) -> float:
        """A fold needs no exact cutoff. A lone time goes by the log's least step, if that shows any."""
        times = np.frombuffer(packed)
        spaced = closest if len(times) == 1 else times
        if len(found := steps_before(times[0], spaced, logged, zone) if len(spaced) else []) == 1:
            return found[0]
        if table.folds is not None and len(times):
            return float(times[0] - SECOND)
        if len(times) < 2:
            # Of several calendars, one that leads to a time in the log is the likeliest.
            return max(found, key=moments.__contains__, default=ABSENT)
        could_be = " or ".join(map(to_text, sorted(found))) or "any time, as its times are not evenly spaced"
        raise InputError(
            f"it has no cutoff, and for the series that begins at {to_text(times[0])} that could be "
            f'{could_be}. Add a column "cutoff", with the last time that the models saw.',
            place=table.source,
        )

    groups, count = joint_ranks([table.streams, table.series, table.folds], len(table))
    series, times, _ = distinct_times(groups, np.asarray(table.times))
    runs = np.split(times, series.searchsorted(np.arange(1, count)))
    return np.array([cutoff(run.tobytes()) for run in runs])[groups]
