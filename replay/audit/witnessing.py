"""The rounds that checkpoints prove to have been decided in advance."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from attrs import asdict, evolve, frozen

from saol_es.history import History, Span
from saol_es.model.events import ROUND, TIME, Bools, Floats
from saol_es.replay.checkpoint import Checkpoint, kept_streams, read_checkpoints, require_extends
from saol_es.storage import Location


def witnesses_in(folder: Location, history: History, stream: str | None) -> list[Checkpoint]:
    """The folder's checkpoints, which the log must extend. What cannot be checked for pruning is left out."""
    witnesses = []
    for checkpoint in read_checkpoints(folder):
        names = [name for name in kept_streams(history, checkpoint) if stream in (None, name)]
        require_extends(history, checkpoint, names)
        witnesses.append(evolve(checkpoint, streams={name: checkpoint.streams[name] for name in names}))
    return witnesses


@frozen
class Witnessed(Span):
    """The rounds of a span whose decision is in a checkpoint that was made before their time."""

    # For each checkpoint, oldest first: the most rounds that it or an older one holds, and when it was made.
    held: tuple[int, ...] = ()
    made: tuple[int, ...] = ()

    @classmethod
    def among(cls, span: Span, stream: str, checkpoints: Sequence[Checkpoint]) -> Self:
        marks = sorted((one.made, one.streams[stream].rounds) for one in checkpoints if stream in one.streams)
        held = np.maximum.accumulate([rounds for _, rounds in marks]).tolist()
        return cls(**asdict(span), held=tuple(held), made=tuple(made for made, _ in marks))

    def selects(self, records: Floats) -> Bools:
        first_seen = np.append(self.made, np.inf)[np.searchsorted(self.held, records[:, ROUND])]
        return super().selects(records) & (first_seen < records[:, TIME])

    def holds(self, extent: Span) -> bool:
        """No stored sum may stand in for its rounds, since each must be checked against the checkpoints."""
        return False
