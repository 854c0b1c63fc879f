"""An outcome in its series' own scale, and two small learners that the parts of the rule share."""

from saol_es.reducer.compiler.lanes import WIDTH, Lanes, lane, larger, smaller, sqrt, total
from saol_es.reducer.compiler.structs import Struct, array, integer, lanes, number, part
from saol_es.reducer.constants import LOG
from saol_es.reducer.portable import NEGLIGIBLE, clip, flushed, gap
from saol_es.reducer.rules.forecast_2.common import FAR, faded
from saol_es.reducer.rules.quantiles.levels import with_lane
from saol_es.reducer.rules.scoring import Scoring

# How many times the panel remembers.
MEMORY = 64.0
# No error counts for more than this many units.
LARGEST_ERROR = 4.0


class Lesson(Struct):
    """One outcome. It is scratch space, and no part of the state."""

    scoring = part(Scoring)
    outcome = number()
    age = number()
    # Which of the panel's times it is for, and the part of a time that has passed since the last outcome.
    time = integer()
    elapsed = number()
    # The size of an ordinary error in this round, and one over the loss's slope at such an error.
    unit = number()
    per_slope = number()

    def set_unit(self, unit: float, centre: float) -> None:
        self.unit, self.per_slope = unit, 1.0 / larger(unit, NEGLIGIBLE)
        if self.settings.loss != LOG:
            slopes = self.scoring.slope(centre + unit, centre) * self.scoring.slope(centre - unit, centre)
            self.per_slope = 1.0 / larger(sqrt(abs(slopes)), NEGLIGIBLE)

    def pull(self, forecast: float) -> float:
        """How fast the loss falls as a forecast rises: about 1 where that is one unit too low."""
        reach = LARGEST_ERROR * self.unit
        error = clip(gap(forecast, self.outcome), -reach, reach)
        # The log loss has the same best forecast as the square loss, whose slope is tamer.
        slope = error if self.settings.loss == LOG else self.scoring.slope(self.outcome + error, self.outcome)
        return clip(flushed(slope * -self.per_slope), -FAR, FAR)

    def kept(self, memory: float) -> float:
        """The part of itself that a sum keeps, if it is to remember so many times."""
        return 1.0 - self.elapsed / memory


class Gate(Struct):
    """Learns what share of a proposed move to make.

    The series of a panel are lucky together. So all the gains at one time count as one piece of evidence.
    """

    # Sums over the outcomes: of the fall in loss at the start of the move, and of how that slows along it.
    gain = number()
    curvature = number()
    # The gain at the newest time, and the summed squares of those at earlier times.
    time = integer()
    newest_gain = number()
    squares = number()

    def share(self) -> float:
        """The best share so far, shrunk to 0 as the gain falls to what chance would give."""
        if not (self.gain > 0.0 and self.curvature > 0.0):
            return 0.0
        chance = (self.squares + self.newest_gain * self.newest_gain) / (self.gain * self.gain)
        return flushed(smaller(self.gain / self.curvature, 1.0) * larger(1.0 - chance, 0.0))

    def learn(self, lesson: Lesson, start: float, move: float, kept: float) -> None:
        if self.time != lesson.time:
            self.squares += self.newest_gain * self.newest_gain
            self.time, self.newest_gain = lesson.time, 0.0
        size, pull = clip(flushed(move / lesson.unit), -FAR, FAR), lesson.pull(start)
        self.gain = flushed(self.gain * kept + pull * size)
        self.curvature = flushed(self.curvature * kept + (pull - lesson.pull(start + move)) * size)
        self.squares = faded(self.squares, kept * kept)
        # A round shares its luck with as many times as it lay ahead.
        self.newest_gain = flushed(self.newest_gain + pull * size * sqrt(lesson.age))


class Fit(Struct):
    """A ridge regression on eight features. Each sample solves for one coefficient, in turn."""

    coefficients = lanes()
    targets = lanes()
    products = array(lanes(), WIDTH)
    samples = integer()

    def learn(self, features: Lanes, target: float, kept: float, penalty: float, least: Lanes) -> None:
        """Features have no unit. No coefficient falls below its lane of `least`."""
        self.targets = flushed(self.targets * kept + features * target)
        for row in range(WIDTH):
            self.products[row] = faded(self.products[row], kept) + features * lane(features, row)
        self.samples += 1
        turn = self.samples % WIDTH
        products, old = self.products[turn], lane(self.coefficients, turn)
        slope = lane(self.targets, turn) - total(flushed(products) * self.coefficients) - penalty * old
        new = larger(old + slope / (lane(products, turn) + penalty), lane(least, turn))
        self.coefficients = with_lane(self.coefficients, turn, flushed(new))
