"""What an audit is asked, and the rounds that this selects."""

from collections.abc import Sequence
from concurrent.futures import Executor
from datetime import date, tzinfo
from math import inf
from typing import Any, Self

from attrs import evolve, frozen

from saol_es.history import History, Span, StreamHistory
from saol_es.model.settings import Settings
from saol_es.model.zones import Zone
from saol_es.replay.audit.selection import Selection
from saol_es.replay.audit.witnessing import Witnessed
from saol_es.replay.checkpoint import Checkpoint
from saol_es.replay.ranges import End, of_series, parse_moment, parse_span, zone_of


@frozen(kw_only=True)
class Question:
    span: Span
    zone: tzinfo
    # The name of the span's only series; and whether the span may hold several.
    series: str | None = None
    is_panel: bool = False
    known_at: float = inf
    as_of: Checkpoint | None = None
    witnesses: Sequence[Checkpoint] | None = None
    corrections: bool = True
    # The log's settings with another loss, to score under.
    scoring: Settings | None = None
    by: str | None = None
    mix: bool = False
    switches: int | None = None
    # Those of the worst intervals to seek. None is any length.
    lengths: tuple[int | None, ...] = ()
    expected: bool = False
    # Whether a bound is worth a replay.
    may_replay: bool = True

    @classmethod
    def parse(
        cls,
        history: History,
        first: End,
        last: End,
        timezone: Zone,
        as_known_at: str | date | None,
        **more: Any,
    ) -> Self:
        zone, streams = zone_of(history, timezone), history.tips() if history.settings.series else ()
        known_at = inf if as_known_at is None else parse_moment(as_known_at, zone)
        span = of_series(parse_span(first, last, zone), history, more.get("series"))
        is_panel = span.series is None and sum(len(history.names(stream)) for stream in streams) > 1
        return cls(span=span, zone=zone, known_at=known_at, is_panel=is_panel, **more)

    def select(
        self, stream: StreamHistory, history: History | None = None, executor: Executor | None = None
    ) -> Selection:
        """The rounds asked about, as they were then. Their ends are finite, and run backwards if none are."""
        size = stream.blocks.events_committed_by(self.known_at)
        if self.as_of:
            mark = self.as_of.streams.get(stream.name)
            size = min(size, mark.events if mark else 0)
        stream = StreamHistory(stream.blocks, size, self.corrections, self.scoring)
        stream.require_times(self.span)
        extent = stream.extent(self.span) or Span(1, 0)
        span = evolve(self.span, first=extent.first, last=extent.last)
        if self.witnesses is not None:
            span = Witnessed.among(span, stream, self.witnesses)
        return Selection(stream, span, history, executor)
