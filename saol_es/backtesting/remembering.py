"""A backtest goes through its log many times, so it unpacks and checks each block only once."""

from collections.abc import Callable
from functools import cache, cached_property

from saol_es.history import History, StreamHistory, Tip
from saol_es.history.blocks import Blocks
from saol_es.storage.block import Block
from saol_es.storage.store import Store


class _RememberedBlocks(Blocks):
    """Threads share these, so they leave alone the recent blocks, which `Blocks` reorders as it reads."""

    @cached_property
    def _remembered(self) -> Callable[[int], Block]:
        return cache(self._read)

    def __getitem__(self, number: int) -> Block:
        return self._remembered(number)


class RememberedHistory(History):
    """For a log that no longer grows, and that fits in memory."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.settings = self.as_issued().settings
        self._streams = {
            name: StreamHistory(_RememberedBlocks(self, name, tip)) for name, tip in self.tips().items()
        }

    def stream_at(self, name: str, tip: Tip | None = None) -> StreamHistory:
        return self._streams.get(name) or super().stream_at(name, tip)
