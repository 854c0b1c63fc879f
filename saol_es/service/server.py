"""Listening on a socket, with the ASGI server on a thread of its own."""

import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from ipaddress import ip_address
from typing import cast

import uvicorn

from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.service.access import TOKEN_VARIABLE, Access
from saol_es.service.routes import Service

_SECONDS_TO_DRAIN = 25
_BACKLOG = 2048


def listening(host: str, port: int, access: Access) -> socket.socket:
    if not 0 <= port < 1 << 16:
        raise InputError(Option("port"), f" must be from 0 to 65535, not {port}.")
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (ip_address(address[0]).is_loopback or access.needs_token):
            raise InputError(
                f"other machines could reach {host}, so it needs a token. Put a long random one in "
                f"{TOKEN_VARIABLE}, such as `openssl rand -hex 32` prints. Nothing was served."
            )
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host!r}, port {port}: {error}.") from None


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await cast(Service, self.config.app).close()


@contextmanager
def running(service: Service, listener: socket.socket) -> Iterator[tuple[str, Future[None]]]:
    """Yield the URL and the server's run. On leaving, take no more requests, and answer those in hand."""
    host, port = listener.getsockname()[:2]
    server = _Server(
        uvicorn.Config(
            service,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_SECONDS_TO_DRAIN,
        )
    )
    with ThreadPoolExecutor(1, "saol-http") as thread:
        run = thread.submit(server.run, [listener])
        try:
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", run
        finally:
            server.should_exit = True
    run.result()
