"""The default rule for a bandit."""

from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.intervals import LEVELS, Intervals
from saol_es.reducer.rules.learners.multiplicative import Exp3S
from saol_es.reducer.rules.meta.base import Alone
from saol_es.reducer.rules.problems.experts import Bandit
from saol_es.reducer.rules.reduction import Reduction, reduction


def default_bandit() -> type[Rule]:
    intervals = Intervals.having(everlasting=1, first_level=LEVELS)
    return reduction(Bandit, Alone, Exp3S, intervals, "exp3s", Reduction)
