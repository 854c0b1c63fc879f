"""Quantiles for a panel: the decision, plus a width for the round times a shape that all series share."""

from typing import Any

from saol_es.model.events import ABSENT
from saol_es.reducer.compiler.lanes import (
    WIDTH,
    Lanes,
    lane,
    lane_numbers,
    larger,
    smaller,
    sqrt,
    total,
    where,
)
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import (
    Array,
    Struct,
    array,
    lanes,
    number,
    part,
    per_key,
)
from saol_es.reducer.portable import NEGLIGIBLE, clip, flushed, gap, is_present
from saol_es.reducer.rules.forecast_2.common import FAR
from saol_es.reducer.rules.forecast_shared.median import median
from saol_es.reducer.rules.panel.learning import MEMORY, Fit, Lesson
from saol_es.reducer.rules.panel.lineup import Lineup
from saol_es.reducer.rules.panel.series import Series, moved
from saol_es.reducer.rules.quantiles.levels import Band, adopt_levels, eight_from, per_band
from saol_es.reducer.rules.quantiles.possible import Range, put_in_order

# In samples: how firmly the width starts from the first guess, and the shape from where it was given.
_PENALTY, _SHAPE_PRIOR = 4.0, 256.0
_SHAPE_MEMORY = 16.0
# No error counts for more than this many widths.
_LARGEST_ERROR = 16.0
# A series' own errors count for half once this many times have shown them.
_TIMES_TO_HALF = 2.0


class Errors(Struct):
    """Running means over one series' decisions."""

    long_size = number()
    short_size = number()
    root_age = number()


class NoQuantiles(Struct):
    """A rule that issues none does not have to compile them."""

    def decide(
        self, memo: Any, work: Any, record: Any, series: Series, share: float, times: int, possible: Range
    ) -> None:
        """Write the record's quantiles. If `share` is below 1, the rest goes to those that it has already.

        `times` counts those of the panel that are known. With few, a long horizon is mostly guessed.
        """

    def learn(self, memo: Any, work: Any, record: Any, series: Series, possible: Range) -> None:
        """Follows the point rule's learning, whose lesson is in `work`."""


