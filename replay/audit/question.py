"""What an audit is asked, and its answer for one stream."""

from collections.abc import Sequence
from concurrent.futures import Executor
from datetime import date, tzinfo
from math import inf
from typing import Any, Self

from attrs import define, evolve, field, frozen

from saol_es.display import Table
from saol_es.history import History, Span, StreamHistory, Tip
from saol_es.model.events import Floats
from saol_es.model.scores import LOSS, SCORED
from saol_es.model.settings import Settings
from saol_es.model.times import to_local
from saol_es.model.zones import Zone
from saol_es.replay.audit.bounds import Guarantee, guarantee
from saol_es.replay.audit.circumstances import changes_within, eras_of, timing_of
from saol_es.replay.audit.figures import figures_of, row_of
from saol_es.replay.audit.panel import panel_of, panel_rounds, ranked_series
from saol_es.replay.audit.periods import standings_by_horizon, standings_by_period
from saol_es.replay.audit.results import Audit, Interval, Mix, Tracking
from saol_es.replay.audit.selection import Selection
from saol_es.replay.audit.standing import Standing, times_of
from saol_es.replay.audit.witnessing import Witnessed
from saol_es.replay.checkpoint import Checkpoint
from saol_es.replay.ranges import End, of_series, parse_moment, parse_span, zone_of
from saol_es.replay.scoring import Tables, sum_rounds


