"""Listening on a socket, with the ASGI server on a thread of its own."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from saol_es.model.errors import InputError, SaolError
from saol_es.model.options import Option
from saol_es.service.access import TOKEN_VARIABLE, Access

_SECONDS_TO_DRAIN = 25
_BACKLOG = 2048


class Server:
    """The address is checked and taken first, so that a mistake in it leaves no log behind."""

    def __init__(self, host: str, port: int, access: Access) -> None:
        if not 0 <= port < 1 << 16:
            raise InputError(Option("port"), f" must be from 0 to 65535, not {port}.")
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            if not (ip_address(address[0]).is_loopback or access.needs_token):
                raise InputError(
                    f"other machines could reach {host}, so it needs a token. Put a long random one in "
                    f"{TOKEN_VARIABLE}, such as `openssl rand -hex 32` prints. Nothing was served."
                )
            self._socket = socket.create_server(address, family=family, backlog=_BACKLOG)
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot listen on {host!r}, port {port}: {error}.") from None
        host, port = self._socket.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @contextmanager
    def running(self, application: ASGIApp) -> Iterator[None]:
        """On leaving, take no more requests, and answer those in hand."""
        config = uvicorn.Config(
            application,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_SECONDS_TO_DRAIN,
        )
        server = uvicorn.Server(config)
        self._thread = threading.Thread(target=server.run, args=([self._socket],), name="saol-http")
        self._thread.start()
        try:
            while self.is_alive() and not server.started:
                self._thread.join(0.01)
            yield
            if not self.is_alive():
                raise SaolError("the HTTP server stopped by itself. All that it acknowledged is in the log.")
        finally:
            server.should_exit = True
            self._thread.join()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        self._socket.close()
