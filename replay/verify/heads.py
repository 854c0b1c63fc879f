"""Finding the moment at which a log had a given head, by undoing its commits, newest first."""

import hashlib
import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

import msgpack

from saol_es.history import History, Tip
from saol_es.model.errors import DamagedLogError
from saol_es.model.options import Option
from saol_es.storage.codec import Block, Hasher

# A commit's time is taken before it is made. So the commits of several writers can become visible out of
# order, and two can share a time. Each pair here is one more search: how many commits in a row it lets come
# in any order, and how many leading fields of a `_Step` must agree for two steps to count as one commit.
_FURTHER_SEARCHES = ((4, 1), (8, 3), (12, 1))
# Those searches end after about this many streams' heads have been hashed, which takes a few seconds.
_EFFORT = 100_000_000
_HEADS_PER_HASH = 200


class PastLog(NamedTuple):
    """A log as it once was: its era, and the number of events in each stream."""

    era: int
    events: dict[str, int]
    committed: int


class _End(NamedTuple):
    """Of a stream, its length and head. Of the settings, the number of their era and its hash."""

    size: int
    head: bytes


class _Commit(NamedTuple):
    time: int
    # How each stream that it touched had ended before, or None where that is pruned. The key None is for
    # the settings.
    before: dict[str | None, _End | None]


class _Ends:
    """The ends of all streams, kept packed so that a change to one costs little more than the hash."""

    def __init__(self, history: History) -> None:
        self.era = _End(history.era.number, history.era.hash)
        self.streams = {name: _End(tip.events, tip.head) for name, tip in history.tips().items()}
        self._places = {name: place for place, name in enumerate(self.streams)}
        self._packed = [msgpack.packb((name, end.head)) for name, end in self.streams.items()]
        self._count, self._packer, self.hashes = len(self._packed), msgpack.Packer(), 0

    def move(self, ends: dict[str | None, _End | None]) -> dict[str | None, _End | None]:
        """Set those ends, and return the ones that they replace."""
        back: dict[str | None, _End | None] = {}
        for name, end in ends.items():
            assert end is not None
            if name is None:
                back[None], self.era = self.era, end
                continue
            self._count += bool(end.size) - bool(self.streams[name].size)
            back[name], self.streams[name] = self.streams[name], end
            self._packed[self._places[name]] = self._packer.pack((name, end.head)) if end.size else b""
        return back

    def head(self) -> str:
        """The same bytes as `Era.combined` hashes."""
        self.hashes += 1
        start = b"\x92" + self._packer.pack(self.era.head) + self._packer.pack_array_header(self._count)
        digest = hashlib.sha256(start)
        digest.update(b"".join(self._packed))
        return digest.hexdigest()

    def as_log(self, committed: int) -> PastLog:
        return PastLog(self.era.size, {name: end.size for name, end in self.streams.items()}, committed)


def log_with_head(history: History, archive: History | None, head: str) -> PastLog:
    """Raise DamagedLogError unless the log once had this head. Its chain must already have been checked."""
    searches, is_single = [(1, 2, float("inf"))], len(history.tips()) + len(history.eras) <= 2
    if not is_single:
        most_hashes = _EFFORT / (len(history.tips()) + _HEADS_PER_HASH) / len(_FURTHER_SEARCHES)
        searches += [(*search, most_hashes) for search in _FURTHER_SEARCHES]
    for overlap, parts, most_hashes in searches:
        if found := _search(history, _commits(history, archive, parts), head, overlap, most_hashes):
            return found
    since = (" since it was pruned (for an earlier one, pass ", Option("archive"), ")")
    doubt = " A head noted while many writers committed at once can be missed, as a checkpoint cannot."
    raise DamagedLogError(
        f"the log has not had the head {head}",
        *(since if history.pruned and not archive else ()),
        f". Its own chain is whole, and ends at {history.head()}. So it was cut short or rewritten, or it is "
        f"another log.{doubt if history.store.shared and not is_single else ''}",
        code="unknown_head",
    )


def _search(
    history: History, older: Iterator[_Commit], head: str, overlap: int, most_hashes: float
) -> PastLog | None:
    ends, window = _Ends(history), deque(islice(older, overlap))
    while window and ends.hashes < most_hashes:
        newest = window.popleft()
        if _finds(ends, head, list(window), set(newest.before)):
            return ends.as_log(newest.time)
        if None in newest.before.values():
            return None
        ends.move(newest.before)
        window.extend(islice(older, 1))
    return ends.as_log(0) if ends.head() == head else None


def _finds(ends: _Ends, head: str, commits: list[_Commit], held: set[str | None]) -> bool:
    """Whether undoing some of these commits, given newest first, gives the head. If so, they stay undone.

    `held` are the streams that a newer commit, which stays, has added to. Their older commits must stay too.
    """
    if not commits:
        return ends.head() == head
    commit, older = commits[0], commits[1:]
    if _finds(ends, head, older, held | commit.before.keys()):
        return True
    if held.isdisjoint(commit.before) and None not in commit.before.values():
        back = ends.move(commit.before)
        if _finds(ends, head, older, held):
            return True
        ends.move(back)
    return False


# What one commit did to one stream: its time, a rank among that stream's commits of the same time (0 for the
# last, then -1 and so on), the stream, and how the stream ended before.
_Step = tuple[int, int, str | None, _End | None]


def _commits(history: History, archive: History | None, parts: int) -> Iterator[_Commit]:
    """Newest first."""
    eras = history.eras
    changes = [
        (era.committed, 0, None, _End(era.number - 1, eras[era.number - 1].hash)) for era in eras[:0:-1]
    ]
    streams: list[Iterable[_Step]] = [
        _steps(history, archive, name, tip) for name, tip in history.tips().items()
    ]
    merged = heapq.merge(changes, *streams, key=lambda step: step[:2], reverse=True)
    for (time, *_), steps in groupby(merged, lambda step: step[:parts]):
        yield _Commit(time, {name: end for _, _, name, end in steps})


def _steps(history: History, archive: History | None, name: str, tip: Tip) -> Iterator[_Step]:
    cut, ties, later = history.pruned.get(name, Tip()), 0, None
    pruned = (archive or history).pruned.get(name, Tip())
    for number in range(tip.block, pruned.block, -1):
        # Read anew each time, so that no stream holds on to its blocks.
        stream = archive.stream(name) if archive and number <= cut.block else history.stream_at(name, tip)
        commits = _ends_before_commits(stream.blocks.as_of_tip(number))
        del stream
        for time, end in reversed(commits):
            ties, later = ties + 1 if time == later else 0, time
            yield time, -ties, name, end
    if pruned.events:
        yield pruned.committed, -ties - 1, name, None


def _ends_before_commits(block: Block) -> list[tuple[int, _End]]:
    """The time of each commit to the block, and how the stream ended just before it."""
    header, (counts, times) = block.header, block.commits().T.tolist()
    hasher, ends = Hasher(header), [_End(header.events_before, header.previous)]
    for events in block.events.split([0, *counts[:-1]]):
        ends.append(_End(ends[-1].size + len(events), hasher.add(events)))
    return list(zip(times, ends, strict=True))
