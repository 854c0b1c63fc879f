"""The parts of the write side, from rows of input to a committed change."""
