"""What a request may say. Nothing here can name a path or a plugin."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import astuple
from starlette.types import Scope

from saol_es.model.errors import InputError
from saol_es.service.replies import RefusedError, encode
from saol_es.writing.live.calls import Decide, Observe

MOST_ITEMS = 10_000

Name = str | int
Time = Annotated[str, Meta(description="ISO 8601", examples=["2024-03-01T14:00:00Z"])]
Values = dict[str, float | None]
Count = Annotated[int, Meta(ge=0, lt=1 << 53)]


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


class NoOptions(Strict):
    pass


class Range(Strict):
    first: str | None = field(default=None, name="from")
    last: str | None = field(default=None, name="to")
    stream: str | None = None
    timezone: str | None = None
    as_known_at: str | None = None
    corrections: bool = True


class AuditOptions(Range):
    by: Literal["day", "week", "month", "quarter", "year", "horizon"] | None = None
    loss: Literal["square", "absolute", "pinball", "percentage", "log", "linear", "quadratic"] | None = None
    quantile: float | None = None
    mix: bool = False
    switches: Count | None = None
    worst: bool = False
    window: list[Count] = field(default_factory=list)
    expected: bool = False
    bound: bool = True


class ExplainOptions(Strict):
    # A number, a time or an id.
    round: str | None = None
    # An id, even if it looks like a number.
    id: str | None = None
    stream: str | None = None
    timezone: str | None = None


Options = TypeVar("Options", bound=Strict)

QUESTIONS = msgspec.json.Decoder(Question | list[Question])
ANSWERS = msgspec.json.Decoder(Answer | list[Answer])
_ALIASES = {"first": "from", "last": "to", "by_id": "id"}


def options_of(scope: Scope, shape: type[Options]) -> Options:
    """The query's options, spelled as for the command or for Python. A flag needs no value."""
    given: dict[str, Any] = {}
    for spelling, value in parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True):
        name = _ALIASES.get(spelling, spelling.replace("-", "_"))
        if name == "window":
            given.setdefault(name, []).append(value)
        elif name in ("quantile", "switches") and value.lower() == "null":
            raise malformed(f"the option {name!r} takes a number")
        elif name in given:
            raise malformed(f"the option {name!r} is given twice")
        else:
            given[name] = value or ("true" if name in ("mix", "worst", "expected") else "")
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise malformed(f"the query is not as /openapi.json describes it: {error}") from None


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
