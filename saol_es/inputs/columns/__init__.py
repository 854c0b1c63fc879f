"""Deciding which column of a source is which."""
