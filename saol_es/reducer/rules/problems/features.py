"""What regression and classification share: screening raw features, and handing them to a ridge."""

from typing import Self

from saol_es.model.events import ABSENT
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import Mask, any_lane, where
from saol_es.reducer.compiler.structs import Length, Struct, array, number, part
from saol_es.reducer.portable import RecentMaximum, flushed, is_present
from saol_es.reducer.records import PlainRecord
from saol_es.reducer.rules.learners.ridge import Example, Ridge
from saol_es.reducer.rules.problems.base import Problem
from saol_es.reducer.rules.problems.screen import RevisedScreen, Screen

# A penalty that grows this many times at once leaves only rounding of what was fitted under the old one.
_DWARFING = float(1 << 64)


class Scale(Struct):
    last_value = number(ABSENT)
    steps = part(RecentMaximum)


class Scales(Struct):
    """Each feature's largest recent step. Penalties follow it, so units and origins do not matter."""

    features = array(part(Scale), 0)

    @classmethod
    def sized(cls, features: Length) -> type[Self]:
        return cls.having(features=array(part(Scale), features))

    def set_penalties(self, example: Example, strength: float) -> None:
        for feature in range(1, len(self.features)):
            scale, value = self.features[feature], example.features[feature]
            if is_present(value):
                scale.steps.include(where(is_present(scale.last_value), abs(value - scale.last_value), 0.0))
                scale.last_value = value
            largest = scale.steps.value()
            example.penalties[feature] = strength * (largest * largest)


@step
def _forget_dwarfed(ridge: Ridge, example: Example) -> None:
    """Drop what was fitted to a feature while it was tiny. Those coefficients are too large to cancel."""
    for feature in range(1, len(ridge.factor)):
        wanted, held = example.penalties[feature], ridge.penalties[feature]
        is_dwarfed = (held > 0.0) & (_DWARFING * held < wanted)
        if any_lane(is_dwarfed):
            ridge.penalties[feature] = where(is_dwarfed, wanted, held)
            ridge.pivots[feature] = where(is_dwarfed, wanted, ridge.pivots[feature])
            for later in range(feature + 1, len(ridge.factor)):
                ridge.factor[later][feature] = where(is_dwarfed, 0.0, ridge.factor[later][feature])
            for target in range(len(ridge.fits)):
                ridge.fits[target][feature] = where(is_dwarfed, 0.0, ridge.fits[target][feature])


class FromFeatures(Problem):
    # Independent normal values step by up to 4.5 deviations, so this weighs about as much as one row.
    strength = 0.05
    is_screened = True
    forgets_dwarfed = False

    screen = part(Screen)

    def read_columns(self, example: Example, record: PlainRecord) -> int:
        """Put the columns after the constant, and return how many there are."""
        for column in range(len(record.context)):
            example.features[1 + column] = flushed(record.context[column])
        return len(record.context)

    def take_in(self, ridge: Ridge, example: Example, taught: Mask) -> None:
        if self.forgets_dwarfed:
            _forget_dwarfed(ridge, example)
        ridge.take_in(example, taught)


def revised(problem: type[Problem]) -> type[Problem]:
    """Revision 2 of a problem that ridge regression learns."""
    return problem.having(screen=part(RevisedScreen), forgets_dwarfed=True)
