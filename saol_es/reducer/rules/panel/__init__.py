"""The default forecast rule for a stream of many series, which learn together. See docs/panels.md."""
