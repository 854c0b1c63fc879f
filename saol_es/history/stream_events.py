"""The past of one stream: its events, in the order in which they came."""

from collections.abc import Iterator
from functools import cached_property
from math import inf

import numpy as np

from saol_es.history.alignment import union
from saol_es.history.blocks import Blocks, commit_times
from saol_es.history.span import Span
from saol_es.model.events import DECIDED, KIND, Events
from saol_es.model.settings import Settings
from saol_es.storage.block import Block, Header


class StreamEvents:
    """A stream's first `size` events. Rounds and events count from 1, and pruned ones keep their numbers.

    Events come in the layout of the log's newest settings. Once a column has left the stream, batches
    differ in their columns, and must be matched by name. Unless `corrected`, a round has its first outcome.
    Sums are under the loss of `settings`, which must have the log's layout.
    """

    def __init__(
        self,
        blocks: Blocks,
        size: int | None = None,
        corrected: bool = True,
        settings: Settings | None = None,
    ) -> None:
        self.blocks, self.name, self.settings = blocks, blocks.name, settings or blocks.settings
        self.size, self.corrected = blocks.tip.events if size is None else size, corrected
        # The stream's tip as of its last pruned event, which is all zeros if none was.
        self.pruned = blocks.pruned
        self.first_kept_round = self.pruned.rounds + 1
        self.has_departures = blocks.tip.departed_columns > 0
        self._last = blocks.last
        if self.size < blocks.tip.events:
            is_empty = self.size == self.pruned.events
            self._last = blocks.first - 1 if is_empty else blocks.number_with_event(max(self.size, 1))
        self._is_empty = self._last < blocks.first

    @property
    def round_count(self) -> int:
        if self.size == self.blocks.tip.events:
            return self.blocks.tip.rounds
        if self._is_empty:
            return self.pruned.rounds
        opened = np.count_nonzero(self._events_in(self._last).records[:, KIND] <= DECIDED)
        return self.blocks[self._last].header.rounds_before + int(opened)

    @property
    def replayed_rounds(self) -> int:
        """The rounds up to this one were decided by a what-if run, and never issued."""
        return self.blocks.log.replayed.get(self.name, 0)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that the stream has now."""
        return () if self._is_empty else self.blocks[self._last].header.columns

    @property
    def labels(self) -> tuple[str, ...]:
        return () if self._is_empty else self.blocks[self._last].header.labels

    @cached_property
    def texts(self) -> dict[float, str]:
        """The names of its series, or its categories, by the numbers that records hold in their place."""
        return self.blocks.log.names(self.name) | ({0.0: ""} if self.settings.series else {})

    def headers(self) -> Iterator[Header]:
        """The header of each block that is kept. No event is read."""
        return (one.header for one in self.blocks.envelopes(self.blocks.first, self._last) if one.header)

    @cached_property
    def all_columns(self) -> tuple[str, ...]:
        """Every column of the kept events, in order of first joining, those that have left included."""
        return union(header.columns for header in self.headers()) if self.has_departures else self.columns

    def era_starts(self) -> dict[int, int]:
        """The first round of each era that the kept events pass through, by the era's number."""
        if not self.blocks.tip.era:
            return {0: self.first_kept_round}
        return dict(sorted({one.era: one.rounds_before + 1 for one in [*self.headers()][::-1]}.items()))

    def committed_at(self, event: int) -> float:
        """When the event was committed, in microseconds."""
        block = self.blocks[self.blocks.number_with_event(event)]
        return float(commit_times(block)[event - block.header.events_before - 1])

    def _events_in(self, number: int) -> Events:
        block = self.blocks[number]
        return self.blocks.events_of(block).slice(0, self.size - block.header.events_before)

    def parts(self, after: int = 0, through: int | None = None) -> Iterator[tuple[Block, int, int]]:
        """Each block that holds some of those events, with where they start and stop in it."""
        through = self.size if through is None else min(through, self.size)
        after = after or self.pruned.events
        number = self.blocks.number_with_event(after + 1) if after < through else 0
        while after < through:
            block = self.blocks[number]
            before = block.header.events_before
            yield block, after - before, min(through - before, len(block.events))
            after, number = block.tip.events, number + 1

    def events(self, after: int = 0, through: int | None = None) -> Iterator[Events]:
        """The kept events in order, a block at a time. Their records are read-only."""
        for block, start, stop in self.parts(after, through):
            yield self.blocks.events_of(block).slice(start, stop)

    def head_after(self, events: int) -> bytes:
        """The stream's head as it was after that many events. Of pruned ones, only after the last."""
        if 0 < events == self.pruned.events:
            return self.pruned.head
        block = self.blocks[self.blocks.number_with_event(events)]
        return block.head_after(events - block.header.events_before)

    def require_kept(self, span: Span) -> None:
        """Refuse a range that names a pruned round or time. One with no start begins after the cut."""
        pruned = self.pruned
        named_rounds = (end for end in (span.first, span.last) if end > 1 or span.last == 1)
        named_times = (end for end in (span.earliest, span.latest) if end > -inf)
        if pruned.rounds and (
            any(end <= pruned.rounds for end in named_rounds)
            or any(end <= pruned.latest_time for end in named_times)
        ):
            raise self.blocks.pruned_error()
