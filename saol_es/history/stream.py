"""The past of one stream: its rounds, found by number or by time, and their sums."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, pairwise
from math import inf

import numpy as np
from attrs import evolve

from saol_es.history.alignment import joined, under, union, used_columns
from saol_es.history.blocks import arrivals_of
from saol_es.history.kept import Kept, read_kept
from saol_es.history.regrouping import Arrived, Regrouped
from saol_es.history.span import EVERYTHING, Span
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
from saol_es.model.scores import CORRECTIONS, COUNTS, UNTIMED, Arrivals, Sums, scoring_of, summed_losses
from saol_es.storage.codec import stream_prefix

# An audit of a stream this short reads, and so checks, every block that it covers.
_BLOCKS_ALWAYS_READ = 32
_SCATTERED_BLOCKS = 6
_REGROUPED_BYTES = 192 << 20


class StreamHistory(StreamEvents):
    """A stream's events, and what the tree of sums finds among them."""

    # The events of a range of rounds, once a second question has found them scattered over many blocks.
    _regrouped: Regrouped | None = None
    _has_met_scatter = False

    def _unpruned(self, span: Span) -> Span:
        return span if span.first > self.pruned.rounds else evolve(span, first=self.first_kept_round)

    def _blocks_of(self, span: Span, wanted: Callable[[Node], bool] = lambda _: True) -> Iterator[int]:
        found = self.blocks.search(span, self._last, wanted, suffices=lambda _: False)
        return (number for number in found if isinstance(number, int))

    def _pieces(self, numbers: Iterable[int]) -> Iterator[Arrived]:
        return (Arrived(self._events_in(number), arrivals_of(self.blocks[number])) for number in numbers)

    def _regrouped_pieces(self, span: Span, blocks: int) -> Iterable[Arrived] | None:
        """The span's events, regrouped by round, or None where reading its `blocks` blocks is as quick.

        Outcomes that came in no order put a little of every range in every block. Callers go through
        ranges in order, so one pass over those blocks is kept in memory for the ranges that follow.
        """
        if blocks <= _SCATTERED_BLOCKS or self.has_departures or not (extent := self.extent(span)):
            return None
        tip = self.blocks.tip
        rounds, rounds_per_block = extent.last - extent.first + 1, tip.rounds / (tip.block + 1)
        most = (
            _REGROUPED_BYTES * tip.rounds // (8 * self.settings.layout.width(len(self.columns)) * tip.events)
        )
        if blocks <= _SCATTERED_BLOCKS + 1.5 * rounds / rounds_per_block or rounds > most / 2:
            return None
        if not self._has_met_scatter:
            self._has_met_scatter = True
            return None
        if not (self._regrouped and self._regrouped.holds(extent)):
            wider, self._regrouped = Span(extent.first, extent.first + most), None
            self._regrouped = Regrouped(wider, self._pieces(self._blocks_of(wider)))
        return self._regrouped.pieces(extent)

    def _holding(self, span: Span, wanted: Callable[[Node], bool] = lambda _: True) -> Iterable[Events]:
        """Batches that hold all the span's events in the wanted nodes. Each round's are in order."""
        numbers = list(self._blocks_of(span, wanted))
        pieces = self._regrouped_pieces(span, len(numbers))
        return map(self._events_in, numbers) if pieces is None else (piece.events for piece in pieces)

    def _as_one(self, parts: list[Events]) -> Events:
        """Join the parts under all the stream's columns or, once any has left, under the parts' own."""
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

        numbers = self._blocks_of(EVERYTHING, may_hold) if len(values) else ()
        parts = _chosen(map(self._events_in, numbers), is_wanted)
        current: StreamHistory | Kept = self
        if self.pruned.events and len(values):
            kept = self._kept
            current = kept if self._is_empty else self  # Where no block is left, none names the columns.
            awaited = kept.awaited.take(np.flatnonzero(is_wanted(kept.awaited.records)))
            parts = [awaited, *(self._without_orphans(part, awaited) for part in parts)]
        left = (used_columns(layout, part) for part in parts if self.has_departures)
        return joined(layout, parts, union([current.columns, *left]), current.labels)

    @cached_property
    def _kept(self) -> Kept:
        return read_kept(self.blocks)

    def _without_orphans(self, events: Events, awaited: Events) -> Events:
        """Less the corrections of rounds that were pruned."""
        numbers = events.records[:, ROUND]
        return events.take(
            np.flatnonzero((numbers > self.pruned.rounds) | np.isin(numbers, awaited.records[:, ROUND]))
        )

    def _opening(self, round_number: int) -> Iterator[int]:
        span = Span(round_number, round_number)
        return self._blocks_of(span, lambda node: span.meets(node.opened))

    def _numbers_by_block(self, span: Span, blocks: Iterable[int]) -> Iterator[list[int]]:
        """For each of those blocks that holds events of the span's rounds, their numbers."""
        for number in blocks:
            if len(rows := np.flatnonzero(span.selects(self._events_in(number).records))):
                yield (self.blocks[number].header.events_before + 1 + rows).tolist()

    def event_opening(self, round_number: int) -> int:
        """The number of the event that opened the round."""
        if 0 < round_number <= self.pruned.rounds:
            raise self.pruned_error()
        if found := next(
            self._numbers_by_block(Span(round_number, round_number), self._opening(round_number)), None
        ):
            return found[0]
        raise InputError(
            f"{stream_prefix(self.name)}there is no round {round_number}: the last is {self.round_count}."
        )

    def event_numbers(self, span: Span) -> list[int]:
        """The numbers of the kept events of the span's rounds."""
        return [*chain.from_iterable(self._numbers_by_block(span, self._blocks_of(span)))]

    def last_event_of(self, span: Span) -> int:
        """The last of `event_numbers`, or 0, with no need to read the others."""
        return next(self._numbers_by_block(span, reversed([*self._blocks_of(span)])), [0])[-1]

    def extent(self, span: Span) -> Span | None:
        """The first and last round, and the earliest and latest time, that the span selects."""
        whole, span = None, self._unpruned(span)
        for found in self.blocks.search(
            span,
            self._last,
            lambda node: span.meets(node.opened),
            lambda node: _holds(span, node.opened, node),
        ):
            if isinstance(found, Node):
                part = found.opened
            else:
                records = self._events_in(found).records
                if not (chosen := span.selects(records)).any():
                    continue
                part = Span.around(records[chosen, : TIME + 1])
            whole = part if whole is None else whole | part
        return whole

    def rounds(self, span: Span = EVERYTHING) -> Iterator[Events]:
        """One record a round, in order and in bounded batches.

        KIND is WHOLE_ROUND, OBSERVED, or DECIDED while pending. The outcome is the corrected one.
        """
        extent = self.extent(span)
        if extent is None:
            return
        for first, stop in pairwise(self._cuts(int(extent.first), int(extent.last))):
            part = evolve(span, first=first, last=stop - 1)
            events = self._as_one(_chosen(self._holding(part), part.selects))
            kinds = events.records[:, KIND]
            if (kinds > DECIDED).any():
                corrections = _newest(events, kinds == CORRECTED)
                events = _newest(events, kinds != CORRECTED)
                if self.corrected:
                    events = _with_corrections(self.settings.layout, events, corrections)
            if len(events):
                yield events

    def _cuts(self, first: int, last: int) -> Iterator[int]:
        """The first round of each batch, then `last` + 1. A round is in the same batch for any range."""
        yield first
        number = next(self._opening(first))
        for end in range(number - number % FAN_OUT + FAN_OUT - 1, self._last, FAN_OUT):
            rounds = self.blocks[end].tip.rounds
            if rounds >= last:
                break
            if rounds >= first:
                yield (first := rounds + 1)
        yield last + 1

    def sums(self, span: Span = EVERYTHING) -> Sums:
        """Add up the span from whole nodes, reading only the blocks at its edges or under a correction.

        The experts are all the stream's columns; or, once any has left, those present in the span.
        """
        span, scoring = self._unpruned(span), scoring_of(self.settings)
        corrections = self._corrections(span)
        corrected_rounds = np.ascontiguousarray(corrections.records[:, ROUND])

        def suffices(node: Node) -> bool:
            is_corrected = _any_between(corrected_rounds, node.extent.first, node.extent.last)
            is_long = self._last - self.blocks.first >= _BLOCKS_ALWAYS_READ
            return (
                is_long and node.scoring == scoring and _holds(span, node.extent, node) and not is_corrected
            )

        has_all = self.settings.problem_type.has_experts and not self.has_departures
        return Sums.joining(self._summed(span, suffices, corrections), self.columns if has_all else ())

    def counts(self, span: Span = EVERYTHING) -> Floats:
        """The first entries of the totals, from OPENED to CORRECTIONS, which any node can give."""
        span = self._unpruned(span)
        parts = self._summed(span, lambda node: _holds(span, node.extent, node), self._as_one([]))
        return sum((part.totals[:COUNTS] for part in parts), np.zeros(COUNTS))

    def _summed(self, span: Span, suffices: Callable[[Node], bool], corrections: Events) -> Iterator[Sums]:
        found = list(self.blocks.search(span, self._last, lambda _: True, suffices))
        numbers = [one for one in found if isinstance(one, int)]
        if (pieces := self._regrouped_pieces(span, len(numbers))) is None:
            yield from (one.sums for one in found if isinstance(one, Node))
            pieces = self._pieces(numbers)
        for events, arrivals in pieces:
            rows = np.flatnonzero(span.selects(events.records))
            if len(rows):
                if len(rows) < len(events):
                    events = Events(events.records[rows], events.columns)
                events = _with_corrections(self.settings.layout, events, corrections)
                arrivals = arrivals and Arrivals(arrivals.committed[rows], arrivals.rounds[rows])
                losses = summed_losses(self.settings, events.records, events.columns)
                yield Sums.of(self.settings, events.records, losses, arrivals)

    def _corrections(self, span: Span) -> Events:
        """The newest correction of each round in the span, in order of round."""
        if not (self.corrected and self.blocks.tip.corrections):
            return Events(np.empty((0, ROUND + 1)), ())
        batches = self._holding(span, lambda node: node.sums.totals[CORRECTIONS] > 0)
        events = self._as_one(
            _chosen(batches, lambda some: span.selects(some) & (some[:, KIND] == CORRECTED))
        )
        return _newest(events, np.ones(len(events), bool))

    def require_times(self, span: Span) -> None:
        """Refuse a range of times where a round with no time could lie inside it, or that was pruned."""
        self.require_kept(span)
        if not span.is_timed:
            return
        before = self.extent(Span(latest=span.earliest - 1)) if span.earliest > -inf else None
        after = self.extent(Span(earliest=span.latest + 1)) if span.latest < inf else None
        between = Span(
            max(span.first, before.last + 1 if before else 1),
            min(span.last, after.first - 1 if after else inf),
        )
        if self.counts(between)[UNTIMED]:
            raise InputError(
                f"{stream_prefix(self.name)}rounds with no time could lie inside that range of times. "
                "Give round numbers instead."
            )


def _chosen(batches: Iterable[Events], is_chosen: Callable[[Floats], Bools]) -> list[Events]:
    found = ((events, np.flatnonzero(is_chosen(events.records))) for events in batches)
    return [events if len(rows) == len(events) else events.take(rows) for events, rows in found if len(rows)]


def _holds(span: Span, extent: Span, node: Node) -> bool:
    return span.holds(extent) and not (span.is_timed and node.sums.totals[UNTIMED])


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
