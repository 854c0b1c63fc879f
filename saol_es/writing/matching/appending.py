"""Under `append`, a source is known by its first row, so that running it again resumes it."""

import hashlib

import numpy as np
from attrs import evolve

from saol_es.model.errors import StaleWriteError
from saol_es.model.events import OUTCOME, Events
from saol_es.storage.sealed import APPENDED, read_note
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.commit.writer import Writer
from saol_es.writing.matching.incoming import Batch, Part
from saol_es.writing.matching.match import match
from saol_es.writing.matching.policy import Matched, Policy, Progress

_VALUES_BEYOND_CHANCE = 16


def match_appended(
    writer: Writer, stream: OpenStream, batch: Batch, part: Part, progress: Progress, policy: Policy
) -> Matched:
    """As `match`, with the rounds that the log says the source has been given, even by another writer."""
    writer.finish_commit()
    note = progress.note or _note_for(stream, part.events)
    runs = read_note(writer.store, (APPENDED, note)) or ()

    def refresh(stream: OpenStream) -> bool:
        has_grown = writer.refresh(stream)
        if (read_note(writer.store, (APPENDED, note)) or ()) != runs:
            raise StaleWriteError(f"{writer.log.name}: another writer is appending the same source.")
        return has_grown

    found = progress._replace(note=note, runs=runs)
    if progress.note or not runs:
        return match(stream, batch, part, found, policy, refresh)
    matched = match(stream, batch, part, found, evolve(policy, corrections=False), refresh)
    agreed = part.events.records[: sum(count for _, count in runs), OUTCOME:]
    is_latest = sum(runs[-1]) > stream.state.rounds
    is_beyond_chance = is_latest or len(np.unique(agreed[~np.isnan(agreed)])) >= _VALUES_BEYOND_CHANCE
    if is_beyond_chance and not any(fault.is_conflict for fault in matched.faults):
        return matched
    # Another source, which only looks like one that was appended before.
    return match(stream, batch, part, Progress(note=note), policy, refresh)


def _note_for(stream: OpenStream, events: Events) -> str:
    first = events.records[0]
    named = zip(events.columns, stream.settings.layout.given(first).tolist(), strict=True)
    present = sorted((name, value) for name, value in named if value == value)
    outcome = None if events.labels else float(first[OUTCOME])
    return hashlib.sha256(repr((stream.name, present, outcome)).encode()).hexdigest()
