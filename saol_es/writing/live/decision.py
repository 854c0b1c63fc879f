"""A decision, as it is handed to the caller."""

import re
from datetime import datetime
from struct import Struct
from typing import Any, NamedTuple

from saol_es.model.events import DECIDED, DECISION, ISSUED, KIND, ROUND, TIME, Events
from saol_es.model.settings import Settings
from saol_es.model.times import to_datetime
from saol_es.reducer import State

_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d*", re.ASCII)
_unpack_number = Struct("d").unpack_from


class Naming(NamedTuple):
    """What turns a stream's numbers into the user's terms."""

    settings: Settings
    stream: str
    columns: tuple[Any, ...]
    labels: tuple[str, ...]
    is_preview: bool = False


class Decision:
    """What `Ledger.decide` issued. Pass it to `observe` to name its round.

    It is immutable, and its parts are worked out when asked for, since most callers want only the value.

    >>> with saol_es.open(":memory:") as ledger:
    ...     decision = ledger.decide({"gam": 61.0, "gbm": 63.0}, id="a17")
    >>> decision.value, decision.weights, decision.round
    (62.0, {'gam': 0.5, 'gbm': 0.5}, 1)
    """

    __slots__ = ("_bytes", "_id", "_naming", "_numbers", "_series")

    def __init__(
        self,
        naming: Naming,
        round_id: str | None,
        record: bytes | bytearray,
        numbers: list[float],
        series: str,
    ) -> None:
        self._naming = naming
        self._id = round_id
        self._bytes = record
        self._numbers = numbers
        self._series = series

    @property
    def _record(self) -> "memoryview[float]":
        return memoryview(self._bytes).cast("d")

    @property
    def stream(self) -> str:
        """The stream's name, which is empty in a log that has only one."""
        return self._naming.stream

    @property
    def series(self) -> str:
        """The series that it was asked for, or an empty name."""
        return self._series

    @property
    def round(self) -> int:
        """Its number in the stream, from 1."""
        return int(_unpack_number(self._bytes, 8 * ROUND)[0])

    @property
    def id(self) -> str | None:
        """The id that it was given, as text."""
        return self._id

    @property
    def time(self) -> datetime | None:
        """The time that it is for, in UTC."""
        return self._moment(TIME)

    @property
    def issued(self) -> datetime | None:
        """When it was issued, where that was given apart from its time."""
        return self._moment(ISSUED)

    def _moment(self, field: int) -> datetime | None:
        moment = self._record[field]
        return to_datetime(moment) if moment == moment else None

    @property
    def value(self) -> Any:
        """A number, a label, the drawn expert's or arm's name, or a point by name; None if there is none."""
        value, naming = _unpack_number(self._bytes, 8 * DECISION)[0], self._naming
        problem = naming.settings.problem_type
        if problem.is_point and value == value:
            return self.weights
        return problem.decision_value(value, naming.columns, naming.labels)

    @property
    def quantiles(self) -> dict[float, float]:
        """The issued quantiles by level, in a log that has levels. They never cross."""
        layout = self._naming.settings.layout
        issued = self._record[layout.header - len(layout.levels) : layout.header]
        return {level: value for level, value in zip(layout.levels, issued, strict=True) if value == value}

    @property
    def weights(self) -> dict[str, float]:
        """By name, for those present: weights, coefficients or the probabilities of arms or labels."""
        settings, _, columns, labels, _ = self._naming
        if settings.problem_type.has_labels:
            return dict(zip(labels, self._numbers, strict=False))
        layout = settings.layout
        context = self._record[layout.header :: layout.stride].tolist()
        return {
            name: weight
            for name, weight, held in zip(columns, self._numbers, context, strict=False)
            if held == held
        }

    @property
    def offset(self) -> float:
        """What is added to the weighted sum of the context, to give the value."""
        return self._numbers[-1]

    @property
    def probability(self) -> float | None:
        """The probability of the drawn expert or arm, or of the label."""
        problem = self._naming.settings.problem_type
        if not (problem.is_choice or problem.has_labels) or self.value is None:
            return None
        return self._numbers[int(self._record[DECISION])]

    @property
    def is_preview(self) -> bool:
        """Whether it came from `preview`, and so is not in the log."""
        return self._naming.is_preview

    def as_dict(self) -> dict[str, Any]:
        """All its parts, by name."""
        record, problem = self._record, self._naming.settings.problem_type
        value, time, issued = record[DECISION], record[TIME], record[ISSUED]
        return {
            "value": value if problem.is_numeric and value == value else self.value,
            "quantiles": self.quantiles if self._naming.settings.quantiles else {},
            "weights": self.weights,
            "offset": self._numbers[-1],
            "probability": None if problem.is_numeric else self.probability,
            "stream": self._naming.stream,
            "series": self._series,
            "round": int(record[ROUND]),
            "id": self._id,
            "time": to_datetime(time) if time == time else None,
            "issued": to_datetime(issued) if issued == issued else None,
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Decision) and self.as_dict() == other.as_dict()

    def __hash__(self) -> int:
        return hash((self.stream, self.round))

    def __repr__(self) -> str:
        return f"Decision({', '.join(f'{name}={part!r}' for name, part in self.as_dict().items())})"


def with_numbered_choices(made: Decision) -> Decision:
    """The decision for a caller who names arms or experts by number. The log holds their digits."""
    columns = tuple(int(name) if _WHOLE_NUMBER.fullmatch(name) else name for name in made._naming.columns)
    return renamed(made, made._series, columns=columns)


def renamed(made: Decision, series: str, **naming: Any) -> Decision:
    """With its series' name, of which a record holds only the key; and with any other parts of its naming."""
    return Decision(made._naming._replace(**naming), made._id, made._bytes, made._numbers, series)


def decide_each(stream: str, state: State, events: Events) -> dict[int, Decision]:
    """Apply events one at a time to a state that has their columns. Return the decisions, by round."""
    naming, records = Naming(state.settings, stream, events.columns, events.labels), events.records
    decisions, number = {}, state.rounds
    for row, (round_id, kind) in enumerate(zip(events.ids(), records[:, KIND].tolist(), strict=True)):
        if kind > DECIDED:
            state.apply(records, row, row + 1)
            continue
        numbers, number = state.decide(records, row), number + 1
        decisions[number] = Decision(naming, round_id or None, records[row].tobytes(), numbers, "")
    return decisions
