"""A store in one schema of a PostgreSQL database: any number of writers and readers."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, lru_cache, partial
from itertools import chain
from typing import Any
from uuid import UUID, uuid4

import msgpack

from saol_es.model.errors import DamagedLogError, InputError, StaleWriteError, StoreError
from saol_es.storage.postgres_connection import BEGIN, Connection, Session
from saol_es.storage.postgres_schema import ARRAYS, CREATION, LANES
from saol_es.storage.store import Change, Row, Table, require_known_format

# In these statements {log} is the log's schema, which each names in full.
_TIPS = """
    SELECT name, position, envelope FROM {log}.streams, LATERAL (
        SELECT position, envelope FROM {log}.events WHERE stream = id ORDER BY position DESC LIMIT 1) AS tip
    WHERE {is_same_log}
"""
_RANGE = "WHERE {is_same_log} AND stream = %b AND position BETWEEN %b AND %b ORDER BY position"
# It fails the statement once the name belongs to another schema than the one that was opened.
_IS_SAME_LOG = "(CASE to_regnamespace('{log}')::oid WHEN {number} THEN 'true' ELSE 'renamed' END)::boolean"
_HEAR_WARNINGS = "set_config('client_min_messages', 'warning', true)"
# Every commit of events expects the same settings. Locking that note would make all writers take turns, so
# it is only looked at: if it has changed, the function is given tips that no stream has.
_WATCHED_NOTE = ("log", "eras")
_TIPS_IF_CURRENT = """
    (SELECT CASE WHEN %b::bytea[] <@ ARRAY[coalesce((SELECT value FROM {log}.notes WHERE id = %b), '')]
        THEN tips ELSE array_fill(-2::bigint, ARRAY[cardinality(tips)]) END
    FROM (SELECT %b::bigint[] AS tips) AS expected)
"""
_OTHER_ARRAYS = ", ".join([f"%b::{kind}[]" for group in ARRAYS.values() for kind in group.values()][2:])
_CALL = f"{{log}}.commit_change(%b, %b, %b::uuid[], {_TIPS_IF_CURRENT}, {_OTHER_ARRAYS}) AS stale"
# The name is checked after the function has run, which catches a renaming while it waited for a lock.
_COMMIT = f"SELECT stale, {{is_same_log}}, {_HEAR_WARNINGS} FROM {_CALL}"
_COMMIT_AND_RAISE = f"""
    WITH done AS (SELECT stale FROM {_CALL}), wanted AS (SELECT %s::integer AS number),
    raised AS (UPDATE {{log}}.format SET version = wanted.number FROM done, wanted
        WHERE stale IS NULL AND version < wanted.number)
    SELECT stale, {{is_same_log}}, {_HEAR_WARNINGS} FROM done
"""
# A commit of its own, which the server acknowledges only once the standby has all that came before it.
_AWAIT_STANDBY = f"""
    INSERT INTO {{log}}.writers AS own VALUES (%b, 0, NULL) ON CONFLICT (id) DO UPDATE SET serial = own.serial
    RETURNING {{is_same_log}}, {_HEAR_WARNINGS}, set_config('synchronous_commit',
        replace(current_setting('synchronous_commit'), 'off', 'on'), true)
"""
_CLOSE_LANES = f"""
    SELECT pg_advisory_xact_lock(hashtext(%s), lane) FROM ({LANES.format(streams="%b::uuid[]")}) AS lanes
