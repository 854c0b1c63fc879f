"""Live calls, the general way: any number of them in one stream, all taken or none. Callers hold the turn."""

import logging
import time
from collections.abc import Sequence

import numpy as np
from attrs import evolve

from saol_es.history.cursor import Cursor
from saol_es.inputs.rows import Rows
from saol_es.model.errors import InputError
from saol_es.model.events import TIME
from saol_es.model.names import is_feature
from saol_es.model.timing import set_due
from saol_es.writing.changes import needed_for
from saol_es.writing.commit.writer import Writer
from saol_es.writing.intake import Intake
from saol_es.writing.live.arguments import text
from saol_es.writing.live.calls import PlainDecide, PlainObserve
from saol_es.writing.live.decision import Decision, decide_each, renamed
from saol_es.writing.live.rows import decision_rows, outcome_rows
from saol_es.writing.matching.faults import raise_first
from saol_es.writing.matching.fitting import fitted
from saol_es.writing.matching.incoming import prepare
from saol_es.writing.matching.policy import DIRECT_CALL, Policy
from saol_es.writing.receipt import Receipt
from saol_es.writing.staging import Staged, Stager


def decide(writer: Writer, calls: Sequence[PlainDecide]) -> list[Decision]:
    name = calls[0].stream
    staged = _take(
        writer, name, _rows_to_decide(writer, calls), evolve(DIRECT_CALL, now=time.time_ns() // 1000)
    )
    rounds, made = staged.receipt.asked[name], staged.decisions or {}
    if retried := sorted(set(rounds).difference(made)):
        cursor = Cursor(writer.current(name).history())
        for number in retried:
            # The log does not hold a decision's weights, so they are worked out again.
            state, opening = cursor.before_round(number)
            made |= decide_each(name, state.copy(), evolve(opening, records=opening.records.copy()))
    return [renamed(made[number], call.series) for number, call in zip(rounds, calls, strict=True)]


def preview(writer: Writer, calls: Sequence[PlainDecide]) -> list[Decision]:
    stream, rows = writer.current(calls[0].stream), _rows_to_decide(writer, calls)
    stream = stream.trial(needed_for(writer.log.settings, rows, writer.is_due_a_revision))
    batch, decisions = prepare(stream.settings, rows), dict[int, Decision]()
    raise_first(rows, batch.faults)
    (events, _, _), faults = fitted(stream, batch.streams[stream.name])
    raise_first(rows, faults)
    events.records[np.isnan(events.records[:, TIME]), TIME] = time.time_ns() // 1000
    set_due(stream.settings, events.records, writer.zone)
    stream.extend(events, decisions, expects_more=True)
    return [
        renamed(made, call.series, is_preview=True)
        for made, call in zip(decisions.values(), calls, strict=True)
    ]


def observe(writer: Writer, calls: Sequence[PlainObserve]) -> Receipt:
    name = calls[0].stream
    has_ids = any(call.number is not None for call in calls) and writer.current(name).index().has_ids
    keys = [call.key if has_ids or call.number is None else -call.number for call in calls]
    keys = [text(calls[0].method, "an id", key) if type(key) is str else key for key in keys]
    return _take(writer, name, outcome_rows(writer.log.settings, calls, keys)).receipt


def _rows_to_decide(writer: Writer, calls: Sequence[PlainDecide]) -> Rows:
    first, rows = calls[0], decision_rows(writer.log.settings, calls)
    names_nobody = writer.problem.is_paired and all(map(is_feature, rows.names)) and first.decision is None
    if names_nobody and all(map(is_feature, writer.current(first.stream).columns)):
        example = f'{first.method}(["a", "b"])'
        raise InputError(f"the first decision must name its choices, as in {example}.", place=first.method)
    return rows


def _take(writer: Writer, name: str, rows: Rows, policy: Policy = DIRECT_CALL) -> Staged:
    # The stager takes the log's zone, which is known only once the writer is in step.
    with writer.in_step():
        staged = Intake(writer, Stager(writer, policy)).take(prepare(writer.log.settings, rows))
    for notice in staged.receipt.notices:
        logging.getLogger("saol_es").warning(notice)
    return staged
