"""The parts of revision 3, put together."""

from saol_es.reducer.compiler.structs import part
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.forecast_2.forecaster import Grounds
from saol_es.reducer.rules.forecast_2.rule import DefaultForecast, Memo, assembled
from saol_es.reducer.rules.forecast_3.combining import Combination, Combiner
from saol_es.reducer.rules.forecast_3.correcting import Corrector
from saol_es.reducer.rules.forecast_3.forecaster import Forecaster, Lessons
from saol_es.reducer.rules.forecast_3.net import Net, Wager
from saol_es.reducer.rules.scoring import Scoring


def default_forecast(scoring: type[Scoring]) -> type[Rule]:
    """The rule for a loss."""
    grounds = Grounds.having(combination=part(Combination))
    rule = DefaultForecast.having(memo_type=Memo.having(grounds=part(grounds), wager=part(Wager)))
    return assembled(rule, scoring, Forecaster, Lessons, Combiner, Corrector, Net)
