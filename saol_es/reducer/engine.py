"""The fold over events: the clock, and when each outcome is learned. The rule does the rest."""

from collections.abc import Callable

import numpy as np

from saol_es.model.events import ABSENT, CORRECTED, DECIDED, OBSERVED, WHOLE_ROUND, Floats
from saol_es.reducer.arrays import copy_into, fill
from saol_es.reducer.compiler import compiling
from saol_es.reducer.compiler.lanes import larger, smaller, where
from saol_es.reducer.compiler.lowering.structs import register_attach
from saol_es.reducer.compiler.structs import (
    Place,
    Shape,
    Struct,
    array,
    clear,
    integer,
    number,
    outlined,
    overlay,
    part,
    per_slot,
    remembered,
    size_of,
)
from saol_es.reducer.constants import Constants
from saol_es.reducer.pending import ARRIVED, AWAITED, HELD_BY_TIME, HELD_TILL_KNOWN, NOWHERE, Pending, Slot
from saol_es.reducer.portable import is_present
from saol_es.reducer.records import KEPT_FORMS, Record
from saol_es.reducer.rule import Rule

# (cells, records, start, stop, whether to describe decisions) -> the row reached, or MISFIT.
Kernel = Callable[[Floats, Floats, int, int, bool], int]
MISFIT = -(1 << 62)
# A day that was only assumed to be decided together is cut into groups of this many rounds. Five-minute
# data has 288 a day, and is never cut.
LARGEST_ASSUMED_GROUP = 512
# Beyond any time, and finite, as every cell of a state is.
_NEVER = 1e30
# Outcomes that wait only for the next decision are queued under moments before any time, a step apart.
_BEFORE_ALL, _STEP = -float(1 << 60), 256.0


class Issue(Struct):
    """The moment at which the newest round was issued, and the earliest time that was forecast then.

    Whoever still forecasts a time does not know its outcome, nor a later one, even once that time has passed.
    """

    moment = number(-_NEVER)
    earliest_time = number(-_NEVER)

    def earliest_with(self, record: Record) -> float:
        time = where(is_present(record.time), record.time, _NEVER)
        return smaller(time, self.earliest_time) if record.issue_moment() == self.moment else time

    def move_to(self, record: Record) -> None:
        self.earliest_time = self.earliest_with(record)
        self.moment = where(is_present(record.issue_moment()), record.issue_moment(), -_NEVER)

    def follows(self, due: float, time: float, arrival: int) -> bool:
        """Whether an outcome that is due then, for that time, was known at this issue."""
        return due <= self.moment and (arrival == HELD_TILL_KNOWN or not time >= self.earliest_time)


class Counters(Struct):
    """The cells of `model.events.Counts`, which are part of the state from format 3 on."""

    expired = integer()
    untaught = integer()
    corrected_late = integer()


