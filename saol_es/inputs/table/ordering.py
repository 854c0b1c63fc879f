"""Handing a table over in order of issue within each stream, so that no round learns from a later one.

What is committed cannot be put in order afterwards, so a long source is first read for its keys alone. If
those are in order it streams, and otherwise it is sorted in memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
from attrs import evolve

from saol_es.inputs.rows import LongRows, Rows
from saol_es.inputs.source import Source, rows_of
from saol_es.inputs.table.codes import Codes, is_there, moments
from saol_es.inputs.table.pile import Pile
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
    if rows.corrections is not None and rows.corrections.any() and not isinstance(rows, LongRows):
        return True
    if rows.named is not None:
        return rows.outcomes is not None and bool((is_there(rows.outcomes) & ~rows.named.any(axis=1)).any())
    has_untimed = rows.ids is not None and rows.times is not None and np.isnan(moments(rows)).any()
    return bool(has_untimed) and not isinstance(rows, LongRows)


def in_order(sources: Sequence[Source], *, are_alike: bool = True) -> Iterator[Rows]:
    """The rounds of sources which, unless they `are_alike`, may each hold some experts of the same rounds."""
    batches = rows_of(sources)
    for first in batches:
        if len(first):
            break
        yield _remarks(first) if isinstance(first, LongRows) else first
    else:
        return
    is_long, is_timed = isinstance(first, LongRows), first.times is not None or first.issued is not None
    must_gather = (
        is_long or first.issued is not None or (not are_alike and (is_timed or first.ids is not None))
    )
    goes_by_time = is_timed and (sources[0].request.by_time or first.known is not None)
    # A pipe of records, or of rows with only times, may be a feed that never ends.
    is_pipe = isinstance(sources[0].content, str) and not sources[0].can_be_read_again
    is_feed = is_pipe and first.progress != 1 and (first.named is not None or not must_gather)
    if is_feed or not (first.names and (must_gather or goes_by_time)):
        yield from chain([first], batches)
        return
    held, error = [first], None
    try:
        is_whole = _look_ahead(held, batches)
    except InputError as caught:
        if must_gather:
            raise
        is_whole, error = True, caught
    can_scan = is_whole or all(source.can_be_read_again for source in sources)
    rest = [] if is_whole or not can_scan else [source.asking(keys_only=True) for source in sources]
    is_sorted, has_events = _survey(rows_of(rest) if rest else held, stops=must_gather)
    if error and not (is_sorted or has_events):
        raise error
    batches = chain(_emptied(held), batches)
    if is_sorted and not can_scan and not has_events:
        batches = _checked(batches)
    if has_events or (is_sorted and not must_gather):
        yield from batches
    else:
        yield from _piled(batches, is_sorted=is_sorted and is_timed and not is_whole)
    if error:
        raise error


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
            if not is_sorted and (isinstance(rows, LongRows) or not may_tell):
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


def _remarks(rows: Rows) -> Rows:
    """A batch without its rows."""
    kept = {
        name: getattr(rows, name) for name in ("source", "unit", "roles", "rejects", "skipped", "notices")
    }
    return Rows(lines=rows.lines[:0], names=(), values=np.empty((0, 0)), **kept)


def _piled(batches: Iterable[Rows], *, is_sorted: bool) -> Iterator[Rows]:
    pile, step, progress = Pile(), _STEP, 0.0
    for rows in batches:
        # Rejects go ahead of the rounds, since a round must not be committed with a forecast left out.
        if rows.rejects or rows.skipped or rows.notices:
            yield _remarks(rows)
        if len(rows):
            pile.add(rows)
        if is_sorted and pile.size > step:
            progress = rows.progress or 0.0
            yield from (evolve(ready, progress=rows.progress) for ready in pile.release(is_complete=False))
            step = max(_STEP, 2 * pile.size)
    for ready in pile.release(is_complete=True):
        yield evolve(ready, progress=progress + (1 - progress) * (ready.progress or 0))
