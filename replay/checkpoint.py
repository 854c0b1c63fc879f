"""A checkpoint: a small file that pins a log's past, so that its holder can tell if that is ever altered."""

import hashlib
import json
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve, field, frozen

from saol_es.display import Displayed, View
from saol_es.history import Era, History, Log, StreamHistory, reading
from saol_es.history.blocks import commit_times
from saol_es.history.catalog import Catalog
from saol_es.model.errors import DamagedLogError, InputError, SaolError
from saol_es.model.events import DECIDED, KIND
from saol_es.model.options import Option
from saol_es.model.settings import Settings
from saol_es.model.times import to_datetime, to_microseconds, to_text
from saol_es.replay.outputs import opened
from saol_es.storage import Location
from saol_es.storage.block import Hasher, unpack_commits
from saol_es.storage.codec import Envelope, damaged, open_envelope, stream_prefix
from saol_es.storage.sealed import ARCHIVE

_KEY, _VERSION = "saol_checkpoint", 1
_OPENING = re.compile(rb'(\xef\xbb\xbf)?[{\s]*"%s"' % _KEY.encode())


class Mark(NamedTuple):
    """How far one stream had come."""

    events: int
    rounds: int
    head: bytes
    # The hash of the times at which its events were committed. Empty if it was erased, as those are gone.
    times: bytes


@frozen(kw_only=True)
class Checkpoint(Displayed):
    """A log's past, pinned by its hashes. It holds no data but the names of the streams.

    Attributes:
        genesis: The hash of the log's first settings.
        made: When it was made, in microseconds since 1970, by its maker's clock. Never before a commit in it.
        head: The log's head then.
        streams: Each stream's length, head and hash of commit times.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.decide({"gam": 61.2})
    ...     saol_es.checkpoint(ledger).head == saol_es.status(ledger).head
    True
    """

    genesis: str
    made: int
    head: str
    # The hash and the commit time of each change of settings.
    changes: tuple[tuple[str, int], ...] = ()
    streams: dict[str, Mark] = field(repr=False)

    def view(self) -> View:
        marks = self.streams.values()
        sizes = {"rounds": sum(mark.rounds for mark in marks), "events": sum(mark.events for mark in marks)}
        facts = {"made": to_datetime(self.made), **sizes, "streams": len(marks), "head": self.head}
        return View("Checkpoint", facts)

    def as_json(self) -> Any:
        return json.loads(self.text())

    def text(self) -> str:
        """The file's contents: JSON, with a line for each stream."""
        facts = {_KEY: _VERSION, "genesis": self.genesis, "made": to_text(self.made), "head": self.head}
        facts["changes"] = [{"hash": link, "committed": to_text(moment)} for link, moment in self.changes]
        lines = "".join(f"  {json.dumps(name)}: {json.dumps(value)},\n" for name, value in facts.items())
        streams = ",\n".join(
            f'    {json.dumps(name)}: {{"events": {events}, "rounds": {rounds}, '
            f'"head": "{head.hex()}", "times": "{times.hex()}"}}'
            for name, (events, rounds, head, times) in self.streams.items()
        )
        return f'{{\n{lines}  "streams": {{\n{streams}\n  }}\n}}\n'


