"""What the service answers, in success and in failure."""

import logging
from typing import Any

import msgspec

from saol_es.display import as_json
from saol_es.model.errors import ConflictError, InputError, SaolError, StoreError

JSON = b"application/json"

# As `json_text` would give it, in a tenth of the time.
encode = msgspec.json.Encoder(enc_hook=as_json).encode

_HEADERS = {
    401: [(b"www-authenticate", b"Bearer")],
    429: [(b"retry-after", b"1")],
    503: [(b"retry-after", b"1")],
}


class Reply(msgspec.Struct, gc=False):
    body: bytes
    status: int = 200
    media_type: bytes = JSON
    headers: tuple[tuple[bytes, bytes], ...] = ()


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
    status, fields = status_of(error), msgspec.structs.asdict(failure_of(error))
    return Reply(encode(fields | more), status, headers=tuple(_HEADERS.get(status, ())))
