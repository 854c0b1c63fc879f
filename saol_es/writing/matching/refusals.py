"""The rows that the join finds at fault, or whose events the log cannot take, each with its way out.

Faults are by row of the join's table.
"""

from collections.abc import Iterator
from itertools import chain, compress

import numpy as np

from saol_es.history import Span
from saol_es.inputs.faults import listed, quoted
from saol_es.model.events import (
    CORRECTED,
    DECIDED,
    FOREIGN,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    OUTCOME,
    ROUND,
    SERIES,
    TIME,
    Bools,
    Events,
    Floats,
    Ints,
    Layout,
)
from saol_es.model.names import LEAST_CATEGORY, is_feature
from saol_es.model.options import Option, Phrase
from saol_es.model.problems import shown
from saol_es.model.times import to_text
from saol_es.model.timing import issue_moments
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.known_dates import is_early
from saol_es.writing.matching.faults import Fault, value_faults
from saol_es.writing.matching.join import BY_ID, BY_NUMBER
from saol_es.writing.matching.pairing import Pairing
from saol_es.writing.matching.verdicts import AMBIGUOUS, GIVER, NO_ROUND, NONE, OTHER_OUTCOME, PRUNED

_APPEND, _AS_SENT = Option("append", True), Option("arrival_order", True)
_ADVICE: dict[str, Phrase] = {
    "correct": (
        " To revise it, send it as a correction (",
        Option("corrections", True),
        ", or by `correct`).",
    ),
    "fixed": (" What a decision was made from cannot change.",),
    "rounded": (" If these are the same values rounded, save them with six digits or more.",),
    "issue": (" If it is a later forecast of that time, say when it was made with ", Option("issued"), "."),
    "id": (" If it is another round of that time, give it an id.",),
    "tie": (
        *(" If it is another round of that time, pass ", _APPEND),
        ", or send it with all the rounds that the log has of that time, in their order.",
    ),
    "position": (
        *(" Rows with no id or time in the log are matched by position. If they are all new, pass ", _APPEND),
        ".",
    ),
}
_PRUNED_POSITIONS = (
    "rows with no id or time are matched by position, and the log's rounds at these positions were pruned. ",
    *("If the rows are new, pass ", _APPEND, ". If they are old, there is no need to send them."),
)
_LATE_SERIES = (
    "Series learn together, so this one would be decided with knowledge of its future. Leave out its past, "
    "or make the log again from all the rows. To take it anyway, with scores that may flatter, ingest with ",
    *(_AS_SENT, "."),
)
_LATE_ROW = (
    "Rows that run newest first would be decided with knowledge of their future. Sort them oldest first, or "
    "mend the time that is wrong.",
)
_AS_THEY_CAME = (" If they really came in this order, ingest with ", _AS_SENT, ".")
_TWINS = (
    ", where each other time has one round. Remove one of the two. To keep both, give each row an id, ",
    *("and name that column with ", Option("id")),
    *(". If the clocks went back then, make the log again with ", Option("timezone"), "."),
)
_ONE_LOSS = (
    " has the loss of only one expert, and `experts` learns by comparing them. Give every expert's loss. If "
    "only the chosen one's is ever known, make a log with ",
    *(Option("problem", "bandit"), "."),
)


def unpaired(pairing: Pairing) -> Iterator[Fault]:
    """Rows that contradict their rounds, or that need a round and have none."""
    table, verdicts, policy, source = (
        pairing.table,
        pairing.joined.verdicts,
        pairing.policy,
        pairing.batch.rows,
    )
    is_at_fault = (verdicts >= OTHER_OUTCOME) & (verdicts <= AMBIGUOUS)
    is_at_fault |= (verdicts == NO_ROUND) & table.has_outcome & (not source.only_settles)
    if pairing.stream.pruned.rounds:
        # A pruned round takes no correction, and has no decision to return. Other rows count as repeats.
        needing = [CORRECTED, *[OBSERVED] * policy.corrections, *[DECIDED] * policy.direct]
        is_at_fault |= (verdicts == PRUNED) & np.isin(table.records[:, KIND], needing)
        is_by_position = table.hashes[BY_NUMBER, -1] and not (policy.live or policy.append)
        if verdicts[-1] == PRUNED and is_by_position and source.progress == 1:
            yield Fault(pairing.start, _PRUNED_POSITIONS, is_conflict=True, stops=True)
    # Unless bad rows are set aside, nothing after the first matters.
    for row in is_at_fault.nonzero()[0][: None if policy.rejects or pairing.was_parked else 1].tolist():
        if verdicts[row] == PRUNED:
            error = pairing.stream.history().blocks.pruned_error()
            yield Fault(row, error.parts, code=error.code)
        else:
            yield _no_round(pairing, row) if verdicts[row] == NO_ROUND else _conflict(pairing, row)


