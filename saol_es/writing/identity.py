"""Which round an offer is about: by number, else by id, else by time, else by position."""

from collections import defaultdict
from itertools import chain

import numpy as np
from attrs import define, field

from saol_es.events import ABSENT, DECIDED, FOREIGN, KIND, OUTCOME, ROUND, TIME, Events, Floats
from saol_es.settings import Settings
from saol_es.times import to_text
from saol_es.writing.plans import Place, Policy


class Refusal(Exception):  # noqa: N818
    """An offer that cannot be taken."""

    def __init__(self, cause: str, column: str | int | None = None) -> None:
        self.cause, self.column = cause, column


@define(eq=False)
class Round:
    number: int
    # The row of the pool that opened it.
    opener: int
    # The rows of the pool with its outcomes, oldest first.
    outcomes: list[int] = field(factory=list)
    # Whether the source's current rows of one time have given it an outcome.
    is_claimed: bool = False


def _keys(values: Floats) -> list[bytes | None]:
    """Each row's values in a form that compares quickly, or None where all are absent."""
    absent = np.isnan(values)
    if not values.shape[1]:
        return [None] * len(values)
    # Adding 0 makes -0 the same as 0.
    canonical = np.ascontiguousarray(np.where(absent, ABSENT, values + 0.0))
    keys = canonical.view(f"V{8 * values.shape[1]}").ravel().astype(object)
    keys[absent.all(axis=1)] = None
    return keys.tolist()  # type: ignore[no-any-return]


class Pool:
    """Stored events and offers under the same columns, as Python lists for matching row by row."""

    def __init__(self, settings: Settings, events: Events) -> None:
        records, layout = events.records, settings.layout
        self.events, self.ids = events, events.ids()
        self.kinds, self.numbers, self.times, self.foreign = records[
            :, [KIND, ROUND, TIME, FOREIGN]
        ].T.tolist()
        # Who is present among experts or arms is known from their losses, so there is none to compare.
        self.contexts = _keys(layout.context(records) if layout.stride == 1 else records[:, :0])
        self.outcomes = _keys(np.column_stack([records[:, OUTCOME], layout.feedback(records)]))

    def name(self, row: int, number: float = ABSENT) -> str:
        """How a message names the round of a row."""
        number = self.numbers[row] if number != number else number
        known_as = repr(self.ids[row]) if self.ids[row] else ""
        if not known_as and self.times[row] == self.times[row]:
            known_as = f"at {to_text(self.times[row])}"
        if number != number:
            return f"round {known_as}" if known_as else "round at that position"
        return f"round {number:.0f} ({known_as})" if known_as else f"round {number:.0f}"


class Rounds:
    """The rounds that a batch of offers may be about, and the source's way through them."""

    def __init__(self, pool: Pool, stored: int, count: int, place: Place, policy: Policy) -> None:
        self._pool, self._policy, self.count = pool, policy, count
        self._by_number: dict[float, Round] = {}
        self._by_id: dict[str, Round] = {}
        self._by_time: dict[float, list[Round]] = defaultdict(list)
        self.tie_time, self.tie_count = place.tie_time, place.tie_count
        for row in range(stored):
            number = pool.numbers[row]
            known = self._add(row, int(number)) if pool.kinds[row] <= DECIDED else self._by_number[number]
            if pool.kinds[row] != DECIDED:
                known.outcomes.append(row)

    def _add(self, row: int, number: int) -> Round:
        known = self._by_number[number] = Round(number, row)
        if round_id := self._pool.ids[row]:
            self._by_id[round_id] = known
        if (time := self._pool.times[row]) == time:
            self._by_time[time].append(known)
        return known

    def open(self, row: int) -> Round:
        self.count += 1
        known = self._add(row, self.count)
        if self._pool.times[row] == self.tie_time:
            self.tie_count = len(self._by_time[self.tie_time])
            known.is_claimed = self._pool.outcomes[row] is not None
        return known

    def find(self, row: int, by_position: float, end: int) -> Round | None:
        """The round of an offer, or None for a new one. The offers after it run up to `end`."""
        pool = self._pool
        number, time = pool.numbers[row], pool.times[row]
        if number == number:
            known = self._by_number.get(number)
            if (
                not known
                and pool.kinds[row] <= DECIDED
                and (number != self.count + 1 or pool.ids[row] in self._by_id)
            ):
                raise Refusal(f"{pool.name(row)} does not follow round {self.count}, or repeats an id.")
            return known
        if pool.ids[row]:
            return self._by_id.get(pool.ids[row])
        if time != time:
            return self._by_number.get(by_position)
        tied = self._by_time.get(time, [])
        if pool.kinds[row] > DECIDED and pool.contexts[row] is None:
            self.tie_time = ABSENT
            if len(tied) > 1 and pool.outcomes[row] is not None:
                raise Refusal(
                    f"{len(tied)} rounds have the time {to_text(time)}. To settle one, give its "
                    "forecasts too, or use ids."
                )
            return tied[0] if tied else None
        if self._policy.live or time != self.tie_time:
            self.tie_time, self.tie_count = time, self._start_among(tied, row, end)
        return self._next_among(tied, row)

    def _fits(self, known: Round, row: int) -> bool:
        """Whether the offer would repeat or settle that round."""
        pool = self._pool
        if pool.contexts[row] != pool.contexts[known.opener]:
            return False
        outcome = pool.outcomes[row]
        return (
            outcome is None or not known.outcomes or any(pool.outcomes[k] == outcome for k in known.outcomes)
        )

    def _start_among(self, tied: list[Round], row: int, end: int) -> int:
        """Where the source's rows of one time begin among the rounds of that time."""
        if not tied:
            return 0
        pool, size = self._pool, 1
        while not self._policy.live and row + size < end and pool.times[row + size] == pool.times[row]:
            size += 1
        for known in tied:
            known.is_claimed = False
        for start in range(len(tied)):
            if all(self._fits(tied[start + k], row + k) for k in range(min(size, len(tied) - start))):
                return start
        contexts = [pool.contexts[known.opener] for known in tied]
        offered = pool.contexts[row : row + size]
        is_revision = offered[0] in contexts or any(a == b for a, b in zip(offered, contexts, strict=False))
        # Rows that share nothing with the stored ones continue the group, as in a file cut in mid-day.
        return 0 if is_revision or self._policy.live or size == len(tied) == 1 else len(tied)

    def _next_among(self, tied: list[Round], row: int) -> Round | None:
        pool, passed = self._pool, self.tie_count
        has_outcome = pool.outcomes[row] is not None
        if passed < len(tied) and self._fits(tied[passed], row):
            at: int | None = passed
        else:
            # Further on, or a decision that the source has passed and now settles.
            behind = (
                [k for k in range(passed) if pool.kinds[tied[k].opener] == DECIDED and not tied[k].is_claimed]
                if has_outcome
                else []
            )
            ahead = range(passed, len(tied))
            at = next((k for k in chain(ahead, behind) if self._fits(tied[k], row)), None)
            if at is None and ahead:
                context = pool.contexts[row]
                at = next((k for k in ahead if pool.contexts[tied[k].opener] == context), passed)
        if at is None:
            return None
        self.tie_count = max(passed, at + 1)
        tied[at].is_claimed |= has_outcome
        return tied[at]
