"""The past of one stream: its rounds, found by number or by time, and their sums."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, reduce
from math import inf
from operator import or_

import numpy as np
from attrs import evolve

from saol_es.history.alignment import joined, under, union, used_columns
from saol_es.history.blocks import arrivals_of
from saol_es.history.kept import Kept, read_kept
from saol_es.history.span import EVERYTHING, NOTHING, Span
from saol_es.history.stream_events import StreamEvents
from saol_es.history.tree import FAN_OUT, Node
from saol_es.model.errors import InputError
from saol_es.model.events import (
    CORRECTED,
    DECIDED,
    DECISION,
    KIND,
    ROUND,
    TIME,
    Bools,
    Events,
    Floats,
    Ints,
    Layout,
)
from saol_es.model.scores import COUNT_FIELDS, scoring_of, sum_events
from saol_es.model.sum_tables import SumTable, Tables, in_group, joining
from saol_es.storage.codec import stream_prefix

# An audit of a stream this short reads, and so checks, every block that it covers.
_BLOCKS_ALWAYS_READ = 32
_MOST_BLOCKS_IN_A_BATCH, _MOST_PARTS_HELD = 96, 256
_NO_EVENTS = Events(np.empty((0, ROUND + 1)), ())

# Gives the key of each record's group.
Grouping = Callable[[Floats], Floats]


class StreamHistory(StreamEvents):
    """A stream's events, and what the tree of sums finds among them."""

    def _unpruned(self, span: Span) -> Span:
        return span if span.first > self.pruned.rounds else evolve(span, first=self.first_kept_round)

    def _blocks_of(self, span: Span, wanted: Callable[[Node], bool] = lambda _: True) -> Iterator[int]:
        found = self.blocks.search(span, self._last, wanted, suffices=lambda _: False)
        return (number for number in found if isinstance(number, int))

    def _chosen(self, numbers: Iterable[int], is_chosen: Callable[[Floats], Bools]) -> Iterator[Events]:
        """The chosen events of each of those blocks that has any."""
        return filter(len, (_where(some, is_chosen(some.records)) for some in map(self._events_in, numbers)))

    def _as_one(self, numbers: Iterable[int], is_chosen: Callable[[Floats], Bools]) -> Events:
        """Those events under all the stream's columns or, once any has left, under their blocks' own."""
        parts = [*self._chosen(numbers, is_chosen)]
        columns = union(part.columns for part in parts) if self.has_departures else self.columns
        return joined(self.settings.layout, parts, columns, self.labels)

    def events_where(self, field: int, values: Floats) -> Events:
        """Every event, in order, whose ROUND or TIME is one of the values.

        They are under the stream's columns, followed by any that they use and that have left. Of the pruned
        rounds, only those are found that still awaited their outcomes.
        """
        values, layout = np.unique(values), self.settings.layout

        def may_hold(node: Node) -> bool:
            extent = node.extent
            low, high = (extent.first, extent.last) if field == ROUND else (extent.earliest, extent.latest)
            return _any_between(values, low, high)

        def is_wanted(records: Floats) -> Bools:
            return is_among(records[:, field], values)

        parts = [*self._chosen(self._blocks_of(EVERYTHING, may_hold) if len(values) else (), is_wanted)]
        current: StreamHistory | Kept = self
        if self.pruned.events and len(values):
            # Where no block is left, none names the columns.
            current = self._kept if self._is_empty else self
            awaited = _where(self._kept.awaited, is_wanted(self._kept.awaited.records))
            parts = [awaited, *(self._without_orphans(part, awaited) for part in parts)]
        left = (used_columns(layout, part) for part in parts if self.has_departures)
        return joined(layout, parts, union([current.columns, *left]), current.labels)

    @cached_property
    def _kept(self) -> Kept:
        return read_kept(self.blocks)

    def _without_orphans(self, events: Events, awaited: Events) -> Events:
        """Less the corrections of rounds that were pruned."""
        numbers = events.records[:, ROUND]
        return _where(events, (numbers > self.pruned.rounds) | np.isin(numbers, awaited.records[:, ROUND]))

    def _opening(self, round_number: float) -> int:
        """The block in which a round that the stream has was opened."""
        span = Span(round_number, round_number)
        return next(self._blocks_of(span, lambda node: span.meets(node.opened)))

    def _numbers_in(self, block: int, span: Span) -> list[int]:
        """The numbers of the block's events that are of the span's rounds."""
        rows = np.flatnonzero(span.selects(self._events_in(block).records))
        return list((self.blocks[block].header.events_before + 1 + rows).tolist())

    def event_opening(self, round_number: int) -> int:
        """The number of the event that opened the round."""
        if 0 < round_number <= self.pruned.rounds:
            raise self.blocks.pruned_error()
        if not 0 < round_number <= self.round_count:
            raise InputError(
                f"{stream_prefix(self.name)}there is no round {round_number}: the last is {self.round_count}."
            )
        if self.blocks.tip.events == self.blocks.tip.rounds:  # Every event has opened a round.
            return round_number
        return self._numbers_in(self._opening(round_number), Span(round_number, round_number))[0]

    def event_numbers(self, span: Span) -> list[int]:
        """The numbers of the kept events of the span's rounds."""
        return [number for block in self._blocks_of(span) for number in self._numbers_in(block, span)]

    def last_event_of(self, span: Span) -> int:
        """The last of `event_numbers`, or 0, with no need to read the others."""
        found = (self._numbers_in(block, span) for block in reversed([*self._blocks_of(span)]))
        return next(filter(None, found), [0])[-1]

    def extent(self, span: Span) -> Span | None:
        """The first and last round, and the earliest and latest time, that the span selects."""
        span = self._unpruned(span)
        found = self.blocks.search(
            span,
            self._last,
            lambda node: span.meets(node.opened),
            lambda node: _holds(span, node.opened, node),
        )
        parts = (
            one.opened if isinstance(one, Node) else span.within(self._events_in(one).records)
            for one in found
        )
        whole = reduce(or_, parts, NOTHING)
        return whole if whole.first <= whole.last else None

    def rounds(self, span: Span = EVERYTHING) -> Iterator[Events]:
        """One record a round, in order and in bounded batches.

        KIND is WHOLE_ROUND, OBSERVED, or DECIDED while pending. The outcome is the corrected one.
        """
        for part in self._batches(span):
            events = self._as_one(self._blocks_of(part), part.selects)
            kinds = events.records[:, KIND]
            if (kinds > DECIDED).any():
                corrections = _newest(events, (kinds == CORRECTED) & self.corrected)
                events = _with_corrections(
                    self.settings.layout, _newest(events, kinds != CORRECTED), corrections
                )
            if len(events):
                yield events

    def _batches(self, span: Span) -> Iterator[Span]:
        """The span, cut into the rounds that a few blocks open."""
        extent = self.extent(span) or NOTHING
        first = extent.first
        while first <= extent.last:
            # Outcomes that came in no order put a little of each batch in every block. Larger batches then
            # take fewer passes over those.
            for size in FAN_OUT, _MOST_BLOCKS_IN_A_BATCH:
                end = self.blocks[min(self._opening(first) + size - 1, self._last)]
                part = evolve(span, first=first, last=min(end.tip.rounds, extent.last))
                if len([*self._blocks_of(part)]) <= 4 * FAN_OUT:
                    break
            yield part
            first = part.last + 1

    def sums(self, span: Span = EVERYTHING, by: Grouping | None = None, *, by_time: bool = False) -> Tables:
        """The scorer's "totals" and "experts", from whole nodes where that can be, and else from the blocks.

        With groups, every block is read, unless they go `by_time`: their keys rise with the time alone.
        """
        span, scoring = self._unpruned(span), scoring_of(self.settings)
        corrections = self._corrections(span)
        corrected_rounds = np.ascontiguousarray(corrections.records[:, ROUND])

        def suffices(node: Node) -> bool:
            return (
                self._last - self.blocks.first >= _BLOCKS_ALWAYS_READ
                and node.scoring == scoring
                and _holds(span, node.extent, node)
                and not _any_between(corrected_rounds, node.extent.first, node.extent.last)
                and (not by or (by_time and not node.has_any("untimed") and not np.ptp(_keys(node, by))))
            )

        return self._summed(span, suffices, corrections, by)

    def counts(self, span: Span = EVERYTHING) -> dict[str, float]:
        """The COUNT_FIELDS of the totals, which any node can give."""
        span = self._unpruned(span)
        tables = self._summed(span, lambda node: _holds(span, node.extent, node), _NO_EVENTS, None)
        return {field: tables["totals"].total(field) for field in COUNT_FIELDS}

    def _summed(
        self, span: Span, suffices: Callable[[Node], bool], corrections: Events, by: Grouping | None
    ) -> Tables:
        parts = []
        for found in self.blocks.search(span, self._last, lambda _: True, suffices):
            if isinstance(found, Node):
                parts.append(in_group(found.tables(), _keys(found, by)[0]) if by else found.tables())
                continue
            events, arrivals = self._events_in(found), arrivals_of(self.blocks[found])
            if len(rows := np.flatnonzero(span.selects(events.records))):
                events = events if len(rows) == len(events) else Events(events.records[rows], events.columns)
                events = _with_corrections(self.settings.layout, events, corrections)
                arrivals = None if arrivals is None else arrivals.take(rows, axis=1)
                parts.append(sum_events(self.settings, events, arrivals, by(events.records) if by else None))
            if len(parts) > _MOST_PARTS_HELD:
                parts = [joining(parts)]
        # Even where there is no round, the totals of a whole span have their row.
        totals, experts = SumTable.of_rows([] if by else [""], (), ()), SumTable.of_rows((), (), ())
        return joining(parts) or {"totals": totals, "experts": experts}

    def _corrections(self, span: Span) -> Events:
        """The newest correction of each round in the span, in order of round."""
        if not (self.corrected and self.blocks.tip.corrections):
            return _NO_EVENTS
        numbers = self._blocks_of(span, lambda node: node.has_any("corrections"))
        events = self._as_one(numbers, lambda some: span.selects(some) & (some[:, KIND] == CORRECTED))
        return _newest(events, np.ones(len(events), bool))

    def require_times(self, span: Span) -> None:
        """Refuse a range of times where a round with no time could lie inside it, or that was pruned."""
        self.require_kept(span)
        if not span.is_timed:
            return
        before = self.extent(Span(latest=span.earliest - 1)) if span.earliest > -inf else None
        after = self.extent(Span(earliest=span.latest + 1)) if span.latest < inf else None
        between = Span(
            max(span.first, before.last + 1 if before else self.first_kept_round),
            min(span.last, after.first - 1 if after else inf),
        )
        numbers = self._blocks_of(between, lambda node: node.has_any("untimed"))
        if any(self._chosen(numbers, lambda some: between.selects(some) & np.isnan(some[:, TIME]))):
            raise InputError(
                f"{stream_prefix(self.name)}rounds with no time could lie inside that range of times. "
                "Give round numbers instead."
            )


