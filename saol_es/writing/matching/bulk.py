"""Two proofs that a batch needs no join: its keys are past every round, or it copies consecutive rounds.

New rows need no reading of the log, so the last batch's commit can go on meanwhile. Where any row is in
doubt, all are left to the join.
"""

import numpy as np

from saol_es.history import Span
from saol_es.history.alignment import joined, under, union
from saol_es.history.ids import NO_ID
from saol_es.model.events import (
    DECIDED,
    FOREIGN,
    ISSUED,
    KIND,
    OUTCOME,
    ROUND,
    SERIES,
    TIME,
    WHOLE_ROUND,
    Events,
    Floats,
    Ints,
    Layout,
)
from saol_es.reducer.compiler.compiling import compiled, step
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.identity import (
    NONE,
    ids_suffice,
    is_past_every_round,
    keys_of,
    shares_only_positions,
)
from saol_es.writing.matching.outcomes import are_plays
from saol_es.writing.matching.policy import Matched, Policy, Progress
from saol_es.writing.matching.precision import EQUAL, fields_of, likeness
from saol_es.writing.matching.series import series_of_last_issue
from saol_es.writing.matching.stored import events_of_times, stored_events
from saol_es.writing.series_index import joint_hashes

# Fewer rows are joined as quickly.
_FEWEST_COPIES = 256


@step
def _differ(records: Floats, row: int, first_field: int) -> bool:
    """Whether the row has other values than the one before."""
    for field in range(first_field, records.shape[1]):
        if row and abs(records[row, field] - records[row - 1, field]) > 0:
            return True
    return False


@compiled
def _survey(
    records: Floats,
    series: Floats,
    hashes: Ints,
    counts: tuple[int, int, int],
    latest: tuple[float, float, float, float],
    rules: tuple[bool, bool, bool, bool, bool, bool, bool],
) -> tuple[int, int, bool]:
    """Whether all the rows open new rounds, taking their ids as new, and each series as new to its issue.

    `tied` counts the rows of the last tie, or is 0 unless the source opened the latest issue's last round.
    Return that count, or NONE if a row is in doubt; how many rows have no outcome; and `has_ties`.
    """
    rounds, tied, header = counts
    latest_time, latest_issue, last_time, last_series = latest
    is_ordered, is_live, is_past_positions, trusts_ids, has_series, has_ties, is_tie_pending = rules
    pending = 0
    for row in range(len(records)):
        kind, time, issued = records[row, KIND], records[row, TIME], records[row, ISSUED]
        moment = time if np.isnan(issued) else issued
        is_timed = not (np.isnan(time) or (hashes[row] != NO_ID and trusts_ids))
        goes_on = is_timed and tied > 0 and moment == latest_issue
        is_tied = goes_on and time == last_time and series[row] == last_series
        if series[row] == last_series:
            is_next = goes_on and time > last_time and not np.isnan(issued)
        else:
            is_next = goes_on and (time == last_time or not np.isnan(issued))
        if not np.isnan(records[row, ROUND]):
            is_new = records[row, ROUND] == rounds + row + 1
        elif is_tied:
            # It might be the row before again, or settle a pending round of its tie.
            has_ties = has_ties or _differ(records, row, header)
            is_new = has_ties and not is_live and (kind == DECIDED or not is_tie_pending)
        elif is_timed:
            is_new = is_next or is_past_every_round(time, issued, latest_time, latest_issue)
        else:
            is_new = hashes[row] != NO_ID or is_past_positions
        if kind > DECIDED or not is_new or (is_ordered and moment < latest_issue):
            return NONE, 0, False
        # Where another source began the issue, the log may hold any of its series.
        leads = is_next or moment > latest_issue or (moment == latest_issue and not has_series)
        tied, last_series = tied + 1 if is_tied else int(is_timed and leads), series[row]
        is_tie_pending, pending = kind == DECIDED or (is_tied and is_tie_pending), pending + (kind == DECIDED)
        latest_time, last_time = time if time > latest_time else latest_time, time
        latest_issue = moment if moment > latest_issue else latest_issue
    return tied, pending, has_ties


def all_new(
    stream: OpenStream, events: Events, hashes: Ints, progress: Progress, policy: Policy
) -> Matched | None:
    """The match, if every row opens a new round. No id may come twice among them."""
    records, rounds, problem = events.records, stream.state.rounds, stream.settings.problem_type
    if stream.parked_note or policy.only_settles or (policy.needs_times and np.isnan(records[:, TIME]).any()):
        return None
    layout, has_series, goes_on = stream.settings.layout, stream.settings.series, progress.leads_at == rounds
    issue_series = series_of_last_issue(records, progress) if has_series else progress.issue_series
    if issue_series is None:
        return None
    is_past_positions = progress.rows >= progress.positions_held(rounds, policy)
    trusts_ids = not events.packed_ids or ids_suffice(stream, policy)
    tied, pending, has_ties = _survey(
        *(records, layout.series(records), hashes, (rounds, len(progress.tied) * goes_on, layout.header)),
        (stream.latest_time, stream.latest_issue, progress.last_time, progress.last_series),
        (
            *(not policy.arrival_order, policy.live, is_past_positions, trusts_ids, has_series),
            *(progress.has_ties, len(progress.awaited) > 0),
        ),
    )
    if (
        tied == NONE
        or (problem.has_experts and problem.is_choice and are_plays(layout, records).any())
        or shares_only_positions(stream, events, progress, policy)
        or (events.packed_ids and len(stream.index().rounds_like(hashes)))
        or ((pending or stream.may_have_pending) and _may_settle_other_horizons(stream, records, hashes))
    ):
        return None
    asked = rounds + 1 + np.flatnonzero(records[:, KIND] == DECIDED) if pending else progress.awaited[:0]
    progress, last = _after(progress, layout, records, rounds + 1, tied, asked), rounds + len(records)
    progress = progress._replace(
        leads_at=last, issue_series=issue_series, has_added=True, has_ties=has_ties, is_in_step=False
    )
    return Matched(progress, events, is_as_sent=True, asked=asked.tolist())


