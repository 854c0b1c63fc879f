"""Columns and labels by name: putting events under a stream's, and working out who joins and who leaves."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from saol_es.history.alignment import places_of, under
from saol_es.model.events import ABSENT, DECIDED, DECISION, KIND, Bools, Events, Floats, Ints, Layout
from saol_es.model.names import is_feature
from saol_es.model.settings import Settings
from saol_es.reducer.compiler.compiling import compiled

Names = tuple[str, ...]

# When a column joins, those absent from this many rounds leave, if there are more than so many of them.
ROUNDS_OF_ABSENCE = 128
_MOST_ABSENT = 32


class Lineup(NamedTuple):
    """A stream's columns and labels from one event of a batch up to another."""

    start: int
    stop: int
    columns: Names
    labels: Names
    # Where the columns stand among the batch's, unless they are its first.
    places: Ints | None = None

    def part_of(self, layout: Layout, events: Events) -> Events:
        """The batch's events of this stretch, already cut from it, under just these names."""
        records = events.records
        if self.places is not None:
            cells = layout.by_column(records)[:, self.places].reshape(len(records), -1)
            records = np.hstack([records[:, : layout.header], cells])
        elif len(self.columns) == len(events.columns) and len(self.labels) == len(events.labels):
            return events
        records = np.ascontiguousarray(records[:, : layout.width(len(self.columns))])
        return Events(records, self.columns, self.labels, events.packed_ids)


def extended(known: Names, others: Names) -> Names:
    return others if known == others or not known else known + tuple(sorted(set(others).difference(known)))


def rearranged(settings: Settings, events: Events, columns: Names, labels: Names) -> Events:
    """The same events under other columns and labels. One that is left out must be unused."""
    if events.columns == columns and events.labels == labels:
        return events
    problem, records = settings.problem_type, under(settings.layout, events, columns).records
    if fields := problem.column_fields + problem.label_fields:
        records = records.copy() if records is events.records else records
        old, new = problem.weight_names(events.columns, events.labels), problem.weight_names(columns, labels)
        moves, (sources, targets) = np.full(len(old), ABSENT), places_of(old, new)
        moves[sources] = targets
        for field in fields:
            named = ~np.isnan(records[:, field])
            records[named, field] = moves[records[named, field].astype(np.int64)]
    return Events(records, columns, labels, events.packed_ids)


def adopted(settings: Settings, events: Events, columns: Names, labels: Names) -> Events:
    """The events under a stream's columns and labels, followed by those that it does not know."""
    return rearranged(settings, events, extended(columns, events.columns), extended(labels, events.labels))


@compiled
def _next_join(
    uses: Bools, opens: Bools, is_member: Bools, last_uses: Ints, row: int, clock: int
) -> tuple[int, int]:
    """Go on to the first row that uses a name which is no member, noting each name's last round."""
    while row < len(uses):
        for place in range(len(is_member)):
            if uses[row, place] and not is_member[place]:
                return row, clock
        if opens[row]:
            clock += 1
            for place in range(len(is_member)):
                last_uses[place] = clock if uses[row, place] else last_uses[place]
        row += 1
    return row, clock


def lined_up(
    settings: Settings,
    events: Events,
    columns: Names,
    labels: Names,
    present_in_last: Callable[[int], Collection[str]],
) -> tuple[Events, list[Lineup]]:
    """Adopted events, with the names that join put in order of first use and ties by name; and their lineups.

    `present_in_last` gives the columns that are present in so many of the stream's last stored rounds.
    """
    size, width = len(events), len(events.columns)
    if width == len(columns) and len(events.labels) == len(labels):
        return events, [Lineup(0, size, events.columns, events.labels)]
    is_full = not (columns or events.labels or np.isnan(settings.layout.context(events.records[0])).any())
    if is_full and list(events.columns) == sorted(events.columns):
        return events, [Lineup(0, size, events.columns, ())]
    names, uses = events.columns + events.labels, _uses(settings, events)
    opens, is_member = events.records[:, KIND] <= DECIDED, np.zeros(len(names), bool)
    members = list(range(len(columns)))
    is_member[members] = is_member[width : width + len(labels)] = True
    last_uses, lineups = np.full(len(names), -ROUNDS_OF_ABSENCE), []
    start = clock = 0
    has_left = False
    while True:
        row, clock = _next_join(uses, opens, is_member, last_uses, start, clock)
        if row > start:
            lineups.append(Lineup(start, row, columns, labels, np.array(members, np.int64)))
        if row == size:
            break
        if settings.lets_columns_leave and len(members) > _MOST_ABSENT:
            recent = present_in_last(ROUNDS_OF_ABSENCE - clock) if clock < ROUNDS_OF_ABSENCE else ()
            is_recent = (last_uses > clock - ROUNDS_OF_ABSENCE) | uses[row]
            absent = [place for place in members if not (is_recent[place] or names[place] in recent)]
            if len(absent) > _MOST_ABSENT:
                is_member[absent], has_left = False, True
                members = [place for place in members if is_member[place]]
        newcomers = sorted(np.flatnonzero(uses[row] & ~is_member).tolist(), key=names.__getitem__)
        is_member[newcomers], start = True, row
        members += (place for place in newcomers if place < width)
        columns = tuple(names[place] for place in members)
        labels += tuple(names[place] for place in newcomers if place >= width)
    if has_left:
        return events, lineups
    return rearranged(settings, events, columns, labels), [each._replace(places=None) for each in lineups]


def _uses(settings: Settings, events: Events) -> Bools:
    """For each event, whether it uses each column, and then each label."""
    layout, problem, records, width = (
        settings.layout,
        settings.problem_type,
        events.records,
        len(events.columns),
    )
    uses = np.zeros((len(events), width + len(events.labels)), bool)
    uses[:, :width] = ~np.isnan(layout.context(records))
    if layout.is_paired:
        uses[:, :width] |= ~np.isnan(layout.feedback(records))
    for field in {*problem.column_fields, *problem.label_fields} - {DECISION}:
        rows = np.flatnonzero(~np.isnan(records[:, field]))
        uses[rows, records[rows, field].astype(np.int64) + width * problem.has_labels] = True
    return uses


def offer_everyone(settings: Settings, records: Floats, lineups: list[Lineup]) -> None:
    """A decision among experts or arms that names none is among all that have joined."""
    if not settings.layout.is_paired:
        return
    context = settings.layout.context(records)
    names_none = (records[:, KIND] <= DECIDED) & np.isnan(context).all(axis=1)
    for start, stop, columns, *_ in lineups:
        context[start + np.flatnonzero(names_none[start:stop]), : len(columns)] = [
            ABSENT if is_feature(name) else 1.0 for name in columns
        ]
