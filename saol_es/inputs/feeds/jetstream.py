"""Following a NATS JetStream subject, in order, from the position that the log has committed.

Redelivery would reorder messages, so it is never relied on. A durable consumer is kept only while it
stands exactly where the log does. Otherwise another is made there, under a name never used before,
so that a copy of the log can share no consumer with it unnoticed.
"""

import re
import secrets
import threading
import time
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np
from attrs import evolve

from saol_es.inputs.feeds.broker import Broker, Msg, OutageError, connected
from saol_es.inputs.reading import parse_messages
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Reject, Rows
from saol_es.model.errors import InputError
from saol_es.model.limits import RECONNECT_SECONDS
from saol_es.model.urls import ServerUrl, parse_url

_FORM = "nats://USER:PASSWORD@HOST:PORT/SUBJECT"
_OPTIONS = ("stream", "token", "credentials", "reconnect_seconds")
_BATCH_MESSAGES = 8_192
_POLL_SECONDS = 0.25
# Long, since a commit may wait for a compiler or a database, and a crash is not made good by redelivery.
_ACK_WAIT_NANOSECONDS = 3_600 * 10**9

# Rows, and the cursor to commit with them.
_Batch = tuple[Rows, bytes]


class _Position(NamedTuple):
    stream: str = ""
    # The last message taken. With a time but no sequence, the next is the first one stored after that time.
    sequence: int = 0
    nanoseconds: int = 0
    # Up to this sequence, each message was taken, was on another subject, or was reported as lost.
    accounted: int = 0
    consumer: str = ""
    deliveries: int = 0
    # Earlier consumers, which may still be on the server.
    retired: tuple[str, ...] = ()


def _parsed(url: str) -> ServerUrl:
    if not url.startswith(("nats:/", "tls:/")):
        scheme = re.split(r"\W", url)[0]
        raise InputError(f"a feed is a JSON Lines file or a nats:// URL, not a {scheme}:// URL.")
    parts = parse_url(url, _FORM, _OPTIONS)
    if not (parts.hosts and re.fullmatch(r"[^\s.]+(\.[^\s.]+)*", parts.path)):
        raise InputError(f"{parts.shown()} needs a host and a subject. Write it as {_FORM}.")
    if not re.fullmatch(r"[^\s.*>]*", parts.options.get("stream", "")):
        raise InputError(f"{parts.shown()}: a stream's name has no space, dot or wildcard.")
    return parts


def feed_name(url: str) -> str:
    """The URL without its secrets."""
    return _parsed(url).shown("stream")


def consume(
    url: str, cursor: bytes | None, request: Request, *, stop: threading.Event, until_idle: bool = False
) -> Iterator[_Batch]:
    """Yield the messages after a cursor, each batch with its own cursor, until told to stop.

    Asking for the next batch says that the last is committed. Only then is it acknowledged, and more pulled.
    """
    feed, has_worked, deadline = _Feed(_parsed(url), cursor, request), False, None
    patience = feed.url.seconds("reconnect_seconds", RECONNECT_SECONDS if until_idle else np.inf)
    while not stop.is_set():
        try:
            with connected(feed.url) as feed.broker:
                yield from feed.attach()
                has_worked, deadline = True, None
                if (yield from feed.read(stop, until_idle)):
                    return
        except OutageError as outage:
            if not has_worked:
                raise InputError(f"{feed.name} cannot be followed: {outage}.") from None
            if deadline is None:
                deadline = time.monotonic() + patience
                warnings.warn(f"{feed.name}: {outage}. Connecting again.", stacklevel=1)
            if time.monotonic() >= deadline:
                raise InputError(
                    f"{feed.name} did not come back within {patience:g} s: {outage}. "
                    "All that was acknowledged is in the log. Run the same command again."
                ) from None
        stop.wait(_POLL_SECONDS)


