"""What the page's script is given: sums as fine as there is room for, and what the audit found."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from datetime import tzinfo
from math import inf
from typing import Any

import numpy as np
from attrs import asdict, evolve, frozen

from saol_es.display import Table
from saol_es.history import History, Span
from saol_es.history.cursor import Cursor
from saol_es.model.errors import InputError
from saol_es.model.scores import SCORED, UNTIMED
from saol_es.model.times import to_microseconds
from saol_es.replay.audit.intervals import CELLS_PER_TASK
from saol_es.replay.audit.question import Question
from saol_es.replay.audit.results import Audit, QuantileAudit
from saol_es.replay.audit.selection import Selection
from saol_es.replay.ranges import first_moment, last_moment
from saol_es.replay.report.packing import packed
from saol_es.replay.report.slots import Grain
from saol_es.replay.report.sums import Part, Slots, Summing, bands_of
from saol_es.replay.scoring.rivals import newest_known_outcomes

# More rows than this never fit in the page, so the first sums need be no finer.
_MOST_ROWS = 600_000
_MOST_STREAMS = 400
_SERIES_AT_EACH_END = 200
# To make room, slots get coarser until there are only this many. Then fewer streams are kept apart.
_FEWEST_SLOTS = 20
_MOST_WEIGHED = 100_000
_MOST_TRACED = 180
# By this round, every rule that runs learners on intervals has started some.
_ROUNDS_TO_SHOW_LEVELS = 64
# Where each learner proposes a number for every column, a trace takes longer, so fewer rounds are traced.
_MOST_COLUMNS_TRACED = 20_000


def page_data(
    history: History,
    question: Question,
    audit: Audit,
    executor: Executor | None,
    more: dict[str, Any],
    room: int,
) -> str:
    """The data as JSON of at most `room` bytes, with `more` in it. It is safe inside a script element."""
    streams = {row["stream"]: row for row in audit.streams or () if row["rounds"]}
    selections = [
        question.select(history.stream(name), history, executor) for name in streams or [audit.stream]
    ]
    axis = _Axis.of(selections, question, audit)
    separate = min(len(streams), _MOST_STREAMS)
    grain = _first_grain(axis, audit, separate + 1)
    weighed = min(1.0, _MOST_WEIGHED / audit.rounds)
    sums = _summed(selections, grain, separate, weighed, 0.0 if streams else _traced(selections[0], audit))
    more = more | {
        "isTimed": axis.zone is not None,
        "isWholeDays": axis.is_whole_days,
        "startsAtPruning": bool(audit.pruned) and question.span.first == 1 and question.span.earliest == -inf,
        "zone": audit.timezone,
        "weighedShare": weighed,
        "onlyStream": None if streams else audit.stream,
        "isByQuantiles": not audit.has_points,
        "panel": audit.panel and asdict(audit.panel) | {"ranked": _both_ends(audit.series)},
        "marks": list(_marks(selections, grain)),
        "bands": [
            {"name": band.name, "nominal": band.nominal, "isInterval": band.is_interval}
            for band in bands_of(history.settings.quantiles)
        ],
    }
    audits = [_quantile_audit(question, one) for one in selections[:separate]]
    while True:
        names = list(streams)[:separate]
        cut = {"slotName": grain.name, "isSummed": grain.level > 0, "streams": names}
        cut |= {
            "pooled": len(streams) - separate,
            "fitted": _fitted(audit, [streams[name] for name in names]),
            "worstCoverage": {
                whose: _worst_coverage(one, grain)
                for whose, one in [("all", audit.quantiles), *enumerate(audits[:separate])]
            },
        }
        # With no "<" left, no name can end the script element.
        text = json.dumps(more | cut | packed(sums, grain), allow_nan=False).replace("<", "\\u003c")
        if len(text) <= room:
            return text
        if separate and len(grain.coarser().ends(sums.firsts)[0]) < _FEWEST_SLOTS:
            separate //= 2
        elif len(sums.firsts) > 1:
            grain = grain.coarser()
        else:
            raise InputError("the names in that range alone would fill the page. Report on a shorter range.")
        sums = Slots.joining([sums], grain, separate)


@frozen
class _Axis:
    """Time, if the span from the earliest to the latest time holds just the report's rounds. Else rounds."""

    zone: tzinfo | None
    length: float
    # Whether the first and the last day hold no round that the report leaves out.
    is_whole_days: bool = False

    @classmethod
    def of(cls, selections: Sequence[Selection], question: Question, audit: Audit) -> "_Axis":
        def is_exact(span: Span) -> bool:
            span = evolve(span, series=question.span.series)
            return bool(sum(one.stream.counts(span)[SCORED] for one in selections) == audit.rounds)

        if audit.earliest and audit.latest and not any(one.stream.counts()[UNTIMED] for one in selections):
            zone, earliest, latest = (
                question.zone,
                to_microseconds(audit.earliest),
                to_microseconds(audit.latest),
            )
            days = first_moment(audit.earliest.date(), zone), last_moment(audit.latest.date(), zone)
            if is_exact(Span(earliest=earliest, latest=latest)):
                return cls(zone, latest - earliest, is_exact(Span(earliest=days[0], latest=days[1])))
        rounds = Span(min(one.first for one in selections), max(one.last for one in selections))
        if not is_exact(rounds):
            raise InputError(
                "the rounds in that range are neither consecutive nor all those of some times, so the page "
                "could name no period exactly. Give both ends as round numbers."
            )
        return cls(None, rounds.last - rounds.first)


