"""From settings to the rule that they name."""

from saol_es.model import plugins
from saol_es.model.settings import DEFAULT_FORECAST, Settings
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.black_box import own_learner, with_own_loss
from saol_es.reducer.rules.forecast_1 import rule as forecast_1
from saol_es.reducer.rules.forecast_2 import rule as forecast_2
from saol_es.reducer.rules.forecast_3 import rule as forecast_3
from saol_es.reducer.rules.intervals import LEVELS, Intervals
from saol_es.reducer.rules.learners.base import Average, Learner, Weigher
from saol_es.reducer.rules.learners.boa import Boa
from saol_es.reducer.rules.learners.gradient_descent import GradientDescent, InheritingDescent
from saol_es.reducer.rules.learners.mlpol import Mlpol
from saol_es.reducer.rules.learners.multiplicative import Exp3S, FixedShare, MultiplicativeWeights, Tracker
from saol_es.reducer.rules.meta.base import Alone, Meta
from saol_es.reducer.rules.meta.coin_betting import CoinBetting
from saol_es.reducer.rules.meta.saol import Saol
from saol_es.reducer.rules.panel.rule import panel_rule
from saol_es.reducer.rules.problems.base import Problem
from saol_es.reducer.rules.problems.classification import Classification
from saol_es.reducer.rules.problems.convex import Convex
from saol_es.reducer.rules.problems.experts import Bandit, Experts, RevisedBandit
from saol_es.reducer.rules.problems.features import revised
from saol_es.reducer.rules.problems.forecast import BoundedForecasts, Forecasts
from saol_es.reducer.rules.problems.regression import Regression, RidgeForecasts
from saol_es.reducer.rules.quantiles.rule import with_quantiles
from saol_es.reducer.rules.reduction import reduction
from saol_es.reducer.rules.routing.rule import Router

_DEFAULT_FORECASTS: dict[int, type[Rule]] = {
    1: forecast_1.DefaultForecast,
    2: forecast_2.DefaultForecast,
    3: forecast_3.DefaultForecast,
}
_METAS: dict[str, tuple[type[Meta], type[Intervals]]] = {
    "saol": (Saol, Intervals),
    "coin-betting": (CoinBetting, Intervals.having(everlasting=1)),
    "none": (Alone, Intervals.having(everlasting=1, first_level=LEVELS)),
}
# Ridge is dear, and neighbouring levels fit much the same line, so its default takes every other one.
_ALTERNATE_LEVELS = Intervals.having(everlasting=1, first_level=3, level_step=2)
_WEIGHERS: dict[str, type[Weigher]] = {
    "mw": MultiplicativeWeights,
    "fixed-share": FixedShare,
    "mlpol": Mlpol,
    "boa": Boa,
    "average": Average,
    "exp3s": Exp3S,
}


def rule_for(settings: Settings) -> type[Rule]:
    rule = _whole_rule(settings)
    if settings.loss_revision:
        return with_own_loss(rule, plugins.find("loss", settings.loss, settings.loss_revision))
    return rule


def _whole_rule(settings: Settings) -> type[Rule]:
    if settings.series and settings.rule == DEFAULT_FORECAST and settings.revision > 2:
        return panel_rule(bool(settings.quantiles), settings.expert_quantiles)
    rule = _point_rule(settings)
    if not settings.quantiles:
        return rule
    # Quantiles go around any point rule, so their revision goes by the format.
    return with_quantiles(rule, settings.expert_quantiles, 2 if settings.format > 2 else 1)


def _point_rule(settings: Settings) -> type[Rule]:
    meta, intervals = _METAS[settings.meta]
    is_default = (settings.meta, settings.learner) == ("coin-betting", "default")
    if is_default and settings.problem == "forecast":
        return _DEFAULT_FORECASTS[settings.revision]
    if (settings.problem, settings.learner) == ("bandit", "default"):
        return Router
    if is_default and settings.problem in ("regression", "classification"):
        intervals = _ALTERNATE_LEVELS
    problem, learner = _problem_and_learner(settings)
    if settings.problem != "bandit" and settings.revision > 1:
        problem = revised(problem)
    return reduction(problem, meta, learner, intervals, settings.learner)


def _problem_and_learner(settings: Settings) -> tuple[type[Problem], type[Learner]]:
    if settings.learner_revision:
        plugin = plugins.find("learner", settings.learner, settings.learner_revision)
        return own_learner(settings.problem, plugin)
    match settings.problem, settings.learner:
        case "forecast", "ridge":
            return RidgeForecasts, RidgeForecasts.learner_type
        case "forecast", name:
            weigher = _WEIGHERS.get(name, Mlpol)
            return BoundedForecasts if weigher.needs_unit_losses else Forecasts, weigher
        case "regression", _:
            return Regression, Regression.learner_type
        case "classification", _:
            return Classification, Classification.learner_type
        case "convex", name:
            return Convex, GradientDescent if name == "ogd" else InheritingDescent
        case "bandit", _:
            return Bandit if settings.revision == 1 else RevisedBandit, Exp3S
    return Experts, _WEIGHERS.get(settings.learner, Tracker)
