"""From one source's batch to a transaction: each stream's rows are matched against the log and reduced."""

import hashlib
import time
from datetime import tzinfo

import numpy as np
from attrs import define, evolve, field

from saol_es.history.log import RejectNote
from saol_es.inputs.rows import Reject, Rows
from saol_es.model.errors import InputError
from saol_es.model.events import DECIDED, KIND, TIME, Events, Ints
from saol_es.model.names import FEATURE_MARK, is_feature
from saol_es.model.options import Phrase
from saol_es.model.timing import describe, issue_moments, set_due, stamp_arrivals
from saol_es.storage.sealed import APPENDED, PARKED, REJECTED, pack_note
from saol_es.writing import changes
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.commit.writer import Transaction, Writer
from saol_es.writing.known_dates import place_known_dates
from saol_es.writing.live.decision import Decision
from saol_es.writing.matching.appending import match_appended
from saol_es.writing.matching.faults import Fault, as_reject, first_error
from saol_es.writing.matching.incoming import Batch, Part, SeriesNames, prepare
from saol_es.writing.matching.match import match
from saol_es.writing.matching.parking import parked_note
from saol_es.writing.matching.policy import Matched, Policy, Progress
from saol_es.writing.newcomers import Newcomers
from saol_es.writing.receipt import Receipt
from saol_es.writing.wild import count_wild

_ERASED = 'the stream "{}" was erased, and takes no more rows. Leave them out, or give them another stream.'
_BEGINNING = Progress()
_FEW_OUTCOMES = 64


@define
class Staged:
    """A batch that is reduced, but not committed."""

    batch: Batch
    receipt: Receipt
    # Of a live call to decide: the new decisions, by round.
    decisions: dict[int, Decision] | None
    transaction: Transaction = field(factory=Transaction)
    earlier_progress: dict[str, Progress] = field(factory=dict)
    rejects: list[Reject] = field(factory=list)
    # The line and the error that end the source, once the rows before it are committed.
    ending: tuple[int, InputError] | None = None


