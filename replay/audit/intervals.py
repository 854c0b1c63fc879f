"""The worst interval of any length, and of a given length, found exactly in linear time."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from saol_es.model.events import ROUND, Floats
from saol_es.replay.audit import scans
from saol_es.replay.audit.selection import Places, Selection
from saol_es.replay.audit.standing import Standing

# Tasks are cut by the rounds alone, so sums do not depend on the number of workers.
CELLS_PER_TASK = 1 << 23
_CELLS_PER_WINDOW_TASK = 1 << 21


def worst_interval(selection: Selection, standing: Standing, expected: bool) -> tuple[int, int]:
    """The first and last round of the interval with the greatest regret. Some expert must have a round."""
    work = partial(_stretch, tuple(standing.rivals), expected)
    _, first, last, _ = scans.greatest_across(np.array([*selection.map(work, selection.cut(CELLS_PER_TASK))]))
    return int(first), int(last)


def _regrets(selection: Selection, expected: bool) -> Iterator[tuple[tuple[str, ...], Floats, Floats]]:
    """Each batch's experts, its rounds, and a row of regrets for each expert."""
    for columns, records, scores in selection.scored_by_name():
        ours = scores.expected if expected else scores.issued
        yield columns, np.array(records[:, ROUND]), np.subtract(ours, scores.experts, order="C")


def _stretch(names: tuple[str, ...], expected: bool, selection: Selection, part: tuple[int, int]) -> Floats:
    stretch, places = scans.blank_stretch(len(names)), Places(names)
    for columns, rounds, regrets in _regrets(selection.between(*part), expected):
        rows, numbers = places.among(columns)
        present = stretch[numbers]
        scans.extend_stretch(present, regrets if len(rows) == len(regrets) else regrets[rows], rounds)
        stretch[numbers] = present
    return stretch


def worst_window(selection: Selection, standing: Standing, length: int, expected: bool) -> tuple[int, int]:
    """The first and last round of the worst `length` consecutive rounds, pending ones included."""
    starts, present = (
        selection.between(selection.first, selection.last - length + 1),
        len(selection.stream.columns),
    )
    # A task holds a row for every expert in its rounds. Where experts come and go, shorter tasks hold fewer.
    turnovers = len(standing.rivals) // (4 * max(present, 1))
    cells = (selection.last - selection.first + 1) * selection.settings.layout.width(present)
    parts = starts.cut(
        min(_CELLS_PER_WINDOW_TASK, cells // turnovers) if turnovers else _CELLS_PER_WINDOW_TASK
    )
    _, first = max(
        selection.map(partial(_worst_starting_in, length, expected), parts), key=lambda one: one[0]
    )
    return first, first + length - 1


def _worst_starting_in(
    length: int, expected: bool, selection: Selection, starts: tuple[int, int]
) -> tuple[float, int]:
    """Rounds that all these windows hold come from the tree of sums, so length costs no memory."""
    first, last = starts
    count = last - first + 1
    stride = min(length, count)
    skipped = length - stride
    edges = (first, last, first), (last + skipped + 1, last + length - 1, first + skipped)
    batches = [
        (columns, rounds.astype(np.int64) - origin, some)
        for low, high, origin in edges
        for columns, rounds, some in _regrets(selection.between(low, high), expected)
    ]
    places = Places(dict.fromkeys(chain.from_iterable(dict.fromkeys(batch[0] for batch in batches))))
    # One more row stands for the experts that appear only in the rounds that all these windows share.
    regrets, middle = np.full((len(places) + 1, count + stride), np.nan), np.full(len(places) + 1, np.nan)
    for columns, at, some in batches:
        numbers = places.among(columns)[1]
        is_gapless = at[-1] - at[0] < len(at)
        regrets[(numbers, slice(at[0], at[-1] + 1)) if is_gapless else np.ix_(numbers, at)] = some
    if skipped:
        for name, rival in Standing.of(selection.between(last + 1, last + skipped)).rivals.items():
            row, regret = places.numbers.get(name, -1), rival.expected_regret if expected else rival.regret
            middle[row] = np.fmax(middle[row], regret)
    regret, start = scans.greatest_window(regrets, middle, stride, count)
    return regret, first + start
