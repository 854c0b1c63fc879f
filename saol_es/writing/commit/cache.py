"""The streams that are open for writing and their buffers, within a budget of memory."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from saol_es.writing.commit.stream import OpenStream

if TYPE_CHECKING:
    from saol_es.writing.live.fast_path import FastPath


class StreamCache:
    def __init__(self, budget_bytes: int) -> None:
        self._spare_bytes = budget_bytes
        # The least recently used comes first.
        self.streams: OrderedDict[str, OpenStream] = OrderedDict()
        # Of those that have had single live calls.
        self.buffers: dict[str, FastPath] = {}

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
