"""Placing the times that fall in an hour which the clock repeats."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from attrs import evolve

from saol_es.inputs.request import Request
from saol_es.inputs.rows import Reject, Rows
from saol_es.inputs.table.codes import concatenated, split_like
from saol_es.inputs.values.ranks import first_rows, joint_ranks
from saol_es.model.events import ABSENT, Floats
from saol_es.model.options import Option
from saol_es.model.times import to_local
from saol_es.model.zones import parse_zone


def with_hours_placed(batches: Iterable[Rows], request: Request) -> Iterator[Rows]:
    """Hold back a batch that ends within a repeated hour, until the rest of that hour is seen."""
    held: list[Rows] = []
    for rows in batches:
        held.append(rows)
        if rows.second_times is None or np.isnan(rows.second_times[-1:]).all():
            yield from _placed(held, request)
            held = []
    yield from _placed(held, request)


def _placed(batches: Sequence[Rows], request: Request) -> Iterator[Rows]:
    """Reject each time that neither the order of the rows nor an option places."""
    if all(rows.second_times is None for rows in batches):
        yield from batches
        return
    table = concatenated(
        [evolve(rows.keys(), models=rows.models, row_levels=rows.row_levels) for rows in batches]
    )
    first, second = np.asarray(table.times), np.asarray(table.second_times)
    by_option = {"first": first, "second": second}.get(request.dialect.repeated_hour or "", ABSENT)
    times = np.where(np.isnan(second), first, by_option)
    for rows, own in split_like(
        batches, times if request.is_feed else _by_order(table, first, second, times)
    ):
        is_open = np.isnan(own) & (rows.second_times is not None and ~np.isnan(rows.second_times))
        rejects = [*rows.rejects, *(_unplaced(rows, row) for row in np.flatnonzero(is_open).tolist())]
        rejects.sort(key=lambda reject: reject.line)
        yield evolve(rows, times=own, second_times=None, rejects=tuple(rejects)).where(~is_open)


def _by_order(table: Rows, first: Floats, second: Floats, times: Floats) -> Floats:
    """A time that stands twice is placed if that puts its series in order, forwards or backwards."""
    series, _ = joint_ranks(
        [table.streams, table.series, table.issued, table.models, table.row_levels], len(table)
    )
    forwards = np.argsort(series, kind="stable")
    for order in (forwards, forwards[::-1]):
        pairs, count = joint_ranks([series[order], first[order]], len(order))
        is_again = first_rows(pairs, count)[pairs] != np.arange(len(order))
        placed = np.where(is_again, np.fmax(first, second)[order], first[order])
        if not (np.diff(placed)[np.diff(series[order]) == 0] < 0).any():
            times[order] = np.where(np.bincount(pairs)[pairs] == 2, placed, times[order])
            break
    return times


def _unplaced(rows: Rows, row: int) -> Reject:
    clock = f"{to_local(np.asarray(rows.times)[row], parse_zone(rows.zone)):%Y-%m-%d %H:%M}"
    cause = (
        f'"{clock}" happens twice in {rows.zone}, where the clock goes back, and the order of the rows does '
        "not show which is meant. Give ",
        *(Option("repeated_hour", "first"), " (or second), or write its offset, as in 02:30+01:00."),
    )
    return Reject(int(rows.lines[row]), cause, "", rows.place(row, rows.roles.time), True)
