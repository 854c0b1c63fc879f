"""Times of issue for a table that has none: a fold, or a series' future, was issued one step before it."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from attrs import evolve

from saol_es.inputs.columns.layouts import layout_of
from saol_es.inputs.names import as_word
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows
from saol_es.inputs.table.calendars import steps_before
from saol_es.inputs.table.codes import joint_codes, zone_of
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, ISSUED, TIME, Floats
from saol_es.model.times import SECOND, to_text


def _needs_cutoffs(rows: Rows, request: Request) -> bool:
    if rows.times is None or rows.issued is not None or not request.log.holds_issues:
        return False
    if rows.folds is not None:
        return True
    keys = [as_word(name) for name in (*rows.roles.subject, rows.roles.time or "")]
    if not (rows.names and rows.outcomes is None and layout_of(keys).later_outcome):
        return False
    # Beside its outcomes it may be a backtest, whose timing the user gave, or which the log has without.
    issues = request.log.recent()[:, ISSUED] if request.is_beside_outcomes else None
    return issues is None or (request.log.assumes_timing and not (len(issues) and np.isnan(issues).all()))


def with_cutoffs(source: Iterable[Rows], request: Request) -> Iterator[Rows]:
    """So that today's forecast of Friday is another round than yesterday's, and cannot see Thursday."""
    batches = iter(source)
    for rows in batches:
        if not (len(rows) and _needs_cutoffs(rows, request)):
            yield rows
            continue
        # A series may go on in any later batch.
        held = list(chain([rows], batches))
        what = "series" if rows.folds is None else "fold"
        assumed = f"each {what} was issued one step before its first time"
        cuts = np.cumsum([len(part) for part in held])[:-1]
        for part, issued in zip(held, np.split(_cutoffs(held, request), cuts), strict=True):
            if np.isnan(issued).all():
                yield evolve(part, folds=None)
            else:
                roles, notice = evolve(part.roles, assumed=assumed), f"The table has no cutoff, so {assumed}."
                yield evolve(part, issued=issued, folds=None, roles=roles, notices=(*part.notices, notice))


def _cutoffs(held: list[Rows], request: Request) -> Floats:
    times = np.concatenate([part.times for part in held if part.times is not None])
    groups, count = joint_ranks(
        (joint_codes(held, field) for field in ("streams", "series", "folds")), len(times)
    )
    timed = np.flatnonzero(~np.isnan(times))
    rows = timed[np.unique(joint_ranks([groups[timed], times[timed]], len(timed))[0], return_index=True)[1]]
    starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
    times, sizes = times[rows], np.diff(starts, append=len(rows))
    cutoffs, known = np.full(count, ABSENT), request.log.recent()[:, TIME]
    # Most series of a panel have the same times, so each distinct run of times is looked at once.
    for size in np.unique(sizes).tolist():
        alike = starts[sizes == size]
        kinds, kind_count = joint_ranks((times[alike + step] for step in range(size)), len(alike))
        examples = np.empty(kind_count, np.int64)
        examples[kinds] = alike
        found = [_cutoff(times[at : at + size], known[~np.isnan(known)], held[0], request) for at in examples]
        cutoffs[groups[rows[alike]]] = np.array(found)[kinds]
    return cutoffs[groups]


def _cutoff(times: Floats, known: Floats, rows: Rows, request: Request) -> float:
    """A lone time shows no step, and counts as issued at that time. A fold needs no exact cutoff."""
    found = steps_before(times, known, zone_of(rows, request)) if len(times) > 1 else []
    if len(found) == 1:
        return found[0]
    if rows.folds is not None or len(times) == 1:
        return ABSENT if rows.folds is None else times[0] - SECOND
    could_be = " or ".join(map(to_text, found)) or "any time, as its times are not evenly spaced"
    raise InputError(
        f"it has no cutoff, and for the series that begins at {to_text(times[0])} that could be {could_be}. "
        'Add a column "cutoff", with the last time that the models saw.',
        place=rows.source,
    )
