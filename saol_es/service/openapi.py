"""The OpenAPI document, made from the same shapes that requests are checked against."""

from typing import Any

import msgspec

from saol_es import __version__
from saol_es.service.reads import READS
from saol_es.service.replies import Failure
from saol_es.service.requests import ANSWERS, QUESTIONS
from saol_es.writing.receipt import Receipt

WRITES = {
    "/decide": "Decide a round, or each in a list. The reply comes once the decision is durable.",
    "/observe": "Give a round its outcome, or each in a list.",
    "/correct": "Revise an outcome, or each in a list. Issued decisions never change.",
    "/events": "Take in JSON Lines, as from a feed. Bad records are set aside, and repeats change nothing.",
}
_FAILURES = {
    "400": "The request is malformed.",
    "401": "The token is missing or wrong.",
    "403": "Another site's page made the request, or the token is for reading only.",
    "408": "The body came too slowly.",
    "409": "It contradicts what the log holds.",
    "413": "The request is past a limit of size.",
    "415": "The body is compressed in an unknown way.",
    "422": "The log refuses a value.",
    "429": "Too many requests are waiting. Nothing was done.",
    "500": "The log is damaged, or the service failed.",
    "503": "The store is failing. A write is whole or absent, and is safe to repeat with its id.",
}


class Decision(msgspec.Struct):
    """A decision as it was issued."""

    value: float | int | str | dict[str, float] | None
    weights: dict[str, float | None]
    offset: float | None
    probability: float | None
    stream: str
    series: str
    round: int
    id: str | None
    time: str | None
    issued: str | None
    quantiles: dict[str, float]


def document(needs_token: bool) -> dict[str, Any]:
    counts = [(name, int) for name, value in Receipt().as_dict().items() if isinstance(value, int)]
    (questions, answers, decisions, receipt, failure), components = msgspec.json.schema_components(
        (
            QUESTIONS.type,
            ANSWERS.type,
            Decision | list[Decision],
            msgspec.defstruct("Receipt", counts),
            Failure,
        ),
        ref_template="#/components/schemas/{name}",
    )
    failures = {
        status: {"description": text, "content": _json(failure)} for status, text in _FAILURES.items()
    }

    def operation(summary: str | None, gives: dict[str, Any], **more: Any) -> dict[str, Any]:
        done = {"200": {"description": "Done.", "content": gives}}
        return {"summary": summary, "responses": done | failures, **more}

    def write(path: str, takes: dict[str, Any], gives: dict[str, Any]) -> dict[str, Any]:
        body = {"required": path != "/events", "content": takes}
        return {"post": operation(WRITES[path], _json(gives), requestBody=body)}

    anything = _json({"type": "object"})
    paths = {
        "/decide": write("/decide", _json(questions), decisions),
        "/observe": write("/observe", _json(answers), receipt),
        "/correct": write("/correct", _json(answers), receipt),
        "/events": write("/events", _json({}) | _text("application/x-ndjson") | _text("text/plain"), receipt),
        "/health": {"get": operation("Whether the store works.", anything, security=[])},
        "/metrics": {"get": operation("Figures for Prometheus.", _text("text/plain"))},
        "/openapi.json": {"get": operation("This document.", anything)},
    }
    for path, (read, options) in READS.items():
        gives = _text("text/html") if path == "/report" else anything
        takes = [
            {"name": name, "in": "query", "schema": msgspec.json.schema(options[name])} for name in options
        ]
        paths[path] = {"get": operation(read.__doc__, gives, parameters=takes)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "saol-es", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if needs_token else [],
    }


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}


def _text(media_type: str) -> dict[str, Any]:
    return {media_type: {"schema": {"type": "string"}}}