"""
_IN_DOUBT = " The last write is either whole or absent, and is safe to repeat."
# PostgreSQL takes no message of 1 GiB.
_MOST_CHANGE_BYTES = 1000 << 20
# Rewriting a table shrinks its file, but stops everyone meanwhile. A larger one reuses the space instead.
_MOST_REWRITTEN_BYTES = 256 << 20


class PostgresStore:
    shared = True

    def __init__(self, url: str, *, write: bool) -> None:
        self._server = Connection(url, write)
        self.name, self.location, self._schema = self._server.name, url, f'"{self._server.schema}"'
        self._may_write, self._writer, self._serial = write, uuid4(), 0
        self._least_format, self._schema_number = 1, 0
        # Whether a synchronous standby may lack something that this writer has read or written.
        self._is_ahead_of_standby = False
        # The streams on which this writer has precedence.
        self._claimed: list[UUID] = []
        try:
            if not self._server.run(self._holds_log):
                if not write:
                    raise InputError(f"there is no log at {self.name}.")
                self._server.run(self._create)
            is_same_log = _IS_SAME_LOG.format(log=self._schema, number=self._schema_number)
            self._named = cache(partial(str.format, log=self._schema, is_same_log=is_same_log))
            if write:
                self._server.run(self._prepare_writing)
        except BaseException:
            self._server.close()
            raise

    def _holds_log(self, session: Session) -> bool:
        """Refuse a schema that this release must not touch, and say whether it has a log."""
        found = session.execute(
            "SELECT relname, space.oid FROM pg_class, pg_namespace AS space "
            "WHERE space.oid = relnamespace AND nspname = %s",
            [self._server.schema],
        )
        tables: dict[str, int] = dict(found.fetchall())
        if not tables:
            return False
        if "format" not in tables:
            raise InputError(f"{self.name}: schema {self._schema} holds other tables. It was left untouched.")
        versions = [version for (version,) in session.execute(f"SELECT version FROM {self._schema}.format")]
        if len(versions) != 1:
            raise DamagedLogError(f"{self.name} has lost its format number. Restore it from a backup.")
        require_known_format(self.name, versions[0])
        self._least_format, self._schema_number = versions[0], tables["format"]
        return True

    def _create(self, session: Session) -> None:
        session.execute(f"{BEGIN}; SET LOCAL synchronous_commit = on; SET LOCAL search_path = {self._schema}")
        session.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [self._schema])
        if not self._holds_log(session):
            # A role that may not make schemas can be given an empty one.
            found = session.execute("SELECT FROM pg_namespace WHERE nspname = %s", [self._server.schema])
            session.execute(("" if found.rowcount else f"CREATE SCHEMA {self._schema};") + CREATION)
            self._holds_log(session)
        session.execute("COMMIT")

    def _prepare_writing(self, session: Session) -> None:
        """The commit function goes on writing to the schema's old name after a renaming, until it is told."""
        found = session.execute(
            "SELECT 'search_path=' || quote_ident(%s) = ANY (proconfig), pg_has_role(proowner, 'USAGE') "
            "FROM pg_proc WHERE proname = 'commit_change' AND pronamespace = %s::oid",
            [self._server.schema, self._schema_number],
        )
        for is_in_place, may_alter in found.fetchall():
            mend = f"ALTER FUNCTION {self._schema}.commit_change SET search_path = {self._schema}"
            if not (is_in_place or may_alter):
                raise StoreError(
                    f"{self.name} was renamed, and its commits would go to its old name. Nothing was "
                    f"written. Have its owner open it for writing once, or run: {mend}"
                )
            if not is_in_place:
                lock = f"SELECT pg_advisory_xact_lock(hashtext('{self._schema}'))"
                session.execute(f"{BEGIN}; {lock}; {mend}; COMMIT")

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self._server.query(self._named(sql), *parameters)
        except DamagedLogError:
            if not self._server.is_frozen:
                self._server.query(self._named("SELECT {is_same_log}"))  # Its tables may only have moved.
            raise

    def _query_news(self, sql: str, *parameters: object) -> list[Any]:
        """A writer takes what it reads for durable, and acknowledges a repeat of it with no commit.

        But a commit whose wait for the standby was cut short can be read before the standby has it.
        """
        with self._server.turn:
            rows = self._query(sql, *parameters)
            if rows and self._may_write and self._server.has_standby:
                self._is_ahead_of_standby = True
            self._await_standby()
            return rows

    def _await_standby(self) -> None:
        while self._is_ahead_of_standby and not self._server.is_in_transaction:
            self._serial += 1  # So that closing removes the row.
            _, was_smooth = self._server.write(self._named(_AWAIT_STANDBY), self._writer, doubt=_IN_DOUBT)
            self._is_ahead_of_standby = not was_smooth

    def format(self) -> int:
        return int(self._query("SELECT version FROM {log}.format WHERE {is_same_log}")[0][0])

    def streams(self) -> list[str]:
        rows = self._query("SELECT name FROM {log}.streams WHERE {is_same_log}")
        return sorted(name.decode() for (name,) in rows)

    def tips(self, streams: Sequence[str] | None = None) -> dict[str, tuple[int, bytes]]:
        if streams is None:
            rows = self._query_news(_TIPS)
        else:
            rows = self._query_news(f"{_TIPS} AND id = ANY (%b::uuid[])", [*map(_key, streams)])
        return {name.decode(): (position, envelope) for name, position, envelope in rows}

    def read(
        self, table: Table, stream: str, first: int, last: int, limit: int | None = None, newest: bool = False
    ) -> list[Row]:
        return self._query(
            f"SELECT position, envelope, payload FROM {{log}}.{table} {_RANGE} "
            f"{'DESC' if newest else 'ASC'} LIMIT {'ALL' if limit is None else int(limit)}",
            *(_key(stream), int(first), int(last)),
        )

    def envelopes(
        self, stream: str, first: int, last: int, table: Table = Table.EVENTS
    ) -> list[tuple[int, bytes]]:
        sql = f"SELECT position, envelope FROM {{log}}.{table} {_RANGE}"
        return self._query(sql, _key(stream), int(first), int(last))

    def note(self, kind: str, key: str) -> bytes | None:
        sql = "SELECT value FROM {log}.notes WHERE {is_same_log} AND id = %b"
        found = self._query_news(sql, _key(kind, key))
        return found[0][0] if found else None

    def notes(self, kind: str | None = None) -> dict[tuple[str, str], bytes]:
        sql = "SELECT kind, key, value FROM {log}.notes WHERE {is_same_log}"
        rows = self._query_news(sql) if kind is None else self._query_news(f"{sql} AND kind = %s", kind)
        return {(kind, key.decode()): value for kind, key, value in rows}

    def count_notes(self, kind: str) -> int:
        sql = "SELECT count(*) FROM {log}.notes WHERE {is_same_log} AND kind = %s"
        return int(self._query(sql, kind)[0][0])

    def commit(self, change: Change) -> None:
        if not self._may_write:
            raise StoreError(f"{self.name} is open for reading only.")
        values = chain(
            change.notes.values(), change.expected_notes.values(), *(put[3:] for put in change.puts)
        )
        if sum(len(value) for value in values if value) > _MOST_CHANGE_BYTES:
            raise StoreError(f"{self.name}: one commit takes at most {_MOST_CHANGE_BYTES >> 20} MiB.")
        sql, *wanted = (
            (_COMMIT_AND_RAISE, change.format) if change.format > self._least_format else (_COMMIT,)
        )
        with self._server.turn:
            self._serial += 1
            # Until the reply says otherwise, this commit may be on the primary alone.
            self._is_ahead_of_standby = True
            [(stale, _, _)], was_smooth = self._server.write(
                self._named(sql), self._writer, self._serial, *_arguments(change), *wanted, doubt=_IN_DOUBT
            )
            self._is_ahead_of_standby = not was_smooth
            self._await_standby()
        if stale:
            self._close_lanes()
            names = {_key(stream): f"stream {stream!r}" for stream in change.expected_tips}
            names |= {_key(kind, key): f"the {kind} note {key!r}" for kind, key in change.expected_notes}
            raise StaleWriteError(f"{self.name}: {names[stale]} changed under this writer.")
        self._least_format = max(self._least_format, change.format)

    @contextmanager
    def precedence(self, streams: Iterable[str]) -> Iterator[None]:
        """The locks belong to a transaction, which the commit ends, so a pooler cannot part them."""
        try:
            self._claimed = list(map(_key, streams))
            self._close_lanes()
            yield
        finally:
            self._claimed = []
            self._server.end_transaction()
        with self._server.turn:
            self._await_standby()

    def _close_lanes(self) -> None:
        if self._claimed:
            lanes = self._server.schema, self._claimed
            self._server.run(lambda session: (session.execute(BEGIN), session.execute(_CLOSE_LANES, lanes)))

    def frozen(self) -> AbstractContextManager[None]:
        return self._server.frozen()

    def compact(self) -> bool:
        for table in (*Table, "notes"):
            row_size = "length(value)" if table == "notes" else "length(envelope) + length(payload)"
            rows = f"{{log}}.{table}"
            [(size,)] = self._query(f"SELECT sum({row_size}) FROM {rows}")
            if (size or 0) <= _MOST_REWRITTEN_BYTES:
                self._server.try_once(self._named(f"VACUUM (FULL, SKIP_LOCKED) {rows}"))
            self._server.try_once(self._named(f"VACUUM {rows}"))
        return False  # The server's own WAL keeps them for a while.

    def close(self) -> None:
        # After a cut, an old copy of a commit may still be on its way, and must find the record of it.
        if self._serial and not self._server.was_cut:
            own = f"WHERE id = '{self._writer}'"
            tidying = f"DELETE FROM {{log}}.locks {own}; DELETE FROM {{log}}.writers {own}"
            self._server.try_once(self._named(f"SET LOCAL synchronous_commit = off; {tidying}"))
        self._server.close()


