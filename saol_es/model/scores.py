"""The losses of recorded rounds: one round at a time, and summed in the form that the tree of sums stores."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from attrs import frozen

from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    DECIDED,
    DECISION,
    FOREIGN,
    KIND,
    KNOWN,
    OBSERVED,
    OUTCOME,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Bools,
    Floats,
)
from saol_es.model.problems import Scores
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import Measures, SumTable
from saol_es.model.times import DAY
from saol_es.model.wild import wild_outcomes

# Entries of Sums.totals. Five count rounds and three count events, whatever the loss.
(OPENED, SETTLED, SCORED, BACKTESTED, FOREIGN_ROUNDS, UNTIMED, LATE_OUTCOMES, CORRECTIONS) = range(8)
COUNTS = 8
(LOSS, OWN_LOSS, EXPECTED_LOSS, AVERAGE_LOSS) = range(8, 12)
# Where decisions are numbers: the issued one less the outcome, and the same of the plain average.
(SQUARED_ERROR, ABSOLUTE_ERROR, ERROR) = range(12, 15)
(AVERAGE_SQUARED_ERROR, AVERAGE_ABSOLUTE_ERROR, AVERAGE_ERROR) = range(15, 18)
# Outcomes far from every forecast; and live decisions that were committed over a day after their own time.
WILD, COMMITTED_LATE = 18, 19
# The rounds that were decided while each of the LATE_OUTCOMES was awaited. Then the outcomes that say when
# they became known, and how many microseconds after their own time that was.
LAG_ROUNDS, KNOWN_OUTCOMES, KNOWN_LAG = range(20, 23)
TOTALS = 23
_TIMES_THE_FORECAST = 10
# The fields of `loss_measures` behind the totals from LOSS to AVERAGE_ERROR.
_ISSUED_FIELDS = (
    *("loss", "own_loss", "expected_loss", "average_loss", "squared_error", "absolute_error", "error"),
    *("average_squared_error", "average_absolute_error", "average_error"),
)
# The rows of Sums.experts, each over the scored rounds in which that expert was present.
EXPERT_FIELDS = (
    *("rounds", "loss", "our_loss", "our_expected_loss", "average_loss"),
    *("squared_error", "absolute_error", "error"),
)
PER_EXPERT = len(EXPERT_FIELDS)
SHARED_ROUNDS, THEIR_LOSS, OUR_LOSS, OUR_EXPECTED_LOSS, SHARED_AVERAGE_LOSS = range(5)
THEIR_SQUARED_ERROR, THEIR_ABSOLUTE_ERROR, THEIR_ERROR = range(5, 8)


def score(settings: Settings, records: Floats) -> Scores:
    # With each field contiguous, numpy's loops run over rounds and not over a few experts.
    return settings.problem_type.score(settings, np.asfortranarray(records))


def loss_measures(settings: Settings, records: Floats, columns: Sequence[str]) -> tuple[Measures, Measures]:
    """Of the issued decisions and of each expert, in the records that bring a round's outcome."""
    problem, records = settings.problem_type, np.asfortranarray(records)
    with np.errstate(all="ignore"):  # An earlier era's outcomes need not suit this loss.
        losses, (our_errors, their_errors) = score(settings, records), problem.errors(settings, records)
    settles = (records[:, KIND] == WHOLE_ROUND) | (records[:, KIND] == OBSERVED)
    fields = {"loss": np.where(settles, losses.issued, ABSENT), "own_loss": losses.own}
    fields |= {"expected_loss": losses.expected, "average_loss": losses.average}
    ours = Measures([""], fields | our_errors)
    return ours, beside(ours, columns[: len(losses.experts)], losses.experts, **their_errors)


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


def scoring_of(settings: Settings) -> str:
    """A name that two settings share exactly where they give every round the same loss."""
    return f"{settings.loss} {settings.loss_revision} {settings.quantile}"


class Arrivals(NamedTuple):
    """For each event, when it was committed, and how many rounds had been opened by then."""

    committed: Floats
    rounds: Floats


