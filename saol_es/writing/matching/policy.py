"""How a source is to be taken, how far it has come in a stream, and what its next rows amount to."""

from datetime import tzinfo
from typing import NamedTuple

import numpy as np
from attrs import define, field, frozen

from saol_es.model.events import ABSENT, ISSUED, TIME, Events, Floats, Ints, Layout
from saol_es.writing.matching.faults import Fault
from saol_es.writing.matching.parking import Parked


@frozen(kw_only=True)
class Policy:
    # Each row stands alone, its values are compared exactly, and one with no id or time is new.
    live: bool = False
    # The rows are a caller's arguments: names and ids are exact, and all or none is taken.
    direct: bool = False
    # Rows with no id or time follow the stream's rounds, as do those that repeat no round of their time.
    append: bool = False
    arrival_order: bool = False
    # A row's outcome is its round's newest, unless it says that it was known earlier.
    corrections: bool = False
    # A bad row is set aside, and does not stop the source.
    rejects: bool = False
    # An outcome may come before its decision.
    parks: bool = False
    # A new round with no time is given the present, and is learned from as if it had none.
    stamps_arrivals: bool = False
    # A round with no time is refused, as the log's timing could not hold it back.
    needs_times: bool = False
    # Rows that settle no stored round are passed over.
    only_settles: bool = False
    # The log's zone and the source's, where they differ.
    zones: tuple[tzinfo, tzinfo] | None = None


DIRECT_CALL = Policy(live=True, direct=True, arrival_order=True)
FEED = Policy(live=True, arrival_order=True, rejects=True, parks=True)


class Progress(NamedTuple):
    """How far a source has come in one stream."""

    rows: int = 0
    # The last row's key, the rounds of its tie so far, and those of them that it gave no outcome.
    last_series: float = 0.0
    last_time: float = ABSENT
    last_issued: float = ABSENT
    tied: Ints = np.zeros(0, np.int64)
    awaited: Ints = np.zeros(0, np.int64)
    # The stream's count of rounds, if the last row opened the round with the latest issue and time.
    leads_at: int = 0
    # In that case, the series that the issue has had.
    issue_series: Floats = np.zeros(0)
    # Whether different rounds are known to share times here, so that two equal rows are no slip.
    has_ties: bool = False
    # Whether the source has added a round, and so has left behind any part that the log held.
    has_added: bool = False
    # The first round that it added in an earlier batch.
    added_from: float = np.inf
    # Whether the source may be the stream's rounds in order, with a column of ids or times that they lack.
    is_in_step: bool = True
    # Under `append`: the note that records the source, and its rounds as (first, count) runs.
    note: str = ""
    runs: tuple[tuple[int, int], ...] = ()

    def ends_at(self, layout: Layout, record: Floats) -> bool:
        last = self.last_series, self.last_time, self.last_issued
        return np.array_equal([layout.series(record), *record[[TIME, ISSUED]]], last, equal_nan=True)

    def after(self, layout: Layout, records: Floats, tied: Ints, awaited: Ints) -> "Progress":
        return self._replace(
            rows=self.rows + len(records),
            last_series=float(layout.series(records[-1])),
            last_time=float(records[-1, TIME]),
            last_issued=float(records[-1, ISSUED]),
            tied=tied,
            awaited=awaited,
        )

    def positions_held(self, rounds: int, policy: Policy) -> int:
        """How many of the source's first rows have a round at their position, in a stream of so many."""
        return sum(count for _, count in self.runs) if policy.append else 0 if policy.live else rounds

    def positions(self, count: int, policy: Policy) -> Floats:
        """The round at the position of each of the next rows, or ABSENT where it must be new."""
        positions = np.arange(self.rows, self.rows + count, dtype=np.float64)
        if not (policy.live or policy.append):
            return positions + 1
        firsts, counts = np.array([*self.runs, (ABSENT, 0)]).T
        starts = np.cumsum(counts) - counts
        run = starts.searchsorted(positions, "right") - 1
        rounds: Floats = firsts[run] + (positions - starts[run])
        return rounds

    def with_rounds(self, first: int, count: int) -> "Progress":
        if self.runs and sum(self.runs[-1]) == first:
            return self._replace(runs=(*self.runs[:-1], (self.runs[-1][0], self.runs[-1][1] + count)))
        return self._replace(runs=(*self.runs, (first, count)))


@define
class Matched:
    """What some rows amount to in one stream."""

    progress: Progress
    events: Events | None = None
    # Whether those are the incoming events as they stand.
    is_as_sent: bool = False
    repeats: int = 0
    # Those of the repeats that have an outcome which a later revision replaced.
    superseded: int = 0
    # Those that were taken for pruned rounds.
    pruned: int = 0
    # Of rows that only settle, those that found a round.
    found: Ints | None = None
    faults: list[Fault] = field(factory=list)
    # The round, new or not, of each row that asks for a decision.
    asked: list[int] = field(factory=list)
    # The stream's own spelling of each name that the rows spell another way.
    respelled: dict[str, str] = field(factory=dict)
    # All the stream's parked outcomes, if they change; how many are new; and why any were given up.
    parked: list[Parked] | None = None
    newly_parked: int = 0
    given_up: list[str] = field(factory=list)
