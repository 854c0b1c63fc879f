"""Under `append`, a source is known by its first row, so that running it again resumes it."""

import hashlib

import numpy as np

from saol_es.model.events import OUTCOME, Events
from saol_es.model.settings import Settings
from saol_es.storage.sealed import APPENDED, read_note
from saol_es.storage.store import Store
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.policy import Progress

_VALUES_BEYOND_CHANCE = 16


def appended_before(
    settings: Settings, store: Store, stream: str, events: Events, progress: Progress | None
) -> Progress:
    """The source's progress, with the rounds that the log says it has been given."""
    if progress:  # Another writer may have taken the same source further.
        return progress._replace(runs=read_note(store, (APPENDED, progress.note)) or ())
    first = events.records[0]
    named = zip(events.columns, settings.layout.given(first).tolist(), strict=True)
    present = sorted((name, value) for name, value in named if value == value)
    outcome = None if events.labels else float(first[OUTCOME])
    note = hashlib.sha256(repr((stream, present, outcome)).encode()).hexdigest()
    return Progress(note=note, runs=read_note(store, (APPENDED, note)) or ())


def is_resumed(earlier: Progress, stream: OpenStream, events: Events) -> bool:
    """Whether rows that agree with an appended source are that source, and not its like by chance."""
    agreed = events.records[: sum(count for _, count in earlier.runs), OUTCOME:]
    is_latest = sum(earlier.runs[-1]) > stream.state.rounds
    return is_latest or len(np.unique(agreed[~np.isnan(agreed)])) >= _VALUES_BEYOND_CHANCE
