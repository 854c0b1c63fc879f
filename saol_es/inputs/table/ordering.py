"""Handing a table over in order of issue within each stream, so that no round learns from a later one.

What is committed cannot be put in order afterwards, so a long source is first read for its keys alone. If
those are in order it streams, and otherwise it is sorted in memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from saol_es.inputs.rows import Rows, is_there
from saol_es.inputs.source import Source, rows_of
from saol_es.inputs.table.codes import Codes
from saol_es.inputs.table.sorting import Sorter
from saol_es.model.errors import InputError
from saol_es.model.events import Bools, Floats, Ints

# In numbers held: how much is read before a source counts as long, and how much of one is sorted at a time.
_LOOK_AHEAD, _STEP = 1 << 21, 1 << 22


class _Latest:
    """The latest issue that each stream has had."""

    def __init__(self) -> None:
        self._streams, self._issues = Codes(), np.zeros(0)
        # Whether the last rows took any stream to a later issue.
        self.has_moved = False

    def _keys(self, rows: Rows) -> tuple[Ints, Floats]:
        """A row with no time goes last."""
        return self._streams.of_column(rows.streams, len(rows)), np.fmin(rows.moments, np.inf)

    def advance(self, rows: Rows) -> Ints:
        """Take note of more rows, and return any that were issued before the previous row of their stream."""
        streams, issues = self._keys(rows)
        self._issues = np.append(self._issues, np.full(len(self._streams) - len(self._issues), -np.inf))
        order = np.argsort(streams.astype(np.min_scalar_type(len(self._streams))), kind="stable")
        streams, issues = streams[order], issues[order]
        before = np.where(np.diff(streams, prepend=-1), self._issues[streams], np.roll(issues, 1))
        self._issues[streams] = issues
        self.has_moved = bool((issues > before).any())
        return order[issues < before]

    def has_passed(self, rows: Rows) -> Bools:
        streams, issues = self._keys(rows)
        return issues < self._issues[streams]


def in_order(sources: Sequence[Source], *, are_alike: bool = True) -> Iterator[Rows]:
    """The rounds of sources which, unless they `are_alike`, may each hold some experts of the same rounds."""
    batches, request = rows_of(sources), sources[0].request
    for first in batches:
        has_times = first.times is not None
        # Rounds have an order of their own, under any timing, if rows must be gathered or have issue times.
        is_split = not are_alike and (has_times or first.ids is not None)
        must_gather = is_split or first.models is not None or first.issued is not None
        goes_by_time = has_times and (request.log.by_time or first.known is not None)
        # A pipe of records, or of rows with only times, may be a feed that never ends.
        may_not_end = request.is_pipe and first.progress != 1 and (first.named is not None or not must_gather)
        # A panel's rows are sorted by series too, and so are its outcomes, which teach in their order.
        is_panel = first.series is not None and has_times and not request.log.keeps_order
        if not len(first):
            yield from [first] if first.models is None else first.remarks()
        elif (is_panel or (first.names and (must_gather or goes_by_time))) and not may_not_end:
            yield from _ordered(chain([first], batches), sources, must_gather=must_gather or is_panel)
        else:
            yield from chain([first], batches)


def _ordered(batches: Iterator[Rows], sources: Sequence[Source], *, must_gather: bool) -> Iterator[Rows]:
    held, room = list[Rows](), _LOOK_AHEAD
    for rows in batches:
        held.append(rows)
        if (room := room - _size([rows])) < 0:
            break
    is_whole = room >= 0
    can_scan = not is_whole and all(source.can_be_read_again for source in sources)
    latest, is_sorted, has_events = _Latest(), True, False
    for rows in rows_of([source.asking(keys_only=True) for source in sources]) if can_scan else held:
        is_sorted, has_events = is_sorted and not len(latest.advance(rows)), _tells_of_events(rows)
        may_tell = rows.named is not None or rows.corrections is not None or rows.ids is not None
        if has_events or not (is_sorted or (may_tell and rows.models is None)):
            break
    batches, latest = chain(_drained(held), batches), _Latest()
    if has_events or (is_sorted and not must_gather and (is_whole or can_scan)):
        return batches
    if is_whole or not is_sorted:
        return Sorter().sorted(batches, 1.0)
    return _in_steps(_checked(batches, latest), latest) if must_gather else _checked(batches, latest)


def _drained(batches: list[Rows]) -> Iterator[Rows]:
    """Those that the list has now, which lets go of each so that its memory is freed once it is sorted."""
    return (batches.pop(0) for _ in range(len(batches)))


def _size(batches: Iterable[Rows]) -> int:
    """About how many numbers they hold."""
    return sum(len(rows) * (4 + len(rows.names) * (1 + len(rows.levels))) for rows in batches)


def _tells_of_events(rows: Rows) -> bool:
    """Whether rows tell of outcomes or corrections as they came, so that their order is the timing."""
    if rows.models is not None:
        return False
    if rows.corrections is not None and rows.corrections.any():
        return True
    if rows.named is not None:
        return rows.outcomes is not None and bool((is_there(rows.outcomes) & ~rows.named.any(axis=1)).any())
    return rows.ids is not None and rows.times is not None and bool(np.isnan(rows.moments).any())


def _checked(batches: Iterable[Rows], latest: _Latest) -> Iterator[Rows]:
    for rows in batches:
        if len(late := latest.advance(rows)):
            raise InputError(
                f"{rows.place(late.min())} was issued before rows that came earlier, and this source can be "
                "read only once. Sort it by time of issue, or give it as a file or a frame, to a new log."
            )
        yield rows


def _in_steps(batches: Iterator[Rows], latest: _Latest) -> Iterator[Rows]:
    """Sort a source that is in order of issue. Only each stream's latest issue may still get more rows."""
    sorter, held = Sorter(), list[Rows]()
    room = _STEP

    def ready() -> Iterator[Rows]:
        for rows in _drained(held):
            is_ready = latest.has_passed(rows)
            held.extend([] if is_ready.all() else [rows.without_remarks().where(~is_ready)])
            yield rows.where(is_ready)

    for rows in batches:
        held.append(rows)
        room -= _size([rows])
        if room < 0 and latest.has_moved:
            yield from sorter.sorted(ready(), (rows.progress or 0) * 0.99)
            room = max(_STEP, _size(held) // 4)
    yield from sorter.sorted(_drained(held), 1.0)
