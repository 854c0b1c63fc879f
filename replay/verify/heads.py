"""Finding the moment at which a log had a given head, by undoing its commits, newest first."""

import heapq
from collections.abc import Iterator
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from saol_es.history import History
from saol_es.model.errors import DamagedLogError, InputError, SaolError
from saol_es.model.options import Option
from saol_es.storage.block import Block, Hasher


class _Step(NamedTuple):
    """What one commit did to one stream, or with no stream to the settings."""

    time: int
    stream: str | None
    # How the stream had ended before: its length and head. Of the settings, the era's number and hash.
    size: int
    head: bytes | None
    # Among that stream's steps of the same time: 0 for the last, then -1 and so on.
    rank: int = 0


def log_with_head(history: History, archive: History | None, head: str) -> tuple[int, dict[str, int], int]:
    """The era, the streams' lengths and the commit time when the log had this head, or else an error.

    Its chain must already have been checked.
    """
    era, sizes = history.era.number, {name: tip.events for name, tip in history.tips().items()}
    heads = {name: tip.head for name, tip in history.tips().items()}
    changes = [_Step(one.committed, None, one.number - 1, b"") for one in history.eras[:0:-1]]
    streams = (_ranked(_steps(history, archive, name)) for name in sizes)
    steps = heapq.merge(changes, *streams, key=attrgetter("time", "rank"), reverse=True)
    before_all = (0, 0), iter(())
    for (time, _), commit in chain(groupby(steps, attrgetter("time", "rank")), [before_all]):
        if history.eras[era].combined(heads) == head:
            return era, sizes, time
        for _, stream, size, earlier, _ in commit:
            if earlier is None:
                raise InputError(
                    f"the log has not had the head {head} since the last of the events that were pruned or "
                    "erased. For an earlier head, pass ",
                    Option("archive"),
                    ", or use a checkpoint.",
                    code="pruned",
                )
            if stream is None:
                era = size
                continue
            sizes[stream], heads[stream] = size, earlier
            if not size:
                del heads[stream]
    raise _not_found(history, head)


def _not_found(history: History, head: str) -> SaolError:
    """Only their times order the commits of two streams, and a time is taken before its commit is made."""
    has_one_chain = len(history.tips()) + len(history.eras) <= 2
    if history.was_shared and not has_one_chain:
        return InputError(
            f"the log's chain is whole, but {head} is not among the heads that its commits give in order of "
            "time. Commits to PostgreSQL can overlap, so a head cannot settle whether the log was altered. "
            "A checkpoint can: pass ",
            Option("since"),
            ".",
            code="unsettled_head",
        )
    clock = (
        "" if has_one_chain else " Only a clock that was set back between two commits could hide a true head."
    )
    return DamagedLogError(
        f"the log has not had the head {head}. Its own chain is whole, and ends at {history.head()}. "
        f"So it was cut short or rewritten, or it is another log.{clock}",
        code="unknown_head",
    )


def _ranked(steps: Iterator[_Step]) -> Iterator[_Step]:
    for _, tied in groupby(steps, lambda step: step.time):
        yield from (step._replace(rank=-place) for place, step in enumerate(tied))


def _steps(log: History, archive: History | None, name: str) -> Iterator[_Step]:
    """Newest first. The last has no head if what came before it has gone."""
    cut = log.cut_of(name)
    for number in range(log.tips()[name].block, cut.block, -1):
        # Read anew each time, so that no stream holds on to its blocks.
        yield from reversed(_steps_in(log.stream_at(name).blocks.as_of_tip(number)))
    if cut.events and archive and name not in log.erased:
        yield from (step for step in _steps(archive, None, name) if step.size < cut.events)
    elif cut.events:
        yield _Step(cut.committed, name, 0, None)


def _steps_in(block: Block) -> list[_Step]:
    header, (counts, times) = block.header, block.commits().T.tolist()
    starts = [0, *counts[:-1]]
    heads = chain([header.previous], map(Hasher(header).add, block.events.split(starts)))
    return [
        _Step(time, header.stream, header.events_before + start, head)
        for time, start, head in zip(times, starts, heads, strict=True)
    ]
