"""The default rule for a bandit: inverse gap weighting over a regression of each arm's loss.

The regression is strongly adaptive. The bandit is not, and by Theorem 3 of the paper, none can be.
"""

from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.routing.rule import Router


def default_bandit() -> type[Rule]:
    return Router
