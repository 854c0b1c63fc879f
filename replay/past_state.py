"""A stream's state at a past round, from the nearest snapshot."""

import numpy as np
from attrs import field, frozen

from saol_es.display import Displayed, Table, View, fields_of
from saol_es.history import Log, StreamHistory, reading, stream_prefix
from saol_es.history.cursor import Cursor
from saol_es.model.errors import InputError
from saol_es.model.events import DECIDED, KIND, ROUND, relaid
from saol_es.model.names import is_feature
from saol_es.model.zones import Zone
from saol_es.reducer import State
from saol_es.replay.explain import interval_table
from saol_es.replay.ranges import End, events_through, parse_span, zone_of


@frozen(kw_only=True)
class PastState(Displayed):
    """A stream's state at a past moment.

    Attributes:
        stream, round, events: Where it stands.
        head, state: The hashes that a log of this stream alone had then.
        weights, intervals: How the state would decide if that round's context came once more.
        reducer: The reducer's own state, for `saol_es.reduce`.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.decide({"a": 1.0, "b": 2.0})
    ...     saol_es.state_at(ledger).head == saol_es.status(ledger).head
    True
    """

    stream: str
    round: int
    events: int
    head: str
    state: str
    weights: Table
    intervals: Table
    reducer: State = field(repr=False, eq=False)

    def view(self) -> View:
        facts = {name: value for name, value in fields_of(self).items() if value}
        tables = {"weights": self.weights, "intervals": self.intervals}
        return View(f"The state after round {self.round:,}", facts, tables, ranked=["weights"])


def state_at(log: Log, round: End = None, stream: str | None = None, *, timezone: Zone = None) -> PastState:
    """The state after a round, with every outcome that came before the next decision.

    Args:
        log: A path, a URL or an open ledger.
        round: A round's number, or a date or time by which it came. The last, if None.
        stream: Needed where the log has several.
        timezone: For a time that names no zone. The log's, if None.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.decide_many([{"a": 1.0, "b": 2.0}] * 3)
    ...     saol_es.state_at(ledger, 2).events
    2
    """
    with reading(log) as history:
        span, past = parse_span(None, round, zone_of(history, timezone)), history.stream(stream)
        past.require_times(span)
        events = events_through(past, span)
        if not events or past.round_count < span.last < float("inf"):
            place, wanted = stream_prefix(past.name), f"by {round}" if span.is_timed else round or 1
            raise InputError(f"{place}there is no round {wanted}: the log has {past.round_count:,}.")
        cursor = Cursor(past)
        state, layout = cursor.seek(events), cursor.era.settings.layout
        again = StreamHistory(past.blocks, events).events_where(ROUND, np.array([state.rounds], np.float64))
        if not len(again):
            raise past.blocks.pruned_error()
        record = relaid(again.records[:1], history.settings.layout, layout)[
            0, : layout.width(state.columns)
        ].copy()
        record[KIND] = DECIDED
        trace = state.explain(record)
        names = history.settings.problem_type.weight_names(cursor.columns, cursor.labels)
        return PastState(
            stream=past.name,
            round=state.rounds,
            events=events,
            head=cursor.era.combined({past.name: past.head_after(events)}),
            state=cursor.era.combined({past.name: state.digest()}),
            weights=Table.from_rows(
                ("name", "weight"),
                (row for row in zip(names, trace.weights, strict=False) if not is_feature(row[0])),
            ),
            intervals=interval_table(trace.candidates, names),
            reducer=state,
        )
