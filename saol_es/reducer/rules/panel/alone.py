"""In a panel of few series, each also runs the rule that it would have in a stream of its own.

That rule does better on a long series, but takes a hundred times the room. So a larger panel has none:
the arrays here have no elements once the state has room for more than a few series.
"""

from typing import Any

from saol_es.reducer.compiler.structs import Shape, Struct, integer, least, number, part
from saol_es.reducer.rule import Rule

FEW_SERIES = 32
# A series' own rule has half of the say once it has learned from this many times.
_TIMES_TO_HALF = 64.0


def one_if_few(shape: Shape) -> Any:
    return 1 - least(shape.keys, FEW_SERIES + 1) // (FEW_SERIES + 1)


def per_key_if_few(shape: Shape) -> Any:
    return shape.keys * one_if_few(shape)


class AloneMemo(Struct):
    memo: Any = part(Struct)
    # The series' own count of rounds, or 0 if its rule has nothing to learn from this one.
    round = integer()
    forecast = number()
    # The weight of the pooled forecast beside it.
    pooled_weight = number()


class Alone(Struct):
    rule = part(Rule)
    times = number()

    def pooled_share(self, series_count: int) -> float:
        """The other series' part of the panel, fading as this one grows. A lone series is left alone."""
        return (1.0 - 1.0 / series_count) * _TIMES_TO_HALF / (_TIMES_TO_HALF + self.times)
