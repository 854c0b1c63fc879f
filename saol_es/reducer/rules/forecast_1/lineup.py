"""The candidates of the two stages, one to a lane."""

from attrs import field, frozen

# A learner on a new interval starts with this part of the last one's evidence: with none, it is all noise.
INHERITED = 1 / 8


@frozen
class Entrant:
    name: str
    # It starts afresh at every multiple of 2 ** level, or with no level runs for ever.
    level: int | None = None


@frozen
class RidgeEntrant(Entrant):
    """Ridges that differ make errors that differ, and their mix gains from that."""

    # How many of the features it uses, counting from the first.
    features: int = field(kw_only=True)
    # The penalty, worth about this many rounds that show no effect.
    penalty: float = 4.0
    # How much it holds back where the features are unlike those that it has learned from.
    wariness: float = 1.0
    # A round counts for at most this many typical ones.
    tolerance: float = 16.0
    # It corrects nothing until it explains more than this part of what chance alone would.
    doubt: float = 0.25


COMBINERS = (
    Entrant("average"),
    Entrant("mlpol"),
    *(Entrant("mlpol", level) for level in (2, 4, 6, 8, 11)),
    Entrant("mlpol over carried forecasts"),
)
# The last is no candidate: stage 2 takes its forecast as a feature.
AVERAGE, EVERLASTING, CARRIED = 0, 1, 7

CORRECTORS = (
    RidgeEntrant("mlpol", features=0),
    RidgeEntrant("small ridge", features=3, penalty=1.0, wariness=0.25, doubt=0.0),
    RidgeEntrant("ridge", 5, features=8, penalty=1.0, wariness=0.25, doubt=0.0),
    RidgeEntrant("ridge", 6, features=10, penalty=1.0),
    RidgeEntrant("ridge", 10, features=13, tolerance=4.0, doubt=0.5),
    RidgeEntrant("ridge with a season of 7", features=13, tolerance=64.0),
    RidgeEntrant("ridge with a season of 24", features=13, tolerance=4.0),
    RidgeEntrant("ridge with a season of 168", features=13, penalty=1.0),
)
# The first stands for stage 1's everlasting MLpol, so that no correction at all is always on offer.
UNCORRECTED, DAYS_OF_WEEK, HOURS_OF_DAY, HOURS_OF_WEEK = 0, 5, 6, 7
