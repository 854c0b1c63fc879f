"""Deciding a recorded stream again, and scoring that beside what was issued."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from attrs import evolve

from saol_es.history import History, StreamHistory, Tip, stream_prefix
from saol_es.history.cursor import Cursor
from saol_es.history.warm_start import decide_again
from saol_es.model.errors import DamagedLogError
from saol_es.model.events import (
    ABSENT,
    DECIDED,
    DECISION,
    FOREIGN,
    KIND,
    OUTCOME,
    ROUND,
    Events,
    Floats,
    Layout,
    relaid,
    widened,
)
from saol_es.model.problems import issued_decisions
from saol_es.model.quantile_scores import central_intervals, score_quantiles, shared_pinball
from saol_es.model.scores import beside, loss_measures, score
from saol_es.model.sum_tables import Measures
from saol_es.reducer import State, init
from saol_es.replay.export.round_tables import at_places
from saol_es.replay.scoring import Tables, joining, summed
from saol_es.replay.what_if.policies import decided_by
from saol_es.replay.what_if.variants import Variant, events_through

_PERIODS = 10


class Rerun(NamedTuple):
    stream: str
    state: bytes
    # The first round of each period, then the round after the last.
    starts: list[int]
    # The sums of `_measures`, by period.
    tables: Tables


def rerun_streams(history: History, task: tuple[Variant, dict[str, Tip]]) -> list[Rerun]:
    variant, tips = task
    return [_rerun(history.stream_at(name, tip), variant) for name, tip in tips.items()]


def _rerun(stream: StreamHistory, variant: Variant) -> Rerun:
    stream.require_times(variant.span)
    extent, run, parts = stream.extent(variant.span), _Run(stream, variant), []
    first, count = (int(extent.first), int(extent.last - extent.first) + 1) if extent else (1, 0)
    starts = sorted({first + count * period // _PERIODS for period in range(_PERIODS + 1)})
    old, new = stream.settings.layout, run.layout
    for rounds in stream.rounds(variant.span):
        offered = variant.offered(stream, rounds)
        if variant.policy:
            decided = decided_by(variant.policy, stream, rounds)
        else:
            decided = run.next_decisions(
                len(rounds), offered.records.shape[1] if new.is_paired else new.header
            )
        recorded = evolve(rounds, records=relaid(rounds.records, old, variant.settings.layout))
        measures = _measures(variant, recorded, offered, decided)
        measures |= _quantile_measures(old, rounds.records, new, decided) if old.levels or new.levels else {}
        parts.append(summed(measures, np.searchsorted(starts, rounds.records[:, ROUND], "right") - 1))
    return Rerun(stream.name, b"" if variant.policy else run.finish().digest(), starts, joining(parts))


class _Run:
    """A rule that goes through a stream's events, as far ahead as the rounds that are asked for need."""

    def __init__(self, stream: StreamHistory, variant: Variant) -> None:
        self._stream, self._variant = stream, variant
        self._batches = self._as_recorded() if variant.is_as_recorded else self._afresh()
        self._ahead: list[Floats] = []
        # That of its decisions. As recorded, each era has the levels that it issued.
        self.layout = (stream if variant.is_as_recorded else variant).settings.layout

    def _as_recorded(self) -> Iterator[Floats]:
        stream, cursor = self._stream, Cursor(self._stream)
        for events in cursor.advance(events_through(stream, self._variant.span)):
            yield relaid(events.records, cursor.era.settings.layout, stream.settings.layout)
        self._state = cursor.state
        if cursor.events == stream.size and stream.blocks.tip.state not in (b"", self._state.digest()):
            raise DamagedLogError(
                f"{stream_prefix(stream.name)}a replay ends in another state than the log records."
            )

    def _afresh(self) -> Iterator[Floats]:
        self._state = init(self._variant.settings, self._stream.name, rounds=self._stream.pruned.rounds)
        columns: tuple[str, ...] = ()
        for events in self._variant.events(self._stream):
            decide_again(self._state, columns, events, self._variant.zone)
            columns = events.columns
            yield events.records

    def next_decisions(self, count: int, width: int) -> Floats:
        """The first `width` fields of the events that open the span's next rounds."""
        while sum(map(len, self._ahead)) < count:
            records = next(self._batches)
            chosen = (records[:, KIND] <= DECIDED) & self._variant.span.selects(records)
            self._ahead.append(records[chosen, :width])
        decided = np.concatenate([widened(part, width) for part in self._ahead])
        self._ahead = [decided[count:]]
        return decided[:count]

    def finish(self) -> State:
        for _ in self._batches:
            pass
        return self._state


