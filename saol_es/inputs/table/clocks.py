"""Placing the times that fall in an hour which the clock repeats."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from attrs import evolve

from saol_es.inputs.cells import batch_rows
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Reject, Rows
from saol_es.inputs.table.codes import joint_codes, zone_of
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.model.events import Bools, Floats
from saol_es.model.options import Option
from saol_es.model.times import to_local

_MOST_BATCHES_HELD = 4


def _is_repeated(rows: Rows) -> Bools:
    if rows.times is None or rows.second_times is None:
        return np.zeros(len(rows), np.bool_)
    return rows.times < rows.second_times


def with_hours_placed(batches: Iterable[Rows], request: Request) -> Iterator[Rows]:
    """Hold back a batch that ends within a repeated hour, until the rest of that hour is seen."""
    held: list[Rows] = []
    try:
        for rows in batches:
            held.append(rows)
            is_full = sum(map(len, held)) > _MOST_BATCHES_HELD * batch_rows(len(rows.names))
            if is_full or not _is_repeated(rows)[-1:].any():
                ready, held = held, []
                yield from placed(ready, request)
    except Exception:
        yield from placed(held, request)
        raise
    yield from placed(held, request)


def placed(batches: Sequence[Rows], request: Request) -> Iterator[Rows]:
    """Reject each time that neither the order of the rows nor an option places."""
    repeats = [_is_repeated(rows) for rows in batches]
    if not any(is_repeated.any() for is_repeated in repeats):
        yield from (evolve(rows, second_times=None) for rows in batches)
        return
    passes = _passes(batches, np.concatenate(repeats), by_order=not request.is_feed)
    if request.dialect.repeated_hour:
        passes[np.isnan(passes)] = request.dialect.repeated_hour == "second"
    for rows, own in zip(batches, np.split(passes, np.cumsum(list(map(len, batches)))[:-1]), strict=True):
        rejects = [_unplaced(rows, row, request) for row in np.flatnonzero(np.isnan(own)).tolist()]
        times = np.where(own == 1, _second_times(rows), joint_codes([rows], "times"))
        in_order = tuple(sorted([*rows.rejects, *rejects], key=lambda reject: reject.line))
        yield evolve(rows, times=times, second_times=None, rejects=in_order).take(np.flatnonzero(own >= 0))


def _second_times(rows: Rows) -> Floats:
    return joint_codes([rows], "times" if rows.second_times is None else "second_times")


def _passes(batches: Sequence[Rows], is_repeated: Bools, *, by_order: bool) -> Floats:
    """Each row's pass, or NaN. A time that stands twice is placed if that puts its series in order."""
    first, second = joint_codes(batches, "times"), np.concatenate(list(map(_second_times, batches)))
    keys = (joint_codes(batches, field) for field in ("streams", "series", "issued", "models", "row_levels"))
    series, passes = joint_ranks(keys, len(first))[0], np.where(is_repeated, np.nan, 0)
    for direction in (1, -1) if by_order else ():
        order = np.argsort(series, kind="stable")[::direction]
        _, firsts, pairs, counts = np.unique(
            joint_ranks([series[order], first[order]], len(order))[0], True, True, True
        )
        is_second = is_repeated[order] & (firsts[pairs] != np.arange(len(order)))
        steps = np.diff(np.where(is_second, second[order], first[order]))
        if not (steps[np.diff(series[order]) == 0] < 0).any():
            passes[order] = np.where(counts[pairs] == 2, is_second, passes[order])
            break
    return passes


def _unplaced(rows: Rows, row: int, request: Request) -> Reject:
    zone = zone_of(rows, request)
    clock = f"{to_local(_second_times(rows)[row], zone):%Y-%m-%d %H:%M}"
    cause = (
        f'"{clock}" happens twice in {zone}, where the clock goes back, and the order of the rows does not '
        "show which is meant. Give ",
        Option("repeated_hour", "first"),
        " (or second), or write its offset, as in 02:30+01:00.",
    )
    return Reject(int(rows.lines[row]), cause, "", rows.place(row, rows.roles.time), True)