def checkpoint(log: Log, out: Location | None = None) -> Checkpoint:
    """Pin the log as it is now, for `verify(since=)` and `audit(as_of=, witnessed=)`. The log is only read.

    Args:
        log: A path, a URL or an open ledger.
        out: The file to write, or "-". With none, the checkpoint is only returned.

    >>> with saol_es.open("demand.saol") as ledger:
    ...     ledger.observe(ledger.decide({"gam": 61.2, "gbm": 63.0}), 62.4)
    >>> saol_es.checkpoint("demand.saol", "monday.checkpoint").streams[""].rounds
    1
    """
    with reading(log) as history:
        tips = history.tips()
        if not tips:
            raise InputError(
                f"{history.name} has no events yet, and until then it can take other settings without a "
                "trace, so there is nothing to pin. Make the checkpoint after its first decision."
            )
        # All that the checkpoint holds was there by then, even if a writer's clock is ahead of this one.
        made = max(time.time_ns() // 1000, history.era.committed, *(tip.committed for tip in tips.values()))
        marks, last_chunks = {}, history.store.tips()
        for name, tip in tips.items():
            # Where there are many streams most are one chunk, and need no query of their own.
            last = open_envelope(name, *last_chunks[name])
            chunks = [last] if last.size == last.tip.events else history.stream_at(name).blocks.envelopes()
            times = b"" if name in history.erased else next(_times_digests(name, chunks, [tip.events]))
            marks[name] = Mark(tip.events, tip.rounds, tip.head, times)
        pinned = Checkpoint(
            genesis=history.origin.hex(),
            made=made,
            head=history.head(),
            changes=_changes(history),
            streams=marks,
        )
        if out is not None:
            with opened(out, [history.store.location]) as file:
                file.write(pinned.text().encode())
    return pinned


def _changes(history: History) -> tuple[tuple[str, int], ...]:
    return tuple((era.hash.hex(), era.committed) for era in history.eras[1:])


def _times_digests(stream: str, chunks: Iterable[Envelope], lengths: Iterable[int]) -> Iterator[bytes]:
    """For rising lengths, hash the commits until then, which are the same bytes however chunks are merged."""
    digest, waiting = hashlib.sha256(), deque(lengths)
    for end, _, packed, _ in chunks:
        commits, taken = unpack_commits(packed), 0
        if commits[-1:, 1].tolist() != [end.committed]:
            raise damaged(stream, end.block, "its commit times disagree")
        while waiting and waiting[0] <= end.events:
            count = commits[:, 0].searchsorted(commits[-1, 0] - (end.events - waiting.popleft()), "right")
            digest.update(commits[taken:count].data)
            taken = count
            yield digest.digest()
        digest.update(commits[taken:].data)
    raise DamagedLogError(f"{stream_prefix(stream)}the end is missing. Restore the log from a backup.")


def read_checkpoint(source: Location | Checkpoint) -> Checkpoint:
    if isinstance(source, Checkpoint):
        return source
    if not Path(source).exists() or Path(source).is_dir() or not (found := _checkpoint_in(Path(source))):
        raise InputError(f"{source} is missing, or is not a checkpoint. `saol checkpoint` makes one.")
    return found


def read_checkpoints(source: Location | Checkpoint) -> list[Checkpoint]:
    """That one, or those in a folder and its subfolders, oldest first. Other files there are passed over."""
    if isinstance(source, Checkpoint) or not Path(source).is_dir():
        return [read_checkpoint(source)]
    paths = sorted(filter(_may_be_checkpoint, Path(source).rglob("*")))
    if found := sorted(filter(None, map(_checkpoint_in, paths)), key=lambda one: one.made):
        return found
    raise InputError(f"{source} holds no checkpoint. `saol checkpoint` makes one.")


def _may_be_checkpoint(path: Path) -> bool:
    """An open log is never looked into, since closing a second handle would drop SQLite's locks."""
    is_in_use = path.name.endswith((".saol", "-shm", "-wal", ".partial")) or Path(f"{path}-wal").exists()
    return path.is_file() and not is_in_use


def _checkpoint_in(path: Path) -> Checkpoint | None:
    with path.open("rb") as file:
        start = file.read(64)
        try:
            return _parsed((start + file.read()).decode("utf-8-sig")) if _OPENING.match(start) else None
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise InputError(
                f"{path} was edited or cut off, or is from a later release. Use a whole copy, or upgrade."
            ) from None


def _parsed(text: str) -> Checkpoint:
    fields = json.loads(text)
    marks = {
        name: Mark(mark["events"], mark["rounds"], bytes.fromhex(mark["head"]), bytes.fromhex(mark["times"]))
        for name, mark in fields["streams"].items()
    }
    changes = tuple((one["hash"], int(to_microseconds(one["committed"]))) for one in fields["changes"])
    era = Era(len(changes), Settings(), bytes.fromhex(changes[-1][0] if changes else fields["genesis"]))
    pinned = Checkpoint(
        genesis=fields["genesis"],
        made=int(to_microseconds(fields["made"])),
        head=era.combined({name: mark.head for name, mark in marks.items()}),
        changes=changes,
        streams=marks,
    )
    has_counts = all(type(count) is int and count > 0 for mark in marks.values() for count in mark[:2])
    # A repeated, escaped or extra key could show a person one time, and this reader another.
    if not has_counts or "".join(text.split()) != "".join(pinned.text().split()):
        raise ValueError("it is not as a checkpoint of those streams is written")
    return pinned


def without_pruned(history: History, pinned: Checkpoint) -> Checkpoint:
    """The checkpoint, without the streams whose end in it has been pruned since."""
    kept = {
        name: mark
        for name, mark in pinned.streams.items()
        if mark.events >= history.cut_of(name).events or name in history.erased
    }
    return evolve(pinned, streams=kept)


def require_extends(
    history: History, pins: Sequence[Checkpoint], only: str | None = None, archive: History | None = None
) -> None:
    """Raise DamagedLogError unless that stream, or each, begins as all the checkpoints say.

    This looks at the chain where a checkpoint ends. That the chain holds before there is for `verify`.
    Where that end was pruned, it looks in the `archive`, which must be known to lead up to the log.
    """
    ours = (history.origin.hex(), *_changes(history))
    for pinned in pins:
        theirs = (pinned.genesis, *pinned.changes)
        if ours[: len(theirs)] != theirs:
            cause = "it is another log, or its changes of settings or their times were altered"
            raise _departure(history, pinned, cause, is_short=ours == theirs[: len(ours)])
        if any(committed > pinned.made for _, committed in pinned.changes):
            raise _departure(history, pinned, "its settings were changed later, so that time is false")
    for name in sorted({name for pinned in pins for name in pinned.streams if only in (None, name)}):
        stream, its_pins = history.stream_at(name), [pinned for pinned in pins if name in pinned.streams]
        lengths = sorted({pinned.streams[name].events for pinned in its_pins})
        found = dict(marks_at(stream, lengths))
        if archive and name not in history.erased:
            found |= marks_at(archive.stream_at(name), [size for size in lengths if size not in found])
        for pinned in its_pins:
            _require_mark(stream, pinned, found.get(pinned.streams[name].events))


def marks_at(stream: StreamHistory, lengths: list[int]) -> Iterator[tuple[int, tuple[Mark, float]]]:
    """For each of the rising lengths that is not pruned: the stream's mark then, and its last commit time."""
    blocks, cut = stream.blocks, stream.pruned
    lengths = [size for size in lengths if cut.events <= size <= stream.size]
    times = _times_digests(stream.name, blocks.envelopes(), lengths)
    if cut.events in lengths:
        digest = b"" if stream.name in blocks.log.erased else next(times)
        yield cut.events, (Mark(cut.events, cut.rounds, cut.head, digest), cut.committed)
    for number, [*sizes] in groupby(
        (size for size in lengths if size > cut.events), blocks.number_with_event
    ):
        block = blocks[number]
        counts = [size - block.header.events_before for size in sizes]
        heads = map(Hasher(block.header).add, block.events.split([0, *counts]))
        rounds = block.header.rounds_before + np.cumsum(block.events.records[:, KIND] <= DECIDED)
        committed = commit_times(block)
        for size, count in zip(sizes, counts, strict=True):
            head = block.tip.head if size == block.tip.events else next(heads)
            yield size, (Mark(size, int(rounds[count - 1]), head, next(times)), committed[count - 1])


def _require_mark(stream: StreamHistory, pinned: Checkpoint, found: tuple[Mark, float] | None) -> None:
    log, mark, prefix = stream.blocks.log, pinned.streams[stream.name], stream_prefix(stream.name)
    if stream.size < mark.events:
        place = f"{prefix}events {stream.size + 1} to {mark.events}"
        raise _departure(log, pinned, "they are gone", place, is_short=True)
    if found:
        (ours, committed), place = found, f"{prefix}events 1 to {mark.events} (rounds 1 to {mark.rounds})"
        if (ours.head, ours.rounds) != (mark.head, mark.rounds):
            raise _departure(log, pinned, "they are not as they were", place)
        if ours.times and mark.times and ours.times != mark.times:
            raise _departure(log, pinned, "they have other commit times than they had", place)
        if committed > pinned.made:
            cause = f"the last was committed at {to_text(committed)}, so that time is false"
            raise _departure(log, pinned, cause, place)
    elif stream.name not in log.erased:
        # Without their events, the hashes of pruned blocks cannot be checked, so they prove nothing.
        raise InputError(
            f"{prefix}the checkpoint of {to_text(pinned.made)} ends at round {mark.rounds:,}, and rounds "
            f"1 to {stream.pruned.rounds:,} were pruned, so nothing here shows that the log extends it. "
            "Verify it with ",
            Option("archive"),
            ", or use a later checkpoint.",
            code="pruned",
        )


def _departure(
    log: Catalog, pinned: Checkpoint, cause: str, place: str | None = None, is_short: bool = False
) -> SaolError:
    """An archive rightly ends early, so it is not called damaged. Nor is it passed: anyone can mark one."""
    if is_short and log.store.note(*ARCHIVE):
        return InputError(
            f"{log.name} is marked as an archive, and ends before the checkpoint of "
            f"{to_text(pinned.made)}, so only its log can link the two. Join them with `saol backup ARCHIVE "
            "WHOLE`, `saol export LOG FILE --events` and `saol import WHOLE FILE`, and ask about WHOLE.",
            code="pruned",
        )
    message = f"the log does not extend the checkpoint of {to_text(pinned.made)}: {cause}."
    return DamagedLogError(message, code="not_extended", place=place)
