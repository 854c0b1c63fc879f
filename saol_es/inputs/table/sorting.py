"""Rows that are held until they can be put in order, and gathered into rounds if they are a long table's."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from attrs import asdict, evolve
from numpy.typing import NDArray

from saol_es.inputs.cells import batch_rows
from saol_es.inputs.rows import LINE_BITS, Roles, Rows
from saol_es.inputs.table.codes import Codes, concatenated, moments, one_for_each
from saol_es.inputs.table.forecasts import Forecasts, Panel
from saol_es.inputs.table.timing import lag_in
from saol_es.inputs.values.arrays import codes_of, from_numpy, from_texts, to_floats
from saol_es.inputs.values.ranks import joint_ranks, ranks_of_texts
from saol_es.model.events import Floats, Ints


class _Piece(NamedTuple):
    """Rounds with their streams' numbers. Their forecasts are either in them, or listed beside them."""

    rounds: Rows
    streams: Ints
    forecasts: Forecasts | None = None

    @property
    def origins(self) -> Ints:
        assert self.rounds.origins is not None
        return self.rounds.origins

    @property
    def size(self) -> int:
        """About how many numbers it holds."""
        rounds = self.rounds
        own = len(rounds) * (4 + len(rounds.names) * (1 + len(rounds.levels)))
        return own + (3 * len(self.forecasts.values) if self.forecasts else 0)


class Sorter:
    """Gives out rounds by stream, issue time, series, time and id, whatever their order in the source."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: list[_Piece] = []
        self._streams, self._sources, self._panel = Codes(), Codes(), Panel()
        self._roles: dict[str, Any] = {}
        self._has_streams = self._is_long = False
        self._given_out = 0

    def add(self, rows: Rows) -> None:
        self._roles = {
            role: name for role, name in asdict(rows.roles, recurse=False).items() if name
        } | self._roles
        self._roles["lag_seconds"] = max(self._roles.get("lag_seconds", 0), lag_in(rows))
        self._has_streams |= rows.streams is not None
        origins = rows.lines + (int(self._sources.of([f"{rows.source}, {rows.unit}"])[0]) << LINE_BITS)
        # Only the source that is being added can be named, so the others' names need not be copied.
        sources = ("",) * (origins[0] >> LINE_BITS) + (f"{rows.source}, {rows.unit}",)
        bare = evolve(
            rows, streams=None, named=None, models=None, row_levels=None, skipped=0, notices=(), rejects=()
        )
        piece = _Piece(
            evolve(bare, origins=origins, sources=sources), self._streams.of_column(rows.streams, len(rows))
        )
        if rows.models is not None:
            self._is_long = True
            piece = piece._replace(rounds=_without_forecasts(piece.rounds))
            groups, count = _ranks_of_runs(piece)
            piece = _merged(piece, groups, count)._replace(
                forecasts=self._panel.listed(rows, groups, origins)
            )
        self._pieces.append(piece)
        self.size += piece.size

    def release(self, *, is_complete: bool) -> Iterator[Rows]:
        """Give out the rounds. If more rows are to come, keep those of each stream's latest issue."""
        if not self._pieces:
            return
        piece, order = self._sorted()
        is_ready = np.ones(len(order), np.bool_)
        if not is_complete:
            streams, issues = piece.streams[order], moments(piece.rounds)[order]
            ends = np.flatnonzero(np.append(streams[1:] != streams[:-1], True))
            is_ready = issues < np.repeat(issues[ends], np.diff(ends, prepend=-1))
            self._pieces = [_part(piece, order[~is_ready])]
        self.size = sum(kept.size for kept in self._pieces)
        names = from_texts(list(self._streams.numbers))
        before, count = self._given_out, np.count_nonzero(is_ready)
        for rows, streams in self._batches(piece, order[is_ready]):
            if rows.rejects:
                yield rows.remarks()
            lines = self._given_out + 1 + np.arange(len(rows))
            self._given_out += len(rows)
            named = names.take(from_numpy(streams)) if self._has_streams else None
            yield evolve(
                rows,
                lines=lines,
                streams=named,
                roles=Roles(**self._roles),
                rejects=(),
                progress=(self._given_out - before) / count,
            )

    def _batches(self, piece: _Piece, order: Ints) -> Iterator[tuple[Rows, Ints]]:
        if piece.forecasts is None:
            size = batch_rows(len(piece.rounds.names) * (1 + len(piece.rounds.levels)))
            for start in range(0, len(order), size):
                yield (
                    piece.rounds.take(order[start : start + size]),
                    piece.streams[order[start : start + size]],
                )
            return
        ordered, done = _part(piece, order), 0
        assert ordered.forecasts is not None
        for rows in self._panel.laid_out(ordered.rounds, ordered.forecasts):
            yield rows, ordered.streams[done : done + len(rows)]
            done += len(rows)

    def _sorted(self) -> tuple[_Piece, Ints]:
        """All that is held as one piece, and the order of its rounds. Nothing is held afterwards."""
        pieces, self._pieces = self._pieces, []
        shapes = {(piece.rounds.names, piece.rounds.levels, piece.forecasts is None) for piece in pieces}
        pieces = [self._listed(piece) for piece in pieces] if len(shapes) > 1 else pieces
        piece = self._as_one(pieces)
        size = len(piece.rounds)
        ranks, count = joint_ranks(_keys(piece), size)
        # Files that hold the same rounds are laid side by side, unless rounds share times within a file too.
        if count < size and (
            self._is_long or joint_ranks([ranks, piece.origins >> LINE_BITS], size)[1] == size
        ):
            piece = _merged(self._listed(piece), ranks, count)
            ranks = np.arange(size := count)
        if piece.rounds.times is None and piece.rounds.issued is None:
            ranks, count = joint_ranks([piece.streams, piece.origins], size)
        elif count < size and piece.rounds.issued is not None:
            by_name = np.argsort(piece.rounds.names)
            ranks, count = joint_ranks(chain([ranks], (piece.rounds.values[:, at] for at in by_name)), size)
        if count < size:
            return piece, np.argsort(ranks, kind="stable")
        order = np.empty(size, np.int64)
        order[ranks] = np.arange(size)
        return piece, order

    def _listed(self, piece: _Piece) -> _Piece:
        if piece.forecasts is not None:
            return piece
        forecasts = self._panel.listed(piece.rounds, np.arange(len(piece.rounds)), piece.origins)
        return _Piece(_without_forecasts(piece.rounds), piece.streams, forecasts)

    def _as_one(self, pieces: list[_Piece]) -> _Piece:
        """The list is emptied, to free each piece once it is copied."""
        starts = np.cumsum([0, *(len(piece.rounds) for piece in pieces)]).tolist()
        listed = [
            piece.forecasts._replace(rounds=piece.forecasts.rounds + start)
            for piece, start in zip(pieces, starts, strict=False)
            if piece.forecasts
        ]
        streams = np.concatenate([piece.streams for piece in pieces])
        batches = [piece.rounds for piece in pieces]
        pieces.clear()
        rounds = evolve(concatenated(batches), sources=tuple(self._sources.numbers))
        rounds = rounds if rounds.series is None else evolve(rounds, series=rounds.series.dictionary_encode())
        return _Piece(rounds, streams, Forecasts.concatenated(listed) if listed else None)


