"""The default forecast rule: combine the experts, then correct the mix. See docs/default-rule.md."""

from saol_es.reducer.default_forecast.rule import default_forecast

__all__ = ["default_forecast"]
