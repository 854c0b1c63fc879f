"""The default forecast rule for a stream of many series."""

from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.forecast_3 import default_forecast
from saol_es.reducer.rules.quantiles import with_quantiles
from saol_es.reducer.rules.scoring import Scoring


def panel_rule(scoring: type[Scoring], has_quantiles: bool, from_experts: bool) -> type[Rule]:
    rule = default_forecast(scoring)
    return with_quantiles(rule, from_experts, 2) if has_quantiles else rule
