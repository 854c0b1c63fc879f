"""The paper's geometric intervals [i * 2^k, (i + 1) * 2^k - 1], i >= 1, eight levels k at a time."""

import math
from collections.abc import Iterator

from saol_es.reducer.compiler.lanes import (
    WIDTH,
    Lanes,
    Mask,
    any_lane,
    lane_numbers,
    power_of_two,
    smaller,
    sqrt,
    where,
)
from saol_es.reducer.compiler.structs import Shape, Struct, lanes, least

# No stream reaches this level: round numbers are floats in records, exact up to 2^53.
LEVELS = 54
_FOR_EVER = math.ldexp(1.0, 62)


def interval_of(level: int | None, round_number: int) -> tuple[int | None, int, int | None]:
    """The level, first and last round of the interval that holds a round. With no level, it never ends."""
    if level is None:
        return None, 1, None
    first = round_number >> level << level
    return level, max(first, 1), first + (1 << level) - 1


class Intervals(Struct):
    """The interval that each lane of one block is in. All fields are 0 until a lane's first one starts.

    The schedule is three constants. The first lanes of the first block run for ever; the lanes that
    follow, block after block, take levels `first_level`, `first_level + level_step` and so on.
    """

    everlasting = 0
    first_level = 0
    level_step = 1

    # The length, with its root and the root's inverse. A lane that runs for ever has the round here.
    lengths = lanes()
    roots = lanes()
    inverse_roots = lanes()
    # How often the lane starts afresh.
    periods = lanes()

    @classmethod
    def blocks(cls, shape: Shape) -> int:
        """How many blocks the levels need."""
        beyond_first = shape.levels - least(shape.levels, cls.first_level)
        count = cls.everlasting + (beyond_first + (cls.level_step - 1)) // cls.level_step
        return (count + (WIDTH - 1)) // WIDTH

    @classmethod
    def at(cls, block: int, round_number: int) -> Iterator[tuple[int, tuple[int | None, int, int | None]]]:
        """Each active lane with its interval, for traces."""
        for index in range(WIDTH):
            rank = block * WIDTH + index - cls.everlasting
            level = None if rank < 0 else cls.first_level + cls.level_step * rank
            if level is None or round_number >> level:
                yield index, interval_of(level, round_number)

    def advance(self, block: int, round_number: int) -> Mask:
        """Move on to a round, and return the lanes in which a new interval starts.

        A rule that starts in the middle of a stream finds its blocks unopened, and starts every lane then.
        """
        # Level k starts an interval where 2^k divides the round, first at round 2^k.
        divisor, is_unopened = round_number & -round_number, not any_lane(self.active())
        if divisor == round_number or is_unopened:
            self.open_levels(block, round_number)
        if self.everlasting and block == 0:
            for_ever, root = self.periods == _FOR_EVER, sqrt(float(round_number))
            self.lengths = where(for_ever, round_number, self.lengths)
            self.roots = where(for_ever, root, self.roots)
            self.inverse_roots = where(for_ever, 1.0 / root, self.inverse_roots)
        return self.active() & (self.periods <= (_FOR_EVER if is_unopened else float(divisor)))

    def open_levels(self, block: int, round_number: int) -> None:
        ranks = lane_numbers() + (block * WIDTH - self.everlasting)
        periods = power_of_two(smaller(ranks * self.level_step + self.first_level, LEVELS))
        is_open = periods <= round_number
        self.periods = where(ranks < 0.0, _FOR_EVER, where(is_open, periods, 0.0))
        self.lengths = where(is_open, periods, 0.0)
        self.roots = sqrt(self.lengths)
        self.inverse_roots = where(is_open, 1.0 / self.roots, 0.0)

    def still_in(self, round_number: int, clock: int) -> Mask:
        """The lanes whose instance took part in a round and is still running at `clock`."""
        return self.periods > float(round_number ^ clock)

    def active(self) -> Mask:
        return self.periods > 0.0

    def at_least_one(self) -> Lanes:
        """The lengths, safe to divide by."""
        return where(self.active(), self.lengths, 1.0)
