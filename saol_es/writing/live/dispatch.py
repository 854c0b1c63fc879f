"""Live calls: each goes by its stream's fast path if it can, and else the general way."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from saol_es.model.errors import InputError, SaolError, StaleWriteError
from saol_es.model.events import T
from saol_es.storage.block import BLOCK_EVENTS
from saol_es.storage.sealed import LOG, pack_note
from saol_es.storage.store import Change
from saol_es.writing.commit.writer import REFUSALS, Writer
from saol_es.writing.live import general
from saol_es.writing.live.calls import Decide, Observe, PlainDecide, PlainObserve
from saol_es.writing.live.decision import Decision, with_numbered_choices
from saol_es.writing.live.fast_path import FastPath
from saol_es.writing.receipt import Receipt

Call = PlainDecide | PlainObserve
Result = Decision | Receipt | SaolError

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
            path = writer.cache.buffers.get(call.stream)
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
                return self._take_alone(call)
            return self._as_named(answer, call) if self._is_choice and type(answer) is Decision else answer

    def _take_alone(self, call: Call) -> Decision | Receipt:
        """The fast path gets a second try, with nothing in its buffer and an outcome's rounds at hand."""
        if isinstance(call, PlainDecide):
            return self.decide_all([call])[0]
        with self._writer.in_step(), suppress(SaolError):
            if path := self._path(call.stream):
                path.recall(call)
        return self.observe_all([call])

    def preview(self, calls: Sequence[PlainDecide]) -> list[Decision]:
        with self._writer.turn:
            return list(map(self._as_named, calls and general.preview(self._writer, calls), calls))

    def decide_all(self, calls: Sequence[PlainDecide]) -> list[Decision]:
        with self._writer.turn:
            made = self._in_one_commit(calls, len(calls)) or (calls and general.decide(self._writer, calls))
            return list(map(self._as_named, made, calls))

    def observe_all(self, calls: Sequence[PlainObserve]) -> Receipt:
        with self._writer.turn:
            added = self._in_one_commit(calls, len(calls))
            return general.observe(self._writer, calls) if calls and not added else _receipt(added, calls)

    def together(self, given: Sequence[Decide | Observe]) -> list[Result]:
        """Independent calls. Each run of them that the fast path takes shares one commit."""
        with self._writer.turn:
            calls = [_or_error(self._plain, call) for call in given]
            waiting = [call for call in calls if not isinstance(call, SaolError)]
            results: dict[Call, Result] = {}
            while waiting:
                try:
                    answers = self._in_one_commit(waiting, 1) or [_or_error(self._take_alone, waiting[0])]
                except SaolError as error:
                    answers = [error] * len(waiting)
                for call, answer in zip(waiting, answers, strict=False):
                    is_count = type(answer) is int
                    results[call] = (
                        _receipt([answer], [call]) if is_count else _or_error(self._as_named, answer, call)
                    )
                del waiting[: len(answers)]
            return [call if isinstance(call, SaolError) else results[call] for call in calls]

    def _plain(self, call: Decide | Observe) -> Call:
        if isinstance(call, Decide):
            return PlainDecide("decide", self._writer, *call)
        return PlainObserve("correct" if call.is_correction else "observe", self._writer, *call)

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

    def _in_one_commit(self, calls: Sequence[Call], fewest: int) -> list[Any]:
        """The answers to the leading calls that the fast path takes, once they are committed.

        If those are too few, or another writer came first, there are none, and the streams are as they were.
        """
        answers, filled = list[Any](), dict[FastPath, int]()
        with self._writer.in_step() as writer, writer.guard, suppress(StaleWriteError):
            # A bad call ends the run as one that is declined does, and the general way says what is wrong.
            with suppress(InputError):
                for call in calls:
                    if not (path := self._path(call.stream)):
                        break
                    path.reserve(1)
                    answer = path.decide(call) if isinstance(call, PlainDecide) else path.observe(call)
                    if answer is None:
                        break
                    answers.append(answer)
                    if path.packed_ids:
                        filled[path] = path.stream.journal.tip.events
            if len(answers) >= fewest:
                writer.filled = filled
                writer.flush()
                return answers
            writer.cache.forget(buffer.stream.name for buffer in filled)
        return []

    def _ready_path(self, name: str) -> FastPath | None:
        self._writer.recover()
        self._writer.wait()
        return self._path(name)

    def _path(self, name: str) -> FastPath | None:
        """Only an open stream has one, and none has while the log's next new event is to change its rule."""
        writer = self._writer
        path, stream = writer.cache.buffers.get(name), writer.cache.streams.get(name)
        if (path and path.packed_ids) or not stream:
            return path
        try:
            has_grown = (not path or writer.has_rivals) and writer.refresh(stream)
            if (
                (has_grown or not path or path.zone != writer.zone)
                and stream.columns
                and not writer.is_due_a_revision
            ):
                path = writer.cache.buffers[name] = FastPath(stream, writer.zone, not writer.is_volatile)
        except SaolError:
            return None  # The general way reports whatever stands in the way.
        return path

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


def _receipt(added: list[int], calls: Sequence[Any]) -> Receipt:
    """Of outcomes that went by the fast path, given how many events each added."""
    corrected = sum(added) if calls and calls[0].is_correction else 0
    return Receipt(len(added), settled=sum(added) - corrected, corrected=corrected, repeats=added.count(0))
