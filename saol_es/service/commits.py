"""The one thread that writes. What arrives during a commit shares the next, and waits until it is durable."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import partial
from typing import Any

from saol_es.ledger import Ledger
from saol_es.model.errors import SaolError, StoreError
from saol_es.model.events import T
from saol_es.service.metrics import Metrics
from saol_es.service.replies import Limit, Reply
from saol_es.storage.sealed import LOG, pack_note
from saol_es.storage.store import Change
from saol_es.writing.live.calls import Decide, Observe

MOST_WAITING_CALLS = 20_000
MOST_WAITING_BYTES = 64 << 20
SECONDS_TO_BE_HEALTHY = 5
# The event loop waits this long for a commit before it turns to other requests. Most commits take less, and
# two threads that pass the GIL back and forth are slower than one.
_SECONDS_TO_STAND_BY = 0.005
_MOST_LOOKS_FOR_CALLS = 4
# A long list of calls takes turns with other requests, so that it cannot hold them up.
_MOST_CALLS_A_TURN = 64
_PROBE = (LOG, "probe")


class Committer:
    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self._ledger, self._timings = ledger, metrics.commits
        self._thread, self._turn = futures.ThreadPoolExecutor(1, "saol-service"), asyncio.Lock()
        self._waiting_calls = Limit(MOST_WAITING_CALLS, "calls are waiting")
        self._waiting_bytes = Limit(MOST_WAITING_BYTES, "large writes are waiting")
        metrics.waiting_calls.set_function(lambda: self._waiting_calls.used)
        # The calls that will share the next commit.
        self._gathered: list[Decide | Observe] = []
        self._has_failed = False
        self._probe: asyncio.Future[bool] | None = None

    async def call(self, calls: Sequence[Decide | Observe], size: int) -> list[Any]:
        """The result or the error of each call. `size` is that of the request's body."""
        results = []
        with self._waiting_calls.holding(len(calls)), self._waiting_bytes.holding(size):
            for start in range(0, len(calls), _MOST_CALLS_A_TURN):
                if not self._gathered:
                    self._next_commit = asyncio.create_task(self._commit_gathered())
                first = len(self._gathered)
                self._gathered += calls[start : start + _MOST_CALLS_A_TURN]
                own = slice(first, len(self._gathered))
                results += (await self._next_commit)[own]
        return results

    async def run_alone(self, write: Callable[[], Reply], size: int) -> Reply:
        with self._waiting_calls.holding(1), self._waiting_bytes.holding(size):
            return await asyncio.wrap_future(self._thread.submit(self._run, write))

    async def _commit_gathered(self) -> list[Any]:
        """Commit once the requests that have already arrived are in. None is waited for."""
        async with self._turn:
            for _ in range(_MOST_LOOKS_FOR_CALLS):
                count = len(self._gathered)
                # It takes the event loop one turn to read a request, and another to bring it here.
                await asyncio.sleep(0)
                await asyncio.sleep(0)
                if len(self._gathered) == count:
                    break
            calls, self._gathered = self._gathered, []
            commit = self._thread.submit(self._run, partial(self._ledger.call_together, calls))
            if not futures.wait([commit], _SECONDS_TO_STAND_BY).done:
                await asyncio.wrap_future(commit)
        results = commit.result()
        self._has_failed |= any(isinstance(result, StoreError) for result in results)
        return results

    def _run(self, write: Callable[[], T]) -> T:
        try:
            with self._timings.time():
                return write()
        except StoreError:
            self._has_failed = True
            raise

    async def is_healthy(self) -> bool:
        """The probe waits its turn among the writes, so it also finds a commit that is stuck."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.wrap_future(self._thread.submit(self._store_works))
        done, _ = await asyncio.wait([self._probe], timeout=SECONDS_TO_BE_HEALTHY)
        return any(probe.result() for probe in done)

    def _store_works(self) -> bool:
        try:
            store = self._ledger.history().store
            store.commit(Change())
            # A full disk can still be read, so only a write shows that it is well again.
            if self._has_failed:
                store.commit(Change(notes={_PROBE: pack_note(_PROBE, bytes(1 << 16))}))
                store.commit(Change(notes={_PROBE: None}))
                self._has_failed = False
        except (SaolError, OSError):
            return False
        return True

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
