"""Live calls: each goes by its stream's fast path if it can, and else the general way."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from saol_es.model.errors import InputError, SaolError, StaleWriteError
from saol_es.storage.codec import BLOCK_EVENTS
from saol_es.storage.sealed import LOG, pack_note
from saol_es.storage.store import Change
from saol_es.writing.commit.cache import EventBuffer
from saol_es.writing.commit.writer import REFUSALS, Writer
from saol_es.writing.live import general
from saol_es.writing.live.calls import Decide, Observe, PlainDecide, PlainObserve
from saol_es.writing.live.decision import Decision, with_numbered_choices
from saol_es.writing.live.fast_path import FastPath, fast_path_of
from saol_es.writing.receipt import Receipt

Call = PlainDecide | PlainObserve
Result = Decision | Receipt | SaolError
T = TypeVar("T")

# In memory nothing is durable, so a commit can wait for a reader, or for a buffer of this size.
_VOLATILE_BUFFER_BYTES = 1 << 20
_NUMBERED = (LOG, "choices are numbered")


class Dispatcher:
    """The fast path answers with a decision, or with how many events an outcome added. None declines."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._is_choice = writer, writer.problem.is_choice
        self._has_numbered_choices = self._is_choice and bool(writer.store.note(*_NUMBERED))

    def take(self, call: Call) -> Any:
        """Make one call. An outcome gives a receipt, or from the fast path only its count of events."""
        writer, guard = self._writer, self._writer.guard
        with writer.turn:
            answer: Any = None
            path: Any = writer.cache.buffers.get(call.stream)
            # Most calls find events waiting in their stream's buffer, and so have nothing to make ready.
            if (path and path.packed_ids and not guard.unfinished) or (path := self._ready_path(call.stream)):
                # This is `with guard`, written out because that would add a tenth to the call's time.
                guard.unfinished += 1
                try:
                    answer = path.decide(call) if type(call) is PlainDecide else path.observe(call)  # type: ignore[arg-type]
                    if len(path.packed_ids) >= path.limit and path.packed_ids:
                        self._commit_when_due(path)
                except REFUSALS:
                    answer = None
                guard.unfinished -= 1
            if answer is None:
                answer = (
                    general.decide(writer, [call])[0]
                    if isinstance(call, PlainDecide)
                    else general.observe(writer, [call])
                )
            return self._as_named(answer, call) if self._is_choice and type(answer) is Decision else answer

    def preview(self, calls: Sequence[PlainDecide]) -> list[Decision]:
        writer = self._writer
        with writer.turn:
            # Another writer's events show only when this one's commit loses, and a preview makes none.
            path = self._ready_path(calls[0].stream) if len(calls) == 1 and not writer.store.shared else None
            quick = path and path.preview(calls[0])
            made = [quick] if quick else calls and general.preview(writer, calls)
            return list(map(self._as_named, made, calls))

    def decide_all(self, calls: Sequence[PlainDecide]) -> list[Decision]:
        with self._writer.turn:
            made = self._take_all(calls)
            return list(
                map(self._as_named, general.decide(self._writer, calls) if made is None else made, calls)
            )

    def observe_all(self, calls: Sequence[PlainObserve]) -> Receipt:
        with self._writer.turn:
            added = self._take_all(calls)
            return general.observe(self._writer, calls) if added is None else _receipt(added, calls)

    def together(self, given: Sequence[Decide | Observe]) -> list[Result]:
        """Independent calls. Each run of them that the fast path takes shares one commit."""
        with self._writer.turn:
            calls = [_or_error(self._plain, call) for call in given]
            waiting = deque(call for call in calls if not isinstance(call, SaolError))
            results: dict[Call, Result] = {}
            while waiting:
                for answer in self._take_together(waiting) or [None]:
                    call = waiting.popleft()
                    results[call] = _or_error(self._result, call, answer)
            return [call if isinstance(call, SaolError) else results[call] for call in calls]

    def _plain(self, call: Decide | Observe) -> Call:
        if isinstance(call, Decide):
            return PlainDecide("decide", self._writer, *call)
        return PlainObserve("correct" if call.is_correction else "observe", self._writer, *call)

    def _result(self, call: Call, answer: Any) -> Any:
        """From the fast path's answer. A call that has none is made by itself."""
        answer = self.take(call) if answer is None else self._as_named(answer, call)
        return (
            _receipt([answer], [call]) if isinstance(call, PlainObserve) and type(answer) is int else answer
        )

    def _commit_when_due(self, path: FastPath) -> None:
        writer, tip = self._writer, path.stream.journal.tip
        writer.filled[path] = tip.events
        # A commit that ends with a block leaves no chunks to be read back and merged.
        most = min(
            BLOCK_EVENTS - (tip.position + 1) % BLOCK_EVENTS, _VOLATILE_BUFFER_BYTES // path.record_bytes
        )
        if writer.is_volatile and len(path.packed_ids) < most:
            path.reserve(1)
            path.limit = min(most, path.room)
        else:
            writer.flush()

    def _take_all(self, calls: Sequence[Call]) -> list[Any] | None:
        """The answers, once committed; or None, with the stream as it was, unless all the calls are taken."""
        filled: dict[EventBuffer, int] = {}
        with self._writer.in_step() as writer, writer.guard, suppress(StaleWriteError):
            answers = list(self._leading_answers(calls, filled))
            if len(answers) == len(calls) and not any(isinstance(answer, SaolError) for answer in answers):
                writer.filled = filled
                writer.flush()
                return answers
            writer.cache.forget(buffer.stream.name for buffer in filled)
        return None

    def _take_together(self, calls: Iterable[Call]) -> list[Any]:
        """The answers to the leading calls that the fast path takes, once committed, or else why they failed.

        If another writer came first, each answer is None.
        """
        answers: list[Any] = []
        try:
            with self._writer.in_step() as writer, writer.guard:
                answers += self._leading_answers(calls, writer.filled)
                writer.flush()
        except SaolError as error:
            return [None if isinstance(error, StaleWriteError) else error] * max(1, len(answers))
        return answers

    def _leading_answers(self, calls: Iterable[Call], filled: dict[EventBuffer, int]) -> Iterator[Any]:
        """Buffer calls until one is declined, and note the buffers. A bad call's answer is its error."""
        for call in calls:
            if not (path := self._path(call.stream)):
                return
            path.reserve(1)
            try:
                answer = path.decide(call) if isinstance(call, PlainDecide) else path.observe(call)
            except InputError as error:
                yield error
                continue
            if answer is None:
                return
            if path.packed_ids:
                filled[path] = path.stream.journal.tip.events
            yield answer

    def _ready_path(self, name: str) -> FastPath | None:
        self._writer.recover()
        self._writer.wait()
        return self._path(name)

    def _path(self, name: str) -> FastPath | None:
        """The stream's fast path, if it can have one. The general way reports whatever stands in the way."""
        writer = self._writer
        path = writer.cache.buffers.get(name)
        try:
            if (not path or (writer.has_rivals and not path.packed_ids)) and name in writer.cache.streams:
                writer.refresh(writer.cache.streams[name])
            return fast_path_of(writer, name)
        except SaolError:
            return None

    def _as_named(self, made: Any, call: Call) -> Any:
        """Choices that are given as numbers come back as numbers, also from a call that names none."""
        if not (self._is_choice and isinstance(call, PlainDecide) and isinstance(made, Decision)):
            return made
        if call.has_numbered_choices and not (self._has_numbered_choices or made.is_preview):
            self._writer.store.commit(Change(notes={_NUMBERED: pack_note(_NUMBERED, True)}))
            self._has_numbered_choices = True
        is_numbered = call.has_numbered_choices if call.context else self._has_numbered_choices
        return with_numbered_choices(made) if is_numbered else made


def _or_error(action: Callable[..., T], *arguments: Any) -> T | SaolError:
    try:
        return action(*arguments)
    except SaolError as error:
        return error


def _receipt(added: list[int], calls: Sequence[PlainObserve]) -> Receipt:
    """Of outcomes that went by the fast path, given how many events each added."""
    corrected = sum(added) if calls and calls[0].is_correction else 0
    return Receipt(len(added), settled=sum(added) - corrected, corrected=corrected, repeats=added.count(0))
