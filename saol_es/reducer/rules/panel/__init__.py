"""The default forecast rule for a stream of many series, which learn together. See docs/panels.md."""

from saol_es.reducer.rules.panel.rule import panel_rule

__all__ = ["panel_rule"]
