"""Section 3: the best sequence of experts with at most m switches, exactly, by dynamic programming."""

from itertools import pairwise
from math import sqrt
from typing import Any

import numpy as np

from saol_es.display.table import Table
from saol_es.model.events import ROUND, Floats, Ints
from saol_es.model.sum_tables import Tables
from saol_es.reducer.compiler.compiling import compiled
from saol_es.replay.audit.bounds import Guarantee
from saol_es.replay.audit.findings import Tracking
from saol_es.replay.audit.selection import Selection, among, numbering

# A sequence is its last segment: an expert, the round it starts at, and the segment before, in a pool.
# SAVED is the segment's own place in the pool, once another has followed it.
EXPERT, START, BEFORE, SAVED = range(4)
NO_SEGMENT = -1


def best_sequence(selection: Selection, tables: Tables, switches: int, promise: Guarantee) -> Tracking:
    names, totals, rows = tables["experts"].row_names, tables["totals"], []
    segments = min(switches + 1, int(totals.total("scored")))
    loss, path = _search(selection, numbering(names), segments - 1)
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
    selection: Selection, experts: dict[str, int], switches: int
) -> tuple[float, list[tuple[int, int]]]:
    """The least loss, and each segment's expert and first round.

    Entry [k, e] is for the best sequence so far that has at most k switches and ends with expert e.
    """
    costs, ends = np.zeros((switches + 1, len(experts))), np.full((switches + 1, len(experts), 4), NO_SEGMENT)
    ends[..., EXPERT], ends[..., START], pool, floor = range(len(experts)), selection.first, list[Any](), 0.0
    for columns, records, scores in selection.scored():
        rows, present = among(columns, experts)
        # An absent expert repeats our decision, as in the regret against it.
        losses = np.where(np.isnan(scores.experts[rows]), scores.issued, scores.experts[rows])
        absent = np.delete(np.arange(len(experts)), present)
        losses = np.vstack([losses, scores.issued, scores.issued]) if len(absent) else losses
        # What all experts lose alike is set aside, so that one huge loss cannot drown later differences.
        floor = floor + losses.min(axis=0).sum()
        excess = np.ascontiguousarray((losses - losses.min(axis=0)).T)
        some_costs, some_ends = _gathered(costs, ends, present, absent)
        pool += _advance(some_costs, some_ends, len(pool), excess, records[:, ROUND].astype(np.int64))
        costs[:, present], ends[:, present] = some_costs[:, : len(present)], some_ends[:, : len(present)]
        if len(absent):
            _idle(costs, ends, absent, excess[:, -1].sum(), some_costs[:, -1:], some_ends[:, -1:])
    segments = [ends[-1, costs[-1].argmin()].tolist()]
    while segments[-1][BEFORE] != NO_SEGMENT:
        segments.append(pool[segments[-1][BEFORE]])
    return float(floor + costs[-1].min()), [(one[EXPERT], one[START]) for one in segments[::-1]]


def _gathered(costs: Floats, ends: Ints, present: Ints, absent: Ints) -> tuple[Floats, Ints]:
    """The entries of the experts in a batch, and two more for the absent ones, which all lose what we do.

    One of the two is the best absent expert so far. The other starts with an infinite cost, so the search
    gives it the best sequence that switches to an absent expert within the batch.
    """
    chosen = np.tile(present, (len(costs), 1))
    if len(absent):
        best = absent[costs[:, absent].argmin(axis=1)]
        chosen = np.column_stack([chosen, best, best])
    levels = np.arange(len(costs))[:, None]
    some_costs = costs[levels, chosen]
    some_costs[:, len(present) + 1 :] = np.inf
    return some_costs, ends[levels, chosen]


def _idle(costs: Floats, ends: Ints, absent: Ints, loss: float, switched: Floats, switch: Ints) -> None:
    """Charge the absent experts our loss, and let each take the best switch to it where that is better."""
    costs[:, absent] += loss
    levels, columns = np.nonzero(switched < costs[:, absent])
    costs[levels, absent[columns]] = switched[levels, 0]
    ends[levels, absent[columns], START:] = switch[levels, 0, START:]


@compiled
def _advance(
    costs: Floats, ends: Ints, pooled: int, losses: Floats, rounds: Ints
) -> list[tuple[int, int, int]]:
    """Take in some rounds, and return the segments to add to a pool that has `pooled` of them."""
    added = [(0, 0, 0)][:0]  # An empty list whose type numba knows.
    for row, number in enumerate(rounds):
        for level in range(len(costs) - 1, -1, -1):
            leader = costs[level - 1].argmin()
            lead, least = ends[level - 1, leader], costs[level - 1, leader] if level else np.inf
            for expert in range(costs.shape[1]):
                if least < costs[level, expert]:
                    if lead[SAVED] == NO_SEGMENT:
                        lead[SAVED] = pooled + len(added)
                        added.append((lead[EXPERT], lead[START], lead[BEFORE]))
                    end, costs[level, expert] = ends[level, expert], least
                    end[START], end[BEFORE], end[SAVED] = number, lead[SAVED], NO_SEGMENT
                costs[level, expert] += losses[row, expert]
    return added
