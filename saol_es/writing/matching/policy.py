"""How a source is to be taken, how far it has come in a stream, and what its next rows amount to."""

from datetime import tzinfo
from typing import NamedTuple

import numpy as np
from attrs import define, field, frozen

from saol_es.model.events import ABSENT, Events, Floats, Ints
from saol_es.model.settings import Settings
from saol_es.writing.matching.faults import Fault
from saol_es.writing.matching.parking import Parked

_NOTHING = np.zeros(0, np.int64)


@frozen(kw_only=True)
class Policy:
    # Each row stands alone, its values are compared exactly, and one with no id or time is new.
    live: bool = False
    # The rows are a caller's arguments: names and ids are exact, and all or none is taken.
    direct: bool = False
    # Rows follow the stream's rounds if they have no id or time, or if the first contradicts its round.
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
    # This marks a call to decide, and is the time of its rounds that have none.
    now: float | None = None
    # The log's zone and the source's, where they differ.
    zones: tuple[tzinfo, tzinfo] | None = None

    def needs_times(self, settings: Settings) -> bool:
        """Whether a round with no time is refused, as the log's timing could not hold it back."""
        return bool(settings.delay_microseconds or settings.calendar) and self.now is None


DIRECT_CALL = Policy(live=True, direct=True, arrival_order=True)
FEED = Policy(live=True, arrival_order=True, rejects=True, parks=True)


class RoundSet(NamedTuple):
    """Numbers of rounds, held as the starts and stops of their runs, of which there are usually few."""

    edges: Ints = _NOTHING

    def holds(self, numbers: Floats) -> Ints:
        """1 for each number that is in the set, and 0 for any other."""
        return self.edges.searchsorted(numbers, "right") % 2

    def with_run(self, start: int, stop: int) -> "RoundSet":
        """With rounds that are later than all of these."""
        return RoundSet(np.concatenate([self.edges, (start, stop)]))

    def toggled(self, numbers: Ints) -> "RoundSet":
        """With those of the distinct numbers that it lacks, and without those that it has."""
        return RoundSet(np.sort(np.append(self.edges, np.setxor1d(numbers, numbers + 1, True))))


class Lead(NamedTuple):
    """What is known of a stream's latest issue, where one source has opened all its rounds."""

    # The stream's count of rounds, for which this holds; and the series and the time of the last of them.
    rounds: int = 0
    series: float = ABSENT
    time: float = ABSENT
    # A hash for each series that the issue has had.
    hashes: Ints = _NOTHING


class Progress(NamedTuple):
    """How far a source has come in one stream."""

    rows: int = 0
    # The rounds that its rows have stood for, and those of them that it gave no outcome.
    claimed: RoundSet = RoundSet()
    awaited: RoundSet = RoundSet()
    lead: Lead = Lead()
    # Whether different rounds are known to share keys here, so that two equal rows are no slip.
    has_ties: bool = False
    # Whether the source has added a round, and so has left behind any part that the log held.
    has_added: bool = False
    # Whether the source may be the stream's rounds in order, with a column of ids or times that they lack.
    is_in_step: bool = True
    # Under `append`: the note that records the source, and its rounds as (first, count) runs.
    note: str = ""
    runs: tuple[tuple[int, int], ...] = ()

    def positions_held(self, rounds: int, policy: Policy) -> int:
        """How many of the source's first rows have a round at their position, in a stream of so many."""
        return sum(count for _, count in self.runs) if policy.append else 0 if policy.live else rounds

    def positions(self, count: int, policy: Policy) -> Floats:
        """The round at the position of each of a table's next rows, or ABSENT where it must be new."""
        positions = np.arange(self.rows, self.rows + count, dtype=np.float64)
        if not policy.append:
            return positions + 1
        firsts, counts = np.array([*self.runs, (ABSENT, 0)]).T
        starts = np.cumsum(counts) - counts
        run = starts.searchsorted(positions, "right") - 1
        return np.asarray(firsts[run] + (positions - starts[run]))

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
    # The row of each round that they open, and the round of each row that asks for a decision.
    opened: Ints = _NOTHING
    asked: Ints = _NOTHING
    # The rows that found a round, or were taken for a pruned one.
    found: Ints = _NOTHING
    # By their names in a receipt, the counts of rows that make no event.
    counts: dict[str, int] = field(factory=dict)
    faults: list[Fault] = field(factory=list)
    # The stream's own spelling of each name that the rows spell another way.
    respelled: dict[str, str] = field(factory=dict)
    # All the stream's parked outcomes, if they change, and why any were given up.
    parked: list[Parked] | None = None
    given_up: list[str] = field(factory=list)