class FromPoints(NoQuantiles):
    bands = array(part(Band), per_band)
    fit = part(Fit)
    # What calibration adds to each level's distance, and the evidence for that.
    shifts = array(lanes(), per_band)
    evidence = number()
    errors = array(part(Errors), per_key)

    def read_shape(self, work: Any, record: Any) -> float:
        """Write each level's distance before calibration. Return the width that the experts give, or 0."""
        for level in range(len(work.distances)):
            work.distances[level] = lane(self.bands[level // WIDTH].standard, level)
        return 0.0

    def width(self, sizes: Lanes) -> float:
        return flushed(lane(sizes, 0) + total(sizes * self.fit.coefficients))

    def guess(
        self, errors: Errors, series: Series, lineup: Lineup, point: float, age: float, given: float
    ) -> Lanes:
        """Eight guesses at the size of a round's error. The width is the first, plus a fit on them all."""
        doubt, size = _TIMES_TO_HALF / (_TIMES_TO_HALF + series.times), abs(flushed(point))
        short, long, by_size, from_newest = (1.0 - doubt) * errors.short_size, 0.0, 0.0, 0.0
        if errors.root_age:
            # Errors are taken to grow as the root of the horizon, as far as the fit prefers this guess.
            long = (1.0 - doubt) * errors.long_size * sqrt(age) / errors.root_age
            margin = errors.long_size / 8.0 + NEGLIGIBLE
            by_size = long * smaller((size + margin) / (series.usual_size + margin), FAR)
            from_newest = abs(gap(point, series.known_outcome))
        # Experts that agree about a new series, as one alone does, tell nothing of its errors.
        spread = lineup.spread if lineup.spread or series.times else size / 8.0
        first = given if given else long + (0.25 + doubt) * spread
        return flushed(
            packed(
                (first, short, long, by_size, from_newest, spread, doubt * spread, doubt * size * sqrt(age))
            )
        )

    def decide(
        self, memo: Any, work: Any, record: Any, series: Series, share: float, times: int, possible: Range
    ) -> None:
        if not self.fit.samples:
            adopt_levels(self.bands, self.settings.quantile_levels)
        point, issued = record.decision, record.quantiles
        given = self.read_shape(work, record)
        sizes = memo.guesses[0] = self.guess(
            self.errors[memo.series], series, memo.lineup, point, memo.age, given
        )
        width = self.width(sizes) * (1.0 if given else sqrt(1.0 + memo.age / (times + 1)))
        for level in range(len(issued)):
            pooled = point + width * (work.distances[level] + lane(self.shifts[level // WIDTH], level))
            issued[level] = pooled if share == 1.0 else issued[level] + share * (pooled - issued[level])
        put_in_order(issued)
        # Before any outcome the forecasts say whether one can be negative. From then on only outcomes do.
        floor = possible.floor(0.0, 0.0 if possible.outcomes else memo.lineup.centre + memo.lineup.spread)
        ceiling = possible.ceiling(point, point + width)
        for level in range(len(issued)):
            issued[level] = possible.rounded(
                clip(issued[level], floor, ceiling), floor, ceiling, share * width
            )
        # Under the pinball loss the point forecast is itself a quantile, and may belong outside.
        levels = self.settings.quantile_levels
        if levels[0] < self.settings.quantile < levels[len(issued) - 1]:
            possible.reach_out(issued, clip(point, floor, ceiling), floor, ceiling)

    def learn(self, memo: Any, work: Any, record: Any, series: Series, possible: Range) -> None:
        sizes, errors, lesson = memo.guesses[0], self.errors[memo.series], work.lesson
        point, width = memo.wager.decision, self.width(sizes)
        miss = abs(gap(lesson.outcome, point))
        if width > 0.0:
            miss = smaller(miss, FAR * larger(width, series.scale))
            self.learn_width(sizes, width, miss, lesson)
            self.read_shape(work, record)
            self.learn_shape(work.distances, point, width, possible.floor(0.0, 0.0), lesson)
        errors.short_size = moved(errors.short_size, miss, series.short_count)
        # A long mean would keep the old units for hundreds of times after a change to far smaller ones.
        errors.long_size = smaller(moved(errors.long_size, miss, series.long_count), FAR * errors.short_size)
        errors.root_age = moved(errors.root_age, sqrt(lesson.age), series.long_count)

    def learn_width(self, sizes: Lanes, width: float, miss: float, lesson: Lesson) -> None:
        """Least squares on relative errors. The first samples fade sooner, as their series were all new."""
        first = lane(sizes, 0)
        unit = width + 0.25 * first
        per_unit = 1.0 / (unit * sqrt(lesson.age))
        target = flushed((smaller(miss, _LARGEST_ERROR * unit) - first) * per_unit)
        kept = lesson.kept(MEMORY) * (1.0 - 1.0 / (self.fit.samples + 3))
        least = where(lane_numbers() == 0, 1.0 / 64.0 - 1.0, 0.0)
        self.fit.learn(flushed(sizes * per_unit), target, kept, _PENALTY, least)

    def learn_shape(
        self, distances: Array[float], point: float, width: float, floor: float, lesson: Lesson
    ) -> None:
        """Half a step of Newton's method on each level's pinball loss, under today's width."""
        self.evidence = self.evidence * lesson.kept(_SHAPE_MEMORY) + 1.0 / lesson.age
        rate = 0.5 / (lesson.age * (self.evidence + _SHAPE_PRIOR))
        for index, (band, shifts) in enumerate(zip(self.bands, self.shifts)):
            quantiles = larger(point + width * (eight_from(distances, index * WIDTH, 0.0) + shifts), floor)
            self.shifts[index] = shifts + rate * band.steps(self.evidence) * band.pull(
                quantiles, lesson.outcome
            )


class FromExperts(FromPoints):
    """Width and shape start from the median of how far the experts' quantiles lie from their points."""

    def read_shape(self, work: Any, record: Any) -> float:
        distances, given, standard = work.distances, 0.0, 0.0
        for column in range(len(record.experts)):
            work.submissions[column].read(record.experts[column], distances)
        for level in range(len(distances)):
            count, summed = 0, 0.0
            for column in range(len(record.experts)):
                quantile = lane(work.submissions[column].bands[level // WIDTH], level)
                distance = flushed(quantile - record.experts[column].point)
                if is_present(distance):
                    work.scratch[count], count, summed = distance, count + 1, summed + distance
            distances[level] = median(work.scratch, count, summed / count) if count else ABSENT
            if count:
                given += abs(distances[level])
                standard += abs(lane(self.bands[level // WIDTH].standard, level))
        width = flushed(given / standard) if standard > NEGLIGIBLE else 0.0
        for level in range(len(distances)):
            is_given = width > 0.0 and is_present(distances[level])
            distances[level] = (
                distances[level] / width if is_given else lane(self.bands[level // WIDTH].standard, level)
            )
        return width
