"""From one source's batch to a transaction: each stream's rows are matched against the log and reduced."""

import hashlib
import time
from datetime import tzinfo

import numpy as np
from attrs import define, evolve, field

from saol_es.history.log import RejectNote
from saol_es.inputs.rows import Reject, Rows
from saol_es.model.errors import InputError, StaleWriteError
from saol_es.model.events import DECIDED, KIND, ROUND, TIME, Events, Ints
from saol_es.model.names import FEATURE_MARK, is_feature
from saol_es.model.options import Phrase
from saol_es.model.timing import describe, issue_moments, set_due, stamp_arrivals
from saol_es.storage.sealed import APPENDED, PARKED, REJECTED, pack_note
from saol_es.writing import changes
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.commit.writer import Transaction, Writer
from saol_es.writing.live.decision import Decision
from saol_es.writing.matching.appending import appended_before, is_resumed
from saol_es.writing.matching.faults import Fault, as_reject, first_error
from saol_es.writing.matching.incoming import Batch, prepare
from saol_es.writing.matching.match import match
from saol_es.writing.matching.parking import parked_note
from saol_es.writing.matching.policy import Matched, Policy, Progress
from saol_es.writing.newcomers import Newcomers
from saol_es.writing.receipt import Receipt
from saol_es.writing.wild import count_wild

_ERASED = 'the stream "{}" was erased, and takes no more rows. Leave them out, or give them another stream.'


@define
class Staged:
    """A batch that is reduced, but not committed."""

    batch: Batch
    receipt: Receipt
    transaction: Transaction = field(factory=Transaction)
    earlier_progress: dict[str, Progress | None] = field(factory=dict)
    rejects: list[Reject] = field(factory=list)
    # Of a live call to decide: the new decisions, by round.
    decisions: dict[int, Decision] | None = None
    # The round of the last new event.
    last_round: int = 0
    # What ends the source, once the rows before it are committed.
    error: InputError | None = None
    error_line: int = 0