def _where(events: Events, is_chosen: Bools) -> Events:
    return events if is_chosen.all() else events.take(np.flatnonzero(is_chosen))


def _keys(node: Node, by: Grouping) -> Floats:
    """The groups of a node's earliest and latest time."""
    records = np.zeros((2, TIME + 1))
    records[:, TIME] = node.extent.earliest, node.extent.latest
    return by(records)


def _holds(span: Span, extent: Span, node: Node) -> bool:
    return span.holds(extent) and not (span.is_timed and node.has_any("untimed"))


def _any_between(ordered: Floats, low: float, high: float) -> bool:
    return bool(ordered.searchsorted(low) < ordered.searchsorted(high, "right"))


def is_among(values: Floats, ordered: Floats) -> Bools:
    """As `np.isin`, without sorting the second again."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered[ordered[:-1].searchsorted(values)] == values)


def _newest(events: Events, among: Bools) -> Events:
    """The last of those events for each round, in order of round."""
    rows: Ints = np.flatnonzero(among)[::-1]
    return events.take(rows[np.unique(events.records[rows, ROUND], return_index=True)[1]])


def _with_corrections(layout: Layout, events: Events, corrections: Events) -> Events:
    if not len(corrections):
        return events
    records, numbers = events.records, corrections.records[:, ROUND]
    at = numbers[:-1].searchsorted(records[:, ROUND])
    rows = np.flatnonzero((numbers[at] == records[:, ROUND]) & (records[:, KIND] != DECIDED))
    newer = under(layout, Events(corrections.records[at[rows]], corrections.columns), events.columns)
    records = records.copy()
    records[rows, DECISION:] = newer.records[:, DECISION:]
    return evolve(events, records=records)
