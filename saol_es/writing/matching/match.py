"""From one stream's incoming events to what they amount to."""

from collections.abc import Callable

import numpy as np

from saol_es.history.alignment import joined as one_after_another
from saol_es.history.alignment import union
from saol_es.history.ids import id_hashes
from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    DECIDED,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    OUTCOME,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Bools,
    Events,
    Ints,
)
from saol_es.model.options import Option, spelled
from saol_es.model.times import to_text
from saol_es.model.timing import issue_moments
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.bulk import all_new, all_repeats
from saol_es.writing.matching.faults import Fault
from saol_es.writing.matching.fitting import fitted
from saol_es.writing.matching.identity import BY_ID, BY_NUMBER, NONE, Keys, keys_of, shares_only_positions
from saol_es.writing.matching.incoming import Batch
from saol_es.writing.matching.join import join
from saol_es.writing.matching.outcomes import unfit_outcomes
from saol_es.writing.matching.parking import parked_events, parked_in, released, waiting_in
from saol_es.writing.matching.policy import Matched, Policy, Progress
from saol_es.writing.matching.refusals import Refusals
from saol_es.writing.matching.slips import stray_time_fault, zone_fault
from saol_es.writing.matching.spelling import respelled_columns, respelled_ids
from saol_es.writing.matching.stored import stored_events, were_pruned
from saol_es.writing.matching.table import VERDICT, nothing_joined, table_of
from saol_es.writing.matching.verdicts import (
    AMBIGUOUS,
    NO_ROUND,
    OPENS,
    OTHER_OUTCOME,
    REPEATS,
    SETTLES,
    SUPERSEDED,
)


def match(
    stream: OpenStream,
    batch: Batch,
    progress: Progress,
    policy: Policy,
    refresh: Callable[[OpenStream], bool],
) -> Matched:
    """`refresh` takes in what other writers have added to the stream, and says whether there was any."""
    source, span, given = batch.rows, batch.spans[stream.name], batch.streams[stream.name]
    respelled: dict[str, str] = {}
    if not policy.direct:
        given, respelled = respelled_columns(stream.settings, given, stream.columns, source.named is None)
    fitting, rows, faults = fitted(stream, given, batch.order[span])
    if not len(rows):
        return Matched(progress, faults=faults)
    events = fitting if policy.direct else respelled_ids(stream, fitting, progress.has_added)
    is_as_prepared = events is fitting and not faults
    hashes = batch.id_hashes[span] if is_as_prepared else id_hashes(events)
    zones = policy.zones if stream.state.rounds and not progress.rows else None
    if fault := stray_time_fault(stream, source, events, rows) or (
        zones and zone_fault(stream, events, zones)
    ):
        return Matched(progress, faults=[fault.among(rows)])
    matched = (
        all_new(stream, events, hashes, progress, policy)
        if is_as_prepared and batch.has_distinct_ids
        else None
    )
    if not matched and refresh(stream):
        return match(stream, batch, progress, policy, lambda _: False)
    if not (matched := matched or all_repeats(stream, events, hashes, progress, policy)):
        matcher = _Matcher(stream, batch, rows, events, hashes, progress, policy)
        if matcher.is_out_of_step:
            return match(stream, batch, progress._replace(is_in_step=False), policy, refresh)
        matched = matcher.result()
    matched.faults += faults
    matched.respelled = respelled
    return matched


