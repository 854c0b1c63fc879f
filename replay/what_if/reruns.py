"""Deciding a recorded stream again, and scoring that beside what was issued."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from attrs import evolve

from saol_es.history import History, Span, StreamHistory, Tip, stream_prefix
from saol_es.history.alignment import places_of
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
    Bools,
    Events,
    Floats,
    Ints,
    Layout,
    relaid,
    widened,
)
from saol_es.model.problems import issued_decisions
from saol_es.model.problems.base import at_places
from saol_es.model.quantile_scores import central_intervals, score_quantiles, shared_pinball
from saol_es.model.scores import beside, loss_measures, score
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import Measures, SumTable, Tables, joining, summed
from saol_es.reducer import init
from saol_es.replay.ranges import events_through
from saol_es.replay.what_if.policies import decided_by
from saol_es.replay.what_if.variants import Variant

_PERIODS = 10
NO_SUMS = dict.fromkeys(("decided", "compared"), SumTable.of_rows((), (), ()))


class Rerun(NamedTuple):
    stream: str
    state: bytes
    # The first round of each period, then the round after the last.
    starts: list[int]
    # The sums of `_measures`, by period.
    tables: Tables


def rerun_streams(variant: Variant, history: History, tips: dict[str, Tip]) -> list[Rerun]:
    return [_rerun(history.stream_at(name, tip), variant) for name, tip in tips.items()]


def _rerun(stream: StreamHistory, variant: Variant) -> Rerun:
    stream.require_times(variant.span)
    extent, run, parts = stream.extent(variant.span) or Span(1, 0), _Run(stream, variant), []
    starts = np.unique(np.linspace(extent.first, extent.last + 1, _PERIODS + 1).astype(int))
    for rounds in stream.rounds(variant.span):
        decided = decided_by(variant.policy, stream, rounds) if variant.policy else run.next_decisions(rounds)
        measures = _measures(variant, stream, rounds, decided)
        measures |= _quantile_measures(stream.settings.layout, rounds.records, run.layout, decided)
        parts.append(summed(measures, starts.searchsorted(rounds.records[:, ROUND], "right") - 1))
    return Rerun(
        stream.name, b"" if variant.policy else run.finish(), starts.tolist(), NO_SUMS | joining(parts)
    )


class _Run:
    """A rule that goes through a stream's events, as far ahead as the rounds that are asked for need."""

    def __init__(self, stream: StreamHistory, variant: Variant) -> None:
        self._stream, self._variant, self._ahead = stream, variant, list[Floats]()
        self._batches = self._as_recorded() if variant.is_as_recorded else self._afresh()
        # That of its decisions. As recorded, each era has the levels that it issued.
        self.layout = (stream if variant.is_as_recorded else variant).settings.layout

    def _as_recorded(self) -> Iterator[Floats]:
        stream, cursor = self._stream, Cursor(self._stream)
        for events in cursor.advance(events_through(stream, self._variant.span)):
            yield relaid(events.records, cursor.era.settings.layout, self.layout)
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

    def next_decisions(self, rounds: Events) -> Floats:
        """The events that open the span's next rounds, as far as their fields hold the decision."""
        width = self.layout.width(self.layout.is_paired * len({*rounds.columns} - self._variant.left_out))
        while sum(map(len, self._ahead)) < len(rounds):
            records = next(self._batches)
            self._ahead.append(
                records[(records[:, KIND] <= DECIDED) & self._variant.span.selects(records), :width]
            )
        decided, *self._ahead = np.split(
            np.concatenate([widened(one, width) for one in self._ahead]), [len(rounds)]
        )
        return np.asarray(decided)

    def finish(self) -> bytes:
        """The hash of its last state."""
        deque(self._batches, maxlen=0)
        return self._state.digest()


def _measures(
    variant: Variant, stream: StreamHistory, rounds: Events, decided: Floats
) -> dict[str, Measures]:
    """This run as one more forecaster beside the issued decisions, on each round's newest outcome."""
    settings, layout, offered = variant.settings, variant.settings.layout, variant.offered(stream, rounds)
    old, new = relaid(rounds.records, stream.settings.layout, layout), offered.records
    new[:, DECISION], new[:, FOREIGN] = decided[:, DECISION], ABSENT
    places = np.array(places_of(offered.columns, rounds.columns)[1], np.int64)
    if layout.is_paired:
        layout.context(new)[:] = layout.context(decided)
        # A bandit's outcome is the loss of the arm that was played, which only that very decision had.
        new[~np.isnan(old[:, FOREIGN]) | (not variant.is_as_recorded), OUTCOME] = ABSENT
    if variant.estimator:
        shares = np.full((len(rounds.columns), len(old)), ABSENT)
        shares[places] = layout.context(new).T
        compared = variant.estimator.measures(evolve(rounds, records=old), shares)
    else:
        redone = score(settings, new)
        losses = (
            np.nansum(layout.context(new) * layout.feedback(new), axis=1) if variant.policy else redone.issued
        )
        compared = beside(
            loss_measures(settings, old, rounds.columns)[0], [""], losses, expected_loss=redone.expected
        )
    return {
        "decided": Measures([""], {"changed": _differs(settings, old, new, places)}),
        "compared": compared,
    }


def _differs(settings: Settings, issued: Floats, redone: Floats, places: Ints) -> Bools:
    """`places` has where each of this run's columns stands among the recorded ones."""
    old, new = issued_decisions(issued), redone[:, DECISION]
    if settings.problem_type.is_point:
        old, new = settings.layout.context(issued), settings.layout.context(redone)
    elif settings.problem_type.is_choice:
        new = at_places(np.broadcast_to(places, (len(new), len(places))), new)
    return np.asarray(((old != new) & ~(np.isnan(old) & np.isnan(new))).reshape(len(old), -1).any(axis=1))


def _quantile_measures(old: Layout, recorded: Floats, new: Layout, decided: Floats) -> dict[str, Measures]:
    """Each figure as issued, in this run, and of both on just the rounds and levels that they share."""
    shared, outcomes = Layout(levels=tuple(sorted({*old.levels, *new.levels}))), recorded[:, OUTCOME]
    if not shared.levels:
        return {}
    issued = shared.quantiles(relaid(recorded[:, : old.header], old, shared))
    own = shared.quantiles(relaid(decided, new, shared))
    theirs, ours = (
        np.vstack([found["quantiles"].values["wis"] / 2, found["intervals"].values["covered"]])
        for found in (score_quantiles(shared.levels, one, outcomes) for one in (issued, own))
    )
    own_loss, issued_loss = shared_pinball(shared.levels, issued, own[:, None], outcomes)
    names = ["pinball loss", *(f"coverage of {one.name}" for one in central_intervals(shared.levels))]
    both = {
        "this_run": np.vstack([own_loss, ours[1:] + 0 * theirs[1:]]),
        "issued": np.vstack([issued_loss, theirs[1:]]),
    }
    return {
        "issued_quantiles": Measures(names, {"issued": theirs}),
        "own_quantiles": Measures(names, {"this_run": ours}),
        "shared_quantiles": Measures(names, both),
    }