def _after(
    progress: Progress, layout: Layout, records: Floats, first: int, tied: int, asked: Ints
) -> Progress:
    """The rows were consecutive rounds from `first`, and so many rows of the source make up its last tie."""
    stop = first + len(records)
    tie = np.arange(max(stop - tied, first), stop)
    if tied > len(records):
        return progress.after(
            layout, records, np.append(progress.tied, tie), np.append(progress.awaited, asked)
        )
    return progress.after(layout, records, tie, asked[asked >= stop - tied])


def _may_settle_other_horizons(stream: OpenStream, records: Floats, hashes: Ints) -> bool:
    """Whether a row has the outcome of a time for which a forecast from another issue may be pending."""
    kinds, keys = records[:, KIND], joint_hashes(stream.settings.layout.series(records), records[:, TIME])
    settles = (kinds == WHOLE_ROUND) & (hashes == NO_ID) & ~np.isnan(records[:, ISSUED])
    if not settles.any() or np.isin(keys[kinds == DECIDED], keys[settles]).any():
        return bool(settles.any())
    if not (stream.may_have_pending and (records[settles, TIME] <= stream.latest_time).any()):
        return False
    stored = events_of_times(stream, records[settles, : SERIES + 1], np.zeros(0)).records
    return len(np.unique(stored[:, ROUND])) > len(np.unique(stored[stored[:, KIND] != DECIDED, ROUND]))


@compiled
def _count_tied_copies(new: Floats, old: Floats, key: Ints, fields: Ints, tied: int) -> tuple[int, bool]:
    """The length of the last tie, which was `tied`, or NONE unless all are copies; and whether any tie."""
    has_ties = False
    for row in range(len(new)):
        # The last field is the outcome, which a decision is sent without.
        compared = fields[: len(fields) - (new[row, KIND] == DECIDED)]
        if new[row, KIND] > DECIDED or likeness(new[row], old[row], compared, False, False) != EQUAL:
            return NONE, False
        is_tied = not row or likeness(new[row], new[row - 1], key, False, False) == EQUAL
        tied = 0 if np.isnan(new[row, TIME]) else tied + 1 if is_tied else 1
        has_ties = has_ties or tied > 1
    return tied, has_ties


def all_repeats(
    stream: OpenStream, events: Events, hashes: Ints, progress: Progress, policy: Policy
) -> Matched | None:
    """The match, if the rows are consecutive rounds exactly as stored, as when a source comes again."""
    if len(events) < _FEWEST_COPIES or len(progress.runs) > 1 or policy.live or policy.only_settles:
        return None
    layout, records, head = stream.settings.layout, events.records, events.slice(0, 1)
    passed = progress.tied if progress.ends_at(layout, records[0]) else ()
    found = stored_events(stream, head, keys_of(stream, head, hashes[:1], progress, policy)).records
    has_its_issue = (found[:, ISSUED] == records[0, ISSUED]) | np.isnan(records[0, ISSUED])
    first = int(min(np.setdiff1d(found[has_its_issue, ROUND], passed), default=0))
    if not stream.pruned.rounds < first <= stream.state.rounds + 1 - len(events):
        return None
    parts = list(stream.history().rounds(Span(first, first + len(events) - 1)))
    columns = union([events.columns, *(part.columns for part in parts)])
    new, old = under(layout, events, columns).records, joined(layout, parts, columns, events.labels)
    values = fields_of(layout.given if layout.is_paired else layout.by_column, new.shape[1])
    key = np.array([TIME, ISSUED, *[SERIES] * stream.settings.series])
    fields, stored = np.array([*key, FOREIGN, *values, OUTCOME]), np.require(old.records, requirements="W")
    tied, has_ties = _count_tied_copies(new, stored, key, fields, len(passed))
    if tied == NONE or old.packed_ids != events.packed_ids:
        return None
    asked = first + np.flatnonzero(records[:, KIND] == DECIDED)
    progress = _after(progress, layout, records, first, tied, asked)
    progress = progress._replace(leads_at=0, has_ties=progress.has_ties or has_ties)
    return Matched(progress, repeats=len(events), asked=asked.tolist())
