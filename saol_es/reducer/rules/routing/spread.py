"""The centre and scale of a feature or of the losses, which one wild value cannot spoil."""

from saol_es.reducer.compiler.lanes import larger, sqrt
from saol_es.reducer.compiler.structs import Struct, clear, integer, number, part
from saol_es.reducer.portable import clip, flushed

# Where the variance is this many times that of the latest half of the values, those take its place.
_STALE = 100.0


class Moments(Struct):
    count = number()
    mean = number()
    variance = number()
    greatest_deviation = number()

    def include(self, value: float) -> None:
        self.count += 1.0
        deviation, share = flushed(value - self.mean), 1.0 / self.count
        self.mean += share * deviation
        self.variance = (1.0 - share) * (self.variance + share * deviation * deviation)
        if self.count > 1.0:
            self.greatest_deviation = larger(abs(deviation), self.greatest_deviation)


class Spread(Struct):
    """Nothing can judge the first values. So whenever the count doubles, the new half checks the old."""

    count = integer()
    whole = part(Moments)
    latest = part(Moments)

    def deviation(self) -> float:
        return sqrt(self.whole.variance)

    def can_judge(self, value: float) -> bool:
        """The first value has no scale to be wild on, and nor has the first that differs from it."""
        return self.whole.variance > 0.0 or (self.count > 0 and value == self.whole.mean)

    def include(self, value: float, reach: float) -> float:
        """Count a value as at most `reach` from the mean, once there is a scale. Return it as counted."""
        whole, latest = self.whole, self.latest
        if whole.variance > 0.0:
            value = clip(value, whole.mean - reach, whole.mean + reach)
        whole.include(value)
        latest.include(value)
        self.count += 1
        if self.count & (self.count - 1) == 0:
            # A value that stays put for a while, as the hour of the day does, keeps its scale.
            if 0.0 < _STALE * latest.variance < whole.variance:
                whole.count, whole.mean, whole.variance = latest.count, latest.mean, latest.variance
                whole.greatest_deviation = latest.greatest_deviation
            clear(latest)
        return value

    def score(self, value: float) -> float:
        """The z-score, softened to z / sqrt(1 + z^2 / 4), which lies in [-2, 2]."""
        deviation = flushed(value - self.whole.mean)
        return deviation / sqrt(self.whole.variance + 0.25 * deviation * deviation) if deviation else 0.0