def _no_round(pairing: Pairing, row: int) -> Fault:
    is_like_a_date = pairing.policy.direct and pairing.ids[row][4:8:3] == "--"
    return Fault(
        row,
        f"there is no {pairing.name(row)} to take this outcome. Its decision must come first, and the "
        "outcome must have its id, or its time and any series."
        + " Text is taken as an id, not as a time." * is_like_a_date
        + " To pass over times that nobody forecast, give this file beside the forecasts."
        * (not pairing.policy.live and bool(pairing.table.goes_by_time[row])),
    )


def _conflict(pairing: Pairing, row: int) -> Fault:
    """Of a row that contradicts its round, or could be any of several."""
    table, joined, is_live = pairing.table, pairing.joined, pairing.policy.live
    opener, record = int(joined.rounds[row]), table.records[row]
    if joined.verdicts[row] == AMBIGUOUS:
        count = np.count_nonzero(joined.ties == joined.ties[opener])
        cause = f"{count} rounds have the time {to_text(record[TIME])}."
        return Fault(row, f"{cause} To settle one, send them all with their forecasts, or use ids.")
    is_named = not np.isnan(record[ROUND]) or pairing.ids[row] == pairing.ids[opener] != ""
    if 0 != table.series[row] != table.series[opener]:
        cause = (
            f"{pairing.name(opener)} has this row's {'id' if is_named else 'position'}, but not its series."
        )
        return Fault(row, f"{cause} Give each round an id that no other series uses.", is_conflict=True)
    is_by_time = not is_named and record[TIME] == table.records[opener, TIME]
    is_by_position, is_outcome = not (is_named or is_by_time), joined.verdicts[row] == OTHER_OUTCOME
    may_be_tied = is_by_time and not table.is_outcome_alone[row]
    applies = {
        "correct": is_outcome,
        "fixed": not is_outcome,
        "rounded": not (is_outcome or is_live),
        "issue": not is_outcome and is_by_time and np.isnan(record[ISSUED]),
        "id" if is_live else "tie": may_be_tied and (is_live or np.isnan(record[ISSUED])),
        "position": is_by_position,
    }
    advice = chain.from_iterable(_ADVICE[name] for name in applies if applies[name])
    held = joined.events[joined.newest[opener], GIVER] if is_outcome else opener
    fields = table.outcome_fields if is_outcome else [FOREIGN, *table.forecast_fields, *table.quantile_fields]
    cause, column = _difference(pairing, table.records[held], record, np.asarray(fields))
    # A source that disagrees by position is not wrong in one row only.
    return Fault(row, (f"{pairing.name(opener)} {cause}", *advice), column, True, is_by_position)


def _difference(pairing: Pairing, old: Floats, new: Floats, fields: Ints) -> tuple[str, str | int]:
    """The widest gap, as the other values may differ only by having been saved again."""
    layout, optional = pairing.stream.settings.layout, pairing.table.quantile_fields
    gaps, is_lacking = abs(new - old), np.isnan(new) != np.isnan(old)
    # A row may leave out a level or the decision, and the log may lack a level.
    is_lacking[optional], is_lacking[FOREIGN] = False, is_lacking[FOREIGN] and np.isnan(old[FOREIGN])
    field = int(fields[np.where(is_lacking, np.inf, np.fmax(gaps, 0))[fields].argmax()])
    was, now = (_in_words(pairing, record[field], field) for record in (old, new))
    if field < layout.header:
        own = f"already has the outcome {was}, not {now}."
        return own if field == OUTCOME else "is in the log with another decision.", field
    what = f"other quantiles here: {was}," if field in optional else f"{was} here,"
    return f"is in the log with {what} not {now}.", pairing.events.columns[
        (field - layout.header) // layout.stride
    ]


