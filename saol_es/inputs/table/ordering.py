"""Handing a table over in order of issue within each stream, so that no round learns from a later one.

What is committed cannot be put in order afterwards, so a long source is first read for its keys alone. If
those are in order it streams, and otherwise it is sorted in memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
from attrs import evolve

from saol_es.inputs.rows import Rows, is_there
from saol_es.inputs.source import Source, rows_of
from saol_es.inputs.table.codes import Codes, moments
from saol_es.inputs.table.sorting import Sorter
from saol_es.model.errors import InputError

# In numbers held: how much is read before a source counts as long, and how much of one is sorted at a time.
_LOOK_AHEAD = 1 << 21
_STEP = 1 << 22


class _Order:
    """Watches whether the rows of each stream come in order of issue."""

    def __init__(self) -> None:
        self._streams, self._latest = Codes(), np.zeros(0)

    def first_late_row(self, rows: Rows) -> int | None:
        if not len(rows):
            return None
        streams, issues = self._streams.of_column(rows.streams, len(rows)), moments(rows)
        issues = np.fmin(issues, np.inf)  # A row with no time goes last.
        if (more := len(self._streams.numbers) - len(self._latest)) > 0:
            self._latest = np.append(self._latest, np.full(more + len(self._latest), -np.inf))
        order = None
        if (streams[1:] < streams[:-1]).any():
            order = np.argsort(streams.astype(np.min_scalar_type(streams.max())), kind="stable")
            streams, issues = streams[order], issues[order]
        starts = np.flatnonzero(np.diff(streams, prepend=-1))
        before = np.roll(issues, 1)
        before[starts] = self._latest[streams[starts]]
        self._latest[streams[starts]] = issues[np.append(starts[1:], len(rows)) - 1]
        late = np.flatnonzero(issues < before)
        return None if not len(late) else int((late if order is None else order[late]).min())


def _tells_of_events(rows: Rows) -> bool:
    """Whether rows tell of outcomes or corrections as they came, so that their order is the timing."""
    if rows.models is not None:
        return False
    if rows.corrections is not None and rows.corrections.any():
        return True
    if rows.named is not None:
        return rows.outcomes is not None and bool((is_there(rows.outcomes) & ~rows.named.any(axis=1)).any())
    return rows.ids is not None and rows.times is not None and bool(np.isnan(moments(rows)).any())


def in_order(sources: Sequence[Source], *, are_alike: bool = True) -> Iterator[Rows]:
    """The rounds of sources which, unless they `are_alike`, may each hold some experts of the same rounds."""
    batches = rows_of(sources)
    for first in batches:
        if len(first):
            batches = chain([first], batches)
            break
        yield first if first.models is None else first.remarks()
    else:
        return
    # Rounds have an order of their own, whatever the timing, if rows must be gathered or have issue times.
    has_keys = first.times is not None or first.ids is not None
    must_gather = first.models is not None or first.issued is not None or (has_keys and not are_alike)
    goes_by_time = first.times is not None and (sources[0].request.log.by_time or first.known is not None)
    # A pipe of records, or of rows with only times, may be a feed that never ends.
    may_not_end = sources[0].is_pipe and first.progress != 1 and (first.named is not None or not must_gather)
    # A panel's rows are sorted by series too, and so are its outcomes, which teach in their order.
    is_panel = first.series is not None and first.times is not None and not sources[0].request.log.keeps_order
    if (is_panel or (first.names and (must_gather or goes_by_time))) and not may_not_end:
        batches = _ordered(batches, sources, must_gather or is_panel)
    yield from batches


def _ordered(batches: Iterator[Rows], sources: Sequence[Source], must_gather: bool) -> Iterator[Rows]:
    held: list[Rows] = []
    try:
        is_whole = _look_ahead(held, batches)
    except InputError:
        # The rows before a fault can be taken only if no later row could belong among them.
        if not must_gather and any(_survey(held, stops=False)):
            yield from held
        raise
    is_timed = held[0].times is not None
    can_scan = not is_whole and all(source.can_be_read_again for source in sources)
    keys = rows_of([source.asking(keys_only=True) for source in sources]) if can_scan else held
    is_sorted, has_events = _survey(keys, stops=must_gather)
    batches = chain(_emptied(held), batches)
    if is_sorted and not (is_whole or can_scan or has_events):
        batches = _checked(batches)
    if has_events or (is_sorted and not must_gather):
        yield from batches
    else:
        yield from _sorted(batches, streams=is_sorted and is_timed and not is_whole)


def _look_ahead(held: list[Rows], batches: Iterator[Rows]) -> bool:
    """Hold some more batches, and return whether those were all."""
    size = 0
    for rows in batches:
        held.append(rows)
        if (size := size + len(rows) * (4 + len(rows.names) * (1 + len(rows.levels)))) > _LOOK_AHEAD:
            return False
    return True


def _emptied(held: list[Rows]) -> Iterator[Rows]:
    while held:
        yield held.pop(0)


def _survey(batches: Iterable[Rows], *, stops: bool) -> tuple[bool, bool]:
    """Whether the rows are in order, and whether they tell of events. A fault of the source may end this."""
    order, is_sorted = _Order(), True
    with suppress(*() if stops else (InputError,)):
        for rows in batches:
            if _tells_of_events(rows):
                return is_sorted, True
            is_sorted = is_sorted and order.first_late_row(rows) is None
            may_tell = rows.named is not None or rows.corrections is not None or rows.ids is not None
            if not is_sorted and (rows.models is not None or not may_tell):
                break
    return is_sorted, False


def _checked(batches: Iterable[Rows]) -> Iterator[Rows]:
    order = _Order()
    for rows in batches:
        if (late := order.first_late_row(rows)) is not None:
            raise InputError(
                f"{rows.place(late)} was issued before rows that came earlier, and this source can be "
                "read only once. Sort it by time of issue, or give it as a file or a frame, to a new log."
            )
        yield rows


def _sorted(batches: Iterable[Rows], *, streams: bool) -> Iterator[Rows]:
    """A source that `streams` is in order of issue already, so its earlier issues can be given out."""
    sorter, step, progress = Sorter(), _STEP, 0.0
    for rows in batches:
        # Rejects go ahead of the rounds, since a round must not be committed with a forecast left out.
        if rows.rejects or rows.skipped or rows.notices:
            yield rows.remarks()
        if len(rows):
            sorter.add(rows)
        if streams and sorter.size > step:
            progress = rows.progress or 0.0
            yield from (evolve(ready, progress=rows.progress) for ready in sorter.release(is_complete=False))
            step = max(_STEP, 2 * sorter.size)
    for ready in sorter.release(is_complete=True):
        yield evolve(ready, progress=progress + (1 - progress) * (ready.progress or 0))
