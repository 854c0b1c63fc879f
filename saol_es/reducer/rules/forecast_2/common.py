"""The constants that the parts of the forecaster share, and what keeps their arithmetic clean."""

from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import Either, larger, smaller
from saol_es.reducer.portable import TINY, flushed

# A value is far from others when it is this many times their usual size or distance.
FAR = 32.0
# Three memories, in rounds.
SHORT, MEDIUM, LONG = 8.0, 64.0, 4096.0
# Weights start out as if this many rounds had shown no difference between the candidates.
HEAD_START = 4.0


@step
def faded(sums: Either, kept: Either | float) -> Either:
    """Sums that fade must reach 0 before they are subnormal."""
    return flushed(sums * kept, TINY)


@step
def age_in_steps(elapsed: float, time_step: float, head: float, rounds: int) -> float:
    """How far a round lies past the newest known outcome: in rounds, or in steps of time if those are fewer.

    They are fewer where rounds are several horizons. `head` is added before rounding down.
    """
    steps = smaller(elapsed / time_step + head, float(rounds)) if time_step else float(rounds)
    return float(int(larger(steps, 1.0)))
