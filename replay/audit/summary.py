"""The audit of one stream or of all, from their answers."""

from concurrent.futures import Executor
from datetime import timedelta
from functools import partial
from math import inf, isnan, sqrt
from typing import Any

import numpy as np
from attrs import evolve

from saol_es.display import Table, text_of
from saol_es.history import EVERYTHING, History, Span, StreamHistory, Tip
from saol_es.model.errors import InputError
from saol_es.model.sum_tables import Tables, in_group, joining, ratio
from saol_es.model.times import to_local
from saol_es.replay.audit.answers import Answer, answer, interval_of
from saol_es.replay.audit.circumstances import changes_within, timing_of
from saol_es.replay.audit.figures import figures_of, has_points, rivals_table, row_figures
from saol_es.replay.audit.findings import Comparator
from saol_es.replay.audit.panel import panel_of
from saol_es.replay.audit.quantiles import quantile_audit
from saol_es.replay.audit.question import Question
from saol_es.replay.audit.results import Audit
from saol_es.replay.audit.selection import Selection
from saol_es.replay.parallel import run_tasks, stream_groups
from saol_es.replay.ranges import times_of
from saol_es.replay.scoring.groups import group_names, require_horizons


def answered(history: History, question: Question, stream: str | None, executor: Executor | None) -> Audit:
    """The audit of the named stream, or of all."""
    history = history.as_issued()
    kept = history.stream_names(stream)
    names = [name for name in kept if not question.as_of or name in question.as_of.streams]
    if len(names) > 1:
        found = _audit_streams(history, question, {name: history.tips()[name] for name in names}, executor)
    else:  # As of a checkpoint of an empty log, any stream gives the same empty audit.
        name = next(iter(names or history.tips()), None) if stream is None else stream
        selection = question.select(history.stream(name), history, executor)
        ends = {"first": selection.first, "last": selection.last} if selection.last else {}
        found = _audit(
            history, question, answer(question, selection), selection, stream=selection.stream.name, **ends
        )
    return evolve(found, removed_streams=len(history.tips()) - len(kept)) if stream is None else found


def _audit_streams(
    history: History, question: Question, tips: dict[str, Tip], executor: Executor | None
) -> Audit:
    """Totals with experts matched by name, and the streams ranked."""
    work = partial(_answer_streams, evolve(question, may_replay=False))
    answers, tables = zip(*run_tasks(history, work, stream_groups(tips), executor), strict=True)
    found, rows = Answer.joining(answers), [row for table in tables for row in table]
    # For each length, the worst of any stream is the last. Only those are worth a replay for their bounds.
    found.intervals.sort(
        key=lambda pair: (pair[1].expected_regret or 0.0) if question.expected else pair[1].regret
    )
    found.intervals = [
        (
            length,
            interval_of(question, question.select(history.stream(one.stream)).between(one.first, one.last)),
        )
        for length, one in dict(found.intervals).items()
    ]
    if one := found.comparator:
        found.comparator = Comparator(method=f"in each stream, {one.method}", is_exact=one.is_exact)
    rows.sort(key=lambda row: inf if row["regret"] is None else -row["regret"])
    regrets = [row["regret"] for row in rows if row["regret"] is not None]
    fullest = question.select(
        history.stream(max(rows, key=lambda row: row["rounds"] + row["pending"])["stream"])
    )
    more = {"streams": Table.from_dicts(rows), "summed_regret": sum(regrets) if regrets else None}
    return _audit(history, question, found, fullest, **more)


def _answer_streams(question: Question, history: History, tips: dict[str, Tip]) -> tuple[Answer, Table]:
    """Their answers added up, and a row for each."""
    answers = [answer(question, question.select(history.stream_at(name, tip))) for name, tip in tips.items()]
    by_stream = joining(in_group(one.whole, number) for number, one in enumerate(answers))
    columns = {"stream": tips, **row_figures(by_stream, history.settings)}
    columns["bound"] = [one.promise.bound for one in answers]
    for name in answers[0].rivals:
        columns[f"{name}_regret"] = [getattr(one.rivals[name], "regret", None) for one in answers]
    for length in question.lengths:
        worst = (dict(one.intervals).get(length) for one in answers)
        columns[f"worst_{length or 'interval'}"] = [one and one.regret for one in worst]
    return Answer.joining(answers), Table(columns)


