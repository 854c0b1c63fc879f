"""Deciding a recorded stream again, and scoring that beside what was issued."""

from collections import deque
from collections.abc import Callable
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

# Takes some rounds, the records of a run's decisions in them, and the layout of those. A run that calls it
# returns the hash of its last state.
Compare = Callable[[Events, Floats, Layout], None]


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
    def compare(rounds: Events, decided: Floats, layout: Layout) -> None:
        measures = _measures(variant, stream, rounds, decided)
        measures |= _quantile_measures(stream.settings.layout, rounds.records, layout, decided)
        parts.append(summed(measures, starts.searchsorted(rounds.records[:, ROUND], "right") - 1))

    stream.require_times(variant.span)
    extent, parts = stream.extent(variant.span) or Span(1, 0), list[Tables]()
    starts = np.unique(np.linspace(extent.first, extent.last + 1, _PERIODS + 1).astype(int))
    if variant.policy:
        for rounds in stream.rounds(variant.span):
            compare(rounds, decided_by(variant.policy, stream, rounds), stream.settings.layout)
    run = _as_recorded if variant.is_as_recorded else _afresh
    state = b"" if variant.policy else run(stream, variant, compare)
    return Rerun(stream.name, state, starts.tolist(), NO_SUMS | joining(parts))


def _as_recorded(stream: StreamHistory, variant: Variant, compare: Compare) -> bytes:
    """The cursor refuses any decision that does not come out again, so the run's are the recorded ones."""
    cursor, through = Cursor(stream), events_through(stream, variant.span)
    for rounds in stream.rounds(variant.span):
        # Going batch by batch finds the blocks still in memory.
        deque(cursor.advance(stream.event_opening(int(rounds.records[-1, ROUND]))), maxlen=0)
        compare(rounds, rounds.records, stream.settings.layout)
    deque(cursor.advance(through), maxlen=0)
    state = cursor.state.digest()
    if through == stream.size and stream.blocks.tip.state not in (b"", state):
        raise DamagedLogError(
            f"{stream_prefix(stream.name)}a replay ends in another state than the log records."
        )
    return state


def _afresh(stream: StreamHistory, variant: Variant, compare: Compare) -> bytes:
    """Compare each batch of rounds as soon as the rule has decided them all."""
    state, layout = init(variant.settings, stream.name, rounds=stream.pruned.rounds), variant.settings.layout
    # Only so many fields hold a decision.
    width = layout.width(layout.is_paired * len({*stream.columns} - variant.left_out))
    batches, ahead = stream.rounds(variant.span), list[Floats]()
    rounds, columns = next(batches, None), tuple[str, ...]()
    for events in variant.events(stream):
        decide_again(state, columns, events, variant.zone)
        records, columns = events.records, events.columns
        ahead.append(
            widened(records[(records[:, KIND] <= DECIDED) & variant.span.selects(records), :width], width)
        )
        while rounds and sum(map(len, ahead)) >= len(rounds):
            decided, *ahead = np.split(np.concatenate(ahead), [len(rounds)])
            compare(rounds, decided, layout)
            rounds = next(batches, None)
    return state.digest()


def _measures(
    variant: Variant, stream: StreamHistory, rounds: Events, decided: Floats
) -> dict[str, Measures]:
    """This run as one more forecaster beside the issued decisions, on each round's newest outcome."""
    if not stream.settings.layout.is_paired:  # A decision's loss then takes none of the columns.
        rounds = Events(rounds.records[:, : stream.settings.layout.header], (), rounds.labels)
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
