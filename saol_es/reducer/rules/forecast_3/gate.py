"""How much of a learned shift to issue: as much as has helped in rounds of the same local scale."""

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import WIDTH, Lanes, lane, lane_numbers, larger, smaller, total, where
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Struct, lanes
from saol_es.reducer.portable import NEGLIGIBLE, TINY, clip, flushed
from saol_es.reducer.rules.forecast_2.common import faded

# Each lane is a class of rounds, whose local scale is about this many typical errors.
_STEP = 4.0
_CLASSES = tuple(_STEP**index / 1024 for index in range(WIDTH))
_RECIPROCALS = tuple(1.0 / size for size in _CLASSES)
_SMALLEST, _LARGEST = _CLASSES[0], _CLASSES[-1]
# In rounds of the class, so that what was learned in one trough lasts until the next.
_MEMORY = 256.0
# The record covers a shift in full once it holds as much as two of that size.
_PRECEDENTS = 2.0


@step
def classes_of(scale: float, typical_error: float) -> Lanes:
    """How much a round belongs to each class. At most the two nearest are above 0."""
    ratio = clip(scale / larger(typical_error, NEGLIGIBLE), _SMALLEST, _LARGEST)
    nearness = smaller(packed(_RECIPROCALS) * ratio, packed(_CLASSES) * (1.0 / ratio))
    return larger(nearness - 1.0 / _STEP, 0.0)


@step
def held_back(shares: Lanes, opening: float) -> Lanes:
    """A blend's shares behind a gate. The rest goes to the first candidate, which shifts nothing."""
    return where(lane_numbers() == 0, opening * shares + (1.0 - opening), opening * shares)


class Gate(Struct):
    """What is learned at one scale may be far out at another, as a peak's bias is in a trough.

    So the gate keeps a record of a stage's shifts apart for each class of rounds. Under the square loss,
    with shifts `c` and errors `e` before them, it lets through `2 sum(c e) / sum(c c)` of the next one:
    all of it if they have done no harm, and none if they have pointed the wrong way.
    """

    # Fading sums: how steeply the loss fell along each shift, and how much of that slope was gone at the
    # shift's end. Each round adds to them in its own units, so that none swamps the others.
    descents = lanes()
    curvatures = lanes()
    # The squared shifts, which tell whether the record covers one of a given size.
    squares = lanes()

    def opening(self, classes: Lanes, shift: float, allowance: float) -> float:
        """The part of a shift to issue. One that the record does not cover is cut down to the allowance."""
        descent, curvature = total(classes * self.descents), total(classes * self.curvatures)
        earned = clip(2.0 * descent / larger(curvature, TINY), 0.0, 1.0)
        allowed = smaller(allowance / larger(abs(shift), NEGLIGIBLE), 1.0)
        needed = _PRECEDENTS * total(classes * classes) * (shift * shift)
        covered = flushed(smaller(total(classes * self.squares) / larger(needed, TINY), 1.0))
        return flushed(allowed + covered * (earned - allowed))

    def learn(self, classes: Lanes, shift: float, typical_error: float, slopes: Lanes) -> None:
        """The first two `slopes` are the loss's without the shift, and with the whole of it."""
        before, after, kept = lane(slopes, 0), lane(slopes, 1), 1.0 - classes * (1.0 / _MEMORY)
        in_units = shift / larger(shift * shift + typical_error * typical_error, TINY)
        self.descents = faded(self.descents, kept) - classes * (before * in_units)
        self.curvatures = faded(self.curvatures, kept) + classes * ((after - before) * in_units)
        self.squares = faded(self.squares, kept) + classes * (shift * shift)
