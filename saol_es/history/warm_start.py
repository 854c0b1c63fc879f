"""The state with which a stream enters an era: the new rule, run over the stream's earlier events."""

from datetime import tzinfo

import numpy as np

from saol_es.history.eras import Era
from saol_es.history.kept import read_kept
from saol_es.history.stream import StreamHistory
from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    DECIDED,
    DECISION,
    FOREIGN,
    KIND,
    OUTCOME,
    PROPENSITY,
    ROUND,
    Events,
    Floats,
    Layout,
    relaid,
)
from saol_es.model.names import Names
from saol_es.model.timing import set_due
from saol_es.model.zones import parse_zone
from saol_es.reducer import State, init


def follow_columns(state: State, old: Names, new: Names, labels: Names = ()) -> None:
    """Let the columns leave that `new` lacks, and its newcomers join. Those that stay keep their order."""
    if old != new[: len(old)]:
        staying = set(new)
        state.keep_columns([place for place, name in enumerate(old) if name in staying])
    state.widen(len(new), len(labels))


def decide_again(state: State, columns: Names, events: Events, zone: tzinfo) -> None:
    """Let a state that has those columns take another rule's events, in place and at its own timing."""
    follow_columns(state, columns, events.columns, events.labels)
    set_due(state.settings, events.records, zone)
    state.apply(events.records)


def warm_state(history: StreamHistory, era: Era, through: int) -> State:
    """The state of the era's rule after that many events, under the columns of the last."""
    blocks, settings, zone = history.blocks, era.settings, parse_zone(era.zone)
    after, rounds = era.starts.get(history.name, (0, 0))
    # An archive may end before the cut that the era knew. Only from format 3 on can a cut take every event.
    if after > through or (after == through and settings.format < 3):
        after, rounds = history.pruned.events, history.pruned.rounds
    columns: Names = ()
    if after < history.pruned.events:
        kept, after = read_kept(blocks), history.pruned.events
        state, columns = State.from_bytes(settings, history.name, kept.states[era.number]), kept.columns
    else:
        state = init(settings, history.name, rounds=rounds)
    corrections = _corrections_before(history, era) if settings.format > 2 else {}
    for block, start, stop in history.parts(after, through):
        events, layout = block.events.slice(start, stop), blocks.log.layouts[block.header.era]
        records = np.array(relaid(events.records, layout, settings.layout))
        if corrections:
            records = _corrected(settings.layout, records, events.columns, corrections)
        if settings.problem_type.has_propensities:
            make_foreign(settings.layout, records)
        decide_again(state, columns, Events(records, events.columns, events.labels), zone)
        columns = events.columns
    return state


def _corrections_before(history: StreamHistory, era: Era) -> dict[float, tuple[float, dict[str, float]]]:
    """By round, the newest outcome and feedback among the corrections that were made in earlier eras."""
    found = {}
    for block, start, stop in history.parts(history.pruned.events) if history.blocks.tip.corrections else ():
        if block.header.era >= era.number:
            break
        records, layout = block.events.records[start:stop], history.blocks.log.layouts[block.header.era]
        for record in records[records[:, KIND] == CORRECTED]:
            feedback = dict(zip(block.events.columns, layout.feedback(record).tolist(), strict=False))
            found[record[ROUND]] = record[OUTCOME], feedback
    return found


def _corrected(
    layout: Layout, records: Floats, columns: Names, corrections: dict[float, tuple[float, dict[str, float]]]
) -> Floats:
    """The events as they would have been had each first outcome been right."""
    records = np.compress(records[:, KIND] != CORRECTED, records, axis=0)
    for row in np.flatnonzero(np.isin(records[:, ROUND], list(corrections)) & (records[:, KIND] != DECIDED)):
        records[row, OUTCOME], feedback = corrections[records[row, ROUND]]
        layout.feedback(records)[row] = [feedback.get(name, ABSENT) for name in columns if feedback]
    return records


def make_foreign(layout: Layout, records: Floats) -> None:
    """Only the played arms' losses are known, so the new rule learns from them as from another system's."""
    rows = np.flatnonzero(np.isnan(records[:, FOREIGN]) & ~np.isnan(records[:, DECISION]))
    records[rows, FOREIGN] = records[rows, DECISION]
    records[rows, PROPENSITY] = layout.context(records)[rows, records[rows, DECISION].astype(np.int64)]
