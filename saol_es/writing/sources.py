"""Files, frames, feeds and other logs' events, each taken through an intake."""

import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from saol_es.inputs import parse_messages, read, tail
from saol_es.model.errors import InputError
from saol_es.model.events import Events
from saol_es.storage.sealed import CURSOR, pack_note, unpack_note
from saol_es.writing.commit.writer import Writer
from saol_es.writing.gathering import gathered
from saol_es.writing.intake import Intake, Listener
from saol_es.writing.matching.incoming import Batch, copied, prepare
from saol_es.writing.matching.policy import DIRECT_CALL, Policy
from saol_es.writing.prefetch import prefetched
from saol_es.writing.reading import Reading
from saol_es.writing.receipt import Receipt
from saol_es.writing.staging import Stager


def ingest(
    writer: Writer, source: Any, policy: Policy, options: Mapping[str, Any], on_batch: Listener
) -> Receipt:
    reading = Reading(writer, options)
    stager = Stager(writer, evolve(policy, zones=reading.zones), reading.zone)
    intake = Intake(writer, stager, on_batch)
    rows = read(source, evolve(reading.request, log=reading.of_the_log(policy)))

    def batches() -> Generator[Batch | None, None, None]:
        for batch in prefetched(gathered(rows, stager.prepare)):
            if batch and batch.streams and not batch.rows.only_settles:
                reading.require_subjects(batch.rows)
                intake.notes, stager.zone = reading.notes_for(batch), reading.zone
            yield batch

    try:
        with closing(batches()) as ready:
            intake.take_all(ready)
    except InputError as error:
        error.aftermath = _aftermath(writer, intake.receipt)
        raise
    return intake.receipt


def _aftermath(writer: Writer, receipt: Receipt) -> str:
    if not (receipt.rows or receipt.settled):
        return "Nothing was written."
    with writer.in_step():
        rounds = sum(tip.rounds for tip in writer.log.read_tips().values())
    rows = "The first row is" if receipt.rows == 1 else f"The first {receipt.rows:,} rows are"
    return (
        f"{rows} in the log, which now holds {rounds:,} round{'s' * (rounds != 1)}. Put it right, and "
        "run the same command again."
    )


def follow(
    writer: Writer,
    source: str,
    policy: Policy,
    options: Mapping[str, Any],
    on_batch: Listener,
    stop: threading.Event,
    until_idle: bool,
) -> Receipt:
    """A feed's position is committed with its events, and the feed resumes only after that commit."""
    name, feed = _feed(source)
    reading, note = Reading(writer, options), (CURSOR, name)
    intake, saved = Intake(writer, Stager(writer, policy, reading.zone), on_batch), writer.store.note(*note)
    request = evolve(reading.request, source=source, is_feed=True)
    with closing(feed(unpack_note(note, saved), request, stop=stop, until_idle=until_idle)) as batches:
        for rows, cursor in batches:
            batch = prepare(writer.log.settings, rows)
            intake.old_position, saved = {note: saved}, pack_note(note, cursor)
            intake.new_position, intake.notes = {note: saved}, reading.notes_for(batch)
            intake.take(batch)
    return intake.receipt


def _feed(source: str) -> tuple[str, Callable[..., Any]]:
    """The name under which a feed's position is saved, and what reads it from there."""
    if "://" not in source and not source.startswith("nats:/"):  # A Path has lost one slash.
        return str(Path(source).parent.resolve() / Path(source).name), partial(tail, source)
    from saol_es.inputs.feeds import jetstream  # An optional extra.

    return jetstream.feed_name(source), partial(jetstream.consume, source)


def receive(
    writer: Writer, lines: Sequence[bytes], source: str, policy: Policy, options: Mapping[str, Any]
) -> Receipt:
    reading = Reading(writer, options)
    rows = parse_messages(
        lines, np.arange(1, len(lines) + 1), evolve(reading.request, source=source, is_feed=True)
    )
    batch, intake = prepare(writer.log.settings, rows), Intake(writer, Stager(writer, policy, reading.zone))
    intake.notes = reading.notes_for(batch)
    return intake.take(batch).receipt


def append(writer: Writer, stream: str, events: Events) -> Receipt:
    return (
        Intake(writer, Stager(writer, DIRECT_CALL)).take(copied(writer.log.settings, stream, events)).receipt
    )
