"""The OpenAPI document, made from the same shapes that requests are checked against."""

from collections.abc import Callable
from typing import Any

import msgspec

from saol_es import __version__
from saol_es.service import reads, requests
from saol_es.service.replies import Failure, Reply

READS: dict[str, tuple[Callable[..., Reply], type[requests.Strict]]] = {
    "/status": (reads.status, requests.NoOptions),
    "/audit": (reads.audit, requests.AuditOptions),
    "/explain": (reads.explain, requests.ExplainOptions),
    "/checkpoint": (reads.checkpoint, requests.NoOptions),
    "/report": (reads.report, requests.Range),
}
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


class Receipt(msgspec.Struct):
    """What became of the records, once they were durable."""

    rows: int
    added: int
    settled: int
    corrected: int
    repeats: int
    parked: int
    rejected: int


def document(needs_token: bool) -> dict[str, Any]:
    shapes = (requests.QUESTIONS.type, requests.ANSWERS.type, Decision | list[Decision], Receipt, Failure)
    (questions, answers, decisions, receipt, failure), components = msgspec.json.schema_components(
        shapes, ref_template="#/components/schemas/{name}"
    )

    def operation(summary: str | None, gives: dict[str, Any], **more: Any) -> dict[str, Any]:
        failures = {
            status: {"description": text, "content": _json(failure)} for status, text in _FAILURES.items()
        }
        return {
            "summary": summary,
            "responses": {"200": {"description": "Done.", "content": gives}} | failures,
        } | more

    def write(path: str, takes: dict[str, Any], gives: dict[str, Any]) -> dict[str, Any]:
        body = {"required": path != "/events", "content": takes}
        return {"post": operation(WRITES[path], _json(gives), requestBody=body)}

    anything = _json({"type": "object"})
    paths = {
        "/decide": write("/decide", _json(questions), decisions),
        "/observe": write("/observe", _json(answers), receipt),
        "/correct": write("/correct", _json(answers), receipt),
        "/events": write("/events", _json({}) | _text("application/x-ndjson") | _text("text/plain"), receipt),
    }
    for path, (read, shape) in READS.items():
        gives = _text("text/html") if path == "/report" else anything
        paths[path] = {"get": operation(read.__doc__, gives, parameters=_parameters(shape))}
    paths["/health"] = {"get": operation("Whether the store works.", anything, security=[])}
    paths["/metrics"] = {"get": operation("Figures for Prometheus.", _text("text/plain"))}
    paths["/openapi.json"] = {"get": operation("This document.", anything)}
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


def _parameters(shape: type[requests.Strict]) -> list[dict[str, Any]]:
    """A query has no null: an option is simply left out."""
    properties = msgspec.json.schema(shape)["$defs"][shape.__name__]["properties"]
    return [
        {
            "name": name,
            "in": "query",
            "schema": next(one for one in schema.get("anyOf", [schema]) if one.get("type") != "null"),
        }
        for name, schema in properties.items()
    ]
