"""Checking that an archive is the start of a log, and accounts for what the log kept at its cuts."""

from collections.abc import Iterable, Iterator

from saol_es.history import History, Span, StreamHistory, stream_prefix
from saol_es.history.cursor import Cursor
from saol_es.history.kept import read_kept
from saol_es.model.errors import DamagedLogError
from saol_es.model.events import ROUND
from saol_es.replay.checkpoint import marks_at
from saol_es.storage.block import Block, Tip

# A stream's tip before a block, the block, and where the events of interest start and stop in it.
Part = tuple[Tip, Block, int, int]


def parts_of(stream: StreamHistory, archive: History | None, after: int = 0) -> Iterator[Part]:
    """The stream's events past that many, with any pruned ones from the archive."""
    cut = stream.pruned.events
    if archive and after < cut and stream.name not in stream.blocks.log.erased:
        yield from parts_of(StreamHistory(archive.stream(stream.name).blocks, cut), None, after)
    for block, start, stop in stream.parts(max(after, cut)):
        yield stream.blocks.tip_before(block.header.number), block, start, stop


def check_archive(archive: History, log: History) -> int:
    """Both have been verified alone. Return how many later events of pruned rounds the archive lacks."""
    if cause := mismatch(archive, log, sorted(archive.tips().keys() | log.pruned.keys())):
        raise DamagedLogError(f"{cause}.")
    unarchived = 0
    for name in sorted(log.pruned.keys() - log.erased.keys()):
        older, stream, cut = archive.stream_at(name), log.stream_at(name), log.pruned[name]
        kept, cursor = read_kept(stream.blocks), Cursor(older)
        states = cursor.states_at(cut.events, log.eras)
        if (kept.states, kept.columns, kept.labels) != (states, cursor.columns, cursor.labels):
            raise DamagedLogError(
                f"{stream_prefix(name)}{archive.name} does not lead to the state after event "
                f"{cut.events:,} that is kept in {log.name}."
            )
        for events in stream.events(older.size, stream.last_event_of(Span(last=cut.rounds))):
            unarchived += int((events.records[:, ROUND] <= cut.rounds).sum())
    return unarchived


def mismatch(archive: History, log: History, streams: Iterable[str]) -> str | None:
    """Why the archive's settings, or those of its streams, are not the start of the log's."""
    for name in streams:
        if name not in log.erased and not _leads_to(archive.stream_at(name), log.stream_at(name)):
            return (
                f"{stream_prefix(name)}{archive.name} is not the start of {log.name}: it lacks events that "
                "were pruned, or has other events or commit times"
            )
    is_same = archive.eras == log.eras[: len(archive.eras)]
    return None if is_same else f"{archive.name} has had other settings than {log.name}"


def _leads_to(older: StreamHistory, stream: StreamHistory) -> bool:
    """An archive runs on past the cut, to the last outcome or correction of a pruned round."""
    ends = sorted({stream.pruned.events, older.size} - {0})
    is_in_reach = older.pruned.events <= stream.pruned.events <= older.size <= stream.size
    return is_in_reach and dict(marks_at(older, ends)) == dict(marks_at(stream, ends))