def _without_forecasts(rows: Rows) -> Rows:
    return evolve(rows, names=(), values=np.empty((len(rows), 0)), levels=(), quantiles=None)


def _keys(piece: _Piece) -> Iterator[NDArray[Any]]:
    """What tells rounds apart, in the order that counts. The later keys are worked out only if needed."""
    rounds = piece.rounds
    yield piece.streams
    yield moments(rounds)
    if rounds.series is not None:
        names = ranks_of_texts(rounds.series)
        yield from _nowcasts_first(piece, names)
        yield names
    if rounds.issued is not None and rounds.times is not None:
        yield rounds.times
    # Rounds of one file that share only a time keep their order, as they do in a table that needs no sorting.
    is_plain = rounds.issued is None and rounds.names and len(rounds.sources) == 1
    if rounds.ids is not None and not is_plain:
        codes, ids = codes_of(rounds.ids)
        # The shorter first, so that 9 comes before 10.
        ranks, _ = joint_ranks([to_floats(pc.binary_length(ids)), to_floats(pc.rank(ids))], len(ids))
        yield np.append(ranks, -1)[codes]


def _nowcasts_first(piece: _Piece, series: Ints) -> Iterator[Floats]:
    """Series that forecast a time up to their issue go first, so that its outcomes are held back."""
    times, issued = piece.rounds.times, piece.rounds.issued
    if times is not None and issued is not None and (times <= issued).any():
        groups, count = joint_ranks([piece.streams, issued, series], len(series))
        earliest = np.full(count, np.inf)
        np.minimum.at(earliest, groups, np.where(times <= issued, times, np.inf))
        yield earliest[groups]


def _ranks_of_runs(piece: _Piece) -> tuple[Ints, int]:
    """The rows of a round mostly stand together, and then only the first of them needs to be ranked."""
    keys = list(_keys(piece))
    is_first = np.zeros(len(piece.streams), np.bool_)
    is_first[0] = True
    for key in keys:
        bits = key.view(np.int64)
        is_first[1:] |= bits[1:] != bits[:-1]
    firsts = np.flatnonzero(is_first)
    ranks, count = joint_ranks((key[firsts] for key in keys), len(firsts))
    return np.repeat(ranks, np.diff(firsts, append=len(is_first))), count


def _merged(piece: _Piece, groups: Ints, count: int) -> _Piece:
    streams = np.empty(count, np.int64)
    streams[groups] = piece.streams
    forecasts = piece.forecasts and piece.forecasts._replace(
        rounds=groups.astype(np.int32)[piece.forecasts.rounds]
    )
    return _Piece(one_for_each(piece.rounds, groups, count), streams, forecasts)


def _part(piece: _Piece, chosen: Ints) -> _Piece:
    forecasts = piece.forecasts
    if forecasts is not None:
        places = np.full(len(piece.rounds), -1, np.int32)
        places[chosen] = np.arange(len(chosen))
        forecasts = forecasts._replace(rounds=places[forecasts.rounds])
        if len(chosen) < len(places):
            forecasts = forecasts.take(forecasts.rounds >= 0)
    return _Piece(piece.rounds.take(chosen), piece.streams[chosen], forecasts)
