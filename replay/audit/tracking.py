"""Section 3: the best sequence of experts with at most m switches, exactly, by dynamic programming."""

from itertools import pairwise
from math import sqrt

import numpy as np

from saol_es.display.table import Table
from saol_es.model.events import ROUND, Floats, Ints
from saol_es.model.sum_tables import Tables, numbering
from saol_es.reducer.compiler.compiling import compiled
from saol_es.replay.audit.bounds import Guarantee
from saol_es.replay.audit.findings import Tracking
from saol_es.replay.audit.selection import Selection, among

# A round, a number of switches, and the last expert of the best such sequence before that round, with the
# round at which it switched to that expert.
Lead = tuple[int, int, int, int]


def best_sequence(selection: Selection, tables: Tables, switches: int, promise: Guarantee) -> Tracking:
    names, totals, rows = tables["experts"].row_names, tables["totals"], []
    segments = min(switches + 1, int(totals.total("scored")))
    loss, path = _search(selection, numbering(names), segments)
    for (expert, first), (_, after) in pairwise([*path, (0, selection.last + 1)]):
        rivals = selection.between(first, after - 1).sums()["experts"]
        total = rivals.take(np.array([name == names[expert] for name in rivals.row_names], bool)).total
        rows.append(
            (
                first,
                after - 1,
                names[expert],
                int(total("rounds")),
                total("loss"),
                total("our_loss") - total("loss"),
            )
        )
    is_drawn = "expected_regret" in selection.settings.problem_type.figures
    # Theorem 2 is Theorem 1 for each segment. The default rule's bound says nothing of switches.
    has_bound = selection.settings.meta == "saol" or not switches
    return Tracking(
        switches=switches,
        loss=loss,
        regret=sum(row[-1] for row in rows),
        expected_regret=totals.total("expected_loss") - loss if is_drawn else None,
        bound=promise.bound and promise.bound * sqrt(segments) if has_bound else None,
        segments=Table.from_rows(("first", "last", "expert", "rounds", "loss", "regret"), rows),
    )


def _search(
    selection: Selection, experts: dict[str, int], segments: int
) -> tuple[float, list[tuple[int, int]]]:
    """The least loss, and each segment's expert and first round.

    Entry [k, e] is for the best sequence so far that has at most k switches and ends with expert e: its
    loss, and where its last segment starts.
    """
    costs, starts = np.zeros((segments, len(experts))), np.full((segments, len(experts)), selection.first)
    leads, floor = list[Lead](), 0.0
    for columns, records, scores in selection.scored():
        rows, present = among(columns, experts)
        # An absent expert repeats our decision, as in the regret against it.
        losses = np.where(np.isnan(scores.experts[rows]), scores.issued, scores.experts[rows])
        losses = np.vstack([losses, *[scores.issued] * 2 * (len(present) < len(experts))])
        # What all experts lose alike is set aside, so that one huge loss cannot drown later differences.
        floor += losses.min(axis=0).sum()
        excess = np.ascontiguousarray((losses - losses.min(axis=0)).T)
        leads += _take_batch(costs, starts, present, excess, records[:, ROUND].astype(np.int64))
    last = int(costs[-1].argmin())
    path = [(last, int(starts[-1, last]))]
    for number, switches, expert, start in reversed(leads):
        # A segment that is not the first follows what led, with one switch fewer, when it started.
        if switches == segments - 1 - len(path) and max(number, selection.first + 1) <= path[-1][1]:
            path.append((expert, start))
    return float(floor + costs[-1].min()), path[::-1]


def _take_batch(costs: Floats, starts: Ints, present: Ints, losses: Floats, rounds: Ints) -> list[Lead]:
    """Experts that miss the whole batch all lose alike, so the last two columns of `losses` stand for them.

    One is the best of them so far. The other starts with an infinite cost, so the search gives it the best
    sequence that switches to any of them within the batch.
    """
    absent = np.delete(np.arange(costs.shape[1]), present)
    best = [absent[costs[:, absent].argmin(axis=1)]] * 2 if len(absent) else []
    chosen = np.column_stack([np.tile(present, (len(costs), 1)), *best])
    some_costs, some_starts = np.take_along_axis(costs, chosen, 1), np.take_along_axis(starts, chosen, 1)
    some_costs[:, len(present) + 1 :] = np.inf
    leads = _advance(some_costs, some_starts, chosen, losses, rounds)
    costs[:, present], starts[:, present] = some_costs[:, : len(present)], some_starts[:, : len(present)]
    idle = costs[:, absent] + losses[:, -1].sum()
    starts[:, absent] = np.where(some_costs[:, -1:] < idle, some_starts[:, -1:], starts[:, absent])
    costs[:, absent] = np.minimum(some_costs[:, -1:], idle)
    return leads


@compiled
def _advance(costs: Floats, starts: Ints, experts: Ints, losses: Floats, rounds: Ints) -> list[Lead]:
    """Take in some rounds, and return each change of the lead."""
    leads, newest = [(0, 0, 0, 0)][:0], [(-1, 0)] * len(costs)  # An empty list whose type numba knows.
    for row, number in enumerate(rounds):
        with_fewer = np.inf
        for level in range(len(costs)):
            least, leader = np.inf, 0
            for at in range(costs.shape[1]):
                cost = costs[level, at]
                least, leader = (cost, at) if cost < least else (least, leader)
            lead = experts[level, leader], starts[level, leader]
            if lead != newest[level]:
                newest[level] = lead
                leads.append((number, level, *lead))
            for at in range(costs.shape[1]):
                starts[level, at] = number if with_fewer < costs[level, at] else starts[level, at]
                costs[level, at] = min(with_fewer, costs[level, at]) + losses[row, at]
            with_fewer = least
    return leads
