"""The parts of revision 3, put together."""

from saol_es.reducer.compiler.structs import part
from saol_es.reducer.rules.forecast_2 import rule
from saol_es.reducer.rules.forecast_2.forecaster import Grounds
from saol_es.reducer.rules.forecast_3.combining import Combination
from saol_es.reducer.rules.forecast_3.forecaster import Forecaster
from saol_es.reducer.rules.forecast_3.net import Net, Wager

Memo = rule.Memo.having(grounds=part(Grounds.having(combination=part(Combination))), wager=part(Wager))
DefaultForecast = rule.DefaultForecast.having(memo_type=Memo, forecaster=part(Forecaster), net=part(Net))
