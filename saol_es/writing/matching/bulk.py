"""The proof that rows need no join: their keys are past every round of the stream.

New rows need no reading of the log, so the last batch's commit can go on meanwhile. Where any row is in
doubt, all are left to the join.
"""

import numpy as np

from saol_es.history.ids import NO_ID
from saol_es.model.events import (
    DECIDED,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    ROUND,
    SERIES,
    TIME,
    WHOLE_ROUND,
    Floats,
    Ints,
)
from saol_es.reducer.compiler.compiling import compiled
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.known_dates import is_early
from saol_es.writing.matching.incoming import Part
from saol_es.writing.matching.keys import (
    events_of_times,
    ids_suffice,
    is_past_every_round,
    shares_only_positions,
)
from saol_es.writing.matching.policy import Lead, Matched, Policy, Progress
from saol_es.writing.matching.refusals import are_plays
from saol_es.writing.series_index import joint_hash, joint_hashes


@compiled
def _survey(
    records: Floats,
    id_hashes: Ints,
    rounds: int,
    latest: tuple[float, float, float, float],
    rules: tuple[bool, bool, bool, bool, bool, bool, bool, bool],
) -> tuple[bool, float, Ints, int, bool]:
    """Whether all the rows open new rounds, taking their ids as new, and each series as new to its issue.

    Also return the last row's series, or NaN unless the source has opened all the rounds of the latest
    issue; a hash for each run of one series in one issue; how many of those belong to earlier issues;
    and `has_ties`.
    """
    latest_time, latest_issue, last_time, last_series = latest
    is_ordered, needs_times, is_past_positions, trusts_ids, has_series, is_live, has_ties, has_pending = rules
    runs, count, earlier = np.empty(len(records) * has_series, np.int64), 0, -1
    for row in range(len(records)):
        kind, time, issued = records[row, KIND], records[row, TIME], records[row, ISSUED]
        moment, series = time if np.isnan(issued) else issued, records[row, SERIES] if has_series else 0.0
        is_timed = not (np.isnan(time) or (id_hashes[row] != NO_ID and trusts_ids))
        goes_on = is_timed and moment == latest_issue and not np.isnan(last_series)
        if not np.isnan(records[row, ROUND]):
            is_new = records[row, ROUND] == rounds + row + 1
        elif not is_timed:
            is_new = id_hashes[row] != NO_ID or is_past_positions
        elif goes_on and series == last_series and time == last_time:
            # A further round of a tie, unless it is a slip or adds the outcome to an earlier row.
            has_ties = has_ties or (row > 0 and abs(records[row, -1] - records[row - 1, -1]) > 0)
            is_new = has_ties and not is_live and (kind == DECIDED or not has_pending)
        else:
            is_next = time > last_time if series == last_series else issued == issued or time == latest_time
            is_new = (goes_on and is_next) or is_past_every_round(time, issued, latest_time, latest_issue)
        is_misplaced = (is_ordered and moment < latest_issue) or (needs_times and np.isnan(time))
        if kind > DECIDED or not is_new or is_misplaced or is_early(records[row, KNOWN], time, issued):
            return False, np.nan, runs, 0, has_ties
        earlier = count if moment > latest_issue else earlier
        if has_series and is_timed and not (goes_on and series == last_series):
            runs[count], count = joint_hash(series, moment), count + 1
        last_series = series if goes_on or (is_timed and moment > latest_issue) else np.nan
        latest_time, last_time = time if time > latest_time else latest_time, time
        latest_issue = moment if moment > latest_issue else latest_issue
        has_pending = has_pending or kind == DECIDED
    return True, last_series, runs[:count], earlier, has_ties


def surveyed(
    stream: OpenStream, records: Floats, id_hashes: Ints, progress: Progress, policy: Policy
) -> Progress | None:
    """The progress with its lead after these rows, if their keys show them all to be new, and else None."""
    rounds, settings = stream.state.rounds, stream.settings
    lead = progress.lead if progress.lead.rounds == rounds else Lead()
    is_past_positions = progress.rows >= progress.positions_held(rounds, policy)
    trusts_ids = not id_hashes.any() or ids_suffice(stream, policy)
    are_new, series, runs, earlier, has_ties = _survey(
        *(records, id_hashes, rounds, (stream.latest_time, stream.latest_issue, lead.time, lead.series)),
        (
            *(not policy.arrival_order, policy.needs_times(settings), is_past_positions, trusts_ids),
            *(settings.series, policy.live, progress.has_ties, len(progress.awaited.edges) > 0),
        ),
    )
    all_runs = np.concatenate([lead.hashes, runs])
    if not (are_new and _are_distinct(all_runs)):
        return None
    lead = Lead(rounds + len(records), series, records[-1, TIME], all_runs if earlier < 0 else runs[earlier:])
    return progress if policy.live else progress._replace(lead=lead, has_ties=has_ties)


def _are_distinct(hashes: Ints) -> bool:
    ordered = np.sort(hashes[hashes != NO_ID])
    return not (ordered[1:] == ordered[:-1]).any()


def _are_new_ids(stream: OpenStream, hashes: Ints) -> bool:
    """Where a source comes again, its first id shows it."""
    is_any_held = any(len(stream.index().rounds_like(some)) for some in (hashes[:1], hashes[1:]))
    return not is_any_held and _are_distinct(hashes)


def all_new(stream: OpenStream, part: Part, progress: Progress, policy: Policy) -> Matched | None:
    """The match, if every row opens a new round."""
    (events, rows, hashes), problem = part, stream.settings.problem_type
    records, first = events.records, stream.state.rounds + 1
    if stream.parked_note or not (ahead := surveyed(stream, records, hashes, progress, policy)):
        return None
    asked = first + (records[:, KIND] == DECIDED).nonzero()[0]
    if (
        (problem.has_experts and problem.is_choice and are_plays(stream.settings.layout, records).any())
        or shares_only_positions(stream, events, progress, policy)
        or (events.packed_ids and not _are_new_ids(stream, hashes))
        or (len(asked) < len(rows) and _may_settle_other_horizons(stream, part, bool(len(asked))))
    ):
        return None
    if not policy.live:
        progress = ahead._replace(
            rows=progress.rows + len(rows),
            claimed=progress.claimed.with_run(first, first + len(rows)),
            awaited=progress.awaited.toggled(asked),
            has_added=True,
            is_in_step=False,
        )
    return Matched(progress, events, True, rows, asked)


def _may_settle_other_horizons(stream: OpenStream, part: Part, has_pending: bool) -> bool:
    """Whether a row has the outcome of a time for which a forecast from another issue may be pending."""
    if not (has_pending or stream.most_pending):
        return False
    records = part.events.records
    settles = (records[:, KIND] == WHOLE_ROUND) & (part.id_hashes == NO_ID) & ~np.isnan(records[:, ISSUED])
    if has_pending and settles.any():
        keys = joint_hashes(stream.settings.layout.series(records), records[:, TIME].copy())
        if np.isin(keys[records[:, KIND] == DECIDED], keys[settles]).any():
            return True
    stored = events_of_times(stream, records, settles & (stream.most_pending > 0), np.zeros(0)).records
    # Each round that is no longer pending has had one decision and one outcome, or neither.
    return bool((stored[:, KIND] == DECIDED).sum() > (stored[:, KIND] == OBSERVED).sum())
