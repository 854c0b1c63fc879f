"""The connection to a log's file: its lock, its modes, and what becomes of it at a fork."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from saol_es.model.errors import DamagedLogError, InputError, SaolError, StoreError
from saol_es.storage import forking
from saol_es.storage.store import require_known_format

MEMORY = ":memory:"

_APPLICATION_ID = int.from_bytes(b"SAOL")
_OUTSIDE_FAULTS = (
    *("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_LOCKED"),
    *("SQLITE_NOMEM", "SQLITE_PERM", "SQLITE_PROTOCOL", "SQLITE_READONLY", "SQLITE_TOOBIG"),
)
_WRITERS_MODES = """
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    -- Some builds write zeros over each freed page, which doubles the cost of merging chunks and of pruning.
    PRAGMA secure_delete = FAST;
    -- Syncing is quicker once the WAL has stopped growing, and a short one is still in the cache when folded.
    PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 67108864;
"""
# In bulk, 64 KiB pages take a quarter less CPU, but a single commit writes a whole page, and is slower.
_PAGE_BYTES = 16384
_SECONDS_TO_PAUSE = 10

# Files to which this process inherited a connection. SQLite believes that it holds their locks.
_inherited: set[Path] = set()


class SQLiteFile:
    def __init__(self, name: str, schema: str, *, write: bool, wait_seconds: float, is_draft: bool) -> None:
        self.name, self.turn = name, threading.RLock()
        # A WAL keeps readers from waiting, and lets a read-only reader open the log after a crash. But it
        # writes each byte twice, so a draft, which has no readers and is dropped after a crash, has none.
        self._modes = (
            f"PRAGMA journal_mode = {'MEMORY' if is_draft else 'WAL'}; {_WRITERS_MODES}" if write else ""
        )
        self._path = None if write and name == MEMORY else Path(name).resolve()
        self._is_writer, self._process = write, os.getpid()
        self._database: sqlite3.Connection | None = None
        self._as_opened: os.stat_result | None = None
        self._is_closed = self._is_doomed = self._is_parents = False
        if self._path:
            forking.guard(self)
        with ExitStack() as cleanup:
            try:
                self._open(cleanup, schema, wait_seconds)
            except (OSError, sqlite3.Error, UnicodeError) as error:
                raise self.explained(error) from error
            self._cleanup = cleanup.pop_all()

    def _open(self, cleanup: ExitStack, schema: str, wait_seconds: float) -> None:
        if self._path:
            self._approach(self._path, cleanup, wait_seconds)
        with self.turn:
            database = self._database = self._connect(may_create=True)
            cleanup.callback(self._disconnect)
            is_new = self._check_format()
            if not self._is_writer:
                if is_new:
                    raise InputError(f"{self.name} holds no log yet.")
                return
            # Changing modes rewrites a few header bytes. With no journal file for that, a crash leaves
            # nothing behind that a read-only reader would have to roll back.
            if self.query("PRAGMA journal_mode") != [("wal",)]:
                database.executescript(f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA journal_mode = MEMORY;")
            database.executescript(self._modes)
            cleanup.callback(self._leave_one_file)
            self._as_opened = self._path.stat() if self._path else None
            if is_new:
                marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = 1;"
                database.executescript(f"BEGIN; {marks} {schema} COMMIT;")

    def _approach(self, path: Path, cleanup: ExitStack, wait_seconds: float) -> None:
        if path.is_dir():
            raise InputError(f"{self.name} is a folder, not a log.")
        if not self._is_writer:
            if not path.exists():
                raise InputError(f"there is no log at {self.name}.")
            return
        if not path.parent.is_dir():
            raise InputError(f"{self.name} cannot be made, because its folder does not exist.")
        self._take_writers_lock(cleanup, path, wait_seconds)
        cleanup.callback(lambda: path.unlink() if self._is_doomed else None)

    def _take_writers_lock(self, cleanup: ExitStack, path: Path, wait_seconds: float) -> None:
        from filelock import FileLock, Timeout  # Slow to import, and readers never need it.

        # On a file of its own: closing another handle on the database would drop SQLite's locks.
        lock = FileLock(f"{path}.lock", timeout=wait_seconds, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise StoreError(
                f"{self.name} is open in another writer, which did not finish within {wait_seconds:g} s. "
                "Nothing was written. A file takes one writer at a time. If that is `saol serve` or "
                "`saol follow`, stop it first, or keep the log in PostgreSQL, which takes several."
            ) from None
        cleanup.callback(lock.release)

    def _connect(self, may_create: bool = False) -> sqlite3.Connection:
        path = self._path
        if path in _inherited:
            raise StoreError(
                f"{self.name} was in the middle of a read or a write when this process was forked, so it "
                'cannot be opened safely here. Start the process with "spawn", or fork at another moment.'
            )
        if path is None:
            target = MEMORY
        elif self._is_writer:
            target = file_uri(path) + ("" if may_create else "?mode=rw")
        else:
            # A log left in WAL mode cannot be opened where its index cannot be made, so it is read as a
            # fixed file there. That ignores a -wal, and is only safe where no writer can come.
            is_fixed = _is_read_only_disk(path.parent) and not Path(f"{path}-wal").exists()
            target = file_uri(path) + ("?immutable=1" if is_fixed else "?mode=ro")
        return sqlite3.connect(target, timeout=60, isolation_level=None, check_same_thread=False, uri=True)

    def _check_format(self) -> bool:
        """Refuse a file that this release must not touch, and say whether it is empty."""
        [(application, version, tables)] = self.query(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if application == 0 and tables == 0:
            return True
        if application != _APPLICATION_ID:
            raise InputError(f"{self.name} is some other database, not a log. It was left untouched.")
        require_known_format(self.name, version)
        return False

    def database(self) -> sqlite3.Connection:
        """The connection, made again if a fork closed it. The caller holds the turn."""
        if self._process != os.getpid():  # Some servers fork without telling Python.
            self.leave_to_parent()
        if self._database is None:
            if self._is_parents:
                raise forking.forked_error(self.name)
            if self._is_closed:
                raise StoreError(f"{self.name} is closed.")
            try:
                database = self._connect()
                database.executescript(self._modes)
            except (OSError, sqlite3.Error) as error:
                raise self.explained(error) from error
            self._database = database
        return self._database

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self.turn:
            try:
                return self.database().execute(sql, parameters).fetchall()
            except (sqlite3.Error, UnicodeDecodeError, MemoryError) as error:
                raise self.explained(error) from error

    def _has_moved(self) -> bool:
        if self._path is None or self._as_opened is None:
            return False
        try:
            return not os.path.samestat(self._path.stat(), self._as_opened)
        except (FileNotFoundError, NotADirectoryError):
            return True

    def require_in_place(self) -> None:
        """SQLite would go on committing to the WAL under the old name, where nobody would find it."""
        if self._has_moved():
            self.empty_wal()
            raise StoreError(
                f"{self.name} was moved, replaced or removed while it was open for writing, so it takes no "
                "more writes. If it was moved, all that was acknowledged is in it. Open it by its new name.",
                code="log_moved",
            )

    def explained(self, error: Exception) -> SaolError:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_NOTADB":
            return InputError(f"{self.name} is not a log, or its header is damaged. It was left untouched.")
        if isinstance(error, OSError | sqlite3.ProgrammingError) or code.startswith(_OUTSIDE_FAULTS):
            return StoreError(f"{self.name}: {error}. All that was acknowledged before is in the log.")
        return DamagedLogError(f"{self.name} is damaged: {error}. Restore it from a backup.")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Disconnect for the moment of a fork, keeping the writer's lock.

        SQLite counts its locks for the whole process. A child would inherit the count but not the locks,
        and could then not even open the file anew with safety.
        """
        with ExitStack() as resuming:
            if self.turn.acquire(timeout=_SECONDS_TO_PAUSE):
                resuming.callback(self.turn.release)
                if self._database and not self._database.in_transaction and not self._has_moved():
                    self._disconnect()
                    resuming.callback(self._reconnect, os.getpid())
            yield

    def _reconnect(self, parent: int) -> None:
        with suppress(SaolError):  # The next call tries again, and reports it.
            if os.getpid() == parent:
                self.database()

    def leave_to_parent(self) -> None:
        self._process = os.getpid()
        if self._path is None:
            return
        self.turn, self._is_parents = threading.RLock(), self._is_writer
        if self._database:
            import ctypes

            # Closing it, even as Python exits, could roll back or delete what the parent is writing.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._database))
            _inherited.add(self._path)
            self._database = None

    def empty_wal(self) -> bool:
        """A reader may hold the WAL, or the disk be full. It then stays, with nothing lost: return False."""
        with self.turn, suppress(StoreError):
            self.query("PRAGMA busy_timeout = 1000")
            try:
                return not self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
            finally:
                self.query("PRAGMA busy_timeout = 60000")
        return False

    def _leave_one_file(self) -> None:
        """Fold the WAL into the file, so that a plain copy is whole and opens in a read-only folder."""
        with suppress(SaolError):
            self.empty_wal()
            self.query("PRAGMA busy_timeout = 0")
            self.query("PRAGMA journal_mode = MEMORY")

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def remove_on_close(self) -> None:
        self._is_doomed = True

    def close(self) -> None:
        if self._process != os.getpid():
            self.leave_to_parent()
        with self.turn:
            if not self._is_parents:
                self._cleanup.close()
            self._is_closed = True


def file_uri(path: PurePath) -> str:
    """A URI with no host, since SQLite refuses one. A Windows share's server goes in the path."""
    text = path.as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), safe='/:')}"


def _is_read_only_disk(folder: Path) -> bool:
    if hasattr(os, "statvfs") and os.statvfs(folder).f_flag & os.ST_RDONLY:
        return True
    return not folder.stat().st_mode & 0o222
