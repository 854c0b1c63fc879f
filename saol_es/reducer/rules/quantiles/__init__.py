"""Quantiles around any point rule. docs/quantiles.md describes the rule and proves its guarantees."""
