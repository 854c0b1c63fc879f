"""Putting batches of one stream under the same columns, though some may have left between them."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from attrs import evolve

from saol_es.model.events import ABSENT, Events, Layout, concatenate
from saol_es.model.names import Names


def union(names: Iterable[Names]) -> Names:
    """Each name once, in order of first appearance."""
    return tuple(dict.fromkeys(chain.from_iterable(dict.fromkeys(names))))


def places_of(names: Names, among: Names) -> tuple[list[int], list[int]]:
    """Where each name that is in both stands in `names`, and where in `among`."""
    places = {name: place for place, name in enumerate(among)}
    shared = [place for place, name in enumerate(names) if name in places]
    return shared, [places[names[place]] for place in shared]


def under(layout: Layout, events: Events, columns: Names) -> Events:
    """The events under other columns, matched by name. No field of theirs may index one that moves."""
    if events.columns == columns:
        return events
    records, (sources, targets) = (
        np.full((len(events), layout.width(len(columns))), ABSENT),
        places_of(events.columns, columns),
    )
    records[:, : layout.header] = events.records[:, : layout.header]
    layout.by_column(records)[:, targets] = layout.by_column(events.records)[:, sources]
    return evolve(events, records=records, columns=columns)


def joined(layout: Layout, batches: Sequence[Events], columns: Names, labels: Names) -> Events:
    """The batches as one, under these columns and labels."""
    parts = [under(layout, batch, columns) for batch in batches if len(batch)]
    whole = concatenate(parts) if parts else Events(np.empty((0, layout.width(len(columns)))), columns)
    return whole if whole.labels == labels else evolve(whole, labels=labels)


def used_columns(layout: Layout, events: Events) -> Names:
    is_absent = np.asarray(np.isnan(layout.by_column(events.records)).all(axis=(0, 2))).tolist()
    return tuple(name for name, absent in zip(events.columns, is_absent, strict=True) if not absent)
