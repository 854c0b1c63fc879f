"""How the issued decisions stand against each rival: an expert, an arm, or the best fixed predictor."""

from collections.abc import Callable
from datetime import tzinfo
from importlib import import_module
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from attrs import define, field, frozen

from saol_es.history import Span
from saol_es.model import scores
from saol_es.model.events import ROUND, Floats
from saol_es.model.quantile_scores import CentralInterval, central_intervals
from saol_es.model.scores import Sums
from saol_es.model.times import to_local
from saol_es.replay.audit.findings import Comparator
from saol_es.replay.audit.selection import Selection
from saol_es.replay.scoring import Tables, enough_rounds, joining, quantile_measures, summed
from saol_es.replay.scoring.coverage import Stretch, worst_stretch

# In the problems without experts, the module that finds the rivals.
_FITTERS = {"regression": "linear", "classification": "linear", "convex": "points", "bandit": "bandit"}


class Rival(NamedTuple):
    """Sums over the scored rounds that a rival shared with us, in the order of `EXPERT_FIELDS`."""

    rounds: float
    loss: float
    our_loss: float
    our_expected_loss: float
    average_loss: float = 0.0
    squared_error: float = 0.0
    absolute_error: float = 0.0
    error: float = 0.0
    # Of `loss`, where that is an estimate.
    variance: float = 0.0

    @property
    def regret(self) -> float:
        return self.our_loss - self.loss

    @property
    def expected_regret(self) -> float:
        return self.our_expected_loss - self.loss


@frozen
class Fit:
    """Rivals that take a pass over the rounds to find."""

    rivals: dict[str, Rival]
    comparator: Comparator
    # An estimate of our own decisions' loss, where only foreign ones were played.
    shadow: Rival | None = None

    @classmethod
    def of_one(
        cls, selection: Selection, name: str, comparator: Comparator, losses: Callable[[Floats], Floats]
    ) -> "Fit":
        """`losses` gives the rival's loss in each of some scored records."""
        sums = np.zeros(3)
        for records, scored in selection.scored():
            sums += len(records), losses(records).sum(), scored.issued.sum()
        rounds, theirs, ours = sums.tolist()
        return cls({name: Rival(rounds, theirs, ours, ours)}, comparator)


