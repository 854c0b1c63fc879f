"""Reading and preparing a source's next batch on another thread, while this one reduces the last."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait

from saol_es.writing.matching.incoming import Batch

_PATIENCE_SECONDS = 0.05


def prefetched(batches: Iterator[Batch]) -> Iterator[Batch | None]:
    """Each batch, with a None before any that keeps the caller waiting."""
    coming = _start_next(batches)
    while True:
        if not wait([coming], _PATIENCE_SECONDS).done:
            yield None
        if (batch := coming.result()) is None:
            return
        coming = _start_next(batches)
        yield batch


def _start_next(batches: Iterator[Batch]) -> Future[Batch | None]:
    coming = Future[Batch | None]()

    def fetch() -> None:
        try:
            coming.set_result(next(batches, None))
        except BaseException as error:
            coming.set_exception(error)

    # A daemon, which no executor has, since a read from a silent pipe cannot be interrupted.
    threading.Thread(target=fetch, name="saol-read", daemon=True).start()
    return coming
