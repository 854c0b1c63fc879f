"""Reading and preparing a source's next batch on another thread, while this one reduces the last."""

import threading
from collections.abc import Iterable, Iterator
from queue import Empty, SimpleQueue

from saol_es.writing.matching.incoming import Batch

_PATIENCE_SECONDS = 0.05


def prefetched(batches: Iterable[Batch]) -> Iterator[Batch | None]:
    """Each batch, with a None before any that keeps the caller waiting."""
    ready: SimpleQueue[Batch | BaseException | None] = SimpleQueue()
    room, abandoned = threading.Semaphore(), threading.Event()

    def fetch() -> None:
        try:
            for batch in batches:
                ready.put(batch)
                if room.acquire() and abandoned.is_set():
                    break
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    # A daemon, since a read from a silent pipe cannot be interrupted.
    threading.Thread(target=fetch, name="saol-read", daemon=True).start()
    try:
        while True:
            try:
                item = ready.get(timeout=_PATIENCE_SECONDS)
            except Empty:
                yield None
                item = ready.get()
            room.release()
            if isinstance(item, BaseException):
                raise item
            if item is None:
                return
            yield item
    finally:
        abandoned.set()
        room.release()
