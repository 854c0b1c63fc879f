"""Rows of input as events: checked and sorted by stream, but not yet matched against the log.

An incoming event's KIND says what its row holds: a context and an outcome, only one of them, or a
correction. Its ROUND is absent unless the caller named the round by number.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve, frozen

from saol_es.history.ids import NO_ID, id_hashes
from saol_es.inputs.rows import Rows, taken_from
from saol_es.inputs.values.arrays import from_texts, view
from saol_es.model.errors import InputError
from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    DECIDED,
    FOREIGN,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    OUTCOME,
    PROPENSITY,
    ROUND,
    SERIES,
    TIME,
    WHOLE_ROUND,
    Events,
    Floats,
    Ints,
)
from saol_es.model.names import is_feature
from saol_es.model.settings import Settings
from saol_es.writing.matching.faults import Fault, value_faults
from saol_es.writing.matching.series import keyed
from saol_es.writing.names import Names

# Arrow imports pandas to convert a plain Python value, which takes longer than a small ingest.
_EMPTY, _END = from_texts(["", "\0"])


@frozen(kw_only=True, eq=False)
class CallRows(Rows):
    """Rows made from a caller's arguments, which can name a round by its number."""

    rounds: Floats | None = None

    def place(self, row: int, column: str | None = None) -> str:
        item = f", item {row + 1}" if len(self) > 1 else ""
        return self.source + item + (f', "{column}"' if column else "")


class Batch(NamedTuple):
    """Rows, and their events in the layout of `settings`."""

    settings: Settings
    rows: Rows
    streams: dict[str, Events]
    faults: list[Fault]
    # Each event's row and the hash of its id, stream by stream; and each stream's part of those.
    order: Ints
    id_hashes: Ints
    spans: dict[str, slice]
    # False where an id may come twice in a stream.
    has_distinct_ids: bool
    # All the streams' records, of which each has a slice.
    records: Floats | None = None
    # Of a batch that goes in parts: how many streams it has, and its later parts up to a line.
    streams_in_all: int = 0
    rest: Callable[[int], Iterable["Batch"]] = lambda _: ()
    # Whether the events come from another log, and so must change no setting of this one.
    is_copy: bool = False
    # By key, the names of the rows' series, and of all others that were sorted together with them.
    series: Mapping[float, str] = {}

    def without(self, stream: str, faults: Sequence[Fault]) -> "Batch | None":
        """The batch as one stream is to see it, less the rows at fault; or None if that leaves nothing."""
        if not faults:
            return self
        span = self.spans[stream]
        kept = np.flatnonzero(~np.isin(self.order[span], [fault.row for fault in faults]))
        rest = self._replace(
            streams={stream: self.streams[stream].take(kept)},
            order=self.order[span][kept],
            id_hashes=self.id_hashes[span][kept],
            spans={stream: slice(None)},
        )
        return rest if len(kept) else None


def prepare(settings: Settings, rows: Rows) -> Batch:
    events, series = _as_events(settings, rows), dict[float, str]()
    if settings.layout.is_extended:
        events.records[:, SERIES], series = (0.0, series) if rows.series is None else keyed(rows.series)
    faults = value_faults(settings, events)
    order = np.arange(len(rows))
    if faults:
        order = np.delete(order, [fault.row for fault in faults])
    names, cuts, codes = [""], [0, len(order)], np.zeros(len(order), np.uint16)
    if isinstance(rows, CallRows) and rows.streams is not None:
        names = [rows.streams[0].as_py()]
    elif rows.streams is not None:
        encoded = rows.streams.fill_null(_EMPTY).dictionary_encode()
        names = encoded.dictionary.to_pylist()
        # A stable sort of small integers is a radix sort.
        codes = view(encoded.indices, np.int32)[order].astype(np.min_scalar_type(len(names)))
        by_stream = np.argsort(codes, kind="stable")
        order, codes = order[by_stream], codes[by_stream]
        cuts = [0, *np.cumsum(np.bincount(codes, minlength=len(names))).tolist()]
    if faults or len(names) > 1:
        events = Events(events.records.take(order, axis=0), events.columns, events.labels)
    if rows.ids is not None and rows.ids.null_count < len(rows):
        ids = taken_from(rows.ids, order) if faults or len(names) > 1 else rows.ids
        events = Events(events.records, events.columns, events.labels, _packed(ids))
    spans = {name: slice(*ends) for name, ends in zip(names, pairwise(cuts), strict=True)}
    streams = {name: part for name, part in zip(names, events.split(cuts), strict=True) if len(part)}
    hashes = id_hashes(events)
    are_distinct = not events.packed_ids or _are_distinct(hashes, codes.astype(np.int64))
    return Batch(
        settings, rows, streams, faults, order, hashes, spans, are_distinct, events.records, series=series
    )


def copied(settings: Settings, stream: str, events: Events) -> Batch:
    """A batch of another log's events, which name their rounds by number."""
    order, records = np.arange(len(events)), np.array(events.records, np.float64, order="C")
    records[np.isnan(records)] = ABSENT
    events, hashes = evolve(events, records=records), id_hashes(events)
    rows = Rows(source="append", unit="event", lines=order + 1, names=(), values=records[:, :0])
    streams, faults = {stream: events} if len(events) else {}, value_faults(settings, events)
    spans = {stream: slice(None)}
    return Batch(settings, rows, streams, faults, order, hashes, spans, _are_distinct(hashes), is_copy=True)


