"""The worst interval of any length, and of a given length, found exactly in linear time."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter

import numpy as np

from saol_es.model.events import ROUND, Floats
from saol_es.model.sum_tables import numbering
from saol_es.replay.audit import scans
from saol_es.replay.audit.selection import Selection, among

# Tasks are cut by the rounds alone, so sums do not depend on the number of workers.
_CELLS_PER_WINDOW_TASK = 1 << 21


def worst_interval(
    selection: Selection, experts: list[str], length: int | None, expected: bool
) -> tuple[int, int]:
    """The ends of the rounds with the greatest regret: any number, or `length` with the pending ones."""
    if length is None:
        return _worst_of_any_length(selection, numbering(experts), expected)
    # A task holds a row for every expert in its rounds. Where experts come and go, shorter tasks hold fewer.
    turnovers = len(experts) // (4 * max(len(selection.stream.columns), 1))
    starts = selection.between(selection.first, selection.last - length + 1)
    parts = starts.cut(_CELLS_PER_WINDOW_TASK, at_least=turnovers)
    _, first = max(selection.map(partial(_worst_starting_in, length, expected), parts), key=itemgetter(0))
    return first, first + length - 1


def _regrets(selection: Selection, expected: bool) -> Iterator[tuple[tuple[str, ...], Floats, Floats]]:
    """Each batch's experts, its rounds, and a row of regrets for each expert."""
    for columns, records, scores in selection.scored():
        ours = scores.expected if expected else scores.issued
        yield columns, np.array(records[:, ROUND]), np.subtract(ours, scores.experts, order="C")


def _worst_of_any_length(selection: Selection, experts: dict[str, int], expected: bool) -> tuple[int, int]:
    found = np.tile(scans.BLANK, (len(experts), 1))
    for columns, rounds, regrets in _regrets(selection, expected):
        scans.extend_search(found, np.ascontiguousarray(among(columns, experts).T), regrets, rounds)
    *_, first, last = found[found[:, 2].argmax()]
    return int(first), int(last)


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
    experts = numbering(name for columns, *_ in batches for name in columns)
    # One more row stands for the experts that appear only in the rounds that all these windows share.
    regrets, middle = np.full((len(experts) + 1, count + stride), np.nan), np.full(len(experts) + 1, np.nan)
    for columns, at, some in batches:
        numbers, is_gapless = among(columns, experts)[1], at[-1] - at[0] < len(at)
        regrets[(numbers, slice(at[0], at[-1] + 1)) if is_gapless else np.ix_(numbers, at)] = some
    if skipped:
        shared = selection.between(last + 1, last + skipped).sums()["experts"]
        rows = np.array([experts.get(name, -1) for name in shared.row_names], np.int64)
        np.fmax.at(middle, rows, shared["our_expected_loss" if expected else "our_loss"] - shared["loss"])
    regret, start = scans.greatest_window(regrets, middle, stride, count)
    return regret, first + start
