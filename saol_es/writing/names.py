"""Columns and labels by name: putting events under a stream's, and working out who joins and who leaves."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from saol_es.history.alignment import places_of, under
from saol_es.model.events import ABSENT, DECIDED, DECISION, KIND, ROUND, Bools, Events, Floats, Ints, Layout
from saol_es.model.names import Names, is_feature
from saol_es.model.settings import Settings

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


def last_uses_in(layout: Layout, rounds: Events) -> dict[str, int]:
    """The last of these rounds that uses each column. Whether a column leaves a stream goes by that."""
    is_used = ~np.isnan(layout.by_column(rounds.records)).all(axis=2)
    lasts = (is_used * rounds.records[:, ROUND, None]).max(axis=0, initial=0).tolist()
    return {name: int(last) for name, last in zip(rounds.columns, lasts, strict=True) if last}


def _first_uses(uses: Bools) -> Ints:
    """The first row that uses each name, or where there is none, the count of rows."""
    return np.where(uses.any(axis=0), uses.argmax(axis=0), len(uses))


def lined_up(
    settings: Settings,
    events: Events,
    columns: Names,
    labels: Names,
    absences: Callable[[], Mapping[str, float]],
) -> tuple[Events, list[Lineup]]:
    """Adopted events, with the names that join put in order of first use and ties by name; and their lineups.

    `absences` gives, for each column that was present of late, how many stored rounds it has missed since.
    """
    size, width = len(events), len(events.columns)
    if width == len(columns) and len(events.labels) == len(labels):
        return events, [Lineup(0, size, events.columns, events.labels)]
    names, uses = events.columns + events.labels, _uses(settings, events)
    openings, absences = np.flatnonzero(events.records[:, KIND] <= DECIDED), cache(absences)
    # The row at which each name joins next. For a member, that is past the end.
    joins, members = _first_uses(uses), list(range(len(columns)))
    joins[members] = joins[width : width + len(labels)] = size
    start, has_left, lineups = 0, False, []
    while True:
        row = int(joins.min())
        if row > start:
            lineups.append(Lineup(start, row, columns, labels, np.array(members, np.int64)))
        if row == size:
            break
        if settings.lets_columns_leave and len(members) > _MOST_ABSENT:
            latest = openings[: openings.searchsorted(row)][-ROUNDS_OF_ABSENCE:]
            is_recent = uses[latest].any(axis=0) | uses[row]
            absent = [place for place in members if not is_recent[place]]
            if len(absent) > _MOST_ABSENT and (lacking := ROUNDS_OF_ABSENCE - len(latest)):
                absent = [place for place in absent if absences().get(names[place], lacking) >= lacking]
            if len(absent) > _MOST_ABSENT:
                joins[absent], has_left = row + _first_uses(uses[row:, absent]), True
                members = [place for place in members if place not in absent]
        newcomers = sorted(np.flatnonzero(joins == row).tolist(), key=names.__getitem__)
        joins[newcomers], start = size, row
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
