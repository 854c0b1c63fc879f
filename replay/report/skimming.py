"""The slots of a long stream, without reading it all: the tree's sums, and a sample for what those lack."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise

import numpy as np
from attrs import evolve

from saol_es.history import Span
from saol_es.history.cursor import Cursor
from saol_es.model.sum_tables import SumTable, Tables, joining
from saol_es.replay.audit.selection import Selection
from saol_es.replay.report.slots import Grain
from saol_es.replay.report.sums import SHOWN, Slots, rounds_to_trace, sum_part
from saol_es.replay.scoring.rivals import AVERAGE, newest_known_outcomes

_LONGEST_READ = 2_000_000
MOST_SLOTS = 400
# Of each slot, this many consecutive rounds are read.
_SAMPLED = 2_000
_SLOTS_PER_TASK = 32


def is_long(selections: Sequence[Selection]) -> bool:
    """Whether to skim. The tree holds nothing by series or of quantiles, and no rival but the experts."""
    if len(selections) != 1 or (one := selections[0]).last - one.first < _LONGEST_READ:
        return False
    return one.settings.problem_type.has_experts and not (one.settings.quantiles or one.settings.series)


def skimmed_slots(selection: Selection, grain: Grain, first: float, last: float) -> Slots | None:
    """Those between two positions, or None if times are so mixed that each slot would take a long read."""
    edges = [first]
    while edges[-1] <= last:
        edges.append(float(grain.stops(np.array(edges[-1:]))[0]))
    spans = [grain.within(selection.span, start, stop - 1) for start, stop in pairwise(edges)]
    probed = selection.stream.extent(middle := spans[len(spans) // 2])
    if probed and probed.last - probed.first > 4 * selection.stream.counts(middle)["opened"]:
        return None
    skim = partial(_skim, grain, rounds_to_trace(selection) / (_SAMPLED * len(spans)))
    tasks = (spans[start : start + _SLOTS_PER_TASK] for start in range(0, len(spans), _SLOTS_PER_TASK))
    return Slots.joining([*chain.from_iterable(selection.map(skim, tasks))], grain, 0)


def _skim(grain: Grain, traced: float, selection: Selection, spans: Sequence[Span]) -> list[Slots]:
    stream, found = selection.stream, []
    for span in spans:
        sums, extent = stream.sums(span), stream.extent(span)
        if extent and sums["totals"].total("scored"):
            # The sample follows a snapshot where the slot has one, so that its weights take no long replay.
            cursor = Cursor(stream)
            cursor.approach(stream.event_opening(int(max(extent.first, extent.last - _SAMPLED))) - 1)
            first = int(max(extent.first, cursor.state.rounds + 1))
            last = int(min(extent.last, first + _SAMPLED - 1))
            newest = newest_known_outcomes(stream, first, last)
            parts = sum_part(
                evolve(selection, span=span), (first, newest), grain=grain, traced=traced, near=cursor
            )
            ends = (extent.earliest, extent.latest) if grain.zone else (extent.first, extent.last)
            found.append(Slots(_exact(sums, joining(part.tables for part in parts)), *np.array([ends]).T))
    return found


def _exact(sums: Tables, sampled: Tables) -> Tables:
    """A slot's sampled tables, with all that the tree knows in their place."""
    totals, rounds = sums["totals"], sums["totals"]["scored"]
    outcome = sampled["issued"].total("outcome") / sampled["issued"].total("rounds") if sampled else np.nan
    known = totals.columns | {"outcome": outcome * rounds, "informed": rounds}
    issued = {"rounds": rounds} | {field: known[field] for field in SHOWN["issued"]}
    experts = {field: sums["experts"][field] for field in ("rounds", *SHOWN["experts"])}
    average = {"rounds": rounds, "loss": totals["average_loss"], "our_loss": totals["loss"]}
    rivals = [evolve(totals, names=(AVERAGE,), columns=average)]
    if sampled:
        rivals.append(sampled["rivals"].take(np.array(sampled["rivals"].row_names) != AVERAGE))
    return sampled | {
        "issued": evolve(totals, columns=issued),
        "experts": evolve(sums["experts"], columns=experts),
        "rivals": SumTable.joining(rivals),
    }
