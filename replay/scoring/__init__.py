"""The one scorer: sums by group and forecaster, which audits, reports, backtests and what-if runs all read.

For a range of one stream, the tree of sums holds the same "issued" and "experts" tables ready made.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from saol_es.model.events import ABSENT, DECIDED, KIND, OUTCOME, Bools, Events, Floats, Ints, Layout
from saol_es.model.problems.base import mean_of_present
from saol_es.model.quantile_scores import (
    are_crossed,
    central_intervals,
    score_quantiles,
    shared_pinball,
    uncrossed,
)
from saol_es.model.scores import loss_measures
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import Measures, SumTable

# Sums under the names that `measures_of` gives.
Tables = dict[str, SumTable]


def sum_rounds(
    settings: Settings, batches: Iterable[Events], by: Callable[[Floats], Floats] | None = None
) -> Tables:
    """Sum rounds, which have one record each. `by` gives the key of each record's group."""
    return joining(summed(measures_of(settings, one), by(one.records) if by else None) for one in batches)


def summed(measures: Mapping[str, Measures], groups: Floats | Ints | None = None) -> Tables:
    return {name: SumTable.of(some, groups) for name, some in measures.items()}


def joining(parts: Iterable[Tables]) -> Tables:
    """Add up tables of the same name."""
    named: dict[str, list[SumTable]] = {}
    for part in parts:
        for name, table in part.items():
            named.setdefault(name, []).append(table)
    return {name: SumTable.joining(some) if some[1:] else some[0] for name, some in named.items()}


def by_group(tables: Tables) -> dict[float, Tables]:
    """Each group's own tables, of which some may be empty."""
    split = {name: table.by_group() for name, table in tables.items()}
    empty = {name: table.take(slice(0)) for name, table in tables.items()}
    keys = sorted({key for groups in split.values() for key in groups})
    return {key: {name: split[name].get(key, empty[name]) for name in tables} for key in keys}


def measures_of(settings: Settings, rounds: Events) -> dict[str, Measures]:
    """All that is scored of some rounds. Only "opened" counts those that are pending or have no decision."""
    ours, theirs = loss_measures(settings, rounds.records, rounds.columns)
    opened = Measures([""], {"pending": 1.0 * (rounds.records[:, KIND] == DECIDED)})
    return {"opened": opened, "issued": ours, "experts": theirs} | quantile_measures(settings, rounds)


def quantile_measures(settings: Settings, rounds: Events) -> dict[str, Measures]:
    """Of the issued quantiles: overall, by level and by interval; and of the experts' and their average."""
    if not settings.quantiles:
        return {}
    layout, records, intervals = settings.layout, rounds.records, central_intervals(settings.quantiles)
    issued, outcomes = layout.quantiles(records), records[:, OUTCOME]
    scores = score_quantiles(layout.levels, issued, outcomes)
    lows, highs = issued.T[[one.low for one in intervals]], issued.T[[one.high for one in intervals]]
    theirs = layout.expert_quantiles(records)
    crossed = are_crossed(theirs).sum(axis=1, dtype=np.float64)
    overall = {
        "wis": 2 * scores.loss,
        "crossed": crossed,
        "has_points": 1.0 * _have_points(layout, records),
    }
    found = {
        "quantiles": Measures([""], overall),
        "levels": Measures(
            layout.levels, {"pinball": scores.pinball, "below": scores.below, "quantile": issued.T}
        ),
        "intervals": Measures(
            intervals, {"covered": scores.covered, "width": scores.width, "low": lows, "high": highs}
        ),
    }
    if settings.expert_quantiles:
        theirs = uncrossed(theirs) if crossed.any() else theirs
        found["expert_quantiles"] = beside_quantiles(layout, records, rounds.columns, theirs)
        found["average_quantiles"] = beside_quantiles(layout, records, [""], average_quantiles(theirs))
    return found


def beside_quantiles(layout: Layout, records: Floats, names: Sequence[Any], theirs: Floats) -> Measures:
    """Others' sorted quantiles, by round, name and level, beside the issued ones on the same levels."""
    losses, ours = shared_pinball(layout.levels, layout.quantiles(records), theirs, records[:, OUTCOME])
    return Measures(names, {"wis": 2 * losses, "our_wis": 2 * ours})


def average_quantiles(theirs: Floats) -> Floats:
    """The mean, level by level, of the experts' sorted quantiles, as if of one more expert."""
    rounds, experts, levels = theirs.shape
    by_expert = theirs.transpose(1, 0, 2).reshape(experts, rounds * levels)
    return uncrossed(mean_of_present(by_expert).reshape(rounds, 1, levels))


def _have_points(layout: Layout, records: Floats) -> Bools:
    """Whether some expert gave a point forecast, and not only a quantile that stands in for one."""
    points = layout.context(records)
    is_own = (layout.expert_quantiles(records) != points[..., None]).all(axis=2)
    return np.asarray((is_own & ~np.isnan(points)).any(axis=1))


def enough_rounds(rounds: Any, most_shared: Any) -> Any:
    """The fewest rounds for an expert not to be brief: half of them, or as many as the most present had."""
    return np.minimum(rounds / 2, most_shared)


def best_first(experts: SumTable, whole: SumTable, field: str = "loss") -> Ints:
    """An order of the rows: in each group, the experts furthest ahead of us first, and brief ones last.

    `whole` has a row for each group, with its scored rounds.
    """
    groups, most = whole.groups.searchsorted(experts.groups), np.zeros(len(whole))
    np.maximum.at(most, groups, experts["rounds"])
    is_brief = experts["rounds"] < enough_rounds(whole["rounds"], most)[groups]
    return np.lexsort((experts[field] - experts[f"our_{field}"], is_brief, groups))


def ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, ABSENT)
