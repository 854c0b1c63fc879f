"""Texts that records hold as numbers: the names of series, and a router's categories."""

import hashlib
import math
from collections.abc import Iterable

Names = tuple[str, ...]
# As an option takes them: one, several or none.
GivenNames = str | Iterable[str] | None

# The columns of a bandit's log that begin with this are features, and the others are arms.
FEATURE_MARK = "\x1f"
# Every feature from this up is a category, since no number may be as large.
LEAST_CATEGORY = math.ldexp(1.0, 210)
KEY_BITS = 52


def series_key(name: str) -> float:
    """A whole number from the name's hash, so that it does not depend on which series came before.

    >>> series_key(""), series_key("north") == series_key("north") != series_key("south")
    (0.0, True)
    """
    digest = hashlib.sha256(name.encode()).digest()
    return float(int.from_bytes(digest[:8], "little") >> 64 - KEY_BITS) if name else 0.0


def category_code(feature: str, text: str) -> float:
    """LEAST_CATEGORY times a number in [1, 2), whose fraction is the key of the feature and the text."""
    return LEAST_CATEGORY * (1 + math.ldexp(series_key(f"{feature}\0{text}"), -KEY_BITS))


def feature_column(name: str) -> str:
    return FEATURE_MARK + name


def is_feature(column: str) -> bool:
    return column.startswith(FEATURE_MARK)
