"""What the page's script is given: sums as fine as there is room for, and what the audit found."""

import json
from collections.abc import Sequence
from concurrent.futures import Executor
from datetime import tzinfo
from math import inf
from typing import Any

from attrs import asdict, evolve

from saol_es.display import Table
from saol_es.history import EVERYTHING, History, Span
from saol_es.model.errors import InputError
from saol_es.model.times import to_microseconds
from saol_es.model.timing import first_moment
from saol_es.replay.audit.question import Question
from saol_es.replay.audit.results import Audit
from saol_es.replay.audit.selection import Selection
from saol_es.replay.audit.summary import answered
from saol_es.replay.ranges import last_moment
from saol_es.replay.report.packing import packed
from saol_es.replay.report.skimming import MOST_SLOTS, is_long, skimmed_slots
from saol_es.replay.report.slots import Grain
from saol_es.replay.report.sums import MOST_ROWS, MOST_WEIGHED, Slots, bands_of, summed_slots

_MOST_STREAMS = 400
_SERIES_AT_EACH_END = 200
# To make room, slots get coarser until there are only this many. Then fewer streams are kept apart.
_FEWEST_SLOTS = 20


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
    zone, first, last, is_whole_days = _axis(selections, question, audit)
    apart = list(streams)[:_MOST_STREAMS]
    grain, *coarser = (one for one in Grain.nested(zone) if (last - first) / one.size <= MOST_SLOTS)
    slots = skimmed = skimmed_slots(selections[0], grain, first, last) if is_long(selections) else None
    if not slots:
        grain, *coarser = _grains(zone, last - first, audit, len(apart) + 1)
        slots = summed_slots(selections, grain, len(apart), audit.rounds)
    quick = evolve(question, lengths=(), may_replay=False, by=None, is_panel=False)
    alone = (answered(history, quick, name, executor) for name in apart if audit.quantiles)
    more = more | {
        "isTimed": zone is not None,
        "isWholeDays": is_whole_days,
        "axis": f"Time ({audit.timezone})" if zone else "Round",
        "startsAtPruning": bool(audit.pruned) and question.span.first == 1 and question.span.earliest == -inf,
        "isSkimmed": bool(skimmed),
        "weighsSome": audit.rounds > MOST_WEIGHED,
        "onlyStream": None if streams else audit.stream,
        "panel": audit.panel and asdict(audit.panel) | {"ranked": _both_ends(audit.series)},
        "changes": _changes(selections, grain),
        "bands": bands_of(history.settings.quantiles),
        "fitted": _fitted(audit, [streams[name] for name in apart])
        if audit.comparator and audit.experts
        else {},
        "worstCoverage": {
            whose: _worst_coverage(one, grain) for whose, one in [("all", audit), *enumerate(alone)]
        },
    }
    while True:
        cut = {"slotName": grain.name, "isSummed": grain.size > 1, "pooled": len(streams) - len(apart)}
        # With no "<" left, no name can end the script element.
        text = json.dumps(more | cut | {"streams": apart} | packed(slots, grain), allow_nan=False)
        if len(text := text.replace("<", "\\u003c")) <= room:
            return text
        if apart and (not coarser or len(coarser[0].starts(slots.firsts)) < _FEWEST_SLOTS):
            apart = apart[: len(apart) // 2]
        elif coarser:
            grain, *coarser = coarser
        else:
            raise InputError("the names in that range alone would fill the page. Report on a shorter range.")
        slots = Slots.joining([slots], grain, len(apart))


def _axis(
    selections: Sequence[Selection], question: Question, audit: Audit
) -> tuple[tzinfo | None, float, float, bool]:
    """Its zone, its ends, and whether the first and the last day hold no round that the report leaves out.

    It is of time if the span from the earliest to the latest time holds just the report's rounds.
    """

    def is_exact(span: Span) -> bool:
        span = evolve(span, series=question.span.series)
        return bool(sum(one.stream.counts(span)["scored"] for one in selections) == audit.rounds)

    if audit.earliest and audit.latest and not any(one.stream.counts()["untimed"] for one in selections):
        zone, (earliest, latest) = question.zone, map(to_microseconds, (audit.earliest, audit.latest))
        days = first_moment(audit.earliest.date(), zone), last_moment(audit.latest.date(), zone)
        is_whole_days = question.span == EVERYTHING or is_exact(Span(earliest=days[0], latest=days[1]))
        if is_whole_days or is_exact(Span(earliest=earliest, latest=latest)):
            return zone, earliest, latest, is_whole_days
    rounds = Span(min(one.first for one in selections), max(one.last for one in selections))
    if not is_exact(rounds):
        raise InputError(
            "the rounds in that range are neither consecutive nor all those of some times, so the page "
            "could name no period exactly. Give both ends as round numbers."
        )
    return None, rounds.first, rounds.last, False


def _grains(zone: tzinfo | None, length: float, audit: Audit, streams: int) -> list[Grain]:
    """From the finest that may fit. A slot has at least two rows, and two more for each expert present."""
    grains, rows = Grain.nested(zone), 2 + 2 * sum(audit.experts["rounds"]) / audit.rounds
    while min(audit.rounds, streams * (length / grains[0].size + 1)) * rows > MOST_ROWS and (
        length / grains[1].size >= _FEWEST_SLOTS
    ):
        del grains[0]
    return grains


def _both_ends(ranked: Table | None) -> list[dict[str, Any]]:
    """The worst and the best of the series that have a skill, each with its rank from the best."""
    rows = [row for row in ranked or () if row["skill"] is not None]
    return [
        row | {"rank": len(rows) - place}
        for place, row in enumerate(rows)
        if min(place, len(rows) - 1 - place) < _SERIES_AT_EACH_END
    ]


def _worst_coverage(audit: Audit, grain: Grain) -> dict[str, Any]:
    """The audit's worst stretch for each interval, with its ends as the page's axis has them."""
    return {
        f"{row['interval']} interval": {
            "stream": row["stream"],
            "rounds": row["rounds"],
            "held": round(row["coverage"] * row["rounds"]),
            "from": grain.text(to_microseconds(row["earliest"]) if grain.zone else row["first"]),
            "to": grain.text(to_microseconds(row["latest"]) if grain.zone else row["last"]),
        }
        for row in (audit.quantiles.worst if audit.quantiles else ())
    }


def _changes(selections: Sequence[Selection], grain: Grain) -> list[str]:
    """Where each change of settings first took effect."""
    firsts: dict[int, float] = {}
    for one in selections:
        for era, first in one.stream.era_starts().items():
            if first > one.first and (extent := one.stream.extent(one.between(first, inf).span)):
                firsts[era] = min(firsts.get(era, inf), extent.earliest if grain.zone else extent.first)
    return list(map(grain.text, firsts.values()))


def _fitted(audit: Audit, streams: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The best fixed choice on the whole range, for all streams and for each. No sum of slots gives it."""
    # A stream's row does not say how many rounds its rival shared, unless it is all of them.
    rivals: dict[int | str, tuple[Any, ...]] = {
        number: (row["best_expert"], row["rounds"], row["best_loss"], row["loss"])
        for number, row in enumerate(streams)
        if row["regret"] is not None and row["loss"] - row["best_loss"] == row["regret"]
    }
    rivals["all"] = audit.best_expert, audit.shared_rounds, audit.best_loss, audit.shared_loss
    return {
        str(whose): dict(zip(("name", "rounds", "loss", "our_loss"), sums, strict=True))
        for whose, sums in rivals.items()
    }
