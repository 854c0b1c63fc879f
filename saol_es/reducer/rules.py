"""From settings to the rule that they name."""

from saol_es.reducer.intervals import LEVELS, Intervals
from saol_es.reducer.learners.base import Average, Weigher
from saol_es.reducer.learners.boa import Boa
from saol_es.reducer.learners.mlpol import Mlpol
from saol_es.reducer.learners.multiplicative import Exp3S, FixedShare, MultiplicativeWeights, Tracker
from saol_es.reducer.meta.base import Alone, Meta
from saol_es.reducer.meta.coin_betting import CoinBetting
from saol_es.reducer.meta.saol import Saol
from saol_es.reducer.problems.experts import Bandit, Experts
from saol_es.reducer.problems.forecast import BoundedForecasts, Forecasts
from saol_es.reducer.reduction import reduction
from saol_es.reducer.rule import Rule
from saol_es.settings import Settings

_METAS: dict[str, tuple[type[Meta], type[Intervals]]] = {
    "saol": (Saol, Intervals),
    "coin-betting": (CoinBetting, Intervals.having(everlasting=1)),
    "none": (Alone, Intervals.having(everlasting=1, first_level=LEVELS)),
}
_WEIGHERS: dict[str, type[Weigher]] = {
    "mw": MultiplicativeWeights,
    "fixed-share": FixedShare,
    "mlpol": Mlpol,
    "boa": Boa,
    "average": Average,
    "exp3s": Exp3S,
}


def rule_for(settings: Settings) -> type[Rule]:
    meta, intervals = _METAS[settings.meta]
    if settings.problem == "forecast":
        learner = _WEIGHERS.get(settings.learner, Mlpol)
        problem = BoundedForecasts if learner.needs_unit_losses else Forecasts
    else:
        learner = _WEIGHERS.get(settings.learner, Tracker)
        problem = Bandit if settings.problem == "bandit" else Experts
    return reduction(problem, meta, learner, intervals, settings.learner)