def _measures(variant: Variant, recorded: Events, offered: Events, decided: Floats) -> dict[str, Measures]:
    """This run as one more forecaster beside the issued decisions, on each round's newest outcome."""
    settings, layout, old, new = variant.settings, variant.settings.layout, recorded.records, offered.records
    new[:, DECISION], new[:, FOREIGN] = decided[:, DECISION], ABSENT
    if layout.is_paired:
        layout.context(new)[:] = layout.context(decided)
    changed = {"decided": Measures([""], {"changed": _differs(variant, recorded, offered)})}
    if variant.estimator:
        shares = np.full((len(recorded.columns), len(old)), ABSENT)
        shares[[*map(recorded.columns.index, offered.columns)]] = layout.context(new).T
        return changed | {"estimated": variant.estimator.measures(recorded, shares)}
    if layout.is_paired:
        # A bandit's outcome is the loss of the arm that was played, which only that very decision had.
        new[~np.isnan(old[:, FOREIGN]) | (not variant.is_as_recorded), OUTCOME] = ABSENT
    issued, redone = loss_measures(settings, old, recorded.columns)[0], score(settings, new)
    losses = (
        np.nansum(layout.context(new) * layout.feedback(new), axis=1) if variant.policy else redone.issued
    )
    return changed | {"compared": beside(issued, [""], losses, expected_loss=redone.expected)}


def _quantile_measures(old: Layout, recorded: Floats, new: Layout, decided: Floats) -> dict[str, Measures]:
    """Each figure as issued, in this run, and of both on just the rounds and levels that they share."""
    shared, outcomes = Layout(levels=tuple(sorted({*old.levels, *new.levels}))), recorded[:, OUTCOME]
    given = relaid(recorded[:, : old.header], old, shared), relaid(decided, new, shared)
    issued, own = map(shared.quantiles, given)
    theirs, ours = (score_quantiles(shared.levels, one, outcomes) for one in (issued, own))
    own_loss, issued_loss = shared_pinball(shared.levels, issued, own[:, None], outcomes)
    names = ["pinball loss", *(f"coverage of {one.name}" for one in central_intervals(shared.levels))]
    both = {
        "this_run": np.vstack([own_loss, ours.covered + 0 * theirs.covered]),
        "issued": np.vstack([issued_loss, theirs.covered]),
    }
    return {
        "issued_quantiles": Measures(names, {"issued": np.vstack([theirs.loss, theirs.covered])}),
        "own_quantiles": Measures(names, {"this_run": np.vstack([ours.loss, ours.covered])}),
        "shared_quantiles": Measures(names, both),
    }


def _differs(variant: Variant, recorded: Events, redone: Events) -> Floats:
    layout, old, new = (
        variant.settings.layout,
        issued_decisions(recorded.records),
        redone.records[:, DECISION],
    )
    if variant.settings.problem_type.is_point:
        old, new = layout.context(recorded.records), layout.context(redone.records)
    elif layout.is_paired:
        places = np.array([recorded.columns.index(name) for name in redone.columns], np.float64)
        new = at_places(np.broadcast_to(places, (len(new), len(places))), new)
    differs = (old != new) & ~(np.isnan(old) & np.isnan(new))
    return np.asarray(differs.reshape(len(old), -1).any(axis=1), np.float64)
