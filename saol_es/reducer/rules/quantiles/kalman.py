"""Step sizes for a regression on eight features whose coefficients drift."""

from saol_es.reducer.arrays import weighted_sum
from saol_es.reducer.compiler.lanes import WIDTH, Lanes, lane, sqrt, total
from saol_es.reducer.compiler.structs import Struct, array, lanes
from saol_es.reducer.portable import flushed

# In each round, the coefficients drift by 1/256 of their prior's standard deviation.
_DRIFT = 1 / 65_536


class Kalman(Struct):
    """The covariance of a Kalman filter. It does not depend on outcomes, so all levels can share one."""

    prior_variance = 1.0

    # What has been learned: the prior covariance, less the present one.
    explained = array(lanes(), WIDTH)

    def gain(self, features: Lanes, noise: float) -> Lanes:
        """Count one observation. Return how far each coefficient moves for each unit of its error."""
        direction = self.prior_variance * features - weighted_sum(self.explained, features)
        root = 1.0 / sqrt(noise + abs(total(direction * features)))
        direction = flushed(direction * root)
        for row in range(WIDTH):
            learned = self.explained[row] + direction * lane(direction, row)
            self.explained[row] = flushed(learned * (1.0 - _DRIFT))
        return direction * root
