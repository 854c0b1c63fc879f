"""Beside the pooled rule, each series may run the rule that it would have in a stream of its own.

That rule does better on a long series, but takes a hundred times the room. So a few series have it from
the start, more get it once they are longer than the pooled rule's memory, and a very large panel never does.
"""

from typing import Any

from saol_es.reducer.compiler.structs import Shape, Struct, integer, number, part

FEW_SERIES, MOST_SERIES = 32, 4_096


def one_if_alone(shape: Shape) -> int:
    return shape.own_rules


def per_key_if_alone(shape: Shape) -> int:
    return shape.keys * shape.own_rules


class AloneMemo(Struct):
    memo: Any = part(Struct)
    # The series' own count of rounds, or 0 if its rule has nothing to learn from this one.
    round = integer()
    forecast = number()
    # The weight of the pooled forecast beside it.
    pooled_weight = number()
