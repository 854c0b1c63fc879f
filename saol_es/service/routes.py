"""The routes, and what every request passes through on its way to one."""

import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import Any

from saol_es.ledger import Ledger
from saol_es.ledger import open as open_log
from saol_es.model.errors import SaolError, StoreError
from saol_es.model.settings import Settings
from saol_es.service import bodies, metrics, openapi, requests
from saol_es.service.access import Access
from saol_es.service.bodies import Receive
from saol_es.service.commits import Committer
from saol_es.service.readers import Reader
from saol_es.service.reads import READS
from saol_es.service.replies import Limit, RefusedError, Reply, encode, failed, failure_of, status_of
from saol_es.storage import MEMORY
from saol_es.writing.commit.creation import is_due_a_revision
from saol_es.writing.live.calls import Decide, Observe
from saol_es.writing.receipt import Receipt

WATCHING = ("/health", "/metrics")
ROUTES = (*openapi.WRITES, *READS, *WATCHING, "/openapi.json")

_HEADERS_OF_READS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_HEADERS_BY_STATUS = {
    401: [(b"www-authenticate", b"Bearer")],
    429: [(b"retry-after", b"1")],
    503: [(b"retry-after", b"1")],
}


class Service:
    """An ASGI application. It checks who asks, answers every failure in JSON, and times the whole."""

    def __init__(
        self, ledger: Ledger, access: Access, routes: Collection[str], reading: Mapping[str, Any]
    ) -> None:
        self._ledger, self._access, self._routes, self._reading = ledger, access, routes, reading
        self._location, self._metrics = ledger.history().store.location, metrics.Metrics()
        self._committer = Committer(ledger, self._metrics)
        self._arriving = Limit(bodies.MOST_ARRIVING_BYTES, "large bodies are arriving")
        # A scrape must not wait behind a long audit.
        self._quick_reader, self._slow_reader = Reader(), Reader()

    def warm_up(self) -> None:
        """Have the rule compiled, and mistaken options refused, before the first request."""
        self._ledger.receive([], **self._reading)
        history = self._ledger.history()
        _rehearse(history.settings)
        if is_due_a_revision(history):
            _rehearse(history.settings.upgraded())

    async def close(self) -> None:
        await self._quick_reader.close()
        await self._slow_reader.close()
        self._committer.close()

    async def __call__(
        self, scope: dict[str, Any], receive: Receive, send: Callable[[dict[str, Any]], Awaitable[None]]
    ) -> None:
        started, route = time.perf_counter(), scope["path"] if scope["path"] in self._routes else "other"
        is_write, given = route in openapi.WRITES, dict(scope["headers"])
        methods, headers = (["POST"], []) if is_write else (["GET", "HEAD"], [*_HEADERS_OF_READS])
        try:
            self._access.check(scope["method"], route, given)
            if route == "other":
                raise RefusedError(404, "no_such_route", "/openapi.json lists the routes.")
            if scope["method"] not in methods:
                headers.append((b"allow", ", ".join(methods).encode()))
                raise RefusedError(405, "wrong_method", f"{route} takes {methods[0]}.")
            reply = await (
                self._write(route, given, receive) if is_write else self._read(route, scope["query_string"])
            )
        except Exception as error:
            reply = failed(error)
        headers += _HEADERS_BY_STATUS.get(reply.status, ())
        headers += (b"content-type", reply.media_type.encode()), (b"content-length", b"%d" % len(reply.body))
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})
        self._metrics.requests(route, reply.status).observe(time.perf_counter() - started)

    async def _write(self, route: str, headers: dict[bytes, bytes], receive: Receive) -> Reply:
        """A list of decisions is answered by a list, and a list of outcomes by one receipt."""
        most = bodies.MOST_EVENT_BYTES if route == "/events" else bodies.MOST_CALL_BYTES
        body = await bodies.body_of(headers, receive, most, self._arriving)
        if route == "/events":
            return await self._committer.run_alone(partial(self._take_events, body), len(body))
        asked = requests.decoded(body, requests.QUESTIONS if route == "/decide" else requests.ANSWERS)
        if not isinstance(asked, list):
            [result] = await self._committer.call([asked.call(route)], len(body))
            return failed(result) if isinstance(result, SaolError) else Reply(encode(result.as_dict()))
        results = await self._committer.call([one.call(route) for one in asked], len(body))
        if errors := [result for result in results if isinstance(result, SaolError)]:
            gravest = max(errors, key=status_of)
            shown = [failure_of(one) if isinstance(one, SaolError) else one.as_dict() for one in results]
            return failed(gravest, place=f"item {results.index(gravest) + 1}", results=shown)
        if route == "/decide":
            return Reply(encode([result.as_dict() for result in results]))
        return Reply(encode(sum(results, Receipt()).as_dict()))

    def _take_events(self, body: bytes) -> Reply:
        receipt = self._ledger.receive(bodies.lines_of(body), stamp=True, **self._reading)
        return Reply(encode(receipt.as_dict()))

    async def _read(self, route: str, query: bytes) -> Reply:
        if route == "/health":
            if not await self._committer.is_healthy():
                # Anyone may ask, so the cause, which names the store, is left to /status.
                raise StoreError("the store is failing.")
            return Reply(b'{"ok":true}')
        if route == "/metrics":
            return self._metrics.beside(await self._quick_reader.run(partial(metrics.of_log, self._location)))
        if route == "/openapi.json":
            return Reply(encode(openapi.document(self._access.needs_token)))
        read, options = READS[route]
        reader = self._slow_reader if options else self._quick_reader
        return await reader.run(partial(read, self._location, **requests.options_of(query, options)))


def _rehearse(settings: Settings) -> None:
    """Make each kind of call on a log in memory, so that all its kernels are compiled."""
    problem, values = settings.problem_type, {"a": 1.0, "b": 1.0}
    context, outcome = (
        list(values) if problem.is_paired else values,
        1.0 if problem.has_outcome_column else values,
    )
    with open_log(MEMORY, **settings.options()) as ledger:
        # A value that the settings rule out fails alone.
        ledger.call_together([Decide(context, "a"), Decide(context, "b"), Observe("a", outcome)])
        ledger.receive([b'{"id": "c", "a": 1}', b'{"id": "c", "a": 1}'], stamp=True)