def _in_words(pairing: Pairing, value: float, field: int) -> str:
    labels, categories = pairing.events.labels, pairing.batch.rows.categories
    if value >= LEAST_CATEGORY and (text := categories.get(value) or pairing.stream.texts.get(value)):
        return quoted(text)
    return repr(labels[int(value)]) if labels and field == OUTCOME else shown(value)


def misplaced(pairing: Pairing) -> Iterator[Fault]:
    """New rounds that cannot be the stream's next."""
    opened, records, policy = pairing.opened, pairing.table.records, pairing.policy
    if pairing.batch.is_copy:
        holders = {pairing.ids[row]: row for row in reversed(np.flatnonzero(records[:, KIND] <= DECIDED))}
        for row in opened.tolist():
            number, expected = records[row, ROUND], pairing.numbers[row]
            if abs(number - expected) > 0 or (pairing.ids[row] and holders[pairing.ids[row]] != row):
                yield Fault(
                    row, f"round {number:.0f} does not follow round {expected - 1:.0f}, or repeats an id."
                )
    if policy.needs_times(pairing.stream.settings):
        for row in opened[np.isnan(records[opened, TIME])].tolist():
            yield Fault(row, "this round has no time, which a log that waits for a span of time needs.")
    if len(opened) and not policy.arrival_order:
        yield from _late(pairing)


def _late(pairing: Pairing) -> Iterator[Fault]:
    opened, table = pairing.opened, pairing.table
    moments = issue_moments(table.records[opened, : ISSUED + 1])
    latest = np.fmax.accumulate(np.append(pairing.stream.latest_issue, moments))[1:]
    is_late = moments < latest
    # A series that lags behind the others can still be forecast, since that hides nothing from anyone.
    if (asks := is_late & (table.series[opened] != 0) & ~table.has_outcome[opened]).any():
        before = table.records[table.first : opened[asks][-1]]
        is_late[asks] = ~_are_unsettled_since(pairing.stream, table.records[opened[asks]], before)
    for at in np.flatnonzero(is_late).tolist():
        row, has_issue = int(opened[at]), not np.isnan(table.records[opened[at], ISSUED])
        advice = _LATE_SERIES if table.series[row] else _LATE_ROW + _AS_THEY_CAME * (not has_issue)
        keeps_on = bool(at and is_late[at - 1] and opened[at - 1] == row - 1)
        cause = f"{to_text(moments[at])} is earlier than {to_text(latest[at])}"
        yield Fault(
            row,
            (f"{cause}, when a round before it was issued. ", *advice),
            ISSUED if has_issue else TIME,
            stops=keeps_on,
            # A later round, once stored, would bar this one even after the source is put right.
            held_from=int(opened[latest.searchsorted(moments[at], "right")]),
        )
        if keeps_on or not pairing.policy.rejects:
            return


def _are_unsettled_since(stream: OpenStream, late: Floats, sent_before: Floats) -> Bools:
    """Whether each record's series has no outcome for a time after the record's issue."""
    keys, places = np.unique(late[:, SERIES], return_inverse=True)
    moments, latest = issue_moments(late), np.full(len(keys), stream.pruned.latest_time)
    stored = (rounds.records for rounds in stream.history().rounds(Span(earliest=moments.min())))
    for records in chain(stored, [sent_before]):
        at = keys.searchsorted(records[:, SERIES]) % len(keys)
        is_settled = (keys[at] == records[:, SERIES]) & ~np.isnan(records[:, OUTCOME])
        np.fmax.at(latest, at[is_settled], records[is_settled, TIME])
    return np.asarray(latest[places] <= moments)


