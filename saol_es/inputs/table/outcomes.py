"""Outcomes in files of their own, joined to forecasts by stream, and by id or else by time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve

from saol_es.inputs.cells import batch_rows
from saol_es.inputs.faults import listed, quoted
from saol_es.inputs.names import HORIZONS, HUB_VERSION, as_word
from saol_es.inputs.rows import LINE_BITS, Roles, Rows, taken_from
from saol_es.inputs.source import Source
from saol_es.inputs.table.codes import Codes, concatenated, is_there, one_for_each
from saol_es.inputs.values.arrays import from_numpy, from_texts, to_floats
from saol_es.inputs.values.keys import stream_parts
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Ints

_ADVICE = (
    "Correct one, or name what tells them apart with --stream. If the clock goes back then, give --timezone."
)


class Outcomes:
    """All the outcomes of some sources, in memory, for forecasts whose columns have the given roles."""

    def __init__(self, sources: Sequence[Source], forecast_roles: Roles) -> None:
        self._roles, self._request = forecast_roles, sources[0].request
        stored = evolve(self._request.stored, stream=forecast_roles.stream, issued=forecast_roles.issued)
        self._sources = [source.asking(stored=stored) for source in sources]
        self._series, self._ids = Codes(), Codes()
        # By series, what its streams have in the columns that the outcomes lack.
        self._unmatched_parts: dict[tuple[str, ...], list[str]] = {}
        self._table: Rows | None = None

    def alone(self) -> Iterator[Rows]:
        """The outcomes for the log's streams, where no forecasts come with them."""
        count = 0
        for rows in self._for_the_log():
            count += len(rows)
            yield rows
        if (table := self._table) is not None:
            if not count:
                raise InputError(
                    f"{table.place(0)}: the log has no stream for this outcome, nor for any other here. "
                    "Check that streams are written as in the forecasts, which must come first."
                )
            notice = f"Outcomes in {table.source} for which the log has no round were passed over."
            yield evolve(table.take(np.arange(0)), only_settles=True, notices=(notice,))

    def _for_the_log(self) -> Iterator[Rows]:
        """The sources' rejects, and then the outcomes for each stream that the log has already."""
        yield from self._load()
        if self._table is None:
            return
        names = list(self._request.streams())
        series = self._series_of(names)
        starts, stops = (np.searchsorted(self._keys, (series + end) * self._span) for end in (0, 1))
        sizes = stops - starts
        streams = np.repeat(np.arange(len(names)), sizes)
        rows = np.arange(len(streams)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        texts = from_texts(names)
        for start in range(0, len(rows), batch_rows(1)):
            part = slice(start, start + batch_rows(1))
            yield evolve(
                self._table.take(rows[part]),
                lines=1 + np.arange(start, start + len(rows[part])),
                streams=texts.take(from_numpy(streams[part])) if self._roles.stream else None,
                only_settles=True,
            )

    def joined_to(self, forecasts: Iterable[Rows]) -> Iterator[Rows]:
        yield from self._for_the_log()
        if (table := self._table) is None:
            yield from forecasts
            return
        is_used = np.zeros(len(table), np.bool_)
        for rows in forecasts:
            found = self._find(rows) if len(rows) else np.zeros(0, np.int64)
            is_used[found[found >= 0]] = True
            yield self._filled(rows, table, found) if len(rows) else rows
        if unused := np.count_nonzero(~is_used):
            notice = (
                f"{unused:,} of the {len(table):,} outcomes in {table.source} are for none of these "
                "forecasts. Any that settle no earlier round were passed over."
            )
            yield evolve(table.take(np.arange(0)), only_settles=True, notices=(notice,))

    def _load(self) -> Iterator[Rows]:
        batches, places = [], Codes()
        for rows in (rows for source in self._sources for rows in source.rows()):
            if rows.names:
                raise InputError(
                    f"{rows.source} holds outcomes, but also {listed(rows.names)}. Ingest it alone."
                )
            if rows.rejects or rows.skipped or rows.notices:
                yield evolve(rows.take(np.arange(0)), only_settles=True)
            if rows.outcomes is not None:
                origins = rows.lines + (int(places.of([f"{rows.source}, {rows.unit}"])[0]) << LINE_BITS)
                rows = evolve(
                    rows, origins=origins, named=None, rejects=(), skipped=0, notices=(), progress=None
                )
                batches.append(rows.take(np.flatnonzero(is_there(rows.outcomes))))
        if any(map(len, batches)):
            self._index(evolve(concatenated(batches), sources=tuple(places.numbers)))

    def _index(self, table: Rows) -> None:
        own, theirs = _words(table.roles), _words(self._roles)
        own = theirs if len(own) == len(theirs) == 1 else own
        self._shared = [word for word in theirs if word in own]
        self._by_id = bool(table.ids is not None and (self._roles.id or not self._roles.time))
        if not (self._by_id or (table.times is not None and (self._roles.time or self._roles.issued))):
            raise InputError(
                f"{table.source} holds outcomes, but shares no time or id with the forecasts. Name the "
                "column that both have with --time or --id."
            )
        if len(unplaced := np.flatnonzero(~is_there(table.ids if self._by_id else table.times))):
            key = "id" if self._by_id else "time"
            raise InputError(
                f"{table.place(unplaced[0])}: this outcome has no {key}. Add it, or remove the row."
            )
        streams = Codes()
        codes = streams.of_column(table.streams, len(table))
        series = self._series.of(self._projected(name, own)[0] for name in streams.numbers)[codes]
        if self._by_id:
            places, self._span = self._ids.of_column(table.ids, len(table)), len(self._ids.numbers)
        else:
            assert table.times is not None
            self._times, places = np.unique(table.times, return_inverse=True)
            self._span = len(self._times)
        keys = series * self._span + places
        table = (
            evolve(table, streams=None, times=None) if self._by_id else evolve(table, streams=None, ids=None)
        )
        if table.known is not None and as_word(table.roles.known or "") == HUB_VERSION:
            table, keys = _newest_versions(table, keys)
        groups, count = joint_ranks([keys], len(keys))
        self._table, self._keys = one_for_each(table, groups, count, _ADVICE), np.empty(count, np.int64)
        self._keys[groups] = keys

    def _projected(self, name: str, words: list[str]) -> tuple[tuple[str, ...], dict[str, str]]:
        """A stream's name in the columns that both sides have, and in the others."""
        parts = dict(zip(words, stream_parts(name) if len(words) > 1 else [name], strict=False))
        return tuple(parts.pop(word, "") for word in self._shared), parts

    def _series_of(self, streams: list[str]) -> Ints:
        """The series of outcomes for each stream of forecasts, or -1. Only horizons may share one."""
        numbers, words = [], _words(self._roles)
        for name in streams:
            series, others = self._projected(name, words)
            numbers.append(self._series.numbers.get(series, -1))
            lacking = {word: part for word, part in others.items() if word not in HORIZONS}
            if self._unmatched_parts.setdefault(series, [*lacking.values()]) != [*lacking.values()]:
                raise InputError(
                    f"{self._request.source} has no column {listed(lacking)}, so it does not say which of "
                    f"the series like {quoted(name)} its outcomes are for. Add that column to it."
                )
        return np.array(numbers, np.int64)

    def _find(self, rows: Rows) -> Ints:
        """The row of the table for each of these, or -1."""
        streams = Codes()
        codes = streams.of_column(rows.streams, len(rows))
        series = self._series_of(list(streams.numbers))[codes]
        if self._by_id and rows.ids is not None:
            places = np.array([self._ids.numbers.get(name, -1) for name in rows.ids.to_pylist()], np.int64)
        elif not self._by_id and rows.times is not None:
            places = _positions(self._times, rows.times)
        else:
            return np.full(len(rows), -1)
        return np.where((series < 0) | (places < 0), -1, _positions(self._keys, series * self._span + places))

    def _filled(self, rows: Rows, table: Rows, found: Ints) -> Rows:
        outcomes, known = (_picked(column, found) for column in (table.outcomes, table.known))
        if rows.outcomes is not None:
            is_text = isinstance(outcomes, pa.Array)
            differ = (
                to_floats(pc.not_equal(rows.outcomes, outcomes)) if is_text else abs(rows.outcomes - outcomes)
            )
            if len(clashes := np.flatnonzero(differ > 0)):
                raise InputError(
                    f"{rows.place(clashes[0], rows.roles.outcome)}: the outcome differs from that in "
                    f"{table.place(found[clashes[0]])}, which is the same round. Correct one of them."
                )
            outcomes = pc.coalesce(outcomes, rows.outcomes) if is_text else np.fmax(outcomes, rows.outcomes)
        if rows.known is not None:
            known = rows.known if known is None else np.fmax(known, rows.known)
        roles = evolve(
            rows.roles,
            outcome=rows.roles.outcome or table.roles.outcome,
            known=rows.roles.known or table.roles.known,
        )
        return evolve(rows, outcomes=outcomes, known=known, roles=roles)


def _words(roles: Roles) -> list[str]:
    return list(map(as_word, roles.stream.split(","))) if roles.stream else []


def _newest_versions(table: Rows, keys: Ints) -> tuple[Rows, Ints]:
    """A hub keeps each version of its target data, under the day on which it was published."""
    assert table.known is not None
    groups, count = joint_ranks([keys], len(keys))
    newest = np.full(count, -np.inf)
    np.fmax.at(newest, groups, table.known)
    kept = np.flatnonzero(~(table.known < newest[groups]))
    return evolve(table.take(kept), known=None, roles=evolve(table.roles, known=None)), keys[kept]


def _positions(known: Any, wanted: Any) -> Ints:
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1)


def _picked(column: Any, rows: Ints) -> Any:
    """Those rows of a column, where -1 gives nothing."""
    if column is None or isinstance(column, pa.Array):
        return None if column is None else column.take(from_numpy(rows, rows >= 0))
    return np.where(rows >= 0, taken_from(column, rows), ABSENT)
