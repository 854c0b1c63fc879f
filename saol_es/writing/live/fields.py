"""One call's context or outcome as the fields of a record, under a stream's columns and labels.

None means that the fast path cannot be sure of it: a name is new, or a number may be out of range.
"""

from collections.abc import Callable, Sequence
from math import hypot
from operator import itemgetter
from typing import Any

import numpy as np

from saol_es.inputs.columns.layouts import POINT
from saol_es.model.events import ABSENT
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.names import FEATURE_MARK, Names, is_feature
from saol_es.model.settings import Settings
from saol_es.writing.live.arguments import feature, numbers_by_name
from saol_es.writing.live.calls import PlainDecide

_PLAIN_TYPES = {float, np.float64, type(None)}


class Fields:
    def __init__(self, settings: Settings, columns: Names, labels: Names) -> None:
        self._settings, self._problem, self._columns = settings, settings.problem_type, columns
        self._known, self._labels = frozenset(columns), {label: float(at) for at, label in enumerate(labels)}
        self._arms = {name: 2 * at for at, name in enumerate(columns) if not is_feature(name)}
        self._features = {
            name.removeprefix(FEATURE_MARK): 2 * at + 1 for at, name in enumerate(columns) if is_feature(name)
        }
        # Those of the last context, by their codes.
        self.categories: dict[float, str] = {}
        # With one name, itemgetter would not give a tuple.
        self._in_order: Callable[[Any], tuple[float, ...]] = (
            itemgetter(*columns) if len(columns) > 1 else lambda given: tuple(given[name] for name in columns)
        )
        self.of_context = (
            self._of_choices
            if self._problem.is_paired
            else self._of_quantiles
            if settings.expert_quantiles
            else self._of_numbers
        )

    def _of_numbers(self, call: PlainDecide) -> Sequence[float] | None:
        context = call.context
        try:
            # One call checks that all are numbers, that none is absent, and that none is too large.
            if (
                len(context) == len(self._columns)
                and hypot(*(values := self._in_order(context))) <= MAX_MAGNITUDE
            ):
                return values
        except (KeyError, TypeError, OverflowError, ValueError):
            pass
        if not context.keys() <= self._known or not set(map(type, context.values())) <= _PLAIN_TYPES:
            context = numbers_by_name(call.method, context)
            if not self._knows(context):
                return None
        return _in_range(list(map(context.get, self._columns)))

    def _of_quantiles(self, call: PlainDecide) -> Sequence[float] | None:
        plain, fields = numbers_by_name(call.method, call.context, takes_levels=True), []
        for name in self._columns:
            given = plain.get(name, ABSENT)
            by_level = given if type(given) is dict else {POINT: given}
            point = by_level.get(POINT, by_level.get(0.5, ABSENT))
            if point != point and any(x == x for x in by_level.values()):
                return None
            fields += [point, *map(by_level.get, self._settings.quantiles)]
        return _in_range(fields) if self._knows(plain) else None

    def _of_choices(self, call: PlainDecide) -> Sequence[float] | None:
        present, fields = call.context or self._arms, [ABSENT] * (2 * len(self._columns))
        if not present or (self._problem.is_point and len(present) < len(self._arms)):
            return None
        self.categories = {}
        try:
            for name in present:
                fields[self._arms[name]] = 1.0
            for name, value in call.features.items() if call.features else ():
                if not (type(value) is float and -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE):
                    value = feature(call.method, name, value, self.categories)
                if value is not ABSENT:
                    fields[self._features[name]] = value
        except KeyError:
            return None
        return fields

    def _knows(self, plain: dict[str, Any]) -> bool:
        """A name that is absent does not join."""
        return plain.keys() <= self._known or all(
            plain[name] is ABSENT for name in plain.keys() - self._known
        )

    def of_outcome(self, outcome: Any) -> float | tuple[float, ...] | None:
        """The field OUTCOME, or each column's feedback."""
        if self._problem.has_labels:
            return self._labels.get(outcome)
        if self._problem.has_outcome_column:
            return outcome if abs(outcome) <= MAX_MAGNITUDE else None
        is_whole = outcome.keys() == self._known and hypot(*outcome.values()) <= MAX_MAGNITUDE
        return self._in_order(outcome) if is_whole else None


def _in_range(values: list[Any]) -> list[float] | None:
    fields = [x if x is not None and x == x else ABSENT for x in values]
    return fields if hypot(*[x for x in fields if x is not ABSENT]) <= MAX_MAGNITUDE else None
