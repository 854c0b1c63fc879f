"""The problems whose columns are known before the decision, and whose outcome is one value."""

from collections.abc import Iterator

import numpy as np

from saol_es.model.events import DECISION, FOREIGN, OUTCOME, Events, Floats
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.losses import LossSettings, scalar_loss
from saol_es.model.problems.base import (
    BadValue,
    ProblemType,
    Scores,
    error_fields,
    issued_decisions,
    mean_of_present,
    outside_bounds,
    where,
)

_IMPROBABLE = "{} is not a probability, which the log loss needs."
_NO_DIVISOR = "the percentage loss divides by the outcome, which is {}. Use another loss for such data."


def _issued_errors(records: Floats) -> dict[str, Floats]:
    return {"outcome": records[:, OUTCOME]} | error_fields(issued_decisions(records) - records[:, OUTCOME])


class Forecast(ProblemType):
    is_numeric = has_experts = True

    def terms(self, settings: LossSettings, record: Floats, weights: Floats) -> dict[str, Floats]:
        return super().terms(settings, record, weights) | {
            "loss": self.score(settings, record[None]).experts[:, 0]
        }

    def score(self, settings: LossSettings, records: Floats) -> Scores:
        loss, forecasts, outcomes = (
            scalar_loss(settings),
            settings.layout.context(records).T,
            records[:, OUTCOME],
        )
        issued, own = loss(issued_decisions(records), outcomes), loss(records[:, DECISION], outcomes)
        return Scores(
            issued, own, issued, loss(mean_of_present(forecasts), outcomes), loss(forecasts, outcomes)
        )

    def errors(self, settings: LossSettings, records: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        theirs = settings.layout.context(records).T - records[:, OUTCOME]
        return _issued_errors(records) | error_fields(mean_of_present(theirs), "average_"), error_fields(
            theirs
        )

    def safe_range(self, settings: LossSettings) -> tuple[float, float] | None:
        narrower = {"log": (0.0, 1.0), "percentage": (1 / MAX_MAGNITUDE, MAX_MAGNITUDE)}
        return None if settings.bounds else narrower.get(settings.loss, (-MAX_MAGNITUDE, MAX_MAGNITUDE))

    def bad_values(self, settings: LossSettings, events: Events) -> Iterator[BadValue]:
        yield from super().bad_values(settings, events)
        forecasts, outcomes = settings.layout.context(events.records), events.records[:, OUTCOME, None]
        if settings.loss == "log":
            numbers = events.records[:, [FOREIGN, OUTCOME]]
            yield from where((numbers < 0) | (numbers > 1), numbers, (FOREIGN, OUTCOME), _IMPROBABLE)
            yield from where((forecasts < 0) | (forecasts > 1), forecasts, events.columns, _IMPROBABLE)
        if settings.loss == "percentage":
            yield from where(np.abs(outcomes) < 1 / MAX_MAGNITUDE, outcomes, (OUTCOME,), _NO_DIVISOR)
        if settings.bounds:
            losses = scalar_loss(settings)(forecasts, outcomes)
            yield from outside_bounds(settings, losses, events.columns, "its loss, {},")


class Regression(ProblemType):
    is_numeric = has_features = True

    def score(self, settings: LossSettings, records: Floats) -> Scores:
        issued, own = scalar_loss(settings)(
            np.array([issued_decisions(records), records[:, DECISION]]), records[:, OUTCOME]
        )
        return Scores(issued, own, issued)

    def errors(self, settings: LossSettings, records: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        return _issued_errors(records), {}

    def safe_range(self, settings: LossSettings) -> tuple[float, float] | None:
        return -MAX_MAGNITUDE, MAX_MAGNITUDE


class Classification(ProblemType):
    has_labels = has_features = True

    def terms(self, settings: LossSettings, record: Floats, weights: Floats) -> dict[str, Floats]:
        return {"value": settings.layout.context(record)}

    def score(self, settings: LossSettings, records: Floats) -> Scores:
        # Having no label to give counts as a wrong one.
        labels = np.nan_to_num([issued_decisions(records), records[:, DECISION]], nan=-1)
        issued, own = scalar_loss(settings)(labels, records[:, OUTCOME])
        return Scores(issued, own, issued)