def _audit(history: History, question: Question, found: Answer, sample: Selection, **more: Any) -> Audit:
    """The timing is described from the rounds of `sample`."""
    settings, zone, whole, promise = sample.settings, question.zone, found.whole, found.promise
    problem, total, intervals = settings.problem_type, whole["totals"].total, dict(found.intervals)
    if question.span != EVERYTHING and not (total("opened") or total("unwitnessed")):
        raise _empty_range(sample.stream, question)
    (figures,), experts = Table(figures_of(whole, problem.figures)), rivals_table(whole, problem)
    best, live = next(iter(experts), {}), int(total("scored") - total("backtested") - total("foreign"))
    shadow, is_estimate = whole.get("shadow", whole["totals"]), "standard_error" in figures
    has_shadow = total("foreign") and not isnan(shadow.total("own_loss"))
    known_lag = total("known_lag") / (total("known_outcomes") or 1)
    more |= found.rivals
    if question.by:
        more |= _parts(history, question.by, found.parts)
    return Audit(
        **figures,
        **times_of(found.extent, zone),
        panel=panel_of(found.panels, history.settings),
        shared_rounds=best.get("rounds"),
        shared_loss=best.get("our_loss"),
        is_estimate=is_estimate,
        bound=promise.bound,
        no_bound_because=promise.unless,
        trivial_bound=promise.trivial,
        is_bound_trivial=promise.trivial is not None and promise.trivial <= (promise.bound or 0.0),
        shadow_loss=shadow.total("own_loss") if has_shadow and best else None,
        shadow_standard_error=sqrt(shadow.total("variance")) if has_shadow and is_estimate else None,
        live=live,
        backtested=int(total("backtested")),
        foreign=int(total("foreign")),
        unscored=int(total("settled") - total("scored")),
        corrections=int(total("corrections")),
        wild_outcomes=int(total("wild")),
        # The sums also count pending rounds, such as an old table's gaps, which are in no figure.
        committed_late=min(int(total("committed_late")), live),
        mean_lag=total("lag_rounds") / total("late_outcomes") if total("late_outcomes") else None,
        mean_known_lag=timedelta(microseconds=known_lag) if total("known_outcomes") else None,
        unwitnessed=None if question.witnesses is None else int(total("unwitnessed")),
        problem=settings.problem,
        loss_function=settings.loss,
        timing=timing_of(history, sample, total("late_outcomes") == total("settled")),
        only_series=question.series,
        timezone=str(zone),
        as_known_at=to_local(question.known_at, zone),
        as_of=to_local(question.as_of.made, zone) if question.as_of else None,
        is_corrected=question.corrections,
        pruned=int(total("pruned")),
        comparator=found.comparator,
        experts=experts,
        quantiles=quantile_audit(whole, found.stretches, has_points(whole))
        if settings.quantiles and total("scored")
        else None,
        changes=changes_within(history, found.eras, zone),
        worst=intervals.get(None),
        windows=tuple(intervals[size] for size in question.lengths if size and size in intervals),
        **more,
    )


def _empty_range(stream: StreamHistory, question: Question) -> InputError:
    """A regret of nothing could pass for a good one, so it is refused."""
    extent = stream.extent(Span(series=question.span.series))
    earliest, latest = times_of(extent, question.zone).values()
    held = f"rounds {extent.first:,.0f} to {extent.last:,.0f}" if extent else "no rounds"
    held += f", from {text_of(earliest)} to {text_of(latest)}" if earliest else ""
    name = question.series or stream.name
    has = "had" if stream.size < stream.blocks.tip.events else "has"
    return InputError(f"no round lies in that range. {repr(name) if name else 'The log'} {has} {held}.")


def _parts(history: History, by: str, parts: Tables) -> dict[str, Table]:
    """The audit's field of periods, horizons or series. Of the last, the least skill is first."""
    streams = map(history.stream, history.tips() if by == "series" else ())
    keys, columns = parts["totals"].groups, row_figures(parts, history.settings)
    names = group_names(by, keys, {key: name for stream in streams for key, name in stream.texts.items()})
    if by != "series":
        require_horizons(names)
        return (
            {"horizons": Table({by: names} | columns)}
            if by == "horizon"
            else {"periods": Table({"period": names} | columns)}
        )
    columns = {by: np.array(names, object)} | columns
    if not has_points(parts):
        average = parts["average_quantiles"]
        columns["skill"] = average.firsts(1 - ratio(average["our_wis"], average["wis"]), keys)
    order = np.lexsort((columns["series"], columns["skill"]))
    return {by: Table({name: cells[order[columns["rounds"][order] > 0]] for name, cells in columns.items()})}
