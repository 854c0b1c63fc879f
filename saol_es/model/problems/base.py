"""What the rest of the product may ask about a problem."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from attrs import Factory, frozen

from saol_es.model.events import ABSENT, DECISION, FOREIGN, OUTCOME, Bools, Events, Floats
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.losses import LossSettings
from saol_es.model.names import Names
from saol_es.model.options import Option, Phrase
from saol_es.model.sum_tables import ratio, zero_unless


@frozen(eq=False)
class Scores:
    """Losses by record, in the user's units. NaN marks one that is not known."""

    # Of the decision as it was issued, which is the foreign one where there is one.
    issued: Floats
    # Of this log's own decision.
    own: Floats
    # The mean over the draw in `experts`, and the issued loss elsewhere.
    expected: Floats
    # Of the plain average of the experts; and a row for each of them, in a problem that has any.
    average: Floats = Factory(lambda self: np.full(len(self.own), ABSENT), takes_self=True)
    experts: Floats = Factory(lambda self: np.empty((0, len(self.own))), takes_self=True)


class BadValue(NamedTuple):
    """A value that the settings rule out. Its column is a name, or a field of the record."""

    row: int
    cause: Phrase
    column: str | int


@frozen(kw_only=True, eq=False)
class ProblemType:
    # The built-in learners and losses, each with its default first; and the learner that the paper uses.
    learners: Names
    losses: Names
    papers_learner: str = ""
    # The figures that an audit gives of this problem, beside those that it gives of all.
    figures: Names = ()

    # Each column holds two numbers: its share of the decision, and what is revealed of it afterwards.
    is_paired = False
    # What a decision is: a number, a label, one of the columns, or a point with a coordinate for each.
    is_numeric = has_labels = is_choice = is_point = False
    # Every column's own loss is known, so the columns are the rivals of an audit.
    has_experts = False
    # The columns are raw features.
    has_features = False
    # The outcome is one value, and not a value for each column.
    has_outcome_column = True
    # Only the loss of the chosen column is seen, so a foreign decision needs its probability.
    has_propensities = False

    def needs_bounds(self, learner: str) -> bool:
        """Whether that learner needs to be told the least and the greatest loss."""
        return self.is_choice

    @property
    def column_fields(self) -> tuple[int, ...]:
        """The fields of a record that hold the index of a column."""
        return (DECISION, FOREIGN) if self.is_choice else ()

    @property
    def label_fields(self) -> tuple[int, ...]:
        """The fields of a record that hold the index of a label."""
        return (DECISION, FOREIGN, OUTCOME) if self.has_labels else ()

    def weight_names(self, columns: Names, labels: Names) -> Names:
        """What a decision's weights are for. A decision that is an index also points into these."""
        return labels if self.has_labels else columns

    def decision_value(self, decision: float, columns: Names, labels: Names) -> float | str | None:
        """A decision's field, in the user's terms. A point is in the columns, and not in this field."""
        if decision != decision or self.is_point:
            return None
        return decision if self.is_numeric else self.weight_names(columns, labels)[int(decision)]

    def terms(self, settings: LossSettings, record: Floats, weights: Floats) -> dict[str, Floats]:
        """What one round's decision was made of: by heading, a number for each column."""
        values = settings.layout.context(record)
        return {"value": values, "weight": weights, "contribution": weights * values + 0.0}

    def score(self, settings: LossSettings, records: Floats) -> Scores:
        raise NotImplementedError

    def errors(self, settings: LossSettings, records: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Where decisions are numbers: the `error_fields` of the issued ones, and of each expert."""
        return {}, {}

    def safe_range(self, settings: LossSettings) -> tuple[float, float] | None:
        """A range of numbers that will surely do, as a context and as an outcome, if there is one."""
        return None

    def takes_any_number(self, settings: LossSettings) -> bool:
        return self.safe_range(settings) == (-MAX_MAGNITUDE, MAX_MAGNITUDE)

    def bad_values(self, settings: LossSettings, events: Events) -> Iterator[BadValue]:
        """At least one for each row that cannot be taken, most basic first. Call with numpy's errors off."""
        records, layout = events.records, settings.layout
        # Times lie far below the limit, so one pass over all the fields clears nearly every batch.
        highest, lowest = np.fmax.reduce(records, None, initial=0), np.fmin.reduce(records, None, initial=0)
        if max(highest, -lowest) > MAX_MAGNITUDE:
            cause = f"{{}} is not a finite number within ±{MAX_MAGNITUDE:g}."
            for values in np.moveaxis(layout.by_column(records), -1, 0):
                yield from where(np.abs(values) > MAX_MAGNITUDE, values, events.columns, cause)
            numbers = records[:, [FOREIGN, OUTCOME]]
            yield from where(np.abs(numbers) > MAX_MAGNITUDE, numbers, (FOREIGN, OUTCOME), cause)


def issued_decisions(records: Floats) -> Floats:
    return np.where(np.isnan(records[:, FOREIGN]), records[:, DECISION], records[:, FOREIGN])


def at_places(values: Floats, places: Floats) -> Floats:
    """One value of each row, or ABSENT where the place is."""
    rows, picked = np.flatnonzero(~np.isnan(places)), np.full(len(places), ABSENT)
    picked[rows] = values[rows, places[rows].astype(np.int64)]
    return picked


def error_terms(error: Any) -> tuple[Any, Any, Any]:
    """What RMSE, MAE and bias are made from, given a forecast less its outcome, or an array of those."""
    return error * error, abs(error), error


def error_fields(errors: Floats, prefix: str = "") -> dict[str, Floats]:
    names = (f"{prefix}squared_error", f"{prefix}absolute_error", f"{prefix}error")
    return dict(zip(names, error_terms(errors), strict=True))


def mean_of_present(values: Floats) -> Floats:
    """The mean along the first axis, leaving out what is absent."""
    is_present = ~np.isnan(values)
    return np.asarray(
        ratio(zero_unless(is_present, values).sum(axis=0), is_present.sum(axis=0, dtype=np.int16))
    )


def where(
    is_bad: Bools, values: Floats, columns: tuple[str | int, ...], cause: str, *advice: str | Option
) -> Iterator[BadValue]:
    """The first bad value of each row, put into the braces of `cause`."""
    for row in np.flatnonzero(is_bad.any(axis=1)).tolist() if is_bad.any() else ():
        column = int(is_bad[row].argmax())
        yield BadValue(row, (cause.format(shown(values[row, column])), *advice), columns[column])


def outside_bounds(
    settings: LossSettings, losses: Floats, columns: tuple[str | int, ...], subject: str = "{}"
) -> Iterator[BadValue]:
    if settings.bounds:
        low, high = settings.bounds
        cause = f"{subject} is outside [{low:g}, {high:g}]. The range of the losses is set by "
        yield from where((losses < low) | (losses > high), losses, columns, cause, Option("bounds"), ".")


def shown(number: float) -> str:
    return "empty" if np.isnan(number) else repr(float(number)).removesuffix(".0")
