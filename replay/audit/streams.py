"""An audit of every stream: totals with experts matched by name, and the streams ranked."""

from concurrent.futures import Executor
from functools import partial
from math import inf
from typing import Any

from attrs import evolve

from saol_es.display.table import Table
from saol_es.history import History, Tip
from saol_es.replay.audit.figures import row_of
from saol_es.replay.audit.question import Answer, Question
from saol_es.replay.audit.results import Audit
from saol_es.replay.audit.standing import Standing
from saol_es.replay.parallel import run_tasks, stream_groups
from saol_es.replay.scoring import joining


def audit_streams(history: History, question: Question, executor: Executor | None) -> Audit:
    whole, rows, quick = Answer(), [], evolve(question, may_replay=False)
    groups = stream_groups(question.tips(history))
    for part, some in run_tasks(history, partial(_audit_group, quick), groups, executor):
        _include(question, whole, part)
        rows += some
    # Only the intervals that are shown are worth a replay for their bounds.
    for length, one in whole.intervals.items():
        whole.intervals[length] = question.interval(
            question.select(history.stream(one.stream)).between(one.first, one.last)
        )
    rows.sort(key=lambda row: inf if row["regret"] is None else -row["regret"])
    regrets = [row["regret"] for row in rows if row["regret"] is not None]
    fullest = max(rows, key=lambda row: row["rounds"] + row["pending"])["stream"]
    sample = question.select(history.stream(fullest))
    return question.result(
        history,
        whole,
        sample,
        streams=Table.from_dicts(rows),
        summed_regret=sum(regrets) if regrets else None,
    )


def _audit_group(
    question: Question, history: History, tips: dict[str, Tip]
) -> tuple[Answer, list[dict[str, Any]]]:
    whole, rows = Answer(), []
    for name, tip in tips.items():
        answer = question.answer(question.select(history.stream_at(name, tip)))
        _include(question, whole, answer)
        row = {"stream": name} | row_of(answer.standing, history.settings)
        row["bound"] = answer.promise.bound(answer.standing.rounds)
        if question.mix:
            row["mix_regret"] = answer.mix and answer.mix.regret
        if question.switches is not None:
            row["tracking_regret"] = answer.tracking and answer.tracking.regret
        for length in question.lengths:
            found = answer.intervals.get(length)
            row[f"worst_{length or 'interval'}"] = found and found.regret
        rows.append(row)
    return whole, rows


def _include(question: Question, whole: Answer, part: Answer) -> None:
    whole.standing.add(part.standing)
    whole.unwitnessed += part.unwitnessed
    whole.pruned += part.pruned
    whole.eras |= part.eras
    whole.panels += part.panels
    whole.series = joining([whole.series, part.series])
    for name, standing in part.parts.items():
        whole.parts.setdefault(name, Standing()).add(standing)
    for length, interval in part.intervals.items():
        rivals = whole.intervals.get(length, interval), interval
        whole.intervals[length] = max(
            rivals, key=lambda one: (one.expected_regret or 0.0) if question.expected else one.regret
        )
