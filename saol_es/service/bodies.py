"""Receiving a request's body, within the limits of size and time."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from saol_es.service.replies import Limit, RefusedError
from saol_es.service.requests import malformed

Receive = Callable[[], Awaitable[dict[str, Any]]]

MOST_CALL_BYTES = 1 << 20
MOST_EVENT_BYTES = 16 << 20
MOST_RECORDS = 250_000
MOST_ARRIVING_BYTES = 128 << 20
_SECONDS_TO_SEND = 60


async def body_of(headers: dict[bytes, bytes], receive: Receive, most: int, arriving: Limit) -> bytes:
    """`arriving` counts what has come so far of all the bodies that are not whole yet."""
    encoding = headers.get(b"content-encoding", b"identity").lower()
    if encoding not in (b"identity", b"gzip"):
        raise RefusedError(415, "unknown_encoding", "a body may be compressed with gzip only.")
    _require_within(int(headers.get(b"content-length", 0)), most)
    message = await receive()
    body: bytes = message.get("body", b"")
    if message.get("more_body"):
        body = await _whole(message, receive, most, arriving)
    if encoding == b"gzip":
        body = await asyncio.to_thread(_unzipped, body, most)
    _require_within(len(body), most)
    return body


async def _whole(message: dict[str, Any], receive: Receive, most: int, arriving: Limit) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_TO_SEND):
            while message["type"] == "http.request":
                body += message["body"]
                arriving.take(len(message["body"]))
                _require_within(len(body), most)
                if not message["more_body"]:
                    return bytes(body)
                message = await receive()
    except TimeoutError:
        raise RefusedError(408, "too_slow", f"the body took over {_SECONDS_TO_SEND} s to come.") from None
    finally:
        arriving.used -= len(body)
    raise malformed("the connection closed before the body was whole")


def _unzipped(packed: bytes, most: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(packed)).read(most + 1)
    except (EOFError, OSError, zlib.error) as error:
        raise malformed(f"the body cannot be decompressed: {error}") from None


def _require_within(size: int, most: int) -> None:
    if size > most:
        raise RefusedError(413, "too_large", f"this route takes at most {most >> 20} MiB. Send it in parts.")


def lines_of(body: bytes) -> list[bytes]:
    """The records of JSON Lines, or of the one array that some shippers send instead."""
    records = body.removeprefix(b"\xef\xbb\xbf").rstrip().split(b"\n", MOST_RECORDS)
    with suppress(msgspec.DecodeError, RecursionError):  # A bad array is a bad line, and is set aside as one.
        members = msgspec.json.decode(body, type=list[msgspec.Raw])
        records = [bytes(record).replace(b"\n", b" ") for record in members[: MOST_RECORDS + 1]]
    if len(records) > MOST_RECORDS:
        raise RefusedError(
            413, "too_large", f"a body takes at most {MOST_RECORDS:,} records. Send it in parts."
        )
    return records
