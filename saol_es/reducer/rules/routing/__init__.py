"""The default rule for a bandit: inverse gap weighting over a regression of each arm's loss.

The regression is strongly adaptive. The bandit is not, and by Theorem 3 of the paper, none can be.
"""
