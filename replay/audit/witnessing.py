"""The rounds that checkpoints prove to have been decided in advance."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from attrs import asdict, field, frozen

from saol_es.history import History, Span, StreamHistory
from saol_es.history.stream import is_among
from saol_es.model.events import DECIDED, KIND, OBSERVED, ROUND, TIME, Bools, Floats
from saol_es.replay.checkpoint import Checkpoint, read_checkpoints, require_extends, without_pruned
from saol_es.storage import Location


def witnesses_in(folder: Location, history: History, stream: str | None) -> list[Checkpoint]:
    """The folder's checkpoints, which the log must extend. What cannot be checked for pruning is left out."""
    witnesses = [without_pruned(history, checkpoint) for checkpoint in read_checkpoints(folder)]
    require_extends(history, witnesses, stream)
    return witnesses


@frozen
class Witnessed(Span):
    """The rounds of a span that a checkpoint holds without their outcomes, and was made before their time."""

    rounds: Floats = field(kw_only=True, eq=False)

    @classmethod
    def among(cls, span: Span, stream: StreamHistory, checkpoints: Sequence[Checkpoint]) -> Self:
        marks = [
            (one.made, *one.streams[stream.name][:2]) for one in checkpoints if stream.name in one.streams
        ]
        # For each checkpoint, oldest first: when it was made, and the most that it or an older one holds.
        made, events, rounds = np.maximum.accumulate([*sorted(marks), (np.inf,) * 3]).T
        in_time, with_outcome = [np.empty(0)], [np.empty(0)]
        for block, start, stop in stream.parts():
            kinds, numbers, times = block.events.records[start:stop, [KIND, ROUND, TIME]].T
            first = rounds.searchsorted(numbers)
            is_held = block.header.events_before + np.arange(start, stop) < events[first]
            in_time.append(numbers[(kinds == DECIDED) & (made[first] < times)])
            with_outcome.append(numbers[(kinds == OBSERVED) & is_held])
        return cls(**asdict(span), rounds=np.setdiff1d(np.concatenate(in_time), np.concatenate(with_outcome)))

    def selects(self, records: Floats) -> Bools:
        return super().selects(records) & is_among(records[:, ROUND], self.rounds)

    def holds(self, extent: Span) -> bool:
        """No stored sum may stand in for its rounds, since each must be checked against the checkpoints."""
        return False