@define
class Answer:
    standing: Standing = field(factory=Standing)
    promise: Guarantee = field(factory=Guarantee)
    # By a period's name, or by a horizon in microseconds.
    parts: dict[Any, Standing] = field(factory=dict)
    # Of a panel: each stream's `panel_rounds`, and the scorer's sums by series.
    panels: list[Floats] = field(factory=list)
    series: Tables = field(factory=dict)
    mix: Mix | None = None
    tracking: Tracking | None = None
    # By length, which is None for the worst of any length.
    intervals: dict[int | None, Interval] = field(factory=dict)
    unwitnessed: int = 0
    pruned: int = 0
    # The eras of the log's settings in which the rounds were decided.
    eras: set[int] = field(factory=set)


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

    def tips(self, history: History) -> dict[str, Tip]:
        """The streams that there were at the moment asked about."""
        tips = history.tips()
        return {
            name: tips[name]
            for name in history.stream_names()
            if not self.as_of or name in self.as_of.streams
        }

    def seen(self, stream: StreamHistory) -> StreamHistory:
        """The stream as it was at the moment asked about."""
        if self.as_of:
            mark = self.as_of.streams.get(stream.name)
            stream = StreamHistory(stream.blocks, mark.events if mark else 0)
        return stream.as_known_at(self.known_at)

    def select(
        self, stream: StreamHistory, history: History | None = None, executor: Executor | None = None
    ) -> Selection:
        """The rounds asked about, with finite ends, which run backwards if there are none."""
        stream = self.seen(stream)
        stream = stream if self.corrections else stream.uncorrected()
        stream = stream.scored_by(self.scoring) if self.scoring else stream
        stream.require_times(self.span)
        extent = stream.extent(self.span) or Span(1, 0)
        span = evolve(self.span, first=extent.first, last=extent.last)
        if self.witnesses is not None:
            span = Witnessed.among(span, stream, self.witnesses)
        return Selection(stream, span, history, executor)

    def answer(self, selection: Selection) -> Answer:
        if self.scoring:
            selection.require_scorable()
        standing = Standing.with_quantiles(selection)
        promise = self._guarantee(selection, standing)
        answer = Answer(standing, promise, eras=eras_of(selection))
        if self.span.first == 1 and self.span.earliest == -inf:
            answer.pruned = selection.stream.pruned.rounds
        if self.witnesses is not None:
            answer.unwitnessed = int(selection.stream.sums(self.span).totals[SCORED]) - standing.rounds
        if self.is_panel:
            answer.panels = [panel_rounds(selection, not standing.has_points)]
        if self.by == "series":
            answer.series = sum_rounds(
                selection.settings, selection.batches(), selection.settings.layout.series
            )
        elif self.by:
            parts = (
                standings_by_horizon(selection, self.zone)
                if self.by == "horizon"
                else standings_by_period(selection, standing, self.by, self.zone)
            )
            for name, part in parts:
                answer.parts.setdefault(name, Standing()).add(part)
        if standing.rivals:
            self._search(selection, answer)
        return answer

    def _guarantee(self, selection: Selection, standing: Standing) -> Guarantee:
        if self.scoring:
            return Guarantee(unless="the rule's guarantee is for the loss that it learns from")
        newest = len(selection.stream.blocks.log.eras) - 1
        if newest and eras_of(selection) - {newest}:
            return Guarantee(unless="some of the rounds were decided under earlier settings")
        return guarantee(selection, standing, self.may_replay)

    def _search(self, selection: Selection, answer: Answer) -> None:
        """Add what takes a solver or a kernel. Their modules are slow to load, so that waits until here."""
        if self.mix:
            from saol_es.replay.audit.mix import best_mix

            answer.mix = best_mix(selection, answer.standing)
        if self.switches is not None:
            from saol_es.replay.audit.tracking import best_sequence

            answer.tracking = best_sequence(selection, answer.standing, self.switches, answer.promise)
        for length in self.lengths:
            from saol_es.replay.audit.intervals import worst_interval, worst_window

            if length is None:
                ends = worst_interval(selection, answer.standing, self.expected)
            elif length <= selection.last - selection.first + 1:
                ends = worst_window(selection, answer.standing, length, self.expected)
            else:
                continue
            answer.intervals[length] = self.interval(selection.between(*ends))

    def interval(self, selection: Selection) -> Interval:
        """The figures of rounds that were shared with some rival."""
        standing = Standing.of(selection)
        name, rival = standing.furthest_ahead()
        expected = max(one.expected_regret for one in standing.rivals.values())
        return Interval(
            stream=selection.stream.name,
            first=selection.first,
            last=selection.last,
            **times_of(standing.extent, self.zone),
            rounds=standing.rounds,
            loss=float(standing.totals[LOSS]),
            best_expert=name,
            best_loss=rival.loss,
            regret=rival.regret,
            expected_regret=expected
            if "expected_regret" in selection.settings.problem_type.figures
            else None,
            bound=self._guarantee(selection, standing).bound(standing.rounds),
        )

    def result(self, history: History, answer: Answer, sample: Selection, **more: Any) -> Audit:
        """The audit of a whole answer. The timing is described from the rounds of `sample`."""
        settings = self.scoring or history.settings
        bound, trivial = answer.promise.bound(answer.standing.rounds), answer.promise.trivial
        if self.by == "series":
            names = {
                key: name for stream in history.tips() for key, name in history.stream(stream).texts.items()
            }
            more["series"] = ranked_series(answer.series, names) if answer.standing.rounds else Table({})
        elif self.by:
            more["horizons" if self.by == "horizon" else "periods"] = self._parts(answer.parts, settings)
        return Audit(
            **figures_of(answer.standing, settings, self.zone),
            panel=panel_of(answer.panels, history.settings),
            only_series=self.series,
            bound=bound,
            no_bound_because=answer.promise.unless,
            trivial_bound=trivial,
            is_bound_trivial=bound is not None and trivial is not None and trivial <= bound,
            timing=timing_of(history, sample, answer.standing),
            changes=changes_within(history, answer.eras, self.zone),
            timezone=str(self.zone),
            as_known_at=to_local(self.known_at, self.zone),
            as_of=to_local(self.as_of.made, self.zone) if self.as_of else None,
            unwitnessed=None if self.witnesses is None else answer.unwitnessed,
            pruned=answer.pruned,
            is_corrected=self.corrections,
            mix=answer.mix,
            tracking=answer.tracking,
            worst=answer.intervals.get(None),
            windows=tuple(
                answer.intervals[size] for size in self.lengths if size and size in answer.intervals
            ),
            **more,
        )

    def _parts(self, parts: dict[Any, Standing], settings: Settings) -> Table:
        keys, column = sorted(parts), "horizon" if self.by == "horizon" else "period"
        names = keys
        if self.by == "horizon":
            from saol_es.replay.scoring.groups import horizon_names  # Loads pyarrow.

            names = horizon_names(keys)
        return Table.from_dicts(
            [{column: name} | row_of(parts[key], settings) for name, key in zip(names, keys, strict=True)]
        )

    def of_stream(self, selection: Selection, answer: Answer) -> Audit:
        assert selection.history, "a stream's own audit is selected with its log"
        ends = {"first": selection.first, "last": selection.last} if selection.last else {}
        return self.result(selection.history, answer, selection, stream=selection.stream.name, **ends)