@define
class Standing:
    """The sums of one selection, or of several added together with their rivals matched by name."""

    totals: Floats = field(factory=lambda: np.zeros(scores.TOTALS))
    rivals: dict[str, Rival] = field(factory=dict)
    extent: Span | None = None
    comparator: Comparator | None = None
    # NaN where the loss of our own decisions cannot be estimated.
    shadow_variance: float = 0.0
    # The scorer's tables of quantiles; and each interval's worst stretch, with its stream and its extent.
    quantiles: Tables = field(factory=dict)
    stretches: dict[CentralInterval, tuple[Stretch, str, Span | None]] = field(factory=dict)

    @classmethod
    def of(cls, selection: Selection) -> Self:
        """With experts, this reads only the tree of sums and the blocks at the ends."""
        stream, settings = selection.stream, selection.settings
        standing = cls._summed(stream.sums(selection.span), stream.extent(selection.span))
        if selection.first <= stream.replayed_rounds:
            # A what-if copy has the events of live rounds, but nobody issued its decisions.
            copied = stream.sums(selection.between(1, stream.replayed_rounds).span).totals
            live = copied[scores.SCORED] - copied[scores.BACKTESTED] - copied[scores.FOREIGN_ROUNDS]
            standing.totals[scores.BACKTESTED] += live
            standing.totals[scores.COMMITTED_LATE] -= copied[scores.COMMITTED_LATE]
        if standing.rounds and not settings.problem_type.has_experts:
            fit = import_module(f"{__package__}.{_FITTERS[settings.problem]}").fit(selection, standing.rounds)
            standing.rivals, standing.comparator = fit.rivals, fit.comparator
            if fit.shadow:
                standing.totals[scores.OWN_LOSS] = fit.shadow.loss
                standing.shadow_variance = fit.shadow.variance
            elif settings.problem_type.has_propensities:  # The plays gave our own choices no chance.
                standing.shadow_variance = np.nan
        return standing

    @classmethod
    def with_quantiles(cls, selection: Selection) -> Self:
        """Where the log issues quantiles, this also reads every round."""
        standing, settings = cls.of(selection), selection.settings
        if not (settings.quantiles and standing.rounds):
            return standing
        parts, numbers, covered = [], [], []
        for batch in selection.batches():
            measures = quantile_measures(settings, batch)
            parts.append(summed(measures))
            numbers.append(batch.records[:, ROUND].copy())
            covered.append(measures["intervals"].values["covered"].astype(np.float16))
        standing.quantiles, rounds = joining(parts), np.concatenate(numbers)
        for interval, row in zip(central_intervals(settings.quantiles), np.hstack(covered), strict=True):
            if stretch := worst_stretch(rounds, row, interval.nominal):
                extent = selection.stream.extent(selection.between(stretch.first, stretch.last).span)
                standing.stretches[interval] = stretch, selection.stream.name, extent
        return standing

    @classmethod
    def of_tables(cls, tables: Tables) -> Self:
        """Of one group's sums from the scorer. No comparator is fitted."""
        standing = cls._summed(Sums.of_tables(tables["issued"], tables["experts"]), None)
        opened, pending = tables["opened"].total("rounds"), tables["opened"].total("pending")
        standing.totals[[scores.OPENED, scores.SETTLED]] = opened, opened - pending
        standing.quantiles = tables if "quantiles" in tables else {}
        return standing

    @classmethod
    def _summed(cls, sums: Sums, extent: Span | None) -> Self:
        named = zip(sums.names, sums.experts.T.tolist(), strict=False)
        return cls(
            sums.totals.copy(), {name: Rival(*numbers) for name, numbers in named if numbers[0]}, extent
        )

    def add(self, other: Self) -> None:
        self.totals += other.totals
        self.shadow_variance += other.shadow_variance
        for name, rival in other.rivals.items():
            held = self.rivals.get(name)
            self.rivals[name] = Rival(*map(float.__add__, held, rival)) if held else rival
        if other.extent:
            self.extent = other.extent | (self.extent or other.extent)
        self.quantiles = joining([self.quantiles, other.quantiles])
        for interval, one in other.stretches.items():
            self.stretches[interval] = max(self.stretches.get(interval, one), one, key=itemgetter(0))
        if other.comparator and (self.comparator is None or self.comparator.is_exact):
            method = f"in each stream, {other.comparator.method}"
            self.comparator = Comparator(method=method, is_exact=other.comparator.is_exact)

    @property
    def rounds(self) -> int:
        return int(self.totals[scores.SCORED])

    @property
    def has_points(self) -> bool:
        """False where the experts gave nothing but quantiles."""
        overall = self.quantiles.get("quantiles")
        return not overall or overall.total("has_points") > 0

    @property
    def has_shadow(self) -> bool:
        """Whether some decisions were foreign, and the loss of this log's own is known."""
        return bool(self.totals[scores.FOREIGN_ROUNDS]) and not np.isnan(self.shadow_variance)

    def contenders(self) -> dict[str, Rival]:
        """The rivals that were present for long enough to be called the best."""
        enough = enough_rounds(self.rounds, max((rival.rounds for rival in self.rivals.values()), default=0))
        return {name: rival for name, rival in self.rivals.items() if rival.rounds >= enough}

    def ranked(self) -> list[tuple[str, Rival]]:
        """Best first, with the brief rivals after all the others."""
        contenders = self.contenders()
        return sorted(self.rivals.items(), key=lambda named: (named[0] not in contenders, *_by_regret(named)))

    def best(self) -> tuple[str, Rival] | tuple[None, None]:
        return min(self.contenders().items(), key=_by_regret) if self.rivals else (None, None)

    def furthest_ahead(self) -> tuple[str, Rival]:
        """The rival that gives the greatest regret, however brief it was."""
        return min(self.rivals.items(), key=_by_regret)


def times_of(extent: Span | None, zone: tzinfo) -> dict[str, Any]:
    ends = (extent.earliest, extent.latest) if extent else (np.inf, np.inf)
    return {name: to_local(end, zone) for name, end in zip(("earliest", "latest"), ends, strict=True)}


def _by_regret(named: tuple[str, Rival]) -> tuple[float, float]:
    # One huge loss of ours can round every regret to the same number, so ties go to the least loss.
    return -named[1].regret, named[1].loss
