"""In a panel of few series, each also runs the rule that it would have in a stream of its own.

That rule does better on a long series, but takes a hundred times the room. So a larger panel has none:
the arrays here have no elements once the state has room for more than a few series.
"""

from typing import Any

from saol_es.reducer.compiler.structs import Shape, Struct, integer, least, number, part
from saol_es.reducer.portable import clip
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.forecast_2.common import LONG, gap
from saol_es.reducer.rules.panel.learning import Gate, Lesson

FEW_SERIES = 32
# The pooled forecast counts as at most this many scales from the series' own.
_REACH = 2.0
# The evidence that leaves a share in doubt by about a half.
_PRIOR_EVIDENCE = 4.0


def one_if_few(shape: Shape) -> Any:
    return 1 - least(shape.keys, FEW_SERIES + 1) // (FEW_SERIES + 1)


def per_key_if_few(shape: Shape) -> Any:
    return shape.keys * one_if_few(shape)


class AloneMemo(Struct):
    memo: Any = part(Struct)
    # The series' own count of rounds, or 0 if its rule has nothing to learn from this one.
    round = integer()
    forecast = number()
    # The way from there to the pooled forecast, and the share of it that was gone.
    move = number()
    pooled_share = number()

    def share_of(self, pooled: float) -> float:
        """The weight of the pooled forecast, which is less than its share where the move was clipped."""
        return self.pooled_share * (self.move / gap(pooled, self.forecast) if self.move else 1.0)


class Alone(Struct):
    rule = part(Rule)
    gate = part(Gate)

    def blend(self, memo: AloneMemo, pooled: float, scale: float, age: float, series_count: int) -> float:
        """At first the other series have their share, so a series that has none starts as it would alone."""
        memo.move = gap(pooled, memo.forecast)
        if scale:
            memo.move = clip(memo.move, -_REACH * scale, _REACH * scale)
        memo.pooled_share = self.gate.share_near(1.0 - 1.0 / series_count, _PRIOR_EVIDENCE * age)
        return memo.forecast + memo.pooled_share * memo.move

    def learn_share(self, memo: AloneMemo, lesson: Lesson) -> None:
        self.gate.learn(lesson, memo.forecast, memo.move, 1.0 - 1.0 / LONG)
