"""Online gradient descent (Zinkevich, 2003) on a ball, a box or the simplex."""

from saol_es.reducer.arrays import reset, weighted_sum
from saol_es.reducer.compiler.lanes import Lanes, Mask, larger, sqrt, where
from saol_es.reducer.compiler.structs import Array, Struct, array, lanes, part, per_column
from saol_es.reducer.constants import BALL, BOX
from saol_es.reducer.portable import TINY, clip, flushed
from saol_es.reducer.rules.intervals import Intervals
from saol_es.reducer.rules.learners.base import Learner, simplex_thresholds


class Domain(Struct):
    """The convex set that the settings name. It has no state."""

    def centre(self) -> float:
        """Every coordinate of the centre."""
        if self.settings.domain == BALL:
            return 0.0
        if self.settings.domain == BOX:
            return 0.5 * (self.settings.box_low + self.settings.box_high)
        return 1.0 / float(self.shape.columns or 1)

    def diameter(self) -> float:
        if self.settings.domain == BALL:
            return 2.0 * self.settings.radius
        if self.settings.domain == BOX:
            return (self.settings.box_high - self.settings.box_low) * sqrt(float(self.shape.columns))
        return sqrt(2.0)

    def project(self, points: Array[Lanes]) -> None:
        """Move points to the nearest in the domain."""
        if self.settings.domain == BALL:
            shrink = self.settings.radius / larger(sqrt(weighted_sum(points, points)), self.settings.radius)
            for axis in range(len(points)):
                points[axis] *= shrink
        elif self.settings.domain == BOX:
            for axis in range(len(points)):
                points[axis] = clip(points[axis], self.settings.box_low, self.settings.box_high)
        else:
            thresholds = simplex_thresholds(points, -1e300)
            for axis in range(len(points)):
                points[axis] = larger(points[axis] - thresholds, 0.0)


class GradientDescent(Learner):
    """From the centre, with steps of B / sqrt(2 sum |g|^2) on a domain of diameter B.

    That needs no bound G on the gradients, and its regret is at most B G sqrt(2 T): within the paper's
    3 B G sqrt(T).
    """

    domain = part(Domain)
    points = array(lanes(), per_column)
    squared_gradients = lanes()

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        reset(self.points, fresh, self.domain.centre())
        self.squared_gradients = where(fresh, 0.0, self.squared_gradients)

    def learn(self, gradients: Array[Lanes], taught: Mask) -> None:
        """This overwrites the gradients."""
        squares = self.squared_gradients + where(taught, weighted_sum(gradients, gradients), 0.0)
        steps = where(squares > TINY, self.domain.diameter() / sqrt(2.0 * squares), 0.0)
        self.squared_gradients, moved = squares, gradients
        for axis in range(len(moved)):
            moved[axis] = self.points[axis] - steps * gradients[axis]
        self.domain.project(moved)
        for axis in range(len(moved)):
            self.points[axis] = where(taught, flushed(moved[axis]), self.points[axis])


class InheritingDescent(GradientDescent):
    """The default: an interval goes on from its level's point, with steps as for its own length."""

    def restart(self, intervals: Intervals, fresh: Mask) -> None:
        # Halving the sum each interval holds it near one or two intervals' worth.
        reset(self.points, fresh & (self.squared_gradients == 0.0), self.domain.centre())
        halved = larger(0.5 * self.squared_gradients, TINY)
        self.squared_gradients = where(fresh & (self.squared_gradients > 0.0), halved, self.squared_gradients)
