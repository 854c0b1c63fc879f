"""The reducer's intervals and meta rules, for learners whose state lives outside it."""

from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import Any

from saol_es.model.events import Floats
from saol_es.model.settings import Settings
from saol_es.reducer.compiler import compiling, growth
from saol_es.reducer.compiler.lanes import total, where
from saol_es.reducer.compiler.lowering.structs import register_attach
from saol_es.reducer.compiler.structs import Place, Shape, Struct, array, integer, lanes, lay_out, part
from saol_es.reducer.constants import Constants
from saol_es.reducer.rules.intervals import LEVELS, Intervals
from saol_es.reducer.rules.meta.base import Meta
from saol_es.reducer.rules.meta.coin_betting import CoinBetting
from saol_es.reducer.rules.meta.saol import Saol

METAS: dict[str, type[Meta]] = {"coin-betting": CoinBetting, "saol": Saol}
# One learner runs for ever. The others run for 32 rounds or more, as a river model learns little from fewer.
_SCHEDULE = Intervals.having(everlasting=1, first_level=5)
# Room for every level costs so little that the state never has to grow.
_SHAPE = Shape._make(LEVELS if name == "levels" else 0 for name in Shape._fields)
_ASSEMBLING = Lock()


class Weighing(Struct):
    constants = part(Constants)
    round = integer()
    meta = part(Meta)
    intervals = array(part(_SCHEDULE), _SCHEDULE.blocks)
    gains = array(lanes(), _SCHEDULE.blocks)
    weights = array(lanes(), _SCHEDULE.blocks)

    def step(self, predicted_in: int, rounding: float) -> int:
        """Learn the gains of an earlier round and weigh for the next. Return how many intervals it starts."""
        for block in range(len(self.intervals)):
            took_part = self.intervals[block].still_in(predicted_in, self.round)
            self.gains[block] = where(took_part & (abs(self.gains[block]) > rounding), self.gains[block], 0.0)
        self.meta.learn(self.gains)
        self.round += 1
        started = 0.0
        for block in range(len(self.intervals)):
            fresh = self.intervals[block].advance(block, self.round)
            self.meta.advance(block, self.intervals[block], fresh)
            started += total(where(fresh, 1.0, 0.0))
        self.meta.weigh(self.weights)
        return int(started)


@cache
def _assembled(meta: str) -> tuple[type[Weighing], Callable[[Floats, int, float], int]]:
    struct = Weighing.having(meta=part(METAS[meta].over(_SCHEDULE.blocks)))

    def attach(cells: Floats) -> Weighing:
        return struct(Place(cells, 0, _SHAPE))

    def step(cells: Floats, predicted_in: int, rounding: float) -> int:
        return attach(cells).step(predicted_in, rounding)

    with _ASSEMBLING:
        register_attach(attach, struct)
        return struct, compiling.compile_kernel(step, f"the meta rule {meta}", struct, _nrt=False)


class IntervalWeights:
    """A weight for each running learner: the one that runs for ever, then from the shortest interval up."""

    def __init__(self, settings: Settings, cells: Floats | None = None) -> None:
        struct = _assembled(settings.meta)[0]
        offsets, size = lay_out(struct, _SHAPE)
        self._settings, self._cells = settings, growth.aligned_zeros(size)
        self._gains, self._weights = self._cells[offsets["gains"] :], self._cells[offsets["weights"] :]
        view = struct(Place(self._cells, 0, _SHAPE))
        if cells is None:
            growth.fill(part(struct), self._cells, _SHAPE)
            view.settings.adopt(settings)
            _assembled(settings.meta)[1](self._cells, 0, 0.0)
        else:
            self._cells[:] = cells
        self.round = view.round

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._settings, self._cells)

    def first(self, count: int) -> list[float]:
        return self._weights[:count].tolist()  # type: ignore[no-any-return]

    def learn(self, gains: list[float], rounding: float, predicted_in: int) -> int:
        """Take the mixture's loss minus each learner's, and return how many of the shortest start afresh.

        A gain within `rounding` counts as none, since a rule with no scale would bet on it.
        """
        self._gains[: len(gains)] = gains
        self.round += 1
        return _assembled(self._settings.meta)[1](self._cells, predicted_in, rounding)

    def by_length(self, count: int) -> dict[int | None, float]:
        lengths = [None, *(1 << level for level in range(_SCHEDULE.first_level, LEVELS))]
        return dict(zip(lengths, self.first(count), strict=False))