class Stager:
    """Holds how far one source has come in each stream."""

    def __init__(
        self,
        writer: Writer,
        policy: Policy,
        zone: tzinfo | None = None,
        now: float | None = None,
    ) -> None:
        """`now` marks a live call to decide, and is the time of its rounds that have none."""
        self._writer, self._policy, self._now = writer, policy, now
        self.zone = zone or writer.zone
        self._progress: dict[str, Progress | None] = {}
        self._newcomers = Newcomers(writer.store.streams, policy)
        # The origins of the rows that only settle, and found a round.
        self._found: list[Ints] = []
        self._notices: list[str | Phrase] = []

    def stage(self, batch: Batch) -> Staged:
        """Reduce the batch, or as much of it as comes before its first fault."""
        writer, rows, settings = self._writer, batch.rows, self._writer.log.settings
        if batch.settings is not settings and batch.settings != settings:
            batch = prepare(settings, rows)._replace(streams_in_all=batch.streams_in_all, rest=batch.rest)
        writer.flush()
        if not settings.series and rows.series is not None and rows.series.null_count < len(rows):
            self._begin_series(batch)
            return self.stage(batch)
        receipt = Receipt(
            0 if rows.only_settles else len(rows) + len(rows.rejects),
            skipped=rows.skipped,
            roles=rows.roles,
            columns=tuple(name for name in rows.names if not is_feature(name)),
            features=tuple(name.removeprefix(FEATURE_MARK) for name in rows.names if is_feature(name)),
            progress=rows.progress,
        )
        staged, faults = (
            Staged(batch, receipt, decisions=None if self._now is None else {}),
            list(batch.faults),
        )
        try:
            must_change = self._stage_streams(staged, faults)
        except BaseException:
            self.undo(staged)
            raise
        stops = [fault for fault in faults if fault.stops or not self._policy.rejects]
        if stopping := first_error(rows, () if self._policy.rejects else rows.rejects, stops):
            self.undo(staged)
            return self._stage_until(batch, *stopping)
        if must_change:
            self.undo(staged)
            self._change_settings(rows)
            return self.stage(batch)
        self._finish(staged, [*rows.rejects, *(as_reject(rows, fault) for fault in faults)])
        return staged

    def undo(self, staged: Staged) -> None:
        self._writer.abandon(staged.transaction)
        self._progress |= staged.earlier_progress

    def _stage_until(self, batch: Batch, line: int, error: InputError) -> Staged:
        if self._policy.direct:
            raise error
        rows = batch.rows
        rejects = tuple(reject for reject in rows.rejects if reject.line < line)
        before = evolve(rows.take(np.flatnonzero(rows.lines < line)), rejects=rejects)
        staged = self.stage(prepare(batch.settings, before))
        staged.batch = batch
        staged.error, staged.error_line = staged.error or error, staged.error_line or line
        return staged

    def _begin_series(self, batch: Batch) -> None:
        """Rows cannot be matched until records have a series, so this change comes first, if they need it."""
        rows, policy = batch.rows, self._policy
        for stream in self._writer.streams(list(batch.streams)):
            records = batch.streams[stream.name].records
            if not (policy.parks or (records[:, KIND] <= DECIDED).any()):
                raise InputError(
                    "the log has no series. Leave it out, or send forecasts first.", place=rows.source
                )
            if not policy.arrival_order and (issue_moments(records) < stream.latest_issue).any():
                raise InputError(
                    "its rows have series, and go back before the log's last rounds, which have none. They "
                    "might be counted twice, so name a new log.",
                    place=rows.source,
                )
        takes_some = policy.rejects or (batch.streams and not policy.direct)
        if not takes_some and (refused := first_error(rows, (), batch.faults)):
            raise refused[1]
        self._change_settings(rows)

    def _change_settings(self, rows: Rows) -> None:
        writer = self._writer
        writer.finish_commit()
        old = changes.record(
            writer, lambda settings: changes.needed_for(settings, rows, writer.is_due_a_revision)
        )
        self._notices += filter(None, [changes.announcement(old, writer.log.settings)])

    def _stage_streams(self, staged: Staged, faults: list[Fault]) -> bool:
        """Say whether the batch has new events that the log can take only after a change of its settings."""
        writer, batch, policy = self._writer, staged.batch, self._policy
        needed = changes.needed_for(
            batch.settings, batch.rows, writer.is_due_a_revision and not batch.is_copy
        )
        needs_times = batch.settings.delay_microseconds > 0 or bool(batch.settings.calendar)
        policy = evolve(
            policy, only_settles=batch.rows.only_settles, needs_times=needs_times and self._now is None
        )
        if batch.records is not None:
            # Once for all the streams, which serves each whose rows turn out to be new.
            set_due(batch.settings, batch.records, self.zone)
        must_change = False
        for stream in writer.streams(list(batch.streams), batch.streams_in_all):
            if refused := self._erased(stream, batch) or self._newcomers.misspelled_stream(stream, batch):
                faults += refused
                continue
            faults += (misspelled := self._newcomers.misspelled_series(stream, batch))
            if (own := batch.without(stream.name, misspelled)) is None:
                continue
            matched = self._match(stream, own, policy)
            faults += matched.faults
            must_change |= (
                needed is not batch.settings and needed != batch.settings and matched.events is not None
            )
            if not must_change and (policy.rejects or not (faults or batch.rows.rejects)):
                self._apply(staged, stream, matched)
        return must_change

    def _erased(self, stream: OpenStream, batch: Batch) -> list[Fault]:
        if stream.name not in self._writer.log.erased:
            return []
        cause = _ERASED.format(stream.name)
        return [Fault(row, cause, code="erased") for row in batch.order[batch.spans[stream.name]].tolist()]

    def _match(self, stream: OpenStream, batch: Batch, policy: Policy) -> Matched:
        writer, settings, progress = self._writer, stream.settings, self._progress.get(stream.name)
        if not policy.append or (progress and not writer.store.shared):
            return match(stream, batch, progress or Progress(), policy, writer.refresh)
        writer.finish_commit()
        events = batch.streams[stream.name]
        found = appended_before(settings, writer.store, stream.name, events, progress)

        def refresh(stream: OpenStream) -> bool:
            has_grown = writer.refresh(stream)
            if appended_before(settings, writer.store, stream.name, events, found).runs != found.runs:
                raise StaleWriteError(f"{writer.log.name}: another writer is appending the same source.")
            return has_grown

        if progress or not found.runs:
            return match(stream, batch, found, policy, refresh)
        matched = match(stream, batch, found, evolve(policy, corrections=False), refresh)
        if not any(fault.is_conflict for fault in matched.faults) and is_resumed(found, stream, events):
            return matched
        # Another source, which only looks like one that was appended before.
        return match(stream, batch, Progress(note=found.note), policy, refresh)

    def _apply(self, staged: Staged, stream: OpenStream, matched: Matched) -> None:
        name, receipt, change, progress = (
            stream.name,
            staged.receipt,
            staged.transaction.change,
            matched.progress,
        )
        receipt.repeats += matched.repeats
        receipt.superseded += matched.superseded
        receipt.pruned += matched.pruned
        receipt.respelled |= matched.respelled
        if matched.found is not None and (origins := staged.batch.rows.origins) is not None:
            self._found.append(origins[matched.found])
        if matched.asked:
            receipt.asked[name] = matched.asked
        if matched.events or matched.parked is not None:
            staged.transaction.touched.append(name)
        if matched.parked is not None or self._writer.store.shared:
            change.expected_notes[PARKED, name] = stream.parked_note
        if matched.parked is not None:
            stream.parked_note = change.notes[PARKED, name] = parked_note(name, matched.parked)
            change.expected_tips[name] = stream.history().blocks.tip.position
            receipt.parked += matched.newly_parked
        staged.rejects += (
            Reject(0, reason, place=staged.batch.rows.source, stream=name) for reason in matched.given_up
        )
        if matched.events:
            rounds_before = stream.state.rounds
            self._reduce(
                staged, stream, matched.events, matched.is_as_sent and staged.batch.records is not None
            )
            progress = progress._replace(added_from=min(progress.added_from, rounds_before + 1.0))
            if progress.note and stream.state.rounds > rounds_before:
                progress = progress.with_rounds(rounds_before + 1, stream.state.rounds - rounds_before)
                change.notes[APPENDED, progress.note] = pack_note((APPENDED, progress.note), progress.runs)
        if not (self._policy.live or staged.batch.rows.only_settles):
            staged.earlier_progress[name], self._progress[name] = self._progress.get(name), progress

    def _reduce(self, staged: Staged, stream: OpenStream, events: Events, has_due: bool) -> None:
        name, receipt, is_new = stream.name, staged.receipt, not stream.state.rounds
        if self._writer.store.shared:
            # The reducer writes into the records, which are matched again if this commit loses.
            events = evolve(events, records=events.records.copy())
        if self._now is not None:
            events.records[np.isnan(events.records[:, TIME]), TIME] = self._now
        elif self._policy.stamps_arrivals:
            stamp_arrivals(stream.settings, events.records, stream.state.rounds, time.time_ns() // 1000)
        if not has_due or self._now is not None or self._policy.stamps_arrivals:
            set_due(stream.settings, events.records, self.zone)
        # A stream that keeps coming back in a long file will most likely be in its next batch too.
        expects_more = self._progress.get(name) is not None and (receipt.progress or 1) < 1
        self._newcomers.introduce(stream, events, staged.batch, receipt)
        counts = stream.state_for_new_events().counts
        added, staged.transaction.entries[name] = stream.extend(events, staged.decisions, expects_more)
        for count, before, after in zip(counts._fields, counts, stream.state.counts, strict=True):
            setattr(receipt, count, getattr(receipt, count) + after - before)
        tally, staged.last_round = added.tally, int(added.events.records[-1, ROUND])
        receipt.added += tally.opened
        receipt.undecided += tally.undecided
        receipt.settled += tally.late_outcomes
        receipt.corrected += tally.corrections
        if buffer := self._writer.cache.buffers.get(name):
            buffer.follow(added.events)
        if self._policy.direct:
            return
        receipt.wild += count_wild(
            stream, added, reads_history=not (is_new or self._policy.live or self._progress.get(name))
        )
        self._newcomers.announce(name, is_new, added.newcomers, receipt)

    def _finish(self, staged: Staged, rejects: list[Reject]) -> None:
        rows, receipt, now = staged.batch.rows, staged.receipt, time.time_ns() // 1000
        receipt.remarks = (*rows.notices, *self._notices, *receipt.remarks)
        if rows.unjoined is not None:
            receipt.unmatched = len(np.setdiff1d(rows.unjoined, np.concatenate([[], *self._found])))
        if self._policy.direct:
            return
        receipt.timing = self._timing(staged) if len(rows) and rows.names else None
        staged.rejects += rejects
        receipt.rejected_lines = tuple(reject.line for reject in staged.rejects)
        receipt.rejected = len(staged.rejects)
        for reject in staged.rejects:
            note = RejectNote(now, reject.line, reject.reason, reject.text, reject.stream, reject.time)
            for erased in filter(note.may_be_of, self._writer.log.erased):
                note = RejectNote(now, reject.line, _ERASED.format(erased), "", erased)
            # Named by its content, so that a source that comes again is not counted twice.
            name = REJECTED, hashlib.sha256(repr((note.reason, note.text)).encode()).hexdigest()
            staged.transaction.change.notes[name] = pack_note(name, note)

    def _timing(self, staged: Staged) -> str:
        rows, receipt, settings = staged.batch.rows, staged.receipt, staged.batch.settings
        has_times, has_issued, has_known = (
            times is not None and not np.isnan(times).all() for times in (rows.times, rows.issued, rows.known)
        )
        is_backtest = receipt.added > sum(map(len, receipt.asked.values())) or not (
            receipt.asked or receipt.settled
        )
        if settings.assumes_timing and not (is_backtest or has_issued or has_known):
            return "live: an outcome is learned from when it arrives."
        return describe(
            settings,
            has_times=has_times,
            has_issued=has_issued,
            has_known=has_known,
            zone=self.zone,
            assumed=rows.roles.assumed,
        )
