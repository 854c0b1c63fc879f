"""What audits, reports, backtests and what-if runs measure of rounds, beyond the sums that the tree holds."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from attrs import evolve

from saol_es.history import stream_prefix
from saol_es.model.errors import InputError
from saol_es.model.events import OUTCOME, ROUND, Bools, Events, Floats, Layout
from saol_es.model.problems.base import mean_of_present
from saol_es.model.quantile_scores import are_crossed, score_quantiles, shared_pinball, uncrossed
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import Measures, SumTable


def quantile_measures(settings: Settings, rounds: Events) -> dict[str, Measures]:
    """Of the issued quantiles: overall, by level and by interval; and of the experts' and their average."""
    if not settings.quantiles:
        return {}
    layout, records = settings.layout, rounds.records
    found = score_quantiles(layout.levels, layout.quantiles(records), records[:, OUTCOME])
    theirs = layout.expert_quantiles(records)
    crossed = are_crossed(theirs).sum(axis=1, dtype=np.float64)
    more = {"crossed": crossed, "has_points": _have_points(layout, records)}
    found["quantiles"] = Measures([""], {**found["quantiles"].values, **more})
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
    return uncrossed(mean_of_present(theirs.swapaxes(0, 1))[:, None])


def _have_points(layout: Layout, records: Floats) -> Bools:
    """Whether some expert gave a point forecast, and not only a quantile that stands in for one."""
    points = layout.context(records)
    is_own = (layout.expert_quantiles(records) != points[..., None]).all(axis=2)
    return np.asarray((is_own & ~np.isnan(points)).any(axis=1))


def best_first(rivals: SumTable, whole: SumTable, counted: str = "scored", field: str = "loss") -> SumTable:
    """In each group, the rivals that are furthest ahead of us come first, and those that are "brief" last.

    A brief one had under half of the rounds that `whole` has `counted`, and fewer than the most present had.
    """
    groups, most = whole.groups.searchsorted(rivals.groups), np.zeros(len(whole))
    np.maximum.at(most, groups, rivals["rounds"])
    is_brief = rivals["rounds"] < np.minimum(whole[counted] / 2, most)[groups]
    # One huge loss of ours can round every regret to the same number, so ties go to the least loss.
    order = np.lexsort((rivals[field], rivals[field] - rivals[f"our_{field}"], is_brief, groups))
    return evolve(rivals, columns=rivals.columns | {"brief": is_brief.astype(np.float64)}).take(order)


@np.errstate(all="ignore")
def require_scorable(settings: Settings, stream: str, events: Events) -> None:
    """Refuse recorded values that other settings rule out, as the percentage loss does an outcome of 0."""
    if bad := min(settings.problem_type.bad_values(settings, events), key=itemgetter(0), default=None):
        column = f', column "{bad.column}"' if isinstance(bad.column, str) else ""
        place = f"{stream_prefix(stream)}round {events.records[bad.row, ROUND]:.0f}{column}"
        raise InputError("it does not fit those settings: ", *bad.cause, place=place)
