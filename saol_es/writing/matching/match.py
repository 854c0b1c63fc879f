"""From one stream's incoming events to what they amount to."""

from collections.abc import Callable

import numpy as np

from saol_es.model.events import OUTCOME, ROUND, TIME, Ints
from saol_es.model.options import spelled
from saol_es.model.times import to_text
from saol_es.model.timing import issue_moments
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.bulk import all_new, surveyed
from saol_es.writing.matching.faults import Fault
from saol_es.writing.matching.fitting import fitted
from saol_es.writing.matching.incoming import Batch, Part
from saol_es.writing.matching.join import ASKED, BY_ID, FREE
from saol_es.writing.matching.keys import shares_only_positions
from saol_es.writing.matching.pairing import Pairing
from saol_es.writing.matching.parking import waiting_in
from saol_es.writing.matching.policy import Lead, Matched, Policy, Progress, RoundSet
from saol_es.writing.matching.refusals import misplaced, twins, unfit_outcomes, unpaired
from saol_es.writing.matching.slips import slip_of
from saol_es.writing.matching.spelling import as_spelled_by
from saol_es.writing.matching.verdicts import (
    NO_ROUND,
    NONE,
    OPENS,
    OTHER_FORECASTS,
    OTHER_OUTCOME,
    PRUNED,
    REPEATS,
    SUPERSEDED,
    WAITS,
)


def match(
    stream: OpenStream,
    batch: Batch,
    part: Part,
    progress: Progress,
    policy: Policy,
    refresh: Callable[[OpenStream], bool],
) -> Matched:
    """`refresh` takes in what other writers have added to the stream, and says whether there was any."""
    own, respelled = (part, {}) if policy.direct else as_spelled_by(stream, batch.rows, part, progress)
    own, faults = fitted(stream, own)
    if not len(own.rows):
        return Matched(progress, faults=faults)
    if not policy.live and (fault := slip_of(stream, batch.rows, own, progress, policy)):
        return Matched(progress, faults=[fault.among(own.rows)])
    matched = None if batch.rows.only_settles else all_new(stream, own, progress, policy)
    if not matched and refresh(stream):
        return match(stream, batch, part, progress, policy, lambda _: False)
    matched = matched or _joined(stream, batch, own, progress, policy)
    matched.faults, matched.respelled = matched.faults + faults, respelled
    return matched


def _joined(stream: OpenStream, batch: Batch, part: Part, progress: Progress, policy: Policy) -> Matched:
    pairing = Pairing(stream, batch, part, progress, policy)
    if not (policy.live or progress.rows) and (apart := _as_later_rounds(pairing, part, progress)):
        progress, pairing = apart, Pairing(stream, batch, part, apart, policy)
    return _result(pairing, progress)


def _as_later_rounds(pairing: Pairing, part: Part, progress: Progress) -> Progress | None:
    """Where a table's first row does not fit the round that its position gives it, another way to begin.

    The table may be about the later rounds of a stream that gained its ids or times midway. Or, if it is
    appended, it may go on from the rounds that the log has of its first time.
    """
    stream, table, row, policy = pairing.stream, pairing.table, pairing.start, pairing.policy
    verdict, number = pairing.joined.verdicts[row], pairing.numbers[pairing.joined.rounds[row]]
    if shares_only_positions(stream, part.events, progress, policy):
        has_times = stream.latest_time > -np.inf and not np.isnan(table.records[row, TIME])
        has_gained_keys = has_times or (part.events.packed_ids and stream.index().has_ids)
        worst = OTHER_OUTCOME if table.has_forecasts[row] else SUPERSEDED if table.has_outcome[row] else NONE
        is_in_step = verdict == PRUNED or (verdict <= worst and number == progress.positions(1, policy)[0])
        return progress._replace(is_in_step=False) if has_gained_keys and not is_in_step else None
    is_refused = verdict in (OTHER_OUTCOME, OTHER_FORECASTS) and not table.is_outcome_alone[row]
    if not (policy.append and is_refused and table.goes_by_time[row] and not policy.corrections):
        return None
    own_from = progress.runs[0][0] if progress.runs else stream.state.rounds + 1
    # A file that begins with a copy of one of those rounds may overlap them, and would be added twice.
    fields, stored = [TIME, OUTCOME, *table.forecast_fields], table.records[: table.first]
    earlier, own = stored[stored[:, ROUND] < own_from][:, fields], table.records[row, fields]
    is_copy = ((earlier == own) | (np.isnan(earlier) & np.isnan(own))).all(axis=1).any()
    return None if is_copy else progress._replace(claimed=RoundSet().with_run(1, own_from))


