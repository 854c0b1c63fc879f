"""What an audit says of the issued quantiles."""

from datetime import tzinfo
from operator import itemgetter
from typing import Any

import numpy as np

from saol_es.display import Table
from saol_es.history.stream import Grouping
from saol_es.model.events import ROUND, Floats
from saol_es.model.quantile_scores import central_intervals
from saol_es.model.sum_tables import SumTable, Tables, joining, summed
from saol_es.replay.audit.findings import QuantileAudit
from saol_es.replay.audit.selection import Selection
from saol_es.replay.ranges import times_of
from saol_es.replay.scoring import best_first, quantile_measures
from saol_es.replay.scoring.coverage import worst_stretch

_OF_A_STRETCH = ("interval", "stream", "first", "last", "earliest", "latest", "rounds", "coverage")


def sum_quantiles(
    selection: Selection, by: Grouping | None, zone: tzinfo
) -> tuple[Tables, Tables, list[dict[str, Any]]]:
    """The sums of all the rounds and of each group, and each interval's worst stretch, in one pass."""
    settings, stream = selection.settings, selection.stream
    wholes, parts, numbers, covered = [], [], [], []
    for batch in selection.batches() if settings.quantiles else ():
        measures = quantile_measures(settings, batch)
        wholes.append(summed(measures))
        parts.append(summed(measures, by(batch.records)) if by else {})
        numbers.append(batch.records[:, ROUND].copy())
        covered.append(measures["intervals"].values["covered"].astype(np.float16))
    stretches = []
    for interval, row in zip(
        central_intervals(settings.quantiles), np.hstack(covered) if covered else (), strict=False
    ):
        if worst := worst_stretch(np.concatenate(numbers), row, interval.nominal):
            times = times_of(stream.extent(selection.between(worst["first"], worst["last"]).span), zone)
            stretches.append(worst | times | {"interval": interval.name, "stream": stream.name})
    return joining(wholes), joining(parts), stretches


def quantile_headline(tables: Tables, keys: Floats) -> dict[str, Any]:
    """For each group: the weighted interval score, the widest interval's coverage, and the miscoverage."""
    if "quantiles" not in tables:
        return dict.fromkeys(("wis", "coverage", "miscoverage"), np.full(len(keys), np.nan))
    overall, intervals, levels = tables["quantiles"], tables["intervals"], tables["levels"]
    nominal, lows, highs = np.reshape(
        [(one.nominal, one.low, one.high) for one in intervals.row_names], (-1, 3)
    ).T
    ends = keys.searchsorted(intervals.groups) * len(levels.names) + np.array([lows, highs])
    # A level that ends no interval can be off either way. Beside intervals, the median is left out.
    is_end = np.isin(keys.searchsorted(levels.groups) * len(levels.names) + levels.places, ends)
    lone = levels.take(
        ~is_end & ~(np.equal(levels.row_names, 0.5) & np.isin(levels.groups, intervals.groups))
    )
    return {
        "wis": overall.firsts(overall.mean("wis"), keys),
        "coverage": intervals.firsts(intervals.mean("covered"), keys),
        "miscoverage": np.fmax(
            intervals.greatest(nominal - intervals.mean("covered"), keys),
            lone.greatest(np.abs(lone.mean("below") - lone.row_names), keys),
        ),
    }


def quantile_audit(tables: Tables, stretches: list[dict[str, Any]], has_points: bool) -> QuantileAudit:
    """From the sums of one group, and the worst stretches of each of its streams."""
    overall, intervals, levels = tables["quantiles"], tables["intervals"], tables["levels"]
    (headline,) = Table(quantile_headline(tables, np.zeros(1)))
    names = [one.name for one in intervals.row_names]
    average, experts = tables.get("average_quantiles"), tables.get("expert_quantiles", overall.take(slice(0)))
    experts = best_first(experts, overall, "rounds", "wis")
    worst = {row["interval"]: row for row in sorted(stretches, key=itemgetter("surprise"))}

    def with_rounds(columns: dict[str, Any], sums: SumTable) -> Table:
        """Where the levels changed on the way, each row says how many rounds issued it."""
        is_partial = (sums["rounds"] < tables["totals"].total("scored")).any()
        return Table(columns | {"rounds": sums["rounds"].astype(int)} if is_partial else columns)

    by_interval = {
        "interval": names,
        "nominal": [one.nominal for one in intervals.row_names],
        "coverage": intervals.mean("covered"),
        "width": intervals.mean("width"),
    }
    by_level = {"level": levels.row_names, "pinball": levels.mean("pinball"), "below": levels.mean("below")}
    by_expert: dict[str, Any] = {"expert": experts.row_names, "rounds": experts["rounds"].astype(int)}
    return QuantileAudit(
        pinball=headline["wis"] and headline["wis"] / 2,
        wis=headline["wis"],
        average_wis=average.mean("wis").item() if average else None,
        has_points=has_points,
        miscoverage=headline["miscoverage"],
        intervals=with_rounds(by_interval, intervals),
        levels=with_rounds(by_level, levels),
        experts=Table(by_expert | {field: experts.mean(field) for field in ("wis", "our_wis")}),
        crossed=int(overall.total("crossed")),
        worst=Table(
            {field: [worst[name][field] for name in names if name in worst] for field in _OF_A_STRETCH}
        ),
    )
