"""The scorer's sums by slot and stream. Every period on the page is whole slots, so its figures are exact."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
from attrs import evolve, frozen

from saol_es.history.cursor import Cursor
from saol_es.model.events import ROUND, Events, Floats
from saol_es.model.names import is_feature
from saol_es.model.quantile_scores import central_intervals
from saol_es.model.scores import beside, loss_measures
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import Measures, SumTable, Tables, summed
from saol_es.replay.audit.selection import Selection
from saol_es.replay.report.slots import Grain
from saol_es.replay.scoring import quantile_measures
from saol_es.replay.scoring.rivals import AVERAGE, newest_known_outcomes, rival_measures

# A group's key is its slot's number times this, plus its stream's number, which must be smaller.
KEYS_PER_SLOT = 1024
# The scorer's tables and fields that the page reads, where the log's problem has them.
SHOWN = {
    "issued": ("loss", "average_loss", "outcome", "error", "absolute_error", "informed"),
    "experts": ("loss", "our_loss"),
    "rivals": ("loss", "our_loss"),
    "quantiles": ("wis",),
    "expert_quantiles": ("wis", "our_wis"),
    "average_quantiles": ("wis", "our_wis"),
}
# More rows than this never fit in the page, so the first sums need be no finer.
MOST_ROWS = 600_000
MOST_WEIGHED = 100_000
_MOST_TRACED = 180
# Where each learner proposes a number for every column, a trace takes longer, so fewer rounds are traced.
_MOST_COLUMNS_TRACED = 20_000
# By this round, every rule that runs learners on intervals has started some.
_ROUNDS_TO_SHOW_LEVELS = 64
# How far before the range an outcome may have come, to count as the newest known one.
_ROUNDS_LOOKED_BACK = 1 << 20
_MOST_BANDS = 3
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def bands_of(levels: Sequence[float]) -> list[dict[str, Any]]:
    """What the page draws of the quantiles, widest first: central intervals or, with none, the levels.

    Of many, they are the widest and those nearest to 80% and 50%. `place` is among the log's own.
    """
    intervals = {f"{one.name} interval": one.nominal for one in central_intervals(levels)}
    nominals = intervals or {f"{100 * level:g}% quantile": level for level in levels}
    shares = np.array([*nominals.values()])
    return [
        {"name": name, "nominal": nominal, "isInterval": bool(intervals), "place": place}
        for place, (name, nominal) in enumerate(nominals.items())
        if len(shares) <= _MOST_BANDS or place in (0, abs(shares - 0.8).argmin(), abs(shares - 0.5).argmin())
    ]


@frozen(eq=False)
class Slots:
    """Tables of sums by slot and stream, and the first and the last position that each slot holds."""

    tables: Tables
    firsts: Floats
    lasts: Floats

    @classmethod
    def joining(cls, parts: Sequence[Self], grain: Grain, separate: int) -> Self:
        """Add up parts, in slots as coarse as theirs or more. Streams from `separate` on become one."""
        firsts, lasts = grain.ends(np.concatenate([[part.firsts, part.lasts] for part in parts], axis=None))
        named: defaultdict[str, list[SumTable]] = defaultdict(list)
        for part in parts:
            new_slots = firsts.searchsorted(part.firsts, "right") - 1.0
            for name, table in part.tables.items():
                slots, streams = np.divmod(table.groups.astype(np.int64), KEYS_PER_SLOT)
                keys = new_slots[slots] * KEYS_PER_SLOT + np.minimum(streams, separate)
                named[name].append(evolve(table, groups=keys))
        return cls({name: SumTable.joining(tables) for name, tables in named.items()}, firsts, lasts)


def summed_slots(selections: Sequence[Selection], grain: Grain, separate: int, rounds: int) -> Slots:
    """The sums of that many rounds, with the first `separate` streams kept apart."""
    parts: list[Slots] = []
    new_rows, traced = 0, rounds_to_trace(selections[0]) / rounds if len(selections) == 1 else 0.0
    for stream, selection in enumerate(selections):
        summing = partial(
            sum_part, grain=grain, stream=min(stream, separate), weighed=MOST_WEIGHED / rounds, traced=traced
        )
        start = max(selection.stream.first_kept_round, selection.first - _ROUNDS_LOOKED_BACK)
        newest = newest_known_outcomes(selection.stream, start, selection.last)
        tasks = ((first, newest[first - start : last + 1 - start]) for first, last in selection.cut())
        for part in chain.from_iterable(selection.map(summing, tasks)):
            parts.append(part)
            new_rows += sum(map(len, part.tables.values()))
            if new_rows > 2 * MOST_ROWS:
                parts, new_rows = [Slots.joining(parts, grain, separate)], 0
    return Slots.joining(parts, grain, separate)


def rounds_to_trace(selection: Selection) -> float:
    """How many rounds to trace: none, unless the rule's learners run on intervals."""
    trace = Cursor(selection.stream).trace(min(selection.last, selection.first + _ROUNDS_TO_SHOW_LEVELS))
    if all(one.level is None for one in trace.candidates):
        return 0.0
    proposals = len(selection.stream.columns) if selection.settings.layout.is_paired else 1
    return min(_MOST_TRACED, _MOST_COLUMNS_TRACED / proposals)


