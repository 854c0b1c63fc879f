"""The problems whose decision is made of the columns, whose values are revealed afterwards."""

from collections.abc import Iterator

import numpy as np
from attrs import evolve

from saol_es.model.events import ABSENT, DECISION, FOREIGN, OUTCOME, PAIRED, PROPENSITY, Events, Floats
from saol_es.model.limits import MAX_FEATURES, MAX_MAGNITUDE
from saol_es.model.losses import LossSettings, point_loss
from saol_es.model.names import LEAST_CATEGORY, is_feature
from saol_es.model.options import Option
from saol_es.model.problems.base import (
    BadValue,
    ProblemType,
    Scores,
    at_places,
    issued_decisions,
    mean_of_present,
    outside_bounds,
    where,
)
from saol_es.model.sum_tables import ratio

_NO_PROPENSITY = (
    "a logged decision needs its probability, in (0, 1], and this is {}. Name its column with ",
    Option("propensity"),
    ".",
)
_TOO_MANY = f"at most {MAX_FEATURES} features may be given together, and this is one more."
_TOO_LARGE = f"{{}} is not a finite number within ±{MAX_MAGNITUDE:g}."


class _Choice(ProblemType):
    is_paired = is_choice = True

    def terms(self, settings: LossSettings, record: Floats, weights: Floats) -> dict[str, Floats]:
        shares, losses = PAIRED.context(record), _losses_of_present(record)
        return {"weight": shares, "loss": losses, "contribution": shares * losses}

    def bad_values(self, settings: LossSettings, events: Events) -> Iterator[BadValue]:
        records = events.records
        yield from super().bad_values(settings, events)
        yield from outside_bounds(settings, PAIRED.feedback(records), events.columns)
        yield from outside_bounds(settings, records[:, OUTCOME, None], (OUTCOME,))
        is_foreign = ~np.isnan(records[:, FOREIGN])
        if self.has_propensities:
            chances = records[:, PROPENSITY, None]
            is_usable = (chances >= 1 / MAX_MAGNITUDE) & (chances <= 1)
            yield from where(is_foreign[:, None] & ~is_usable, chances, (PROPENSITY,), *_NO_PROPENSITY)
        context = PAIRED.context(records)
        rows = np.flatnonzero(is_foreign & np.isnan(at_places(context, records[:, FOREIGN])))
        for row in rows[~np.isnan(context[rows]).all(axis=1)].tolist():
            yield BadValue(row, ("the decision is not one of the choices present in that round.",), FOREIGN)


class Experts(_Choice):
    has_experts, has_outcome_column = True, False

    def score(self, settings: LossSettings, records: Floats) -> Scores:
        shares, losses = PAIRED.context(records).T, _losses_of_present(records)
        issued = at_places(losses.T, issued_decisions(records))
        own = at_places(losses.T, records[:, DECISION])
        known_share = np.where(np.isnan(losses), 0.0, shares).sum(axis=0)
        expected = ratio(np.nansum(shares * losses, axis=0), known_share)
        is_own = np.isnan(records[:, FOREIGN]) & ~np.isnan(issued)
        return Scores(issued, own, np.where(is_own, expected, issued), mean_of_present(losses), losses)


class Bandit(_Choice):
    has_propensities = True

    def needs_bounds(self, learner: str) -> bool:
        return learner != "default"

    def score(self, settings: LossSettings, records: Floats) -> Scores:
        issued = played_losses(records)
        own = np.where(issued_decisions(records) == records[:, DECISION], issued, ABSENT)
        return Scores(issued, own, issued)

    def bad_values(self, settings: LossSettings, events: Events) -> Iterator[BadValue]:
        """A feature is no loss, so it has no bounds, and a category's code is no number at all."""
        features = [place for place, name in enumerate(events.columns) if is_feature(name)]
        if features:
            events = evolve(events, records=events.records.copy())
            values = PAIRED.feedback(events.records)[:, features]
            names = tuple(events.columns[place] for place in features)
            is_category = (values >= LEAST_CATEGORY) & (values < 2 * LEAST_CATEGORY)
            yield from where((np.abs(values) > MAX_MAGNITUDE) & ~is_category, values, names, _TOO_LARGE)
            extra = values[:, MAX_FEATURES:]
            yield from where(~np.isnan(extra), extra, names[MAX_FEATURES:], _TOO_MANY)
            PAIRED.feedback(events.records)[:, features] = ABSENT
        yield from super().bad_values(settings, events)


class Convex(ProblemType):
    is_paired = is_point = True
    has_outcome_column = False

    def terms(self, settings: LossSettings, record: Floats, weights: Floats) -> dict[str, Floats]:
        return {"decision": PAIRED.context(record), "outcome": PAIRED.feedback(record)}

    def score(self, settings: LossSettings, records: Floats) -> Scores:
        own = point_loss(settings)(PAIRED.context(records), PAIRED.feedback(records))
        return Scores(own, own, own)


def played_losses(records: Floats) -> Floats:
    """A bandit's reward is the round's outcome, or else the played arm's own loss."""
    of_arm = at_places(_losses_of_present(records).T, issued_decisions(records))
    return np.where(np.isnan(records[:, OUTCOME]), of_arm, records[:, OUTCOME])


def _losses_of_present(records: Floats) -> Floats:
    return np.where(np.isnan(PAIRED.context(records).T), ABSENT, PAIRED.feedback(records).T)