def _packed(ids: pa.StringArray) -> bytes:
    ended = pc.binary_join_element_wise(ids.fill_null(_EMPTY).cast(pa.string()), _EMPTY, _END)
    return bytes(ended.buffers()[2][: pc.sum(pc.binary_length(ended)).as_py()]) if len(ids) else b""


def _are_distinct(hashes: Ints, stream_codes: Ints | int = 0) -> bool:
    keys = np.sort((hashes ^ stream_codes)[hashes != NO_ID])
    return not (keys[1:] == keys[:-1]).any()


def _as_events(settings: Settings, rows: Rows) -> Events:
    layout, problem = settings.layout, settings.problem_type
    if rows.decisions is not None and problem.is_point:
        raise InputError(
            "a decision in `convex` is a point, which one column cannot hold.", place=rows.source
        )
    texts = [text for text in (rows.outcomes, rows.decisions) if isinstance(text, pa.Array)]
    named = tuple(sorted({name for text in texts for name in text.drop_null().unique().to_pylist()}))
    columns = tuple(sorted({*rows.names, *(named if problem.is_choice else ())}))
    labels = () if problem.is_choice else named
    records = np.empty((len(rows), layout.width(len(columns))))
    records[:, : layout.header if layout.stride == 1 else None] = ABSENT
    place_of = {name: place for place, name in enumerate(columns)}
    places = [place_of[name] for name in rows.names]
    values = rows.values if rows.quantiles is None else with_medians(rows.values, rows.levels, rows.quantiles)
    layout.given(records)[:, places] = values
    if rows.quantiles is not None and layout.has_expert_quantiles:
        _, given, kept = np.intersect1d(rows.levels, layout.levels, return_indices=True)
        layout.expert_quantiles(records)[:, np.array(places, int)[:, None], kept] = rows.quantiles[..., given]
    fields = {
        ROUND: rows.rounds if isinstance(rows, CallRows) else None,
        TIME: rows.times,
        ISSUED: rows.issued,
        KNOWN: rows.known,
        OUTCOME: rows.outcomes,
        FOREIGN: rows.decisions,
        PROPENSITY: rows.propensities if problem.has_propensities else None,
    }
    for field, column in fields.items():
        if column is not None:
            records[:, field] = _as_numbers(column, problem.weight_names(columns, labels))
    if layout.is_paired:
        _mark_choices(settings, rows, records, places)
    else:
        _mark_kinds(rows, records)
    if rows.corrections is not None:
        records[rows.corrections, KIND] = CORRECTED
    if rows.known is not None:
        records[records[:, KIND] == DECIDED, KNOWN] = ABSENT
    return Events(records, columns, labels)


def with_medians(points: Floats, levels: tuple[float, ...], quantiles: Floats) -> Floats:
    """The point forecasts, with its median for each expert that gave only quantiles."""
    if 0.5 in levels:
        points = np.where(np.isnan(points), quantiles[..., levels.index(0.5)], points)
    lacking = np.isnan(points) & ~np.isnan(quantiles).all(axis=-1)
    if not lacking.any():
        return points
    given, distances = quantiles[lacking], np.array(levels) - 0.5
    # Interpolate between the nearest level on each side. A side with none is infinitely far.
    below, above = (
        np.where(np.isnan(given) | (side * distances < 0), np.inf, side * distances) for side in (-1, 1)
    )
    low, high = (given[np.arange(len(given)), side.argmin(axis=1)] for side in (below, above))
    to_low, to_high = below.min(axis=1), above.min(axis=1)
    with np.errstate(invalid="ignore"):
        between = low + (high - low) * (to_low / (to_low + to_high))
    points = points.copy()
    points[lacking] = np.where(np.isinf(to_high), low, np.where(np.isinf(to_low), high, between))
    return points


def _as_numbers(given: Floats | pa.StringArray, names: Names) -> Floats:
    if not isinstance(given, pa.Array):
        return given
    indexes = pc.index_in(given, pa.array(names, given.type)).cast(pa.float64())
    return np.asarray(indexes.fill_null(ABSENT))


def _mark_kinds(rows: Rows, records: Floats) -> None:
    lacks_outcome = np.isnan(records[:, OUTCOME])
    kinds = np.where(lacks_outcome, DECIDED, WHOLE_ROUND)
    if rows.named is not None:
        # A record with no names and no outcome asks for a decision, though nobody forecasts.
        kinds[~(rows.named.any(axis=1) | lacks_outcome) & np.isnan(records[:, FOREIGN])] = OBSERVED
    elif not rows.names:
        kinds[np.isnan(records[:, FOREIGN])] = OBSERVED
    records[:, KIND] = kinds


def _mark_choices(settings: Settings, rows: Rows, records: Floats, places: list[int]) -> None:
    """Who is present: those with a loss, or in a row with no losses yet, all that it names."""
    is_choice = np.array([not is_feature(name) for name in rows.names], bool)
    present = ~np.isnan(rows.values) & is_choice
    has_losses, has_total = present.any(axis=1), ~np.isnan(records[:, OUTCOME])
    present[~has_losses] = is_choice & (True if rows.named is None else rows.named[~has_losses])
    settings.layout.context(records)[:, places] = np.where(present, 1.0, ABSENT)
    records[:, KIND] = np.where(has_losses | has_total, WHOLE_ROUND, DECIDED)
    # One loss alone, as a bandit sees it, belongs to a decision that was made before.
    records[has_total & np.isnan(records[:, FOREIGN]), KIND] = OBSERVED
    if isinstance(rows, CallRows):
        records[has_losses, KIND] = OBSERVED