class Engine(Struct):
    # Every struct reads these as `settings`.
    constants = part(Constants)
    # The state proper is the clock, the rule, the issue, the counts and the pending slots in use.
    rounds = integer()
    issue = part(Issue)
    counts = part(Counters)
    rule = part(Rule)  # type: ignore[type-abstract]
    work = part(Struct)
    weights = array(number(), lambda shape: shape.columns + shape.labels + 1)
    # Never read: rows of events are seen as this struct.
    like = part(Record)
    scratch = part(Slot)
    pending = part(Pending)

    def apply(self, records: Floats, start: int, stop: int, describes: bool) -> int:
        """Fold rows into the state, stopping short at a decision for which it must first grow."""
        like = self.like
        if not (0 <= start <= stop <= records.shape[0] and records.shape[1] >= size_of(like)):
            return MISFIT
        for row in range(start, stop):
            record = overlay(like, records, row)
            if record.kind <= DECIDED:
                if self.needs_levels() or self.needs_slots(record) or self.rule.needs_room(record):
                    return row
                following = overlay(like, records, min(row + 1, stop - 1))
                self.open_round(record, following, row + 1 < stop, describes)
                if describes and records.shape[1] == size_of(like) + len(self.weights):
                    for index in range(len(self.weights)):  # `State.describe` has made room for them.
                        records[row, size_of(like) + index] = self.weights[index]
            elif record.kind == OBSERVED:
                self.take_outcome(record)
            elif record.kind == CORRECTED and self.settings.format > 2:
                self.take_correction(record)
        return stop

    def needs_levels(self) -> bool:
        return (self.rounds + 1) >> self.shape.levels > 0

    def needs_slots(self, record: Record) -> bool:
        return self.pending.count == self.shape.capacity and not self.must_expire(record)

    def must_expire(self, record: Record) -> bool:
        """From format 2 on, a round whose outcome is in hand never expires: nothing would bring it back."""
        pending = self.pending
        if self.settings.format == 1:
            return pending.count == self.settings.max_pending
        if record.kind != DECIDED or pending.awaited < self.settings.max_pending:
            return False
        # From format 3 on, nor does one before its time has been past for as long as it once lay ahead.
        oldest = pending.slot_at(pending.oldest_awaited()).record
        is_too_soon = record.issue_moment() < oldest.time + larger(oldest.time - oldest.issued, 0.0)
        return not (is_too_soon and self.settings.format > 2)

    def open_round(self, record: Record, following: Record, has_following: bool, describes: bool) -> None:
        pending, defers = self.pending, self.settings.defers
        if defers:
            self.release_by_count(record.time)
        if self.settings.format > 1:
            self.issue.move_to(record)
            if pending.held:
                self.release_by_moment()
        while self.must_expire(record):
            self.expire(pending.head if self.settings.format == 1 else pending.oldest_awaited())
        self.rounds += 1
        record.round = self.rounds
        slot = pending.slots[pending.spare()]
        must_wait = defers != 0 or record.kind != WHOLE_ROUND
        if not must_wait and not self.is_learned_at_once(self.arrival(record)):
            must_wait = not (has_following and self.is_learned_next(record, following))
        if must_wait:
            clear(slot)  # What an earlier round left here must not reach the digest.
        record.decision = ABSENT
        self.rule.decide(slot.memo, self.work, record, self.rounds)
        if describes:
            fill(self.weights, 0.0)
            if is_present(record.decision):
                self.rule.describe(slot.memo, self.work, record, self.weights)
        if not must_wait:
            self.counts.untaught += self.rule.learn(slot.memo, self.work, record, self.rounds, self.rounds)
            return
        slot.round, slot.is_due = self.rounds, not defers
        self.keep(slot, record)
        pending.add(self.rounds, record.time)
        if slot.is_due and slot.arrival != AWAITED:
            self.hold(slot)

    def expire(self, position: int) -> None:
        if self.settings.format > 2:
            self.rule.expire(self.pending.slot_at(position).memo)
        self.counts.expired += 1
        self.pending.remove(position)

    def is_learned_at_once(self, arrival: int) -> bool:
        """From format 3 on every outcome waits for the next decision, so that a correction can replace it."""
        return arrival == ARRIVED and self.settings.format < 3

    def hold(self, slot: Slot) -> None:
        if slot.arrival == ARRIVED:
            slot.record.due = _BEFORE_ALL + _STEP * self.pending.held
        self.pending.hold(slot.record.due, slot.round)

    def due(self, record: Record) -> float:
        """The moment before which the record's outcome may not be learned, or NaN."""
        if self.settings.delay_microseconds > 0.0 and is_present(record.time):
            return larger(record.due, record.time + self.settings.delay_microseconds)
        return record.due

    def arrival(self, record: Record) -> int:
        if record.kind == DECIDED:
            return AWAITED
        if self.settings.format == 1 or not is_present(self.due(record)):
            return ARRIVED
        return HELD_TILL_KNOWN if is_present(record.known) else HELD_BY_TIME

    def is_learned_next(self, record: Record, following: Record) -> bool:
        """Whether the next event would release this outcome and no other, so that it need not be held."""
        if self.pending.held or following.kind > DECIDED:
            return False
        if not self.due(record) <= following.issue_moment():
            return not is_present(self.due(record))
        return is_present(record.known) or not record.time >= self.issue.earliest_with(following)

    def keep(self, slot: Slot, record: Record) -> None:
        slot.arrival = self.arrival(record)
        kept = slot.record
        kept.time, kept.outcome = record.time, record.outcome
        if self.settings.format > 1:
            kept.issued, kept.due = record.issued, self.due(record) if slot.arrival > ARRIVED else 0.0
        copy_into(kept.extras, record.extras)
        kept.keep(record)

    def take_outcome(self, record: Record) -> None:
        pending = self.pending
        position = pending.find(record.round)
        if position == NOWHERE:
            if self.settings.format > 1 and self.rounds:
                self.learn_expired(record)
            return
        slot = pending.slot_at(position)
        if slot.arrival == AWAITED:
            pending.awaited -= 1
        elif slot.is_due:
            return  # A second outcome, which no valid stream has, must not be queued twice.
        self.keep(slot, record)
        if slot.is_due:
            self.learn_or_hold(position)

    def take_correction(self, record: Record) -> None:
        position = self.pending.find(record.round)
        if position == NOWHERE:
            self.counts.corrected_late += 1
            return
        kept = self.pending.slot_at(position).record
        kept.outcome = record.outcome
        kept.keep(record)

    def learn_expired(self, record: Record) -> None:
        """An outcome repeats its round, so the rule can learn from what it would decide now."""
        slot = self.scratch
        clear(slot)
        slot.round = self.rounds
        self.keep(slot, record)
        self.rule.reconsider(slot.memo, self.work, record, self.rounds)
        self.learn(slot)

    def learn_or_hold(self, position: int) -> None:
        slot = self.pending.slot_at(position)
        if self.is_learned_at_once(slot.arrival):
            self.learn(slot)
            self.pending.remove(position)
        else:
            self.hold(slot)

    def release_by_count(self, now: float) -> None:
        """Before a decision, let rounds fall due by `together` and `delay`, in order of round."""
        pending, settings = self.pending, self.settings
        last_due = (self.rounds - settings.delay) // settings.together * settings.together
        span = settings.delay_microseconds if settings.format == 1 else 0.0
        for position in range(pending.cursor, pending.tail):
            entry = pending.entries[position]
            if entry.round > last_due:
                break
            if entry.slot != NOWHERE and not pending.slots[entry.slot].is_due:
                slot = pending.slots[entry.slot]
                # A round with no time has nothing to wait for.
                ripe_at = slot.record.time + span
                if span > 0.0 and ripe_at == ripe_at and not now >= ripe_at:
                    if entry.round >= pending.in_order_from:
                        break
                    continue
                slot.is_due = True
                if slot.arrival != AWAITED:
                    self.learn_or_hold(position)
            if position == pending.cursor:
                pending.cursor += 1

    def release_by_moment(self) -> None:
        """Before a decision, learn the held outcomes that were known at its issue, earliest first."""
        pending = self.pending
        ends_group = self.settings.cuts_days != 0 and pending.held >= LARGEST_ASSUMED_GROUP
        while pending.held:
            position = pending.first_held()
            slot = pending.slot_at(position)
            kept = slot.record
            is_cut_short = ends_group and slot.arrival == HELD_BY_TIME and not is_present(kept.issued)
            due = kept.time if is_cut_short else kept.due
            if slot.arrival != ARRIVED and not self.issue.follows(due, kept.time, slot.arrival):
                return
            pending.release_first()
            self.learn(slot)
            pending.remove(position)

    @outlined
    def learn(self, slot: Slot) -> None:
        self.counts.untaught += self.rule.learn(slot.memo, self.work, slot.record, slot.round, self.rounds)


