"""The one scorer: the losses of recorded events, one at a time, and summed by group and forecaster.

The tree of sums stores what it gives for each block. It is plain numpy, so that an audit loads no compiler.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    DECIDED,
    DECISION,
    FOREIGN,
    KIND,
    KNOWN,
    OBSERVED,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Bools,
    Events,
    Floats,
)
from saol_es.model.problems import Scores
from saol_es.model.problems.base import error_terms
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import Measures, Tables, summed
from saol_es.model.times import DAY
from saol_es.model.wild import wild_outcomes

# The fields of the table "totals", in the order in which they are stored. The counts hold under any loss.
COUNT_FIELDS = (
    *("opened", "settled", "scored", "backtested", "foreign"),
    *("untimed", "late_outcomes", "corrections"),
)
TOTAL_FIELDS = (
    *COUNT_FIELDS,
    *("loss", "own_loss", "expected_loss", "average_loss", "squared_error", "absolute_error", "error"),
    *("average_squared_error", "average_absolute_error", "average_error"),
    # Outcomes far from every forecast, and live decisions that were committed over a day after their time.
    *("wild", "committed_late"),
    # The rounds that were decided while each late outcome was awaited. Then the outcomes that say when they
    # became known, and how many microseconds after their own time that was.
    *("lag_rounds", "known_outcomes", "known_lag"),
)
# Those of the table "experts", each over the scored rounds in which that expert was present.
EXPERT_FIELDS = (
    *("rounds", "loss", "our_loss", "our_expected_loss", "average_loss"),
    *("squared_error", "absolute_error", "error"),
)
_TIMES_THE_FORECAST = 10


def score(settings: Settings, records: Floats) -> Scores:
    # With each field contiguous, numpy's loops run over rounds and not over a few experts.
    return settings.problem_type.score(settings, np.asfortranarray(records))


def scoring_of(settings: Settings) -> str:
    """A name that two settings share exactly where they give every round the same loss."""
    return f"{settings.loss} {settings.loss_revision} {settings.quantile}"


@np.errstate(all="ignore")  # An earlier era's outcomes need not suit this loss.
def loss_measures(settings: Settings, records: Floats, columns: Sequence[str]) -> tuple[Measures, Measures]:
    """Of the issued decisions and of each expert, in the records that bring a round's outcome."""
    scores = score(settings, records)
    settles = (records[:, KIND] == WHOLE_ROUND) | (records[:, KIND] == OBSERVED)
    our_errors, their_errors = settings.problem_type.errors(settings, records)
    fields = {
        "loss": np.where(settles, scores.issued, ABSENT),
        "own_loss": scores.own,
        "expected_loss": scores.expected,
        "average_loss": scores.average,
    }
    ours = Measures([""], fields | our_errors)
    return ours, beside(ours, columns[: len(scores.experts)], scores.experts, **their_errors)


def beside(ours: Measures, names: Sequence[Any], losses: Floats, **more: Floats) -> Measures:
    """Other forecasters' losses, a row for each, with ours. A round counts only if both were scored in it."""
    is_unscored = np.isnan(ours.values["loss"])
    fields = {
        "loss": np.where(is_unscored, ABSENT, losses) if is_unscored.any() else losses,
        "our_loss": ours.values["loss"],
        "our_expected_loss": ours.values["expected_loss"],
        "average_loss": ours.values["average_loss"],
    }
    return Measures(names, fields | more)


@np.errstate(all="ignore")
def sum_events(
    settings: Settings, events: Events, arrivals: Floats | None = None, groups: Floats | None = None
) -> Tables:
    """The "totals" and "experts" of events as they were first settled: a correction is only counted.

    `arrivals` has two rows: when each event was committed, and how many rounds had been opened by then.
    """
    records = np.asfortranarray(events.records)
    ours, theirs = loss_measures(settings, records, events.columns)
    # What a problem does not have is given as 0, since a sum with NaN in it takes a second pass.
    scores = [
        ours.values.get(field, 0.0)
        for field in ("loss", "own_loss", "expected_loss", "average_loss", "error", "average_error")
    ]
    counts, amounts = total_terms(records.T, *((ABSENT, ABSENT) if arrivals is None else arrivals), *scores)
    totals = dict(zip(TOTAL_FIELDS, counts + amounts, strict=True)) | {"wild": np.zeros(len(records), bool)}
    if "error" in ours.values:
        errors = (ours.values.get(field, ABSENT) + 0 * scores[0] for field in ("error", "average_error"))
        totals["wild"] = are_wild(settings, records, *errors)
    return summed({"totals": Measures([""], totals), "experts": theirs}, groups)


def total_terms(
    record: Any,
    committed: Any,
    opened: Any,
    loss: Any,
    own_loss: Any,
    expected_loss: Any,
    average_loss: Any,
    error: Any,
    average_error: Any,
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """What an event adds to COUNT_FIELDS, and to the other totals but "wild". NaN counts as 0.

    It uses only operators, so it takes one record and its numbers in a kernel, and a row for each elsewhere.
    """
    kind, time, lag = record[KIND], record[TIME], record[KNOWN] - record[TIME]
    is_whole, is_late, is_own = kind == WHOLE_ROUND, kind == OBSERVED, np.isnan(record[FOREIGN])
    settles = is_whole | is_late
    is_scored, is_known = settles & (loss == loss), settles & (lag == lag)
    scored, is_overdue = 1.0 * is_scored, (kind == DECIDED) & is_own & (committed > time + DAY)
    origins = is_scored & is_whole & is_own, is_scored & ~is_own
    counts = kind <= DECIDED, settles, is_scored, *origins, np.isnan(time), is_late, kind == CORRECTED
    return counts, (
        *(scored * loss, scored * own_loss, scored * expected_loss, scored * average_loss),
        *error_terms(scored * error),
        *error_terms(scored * average_error),
        *(0.0, 1.0 * is_overdue, is_late * (opened - record[ROUND]), 1.0 * is_known, is_known * lag),
    )


def are_wild(settings: Settings, records: Floats, errors: Floats, average_errors: Floats) -> Bools:
    """Given the errors of one block's rounds, which are NaN in any that is not scored."""
    is_wild = wild_outcomes(errors, average_errors)
    if settings.series:  # A large series' usual errors can be far beyond those of its neighbours.
        is_wild &= np.abs(errors) > _TIMES_THE_FORECAST * np.abs(records[:, DECISION])
    return is_wild


def as_stored(tables: Tables) -> tuple[tuple[str, ...], Floats]:
    """The experts that were scored, and one group's TOTAL_FIELDS followed by their EXPERT_FIELDS."""
    totals, experts = tables["totals"], tables["experts"]
    sums = [totals[field] for field in TOTAL_FIELDS] + [experts[field] for field in EXPERT_FIELDS]
    return tuple(experts.row_names), np.concatenate(sums)
