"""Outcomes in files of their own, joined to forecasts by stream and series, and by id or else by time.

A row's *subject* is the names of its stream and its series. Subjects with the same outcomes are a *group*.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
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
from saol_es.inputs.rows import Roles, Rows, is_there, taken_from
from saol_es.inputs.source import Source
from saol_es.inputs.table.codes import Codes, concatenated, one_for_each
from saol_es.inputs.values.arrays import coded, decoded, from_numpy, from_texts, to_floats
from saol_es.inputs.values.keys import stream_parts
from saol_es.inputs.values.ranks import first_rows, joint_ranks
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Ints
from saol_es.model.options import Option

Subject = tuple[str, ...]
# Subjects that differ only in these have the same outcomes.
_SHARING = re.compile(f"{HORIZON}|scenario_id")


def joined_outcomes(
    sources: Sequence[Source], roles: Roles, forecasts: Iterable[Rows] | None
) -> Iterator[Rows]:
    """The sources' rejects, their outcomes for the log's rounds, and any forecasts, in those roles."""
    request, held, places = sources[0].request, [], list[str]()
    stored = evolve(request.stored, stream=roles.stream, series=roles.series, issued=roles.issued)
    for rows in chain.from_iterable(source.asking(stored=stored).rows() for source in sources):
        if rows.names:
            raise InputError(f"{rows.source} holds outcomes, but also {listed(rows.names)}. Ingest it alone.")
        rows = evolve(rows, only_settles=True, progress=None)
        yield from rows.remarks()
        if rows.outcomes is not None:
            held.append(rows.traced(places).where(is_there(rows.outcomes)))
    if not any(map(len, held)):
        yield from forecasts or ()
        return
    outcomes, log = _Outcomes(concatenated(held), roles), request.log
    logged = [(stream, series) for stream in log.streams() for series in log.series_of(stream) or [""]]
    if (outcomes.groups_of(logged) < 0).all() and forecasts is None:
        raise InputError(
            f"the log has no {'series' if roles.series else 'stream'} for this outcome, nor for any other "
            "here. Check that names are written as in the forecasts, which must come first.",
            place=outcomes.table.place(0),
        )
    yield from outcomes.for_subjects(outcomes.table)
    yield from map(outcomes.filled, forecasts or ())
    yield from outcomes.for_subjects(outcomes.newest) if outcomes.newest else ()
    unjoined = outcomes.table.where(~outcomes.is_joined)
    yield evolve(unjoined.take(unjoined.lines[:0]), unjoined=unjoined.origins)


class _Outcomes:
    """A table with one outcome for each key, in order of key. Of a hub's versions, it has the first."""

    def __init__(self, table: Rows, roles: Roles) -> None:
        self._roles, self._source, self._words = roles, table.source, _words(roles)
        pairs = zip(_words(table.roles), self._words, strict=True)
        self._own_words = [other if len(own) == len(other) == 1 else own for own, other in pairs]
        if len(table.roles.subject) == len(roles.subject) == 1:
            # Each side's one column names the same things, whichever role its name gave it.
            names, self._own_words = table.streams or table.series, self._words
            table = evolve(
                table, streams=names if roles.stream else None, series=names if roles.series else None
            )
        self._by_id = table.ids is not None and bool(roles.id or not roles.time)
        if not (self._by_id or (table.times is not None and (roles.time or roles.issued))):
            raise InputError(
                f"{table.source} holds outcomes, but shares no time or id with the forecasts. Name the "
                "column that both have with ",
                *(Option("time"), " or ", Option("id"), "."),
            )
        for row in np.flatnonzero(~is_there(table.ids if self._by_id else table.times))[:1]:
            cause = f"this outcome has no {'id' if self._by_id else 'time'}. Add it, or remove the row."
            raise InputError(cause, place=table.place(row))
        self._groups, self._ids = Codes(), Codes()
        # Of the forecasts' subjects so far: each one's group, and by group what they have in other columns.
        self._subjects, self._other_parts = dict[Subject, int](), dict[Subject, object]()
        codes, subjects = _subjects(table)
        groups = self._groups.of([self._split(subject, self._own_words)[0] for subject in subjects])[codes]
        # A hub keeps each version of its target data. The first is learned, and the newest corrects it.
        has_versions = table.known is not None and as_word(table.roles.known or "") == HUB_VERSION
        keys = self._keys_of(table, groups)
        ranks, count = joint_ranks([keys.real, keys.imag, table.known if has_versions else None], len(keys))
        keys = keys[first_rows(ranks, count)]
        table = evolve(table, times=None) if self._by_id else evolve(table, ids=None)
        table = one_for_each(evolve(table, streams=None, series=None), ranks, count)
        table = evolve(table, corrections=np.ones(count, np.bool_)) if has_versions else table
        is_first = np.append(True, keys[1:] != keys[:-1])
        self._keys, self.table = keys[is_first], table.where(is_first)
        self.newest = table.where(np.roll(is_first, -1)) if has_versions else None
        self.is_joined = np.zeros(len(self.table), np.bool_)

    def _keys_of(self, rows: Rows, groups: Ints) -> Any:
        """Pairs of a group and a time or id, as complex numbers, which numpy can search."""
        within = self._ids.of_column(rows.ids, len(rows)) if self._by_id else rows.times
        return groups + 1j * (ABSENT if within is None else within)

    def _split(self, subject: Subject, words: list[list[str]]) -> tuple[Subject, dict[str, str]]:
        """What a subject has in the columns that both sides have, and in each of the others."""
        if self._own_words == self._words:
            return subject, {}
        parts: dict[str, str] = {}
        for name, own in zip(subject, words, strict=True):
            parts.update(zip(own, stream_parts(name) if len(own) > 1 else [name], strict=False))
        shared = (word for word in chain(*self._words) if word in chain(*self._own_words))
        return tuple(parts.pop(word, "") for word in shared), parts

    def groups_of(self, subjects: Sequence[Subject]) -> Ints:
        """The group of each subject of forecasts, or -1."""
        for subject in (subject for subject in subjects if subject not in self._subjects):
            shared, others = self._split(subject, self._words)
            lacking = others and {word: part for word, part in others.items() if not _SHARING.fullmatch(word)}
            if lacking and self._other_parts.setdefault(shared, lacking) != lacking:
                raise InputError(
                    f"{self._source} has no column {listed(lacking)}, so it does not say which of the series "
                    f"like {quoted('/'.join(filter(None, subject)))} its outcomes are for. Add that column."
                )
            self._subjects[subject] = self._groups.get(shared, -1)
        return np.array(list(map(self._subjects.get, subjects)), np.int64)

    def for_subjects(self, table: Rows) -> Iterator[Rows]:
        """The outcomes of each subject so far. Those of a stream's series come by time, then by name."""
        subjects = sorted(self._subjects)
        starts, stops = (self._keys.real.searchsorted(self.groups_of(subjects) + end) for end in (0, 1))
        sizes = stops - starts
        owners = np.repeat(np.arange(len(subjects)), sizes)
        rows = np.arange(len(owners)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        streams, series = (from_texts([subject[at] for subject in subjects]) for at in (0, 1))
        streams = streams.dictionary_encode()
        if self._roles.series:
            order = np.lexsort([self._keys.imag[rows], to_floats(streams.indices)[owners]])
            owners, rows = owners[order], rows[order]
        for start in range(0, len(rows), batch_rows(1)):
            part = slice(start, start + batch_rows(1))
            yield evolve(
                table.take(rows[part]),
                lines=1 + start + np.arange(len(rows[part])),
                streams=taken_from(streams, owners[part]) if self._roles.stream else None,
                series=coded(owners[part], series) if self._roles.series else None,
            )

    def filled(self, rows: Rows) -> Rows:
        """Forecasts with their outcomes."""
        table, (codes, subjects) = self.table, _subjects(rows)
        wanted = self._keys_of(rows, self.groups_of(subjects)[codes])
        found = np.minimum(self._keys.searchsorted(wanted), len(table) - 1)
        is_found = self._keys[found] == wanted
        self.is_joined[found[is_found]] = True
        own, is_text = rows.outcomes, isinstance(table.outcomes, pa.Array)

        def joined(column: Any) -> Any:
            if isinstance(column, pa.Array):
                return column.take(from_numpy(found, is_found))
            return np.where(is_found, column.take(found), False if column.dtype == np.bool_ else ABSENT)

        given = {
            name: joined(column)
            for name in ("outcomes", "known", "known_is_date", "corrections")
            if (column := getattr(table, name)) is not None
        }
        if own is not None:
            theirs = given["outcomes"]
            differ = to_floats(pc.not_equal(own, theirs)) if is_text else abs(own - theirs)
            for row in np.flatnonzero(differ > 0)[:1]:
                raise InputError(
                    f"the outcome differs from that in {table.place(found[row])}, which is the same round. "
                    "Correct one of them.",
                    place=rows.place(row, rows.roles.outcome),
                )
            given["outcomes"] = pc.coalesce(theirs, own) if is_text else np.fmax(theirs, own)
        if rows.known is not None:
            given["known"] = np.fmax(rows.known, given.get("known", ABSENT))
        roles = Roles(outcome=table.roles.outcome, known=None if self.newest else table.roles.known)
        return evolve(rows, **given, roles=roles.overlaid(rows.roles))


def _words(roles: Roles) -> list[list[str]]:
    """The columns that name streams, and those that name series."""
    return [list(map(as_word, names.split(","))) if names else [] for names in (roles.stream, roles.series)]


def _subjects(rows: Rows) -> tuple[Ints, list[Subject]]:
    """Each row's place among the distinct subjects, and those."""
    codes, count = joint_ranks([rows.streams, rows.series], len(rows))
    firsts = first_rows(codes, count)
    halves = (
        [""] * count
        if names is None
        else [name or "" for name in decoded(taken_from(names, firsts)).to_pylist()]
        for names in (rows.streams, rows.series)
    )
    return codes, list(zip(*halves, strict=True))
