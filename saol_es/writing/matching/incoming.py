"""Rows of input as events: checked and sorted by stream, but not yet matched against the log.

An incoming event's KIND says what its row holds: a context and an outcome, only one of them, or a
correction. Its ROUND is absent unless the caller named the round by number.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import tzinfo
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve

from saol_es.history.ids import id_hashes
from saol_es.inputs.rows import Rows, taken_from
from saol_es.inputs.values.arrays import decoded, from_texts, is_present, to_floats, view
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
    Bools,
    Events,
    Floats,
    Ints,
)
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.names import Names, series_key
from saol_es.model.settings import Settings
from saol_es.reducer.compiler.compiling import compiled
from saol_es.writing.matching.faults import Fault, value_faults

# Arrow imports pandas to convert a plain Python value, which takes longer than a small ingest.
_EMPTY, _END = from_texts(["", "\0"])
# So many records stay in the processor's cache while each column is copied into them.
_ROWS_AT_ONCE = 16


class Part(NamedTuple):
    """One stream's events, with the row of each and the hash of its id."""

    events: Events
    rows: Ints
    id_hashes: Ints

    def without(self, faults: Sequence[Fault]) -> "Part":
        if not faults:
            return self
        kept = np.flatnonzero(~np.isin(self.rows, [fault.row for fault in faults]))
        return Part(self.events.take(kept), self.rows[kept], self.id_hashes[kept])


class SeriesNames:
    """The series that a source has named so far. Each name is hashed only once."""

    def __init__(self) -> None:
        self.by_key: dict[float, str] = {}
        self.by_name = {"": 0.0}
        # The batches of a sorted table share one dictionary, so the last is kept with its keys.
        self._last: tuple[pa.Array | None, Floats] = None, np.zeros(1)

    def keys_of(self, series: pa.Array) -> Floats:
        """Each row's key, which is 0 where it has no series."""
        coded, (dictionary, keys) = series.dictionary_encode(), self._last
        if coded.dictionary != dictionary:
            names = coded.dictionary.to_pylist()
            for name in set(names).difference(self.by_name):
                key = self.by_name[name] = series_key(name)
                self.by_key[key] = name
            keys = np.array([*map(self.by_name.get, names), 0.0])
            self._last = coded.dictionary, keys
        return keys[np.where(is_present(coded), view(coded.indices, np.int32), -1)]


class Batch(NamedTuple):
    """Rows, and by stream their events in the layout of `settings`, less those at fault."""

    settings: Settings
    rows: Rows
    streams: dict[str, Part]
    faults: list[Fault]
    series: SeriesNames
    # All the streams' records, of which each has a slice.
    records: Floats
    # The zone in which those have been given their DUE, if they have.
    zone: tzinfo | None = None
    # Of a batch that goes in parts: about how many streams it has, and its later parts up to a line.
    streams_in_all: int = 0
    rest: Callable[[int], Iterable["Batch"]] = lambda _: ()

    @property
    def is_copy(self) -> bool:
        """Whether the events come from another log, and so must change no setting of this one."""
        return self.rows.unit == "event"


def prepare(settings: Settings, rows: Rows, series: SeriesNames | None = None) -> Batch:
    """A source with many batches passes the same `series` for each."""
    series, names, codes, order = series or SeriesNames(), [""], None, np.arange(len(rows))
    if rows.streams is not None:
        encoded = decoded(rows.streams).fill_null(_EMPTY).dictionary_encode()
        names, codes = encoded.dictionary.to_pylist(), view(encoded.indices, np.int32)
        # A stable sort of small integers is a radix sort.
        order = np.argsort(codes.astype(np.min_scalar_type(len(names))), kind="stable")
    events, is_small = _as_events(settings, rows, order, series)
    if rows.ids is not None and rows.ids.null_count < len(rows):
        events = evolve(events, packed_ids=_packed(taken_from(rows.ids, order) if names[1:] else rows.ids))
    is_in_range = is_small and settings.problem_type.takes_any_number(settings)
    faults = [] if is_in_range else [fault.among(order) for fault in value_faults(settings, events)]
    whole = Part(events, order, id_hashes(events)).without(faults)
    streams = dict.fromkeys(names if len(whole.rows) else (), whole)
    if codes is not None and names[1:]:
        cuts = [0, *np.cumsum(np.bincount(codes[whole.rows], minlength=len(names))).tolist()]
        streams = {
            name: Part(own, whole.rows[start:stop], whole.id_hashes[start:stop])
            for name, own, (start, stop) in zip(names, whole.events.split(cuts), pairwise(cuts), strict=True)
            if stop > start
        }
    return Batch(settings, rows, streams, faults, series, whole.events.records)


def copied(settings: Settings, stream: str, events: Events) -> Batch:
    """A batch of another log's events, which name their rounds by number."""
    order, records = np.arange(len(events)), np.array(events.records, np.float64, order="C")
    records[np.isnan(records)] = ABSENT
    events = evolve(events, records=records)
    rows = Rows(source="append", unit="event", lines=order + 1, names=(), values=records[:, :0])
    streams = {stream: Part(events, order, id_hashes(events))} if len(events) else {}
    return Batch(settings, rows, streams, value_faults(settings, events), SeriesNames(), records)


def _packed(ids: pa.StringArray) -> bytes:
    ended = pc.binary_join_element_wise(ids.cast(pa.string()), _EMPTY, _END, null_handling="replace")
    return bytes(ended.buffers()[2][: view(ended, np.int32, 1)[-1]])