@frozen(eq=False)
class Sums:
    """What an audit needs of a set of events. Sets are joined by adding, and never split by subtracting."""

    totals: Floats
    # A column for each of the names.
    experts: Floats
    names: tuple[str, ...] = ()

    @classmethod
    def zero(cls) -> Self:
        return cls(np.zeros(TOTALS), np.zeros((PER_EXPERT, 0)))

    @classmethod
    def of(
        cls, settings: Settings, records: Floats, losses: "SummedLosses", arrivals: Arrivals | None = None
    ) -> "Sums":
        """Sum events as they were first settled: a correction is counted, but not scored.

        Experts that were present in no scored round are left out.
        """
        records, (sums, scored, errors, average) = np.asfortranarray(records[:, :OUTCOME]), losses
        totals, kinds = sums.totals, records[:, KIND]
        is_whole, is_late = kinds == WHOLE_ROUND, kinds == OBSERVED
        settles, foreign = is_whole | is_late, ~np.isnan(records[:, FOREIGN])
        counted = (
            *(kinds <= DECIDED, settles, scored, scored & is_whole & ~foreign, scored & foreign),
            *(np.isnan(records[:, TIME]), is_late, kinds == CORRECTED),
        )
        totals[:COUNTS] = [*map(np.count_nonzero, counted)]
        lags = records[:, KNOWN] - records[:, TIME]
        is_known = settles & ~np.isnan(lags)
        totals[KNOWN_OUTCOMES], totals[KNOWN_LAG] = np.count_nonzero(is_known), lags[is_known].sum()
        if arrivals:
            totals[LAG_ROUNDS] = (arrivals.rounds - records[:, ROUND]).sum(where=is_late)
            is_overdue = arrivals.committed > records[:, TIME] + DAY
            totals[COMMITTED_LATE] = np.count_nonzero(is_overdue & (kinds == DECIDED) & ~foreign)
        if errors is not None and average is not None:
            is_wild = wild_outcomes(errors[scored], average[scored])
            if settings.series:  # A large series' usual errors can be far beyond those of its neighbours.
                is_wild &= (np.abs(errors) > _TIMES_THE_FORECAST * np.abs(records[:, DECISION]))[scored]
            totals[WILD] = np.count_nonzero(is_wild)
        return sums

    @classmethod
    def of_tables(cls, ours: SumTable, theirs: SumTable) -> Self:
        """One group's sums of `loss_measures`. Of the counts, only that of the scored rounds is filled in."""
        totals, unmeasured = np.zeros(TOTALS), np.zeros(len(theirs))
        totals[SCORED] = ours.total("rounds")
        totals[LOSS : AVERAGE_ERROR + 1] = [*map(ours.total, _ISSUED_FIELDS)]
        experts = np.array([theirs.columns.get(field, unmeasured) for field in EXPERT_FIELDS])
        return cls(totals, experts, tuple(theirs.row_names))

    @classmethod
    def joining(cls, parts: Iterable[Self], names: tuple[str, ...] = ()) -> Self:
        """Add up the parts in order. The experts are those named, and then any others as they appear."""
        totals, experts = np.zeros(TOTALS), np.zeros((PER_EXPERT, len(names)))
        places = {name: place for place, name in enumerate(names)}
        last_names, where = names, np.arange(len(names))
        for part in parts:
            if part.names != last_names:
                last_names = part.names
                where = np.array([places.setdefault(name, len(places)) for name in last_names], np.int64)
                if len(places) > experts.shape[1]:
                    experts = np.hstack([experts, np.zeros((PER_EXPERT, len(places)))])
            totals += part.totals
            experts[:, where] += part.experts
        return cls(totals, experts[:, : len(places)], tuple(places))

    def numbers(self) -> Floats:
        return np.concatenate([self.totals, self.experts.ravel()])


class SummedLosses(NamedTuple):
    """Sums without their counts, the rounds that were scored, and any errors of ours and of the average."""

    sums: Sums
    scored: Bools
    errors: Floats | None
    average_errors: Floats | None


def summed_losses(settings: Settings, records: Floats, columns: tuple[str, ...]) -> SummedLosses:
    ours, theirs = loss_measures(settings, records, columns)
    sums, errors = Sums.of_tables(SumTable.of(ours), SumTable.of(theirs)), ours.values.get("error")
    is_scored = ~np.isnan(ours.values["loss"])
    return SummedLosses(sums, is_scored, errors, ours.values.get("average_error", errors))
