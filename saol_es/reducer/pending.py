"""The rounds that are decided but not yet learned from, in order of round."""

from typing import Any

from saol_es.model.events import Floats
from saol_es.model.limits import MAX_PENDING, MAX_WAITING
from saol_es.model.settings import Settings
from saol_es.reducer.compiler.structs import Struct, array, integer, number, part, per_slot
from saol_es.reducer.records import Kept

NOWHERE = -1
_FEW_HOLES = 1 << 16
# What has become of a round's outcome. One that is held waits for a moment: one worked out from the
# round's time, or the one given as when it became known.
AWAITED, ARRIVED, HELD_BY_TIME, HELD_TILL_KNOWN = range(4)


def most_pending(settings: Settings) -> int:
    """The rounds that may await an outcome, and those that hold one back or whose time has not come."""
    return settings.max_pending + {1: 0, 2: MAX_PENDING}.get(settings.format, MAX_WAITING)


class Slot(Struct):
    """One pending round."""

    round = integer()
    arrival = integer()
    # Whether `together` and `delay` have let it fall due.
    is_due = integer()
    record: Any = part(Kept)
    memo = part(Struct)


class Entry(Struct):
    round = integer()
    slot = integer()


class Turn(Struct):
    """A held outcome's place in the queue. It repeats what it is sorted by, as slots lie far apart."""

    due = number()
    round = integer()

    def is_before(self, due: float, round_number: int) -> bool:
        return self.round < round_number if self.due == due else self.due < due


class Pending(Struct):
    """A pool of slots, with a sorted index. Removal leaves a hole in the index, so it takes constant time.

    Only the slots in use belong to the state: where they lie depends on the history of the buffers.
    """

    count = integer()
    # Entries from `head` up to `tail` are in use or holes. None before `cursor` is still to fall due.
    head = integer()
    cursor = integer()
    tail = integer()
    freed_count = integer()
    # How many rounds await their outcome. No entry before `awaited_from` does.
    awaited = integer()
    awaited_from = integer()
    # The rounds that wait only for their moment, as a binary heap: the first due is at the top.
    held = integer()
    # From the round `in_order_from` on, times never fall.
    in_order_from = integer()
    last_time = number()
    queue = array(part(Turn), lambda shape: shape.capacity)
    freed = array(integer(), lambda shape: shape.capacity)
    entries = array(part(Entry), lambda shape: 2 * shape.capacity)
    slots = array(part(Slot), per_slot)

    def rows(self, name: str) -> Floats:
        """The cells of one of its arrays, with a row for each element. This runs only in Python."""
        return self.cells_of(name).reshape(len(getattr(self, name)), -1)

    def slot_at(self, position: int) -> Slot:
        """The slot of an entry that is no hole."""
        return self.slots[self.entries[position].slot]

    def spare(self) -> int:
        """The slot that `add` will take. There must be room."""
        return self.freed[self.freed_count - 1] if self.freed_count else self.count

    def add(self, round_number: int, time: float) -> None:
        """Enter the spare slot, once it is filled."""
        # Holes are closed before the room runs out, since memory that is never written costs nothing.
        if self.tail == len(self.entries) or self.tail > self.count + (self.count >> 2) + _FEW_HOLES:
            self.close_holes()
        entry = self.entries[self.tail]
        entry.round, entry.slot = round_number, self.spare()
        self.tail += 1
        self.count += 1
        self.awaited += self.slots[entry.slot].arrival == AWAITED
        if self.freed_count:
            self.freed_count -= 1
        if not time >= self.last_time:
            self.in_order_from = round_number
        self.last_time = time

    def find(self, round_number: float) -> int:
        """The position of a round's entry, or NOWHERE."""
        if not (self.count and 0 < round_number <= self.entries[self.tail - 1].round):
            return NOWHERE
        # Where every later round has an entry too, as is usual, this is the place.
        high = self.tail - 1
        low = max(high - (self.entries[high].round - int(round_number)), self.head)
        while low < high and self.entries[low].round != round_number:
            middle = (low + high) >> 1
            if self.entries[middle].round < round_number:
                low = middle + 1
            else:
                high = middle
        is_found = self.entries[low].round == round_number and self.entries[low].slot != NOWHERE
        return low if is_found else NOWHERE

    def oldest_awaited(self) -> int:
        """The position of the first round that has no outcome. There must be one."""
        position = max(self.awaited_from, self.head)
        while self.entries[position].slot == NOWHERE or self.slot_at(position).arrival != AWAITED:
            position += 1
        self.awaited_from = position
        return position

    def hold(self, due: float, round_number: int) -> None:
        self.held += 1
        self.rise(self.held - 1, due, round_number)

    def first_held(self) -> int:
        """The position of the round that is due first. There must be one."""
        return self.find(float(self.queue[0].round))

    def release_first(self) -> None:
        """The gap at the top sinks to the bottom, where the last turn fills it."""
        self.held -= 1
        at, last = 0, self.queue[self.held]
        while 2 * at + 1 < self.held:  # A lone child is compared with the last turn, which lies beside it.
            left, child = self.queue[2 * at + 1], 2 * at + 1
            if self.queue[child + 1].is_before(left.due, left.round):
                child += 1
            self.move_turn(child, at)
            at = child
        self.rise(at, last.due, last.round)

    def rise(self, at: int, due: float, round_number: int) -> None:
        """Put a turn into the gap at that place, or as far above it as it belongs."""
        while at and not self.queue[(at - 1) >> 1].is_before(due, round_number):
            self.move_turn((at - 1) >> 1, at)
            at = (at - 1) >> 1
        self.queue[at].due, self.queue[at].round = due, round_number

    def move_turn(self, source: int, target: int) -> None:
        self.queue[target].due, self.queue[target].round = self.queue[source].due, self.queue[source].round

    def remove(self, position: int) -> None:
        self.awaited -= self.slot_at(position).arrival == AWAITED
        self.freed[self.freed_count] = self.entries[position].slot
        self.freed_count += 1
        self.count -= 1
        self.entries[position].slot = NOWHERE
        while self.head < self.tail and self.entries[self.head].slot == NOWHERE:
            self.head += 1

    def close_holes(self) -> None:
        kept = cursor = 0
        for position in range(self.head, self.tail):
            entry, target = self.entries[position], self.entries[kept]
            if entry.slot != NOWHERE:
                target.round, target.slot = entry.round, entry.slot
                kept += 1
                if position < self.cursor:
                    cursor = kept
        self.head, self.awaited_from, self.cursor, self.tail = 0, 0, cursor, kept