def sum_part(
    selection: Selection,
    part: tuple[int, Floats],
    *,
    grain: Grain,
    stream: int = 0,
    weighed: float = 1.0,
    traced: float,
    near: Cursor | None = None,
) -> list[Slots]:
    """A part is its first round, and for each of its rounds the newest outcome that it could know.

    The log holds neither weights nor traces, so they are replayed for those shares of the rounds.
    """
    (first, newest), found = part, []
    weigher, tracer = near or Cursor(selection.stream), Cursor(selection.stream)
    for batch in selection.between(first, first + len(newest) - 1).batches():
        numbers, positions = batch.records[:, ROUND], grain.positions(batch.records)
        measures = _shown_measures(selection.settings, batch, newest[numbers.astype(np.int64) - first])
        is_scored = ~np.isnan(measures["issued"].values["loss"])
        if not is_scored.any():
            continue
        # A round that is not scored is in no sum, so it makes no slot.
        firsts, lasts = grain.ends(positions[is_scored])
        keys = (firsts.searchsorted(positions, "right") - 1.0) * KEYS_PER_SLOT + stream
        tables = summed(measures, keys)
        # Steps of the golden ratio spread a sample evenly, and never fall in step with a season.
        draws = (numbers + stream) * _GOLDEN_RATIO % 1
        for replay, cursor, share in (_weights, weigher, weighed), (_lengths, tracer, traced):
            if (is_taken := is_scored & (draws < share)).any():
                sample = evolve(batch, records=batch.records[is_taken], packed_ids=b"")
                tables |= summed(replay(cursor, sample), keys[is_taken])
        found.append(Slots({name: table for name, table in tables.items() if len(table)}, firsts, lasts))
    return found


def _shown_measures(settings: Settings, batch: Events, newest_known: Floats) -> dict[str, Measures]:
    (ours, theirs), problem = loss_measures(settings, batch.records, batch.columns), settings.problem_type
    measures = {"issued": ours, "experts": theirs} | quantile_measures(settings, batch)
    if problem.has_experts:
        measures["issued"] = Measures([""], {**ours.values, "informed": 1.0 * ~np.isnan(newest_known)})
        measures["rivals"] = (
            rival_measures(settings, batch.records, ours, newest_known)
            if problem.is_numeric
            else beside(ours, [AVERAGE], ours.values["average_loss"][None])
        )
    shown = {
        name: Measures(names, {field: values[field] for field in SHOWN[name] if field in values})
        for name, (names, values) in measures.items()
        if name in SHOWN
    }
    return shown | {"bands": _band_measures(settings, measures)} if settings.quantiles else shown


def _band_measures(settings: Settings, measures: dict[str, Measures]) -> Measures:
    bands, levels = bands_of(settings.quantiles), measures["levels"].values
    lone = {"covered": levels["below"], "low": levels["quantile"], "high": levels["quantile"]}
    values = measures["intervals"].values if bands[0]["isInterval"] else lone
    places = [band["place"] for band in bands]
    return Measures([band["name"] for band in bands], {field: values[field][places] for field in lone})


def _weights(cursor: Cursor, batch: Events) -> dict[str, Measures]:
    """Each name's weight, and the size of the offset that was added to their weighted mean."""
    weights = cursor.weights(batch).T
    names = cursor.history.settings.problem_type.weight_names(batch.columns, batch.labels)
    held = [place for place, name in enumerate(names) if not is_feature(name)]
    return {
        "weights": Measures([names[place] for place in held], {"weight": weights[held]}),
        "weighed": Measures([""], {"offset": abs(weights[-1])}),
    }


def _lengths(cursor: Cursor, batch: Events) -> dict[str, Measures]:
    """The weight of the first stage's learners, by the length of their intervals. Length 0 has no end."""
    weights: dict[int, Floats] = {}
    for place, number in enumerate(batch.records[:, ROUND].tolist()):
        for candidate in cursor.trace(int(number)).candidates:
            if candidate.stage == 1:
                length = 0 if candidate.level is None else 1 << candidate.level
                weights.setdefault(length, np.zeros(len(batch)))[place] += candidate.weight
    return {"lengths": Measures(list(weights), {"weight": np.array([*weights.values()])})} if weights else {}
