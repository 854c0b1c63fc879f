"""The routes, and what every request passes through on its way to one."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from saol_es.ledger import Ledger
from saol_es.ledger import open as open_log
from saol_es.model.errors import SaolError, StoreError
from saol_es.model.settings import Settings
from saol_es.service import bodies, metrics, openapi, requests
from saol_es.service.access import Access
from saol_es.service.commits import Committer
from saol_es.service.readers import Reader
from saol_es.service.replies import RefusedError, Reply, encode, failed, failure_of, status_of
from saol_es.storage import MEMORY
from saol_es.writing.commit.creation import is_due_a_revision
from saol_es.writing.live.calls import Decide, Observe
from saol_es.writing.receipt import Receipt

Handler = Callable[[Scope, Receive], Awaitable[Reply]]

_OF_READS = ((b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff"))


class Service:
    def __init__(self, ledger: Ledger, reading: Mapping[str, Any]) -> None:
        self._ledger, self._reading, self._bodies = ledger, reading, bodies.Bodies()
        self._metrics = metrics.Metrics(lambda: self._committer.waiting_calls)
        self._committer: Committer = Committer(ledger, self._metrics.commits.observe)
        # A scrape must not wait behind a long audit.
        self._quick_reader, self._slow_reader = Reader(), Reader()

    def warm_up(self) -> None:
        """Have the rule compiled, and mistaken options refused, before the first request."""
        self._ledger.receive([], **self._reading)
        history = self._ledger.history()
        _rehearse(history.settings)
        if is_due_a_revision(history):
            _rehearse(history.settings.upgraded())

    def application(self, access: Access, only: Collection[str] | None = None) -> ASGIApp:
        handlers: dict[str, Handler] = {
            **{path: partial(self._call, path) for path in ("/decide", "/observe", "/correct")},
            "/events": self._events,
            **{path: partial(self._read, path) for path in openapi.READS},
            "/health": self._health,
            "/metrics": self._scrape,
            "/openapi.json": partial(_constant, Reply(encode(openapi.document(access.needs_token)))),
        }
        endpoints = {
            path: _Endpoint(path, handler, access, self._metrics)
            for path, handler in handlers.items()
            if only is None or path in only
        }
        unknown = failed(RefusedError(404, "no_such_route", "/openapi.json lists the routes."))
        router = Router(
            [Route(path, endpoint) for path, endpoint in endpoints.items() if path not in openapi.WRITES],
            redirect_slashes=False,
            default=_Endpoint("other", partial(_constant, unknown), access, self._metrics),
            lifespan=self._lifespan,
        )
        # Matching patterns would cost a write a third as much as deciding it.
        writes: dict[object, ASGIApp] = {path: endpoints[path] for path in endpoints.keys() & openapi.WRITES}

        async def application(scope: Scope, receive: Receive, send: Send) -> None:
            await writes.get(scope.get("path"), router)(scope, receive, send)

        return application

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        yield
        for part in (self._quick_reader, self._slow_reader, self._committer):
            await part.close()

    async def _call(self, path: str, scope: Scope, receive: Receive) -> Reply:
        """A list of decisions is answered by a list, and a list of outcomes by one receipt."""
        body = await self._bodies.receive(scope, receive, bodies.MOST_CALL_BYTES)
        asked = requests.decoded(body, requests.QUESTIONS if path == "/decide" else requests.ANSWERS)
        if not isinstance(asked, list):
            [result] = await self._committer.submit([asked.call(path)], len(body))
            return failed(result) if isinstance(result, SaolError) else Reply(encode(result.as_dict()))
        results = await self._committer.submit([one.call(path) for one in asked], len(body))
        if path == "/decide":
            return _partly_failed(results) or Reply(encode([result.as_dict() for result in results]))
        return _partly_failed(results) or Reply(encode(sum(results, Receipt()).as_dict()))

    async def _events(self, scope: Scope, receive: Receive) -> Reply:
        def take() -> Receipt:
            return self._ledger.receive(bodies.lines_of(body), stamp=True, **self._reading)

        body = await self._bodies.receive(scope, receive, bodies.MOST_EVENT_BYTES)
        receipt = await self._committer.submit(take, len(body))
        return Reply(encode(receipt.as_dict()))

    async def _read(self, path: str, scope: Scope, receive: Receive) -> Reply:
        read, shape = openapi.READS[path]
        reader = self._quick_reader if shape is requests.NoOptions else self._slow_reader
        return await reader.run(read, self._committer.location, requests.options_of(scope, shape))

    async def _health(self, scope: Scope, receive: Receive) -> Reply:
        try:
            await self._committer.require_health()
        except RefusedError:
            raise
        except (SaolError, OSError):
            # Anyone may ask, so the cause, which names the store, is left to /status.
            raise StoreError("the store is failing.") from None
        return Reply(b'{"ok":true}')

    async def _scrape(self, scope: Scope, receive: Receive) -> Reply:
        of_log = await self._quick_reader.run(metrics.of_log, self._committer.location)
        return Reply(self._metrics.text(of_log), media_type=metrics.MEDIA_TYPE)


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


async def _constant(reply: Reply, scope: Scope, receive: Receive) -> Reply:
    return reply


def _partly_failed(results: list[Any]) -> Reply | None:
    """The gravest failure in a list, with what became of every item."""
    errors = [(at, result) for at, result in enumerate(results, 1) if isinstance(result, SaolError)]
    if not errors:
        return None
    item, error = max(errors, key=lambda pair: status_of(pair[1]))
    shown = [failure_of(one) if isinstance(one, SaolError) else one.as_dict() for one in results]
    return failed(error, place=f"item {item}", results=shown)


class _Endpoint:
    """Check who asks, answer every failure in JSON, and time the whole."""

    def __init__(self, route: str, handler: Handler, access: Access, figures: metrics.Metrics) -> None:
        self._route, self._handler, self._access, self._timings = route, handler, access, figures.requests
        self._methods = ("POST",) if route in openapi.WRITES else ("GET", "HEAD")
        self._headers = () if route in openapi.WRITES else _OF_READS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        try:
            self._access.check(scope)
            if scope["method"] in self._methods or self._route == "other":
                reply = await self._handler(scope, receive)
            else:
                reply = failed(RefusedError(405, "wrong_method", f"{self._route} takes {self._methods[0]}."))
                reply.headers = ((b"allow", ", ".join(self._methods).encode()),)
        except Exception as error:
            reply = failed(error)
        headers = [(b"content-type", reply.media_type), (b"content-length", b"%d" % len(reply.body))]
        headers += self._headers + reply.headers
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})
        self._timings(self._route, reply.status).observe(time.perf_counter() - started)