@lru_cache(1 << 14)
def _key(*names: str) -> UUID:
    """The uuid of a stream, or of a note's kind and key."""
    return UUID(bytes=hashlib.sha256(msgpack.packb(names)).digest()[:16])


def _arguments(change: Change) -> list[object]:
    locked, watched = dict(change.expected_notes), []
    if change.expected_tips and _WATCHED_NOTE in locked and _WATCHED_NOTE not in change.notes:
        watched.append(locked.pop(_WATCHED_NOTE) or b"")
    puts = {(table, stream, position): row for table, stream, position, *row in change.puts}  # The last wins.
    rows: dict[str, list[tuple[Any, ...]]] = {
        "expected_tips": [(_key(stream), tip) for stream, tip in change.expected_tips.items()],
        "expected_notes": [(_key(*name), value) for name, value in locked.items()],
        "streams": [(_key(stream), stream.encode()) for stream in {stream for _, stream, _ in puts}],
        "removals": [
            (table.value, _key(stream), first, last) for table, stream, first, last in change.removals
        ],
        "puts": [
            (table.value, _key(stream), position, *map(bytes, row))
            for (table, stream, position), row in puts.items()
        ],
        "notes": [
            (_key(kind, key), kind, key.encode(), value) for (kind, key), value in change.notes.items()
        ],
    }
    tip_streams, *others = (
        [row[at] for row in rows[group]] for group, columns in ARRAYS.items() for at in range(len(columns))
    )
    return [tip_streams, watched, _key(*_WATCHED_NOTE), *others]
