"""What the service answers, in success and in failure."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from saol_es.display import as_json
from saol_es.model.errors import ConflictError, InputError, SaolError, StoreError

# As `json_text` would give it, in a tenth of the time.
encode = msgspec.json.Encoder(enc_hook=as_json).encode


class Reply(msgspec.Struct, gc=False):
    body: bytes
    status: int = 200
    media_type: str = "application/json"


class Failure(msgspec.Struct):
    """What went wrong. `code` is for programs, and `message` gives the cause and the way out."""

    code: str
    message: str
    place: str | None = None
    option: str | None = None


class RefusedError(SaolError):
    """A request that the service turns away before it reaches the log."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message, code=code)
        self.status = status


class Limit:
    """Counts something that all requests in hand share, and turns away the one that takes too much."""

    def __init__(self, most: int, what: str) -> None:
        self.used, self._most, self._what = 0, most, what

    def take(self, amount: int) -> None:
        """The amount counts as used even if it is refused, until the caller takes it off again."""
        self.used += amount
        if self.used > self._most:
            raise RefusedError(429, "busy", f"too many {self._what}. Nothing was done: try again.")

    @contextmanager
    def holding(self, amount: int) -> Iterator[None]:
        try:
            self.take(amount)
            yield
        finally:
            self.used -= amount


def status_of(error: SaolError) -> int:
    if isinstance(error, RefusedError):
        return error.status
    if isinstance(error, InputError):
        return 409 if isinstance(error, ConflictError) else 422
    return 503 if isinstance(error, StoreError) else 500


def failure_of(error: SaolError) -> Failure:
    """A query spells its options as Python does, so the error's own text serves."""
    return Failure(error.code, _as_valid(str(error)), error.place and _as_valid(error.place), error.option)


def _as_valid(text: str) -> str:
    """A message may quote text that is not valid UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def failed(error: Exception, **more: Any) -> Reply:
    if not isinstance(error, SaolError):
        logging.getLogger(__name__).error("a request failed unexpectedly", exc_info=error)
        error = SaolError("the service failed, and has logged why.", code="internal")
    return Reply(encode(msgspec.structs.asdict(failure_of(error)) | more), status_of(error))
