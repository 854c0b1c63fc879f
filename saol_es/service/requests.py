"""What a request may say. Nothing here can name a path or a plugin."""

import json
from datetime import datetime
from typing import Annotated, Any, get_origin
from urllib.parse import parse_qs

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple

from saol_es.model.errors import InputError
from saol_es.service.replies import RefusedError, encode
from saol_es.writing.live.calls import Decide, Observe

MOST_ITEMS = 10_000

Name = str | int
Time = Annotated[str, Meta(description="ISO 8601", examples=["2024-03-01T14:00:00Z"])]
Values = dict[str, float | None]


class Strict(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """No shape nests deeper than three levels, so a deeper body is refused where it leaves the shape."""


class Question(Strict):
    """A round to decide. A retry with the same `id` gets the same decision."""

    # In the order of the fields of `Decide`.
    context: dict[str, float | Values | None] | list[Name] | None = None
    id: Name | None = None
    time: Time | None = None
    stream: Name | None = None
    issued: Time | None = None
    decision: float | int | str | bool | None = None
    propensity: float | None = None
    series: Name | None = None
    features: dict[str, float | str | bool | None] | None = None

    def call(self, route: str) -> Decide:
        return Decide(*astuple(self))


class Answer(Strict):
    """The outcome of the round with that `id`; or where rounds have no ids, with that number or `time`."""

    outcome: float | int | str | bool | Values
    id: Name | None = None
    time: Time | None = None
    stream: Name | None = None
    known: Time | None = None
    series: Name | None = None

    def call(self, route: str) -> Observe:
        key = self._moment() if self.id is None else self.id
        return Observe(key, self.outcome, self.stream, self.known, route == "/correct", self.series)

    def _moment(self) -> datetime:
        try:
            return datetime.fromisoformat(self.time or "")
        except ValueError:
            raise InputError('name the round by its "id", or by its "time" in ISO 8601.') from None


QUESTIONS = msgspec.json.Decoder(Question | list[Question])
ANSWERS = msgspec.json.Decoder(Answer | list[Answer])
_KEYWORDS = {"from": "first", "to": "last"}
_ALIASES = {"first": "from", "last": "to", "by_id": "id"}


def options_of(query: bytes, types: dict[str, Any]) -> dict[str, Any]:
    """Keywords from a query that spells them as the command or Python does. A flag needs no value."""
    given = {}
    for spelling, values in parse_qs(query.decode("latin-1"), keep_blank_values=True).items():
        name = _ALIASES.get(spelling, spelling.replace("-", "_"))
        keyword, is_list = _KEYWORDS.get(name, name), get_origin(types.get(name)) is list
        if name not in types or keyword in given or (values[1:] and not is_list):
            raise malformed(f"the option {name!r} is given twice, or is not one that /openapi.json lists")
        value = values if is_list else values[0] or ("true" if types[name] is bool else "")
        try:
            given[keyword] = msgspec.convert(value, types[name], strict=False)
        except msgspec.ValidationError as error:
            raise malformed(f"the option {name!r} is not as /openapi.json describes it: {error}") from None
    return given


def decoded(body: bytes, decoder: "msgspec.json.Decoder[Any]") -> Any:
    try:
        asked = decoder.decode(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise malformed(f"the body is not as /openapi.json describes it: {error}") from None
    if isinstance(asked, list) and len(asked) > MOST_ITEMS:
        raise RefusedError(413, "too_large", f"a list takes at most {MOST_ITEMS:,} items. Send it in parts.")
    # Of a key that stands twice only the last was kept. Every key has its colon, so few bodies need a look.
    if body.count(b":") != encode(asked).count(b":") or b"\\u003" in body:
        json.loads(body, object_pairs_hook=_require_unique, parse_int=str)
    return asked


def _require_unique(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise malformed("an object in the body has the same key twice")


def malformed(cause: str) -> RefusedError:
    return RefusedError(400, "malformed", f"{cause}.")
