"""Removing all that a log holds of one stream, with no change to its head or to the other streams."""

import time
from datetime import datetime
from math import inf

from attrs import frozen

from saol_es.display import Displayed, View, fields_of
from saol_es.history import History, StreamHistory, reading
from saol_es.history.kept import PrunedStart, kept_note
from saol_es.ledger import Ledger
from saol_es.model.errors import InputError, StoreError
from saol_es.model.times import to_datetime
from saol_es.replay.copying.copier import Copier, exclusive_store
from saol_es.replay.copying.cutting import blank, closed, forget_notes
from saol_es.storage import Location
from saol_es.storage.block import pack_commit
from saol_es.storage.codec import pack_envelope
from saol_es.storage.sealed import ERASED, PARKED, pack_note, pack_pruned_row


@frozen(kw_only=True)
class Erasure(Displayed):
    """What `erase` did.

    Attributes:
        stream, erased: The stream, and when it was first erased.
        events, rounds: How many it had. The log's counts still include them.
        rejects: How many records that had been set aside were deleted by this call.
        head: The log's head, which is as it was.
        bytes_gone: Whether the store is known to hold no byte of them. A server is not.

    >>> with saol_es.open(":memory:") as ledger:
    ...     _ = ledger.decide({"a": 1.0}, stream="north")
    ...     saol_es.erase(ledger, stream="north").rounds
    1
    """

    stream: str
    erased: datetime
    events: int
    rounds: int
    rejects: int
    head: str
    bytes_gone: bool

    def view(self) -> View:
        notes = ["Backups, archives and exports still hold the stream. Erase it from each, or delete them."]
        if not self.bytes_gone:
            notes.append(
                "The server may keep its bytes until the log's tables have had a VACUUM FULL, and its WAL "
                "and base backups have expired."
            )
        return View("Erased", fields_of(self, "bytes_gone"), notes=notes)


def erase(log: Location | Ledger, *, stream: str, wait: float = 10.0) -> Erasure:
    """Remove a stream's events, ids, names, state, sums, parked outcomes and rejects, for good.

    Its name, head and counts stay, and it takes no more rows. After a crash, call this again.

    Args:
        log: A path, a URL or an open ledger.
        stream: Its name. A series cannot be erased apart from its stream.
        wait: Seconds to wait for another writer to leave a file.

    >>> with saol_es.open("tenants.saol") as ledger:
    ...     _ = ledger.decide({"a": 1.0}, stream="north")
    >>> saol_es.erase("tenants.saol", stream="north").bytes_gone
    True
    """
    with reading(log) as history:  # Opening for writing would make a log that is not there.
        erasable(history, stream)
    with exclusive_store(log, wait) as store:
        with store.precedence([stream]):
            history = History(store)
            found, eraser = history.stream_at(stream), Copier(store, history)
            when = history.erased.get(stream) or time.time_ns() // 1000
            rejects = [name for name, note in history.reject_notes().items() if note.may_be_of(stream)]
            eraser.change.notes |= dict.fromkeys(rejects)
            eraser.change.notes[ERASED, stream] = pack_note((ERASED, stream), when)
            forget_notes(eraser.change, store, stream)
            if found.size:
                eraser.cut(found.blocks, _remains(found, when))
            eraser.commit()
        if not (bytes_gone := store.compact()) and not store.shared:
            raise StoreError(
                f'the stream "{stream}" is erased, but a reader keeps its bytes in {store.name} or its WAL. '
                "Run the same command again once that reader has finished."
            )
        return Erasure(
            stream=stream,
            erased=to_datetime(when),
            events=found.size,
            rounds=found.round_count,
            rejects=len(rejects),
            head=history.head(),
            bytes_gone=bytes_gone,
        )


def erasable(history: History, stream: str) -> StreamHistory:
    """The stream, of which the log must hold something, if only parked outcomes or rejects."""
    if not isinstance(stream, str):
        raise InputError(f"a stream's name is text, not {stream!r}.")
    is_known = history.store.note(PARKED, stream) or stream in history.erased
    if is_known or any(note.stream == stream for note in history.reject_notes().values()):
        return history.stream_at(stream)
    return history.stream(stream)


def _remains(stream: StreamHistory, when: int) -> PrunedStart:
    """One row, with the head and the counts. No event is read for it."""
    name, blocks = stream.name, stream.blocks
    tip = blocks.tip._replace(latest_time=-inf, latest_issue=-inf)
    envelope = pack_envelope(name, tip, 1, pack_commit(tip), None)
    row, tip = closed(stream, pack_pruned_row(name, tip.position, envelope, b""))
    return PrunedStart([row], tip, kept_note(blocks.log, tip.events, blank(blocks)), when)