class _Matcher:
    """Joins the rows with their rounds. The table has the stored events, then any parked, then those sent."""

    def __init__(
        self,
        stream: OpenStream,
        batch: Batch,
        rows: Ints,
        sent: Events,
        hashes: Ints,
        progress: Progress,
        policy: Policy,
    ) -> None:
        self._stream, self._source, self._progress, self._policy = stream, batch.rows, progress, policy
        self._batch = batch
        layout, self._was_parked = stream.settings.layout, parked_in(stream)
        keys = keys_of(stream, sent, hashes, progress, policy)
        stored, is_pruned = stored_events(stream, sent, keys), were_pruned(stream, sent, keys)
        count = len(self._was_parked)
        parked = (
            parked_events(layout, self._was_parked, sent)
            if count
            else Events(sent.records[:0], (), sent.labels)
        )
        if count:
            own = Keys(id_hashes(parked), np.full(count, ABSENT), ~np.isnan(parked.records[:, TIME]))
            keys = Keys._make(map(np.append, own, keys))
        self._events = one_after_another(
            layout, [stored, parked, sent], union([sent.columns, stored.columns]), parked.labels
        )
        self._start = len(stored) + count
        self._rows, self._is_pruned = (
            np.append(np.full(self._start, NONE), rows),
            np.append(np.zeros(self._start, bool), is_pruned),
        )
        self._table = table_of(
            layout, self._events, keys, self._is_pruned[len(stored) :] | policy.only_settles, progress, policy
        )
        self._order = np.arange(self._start, len(self._events))
        self._may_tie = not policy.live and bool(
            (self._table.goes_by_time & ~self._table.is_outcome_alone).any()
        )
        self._join()
        self.is_out_of_step = self._is_out_of_step(sent)

    def _join(self) -> None:
        """Take the rows of `_order`, and work out the events that they make."""
        table = self._table
        joined = self._joined = nothing_joined(table, self._progress)
        join(table, joined, self._order)
        self._numbers = table.records[:, ROUND].copy()
        self._opened = np.flatnonzero(joined.verdicts == OPENS)
        self._numbers[self._opened] = self._stream.state.rounds + 1 + np.arange(len(self._opened))
        noted = joined.events[table.first : joined.event_count[0]]
        self._givers, self._openers, verdicts, _ = noted[noted[:, VERDICT] > SUPERSEDED].T
        self._made = self._events.take(self._openers)
        records, outcomes = self._made.records, table.records[self._givers]
        opening_kinds = np.where(table.has_outcome[self._givers], WHOLE_ROUND, DECIDED)
        records[:, KIND] = np.where(
            verdicts == OPENS, opening_kinds, np.where(verdicts == SETTLES, OBSERVED, CORRECTED)
        )
        records[:, ROUND] = self._numbers[self._openers]
        records[:, KNOWN] = np.where(records[:, KIND] == DECIDED, ABSENT, outcomes[:, KNOWN])
        records[:, table.outcome_fields] = outcomes[:, table.outcome_fields]
        self._refusals = Refusals(
            self._stream, self._policy, self._events, table, joined, self._numbers, self._batch
        )

    def _is_out_of_step(self, sent: Events) -> bool:
        """Whether the source is about the later rounds of a stream that gained its ids or times midway.

        It is about all of them, by position, if its first row has the values of the first.
        """
        stream, table, row, progress = self._stream, self._table, self._start, self._progress
        if progress.rows or not shares_only_positions(stream, sent, progress, self._policy):
            return False
        has_times = stream.latest_time > -np.inf and not np.isnan(sent.records[0, TIME])
        verdict, number = self._joined.verdicts[row], self._numbers[self._joined.rounds[row]]
        fits = (
            verdict <= OTHER_OUTCOME
            if table.has_forecasts[row]
            else table.has_outcome[row] and verdict <= SUPERSEDED
        )
        is_in_step = self._is_pruned[row] or (fits and number == progress.positions(1, self._policy)[0])
        return bool(has_times or (sent.packed_ids and stream.index().has_ids)) and not is_in_step

    def _release_early(self) -> Bools:
        """Join again with each outcome that came too early behind its decision. Return which those are."""
        table = self._table
        may_wait = ((table.codes[BY_ID] != NONE) | table.goes_by_time) & ~np.isnan(table.records[:, OUTCOME])
        is_early: Bools = (
            may_wait & (self._joined.verdicts == NO_ROUND) & ~self._is_pruned & self._policy.parks
        )
        is_early[table.first : self._start] = True
        if is_early.any():
            # The note of parked outcomes has no issues, so none counts for one that waits within a batch.
            table.records[is_early, ISSUED] = ABSENT
            order = np.arange(table.first, len(self._events))
            self._order = released(self._events, table.series, order, np.flatnonzero(is_early), self._opened)
            self._join()
        return is_early

    def result(self) -> Matched:
        matched, table, policy = Matched(self._progress), self._table, self._policy
        is_early = self._release_early()
        faults = self._leave_out_refused(matched)
        verdicts = self._joined.verdicts
        faults += map(
            self._refusals.conflict, self._some((verdicts >= OTHER_OUTCOME) & (verdicts <= AMBIGUOUS))
        )
        is_unknown = (verdicts == NO_ROUND) & (not policy.only_settles)
        faults += self._pruned_faults(is_unknown & self._is_pruned)
        faults += map(
            self._refusals.no_round,
            self._some(is_unknown & table.has_outcome & ~(self._is_pruned | is_early)),
        )
        matched.faults = [fault.among(self._rows) for fault in faults if fault.row >= self._start]
        matched.given_up = [
            f"a parked outcome: {spelled(fault.cause)}" for fault in faults if fault.row < self._start
        ]
        is_taken = np.ones(len(verdicts), bool)
        is_taken[[fault.row for fault in faults]] = False
        self._count(matched, is_unknown & is_taken)
        if is_early.any():
            self._park(matched, np.flatnonzero(is_early & is_taken & (self._joined.rounds == NONE)))
        matched.events = self._made if len(self._made) else None
        matched.progress = self._advanced(matched.progress)
        return matched

    def _some(self, is_at_fault: Bools) -> list[int]:
        """Those rows. Unless bad rows are set aside, nothing after the first matters."""
        rows = np.flatnonzero(is_at_fault)[: None if self._policy.rejects or self._was_parked else 1]
        return list(rows.tolist())

    def _leave_out_refused(self, matched: Matched) -> list[Fault]:
        """Join again without the rows whose events the log cannot take, as later rows may depend on them."""
        faults: list[Fault] = []
        while True:
            unfit = unfit_outcomes(
                self._stream.settings,
                self._made,
                lambda at: self._refusals.name(self._openers[at]),
                self._batch.is_copy,
            )
            refused = [*{fault.row: fault for fault in (each.among(self._givers) for each in unfit)}.values()]
            refused += self._refusals.misplaced() if len(self._opened) else ()
            if self._may_tie and not (self._policy.append or matched.progress.has_ties):
                twins, has_ties = self._refusals.twins(lambda row: self._source.place(self._rows[row]))
                refused, matched.progress = refused + twins, matched.progress._replace(has_ties=has_ties)
            faults += refused
            if not refused or any(
                fault.row >= self._start and (fault.stops or not self._policy.rejects) for fault in refused
            ):
                return faults
            self._order = self._order[~np.isin(self._order, [fault.row for fault in refused])]
            self._join()

    def _pruned_faults(self, is_pruned: Bools) -> list[Fault]:
        """A pruned round takes no correction, and has no decision to return. Other rows count as repeats."""
        if not is_pruned.any():
            return []
        kinds, policy, error = (
            self._table.records[:, KIND],
            self._policy,
            self._stream.history().pruned_error(),
        )
        needs_round = (
            (kinds == CORRECTED)
            | ((kinds == OBSERVED) & policy.corrections)
            | ((kinds == DECIDED) & policy.direct)
        )
        faults = [Fault(row, error.parts, code=error.code) for row in self._some(is_pruned & needs_round)]
        is_by_position = self._table.codes[BY_NUMBER, -1] != NONE and not (policy.live or policy.append)
        if is_pruned[-1] and is_by_position and self._source.progress == 1:
            cause = (
                "rows with no id or time are matched by position, and the log's rounds at these positions "
                "were pruned. If the rows are new, pass ",
                Option("append", True),
                ". If they are old, there is no need to send them.",
            )
            faults.append(Fault(self._start, cause, is_conflict=True, stops=True))
        return faults

    def _count(self, matched: Matched, is_unknown: Bools) -> None:
        table, verdicts, rounds = self._table, self._joined.verdicts, self._joined.rounds
        matched.superseded = int(np.count_nonzero(verdicts == SUPERSEDED))
        matched.pruned = int(np.count_nonzero(is_unknown & self._is_pruned))
        if self._policy.only_settles:
            matched.found = self._rows[(rounds != NONE) | self._is_pruned]
        else:
            is_empty = is_unknown & ~table.has_outcome & ~self._is_pruned
            matched.repeats = (
                int(np.count_nonzero((verdicts == REPEATS) | is_empty)) + matched.superseded + matched.pruned
            )
        asks = ((verdicts == OPENS) | (verdicts == REPEATS)) & ~(table.has_outcome | table.is_outcome_alone)
        matched.asked = self._numbers[rounds[asks]].astype(np.int64).tolist()

    def _park(self, matched: Matched, rows: Ints) -> None:
        """Too many push out the oldest."""
        waiting = [
            *waiting_in(self._events.take(rows), self._table.series[rows], self._policy.corrections).values()
        ]
        parked = [each for some in waiting[-self._stream.settings.max_pending :] for each in some]
        matched.given_up += (
            f"a parked outcome, {each.outcome!r}, waited too long for round "
            + (f"{each.key!r}." if isinstance(each.key, str) else f"at {to_text(each.key)}.")
            for some in waiting[: -self._stream.settings.max_pending]
            for each in some
        )
        matched.newly_parked = max(0, sum(map(len, waiting)) - int(np.count_nonzero(rows < self._start)))
        matched.repeats += len(rows) - sum(map(len, waiting))
        matched.parked = None if parked == self._was_parked else parked

    def _advanced(self, progress: Progress) -> Progress:
        table, opened, stream = self._table, self._opened, self._stream
        layout, has_added = stream.settings.layout, bool(len(opened))
        progress = progress._replace(
            leads_at=0,
            has_added=progress.has_added or has_added,
            is_in_step=progress.is_in_step and not has_added,
        )
        if not self._may_tie:
            return progress.after(layout, table.records[self._start :], opened[:0], opened[:0])
        as_decision, with_outcome = (self._joined.claims >= table.ties[-1]).T
        tied, awaited = (
            self._numbers[rounds].astype(np.int64)
            for rounds in (as_decision | with_outcome, as_decision & ~with_outcome)
        )
        new = table.records[opened, : ISSUED + 1]
        moments, series = issue_moments(new), table.series[opened]
        leads = (
            self._joined.verdicts[-1] == OPENS
            and table.goes_by_time[-1]
            and moments[-1] == moments.max() > stream.latest_issue
            and new[-1, TIME] == new[(moments == moments[-1]) & (series == series[-1]), TIME].max()
        )
        progress = progress.after(layout, table.records[self._start :], np.unique(tied), np.unique(awaited))
        if not leads:
            return progress
        issue_series = np.unique(series[moments == moments[-1]])
        return progress._replace(leads_at=stream.state.rounds + len(opened), issue_series=issue_series)