@compiled
def _pack(records: Floats, order: Ints, header: Floats, fields: Ints, values: Floats, places: Ints) -> int:
    """Fill the records in one pass, from the rows in that order. Count the numbers that are too large.

    `header` has a row for each of those fields, and `values` a column for each of those places.
    """
    too_large = 0
    for start in range(0, len(records), _ROWS_AT_ONCE):
        block, rows = records[start : start + _ROWS_AT_ONCE], order[start : start + _ROWS_AT_ONCE]
        block[:] = ABSENT
        for at in range(len(fields)):
            for row in range(len(rows)):
                block[row, fields[at]] = header[at, rows[row]]
        for at in range(len(places)):
            for row in range(len(rows)):
                block[row, places[at]] = values[rows[row], at]
        cells = block.reshape(-1)
        for at in range(len(cells)):
            cells[at] = cells[at] if cells[at] == cells[at] else ABSENT
            too_large += abs(cells[at]) > MAX_MAGNITUDE
    return too_large


def _as_events(settings: Settings, rows: Rows, order: Ints, series: SeriesNames) -> tuple[Events, bool]:
    """The events, and whether all their numbers are known to lie within the limit."""
    layout, problem = settings.layout, settings.problem_type
    if rows.decisions is not None and problem.is_point:
        raise InputError(
            "a decision in `convex` is a point, which one column cannot hold.", place=rows.source
        )
    texts = [text for text in (rows.outcomes, rows.decisions) if isinstance(text, pa.Array)]
    named = tuple(sorted({name for text in texts for name in text.drop_null().unique().to_pylist()}))
    columns = tuple(sorted({*rows.names, *(named if problem.is_choice else ())}))
    labels = () if problem.is_choice else named
    place_of = {name: layout.width(at) for at, name in enumerate(columns)}
    places = np.array([place_of[name] for name in rows.names], np.int64)
    header = _header(settings, rows, problem.weight_names(columns, labels), series)
    values = rows.values if rows.quantiles is None else with_medians(rows.values, rows.levels, rows.quantiles)
    records = np.empty((len(rows), layout.width(len(columns))))
    fields, given = np.array(list(header)), places + layout.is_paired
    is_small = not _pack(records, order, np.array(list(header.values()), np.float64), fields, values, given)
    if layout.is_paired:
        records[:, places] = np.where(_offered(rows), 1.0, ABSENT)[order]
    if rows.quantiles is not None and layout.has_expert_quantiles:
        _, sent, kept = np.intersect1d(rows.levels, layout.levels, return_indices=True)
        quantiles, is_small = rows.quantiles[..., sent][order], False
        records[:, places[:, None] + 1 + kept] = np.where(np.isnan(quantiles), ABSENT, quantiles)
    return Events(records, columns, labels), is_small


def _header(settings: Settings, rows: Rows, names: Names, series: SeriesNames) -> dict[int, Floats]:
    """The fields before the columns, as far as the rows have them. A text is its place among the names."""
    given = {
        ROUND: rows.rounds,
        TIME: rows.times,
        ISSUED: rows.issued,
        OUTCOME: rows.outcomes,
        FOREIGN: rows.decisions,
        PROPENSITY: rows.propensities if settings.problem_type.has_propensities else None,
    }
    header = {
        field: to_floats(pc.index_in(column, from_texts(names))) if isinstance(column, pa.Array) else column
        for field, column in given.items()
        if column is not None
    }
    nothing = np.full(len(rows), ABSENT)
    has_outcome, has_decision = (~np.isnan(header.get(field, nothing)) for field in (OUTCOME, FOREIGN))
    kinds = _kinds(rows, settings.layout.is_paired, has_outcome, has_decision)
    header[KIND] = kinds if rows.corrections is None else np.where(rows.corrections, CORRECTED, kinds)
    if rows.known is not None:
        header[KNOWN] = np.where(header[KIND] == DECIDED, ABSENT, rows.known)
    if settings.layout.is_extended:
        header[SERIES] = np.zeros(len(rows)) if rows.series is None else series.keys_of(rows.series)
    return header


def _kinds(rows: Rows, is_paired: bool, has_outcome: Bools, has_decision: Bools) -> Ints:
    if is_paired:
        has_losses = _losses(rows).any(axis=1)
        # One loss alone, as a bandit sees it, belongs to a decision that was made before. So do a call's.
        is_alone = (has_outcome & ~has_decision) | (has_losses & (rows.unit == "item"))
        has_outcome = has_outcome | has_losses
    elif rows.named is None:
        is_alone = ~has_decision & (not rows.names)
    else:
        # A record with no names and no outcome asks for a decision, though nobody forecasts.
        is_alone = has_outcome & ~has_decision & ~rows.named.any(axis=1)
    return np.where(is_alone, OBSERVED, np.where(has_outcome, WHOLE_ROUND, DECIDED))


def _losses(rows: Rows) -> Bools:
    return np.asarray(~np.isnan(rows.values) & rows.are_choices)


def _offered(rows: Rows) -> Bools:
    """Who is present: those with a loss, or in a row with no losses yet, all that it names."""
    losses, named = _losses(rows), rows.are_choices & (True if rows.named is None else rows.named)
    return np.where(losses.any(axis=1, keepdims=True), losses, named)


def with_medians(points: Floats, levels: tuple[float, ...], quantiles: Floats) -> Floats:
    """The point forecasts, with its median for each expert that gave only quantiles."""
    if 0.5 in levels:
        points = np.where(np.isnan(points), quantiles[..., levels.index(0.5)], points)
    lacking = np.isnan(points) & ~np.isnan(quantiles).all(axis=-1)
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
