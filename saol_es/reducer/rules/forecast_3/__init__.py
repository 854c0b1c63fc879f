"""The default forecast rule, revision 3."""

from saol_es.reducer.rules.forecast_2 import default_forecast

__all__ = ["default_forecast"]
