"""A log behind HTTP, for callers in any language and any number of processes."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from saol_es.ledger import Ledger
from saol_es.ledger import open as open_log
from saol_es.model.errors import InputError
from saol_es.storage import MEMORY, Location
from saol_es.storage.store import Change

try:
    from saol_es.service.access import Access
    from saol_es.service.routes import ROUTES, WATCHING, Service
    from saol_es.service.server import listening, running
except ModuleNotFoundError as missing:
    raise InputError(
        f'serving needs {missing.name}. In a clone of saol-es, run: pip install ".[service]"'
    ) from missing

__all__ = ["monitoring", "serve"]


def serve(
    log: Location,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    token_file: Location | None = None,
    read_token_file: Location | None = None,
    corrections: bool = False,
    reading: dict[str, Any] | None = None,
    stop: threading.Event | None = None,
    on_ready: Callable[[str], object] | None = None,
    **settings: Any,
) -> None:
    """Serve the log until SIGTERM, Ctrl-C or `stop`, and then finish the requests in hand.

    Args:
        log: A path or a postgresql:// URL. It is made if need be.
        host, port: Where to listen. Any host but loopback needs a token. Port 0 takes a free one.
        token_file, read_token_file: Files with the token for all requests, and the one for reads alone.
            By default these come from SAOL_TOKEN and SAOL_READ_TOKEN, if set.
        corrections, reading: How /events takes its records, as in `Ledger.follow`.
        stop: Setting it ends the service.
        on_ready: Called with the service's URL once it listens.
        settings: As in `open`.

    >>> import threading
    >>> stop = threading.Event()
    >>> saol_es.serve("demand.saol", port=0, stop=stop, on_ready=lambda url: stop.set())
    """
    _require_stored(os.fspath(log))
    access, stop = Access(token_file, read_token_file), stop or threading.Event()
    # The address is taken first, so that a mistake in it leaves no log behind.
    with (
        listening(host, port, access) as listener,
        _stopping_on_signals(stop),
        open_log(log, **settings) as ledger,
    ):
        service = Service(ledger, access, ROUTES, {"corrections": corrections} | (reading or {}))
        service.warm_up()
        with running(service, listener) as (url, run):
            if on_ready:
                on_ready(url)
            while not (run.done() or stop.wait(0.2)):
                pass
        # A service whose store has failed must not end as if all were well.
        ledger.history().store.commit(Change())


@contextmanager
def monitoring(ledger: Ledger, address: str) -> Iterator[str]:
    """Serve only /metrics and /health of a ledger that something else writes to, and yield their base URL.

    Args:
        ledger: An open file or PostgreSQL log.
        address: A port, or HOST:PORT. Tokens come from the environment, as in `serve`.

    >>> from saol_es.service import monitoring
    >>> with saol_es.open("demand.saol") as ledger, monitoring(ledger, "0") as url:
    ...     url.startswith("http://127.0.0.1:")
    True
    """
    _require_stored(ledger.history().name)
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit()):
        raise InputError(f"the address for metrics is a port or HOST:PORT, such as 9464, not {address!r}.")
    access = Access()
    with (
        listening(host.strip("[]") or "127.0.0.1", int(port), access) as listener,
        running(Service(ledger, access, WATCHING, {}), listener) as (url, _),
    ):
        yield url


def _require_stored(name: str) -> None:
    if name == MEMORY:
        raise InputError("a log in memory cannot be served, since no reply would be durable. Name a file.")


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    endings = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {ending: signal.signal(ending, lambda *_: stop.set()) for ending in endings}
    try:
        yield
    finally:
        for ending, handler in earlier.items():
            signal.signal(ending, handler)
