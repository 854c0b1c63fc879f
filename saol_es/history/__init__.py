"""The read side. `reading` opens a log, and there are three ways to read one of its streams:

- blocks: `stream.blocks` gives them one at a time, each checked against its hash;
- rounds: `StreamHistory` finds events, rounds and sums by number or by time;
- a replay: `cursor.Cursor` gives the states, and the weights behind the decisions.

`cursor` and `ids` load numba, so they are imported by name, where they are needed.
"""

from saol_es.history.catalog import record_change, record_creation
from saol_es.history.eras import Era
from saol_es.history.log import History, Log, reading
from saol_es.history.span import EVERYTHING, Span
from saol_es.history.stream import StreamHistory
from saol_es.storage.block import Tip
from saol_es.storage.codec import stream_prefix

__all__ = [
    "EVERYTHING",
    "Era",
    "History",
    "Log",
    "Span",
    "StreamHistory",
    "Tip",
    "reading",
    "record_change",
    "record_creation",
    "stream_prefix",
]
