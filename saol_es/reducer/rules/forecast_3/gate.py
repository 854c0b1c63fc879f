"""How much of a correction to issue: as much as has helped in rounds of the same local scale."""

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import WIDTH, Lanes, larger, smaller, total
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Struct, lanes
from saol_es.reducer.portable import NEGLIGIBLE, clip
from saol_es.reducer.rules.forecast_2.common import LEAST_SUM, faded

# Each lane is a class of rounds, whose local scale is about this many typical errors.
_STEP = 4.0
_CLASSES = tuple(_STEP**index / 1024 for index in range(WIDTH))
_SMALLEST, _LARGEST = _CLASSES[0], _CLASSES[-1]
# In rounds of the class, so that what was learned in one trough lasts until the next.
_MEMORY = 256.0


@step
def _membership(scale: float, typical_error: float) -> Lanes:
    """How much a round belongs to each class. At most the two nearest are above 0."""
    ratios = clip(scale / larger(typical_error, NEGLIGIBLE), _SMALLEST, _LARGEST) / packed(_CLASSES)
    return larger(smaller(ratios, 1.0 / ratios) - 1.0 / _STEP, 0.0)


class Gate(Struct):
    """The regressions learn mostly from rounds with large errors, and carry those into quiet rounds.

    So the gate keeps a record of the corrections apart for each local scale. Under the square loss,
    with corrections `c` and errors `e`, it lets through `2 sum(c e) / sum(c c)` of the next one: all
    of it if they have done no harm, and none if they have pointed the wrong way.
    """

    # Fading sums: how steeply the loss fell along each correction, and how much of that fall was gone
    # at the correction's end. Both are in the units of their round.
    descents = lanes()
    curvatures = lanes()
    # The squared corrections, which tell whether the record covers one of a given size.
    squares = lanes()

    def opening(self, shift: float, scale: float, typical_error: float) -> float:
        """The part of a correction to issue. With no record, a correction stays within the local scale."""
        membership = _membership(scale, typical_error)
        descent, curvature = total(membership * self.descents), total(membership * self.curvatures)
        earned = clip(2.0 * descent / larger(curvature, LEAST_SUM), 0.0, 1.0)
        unearned = smaller(scale / larger(abs(shift), NEGLIGIBLE), 1.0)
        seen = total(membership * self.squares)
        covered = seen / larger(seen + total(membership * membership) * (shift * shift), LEAST_SUM)
        return unearned + covered * (earned - unearned)

    def learn(self, shift: float, scale: float, typical_error: float, before: float, after: float) -> None:
        """`before` and `after` are the slopes of the loss without the whole correction, and with it."""
        membership = _membership(scale, typical_error)
        kept = 1.0 - membership * (1.0 / _MEMORY)
        in_units = shift / larger(shift * shift + typical_error * typical_error, LEAST_SUM)
        self.descents = faded(self.descents, kept) - membership * (before * in_units)
        self.curvatures = faded(self.curvatures, kept) + membership * ((after - before) * in_units)
        self.squares = faded(self.squares, kept) + membership * (shift * shift)
