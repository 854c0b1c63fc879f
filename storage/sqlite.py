"""A store in one SQLite file: one writer, and any number of readers."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from saol_es.model.errors import StaleWriteError
from saol_es.storage.sqlite_file import SQLiteFile
from saol_es.storage.store import LAST_POSITION, NO_POSITION, Change, Row, Table

# A row's key is its stream's number above its position, so a commit touches one B-tree.
_POSITION_BITS = LAST_POSITION.bit_length()
_SCHEMA = f"""
    CREATE TABLE streams (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
    CREATE TABLE notes (kind TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (kind, key));
    {"".join(f"CREATE TABLE {t} (key INTEGER PRIMARY KEY, envelope BLOB, payload BLOB);" for t in Table)}
"""
_TIPS = f"""
    SELECT name, key & {LAST_POSITION}, envelope FROM streams JOIN events ON key = (
        SELECT max(key) FROM events
        WHERE key BETWEEN number << {_POSITION_BITS} AND (number << {_POSITION_BITS}) + {LAST_POSITION})
"""


class SQLiteStore:
    shared = False

    def __init__(self, path: str, *, write: bool, wait_seconds: float = 10.0, is_draft: bool = False) -> None:
        self.name, self.location = path, str(Path(path).absolute())
        self._file = SQLiteFile(path, _SCHEMA, write=write, wait_seconds=wait_seconds, is_draft=is_draft)
        self._query = self._file.query
        self._bases: dict[str, int] = {}

    def format(self) -> int:
        return int(self._query("PRAGMA user_version")[0][0])

    def _base(self, stream: str, create: bool = False) -> int | None:
        """The key of the stream's position 0."""
        if stream not in self._bases:
            found = self._query("SELECT number FROM streams WHERE name = ?", stream)
            if not found and not create:
                return None
            add = "INSERT INTO streams (name) VALUES (?)"
            number = found[0][0] if found else self._file.database().execute(add, (stream,)).lastrowid or 0
            self._bases[stream] = number << _POSITION_BITS
        return self._bases[stream]

    def streams(self) -> list[str]:
        return sorted(str(name) for (name,) in self._query("SELECT name FROM streams"))

    def tips(self, streams: Sequence[str] | None = None) -> dict[str, tuple[int, bytes]]:
        if streams is None:
            rows = self._query(_TIPS)
        else:
            rows = [row for stream in streams for row in self._query(f"{_TIPS} WHERE name = ?", stream)]
        return {str(name): (position, envelope) for name, position, envelope in rows}

    def read(
        self, table: Table, stream: str, first: int, last: int, limit: int | None = None, newest: bool = False
    ) -> list[Row]:
        order = f"{'DESC' if newest else 'ASC'} LIMIT {-1 if limit is None else int(limit)}"
        return self._range(f"envelope, payload FROM {table}", stream, first, last, order)

    def envelopes(
        self, stream: str, first: int, last: int, table: Table = Table.EVENTS
    ) -> list[tuple[int, bytes]]:
        return self._range(f"envelope FROM {table}", stream, first, last, "ASC")

    def _range(self, selection: str, stream: str, first: int, last: int, order: str) -> list[Any]:
        with self._file.turn:
            base = self._base(stream)
            if base is None:
                return []
            sql = f"SELECT key - ?, {selection} WHERE key BETWEEN ? AND ? ORDER BY key {order}"
            rows = self._query(sql, base, base + first, base + last)
        # SQLite trusts its keys to be in order, so a damaged one can bring in a row from outside the range.
        return [row for row in rows if first <= row[0] <= last]

    def note(self, kind: str, key: str) -> bytes | None:
        found = self._query("SELECT value FROM notes WHERE kind = ? AND key = ?", kind, key)
        return found[0][0] if found else None

    def notes(self, kind: str | None = None) -> dict[tuple[str, str], bytes]:
        sql = "SELECT kind, key, value FROM notes"
        rows = self._query(sql) if kind is None else self._query(f"{sql} WHERE kind = ?", kind)
        return {(kind, key): value for kind, key, value in rows}

    def count_notes(self, kind: str) -> int:
        return int(self._query("SELECT count(*) FROM notes WHERE kind = ?", kind)[0][0])

    def commit(self, change: Change) -> None:
        with self._file.turn:
            database = self._file.database()
            self._file.require_in_place()
            try:
                database.execute("BEGIN IMMEDIATE")
                self._check_expectations(change)
                self._write(database, change)
                database.execute("COMMIT")
            except BaseException as error:
                self._bases.clear()  # Numbers given out in this transaction are void.
                with suppress(sqlite3.Error):
                    database.rollback()
                if isinstance(error, sqlite3.Error):
                    raise self._file.explained(error) from error
                raise
            self._file.require_in_place()

    def _tip(self, stream: str) -> int:
        newest = self._range("1 FROM events", stream, 0, LAST_POSITION, "DESC LIMIT 1")
        return int(newest[0][0]) if newest else NO_POSITION

    def _check_expectations(self, change: Change) -> None:
        for stream, expected in change.expected_tips.items():
            if self._tip(stream) != expected:
                raise StaleWriteError(f"{self.name}: stream {stream!r} changed under this writer.")
        for (kind, key), value in change.expected_notes.items():
            if self.note(kind, key) != value:
                raise StaleWriteError(f"{self.name}: the {kind} note {key!r} changed under this writer.")

    def _write(self, database: sqlite3.Connection, change: Change) -> None:
        if change.format > 1 and change.format > self.format():
            database.execute(f"PRAGMA user_version = {int(change.format)}")
        for table, stream, first, last in change.removals:
            if (base := self._base(stream)) is not None:
                database.execute(
                    f"DELETE FROM {table} WHERE key BETWEEN ? AND ?", (base + first, base + last)
                )
        for table, stream, position, envelope, payload in change.puts:
            place = (self._base(stream, create=True) or 0) + position
            database.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", (place, envelope, payload))
        for (kind, key), value in change.notes.items():
            if value is None:
                database.execute("DELETE FROM notes WHERE kind = ? AND key = ?", (kind, key))
            else:
                database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", (kind, key, value))

    def precedence(self, streams: Iterable[str]) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        with self._file.turn:
            self._query("BEGIN")
            try:
                self._query("SELECT count(*) FROM notes")  # The moment is fixed by the first read.
                yield
            finally:
                self._file.database().rollback()

    def compact(self) -> bool:
        self._query("VACUUM")
        return self._file.empty_wal()

    def remove_on_close(self) -> None:
        self._file.remove_on_close()

    def close(self) -> None:
        self._file.close()