@remembered
def engine_for(rule: type[Rule]) -> type[Engine]:
    slot = Slot.having(record=part(KEPT_FORMS[rule.record_type]), memo=part(rule.memo_type))
    return Engine.having(
        rule=part(rule),
        work=part(rule.work_type),
        like=part(rule.record_type),
        scratch=part(slot),
        pending=part(Pending.having(slots=array(part(slot), per_slot))),
    )


@remembered
def kernel_for(rule: type[Rule], subject: str, is_compiled: bool) -> Kernel:
    """`Engine.apply` for a rule: machine code, or the same source run by Python."""
    engine = engine_for(rule)

    def attach(cells: Floats) -> Engine:
        return engine(Place(cells, 0, Shape(*cells.view(np.int64)[: len(Shape._fields)].tolist())))

    def apply(cells: Floats, records: Floats, start: int, stop: int, describes: bool) -> int:
        return attach(cells).apply(records, start, stop, describes)

    def apply_in_python(cells: Floats, records: Floats, start: int, stop: int, describes: bool) -> int:
        before = cells.copy()
        try:
            with np.errstate(all="ignore"):
                return apply(cells, records, start, stop, describes)
        except BaseException:  # A plugin can fail, or be interrupted, halfway through an event.
            cells[:] = before
            raise

    if not is_compiled or compiling.is_disabled():
        return apply_in_python
    register_attach(attach, engine)
    return compiling.compile_kernel(apply, subject, engine, _nrt=False)
