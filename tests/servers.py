"""Real servers on loopback, each in a folder and on a port of its own, for tests and benchmarks."""

import asyncio
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import pytest

PASSWORD = "tr0ub4dor"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.01)
    return found


@contextmanager
def held_port():
    """A port that refuses connections, and that nothing else can take unless it asks for it by number."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")]))
    return found or pytest.skip(f"{name} is not installed")


class Server:
    """One process and its children. Its port stays reserved while it is down."""

    user = None

    def __enter__(self):
        with ExitStack() as cleanup:
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="saol-server-")))
            with ExitStack() as holding:
                # Only Linux lets the server bind a port that is held.
                self.port = (cleanup if sys.platform == "linux" else holding).enter_context(held_port())
            self.command = self.prepare()
            cleanup.callback(self.kill)
            self.process = None
            self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def spawn(self, command):
        with (self.folder / "output").open("ab") as output:
            return subprocess.Popen(command, stdout=output, stderr=output, cwd=self.folder, user=self.user)

    def output(self):
        return (self.folder / "output").read_text()

    def start(self):
        self.process = self.spawn(self.command)
        wait_until(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None, self.output()

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def crash(self):
        self.kill()
        self.start()


class Postgres(Server):
    settings = (
        # Defaults that a careless client would lose data to.
        *("synchronous_commit=off", "default_transaction_isolation=repeatable read"),
        # Only the server is ever crashed, and not the machine, so what it has written need not reach a disk.
        *("fsync=off", "wal_init_zero=off"),
    )

    def prepare(self):
        self._psycopg = pytest.importorskip("psycopg")
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb = Path(program("initdb", *versions))
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self.user = pwd.getpwnam("nobody").pw_uid
            for path in (self.folder, self.folder / "password"):
                os.chown(path, self.user, -1)
        options = ["-Ddata", "-Uowner", "--pwfile=password", "-Ascram-sha-256", "-EUTF8", "--no-locale"]
        assert self.spawn([initdb, *options, "--no-sync"]).wait() == 0, self.output()
        return self._command(initdb.parent)

    def _command(self, programs):
        self.programs = programs
        settings = ("listen_addresses=127.0.0.1", "unix_socket_directories=", *self.settings)
        return [programs / "postgres", "-Ddata", f"-p{self.port}", *(f"--{one}" for one in settings)]

    def url(self, log=None, user="owner", port=None):
        base = f"postgresql://{user}:{PASSWORD}@127.0.0.1:{port or self.port}/postgres"
        return f"{base}?log={log}" if log else base

    def new_log(self):
        return self.url(uuid4().hex)

    def connect(self):
        return self._psycopg.connect(self.url(), autocommit=True)

    def sql(self, statement):
        with self.connect() as connection:
            connection.execute("SET synchronous_commit = on")
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def is_ready(self):
        with suppress(self._psycopg.OperationalError):
            return self.sql("SELECT 1")

    def kill(self):
        """An immediate shutdown: nothing is flushed, and the next start is a crash recovery."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()


class Standby(Postgres):
    """A copy of a running server that follows it, until it is promoted."""

    def __init__(self, primary):
        self._primary, self.user, self._psycopg = primary, primary.user, primary._psycopg

    def prepare(self):
        if self.user:
            os.chown(self.folder, self.user, -1)
        options = ["-Ddata", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        copying = [self._primary.programs / "pg_basebackup", f"-d{self._primary.url()}", *options]
        assert self.spawn(copying).wait() == 0, self.output()
        return self._command(self._primary.programs)


class Pooler(Server):
    """PgBouncer, which runs all its clients' transactions in turn, in two sessions."""

    def __init__(self, server):
        self._server, self.user = server, server.user

    def prepare(self):
        (self.folder / "users").write_text(f'"owner" "{PASSWORD}"')
        (self.folder / "settings").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self._server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        self.folder.chmod(0o755)
        return [program("pgbouncer", "/usr/sbin"), "settings"]


class Nats(Server):
    def prepare(self):
        self._nats = pytest.importorskip("nats")
        server = program("nats-server", "/usr/sbin")
        login = ["--user", "owner", "--pass", PASSWORD]
        return [
            server,
            "--jetstream",
            "--store_dir",
            "data",
            "-a",
            "127.0.0.1",
            "-p",
            str(self.port),
            *login,
        ]

    def url(self, subject="", port=None):
        return f"nats://owner:{PASSWORD}@127.0.0.1:{port or self.port}/{subject}"

    def run(self, action):
        """Await `action(client)` on a connection of its own."""

        async def connected():
            async with await self._nats.connect(self.url()) as client:
                return await action(client)

        return asyncio.run(connected())

    def manage(self, method, *arguments, **options):
        return self.run(lambda client: getattr(client.jetstream(timeout=30), method)(*arguments, **options))

    def new_stream(self, **options):
        """A stream that takes one subject, of its own name."""
        name = uuid4().hex
        self.manage("add_stream", **{"name": name, "subjects": [name]} | options)
        return name

    def publish(self, subject, payloads):
        async def send(client):
            for count, payload in enumerate(payloads, 1):
                if count % 2000 and count < len(payloads):
                    await client.publish(subject, payload)
                else:  # Once this one is stored, so are all before it.
                    await client.jetstream(timeout=30).publish(subject, payload)

        self.run(send)


class Scheduler(Server):
    """A Dask scheduler. Its workers are plain processes, which nothing restarts."""

    def prepare(self):
        pytest.importorskip("distributed")
        self.address, self.workers = f"tcp://127.0.0.1:{self.port}", []
        return self._command("scheduler", f"--port={self.port}", "--dashboard-address=127.0.0.1:0")

    def _command(self, role, *options):
        return [
            sys.executable,
            "-m",
            f"distributed.cli.dask_{role}",
            *options,
            "--host=127.0.0.1",
            "--no-dashboard",
        ]

    def add_worker(self):
        options = ("--no-nanny", "--nthreads=1", "--dashboard-address=127.0.0.1:0", "--local-directory=.")
        self.workers.append(self.spawn(self._command("worker", self.address, *options)))

    def kill(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        super().kill()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def broker():
    with Nats() as server:
        yield server
