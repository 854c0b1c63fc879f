"""A log's levels, in bands of eight that are computed together."""

from typing import Any

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import WIDTH, Either, Lanes, lane_numbers, larger, spread, where
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Array, Shape, Struct, lanes
from saol_es.reducer.portable import log

# A logistic distribution of this scale has a mean absolute value of about 1.
_LOGISTIC_SCALE = 0.71
_LEAST_VARIANCE = 1 / 128


def per_band(shape: Shape) -> Any:
    return (shape.quantiles + (WIDTH - 1)) // WIDTH


@step
def with_lane(values: Lanes, index: int, value: float) -> Lanes:
    return where(lane_numbers() == float(index % WIDTH), value, values)


@step
def eight_from(values: Array[float], at: int, padding: float) -> Lanes:
    """The values from one place on, padded where the array ends."""
    if at + WIDTH <= len(values):
        a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
        return packed((a, b, c, d, values[at + 4], values[at + 5], values[at + 6], values[at + 7]))
    found = spread(padding)
    for index in range(at, len(values)):
        found = with_lane(found, index - at, values[index])
    return found


@step
def running_mean(mean: Either, value: Either, count: float, memory: float) -> Either:
    """The plain mean of the first `memory` values, and from then on one that forgets at that pace."""
    return mean + (value - mean) * (1.0 / min(count, memory))


class Band(Struct):
    """Eight levels. The last band is padded with medians, which count for nothing."""

    levels = lanes()
    # Each level's part in a mean over the levels: 0 for padding.
    shares = lanes()
    # Where each quantile starts, in scales from the centre: that of a logistic distribution.
    standard = lanes()

    def variances(self) -> Lanes:
        """Of each level's pull, where its quantile is right."""
        return self.levels * (1.0 - self.levels)

    def densities(self) -> Lanes:
        """Of the logistic distribution, at each standard quantile."""
        return self.variances() * (1.0 / _LOGISTIC_SCALE)

    def steps(self, outcomes: float) -> Lanes:
        """One over the density, which turns a pull into a Newton step.

        One miss says little of an extreme level, so at first none takes larger steps than 0.05 does.
        """
        return _LOGISTIC_SCALE / larger(self.variances(), larger(25.0 / (outcomes + 512.0), _LEAST_VARIANCE))

    def pull(self, quantiles: Lanes, outcome: float) -> Lanes:
        """How fast the pinball loss falls as each quantile rises. It is 0 at a tie, and for NaN."""
        return where(quantiles < outcome, self.levels, where(quantiles > outcome, self.levels - 1.0, 0.0))

    def loss(self, quantiles: Lanes, outcome: float) -> Lanes:
        return self.pull(quantiles, outcome) * (outcome - quantiles)


@step
def adopt_levels(bands: Array[Band], given: Array[float]) -> None:
    for index in range(len(bands)):
        band, levels = bands[index], eight_from(given, index * WIDTH, 0.0)
        band.shares = where(levels > 0.0, 1.0 / len(given), 0.0)
        band.levels = levels = where(levels > 0.0, levels, 0.5)
        band.standard = _LOGISTIC_SCALE * log(levels / (1.0 - levels))
