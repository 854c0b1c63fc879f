"""A TCP relay on loopback, between a client and one of the tests' servers, that breaks connections on cue."""

import select
import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        # Called with each piece that a client sends. It may return "lose request", "lose reply" or "hold".
        self.fault = lambda data: None
        self.requests = self.breaks = 0
        # A held request reaches the server once `release` is set, long after its client gave up.
        self.release, self.answered = threading.Event(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def once(self, fault, word=b""):
        """Break the next request that holds the word."""
        faults = [fault]
        self.fault = lambda data: faults.pop() if faults and word in data else None

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self._listener.accept()[:1], daemon=True).start()

    def _carry(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._server_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 20):
                self.requests += source is client
                if source is client and (fault := self.fault(data)):
                    return self._break(fault, data, client, server)
                (server if source is client else client).sendall(data)
        return None

    def _break(self, fault, data, client, server):
        self.breaks += 1
        if fault == "hold":
            client.close()
            self.release.wait()
        if fault != "lose request":
            server.sendall(data)
            select.select([server], [], [], 1)
            self.answered.set()