def _result(pairing: Pairing, progress: Progress) -> Matched:
    faults, has_ties = _leave_out_refused(pairing, progress.has_ties)
    faults += unpaired(pairing)
    table, start, rows = pairing.table, pairing.start, pairing.source_rows
    verdicts, rounds = pairing.joined.verdicts, pairing.joined.rounds
    verdicts[[fault.row for fault in faults]] = NONE
    asks = ((verdicts == OPENS) | (verdicts == REPEATS)) & ~(table.has_outcome | table.is_outcome_alone)
    matched = Matched(
        progress if pairing.policy.live else _advanced(pairing, progress._replace(has_ties=has_ties)),
        pairing.made,
        opened=rows[pairing.opened],
        asked=pairing.numbers[rounds[asks]].astype(np.int64),
        faults=[fault.among(rows) for fault in faults if fault.row >= start],
        given_up=[f"a parked outcome: {spelled(fault.cause)}" for fault in faults if fault.row < start],
    )
    counts = np.bincount(verdicts[verdicts != NONE], minlength=NO_ROUND + 1).tolist()
    matched.counts = {"repeats": 0, "superseded": counts[SUPERSEDED], "pruned": counts[PRUNED]}
    if pairing.batch.rows.only_settles:
        matched.found = rows[start:][(rounds[start:] != NONE) | (verdicts[start:] == PRUNED)]
    else:
        # A row that has no round and is not at fault has no outcome either, and so says nothing.
        matched.counts["repeats"] = counts[REPEATS] + counts[SUPERSEDED] + counts[PRUNED] + counts[NO_ROUND]
    if counts[WAITS] or pairing.was_parked:
        _park(pairing, np.flatnonzero(verdicts == WAITS), matched)
    return matched


def _leave_out_refused(pairing: Pairing, has_ties: bool) -> tuple[list[Fault], bool]:
    """Join again without the rows whose events the log cannot take, as later rows may depend on them.

    Also say whether the stream is now known to have ties.
    """
    policy, faults = pairing.policy, list[Fault]()
    while True:
        refused = [*{fault.row: fault for fault in unfit_outcomes(pairing)}.values(), *misplaced(pairing)]
        if not (policy.live or has_ties):
            slips, has_ties = twins(pairing)
            refused += () if policy.append else slips
        faults += refused
        stops = any(fault.row >= pairing.start and (fault.stops or not policy.rejects) for fault in refused)
        if stops or not refused:
            return faults, has_ties
        pairing.join(np.setdiff1d(pairing.rows, [fault.row for fault in refused]))


def _park(pairing: Pairing, rows: Ints, matched: Matched) -> None:
    """Too many push out the oldest."""
    most = pairing.stream.settings.max_pending
    waiting = waiting_in(pairing.events.take(rows), pairing.table.series[rows], pairing.policy.corrections)
    parked, count = [each for some in waiting[-most:] for each in some], sum(map(len, waiting))
    matched.given_up += (
        f"a parked outcome, {each.outcome!r}, waited too long for round "
        + (f"{each.key!r}." if isinstance(each.key, str) else f"at {to_text(each.key)}.")
        for some in waiting[:-most]
        for each in some
    )
    matched.counts["parked"] = max(0, count - int((rows < pairing.start).sum()))
    matched.counts["repeats"] += len(rows) - count
    matched.parked = None if parked == pairing.was_parked else parked


def _advanced(pairing: Pairing, progress: Progress) -> Progress:
    stream, table, opened = pairing.stream, pairing.table, pairing.opened
    claims = pairing.joined.claims
    before = np.concatenate([pairing.claims, np.full(len(claims) - table.first, FREE)])
    changed = (claims > before).nonzero()[0]
    numbers, before, claims = pairing.numbers[changed].astype(np.int64), before[changed], claims[changed]
    # The rounds of new issues are all the source's own, so its next rows may again need no join.
    later = opened[issue_moments(table.records[opened]) > stream.latest_issue]
    ahead = len(later) and surveyed(
        stream,
        table.records[later],
        table.hashes[BY_ID, later],
        progress._replace(lead=Lead()),
        pairing.policy,
    )
    return progress._replace(
        rows=progress.rows + len(table.records) - pairing.start,
        claimed=progress.claimed.toggled(numbers[before == FREE]),
        awaited=progress.awaited.toggled(numbers[(before == ASKED) | (claims == ASKED)]),
        lead=ahead.lead._replace(rounds=stream.state.rounds + len(opened)) if ahead else Lead(),
        has_added=progress.has_added or bool(len(opened)),
        is_in_step=progress.is_in_step and not len(opened),
    )
