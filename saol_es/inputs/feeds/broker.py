"""Blocking calls to a NATS server's JetStream API, over nats-py."""

import asyncio
import json
import re
import threading
from collections.abc import Coroutine, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from typing import Any

from saol_es.model.errors import InputError
from saol_es.model.events import T
from saol_es.model.urls import ServerUrl

try:
    import nats.errors
    from nats.aio.client import Client
    from nats.aio.msg import Msg as Msg
except ImportError as missing:
    raise InputError(
        'a nats:// feed needs nats-py. In a clone of saol-es, run: pip install ".[nats]"'
    ) from missing


_REPLY_SECONDS = 10
_BATCH_BYTES = 8 << 20
# The statuses that end a pull in good order: nothing more to send, and out of time.
_DRAINED = ("404", "408")


class OutageError(Exception):
    """The server cannot be reached, or will not serve. Connecting again may help."""


class Broker:
    """One connection. A pull does not survive its loss, so the caller makes another, and checks its place."""

    def __init__(self, url: ServerUrl, loop: asyncio.AbstractEventLoop) -> None:
        self._url, self._loop, self._client = url, loop, Client()
        self._fault: Exception | None = None
        self._lost: futures.Future[Any] = futures.Future()

    def _run(self, call: Coroutine[Any, Any, T], seconds: float | None = _REPLY_SECONDS) -> T:
        """Wait no longer than the connection lasts."""
        reply = asyncio.run_coroutine_threadsafe(call, self._loop)
        futures.wait([reply, self._lost], seconds, futures.FIRST_COMPLETED)
        try:
            return reply.result(0)
        except nats.errors.NoRespondersError:
            raise OutageError("JetStream is not enabled there, or is not ready") from None
        except (nats.errors.Error, OSError, futures.CancelledError) as error:
            cause = str(self._fault or error).removeprefix("nats: ").strip("'")
            raise OutageError(cause or "the server does not answer") from None
        except ImportError:
            raise InputError('a file of credentials needs nkeys. Run: pip install "nats-py[nkeys]"') from None

    def connect(self) -> None:
        async def on_fault(error: Exception) -> None:
            self._fault = error

        async def on_close() -> None:
            self._lost.set_result(None)

        url = self._url
        hosts = [host if re.search(r":\d+$", host) else f"{host}:4222" for host in url.hosts.split(",")]
        connecting = self._client.connect(
            [f"{url.scheme}://{host}" for host in hosts],
            name="saol-es",
            user=url.user if url.password else None,
            password=url.password or None,
            token=url.options.get("token") or (url.user if url.user and not url.password else None),
            user_credentials=url.options.get("credentials"),
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            error_cb=on_fault,
            closed_cb=on_close,
        )
        self._run(connecting, seconds=None)
        self._fault = None

    def ask(self, operation: str, **request: object) -> dict[str, Any]:
        """The API's reply, which is empty if there is no such stream, consumer or message."""
        payload = json.dumps(request).encode() if request else b""
        answer = self._run(self._client.request(f"$JS.API.{operation}", payload, _REPLY_SECONDS))
        reply: dict[str, Any] = json.loads(answer.data)
        if "error" in reply and reply["error"]["code"] != 404:
            raise OutageError(reply["error"].get("description", "the server refused"))
        return {} if "error" in reply else reply

    def pull(self, stream: str, consumer: str, most: int, wait_seconds: float = 0) -> list[Msg]:
        """What is ready, or what comes within the wait.

        The library's `fetch` has no limit in bytes, and sets a timer for each message.
        """
        request = {"batch": most, "max_bytes": max(_BATCH_BYTES, 2 * self._client.max_payload)}
        request |= {"expires": int(wait_seconds * 1e9)} if wait_seconds else {"no_wait": True}
        messages, status = self._run(self._pull(f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}", request))
        if messages or status.get("Status") in _DRAINED:
            return messages
        cause = status.get("Description", "the consumer is gone")
        if cause.startswith("Exceeded MaxRequest"):  # Asking again would only be refused again.
            raise InputError(f"{self._url.shown('stream')}: the server refuses to deliver ({cause}).")
        raise OutageError(cause.lower())

    async def _pull(self, subject: str, request: dict[str, int]) -> tuple[list[Msg], dict[str, str]]:
        """The messages, and the status that ended the pull if they are fewer than were asked for."""
        inbox, messages = asyncio.Queue[Msg](), list[Msg]()
        subscription = await self._client.subscribe(self._client.new_inbox(), cb=inbox.put)
        await self._client.publish(subject, json.dumps(request).encode(), subscription.subject)
        while len(messages) < request["batch"] and (last := await inbox.get()).reply:
            messages.append(last)
        await subscription.unsubscribe()
        return messages, last.headers or {}

    def acknowledge(self, message: Msg) -> None:
        """This message and all before it. Return once the server has taken note."""
        self._run(self._client.request(message.reply, b"+ACK", _REPLY_SECONDS))

    def close(self) -> None:
        # Closing a connection that is broken, or was never made, fails in several ways, all harmless.
        with suppress(Exception):
            asyncio.run_coroutine_threadsafe(self._client.close(), self._loop).result(2)


@contextmanager
def connected(url: ServerUrl) -> Iterator[Broker]:
    """The client has a thread of its own, so it answers the server's pings during a long commit."""
    loop = asyncio.new_event_loop()

    def run_loop() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):  # It cancels the tasks that are left.
            loop.run_forever()

    broker, thread = Broker(url, loop), threading.Thread(target=run_loop, name="saol-nats", daemon=True)
    thread.start()
    try:
        broker.connect()
        yield broker
    finally:
        broker.close()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
