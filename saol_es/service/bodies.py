"""Receiving a request's body, within the limits of size and time."""

import asyncio
import zlib
from contextlib import suppress

import msgspec
from starlette.types import Message, Receive, Scope

from saol_es.service.replies import RefusedError
from saol_es.service.requests import malformed

MOST_CALL_BYTES = 1 << 20
MOST_EVENT_BYTES = 16 << 20
MOST_RECORDS = 250_000
MOST_ARRIVING_BYTES = 128 << 20
_SECONDS_TO_SEND = 60
_SLICE_BYTES = 4_096


class Bodies:
    def __init__(self) -> None:
        # What has come so far of all the bodies that are not whole yet.
        self._arriving_bytes = 0

    async def receive(self, scope: Scope, receive: Receive, most: int) -> bytes:
        headers = dict(scope["headers"])
        if int(headers.get(b"content-length", 0)) > most:
            raise _too_large(most)
        message = await receive()
        is_whole = message["type"] == "http.request" and not message.get("more_body")
        body: bytes = message.get("body", b"") if is_whole else await self._rest(message, receive, most)
        encoding = headers.get(b"content-encoding", b"identity").lower()
        body = body if encoding == b"identity" else _inflated(body, encoding, most)
        if len(body) > most:
            raise _too_large(most)
        return body

    async def _rest(self, message: Message, receive: Receive, most: int) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(_SECONDS_TO_SEND):
                while message["type"] == "http.request":
                    body += (part := message.get("body", b""))
                    self._arriving_bytes += len(part)
                    if len(body) > most or not message.get("more_body"):
                        return bytes(body)
                    if self._arriving_bytes > MOST_ARRIVING_BYTES:
                        raise RefusedError(429, "busy", "too many large bodies are arriving. Try again.")
                    message = await receive()
        except TimeoutError:
            raise RefusedError(408, "too_slow", f"the body took over {_SECONDS_TO_SEND} s to come.") from None
        finally:
            self._arriving_bytes -= len(body)
        raise malformed("the connection closed before the body was whole")


def lines_of(body: bytes) -> list[bytes]:
    """The records of JSON Lines, or of the one array that some shippers send instead."""
    records = body.removeprefix(b"\xef\xbb\xbf").rstrip().split(b"\n", MOST_RECORDS)
    if body.lstrip().startswith(b"["):
        with suppress(msgspec.DecodeError, RecursionError):  # Then it is a bad line, and is set aside as one.
            members = msgspec.json.decode(body, type=list[msgspec.Raw])
            records = [bytes(record).replace(b"\n", b" ") for record in members[: MOST_RECORDS + 1]]
    if len(records) > MOST_RECORDS:
        raise RefusedError(
            413, "too_large", f"a body takes at most {MOST_RECORDS:,} records. Send it in parts."
        )
    return records


def _inflated(packed: bytes, encoding: bytes, most: int) -> bytes:
    if encoding not in (b"gzip", b"deflate"):
        raise RefusedError(415, "unknown_encoding", "a body may be compressed with gzip or deflate only.")
    if len(packed) > most:
        raise _too_large(most)
    body, rest = bytearray(), memoryview(packed)
    # A shipper may join gzip members. Slices are short, since zlib copies all that follows a member's end.
    while rest and len(body) <= most:
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        while rest and not inflater.eof and len(body) <= most:
            try:
                body += inflater.decompress(rest[:_SLICE_BYTES], most + 1 - len(body))
            except zlib.error as error:
                raise malformed(f"the body cannot be decompressed: {error}") from None
            rest = rest[min(len(rest), _SLICE_BYTES) - len(inflater.unused_data) :]
        if not inflater.eof and len(body) <= most:
            raise malformed("the compressed body is cut short")
    return bytes(body)


def _too_large(most: int) -> RefusedError:
    return RefusedError(413, "too_large", f"this route takes at most {most >> 20} MiB. Send it in parts.")