def twins(pairing: Pairing) -> tuple[list[Fault], bool]:
    """Rows that stand twice where no other rounds share a key; and whether others do."""
    table, ties, layout = pairing.table, pairing.joined.ties, pairing.stream.settings.layout
    rows = ((ties != NONE) & (ties != np.arange(len(ties)))).nonzero()[0]
    if not len(rows) or rows[0] < table.first or table.hashes[BY_ID, rows].any():
        return [], bool(len(rows))
    new, old = (
        np.column_stack([some[:, FOREIGN], layout.given(some)])
        for some in (table.records[rows], table.records[ties[rows]])
    )
    if not np.array_equal(new, old, equal_nan=True) or np.isnan(new[:, 1:]).all():
        return [], True
    return [_twin(pairing, row, int(ties[row])) for row in rows.tolist()], False


def _twin(pairing: Pairing, row: int, first: int) -> Fault:
    is_sent = first >= pairing.start
    other = pairing.batch.rows.place(pairing.source_rows[first]) if is_sent else pairing.name(first)
    cause = (f"this row has the time and the values of {other}", *_TWINS)
    return Fault(row, cause, held_from=first if is_sent else None)


def unfit_outcomes(pairing: Pairing) -> Iterator[Fault]:
    """An outcome that comes alone meets its round only in the event that it makes.

    What another log holds is taken, if it can be at all.
    """
    settings, made = pairing.stream.settings, pairing.made
    if not made:
        return
    records, problem = made.records, settings.problem_type
    if problem.is_choice:
        yield from (fault.among(pairing.givers) for fault in _unfit_losses(pairing, made))
    elif problem.has_experts and settings.bounds:
        yield from (fault.among(pairing.givers) for fault in value_faults(settings, made))
    for at in is_early(records[:, KNOWN], records[:, TIME], records[:, ISSUED]).nonzero()[0].tolist():
        if records[at, KIND] != CORRECTED and not pairing.batch.is_copy:
            cause = (
                f"{to_text(records[at, KNOWN])} is before {pairing.name(pairing.openers[at])}, so "
                "the outcome would be learned too soon. Correct it, or say when forecasts were issued."
            )
            yield Fault(int(pairing.givers[at]), cause, KNOWN)


def are_plays(layout: Layout, records: Floats) -> Bools:
    """Whether each record has another system's choice and only one loss, as a bandit's log would."""
    is_play = ~np.isnan(records[:, FOREIGN])
    is_play[is_play] = (~np.isnan(layout.feedback(records[is_play]))).sum(axis=1) == 1
    return np.asarray(is_play)


def _unfit_losses(pairing: Pairing, made: Events) -> Iterator[Fault]:
    """Faults by event."""
    settings, records, is_copy = pairing.stream.settings, made.records, pairing.batch.is_copy
    layout, is_late = settings.layout, records[:, KIND] > DECIDED
    is_offered = ~np.isnan(layout.context(records))
    has_loss = ~np.isnan(layout.feedback(records)) & ~np.array(list(map(is_feature, made.columns)), bool)
    offered, losses = is_offered.sum(axis=1), (has_loss & is_offered).sum(axis=1)
    if settings.problem_type.has_experts:
        for at in np.flatnonzero(is_late & (offered > 0) & (losses == 0)).tolist():
            names = listed(compress(made.columns, is_offered[at]))
            yield Fault(
                at, f"{pairing.name(pairing.openers[at])} was among {names}, and none has a loss here."
            )
        is_lone = np.where(is_late, (losses == 1) & (offered > 1), are_plays(layout, records))
        for at in np.flatnonzero(is_lone & (not is_copy)).tolist():
            yield Fault(at, (pairing.name(pairing.openers[at]), *_ONE_LOSS))
    elif not is_copy:
        for at, column in np.argwhere(has_loss & ~is_offered & (offered > 0)[:, None]).tolist():
            cause = f"{pairing.name(pairing.openers[at])} did not offer this arm. "
            yield Fault(
                at, (cause, "If it is a feature, name it in ", Option("features"), "."), made.columns[column]
            )
