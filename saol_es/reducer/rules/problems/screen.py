"""Keeping rows with a wild value away from ridge regression, which would never forget them."""

from saol_es.model.events import ABSENT
from saol_es.reducer.compiler.lanes import larger, smaller, sqrt, where
from saol_es.reducer.compiler.structs import Array, Struct, array, integer, number, part, per_column
from saol_es.reducer.portable import RecentMaximum, difference, flushed, is_present
from saol_es.reducer.records import PlainRecord

# A value jumps when its step is this many times the largest recent one.
_JUMP = 16.0
# What is wild for a few rounds on end is the new normal: each such round widens the limit this much.
_GROWTH = 4.0
# The first few steps say little about the next.
_FIRST_TOLERANCE = 64.0
# Glitches that keep coming pass for spikes only by a chance of this many standard deviations.
_DEVIATIONS = 3.5


class Series(Struct):
    """The accepted values of one column, or of the outcome."""

    count = integer()
    last_value = number(ABSENT)
    steps = part(RecentMaximum)
    tolerance = number(_FIRST_TOLERANCE)

    def step_to(self, value: float) -> float:
        """0 where either value is absent."""
        step = flushed(abs(difference(value, self.last_value)))
        return where(is_present(step), step, 0.0)

    def reach(self) -> float:
        """The largest recent step, or with none to go by, the size of the value itself."""
        step = self.steps.value()
        return where(step > 0.0, step, flushed(abs(self.last_value)))

    def jumps(self, value: float) -> bool:
        return self.step_to(value) > _JUMP * self.tolerance * self.reach()

    def is_expected(self, value: float, outcome: float) -> bool:
        return not self.jumps(value)

    def admits(self, value: float, outcome: float, is_explained: bool) -> bool:
        """Accept a value unless it is wild. After nothing but zeros there is no scale to be wild on."""
        if not is_present(value):
            return True
        if not self.is_expected(value, outcome) and self.reach() > 0.0 and not is_explained:
            self.tolerance *= _GROWTH
            return False
        self.count += 1
        # Nothing judged the first value, so the step from it sets no scale.
        self.steps.include(where(self.count > 2, self.step_to(value), 0.0))
        self.last_value, self.tolerance = value, larger(0.5 * self.tolerance, 1.0)
        return True


class Screen(Struct):
    outcomes = part(Series)
    columns = array(part(Series), per_column)

    def explains(self, context: Array[float], outcome: float) -> bool:
        """Whether the outcome and a column jump together, which is something to learn from."""
        if self.outcomes.jumps(outcome):
            for column in range(len(context)):
                if self.columns[column].jumps(context[column]):
                    return True
        return False

    def admits_outcome(self, outcome: float, is_explained: bool) -> bool:
        """Spikes that keep coming are part of what is to be predicted, so each widens the reach."""
        # An outcome cannot vouch for itself, so the test of spikes is given none.
        if self.outcomes.admits(outcome, ABSENT, is_explained):
            return True
        self.outcomes.steps.include(_GROWTH * self.outcomes.reach())
        return False

    def admits_context(self, record: PlainRecord, is_explained: bool) -> bool:
        refused = 0
        for column in range(len(record.context)):
            if not self.columns[column].admits(record.context[column], record.outcome, is_explained):
                refused += 1
        return refused == 0


class Spikes(Struct):
    """A sign test of whether a column's jumps tell of the outcome, as a glitch does not.

    A jump wins if its outcome is nearer to that of the last jump than the last ordinary round's was.
    """

    ordinary_outcome = number(ABSENT)
    last_outcome = number(ABSENT)
    trials = number()
    wins_less_losses = number()
    # Steps up to this size have been shown to mean something.
    proven_step = number()

    def test(self, step: float, outcome: float) -> None:
        ours, theirs = abs(outcome - self.last_outcome), abs(self.ordinary_outcome - self.last_outcome)
        self.last_outcome = outcome
        if ours < theirs or ours > theirs:
            self.trials += 1.0
            self.wins_less_losses += where(ours < theirs, 1.0, -1.0)
        if self.wins_less_losses > _DEVIATIONS * sqrt(self.trials):
            self.proven_step, self.trials, self.wins_less_losses = _GROWTH * step, 0.0, 0.0


class SpikySeries(Series):
    """Revision 2: values that are usually tiny, and sometimes not, are what some features are like."""

    spikes = part(Spikes)

    def is_expected(self, value: float, outcome: float) -> bool:
        if not self.jumps(value):
            self.spikes.ordinary_outcome = outcome
            return True
        step, last = self.step_to(value), self.last_value
        # A probability that was all but 0 or 1 needs no proof that it can be anything else.
        is_certain = _JUMP * smaller(abs(last), abs(1.0 - last)) < step
        if step <= self.spikes.proven_step or (is_certain and 0.0 <= value <= 1.0):
            return True
        self.spikes.test(step, outcome)
        return False


RevisedScreen = Screen.having(outcomes=part(SpikySeries), columns=array(part(SpikySeries), per_column))
