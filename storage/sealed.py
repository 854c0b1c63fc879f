"""Checksums for all that lies outside the chain: caches, such as snapshots, and notes."""

import hashlib
from typing import Any

import msgpack

from saol_es.model.errors import DamagedLogError
from saol_es.storage.store import Row, Store, Table

# Kinds of note. LOG holds those that concern the whole log.
LOG, CURSOR, APPENDED, PARKED, REJECTED = "log", "cursor", "appended", "parked", "rejected"
SETTINGS = (LOG, "settings")
# Written with the first events of a log that several may write to. Until then its settings can be replaced.
BEGUN = (LOG, "begun")
# Each later change of settings.
ERAS = (LOG, "eras")
# The tip of each pruned stream at its cut. What a stream keeps from before that is a note of the kind KEPT.
PRUNED = (LOG, "pruned")
KEPT = "kept"
# Of a stream: its `Counts`, and when it was erased.
COUNTS, ERASED = "counts", "erased"
ROLES = (LOG, "roles")
TIMEZONE = (LOG, "timezone")
# Set where the user asked for the revision of the rule, which then never changes by itself.
PINNED = (LOG, "pinned revision")
# In a saved what-if run: how many rounds of each stream were decided by the replay, and so not live.
REPLAYED = (LOG, "replayed")
# Set in a log to which pruning copies events. Its kind is not LOG, so that no export carries it.
ARCHIVE = ("archive", "")
# How many events and streams the log held when a writer last closed it.
LEAST_SIZE = (LOG, "size")


def names_kind(stream: str) -> str:
    """The kind of the notes with the texts that the stream's records hold as numbers."""
    return f"names/{stream}"


def kept_parts_kind(stream: str) -> str:
    """The kind of the notes into which the stream's note of the kind KEPT is cut, if that is large."""
    return f"{KEPT}/{stream}"


def begin_seal(place: tuple[str | int, ...]) -> Any:
    """A hash that has yet to take in the payload. It covers the place, so a misplaced value is found."""
    return hashlib.sha256(msgpack.packb(place))


def _seal(place: tuple[str | int, ...], payload: bytes) -> bytes:
    seal = begin_seal(place)
    seal.update(payload)
    return bytes(seal.digest())


def pack_cache(
    table: Table, stream: str, position: int, payload: bytes
) -> tuple[Table, str, int, bytes, bytes]:
    return table, stream, position, _seal((table.value, stream, position), payload), payload


def unpack_cache(table: Table, stream: str, row: Row) -> bytes | None:
    """The row's payload, or None if it is damaged."""
    position, seal, payload = row
    is_whole = isinstance(payload, bytes) and seal == _seal((table.value, stream, position), payload)
    return payload if is_whole else None


def pack_pruned_row(stream: str, position: int, envelope: bytes, id_hashes: bytes) -> Row:
    """A pruned block keeps its envelope, and the hashes of its ids, by which its rounds are known again."""
    return position, envelope, _seal(("pruned", stream, position), envelope + id_hashes) + id_hashes


def unpack_pruned_row(stream: str, row: Row) -> bytes | None:
    """The id hashes in the row of a pruned block, or None if it is damaged."""
    position, envelope, payload = row
    if not (isinstance(envelope, bytes) and isinstance(payload, bytes)):
        return None
    return payload[32:] if pack_pruned_row(stream, position, envelope, payload[32:])[2] == payload else None


def pack_note(name: tuple[str, str], value: object) -> bytes:
    payload: bytes = msgpack.packb(value)
    return _seal(name, payload) + payload


def unpack_note(name: tuple[str, str], packed: bytes | None) -> Any:
    if packed is None:
        return None
    if not isinstance(packed, bytes) or packed[:32] != _seal(name, packed[32:]):
        raise DamagedLogError(f"the {name[0]} note {name[1]!r} is damaged. Restore the log from a backup.")
    return msgpack.unpackb(packed[32:], use_list=False)


def read_note(store: Store, name: tuple[str, str]) -> Any:
    return unpack_note(name, store.note(*name))


def checked_notes(store: Store, kind: str | None = None) -> dict[tuple[str, str], bytes]:
    """The notes of one kind, or all, still packed. A damaged one is an error."""
    notes = store.notes(kind)
    for name, packed in notes.items():
        unpack_note(name, packed)
    return notes


def is_portable(name: tuple[str, str]) -> bool:
    """Whether a note of the kind LOG says how events are written or read, and so goes wherever they go."""
    return name not in (SETTINGS, ERAS, BEGUN, PRUNED, LEAST_SIZE)


def portable_notes(store: Store) -> dict[tuple[str, str], bytes]:
    return {name: packed for name, packed in sorted(checked_notes(store, LOG).items()) if is_portable(name)}
