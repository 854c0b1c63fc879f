"""Keeping the streams in memory and the store in step, through failures, interruptions and other writers.

A stream in memory runs ahead of the store until its commit ends. If that fails, the stream is simply
dropped, and read again from the log when next needed, so there is nothing to roll back.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import tzinfo
from functools import partial
from typing import TYPE_CHECKING, Self

from attrs import define, field, frozen

from saol_es.history import History, Tip
from saol_es.model.errors import InputError, SaolError, StaleWriteError
from saol_es.model.events import T
from saol_es.model.zones import parse_zone
from saol_es.storage import MEMORY, forking
from saol_es.storage.sealed import PARKED, TIMEZONE
from saol_es.storage.store import Change
from saol_es.writing.commit.cache import StreamCache
from saol_es.writing.commit.creation import is_due_a_revision
from saol_es.writing.commit.journal import Entry
from saol_es.writing.commit.stream import OpenStream

if TYPE_CHECKING:
    from saol_es.writing.live.fast_path import FastPath

_SECONDS_OF_RETRIES = 120
_LOSSES_BEFORE_PRECEDENCE = 2
# How much of the cache the buffers of live calls may keep between commits.
_SHARE_FOR_BUFFERS = 1 / 8
# Whatever raises one of these has written nothing, and has dropped any stream that it changed.
REFUSALS = (InputError, StaleWriteError)


@define
class Transaction:
    """One commit in the making."""

    change: Change = field(factory=Change)
    entries: dict[str, Entry] = field(factory=dict)
    # Every stream that differs from the store until the commit ends.
    touched: list[str] = field(factory=list)
    ending: Future[None] | None = None


class Guard:
    """Encloses all work during which memory may differ from the store.

    Work that breaks off, at whatever line, stays counted, and the next call then reads the log again.
    """

    unfinished = 0

    def __enter__(self) -> None:
        self.unfinished += 1

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None or isinstance(error, REFUSALS):
            self.unfinished -= 1


@frozen
class _NoTurn(AbstractContextManager[None]):
    """What stands in for the lock of a writer that may no longer be used."""

    _error: Callable[[], SaolError]

    def __enter__(self) -> None:
        raise self._error()

    def __exit__(self, *_: object) -> None:
        """It is never entered."""


class Writer(forking.Connected):
    """Callers hold `turn`. They enter `guard` after `recover` or `in_step`, and call neither within it."""

    def __init__(self, log: History, cache_bytes: int, keeps_revision: bool) -> None:
        self.store, self.problem, self.guard = log.store, log.settings.problem_type, Guard()
        self.turn: AbstractContextManager[object] = threading.RLock()
        self.is_volatile, self._keeps_revision = log.name == MEMORY, keeps_revision
        self._cache_bytes, self._thread = cache_bytes, ThreadPoolExecutor(1, "saol-commit")
        # The one commit that the other thread may be making.
        self.in_flight: Transaction | None = None
        # The buffers that hold events, each with how many its stream had committed before those. Only in a
        # volatile store have their calls returned.
        self.filled: dict[FastPath, int] = {}
        # Until a commit loses to another writer's, a live call does not ask the store what is new.
        self.has_rivals = self.has_written = False
        self._start_from(log)
        forking.guard(self)

    def _start_from(self, log: History) -> None:
        self.log, self.zone, self.cache = log, parse_zone(log.zone), StreamCache(self._cache_bytes)
        self.is_due_a_revision = not self._keeps_revision and is_due_a_revision(log)

    def reload(self) -> None:
        """Start again from what the store holds, as after a change of its settings."""
        with self.guard:
            self._start_from(History(self.store))

    def current_zone(self) -> tzinfo:
        """The log's zone, even if another writer or a call that broke off has just changed it."""
        if self.store.shared or self.guard.unfinished:
            with self.in_step():
                if not self.log.is_current():
                    self.reload()
                self.zone = parse_zone(self.log.zone)
        return self.zone

    @property
    def is_open(self) -> bool:
        return not isinstance(self.turn, _NoTurn)

    def leave_to_parent(self) -> None:
        """A forked child's copy would answer from a state that the parent goes on to change."""
        if self.is_open:
            self.turn = _NoTurn(partial(forking.forked_error, self.log.name))

    def close(self) -> None:
        self.turn = _NoTurn(partial(InputError, "the ledger is closed. Open the log again."))
        self._thread.shutdown()
        self.cache = StreamCache(0)

    def streams(self, names: Sequence[str], streams_in_all: int = 0) -> Iterator[OpenStream]:
        """Open each stream in turn. One may be dropped from memory once the next is asked for.

        Where a source goes through `streams_in_all` streams and they cannot all fit in the cache, each is
        dropped at once, since it would be pushed out before its next use.
        """
        cache, tips, parked, asked = self.cache, {}, {}, set()
        for at, name in enumerate(names):
            if not (stream := cache.streams.get(name)):
                if name not in asked:
                    self.finish_commit()
                    asked = set(names[at:])
                    tips, parked = self.log.read_tips(names[at:]), self.store.notes(PARKED)
                stream = OpenStream(self.log, name, tips.get(name), self.finish_commit)
                stream.parked_note, cache.streams[name] = parked.get((PARKED, name)), stream
            yield stream
            cache.measure(stream)
            cache.shrink()
            if streams_in_all * stream.cached_bytes > self._cache_bytes:
                cache.forget([name])

    def refresh(self, stream: OpenStream) -> bool:
        """Take in what other writers have added to the stream, and say whether there was any."""
        if not self.store.shared:
            return False
        try:
            if has_grown := stream.catch_up():
                self.cache.buffers.pop(stream.name, None)
        except BaseException:
            self.cache.forget([stream.name])
            raise
        return has_grown

    def current(self, name: str) -> OpenStream:
        """The stream, with all that any writer has committed."""

        def attempt() -> OpenStream:
            [stream] = self.streams([name])
            self.refresh(stream)
            return stream

        with self.in_step():
            if self.store.shared and not self.log.is_current():
                self.reload()
            return self.retrying(attempt, [name])

    def history(self) -> History:
        """The log as it is now. Its `state` need not replay the large streams that are in memory."""
        with self.in_step():
            history = History(self.store)
        history.digest_at_hand = self._digest_at
        return history

    def _digest_at(self, name: str, tip: Tip) -> bytes:
        with self.in_step():
            stream = self.cache.streams.get(name)
            return stream.state.digest() if stream and stream.stands_at(tip) else b""

    def flush(self) -> None:
        """Commit the events that wait in buffers."""
        if not self.filled:
            return
        with self.guard:
            transaction = Transaction()
            for buffer in self.filled:
                stream = buffer.stream
                transaction.touched.append(stream.name)
                transaction.entries[stream.name] = stream.entry_for(buffer.events())
                if self.store.shared:
                    transaction.change.expected_notes[PARKED, stream.name] = stream.parked_note
            self.commit(transaction)
            for buffer in self.filled:
                buffer.empty(int(self._cache_bytes * _SHARE_FOR_BUFFERS / max(1, len(self.cache.buffers))))
                self.cache.measure(buffer.stream)
            self.filled = {}
            self.cache.shrink()

    def commit(self, transaction: Transaction) -> None:
        with self.guard:
            try:
                self._write(transaction)
            except REFUSALS:
                self.cache.forget(transaction.touched)
                self.filled, self.has_rivals = {}, self.store.shared
                raise

    def start_commit(self, transaction: Transaction) -> None:
        """Hash and write on another thread, while the caller, who has waited, reduces the next batch."""
        transaction.ending = self._thread.submit(self._write, transaction)
        self.in_flight = transaction

    def _write(self, transaction: Transaction) -> None:
        change, now = transaction.change, time.time_ns() // 1000
        for entry in transaction.entries.values():
            entry.journal.record(change, entry, now)
        if change.puts or change.notes or change.removals:
            self.store.commit(change)
            self.has_written = True
        if TIMEZONE in change.notes:
            self.zone = parse_zone(self.log.zone)
        # Its starter keeps the transaction while it stages the next, and need not keep the events.
        transaction.entries, change.puts = {}, []

    def wait(self) -> BaseException | None:
        """Let the commit in flight end, and return its failure, which is for its starter to raise."""
        if not (self.in_flight and self.in_flight.ending):
            return None
        if failure := self.in_flight.ending.exception():
            self.cache.forget(self.in_flight.touched)
        self.in_flight = None
        return failure

    def finish_commit(self) -> None:
        if failure := self.wait():
            raise failure

    def recover(self) -> None:
        """After work that broke off, trust nothing in memory but the events of calls that have returned."""
        if not self.guard.unfinished:
            return
        # This waits for any commit that was started, even one that an interruption left unnoted.
        self._thread.submit(bool).result()
        self.in_flight = None
        self.reload()
        for buffer, events_before in self.filled.items() if self.is_volatile else ():
            [stream] = self.streams([buffer.stream.name])
            if buffer.packed_ids and stream.journal.tip.events == events_before:
                stream.introduce(buffer.stream.texts)
                self.commit(Transaction(entries={stream.name: stream.extend(buffer.events())[1]}))
        self.filled, self.guard.unfinished = {}, 0

    @contextmanager
    def in_step(self) -> Iterator[Self]:
        """Take the turn, with the store holding all that memory does."""
        with self.turn:
            self.recover()
            self.wait()
            self.flush()
            yield self

    def retrying(self, attempt: Callable[[], T], names: Iterable[str]) -> T:
        """Try again for as long as another writer gets to those streams, or to the settings, first."""
        deadline, losses = time.monotonic() + _SECONDS_OF_RETRIES, 0
        with ExitStack() as held:
            while True:
                try:
                    with self.guard:
                        return attempt()
                except StaleWriteError:
                    self.has_rivals, losses = True, losses + 1
                    if not self.store.shared or time.monotonic() > deadline:
                        raise
                if not self.log.is_current():
                    self.reload()
                if losses == _LOSSES_BEFORE_PRECEDENCE:
                    # Catching up takes longer than a rival's next commit, so it could lose for ever.
                    held.enter_context(self.store.precedence(names))
