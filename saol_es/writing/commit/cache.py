"""The streams that are open for writing and their buffers, within a budget of memory."""

from collections import OrderedDict
from collections.abc import Iterable

import numpy as np

from saol_es.model.events import Events
from saol_es.writing.commit.stream import OpenStream


class EventBuffer:
    """Events that live calls have reduced, until they are committed.

    They are records under the stream's columns. The same memory is seen as bytes, a matrix and numbers.
    """

    __slots__ = (
        *("_bytes", "_cells", "_columns", "_labels", "_records", "_width"),
        *("limit", "packed_ids", "record_bytes", "room", "stream"),
    )

    def __init__(self, stream: OpenStream) -> None:
        self.stream = stream
        # One packed id for each record in use.
        self.packed_ids: list[bytes] = []
        # While it holds fewer events than this, it has room for another and needs no commit.
        self.limit = 0
        self._fit()

    def _fit(self) -> None:
        """Take the stream's columns and labels. The buffer must be empty."""
        self._columns, self._labels = self.stream.columns, self.stream.labels
        self._width = self.stream.settings.layout.width(len(self._columns))
        self.record_bytes = 8 * self._width
        self._hold(bytearray(self.record_bytes))

    def _hold(self, data: bytearray) -> None:
        records, cells = np.frombuffer(data).reshape(-1, self._width), memoryview(data).cast("d")
        self._bytes, self._records, self._cells, self.room = data, records, cells, len(records)

    @property
    def nbytes(self) -> int:
        return len(self._bytes)

    def reserve(self, count: int) -> None:
        """Make room for that many more events."""
        while len(self.packed_ids) + count > self.room:
            self._hold(self._bytes * 2)

    def empty(self, budget_bytes: int) -> None:
        """Once its events are committed. It may keep about that much memory for later calls."""
        self.packed_ids, self.limit = [], 0
        if len(self._bytes) > budget_bytes:
            self._hold(bytearray(self.record_bytes))

    def events(self) -> Events:
        packed_ids, count = b"".join(self.packed_ids), len(self.packed_ids)
        has_ids = len(packed_ids) > count
        return Events(self._records[:count], self._columns, self._labels, packed_ids if has_ids else b"")

    def follow(self, events: Events) -> None:
        """Take note of events that the stream has taken by another way."""
        if (self._columns, self._labels) != (self.stream.columns, self.stream.labels):
            self._fit()


class StreamCache:
    def __init__(self, budget_bytes: int) -> None:
        self._spare_bytes = budget_bytes
        # The least recently used comes first.
        self.streams: OrderedDict[str, OpenStream] = OrderedDict()
        # Of those that have had single live calls.
        self.buffers: dict[str, EventBuffer] = {}

    def measure(self, stream: OpenStream) -> None:
        """Take note of how much the stream has grown, and that it was used last."""
        if stream.name in self.streams:
            buffer = self.buffers.get(stream.name)
            size = stream.nbytes + (buffer.nbytes if buffer else 0)
            self._spare_bytes -= size - stream.cached_bytes
            stream.cached_bytes = size
            self.streams.move_to_end(stream.name)

    def shrink(self) -> None:
        """Forget streams until the rest fit. No buffer may hold events."""
        while self._spare_bytes < 0 and len(self.streams) > 1:
            self.forget([next(iter(self.streams))])

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self.buffers.pop(name, None)
            if stream := self.streams.pop(name, None):
                self._spare_bytes += stream.cached_bytes