def _first_grain(axis: _Axis, audit: Audit, streams: int) -> Grain:
    """The finest grain that may fit. A slot has at least two rows, and two more for each expert present."""
    grain, rows = Grain(axis.zone), 2 + 2 * sum(audit.experts["rounds"]) / audit.rounds
    while min(audit.rounds, streams * (axis.length / grain.size + 1)) * rows > _MOST_ROWS and (
        axis.length / grain.coarser().size >= _FEWEST_SLOTS
    ):
        grain = grain.coarser()
    return grain


def _both_ends(ranked: Table | None) -> list[dict[str, Any]]:
    """The worst and the best of the series that have a skill, each with its rank from the best."""
    rows = [row for row in ranked or () if row["skill"] is not None]
    return [
        row | {"rank": len(rows) - place}
        for place, row in enumerate(rows)
        if min(place, len(rows) - 1 - place) < _SERIES_AT_EACH_END
    ]


def _traced(selection: Selection, audit: Audit) -> float:
    """The share of rounds to trace: none, unless the rule's learners run on intervals."""
    trace = Cursor(selection.stream).trace(min(selection.last, selection.first + _ROUNDS_TO_SHOW_LEVELS))
    if all(one.level is None for one in trace.candidates):
        return 0.0
    proposals = len(selection.stream.columns) if selection.settings.layout.is_paired else 1
    return min(_MOST_TRACED, _MOST_COLUMNS_TRACED / proposals) / audit.rounds


def _summed(
    selections: Sequence[Selection], grain: Grain, separate: int, weighed: float, traced: float
) -> Slots:
    parts: list[Slots] = []
    new_rows = 0
    for stream, selection in enumerate(selections):
        summing = Summing(grain, min(stream, separate), weighed, traced)
        newest, skipped = newest_known_outcomes(selection.stream), selection.stream.first_kept_round
        cuts = selection.cut(CELLS_PER_TASK)
        tasks = (Part(first, last, newest[first - skipped : last + 1 - skipped]) for first, last in cuts)
        for some in selection.map(summing, tasks):
            parts += some
            new_rows += sum(map(len, some))
            if new_rows > 2 * _MOST_ROWS:
                parts, new_rows = [Slots.joining(parts, grain, separate)], 0
    return Slots.joining(parts, grain, separate)


def _quantile_audit(question: Question, selection: Selection) -> QuantileAudit | None:
    if not selection.settings.quantiles:
        return None
    quick = evolve(question, lengths=(), may_replay=False, by=None, is_panel=False)
    return quick.of_stream(selection, quick.answer(selection)).quantiles


def _worst_coverage(audit: QuantileAudit | None, grain: Grain) -> dict[str, Any]:
    """The audit's worst stretch for each interval, with its ends as positions on the page's axis."""
    return {
        f"{row['interval']} interval": {
            "stream": row["stream"],
            "rounds": row["rounds"],
            "held": round(row["coverage"] * row["rounds"]),
            "first": to_microseconds(row["earliest"]) if grain.zone else row["first"],
            "last": to_microseconds(row["latest"]) if grain.zone else row["last"],
        }
        for row in (audit.worst if audit else ())
    }


def _marks(selections: Sequence[Selection], grain: Grain) -> Iterator[dict[str, Any]]:
    """Where pruning ends, and where each change of settings first took effect."""
    firsts: dict[tuple[int, str], float] = {}
    for selection in selections:
        stream = selection.stream
        rounds = {
            (era, "settings changed"): first
            for era, first in stream.era_starts().items()
            if first > selection.first
        }
        if stream.first_kept_round == selection.first > 1:
            rounds[0, "earlier rounds were pruned"] = selection.first
        for mark, number in rounds.items():
            if extent := stream.extent(selection.between(number, inf).span):
                firsts[mark] = min(firsts.get(mark, inf), extent.earliest if grain.zone else extent.first)
    for (_, label), first in firsts.items():
        yield {"at": first + grain.offsets(np.array([first]))[0], "label": label}


def _fitted(audit: Audit, streams: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The best fixed choice on the whole range, for all streams and for each. No sum of slots gives it."""
    if not (audit.comparator and audit.experts):
        return {}
    sums = {"name": audit.best_expert, "rounds": audit.shared_rounds, "loss": audit.best_loss}
    fitted = {"all": sums | {"our_loss": audit.shared_loss}}
    for number, row in enumerate(streams):
        # A row does not say how many rounds its rival shared, unless it is all of them.
        if row["regret"] is not None and row["loss"] - row["best_loss"] == row["regret"]:
            sums = {"name": row["best_expert"], "rounds": row["rounds"], "loss": row["best_loss"]}
            fitted[str(number)] = sums | {"our_loss": row["loss"]}
    return fitted