class _Feed:
    broker: Broker

    def __init__(self, url: ServerUrl, cursor: bytes | None, request: Request) -> None:
        self.url, self.name, self._request = url, url.shown("stream"), request
        self.position = _Position(*msgpack.unpackb(cursor, use_list=False) if cursor else ())

    def _batch(
        self, messages: Sequence[Msg] = (), sequences: Sequence[int] = (), losses: tuple[Reject, ...] = ()
    ) -> _Batch:
        payloads, numbers = [message.data for message in messages], np.array(sequences, np.int64)
        rows = parse_messages(payloads, numbers, evolve(self._request, source=self.name, unit="message"))
        return evolve(rows, rejects=rows.rejects + losses), msgpack.packb(self.position)

    def _stream_info(self, stream: str) -> dict[str, Any]:
        if not (info := self.broker.ask(f"STREAM.INFO.{stream}")):
            raise OutageError(f"there is no JetStream stream {stream}")
        return info

    def _find_stream(self) -> str:
        if named := self.url.options.get("stream"):
            return named
        names: list[str] = self.broker.ask("STREAM.NAMES", subject=self.url.path).get("streams") or []
        if not names:
            raise OutageError("no JetStream stream takes that subject")
        if len(names) > 1:
            raise InputError(f"{self.name} spans the streams {', '.join(names)}. Name one with ?stream=NAME.")
        return names[0]

    def attach(self) -> Iterator[_Batch]:
        """See that a consumer stands where the log does."""
        stream, old = self._find_stream(), self.position
        info = self._stream_info(stream)
        retention, first = info["config"]["retention"], info["state"]["first_seq"]
        if retention == "workqueue":
            raise InputError(
                f"{self.name}: stream {stream} is a work queue, which cannot be read from a position. "
                "Give it limits or interest retention."
            )
        if not self._holds_position(stream, info["state"]["last_seq"]):
            if old.stream:
                warnings.warn(
                    f"{self.name}: stream {stream} was made anew or lost its end since message "
                    f"{old.sequence}. It is being read from the first message stored after that one.",
                    stacklevel=1,
                )
            self.position = _Position(stream, 0, old.nanoseconds, max(first - 1, 0))
        elif self._is_in_step():
            self._delete_retired()
            return
        # The name is committed first, so that no crash leaves behind a consumer that no log knows.
        retired = tuple(filter(None, (*old.retired, old.consumer)))
        self.position = self.position._replace(
            consumer=f"saol-{secrets.token_hex(8)}", deliveries=0, retired=retired
        )
        yield self._batch()
        if retention != "interest":  # There, messages go with the last consumer that wants them.
            self._delete_retired()
        self._create_consumer()
        self._delete_retired()

    def _holds_position(self, stream: str, last_sequence: int) -> bool:
        """Whether sequence numbers still mean what they did."""
        position = self.position
        if stream != position.stream or last_sequence < max(position.sequence, position.accounted):
            return False
        found = position.sequence and self.broker.ask(f"STREAM.MSG.GET.{stream}", seq=position.sequence)
        if not found:
            return True
        stored = np.datetime64(found["message"]["time"].removesuffix("Z"), "ns")
        return int(stored.astype(np.int64)) == position.nanoseconds

    def _is_in_step(self) -> bool:
        position = self.position
        info = self.broker.ask(f"CONSUMER.INFO.{position.stream}.{position.consumer}")
        return bool(info) and (
            (info["delivered"]["consumer_seq"], info["num_ack_pending"]) == (position.deliveries, 0)
        )

    def _create_consumer(self) -> None:
        position, subject = self.position, self.url.path
        start = {"deliver_policy": "by_start_sequence", "opt_start_seq": position.sequence + 1}
        if position.nanoseconds and not position.sequence:
            after = np.datetime64(position.nanoseconds + 1, "ns")
            start = {"deliver_policy": "by_start_time", "opt_start_time": f"{after}Z"}
        config = start | {
            "durable_name": position.consumer,
            "filter_subject": subject,
            "ack_policy": "all",
            "ack_wait": _ACK_WAIT_NANOSECONDS,
        }
        operation = f"CONSUMER.CREATE.{position.stream}.{position.consumer}.{subject}"
        try:
            roomy = config | {"max_ack_pending": 2 * _BATCH_MESSAGES}
            self.broker.ask(operation, stream_name=position.stream, config=roomy)
        except OutageError as refusal:
            if "ack pending" not in str(refusal):
                raise
            # Asked for no number, the server grants one within its limits.
            self.broker.ask(operation, stream_name=position.stream, config=config)

    def _delete_retired(self) -> None:
        for consumer in self.position.retired:
            self.broker.ask(f"CONSUMER.DELETE.{self.position.stream}.{consumer}")
        self.position = self.position._replace(retired=())

    def read(self, stop: threading.Event, until_idle: bool) -> Generator[_Batch, None, bool]:
        """Yield batches while the consumer stays in step. Return whether the feed is done."""
        stream, consumer, saved = self.position.stream, self.position.consumer, self.position
        info, is_idle = self._stream_info(stream), False
        granted = self.broker.ask(f"CONSUMER.INFO.{stream}.{consumer}").get("config", {})
        limits = [granted.get(name, 0) for name in ("max_batch", "max_ack_pending")]
        batch = min([_BATCH_MESSAGES, *(limit for limit in limits if limit > 0)])
        while not (stop.is_set() or (is_idle and until_idle)):
            most, wait_seconds = (1, _POLL_SECONDS) if is_idle else (batch, 0)
            pulled = self.broker.pull(stream, consumer, most, wait_seconds)
            stored_before, info = info["state"]["last_seq"], self._stream_info(stream)
            if (sequences := self._advance(pulled)) is None:
                return False
            losses, is_idle = self._losses(info, sequences), not pulled
            accounted = sequences[-1] if pulled else stored_before
            self.position = self.position._replace(
                accounted=max(self.position.accounted, accounted, info["state"]["first_seq"] - 1)
            )
            if pulled or losses:
                yield self._batch(pulled, sequences, losses)
                saved = self.position
            if pulled:
                self.broker.acknowledge(pulled[-1])
        if self.position != saved:
            yield self._batch()
        return True

    def _advance(self, messages: list[Msg]) -> list[int] | None:
        """Move past the messages and return their sequences, unless a delivery was missed or repeated."""
        position, sequences = self.position, []
        last, deliveries, stored = position.sequence, position.deliveries, position.nanoseconds
        for message in messages:
            # The subject for its acknowledgement tells where it stands. A longer form has two more tokens.
            tokens = message.reply.split(".")
            attempt, sequence, ordinal, stored = map(int, tokens[4:8] if len(tokens) == 9 else tokens[6:10])
            if attempt != 1 or ordinal != deliveries + 1 or sequence <= last:
                return None
            sequences.append(sequence)
            last, deliveries = sequence, ordinal
        self.position = self.position._replace(sequence=last, deliveries=deliveries, nanoseconds=stored)
        return sequences

    def _losses(self, info: dict[str, Any], taken: list[int]) -> tuple[Reject, ...]:
        """Report the messages that the stream dropped unread. Where they were surely ours, keep a record."""
        config, low, high = info["config"], self.position.accounted + 1, info["state"]["first_seq"] - 1
        is_ours = self.url.path == ">" or config.get("subjects") == [self.url.path]
        if is_ours and taken:
            high = max(high, taken[-1])
        count = high - low + 1 - (bisect_right(taken, high) - bisect_left(taken, low))
        # Under interest retention, messages on other subjects go as soon as they come.
        if count <= 0 or (config["retention"] == "interest" and not is_ours):
            return ()
        reason = (
            f"{self.name}: {count:,} of messages {low} to {high} left stream {config['name']} unread, by its "
            f"limits or a purge. {'They' if is_ours else 'Any that were on this subject'} are not in the log."
        )
        warnings.warn(reason, stacklevel=1)
        return (Reject(low, reason),) if is_ours else ()
