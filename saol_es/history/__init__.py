"""The read side: events in a range, their sums, and the state at an event.

`states` and `ids` load numba, so they are imported by name, where they are needed.
"""

from saol_es.history.log import History, Log, reading
from saol_es.history.span import EVERYTHING, Span
from saol_es.history.stream import StreamHistory

__all__ = ["EVERYTHING", "History", "Log", "Span", "StreamHistory", "reading"]
