"""Why one decision was what it was, from the state that made it."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import Any

import numpy as np

from saol_es.display import Table
from saol_es.history import EVERYTHING, Log, Span, StreamHistory, reading
from saol_es.history.cursor import Cursor
from saol_es.model import timing
from saol_es.model.errors import InputError
from saol_es.model.events import (
    DECIDED,
    DECISION,
    ISSUED,
    KIND,
    KIND_NAMES,
    KNOWN,
    OBSERVED,
    OUTCOME,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Events,
    Floats,
)
from saol_es.model.names import is_feature
from saol_es.model.quantile_scores import level_name, pinball
from saol_es.model.settings import DEFAULT_BANDIT, Settings
from saol_es.model.times import to_local
from saol_es.model.zones import Zone
from saol_es.reducer import Candidate, Trace
from saol_es.replay.explain.finding import RoundName, find_round
from saol_es.replay.explain.results import Drawn, Explanation
from saol_es.replay.export.round_tables import RoundTable, features_given
from saol_es.replay.ranges import of_series, zone_of
from saol_es.writing.live.decision import Decision

# The newest learned outcome is looked for among the unlearned rounds and this many before them.
_ROUNDS_SEARCHED = 1 << 10


def explain(
    log: Log,
    round: RoundName | Decision,
    stream: str | None = None,
    *,
    series: str | None = None,
    by_id: bool = False,
    timezone: Zone = None,
) -> Explanation:
    """Rebuild one decision from the log, and say what it was made from and what was known then.

    Args:
        log: A path, a URL or an open ledger.
        round: A round's number, time or id, or its `Decision`.
        stream: The stream, in a log that has several.
        series: The round's series, which a time needs in a panel.
        by_id: Take plain digits as an id, and not as a number.
        timezone: The zone of times, in place of the log's.

    >>> ledger = saol_es.open(":memory:")
    >>> _ = ledger.ingest([{"y": 11, "a": 10, "b": 20}, {"y": 12, "a": 12, "b": 22}])
    >>> why = saol_es.explain(ledger, 2)
    >>> why.newest_learned, why.matches
    (1, True)
    """
    if isinstance(round, Decision):
        return explain(log, round.round, round.stream, series=series, timezone=timezone)
    with reading(log) as history:
        past, zone = history.stream(stream), zone_of(history, timezone)
        key = of_series(EVERYTHING, history, series).series
        number = find_round(past, round, by_id=by_id, zone=zone, series=key)
        if (
            key is not None
            and number > past.pruned.rounds
            and not past.extent(Span(number, number, series=key))
        ):
            raise InputError(
                f"round {number} is not of the series {series!r}. Rounds count through all series."
            )
        return _explain(past, number, zone, zone_of(history, None))


def _explain(past: StreamHistory, number: int, zone: tzinfo, logs_zone: tzinfo) -> Explanation:
    cursor = Cursor(past)
    state, opening = cursor.before_round(number)
    settings, record = state.settings, opening.records[0]
    trace, redone = state.explain(record), opening.records.copy()
    state.copy().apply(redone)
    places, events = (
        past.event_numbers(Span(number, number)),
        past.events_where(ROUND, opening.records[:, ROUND]),
    )
    kinds, learned = events.records[:, KIND].astype(int).tolist(), trace
    rows, outcome = RoundTable(past.settings).rows(past, events), events.records[-1:, OUTCOME]
    levels, quantiles = settings.quantiles, settings.layout.quantiles(opening.records)
    if OBSERVED in kinds:  # What became of a late outcome is known only to the state that took it.
        later_state, arrival = cursor.before(places[1])
        learned = later_state.explain(arrival.records[0])
    names = settings.problem_type.weight_names(opening.columns, opening.labels)
    is_absent = dict(zip(opening.columns, np.isnan(settings.layout.context(record)), strict=True))
    weights = dict(zip(names, trace.weights, strict=False))
    intervals = interval_table(trace.candidates, names)
    # The default router has no intervals to show. What it proposes is each arm's expected loss.
    expected = intervals["proposal"][0] if intervals and settings.rule == DEFAULT_BANDIT else {}
    has_times, has_issued, has_known = (
        not np.isnan(events.records[:, at]).all() for at in (TIME, ISSUED, KNOWN)
    )
    return Explanation(
        **{name: rows[0][name] for name in ("stream", "round", "id", "decision", "origin")},
        series=rows[0].get("series", ""),
        time=to_local(record[TIME], zone),
        issued=to_local(record[ISSUED], zone),
        rule=f"meta {settings.meta}, learner {settings.learner}, revision {settings.revision}",
        recorded=_own_decision(settings, opening, record),
        rebuilt=_own_decision(settings, opening, redone[0]),
        matches=redone.tobytes() == opening.records.tobytes(),
        offset=trace.offset if settings.problem_type.is_numeric and trace.candidates else None,
        draw=_drawn(trace, names),
        outcome=rows[-1]["outcome"],
        loss=rows[-1]["loss"],
        ignored="wild" if learned.wild else "expired" if learned.expired and settings.format == 1 else None,
        timing=timing.describe(
            settings,
            has_times=has_times,
            has_issued=has_issued,
            has_known=has_known,
            zone=logs_zone,
            is_live=kinds[0] != WHOLE_ROUND,
            assumed=past.blocks.log.assumed if has_issued or has_known else None,
        ),
        **_knowledge(StreamHistory(past.blocks, places[0] - 1, corrected=False), trace, zone),
        absent=tuple(name for name in is_absent if is_absent[name] and not is_feature(name)),
        columns=_columns(past.settings, events, weights, expected),
        features=features_given(past, opening.columns, record),
        labels=Table({"label": names, "probability": weights.values()} if opening.labels else {}),
        quantiles=Table(
            {"level": levels, "quantile": quantiles[0], "loss": pinball(levels, quantiles, outcome)[0]}
        ),
        intervals=interval_table((), ()) if expected else intervals,
        quantile_intervals=interval_table(trace.quantile_candidates, [*map(level_name, settings.quantiles)]),
        events=Table(
            {"event": list[Any](places), "kind": [KIND_NAMES[kind] for kind in kinds]}
            | {"committed": [to_local(past.committed_at(place), zone) for place in places]}
            | {name: [row[name] for row in rows] for name in ("outcome", "loss")}
            | ({"known": [to_local(known, zone) for known in events.records[:, KNOWN]]} if has_known else {})
        ),
    )


def _own_decision(settings: Settings, opening: Events, record: Floats) -> Any:
    if settings.problem_type.is_point and not np.isnan(record[DECISION]):
        return dict(zip(opening.columns, settings.layout.context(record).tolist(), strict=True))
    return settings.problem_type.decision_value(float(record[DECISION]), opening.columns, opening.labels)


def _knowledge(before: StreamHistory, trace: Trace, zone: tzinfo) -> dict[str, Any]:
    """Which earlier outcomes the decision could use."""
    unlearned = np.array(trace.unlearned, np.int64)
    records = before.events_where(ROUND, unlearned.astype(np.float64)).records
    has_outcome = np.isin(unlearned, records[records[:, KIND] != DECIDED, ROUND])
    known = int(before.counts()["settled"]) + before.pruned.settled
    awaited, newest = tuple(unlearned[~has_outcome].tolist()), (-np.inf, 0.0)
    for rounds in before.rounds(Span(trace.round - len(unlearned) - _ROUNDS_SEARCHED)):
        records = rounds.records
        records = records[(records[:, KIND] != DECIDED) & ~np.isin(records[:, ROUND], unlearned)]
        newest = max([newest, *zip(np.fmax(records[:, TIME], -np.inf), records[:, ROUND], strict=True)])
    return {
        "outcomes_known": known,
        "newest_learned": int(newest[1]) or None,
        "newest_learned_time": to_local(newest[0], zone),
        "held_back": tuple(unlearned[has_outcome].tolist()),
        "awaited": awaited,
        "expired": max(trace.round - 1 - known - len(awaited), 0),
    }


def _columns(
    settings: Settings, events: Events, weights: dict[str, float], expected: dict[str, float]
) -> Table:
    record, names = events.records[-1], np.array(events.columns, object)
    shares = np.array([weights.get(name, 0.0) for name in names])
    table = {"name": names} | settings.problem_type.terms(settings, record, shares)
    if expected:
        table["expected_loss"] = np.array([expected.get(name, np.nan) for name in names])
    return Table(
        {heading: cells[~np.isnan(settings.layout.context(record))] for heading, cells in table.items()}
    )


def interval_table(candidates: Iterable[Candidate], names: Sequence[str]) -> Table:
    """A row for each learner. `names` are those of the numbers in a proposal that has several."""
    return Table.from_rows(
        ("stage", "learner", "first", "last", "length", "weight", "proposal"),
        (
            (
                *(one.stage, one.name, one.first, one.last),
                None if one.level is None else 1 << one.level,
                one.weight,
                {
                    name: value
                    for name, value in zip(names, one.proposal, strict=False)
                    if not is_feature(name)
                }
                if isinstance(one.proposal, tuple)
                else one.proposal,
            )
            for one in candidates
        ),
    )


def _drawn(trace: Trace, names: tuple[str, ...]) -> Drawn | None:
    if (draw := trace.draw) is None:
        return None
    if draw.among == "columns":
        return Drawn(float(draw.uniform), names[draw.index], draw.probability)
    chosen = trace.candidates[draw.index]
    return Drawn(float(draw.uniform), f"{chosen.name} on [{chosen.first}, {chosen.last}]", draw.probability)
