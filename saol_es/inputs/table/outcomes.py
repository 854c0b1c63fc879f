"""Outcomes in files of their own, joined to forecasts by stream and series, and by id or else by time.

A row's *subject* is the name of its stream, a NUL, and the name of its series.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve

from saol_es.inputs.cells import batch_rows
from saol_es.inputs.columns.layouts import HUB_VERSION
from saol_es.inputs.columns.times import HORIZON
from saol_es.inputs.faults import listed, quoted
from saol_es.inputs.names import as_word
from saol_es.inputs.rows import LINE_BITS, SUBJECT_ROLES, Roles, Rows, is_there, taken_from
from saol_es.inputs.source import Source
from saol_es.inputs.table.codes import Codes, concatenated, one_for_each
from saol_es.inputs.values.arrays import coded, codes_of, decoded, from_numpy, from_texts, joined, to_floats
from saol_es.inputs.values.keys import stream_parts
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Ints
from saol_es.model.options import Option

# Subjects that differ only in these have the same outcomes.
_SHARING = re.compile(f"{HORIZON}|scenario_id")


class Outcomes:
    """All the outcomes of some sources, in memory, for forecasts whose columns have the given roles."""

    def __init__(self, sources: Sequence[Source], forecast_roles: Roles) -> None:
        self._roles, self._request = forecast_roles, sources[0].request
        kept = {role: getattr(forecast_roles, role) for role in (*SUBJECT_ROLES, "issued")}
        stored = evolve(self._request.stored, **kept)
        self._sources = [source.asking(stored=stored) for source in sources]
        self._groups, self._ids = Codes(), Codes()
        # By group of outcomes, what its forecasts' subjects have in the columns that the outcomes lack.
        self._unmatched_parts: dict[str, list[str]] = {}
        self._table: Rows | None = None
        self._newest: Rows | None = None

    def joined_to(self, forecasts: Iterable[Rows] | None) -> Iterator[Rows]:
        """The sources' rejects, the outcomes for the log's rounds, and any forecasts with their outcomes."""
        yield from self._load()
        if (table := self._table) is None:
            yield from forecasts or ()
            return
        log, role = self._request.log, "series" if self._roles.series else "stream"
        subjects = dict.fromkeys(
            f"{stream}\0{series}" for stream in log.streams() for series in log.series_of(stream) or [""]
        )
        if forecasts is None and (self._groups_of(list(subjects)) < 0).all():
            raise InputError(
                f"the log has no {role} for this outcome, nor for any other here. Check that names are "
                "written as in the forecasts, which must come first.",
                place=table.place(0),
            )
        yield from self._for_subjects(table, subjects)
        is_used = np.zeros(len(table), np.bool_)
        for rows in forecasts or ():
            if len(rows):
                found = self._find(rows, subjects)
                is_used[found[found >= 0]] = True
                rows = self._filled(rows, table, found)
            yield rows
        if self._newest is not None:
            yield from self._for_subjects(self._newest, subjects)
        yield evolve(
            table.remarks(), only_settles=True, unjoined=taken_from(table.origins, np.flatnonzero(~is_used))
        )

    def _for_subjects(self, table: Rows, subjects: Iterable[str]) -> Iterator[Rows]:
        """The outcomes of each subject. Those of a stream's series come in order of time, then of name."""
        names = sorted(subjects)
        groups = self._groups_of(names)
        starts, stops = (np.searchsorted(self._keys, (groups + end) * self._span) for end in (0, 1))
        sizes = stops - starts
        owners = np.repeat(np.arange(len(names)), sizes)
        rows = np.arange(len(owners)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        halves = pc.split_pattern(from_texts(names), "\0").flatten()
        streams, series = (halves.take(from_numpy(np.arange(half, len(halves), 2))) for half in (0, 1))
        if self._roles.series:
            order = np.lexsort([self._keys[rows] % self._span, codes_of(streams)[0][owners]])
            owners, rows = owners[order], rows[order]
        for start in range(0, len(rows), batch_rows(1)):
            part = slice(start, start + batch_rows(1))
            yield evolve(
                table.take(rows[part]),
                lines=1 + np.arange(start, start + len(rows[part])),
                streams=streams.take(from_numpy(owners[part])) if self._roles.stream else None,
                series=coded(owners[part], series) if self._roles.series else None,
                only_settles=True,
            )

    def _load(self) -> Iterator[Rows]:
        batches, places = [], Codes()
        for rows in (rows for source in self._sources for rows in source.rows()):
            if rows.names:
                raise InputError(
                    f"{rows.source} holds outcomes, but also {listed(rows.names)}. Ingest it alone."
                )
            if rows.rejects or rows.skipped or rows.notices:
                yield evolve(rows.remarks(), only_settles=True)
            if rows.outcomes is not None:
                origins = rows.lines + (int(places.of([f"{rows.source}, {rows.unit}"])[0]) << LINE_BITS)
                rows = evolve(
                    rows, origins=origins, named=None, rejects=(), skipped=0, notices=(), progress=None
                )
                batches.append(rows.take(np.flatnonzero(is_there(rows.outcomes))))
        if any(map(len, batches)):
            self._index(evolve(concatenated(batches), sources=tuple(places.numbers)))

    def _index(self, table: Rows) -> None:
        self._words = theirs = _words(self._roles)
        self._own_words = [
            other if len(own) == len(other) == 1 else own
            for own, other in zip(_words(table.roles), theirs, strict=True)
        ]
        if len(table.roles.subject) == len(self._roles.subject) == 1:
            # Each side's one column names the same things, whichever role its name gave it.
            names, self._own_words = table.series if table.streams is None else table.streams, theirs
            table = evolve(table, streams=names if theirs[0] else None, series=names if theirs[1] else None)
        self._shared = [word for word in chain(*theirs) if word in chain(*self._own_words)]
        self._by_id = bool(table.ids is not None and (self._roles.id or not self._roles.time))
        if not (self._by_id or (table.times is not None and (self._roles.time or self._roles.issued))):
            raise InputError(
                f"{table.source} holds outcomes, but shares no time or id with the forecasts. Name the "
                "column that both have with ",
                Option("time"),
                " or ",
                Option("id"),
                ".",
            )
        if len(unplaced := np.flatnonzero(~is_there(table.ids if self._by_id else table.times))):
            key = "id" if self._by_id else "time"
            raise InputError(
                f"this outcome has no {key}. Add it, or remove the row.", place=table.place(unplaced[0])
            )
        codes, subjects = _subjects(table)
        if self._own_words != theirs:
            subjects = [self._projected(subject, self._own_words)[0] for subject in subjects]
        groups = self._groups.of(subjects)[codes]
        if self._by_id:
            places, self._span = self._ids.of_column(table.ids, len(table)), len(self._ids.numbers)
        else:
            assert table.times is not None
            self._times, places = np.unique(table.times, return_inverse=True)
            self._span = len(self._times)
        keys = groups * self._span + places
        table = evolve(table, streams=None, series=None)
        table = evolve(table, times=None) if self._by_id else evolve(table, ids=None)
        self._keys, groups = np.unique(keys, return_inverse=True)
        if table.known is not None and as_word(table.roles.known or "") == HUB_VERSION:
            # A hub keeps each version of its target data. The first is learned, and the newest corrects it.
            table = evolve(table, corrections=np.ones(len(table), np.bool_))
            self._table, self._newest = (_version(table, groups, pick) for pick in (np.fmin, np.fmax))
        else:
            self._table = one_for_each(table, groups, len(self._keys))

    def _projected(self, subject: str, words: list[list[str]]) -> tuple[str, dict[str, str]]:
        """What a subject has in the columns that both sides have, as one text, and in each of the others."""
        parts: dict[str, str] = {}
        for name, own in zip(subject.split("\0"), words, strict=True):
            parts.update(zip(own, stream_parts(name) if len(own) > 1 else [name], strict=False))
        return "\0".join(parts.pop(word, "") for word in self._shared), parts

    def _groups_of(self, subjects: list[str]) -> Ints:
        """The group of outcomes for each subject of forecasts, or -1."""
        if self._own_words != self._words:
            subjects = list(map(self._shared_part, subjects))
        return np.array(list(map(self._groups.numbers.get, subjects, repeat(-1))), np.int64)

    def _shared_part(self, subject: str) -> str:
        shared, others = self._projected(subject, self._words)
        lacking = {word: part for word, part in others.items() if not _SHARING.fullmatch(word)}
        if self._unmatched_parts.setdefault(shared, [*lacking.values()]) != [*lacking.values()]:
            name = subject.strip("\0").replace("\0", "/")
            raise InputError(
                f"{self._request.source} has no column {listed(lacking)}, so it does not say which of "
                f"the series like {quoted(name)} its outcomes are for. Add that column to it."
            )
        return shared

    def _find(self, rows: Rows, seen: dict[str, None]) -> Ints:
        """The row of the table for each of these, or -1. Their subjects are added to those `seen`."""
        codes, subjects = _subjects(rows)
        seen |= dict.fromkeys(subjects)
        groups = self._groups_of(subjects)[codes]
        if self._by_id and rows.ids is not None:
            places = np.array([self._ids.numbers.get(name, -1) for name in rows.ids.to_pylist()], np.int64)
        elif not self._by_id and rows.times is not None:
            places = _positions(self._times, rows.times)
        else:
            return np.full(len(rows), -1)
        return np.where((groups < 0) | (places < 0), -1, _positions(self._keys, groups * self._span + places))

    def _filled(self, rows: Rows, table: Rows, found: Ints) -> Rows:
        outcomes, known = (_picked(column, found) for column in (table.outcomes, table.known))
        if rows.outcomes is not None:
            is_text = isinstance(outcomes, pa.Array)
            differ = (
                to_floats(pc.not_equal(rows.outcomes, outcomes)) if is_text else abs(rows.outcomes - outcomes)
            )
            if len(clashes := np.flatnonzero(differ > 0)):
                raise InputError(
                    f"the outcome differs from that in {table.place(found[clashes[0]])}, which is the same "
                    "round. Correct one of them.",
                    place=rows.place(clashes[0], rows.roles.outcome),
                )
            outcomes = pc.coalesce(outcomes, rows.outcomes) if is_text else np.fmax(outcomes, rows.outcomes)
        if rows.known is not None:
            known = rows.known if known is None else np.fmax(known, rows.known)
        roles = evolve(
            rows.roles,
            outcome=rows.roles.outcome or table.roles.outcome,
            known=rows.roles.known or (table.roles.known if self._newest is None else None),
        )
        corrections = rows.corrections if self._newest is None else found >= 0
        return evolve(rows, outcomes=outcomes, known=known, roles=roles, corrections=corrections)


def _words(roles: Roles) -> list[list[str]]:
    """The columns that name streams, and those that name series."""
    return [list(map(as_word, names.split(","))) if names else [] for names in (roles.stream, roles.series)]


def _subjects(rows: Rows) -> tuple[Ints, list[str]]:
    """Each row's place among the distinct subjects, and those."""
    halves = [decoded(names) for names in (rows.streams, rows.series)]
    halves = [pa.nulls(len(rows), pa.string()) if names is None else names for names in halves]
    codes, distinct = codes_of(joined(halves, "\0", null_handling="replace"))
    return codes.astype(np.int64), distinct.to_pylist()


def _version(table: Rows, groups: Ints, pick: Any) -> Rows:
    """For each group, the row whose time of publication is picked."""
    assert table.known is not None
    picked = np.full(groups.max() + 1, ABSENT)
    pick.at(picked, groups, table.known)
    kept = np.flatnonzero((table.known == picked[groups]) | np.isnan(picked[groups]))
    return one_for_each(table.take(kept), groups[kept], len(picked))


def _positions(known: Any, wanted: Any) -> Ints:
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1)


def _picked(column: Any, rows: Ints) -> Any:
    """Those rows of a column, where -1 gives nothing."""
    if column is None or isinstance(column, pa.Array):
        return None if column is None else column.take(from_numpy(rows, rows >= 0))
    return np.where(rows >= 0, taken_from(column, rows), ABSENT)
