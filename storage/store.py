"""The contract of a store: rows of bytes at numbered positions in named streams, and a few notes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from typing import Protocol

from attrs import define, field

from saol_es.model.errors import InputError

# The newest format that this release opens. A store starts in format 1, and a commit can raise it.
FORMAT_VERSION = 3
LAST_POSITION = (1 << 40) - 1
NO_POSITION = -1

# A position, a small envelope and a payload of any size.
Row = tuple[int, bytes, bytes]


class Table(StrEnum):
    """EVENTS is the truth. The others are caches, which can be deleted."""

    EVENTS = "events"
    SNAPSHOTS = "snapshots"
    SUMS = "sums"
    ID_HASHES = "id_hashes"


# A row with its table and stream.
Put = tuple[Table, str, int, bytes, bytes | memoryview]


@define
class Change:
    """What one transaction does: all of it, or none. Removals happen before puts."""

    # The last position in EVENTS that the writer has seen of each stream, or NO_POSITION.
    expected_tips: dict[str, int] = field(factory=dict)
    # The value that the writer has seen of a (kind, key) note, or None.
    expected_notes: dict[tuple[str, str], bytes | None] = field(factory=dict)
    # Table, stream, first and last position.
    removals: list[tuple[Table, str, int, int]] = field(factory=list)
    # A row that is at the same position is replaced.
    puts: list[Put] = field(factory=list)
    # The new value of each (kind, key) note. None removes it.
    notes: dict[tuple[str, str], bytes | None] = field(factory=dict)
    # The least format that the store is in afterwards.
    format: int = 1


class Store(Protocol):
    """Safe to call from several threads. A failure is a StoreError, or a DamagedLogError."""

    # For messages and reports, so it never holds a password.
    name: str
    # What opens this store from another process. It may hold a password.
    location: str
    # Whether other writers may commit while this store is open for writing.
    shared: bool

    def format(self) -> int: ...

    def streams(self) -> list[str]:
        """The names of the streams that were ever written to, sorted by code point."""

    def tips(self, streams: Sequence[str] | None = None) -> dict[str, tuple[int, bytes]]:
        """The last position in EVENTS and its envelope, of those streams (or all) that have any."""

    def read(
        self, table: Table, stream: str, first: int, last: int, limit: int | None = None, newest: bool = False
    ) -> list[Row]:
        """Rows from `first` to `last` inclusive, as of one moment; in reverse order if `newest`."""

    def envelopes(
        self, stream: str, first: int, last: int, table: Table = Table.EVENTS
    ) -> list[tuple[int, bytes]]:
        """As `read`, at none of the cost of the payloads."""

    def note(self, kind: str, key: str) -> bytes | None: ...

    def notes(self, kind: str | None = None) -> dict[tuple[str, str], bytes]:
        """The notes of one kind, or all, by (kind, key)."""

    def count_notes(self, kind: str) -> int: ...

    def commit(self, change: Change) -> None:
        """Make the change durable, exactly once. Raise StaleWriteError if an expectation fails."""

    def precedence(self, streams: Iterable[str]) -> AbstractContextManager[None]:
        """Within this context, until this writer commits, others' commits to those streams wait."""

    def frozen(self) -> AbstractContextManager[None]:
        """Within this context, every read sees the same moment. Keep it short: a writer may have to wait."""

    def compact(self) -> bool:
        """Give back the space of what was removed, and say whether no byte of it can be left."""

    def close(self) -> None: ...


def rows_between(store: Store, table: Table, stream: str, first: int, last: int) -> Iterator[Row]:
    """As `Store.read`, a few rows at a time, so that any number of them fit in memory."""
    while first <= last and (rows := store.read(table, stream, first, last, limit=16)):
        yield from rows
        first = rows[-1][0] + 1


def require_known_format(name: str, version: int) -> None:
    if not 1 <= version <= FORMAT_VERSION:
        raise InputError(
            f"{name} is in format {version}, and this release reads formats up to {FORMAT_VERSION}. "
            "It was left untouched. Upgrade saol-es to open it."
        )
