"""Arithmetic that gives the same bits on every machine, built from + - * / and exact bit operations.

The system's exp and log differ in their last bit between processors, which a replay would expose.
"""

import math

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import (
    Either,
    Lanes,
    binary_exponent,
    lane,
    larger,
    power_of_two,
    smaller,
    spread,
    where,
)
from saol_es.reducer.compiler.structs import Struct, integer, number

# Three floors keep arithmetic clear of subnormal numbers, which are slow, and which some libraries
# flush to zero for the whole process. A scale below this is 0, and no
# weight in the paper's rule falls below it:
TINY = math.ldexp(1.0, -900)
# A difference in data below this is 0, as rules take its fourth power:
NEGLIGIBLE = math.ldexp(1.0, -200)
# Other weights stay above this, as they are multiplied together:
FLOOR = math.ldexp(1.0, -250)

# A limit that no value reaches, and that is finite.
UNLIMITED = 1e300

_ROUNDING = math.ldexp(1.0, -46)
_WIDER_ROUNDING = math.ldexp(1.0, -40)
_WINDOW = 256
# ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_LOG2_E = float.fromhex("0x1.71547652b82fep0")
# Adding this and taking it away again rounds to a whole number.
_ROUNDER = math.ldexp(1.5, 52)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


@step
def is_present(value: float) -> bool:
    return value == value


@step
def clip(values: Either, low: Either | float, high: Either | float) -> Either:
    """NaN becomes `low`."""
    return smaller(larger(values, low), high)


@step
def flushed(values: Either, least: float = NEGLIGIBLE) -> Either:
    """0 in place of what is smaller than `least`, so that no sum or product becomes subnormal."""
    return where(abs(values) < least, 0.0, values)


@step
def difference(first: Either | float, second: Either) -> Either:
    """`first - second`, or 0 where that is only rounding, which a scale-free rule would blow up."""
    gap = first - second
    return where(abs(gap) <= _ROUNDING * abs(second), 0.0, gap)


@step
def gap(values: Either, reference: float) -> Either:
    """As `difference`, for a reference that is itself the result of many steps."""
    gaps = values - reference
    return where(abs(gaps) > larger(_WIDER_ROUNDING * abs(reference), NEGLIGIBLE), gaps, 0.0)


@step
def exp(exponents: Lanes) -> Lanes:
    """e to a power, which is first clipped to [-200, 200]."""
    clipped = clip(exponents, -200.0, 200.0)
    twos = (clipped * _LOG2_E + _ROUNDER) - _ROUNDER
    rest = (clipped - twos * _LN2_HIGH) - twos * _LN2_LOW
    series = spread(0.0)
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * power_of_two(twos)


@step
def log(values: Lanes) -> Lanes:
    """The natural logarithm of values from 2^-1000 to 2^1000, by ln m = 2 atanh((m - 1) / (m + 1))."""
    twos = binary_exponent(values * 1.4142135623730951)
    mantissas = values * power_of_two(-twos)
    ratios = (mantissas - 1.0) / (mantissas + 1.0)
    series = spread(0.0)
    for coefficient in _ATANH_SERIES:
        series = series * (ratios * ratios) + coefficient
    return twos * _LN2_HIGH + (series * ratios + twos * _LN2_LOW)


@step
def log_of(value: float) -> float:
    return lane(log(spread(value)), 0)


class RecentMaximum(Struct):
    """The largest value in the current and the previous window of 256, so an outlier is soon forgotten."""

    current = number()
    previous = number()
    count = integer()

    def value(self) -> float:
        peak = larger(self.current, self.previous)
        return where(peak < TINY, 0.0, peak)

    def include(self, magnitude: float) -> float:
        """Count one more value, and return the maximum with it."""
        if self.count >= _WINDOW:
            self.previous, self.current, self.count = self.current, 0.0, 0
        self.count += 1
        self.current = larger(magnitude, self.current)
        return self.value()