class Stager:
    """Holds how far one source has come in each stream."""

    def __init__(self, writer: Writer, policy: Policy, zone: tzinfo | None = None) -> None:
        self._writer, self._policy, self.zone = writer, policy, zone or writer.zone
        self._progress: dict[str, Progress] = {}
        self._series, self._newcomers = SeriesNames(), Newcomers(writer.store.streams, policy)
        # The origins of the rows that only settle, and found a round.
        self._found: list[Ints] = []
        self._notices: list[str | Phrase] = []

    def prepare(self, rows: Rows) -> Batch:
        """All that can be done before a batch's turn. Another thread may call this meanwhile."""
        batch, zone = prepare(self._writer.log.settings, rows, self._series), self.zone
        if self._policy.live or rows.known_is_date is not None:
            return batch
        # Once for all the streams, which serves each whose rows turn out to be new.
        if batch.settings.layout.is_extended or any(
            x is not None for x in (rows.times, rows.issued, rows.known)
        ):
            set_due(batch.settings, batch.records, zone)
        return batch._replace(zone=zone)

    def stage(self, batch: Batch) -> Staged:
        """Reduce the batch, or as much of it as comes before its first fault."""
        rows, settings, policy = batch.rows, self._writer.log.settings, self._policy
        if batch.settings is not settings and batch.settings != settings:
            batch = self.prepare(rows)._replace(streams_in_all=batch.streams_in_all, rest=batch.rest)
        self._writer.flush()
        if not settings.series and rows.series is not None and rows.series.null_count < len(rows):
            # Rows cannot be matched until records have a series, so this change comes first.
            self._check_first_series(batch)
            return self._stage_after_change(batch)
        receipt = Receipt(
            0 if rows.only_settles else len(rows) + len(rows.rejects),
            skipped=rows.skipped,
            roles=rows.roles,
            columns=tuple(name for name in rows.names if not is_feature(name)),
            features=tuple(name.removeprefix(FEATURE_MARK) for name in rows.names if is_feature(name)),
            progress=rows.progress,
            source=rows.source,
        )
        staged, faults = Staged(batch, receipt, None if policy.now is None else {}), list(batch.faults)
        try:
            must_change = self._stage_streams(staged, faults)
        except BaseException:
            self.undo(staged)
            raise
        stops = [fault for fault in faults if fault.stops or not policy.rejects]
        ending = first_error(rows, () if policy.rejects else rows.rejects, stops)
        if ending or must_change:
            self.undo(staged)
            return self._stage_until(batch, *ending) if ending else self._stage_after_change(batch)
        receipt.remarks = (*rows.notices, *self._notices, *receipt.remarks)
        if not policy.direct:
            self._finish(
                staged, [*staged.rejects, *rows.rejects, *(as_reject(rows, each) for each in faults)]
            )
        return staged

    def undo(self, staged: Staged) -> None:
        self._writer.cache.forget(staged.transaction.touched)
        self._progress |= staged.earlier_progress

    def _stage_until(self, batch: Batch, line: int, error: InputError) -> Staged:
        if self._policy.direct:
            raise error
        rejects = tuple(reject for reject in batch.rows.rejects if reject.line < line)
        staged = self.stage(self.prepare(evolve(batch.rows.where(batch.rows.lines < line), rejects=rejects)))
        return evolve(staged, batch=batch, ending=staged.ending or (line, error))

    def _check_first_series(self, batch: Batch) -> None:
        """Refuse rows for which a log is not worth giving series."""
        rows, policy = batch.rows, self._policy
        for stream in self._writer.streams(list(batch.streams)):
            records = batch.streams[stream.name].events.records
            goes_back = not policy.arrival_order and (issue_moments(records) < stream.latest_issue).any()
            if goes_back or not (policy.parks or (records[:, KIND] <= DECIDED).any()):
                raise InputError(
                    "the log has no series, so rows that have one can be about none of its rounds, and might "
                    "be counted twice. Leave out the series, send only later forecasts, or name a new log.",
                    place=rows.source,
                )
        takes_some = policy.rejects or (batch.streams and not policy.direct)
        if not takes_some and (refused := first_error(rows, (), batch.faults)):
            raise refused[1]

    def _stage_after_change(self, batch: Batch) -> Staged:
        writer = self._writer
        writer.finish_commit()
        old = changes.record(
            writer, lambda old: changes.needed_for(old, batch.rows, writer.is_due_a_revision)
        )
        self._notices += filter(None, [changes.announcement(old, writer.log.settings)])
        return self.stage(batch)

    def _stage_streams(self, staged: Staged, faults: list[Fault]) -> bool:
        """Say whether the batch has new events that the log can take only after a change of its settings."""
        writer, batch, policy = self._writer, staged.batch, self._policy
        needed = changes.needed_for(
            batch.settings, batch.rows, writer.is_due_a_revision and not batch.is_copy
        )
        needs_change, must_change = needed is not batch.settings and needed != batch.settings, False
        for stream in writer.streams(list(batch.streams), batch.streams_in_all):
            refused = self._refused_names(stream, batch, batch.streams[stream.name])
            faults += refused
            if not len((part := batch.streams[stream.name].without(refused)).rows):
                continue
            place_known_dates(stream, batch.rows, part, self.zone)
            progress = self._progress.get(stream.name, _BEGINNING)
            if policy.append and (writer.store.shared or not progress.note):
                matched = match_appended(writer, stream, batch, part, progress, policy)
            else:
                matched = match(stream, batch, part, progress, policy, writer.refresh)
            faults += matched.faults
            must_change |= needs_change and matched.events is not None
            if not must_change and (policy.rejects or not (faults or batch.rows.rejects)):
                self._apply(staged, stream, matched)
        return must_change

    def _refused_names(self, stream: OpenStream, batch: Batch, part: Part) -> list[Fault]:
        if stream.name in self._writer.log.erased:
            return [Fault(row, _ERASED.format(stream.name), code="erased") for row in part.rows.tolist()]
        return self._newcomers.misspelled(stream, batch, part)

    def _apply(self, staged: Staged, stream: OpenStream, matched: Matched) -> None:
        name, rows, receipt, change = (
            stream.name,
            staged.batch.rows,
            staged.receipt,
            staged.transaction.change,
        )
        _count(receipt, **matched.counts)
        receipt.respelled |= matched.respelled
        origins = rows.lines_as_read
        self._found += [origins[matched.found]] if rows.only_settles else []
        receipt.asked |= {name: matched.asked.tolist()} if len(matched.asked) else {}
        receipt.opened[name] = origins[matched.opened]
        staged.rejects += (Reject(0, reason, place=rows.source, stream=name) for reason in matched.given_up)
        if matched.events or matched.parked is not None:
            staged.transaction.touched.append(name)
        if matched.parked is not None or self._writer.store.shared:
            change.expected_notes[PARKED, name] = stream.parked_note
        if matched.parked is not None:
            stream.parked_note = change.notes[PARKED, name] = parked_note(name, matched.parked)
            change.expected_tips[name] = stream.history().blocks.tip.position
        progress = matched.progress
        if progress.note and len(matched.opened):
            progress = progress.with_rounds(stream.state.rounds + 1, len(matched.opened))
            change.notes[APPENDED, progress.note] = pack_note((APPENDED, progress.note), progress.runs)
        if matched.events:
            has_due = matched.is_as_sent and staged.batch.zone == self.zone
            self._reduce(staged, stream, self._timed(stream, matched.events, has_due))
        if not (self._policy.live or rows.only_settles):
            staged.earlier_progress[name], self._progress[name] = (
                self._progress.get(name, _BEGINNING),
                progress,
            )

    def _timed(self, stream: OpenStream, events: Events, has_due: bool) -> Events:
        if self._writer.store.shared:
            # The reducer writes into the records, which are matched again if this commit loses.
            events = evolve(events, records=events.records.copy())
        if self._policy.now is not None:
            events.records[np.isnan(events.records[:, TIME]), TIME] = self._policy.now
        elif self._policy.stamps_arrivals:
            stamp_arrivals(stream.settings, events.records, stream.state.rounds, time.time_ns() // 1000)
        if not has_due:
            set_due(stream.settings, events.records, self.zone)
        return events

    def _reduce(self, staged: Staged, stream: OpenStream, events: Events) -> None:
        name, receipt, had_rounds = stream.name, staged.receipt, stream.state.rounds
        # A stream that keeps coming back in a long file will most likely be in its next batch too.
        expects_more = name in self._progress and (receipt.progress or 1) < 1
        self._newcomers.introduce(stream, events, staged.batch, receipt)
        before = stream.state_for_new_events().counts
        added, staged.transaction.entries[name] = stream.extend(events, staged.decisions, expects_more)
        self._newcomers.announce(name, added.newcomers if had_rounds else (), receipt)
        if buffer := self._writer.cache.buffers.get(name):
            buffer.follow(added.events)
        if added.tally.settled and stream.settings.problem_type.is_numeric and not self._policy.direct:
            # A few outcomes, as in a daily file, are judged beside the stream's last stored events.
            is_daily = had_rounds and not (self._policy.live or name in self._progress)
            start = max(stream.journal.tip.events - 2 * _FEW_OUTCOMES, stream.pruned.events)
            earlier = (
                list(stream.history().events(start))
                if is_daily and added.tally.settled < _FEW_OUTCOMES
                else []
            )
            receipt.wild += count_wild(stream.settings, added.events, earlier)
        _count(
            receipt,
            added=added.tally.rounds,
            undecided=added.tally.undecided,
            settled=added.tally.late_outcomes,
            corrected=added.tally.corrections,
            **{count: now - getattr(before, count) for count, now in stream.state.counts._asdict().items()},
        )

    def _finish(self, staged: Staged, rejects: list[Reject]) -> None:
        rows, receipt, now = staged.batch.rows, staged.receipt, time.time_ns() // 1000
        if rows.unjoined is not None:
            # Any other outcome counts in the row of its forecast.
            receipt.rows = len(rows.unjoined)
            receipt.unmatched = len(np.setdiff1d(rows.unjoined, np.concatenate([[], *self._found])))
        receipt.timing = self._timing(staged) if len(rows) and rows.names else None
        receipt.rejected, receipt.rejected_lines = len(rejects), tuple(reject.line for reject in rejects)
        for reject in rejects:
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


def _count(receipt: Receipt, **counts: int) -> None:
    for name, count in counts.items():
        setattr(receipt, name, getattr(receipt, name) + count)
