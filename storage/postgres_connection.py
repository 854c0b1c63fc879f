"""A connection to PostgreSQL that outlives restarts of the server, and whose errors hold no password."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

from saol_es.model.errors import DamagedLogError, InputError, SaolError, StoreError
from saol_es.model.events import T
from saol_es.model.limits import RECONNECT_SECONDS
from saol_es.model.urls import parse_url
from saol_es.storage import forking

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import TransactionStatus
except ImportError as missing:
    raise InputError(
        'a postgresql:// log needs psycopg. In a clone of saol-es, run: pip install ".[postgres]"'
    ) from missing

Session = psycopg.Connection[tuple[Any, ...]]

_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?log=NAME"
_OWN_OPTIONS = ("log", "reconnect_seconds")
# A server that vanishes without closing the socket is noticed within about half a minute.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
    "fallback_application_name": "saol-es",
}
# Serialisation failure and deadlock, which can only come from something else that uses the tables.
_WORTH_REPEATING = ("40001", "40P01")
# Missing table, column or function; corrupt data or index.
_DAMAGE = ("42P01", "42703", "42883", "XX001", "XX002")
# Text that is no boolean, which is how a statement says that its schema is no longer the log's.
_RENAMED = "22P02"
_NO_SCHEMA = "3F000"
# libpq gives no code for a refused connection. These words mean a start, a stop or a recovery.
_NOT_READY = "the database system is"
_STANDBY = "in hot standby mode"
# Whatever the server's default, a statement must see what was committed while it awaited a lock.
# Should a writer hang while it holds locks, the server ends its session.
BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'"

# A URL that has worked in this process is waited for. Any other is more likely mistyped.
_reached: set[str] = set()


class Connection(forking.Connected):
    def __init__(self, location: str, write: bool) -> None:
        known = [option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()]
        url = parse_url(location, _FORM, [*known, *_OWN_OPTIONS])
        log = url.options.get("log", "default")
        if not re.fullmatch(r"[\w.-]{1,58}", log, re.ASCII):
            raise InputError(f"{url.shown()}: a log's name is 1 to 58 letters, digits, dots, dashes or _.")
        self.name, self.schema = url.shown("log"), f"saol_{log}"
        self._location, self._patience = location, url.seconds("reconnect_seconds", RECONNECT_SECONDS)
        try:
            address = conninfo_to_dict(f"postgresql://{url.hosts}/{quote(url.path, safe='')}")
        except psycopg.Error as error:
            raise InputError(f"{self.name}: {_cause(error)}.") from None
        login = {name: value for name, value in (("user", url.user), ("password", url.password)) if value}
        options = {name: value for name, value in url.options.items() if name not in _OWN_OPTIONS}
        self._parameters: dict[str, Any] = _DEFAULTS | address | login | options | {"client_encoding": "utf8"}
        self._has_several_hosts = "," in self._parameters.get("host", "")
        self.turn, self._is_writer, self._process = threading.RLock(), write, os.getpid()
        self._session: Session | None = None
        self.is_frozen = self._is_closed = self._is_parents = self._is_pooled = self.was_cut = False
        self.has_standby = False
        self._warnings: list[object] = []
        # One outage is waited for once, however many calls meet it.
        self._deadline: float | None = None
        forking.guard(self)

    def _connect(self) -> Session:
        session = self._reach()
        _reached.add(self._location)
        session.add_notice_handler(self._hear)
        # A pooler makes up the number that it gives its client. It may run each transaction in another
        # session, shared with other clients, so nothing may be set or prepared there.
        [(process, self.has_standby)] = session.execute(
            "SELECT pg_backend_pid(), current_setting('synchronous_standby_names') <> ''"
        ).fetchall()
        self._is_pooled = process != session.info.backend_pid
        if self._is_pooled:
            session.prepare_threshold = None
        else:
            session.execute("SET default_transaction_isolation = 'read committed'; SET jit = off")
        return session

    def _reach(self) -> Session:
        """A writer needs the primary. A reader prefers it, since a standby may be behind."""
        on_primary: dict[str, Any] = {"target_session_attrs": "primary"} | self._parameters
        if self._is_writer:
            return psycopg.connect(autocommit=True, **on_primary)
        if self._has_several_hosts:
            with suppress(psycopg.OperationalError):
                return psycopg.connect(autocommit=True, **on_primary)
        return psycopg.connect(autocommit=True, **self._parameters)

    def _hear(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            self._warnings.append(notice.message_primary)

    def run(self, action: Callable[[Session], T], doubt: str = "") -> T:
        """Repeat the action until the server answers. `doubt` says what is unknown if it never does."""
        self._notice_fork()
        with self.turn:
            if self._is_parents:
                raise forking.forked_error(self.name)
            if self._is_closed:
                raise StoreError(f"{self.name} is closed.")
            pause = 0.02
            while True:
                try:
                    self._session = self._session or self._connect()
                    result = action(self._session)
                    self._deadline = None
                    return result
                except psycopg.Error as error:
                    if not self._may_pass(error):
                        self._deadline = None
                        self.end_transaction()
                        raise self._explained(error) from None
                    cause = _cause(error)
                except BaseException:
                    if self._session and self._session.info.transaction_status != TransactionStatus.IDLE:
                        self._session.close()  # Interrupted in mid-statement, so of no further use.
                    raise
                if self.is_frozen:
                    raise StoreError(
                        f"{self.name}: the connection was lost ({cause}). Run the command again."
                    )
                self._drop()
                self.was_cut, self._deadline = True, self._deadline or time.monotonic() + self._patience
                if time.monotonic() >= self._deadline:
                    raise StoreError(
                        f"{self.name} did not come back within {self._patience:g} s: {cause}. "
                        f"All that was acknowledged before is in the log.{doubt}"
                    )
                time.sleep(pause)
                pause = min(2 * pause, 0.5)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self.run(lambda session: session.execute(sql, parameters, binary=True).fetchall())

    def write(self, sql: str, *parameters: object, doubt: str = "") -> tuple[list[Any], bool]:
        """Run one statement and commit. Also say whether all went smoothly: one attempt, and no warning.

        A server that gives up waiting for its standby reports success, with only a warning.
        """
        attempts = 0

        def attempt(session: Session) -> list[Any]:
            nonlocal attempts
            attempts += 1
            self._warnings.clear()
            if self._is_pooled and not self.is_in_transaction:
                session.execute(BEGIN)
            rows = session.execute(sql, parameters, binary=True).fetchall()
            if self.is_in_transaction:
                session.execute("COMMIT")
            return rows

        with self.turn:
            return self.run(attempt, doubt), attempts == 1 and not self._warnings

    @property
    def is_in_transaction(self) -> bool:
        return bool(self._session and self._session.pgconn.transaction_status == TransactionStatus.INTRANS)

    def end_transaction(self) -> None:
        if self._session and self._session.pgconn.transaction_status != TransactionStatus.IDLE:
            self.try_once("ROLLBACK")

    def _may_pass(self, error: psycopg.Error) -> bool:
        if self._session is None:
            awaits_promotion = self._has_several_hosts and _STANDBY in str(error)
            return self._location in _reached or _NOT_READY in str(error) or awaits_promotion
        return self._session.closed or error.sqlstate in _WORTH_REPEATING

    def _explained(self, error: psycopg.Error) -> SaolError:
        if self._session is None:
            return StoreError(f"{self.name} cannot be opened: {_cause(error)}.")
        if error.sqlstate in (_RENAMED, _NO_SCHEMA):
            return StoreError(
                f"{self.name} was renamed, dropped or replaced while it was open. Nothing was written. "
                "Open the log again, by the name that it has now."
            )
        if error.sqlstate in _DAMAGE:
            return DamagedLogError(f"{self.name} is damaged: {_cause(error)}. Restore it from a backup.")
        return StoreError(f"{self.name}: {_cause(error)}. All that was acknowledged before is in the log.")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        with self.turn:
            # The moment is fixed by the first read, and cannot be regained on another connection.
            self.run(lambda session: session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"))
            self.is_frozen = True
            try:
                yield
            finally:
                self.is_frozen = False
                self.end_transaction()

    def try_once(self, sql: str) -> None:
        """For tidying, which is not worth a wait."""
        self._notice_fork()
        with self.turn, suppress(psycopg.Error):
            if self._session:
                self._session.execute(sql)

    def _drop(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    def _notice_fork(self) -> None:
        if self._process != os.getpid():  # Some servers fork without telling Python.
            self.leave_to_parent()

    def leave_to_parent(self) -> None:
        self.turn, self._is_parents, self._process = threading.RLock(), self._is_writer, os.getpid()
        if self._session and not self._session.closed:
            # The goodbye then goes nowhere, and the server still notices if the parent dies.
            with open(os.devnull, "r+b") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._session.fileno(), inheritable=False)
        self._drop()

    def close(self) -> None:
        self._notice_fork()
        with self.turn:
            self._is_closed = True
            self._drop()


def _cause(error: psycopg.Error) -> str:
    text = error.diag.message_primary or str(error).partition("\n")[0]
    return " ".join(text.removeprefix("connection failed:").split()).rstrip(".")
