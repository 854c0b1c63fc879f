"""Live calls as they are made, and in the one plain form that the fast path and the general way take."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from saol_es.inputs.values.texts import EXACT_INTEGERS
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT
from saol_es.model.times import Moment
from saol_es.writing.commit.writer import Writer
from saol_es.writing.live.arguments import (
    as_dict,
    choices,
    is_bare_date,
    moment,
    name_or_blank,
    number,
    numbers_by_name,
    text,
)
from saol_es.writing.live.decision import Decision

# Forecasts or features by name, where a forecast may be quantiles by level; or the names of the experts or
# arms on offer, which may be left out.
Context = Mapping[Any, float | Mapping[Any, float | None] | None] | Iterable[str | int] | None
# What is known of a request that is to be routed: numbers, and texts that are categories.
Features = Mapping[Any, float | str | None] | None
# A decision, an id, a time, or in a stream with no ids, a round number.
Key = Decision | str | int | date
# A number, a label, or losses or parameters by name.
Outcome = float | str | Mapping[Any, float | None]
# An id; or as a float, a time; or as an int, minus a round's number.
PlainKey = str | float | int

_ROLE_NAMES = {"y", "id", "time", "stream", "series", "issued", "known"}
_MOMENTS = (date, np.datetime64)
_OF_EACH_ROUND = ("ids", "times", "issued", "series", "features")


class Decide(NamedTuple):
    """The arguments of one `Ledger.decide`."""

    context: Context = None
    id: str | int | None = None
    time: Moment | None = None
    stream: str | int | None = ""
    issued: Moment | None = None
    decision: float | str | None = None
    propensity: float | None = None
    series: str | int | None = ""
    features: Features = None


class Observe(NamedTuple):
    """The arguments of one `Ledger.observe` or `Ledger.correct`."""

    id: Key
    outcome: Outcome
    stream: str | int | None = ""
    known: Moment | None = None
    is_correction: bool = False
    series: str | int | None = ""


class PlainDecide:
    """The arguments of a `Decide`, checked and converted. Times are microseconds, and may be ABSENT.

    Attributes:
        method: The ledger's method that was called, for messages.
        context: Values by name, or 1 for each choice on offer. As there may be thousands, `numbers_by_name`
            is left to go through them only where they turn out not to be plain numbers.
        features: Values by name, which are likewise left to `feature`, or None.
        has_numbered_choices: Whether any choice was given as a number.
        decision: A number, a label or a name, or None.
    """

    __slots__ = (
        *("context", "decision", "features", "has_numbered_choices", "id", "issued"),
        *("method", "propensity", "series", "stream", "time"),
    )

    def __init__(
        self,
        method: str,
        writer: Writer,
        context: Any,
        id: object,
        time: object,
        stream: object,
        issued: object,
        decision: object,
        propensity: object,
        series: object,
        features: object,
    ) -> None:
        self.method, problem = method, writer.problem
        if problem.is_paired:
            names = choices(method, context, problem.has_propensities)
            are_texts = set(map(type, names)) <= {str}
            self.has_numbered_choices = not are_texts and any(isinstance(x, Integral) for x in names)
            context = dict.fromkeys(names if are_texts else (text(method, "a name", x) for x in names), 1.0)
        self.context = context if type(context) is dict else as_dict(method, "the context", context)
        if features is not None and not problem.has_propensities:
            raise InputError("only the bandit problem takes `features` beside its context.", place=method)
        self.features: Any = (
            features if features is None or type(features) is dict else as_dict(method, "features", features)
        )
        self.series = "" if series == "" else name_or_blank(method, "a series' name", series)
        self.id = None if id is None else text(method, "an id", id)
        self.stream = "" if stream == "" else name_or_blank(method, "a stream's name", stream)
        self.time = ABSENT if time is None else moment(method, "time", time, writer)
        self.issued = ABSENT if issued is None else moment(method, "issued", issued, writer)
        self.propensity = ABSENT if propensity is None else number(method, "propensity", propensity)
        read = text if problem.is_choice or problem.has_labels else number
        self.decision: Any = None if decision is None else read(method, "decision", decision)


class PlainObserve:
    """The arguments of an `Observe`, checked and converted.

    Attributes:
        number: The round that is meant instead of the id `key`, if the stream has no ids.
        known_is_date: Whether `known` is the start of a bare date.
        outcome: A number, a label or None, or numbers by name.
    """

    __slots__ = (
        *("is_correction", "key", "known", "known_is_date", "method"),
        *("number", "outcome", "series", "stream"),
    )

    def __init__(
        self,
        method: str,
        writer: Writer,
        key: Any,
        outcome: Any,
        stream: object,
        known: object,
        is_correction: bool,
        series: object,
    ) -> None:
        self.method, self.is_correction, problem = method, is_correction, writer.problem
        self.number: int | None = None
        self.key: PlainKey
        if type(key) is str:
            self.key = key  # Text that is no valid id names no round, and the general way says why.
        elif type(key) is Decision:
            if key.is_preview:
                raise InputError("a preview was never issued, so it has no outcome.", place=method)
            self.key, stream = key.id or -key.round, key.stream
        elif isinstance(key, _MOMENTS):
            self.key = moment(method, "time", key, writer)
        else:
            self.key = text(method, "an id", key)
            if isinstance(key, int | Integral) and abs(int(key)) < EXACT_INTEGERS:
                self.number = int(key)
        self.stream = "" if stream == "" else name_or_blank(method, "a stream's name", stream)
        self.series = "" if series == "" else name_or_blank(method, "a series' name", series)
        self.known = ABSENT if known is None else moment(method, "known", known, writer)
        self.known_is_date = not (known is None or isinstance(known, datetime)) and is_bare_date(str(known))
        if problem.has_labels:
            self.outcome: Any = None if outcome is None else text(method, "the outcome", outcome)
        elif problem.has_outcome_column:
            self.outcome = outcome if type(outcome) is float else number(method, "outcome", outcome)
        elif problem.is_choice and isinstance(outcome, Real):
            raise InputError(
                '`experts` learns from every expert\'s loss, like {"a": 0.2, "b": 0.9}. Where only the drawn '
                "one's is seen, make a log whose problem is `bandit`.",
                place=method,
            )
        else:
            self.outcome = numbers_by_name(method, as_dict(method, "the outcome", outcome))


def decisions_of(
    method: str, writer: Writer, contexts: Any, stream: object, *given: Any
) -> list[PlainDecide]:
    """`given` has the arguments that _OF_EACH_ROUND names."""
    rows, problem = _rows_of(contexts), writer.problem
    is_table_of_forecasts = rows is not contexts and rows and problem.has_experts and problem.is_numeric
    if is_table_of_forecasts and (roles := _ROLE_NAMES.intersection(rows[0])):
        raise InputError(
            f'every column is taken as an expert, so leave out "{min(roles)}". Or use `combine`.',
            place=method,
        )
    contexts, named = list(rows), zip(_OF_EACH_ROUND, given, strict=True)
    columns = [_one_each(method, name, _rows_of(values), len(contexts)) for name, values in named]
    return [
        PlainDecide(method, writer, context, round_id, time, stream, issue, None, None, series, features)
        for context, round_id, time, issue, series, features in zip(contexts, *columns, strict=True)
    ]


def outcomes_of(
    method: str, writer: Writer, outcomes: Any, stream: object, known: Any, series: Any
) -> list[PlainObserve]:
    """From a mapping or pairs. They must all be of one stream."""
    pairs = list(outcomes.items() if hasattr(outcomes, "items") else outcomes)
    columns = _one_each(method, "known", known, len(pairs)), _one_each(method, "series", series, len(pairs))
    calls = [
        PlainObserve(method, writer, key, outcome, stream, at, method == "correct_many", name)
        for (key, outcome), at, name in zip(pairs, *columns, strict=True)
    ]
    if (count := len({call.stream for call in calls})) > 1:
        raise InputError(f"one call settles rounds of one stream, and these are of {count}.", place=method)
    return calls


def _one_each(method: str, name: str, given: Any, count: int) -> list[Any]:
    """A value for each of so many rounds, from as many values, from one for all, or from None."""
    is_one = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    if given is None or (is_one and name not in ("ids", "times")):
        return [given] * count
    if len(values := list(given)) != count:
        raise InputError(
            f"there are {count} rounds, so there must be as many in `{name}`, not {len(values)}.",
            place=method,
        )
    return values


def _rows_of(given: Any) -> Any:
    """A data frame as a dict for each row, and anything else as it is."""
    if not (hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns")):
        return given
    # Naming the columns leaves out a pandas index.
    names = [str(name) for name in getattr(given, "column_names", given.columns)]
    return pa.table(given).select(names).to_pylist()
