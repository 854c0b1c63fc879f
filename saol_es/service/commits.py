"""The one thread that writes. What arrives during a commit shares the next, and waits until it is durable."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby, islice
from typing import Any

from msgspec import Struct, field

from saol_es.ledger import Ledger
from saol_es.model.errors import StoreError
from saol_es.service.replies import RefusedError
from saol_es.storage.sealed import LOG, pack_note
from saol_es.storage.store import Change
from saol_es.writing.live.calls import Decide, Observe

MOST_WAITING_CALLS = 20_000
MOST_WAITING_BYTES = 64 << 20
SECONDS_TO_BE_HEALTHY = 5
# The event loop waits this long for a commit before it turns to other requests. Most commits take less, and
# two threads that pass the GIL back and forth are slower than one.
_SECONDS_TO_STAND_BY = 0.005
_MOST_TURNS_TO_GATHER = 8
# A long list of calls takes its turns with other requests, so that it cannot hold them up.
_MOST_CALLS_A_TURN = 64
_PROBE = (LOG, "probe")


class _Job(Struct):
    # Live calls, which can share a commit, or else something to run by itself.
    work: Sequence[Decide | Observe] | Callable[[], Any]
    calls: int
    size: int
    done: "asyncio.Future[Any]"
    # Those of its calls so far.
    results: list[Any] = field(default_factory=list)

    def next_turn(self) -> Sequence[Decide | Observe] | Callable[[], Any]:
        return self.work if callable(self.work) else self.work[len(self.results) :][:_MOST_CALLS_A_TURN]


class Committer:
    def __init__(self, ledger: Ledger, on_commit: Callable[[float], None]) -> None:
        self._ledger, self._on_commit = ledger, on_commit
        self.location = ledger.history().store.location
        self._thread = ThreadPoolExecutor(1, "saol-service")
        self._waiting: list[_Job] = []
        self.waiting_calls = self._waiting_bytes = 0
        self._is_busy = self._has_failed = False
        self._probe: asyncio.Future[Any] | None = None

    def submit(
        self, work: Sequence[Decide | Observe] | Callable[[], Any], size: int
    ) -> "asyncio.Future[Any]":
        """The result of each call, or of the function. `size` is that of the request's body."""
        calls = 1 if callable(work) else len(work)
        if self.waiting_calls + calls > MOST_WAITING_CALLS or self._waiting_bytes + size > MOST_WAITING_BYTES:
            raise RefusedError(429, "busy", "too many writes are waiting. Nothing was written: try again.")
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        self._waiting.append(_Job(work, calls, size, done))
        self.waiting_calls += calls
        self._waiting_bytes += size
        if not self._is_busy:
            self._is_busy = True
            loop.call_soon(self._gather)
        return done

    def _gather(self, counts: tuple[int, ...] = ()) -> None:
        """Start a commit once the requests that have already arrived are in. None is waited for.

        It takes the event loop one turn to read a request, and another to bring it here.
        """
        counts = (len(self._waiting), *counts)
        if len(counts) < _MOST_TURNS_TO_GATHER and counts[2:3] != counts[:1]:
            asyncio.get_running_loop().call_soon(self._gather, counts)
        else:
            self._start()

    def _start(self) -> None:
        jobs, self._waiting = self._waiting, []
        commit = self._thread.submit(self._run, jobs)
        try:
            results = commit.result(_SECONDS_TO_STAND_BY)
        except TimeoutError:
            asyncio.wrap_future(commit).add_done_callback(lambda done: self._finish(jobs, done.result()))
        else:
            self._finish(jobs, results)

    def _run(self, jobs: list[_Job]) -> list[Any]:
        started, results = time.perf_counter(), list[Any]()
        for is_alone, group in groupby(jobs, lambda job: callable(job.work)):
            works: list[Any] = [job.next_turn() for job in group]
            results += map(self._attempt, works) if is_alone else self._share_commit(works)
        if any(job.size for job in jobs):  # A probe is no commit.
            self._on_commit(time.perf_counter() - started)
        return results

    def _share_commit(self, works: list[Sequence[Decide | Observe]]) -> list[Any]:
        results = self._attempt(partial(self._ledger.call_together, [call for one in works for call in one]))
        if isinstance(results, Exception):
            return [results] * len(works)
        self._has_failed |= any(isinstance(result, StoreError) for result in results)
        remaining = iter(results)
        return [list(islice(remaining, len(calls))) for calls in works]

    def _attempt(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except Exception as error:
            self._has_failed |= isinstance(error, StoreError)
            return error

    def _finish(self, jobs: list[_Job], results: list[Any]) -> None:
        for job, result in zip(jobs, results, strict=True):
            if not (callable(job.work) or isinstance(result, Exception)):
                job.results += result
                if len(result := job.results) < job.calls:
                    self._waiting.append(job)
                    continue
            self.waiting_calls -= job.calls
            self._waiting_bytes -= job.size
            if not job.done.cancelled():
                (job.done.set_exception if isinstance(result, Exception) else job.done.set_result)(result)
        self._is_busy = bool(self._waiting)
        if self._is_busy:
            asyncio.get_running_loop().call_soon(self._gather)

    async def require_health(self) -> None:
        """The probe waits its turn among the writes, so it also finds a commit that is stuck."""
        if self._probe is None or self._probe.done():
            self._probe = self.submit(self._try_store, 0)
            self._probe.add_done_callback(lambda probe: probe.exception())  # It may outlast its askers.
        done, _ = await asyncio.wait([self._probe], timeout=SECONDS_TO_BE_HEALTHY)
        if not done:
            raise StoreError(f"the store has not answered for {SECONDS_TO_BE_HEALTHY} s.")
        done.pop().result()

    def _try_store(self) -> None:
        store = self._ledger.history().store
        store.commit(Change())
        if self._has_failed:  # A full disk can still be read, so only a write shows that it is well again.
            store.commit(Change(notes={_PROBE: pack_note(_PROBE, bytes(1 << 16))}))
            store.commit(Change(notes={_PROBE: None}))
            self._has_failed = False

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)
