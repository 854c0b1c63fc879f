"""Putting rows in the order of their rounds, and gathering those of one round if a table has several."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve

from saol_es.inputs.cells import batch_rows
from saol_es.inputs.rows import LINE_BITS, Roles, Rows
from saol_es.inputs.table.codes import concatenated, one_for_each
from saol_es.inputs.table.forecasts import Forecasts
from saol_es.inputs.table.timing import lag_in
from saol_es.inputs.values.arrays import codes_of, to_floats
from saol_es.inputs.values.ranks import first_rows, joint_ranks
from saol_es.model.events import Ints


class Sorter:
    """Sorts a table in parts that follow each other: by stream, issue, series, time and id."""

    def __init__(self) -> None:
        self._forecasts, self._sources, self._roles = Forecasts(), list[str](), Roles()
        self._given_out, self._done = 0, 0.0

    def sorted(self, batches: Iterable[Rows], progress: float) -> Iterator[Rows]:
        """The rounds of one part, after which that much of the table is done."""
        held, size = list[Rows](), 0
        for rows in batches:
            # Rejects go ahead of the rounds, since a round must not be committed with a forecast left out.
            yield from rows.remarks()
            if not len(rows):
                continue
            lag = max(self._roles.lag_seconds, lag_in(rows))
            self._roles = evolve(rows.roles.overlaid(self._roles), lag_seconds=lag)
            rows = rows.traced(self._sources)
            if rows.models is not None:
                runs = _runs(rows)
                rows = one_for_each(self._forecasts.take_from(rows, size + runs), runs, runs[-1] + 1)
            held.append(evolve(rows, lines=size + np.arange(len(rows))))
            size += len(rows)
        count, rounds = self._rounds(held) if held else (0, ())
        stop = self._given_out + count
        for rows in rounds:
            yield from rows.remarks()
            lines = self._given_out + 1 + np.arange(len(rows))
            self._given_out += len(rows)
            self._done = max(self._done, progress * (self._given_out / stop))
            yield evolve(rows, lines=lines, roles=self._roles, rejects=(), progress=self._done)

    def _rounds(self, held: list[Rows]) -> tuple[int, Iterator[Rows]]:
        """How many rounds some rows make, and those in order. The rows' `lines` number them from 0."""
        forecasts, is_long = self._forecasts, bool(self._forecasts.held)
        if len({(rows.names, rows.levels) for rows in held}) > 1:
            held[:] = [forecasts.take_from(rows, rows.lines) for rows in held]
        table = concatenated(held)
        size, places = len(table), table.lines
        ranks, count = joint_ranks(_keys(table), size)
        # Files that hold the same rounds are laid side by side, unless rounds share times within a file too.
        if count < size and (
            is_long or joint_ranks([ranks, np.asarray(table.origins) >> LINE_BITS], size)[1] == size
        ):
            table = one_for_each(forecasts.take_from(table, table.lines), ranks, count)
            places, ranks = ranks, np.arange(count)
        order = _order(table, ranks, count)
        if forecasts.held:
            return len(order), forecasts.laid_out(table.take(order), first_rows(order, len(order))[places])
        step = batch_rows(len(table.names) * (1 + len(table.levels)))
        table = evolve(table, lines=np.asarray(table.origins))  # They are counted anew, so need no memory.
        return size, map(table.take, np.split(order, range(step, size, step)))


def _keys(table: Rows) -> Iterator[Any]:
    """What tells rounds apart, in the order that counts."""
    yield from (table.streams, table.moments)
    times, issued = table.times, table.issued
    if table.series is not None:
        series = _by_text(table.series)
        if times is not None and issued is not None and (times <= issued).any():
            # Series that forecast a time up to their issue go first, so that its outcomes are held back.
            groups, count = joint_ranks([table.streams, issued, series], len(table))
            earliest = np.full(count, np.inf)
            np.minimum.at(earliest, groups, np.where(times <= issued, times, np.inf))
            yield earliest[groups]
        yield series
    yield None if issued is None else times
    # Rounds of one file that share only a time keep their order, as they do in a table that needs no sorting.
    if table.ids is not None and not (issued is None and table.names and len(table.sources) == 1):
        # The shorter first, so that 9 comes before 10.
        yield from (np.nan_to_num(to_floats(pc.binary_length(table.ids))), _by_text(table.ids))


def _by_text(texts: pa.Array) -> Ints:
    """Numbers that rise as the texts do, by their bytes. A missing text comes first."""
    codes, distinct = codes_of(texts)
    return np.append(to_floats(pc.rank(distinct)).astype(np.int64), 0)[codes]


def _order(table: Rows, ranks: Ints, count: int) -> Ints:
    """The rows by rank. With no times they keep their order. Forecasts order those of one issue and key."""
    if table.times is None and table.issued is None:
        ranks, count = joint_ranks([table.streams, table.origins], len(table))
    elif table.issued is not None:
        by_name = (table.values[:, at] for at in np.argsort(table.names))
        ranks, count = joint_ranks([ranks, *by_name], len(table))
    return np.argsort(ranks, kind="stable") if count < len(table) else first_rows(ranks, count)


def _runs(rows: Rows) -> Ints:
    """Numbers each run of rows with the same keys. The rows of a round mostly stand together."""
    begins = np.zeros(len(rows), np.bool_)
    for key in (rows.streams, rows.series, rows.issued, rows.times, rows.ids):
        if key is not None:
            bits = codes_of(key)[0] if isinstance(key, pa.Array) else key.view(np.int64)
            begins[1:] |= bits[1:] != bits[:-1]
    return np.cumsum(begins)
