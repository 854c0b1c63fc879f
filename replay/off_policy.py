"""The one estimate of what another policy would have lost, where a log has only the played arms' losses.

It is doubly robust (Dudik, Langford and Li, 2011). An arm is charged a mean loss in every round that the
policy gives it, and that is corrected by each reward's residual, weighted by

    the policy's chance of the arm / (the logged chance * the arm's rate of arrival).

The mean is fitted with the same weights, so the corrections add up to 0 over all the rounds.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from attrs import evolve, frozen

from saol_es.model.events import DECIDED, FOREIGN, KIND, PAIRED, PROPENSITY, Events, Floats
from saol_es.model.problems import issued_decisions
from saol_es.model.problems.paired import played_losses
from saol_es.model.sum_tables import Measures, SumTable

# Another system's plays must fall short of the policy's by this many standard errors to show that it
# never makes some of the policy's choices.
_SURE = 5.0
_FEW = 6.0


def _plays(records: Floats) -> tuple[Floats, Floats]:
    """With a row for each column: 1 where it was played, and its loss there, if that has arrived."""
    columns = np.arange(PAIRED.context(records).shape[1])[:, None]
    is_played = columns == issued_decisions(records)
    return 1.0 * is_played, np.where(
        is_played & (records[:, KIND] != DECIDED), played_losses(records), np.nan
    )


def sum_rewards(batches: Iterable[Events]) -> SumTable:
    """For each arm that was played: its `rounds`, its `rewards`, and the sums of their losses and squares."""
    tables = [SumTable.of_rows((), (), ())]
    for rounds in batches:
        played, losses = _plays(rounds.records)
        rewards = np.where(played, ~np.isnan(losses), np.nan)
        tables.append(
            SumTable.of(Measures(rounds.columns, {"rewards": rewards, "loss": losses, "squares": losses**2}))
        )
    return SumTable.joining(tables)


def _by_arm(arms: Sequence[str], table: SumTable, values: Floats, otherwise: float) -> Floats:
    """The value in each arm's row of a table, or `otherwise` where it has none."""
    known = {arm: value for arm, value in zip(table.row_names, values, strict=True) if np.isfinite(value)}
    return np.array([known.get(arm, otherwise) for arm in arms])


@frozen
class Estimator:
    # From `sum_rewards`, over the rounds that are to be compared.
    rewards: SumTable

    def _mean(self, field: str) -> float:
        return self.rewards.total(field) / max(self.rewards.total("rewards"), 1)

    def _noise(self) -> float:
        """The greatest variance of any arm's losses, or of all: a rare arm has not shown its own tails."""
        counts = self.rewards["rewards"].clip(1)
        by_arm = self.rewards["squares"] / counts - (self.rewards["loss"] / counts) ** 2
        return max(self._mean("squares") - self._mean("loss") ** 2, float(by_arm.max(initial=0.0)))

    @np.errstate(divide="ignore", invalid="ignore")
    def measures(self, rounds: Events, policy: Floats) -> Measures:
        """What to sum. `policy` has a row of chances for each column, with NaN where that is not offered."""
        records, rewards = rounds.records, self.rewards
        rates = _by_arm(rounds.columns, rewards, rewards["rewards"].clip(1) / rewards["rounds"], 1.0)[:, None]
        means = _by_arm(rounds.columns, rewards, rewards["loss"] / rewards["rewards"], self._mean("loss"))
        (played, losses), is_foreign = _plays(records), ~np.isnan(records[:, FOREIGN])
        # Another system tells only the chance of what it played, so each play stands for 1 / chance rounds.
        chances = np.where(is_foreign, records[:, PROPENSITY], PAIRED.context(records).T)
        reached = np.where(chances > 0, policy * np.where(is_foreign, played / chances, 1.0), 0.0)
        weights = np.where(np.isnan(losses), 0.0, policy / (chances * rates))
        spreads, residuals = weights * weights * (1 - chances * rates), (losses - means[:, None]) / rates
        return Measures(
            rounds.columns,
            {
                "share": policy,
                "weight": weights,
                "weighted_loss": weights * losses,
                "weighted_squares": weights * losses * losses,
                "spread": spreads,
                "spread_loss": spreads * losses,
                "spread_squares": spreads * losses * losses,
                "expected_spread": reached * policy * (1 / (chances * rates) - 1),
                "unreached": policy - reached,
                "unreached_variance": is_foreign * reached * reached * (1 - chances),
                "issued_loss": policy * (means @ played + np.nansum(residuals, axis=0)),
                "issued_variance": policy * np.nansum(residuals * residuals * (1 - rates), axis=0),
            },
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def estimate(self, sums: SumTable) -> SumTable:
        """From the sums of `measures`: the policy's `loss` beside `our_loss`, by group of rounds and arm.

        One fit to all the groups serves each of them, so they add up. Where there is only one, the `variance`
        is that of the difference, and `without_chance` counts the rounds in which the log could not have
        played the policy's choice.
        """
        # Each arm's mean loss where the policy chooses it, and what scales its weights to those rounds.
        share, weight, weighted_loss = (
            np.bincount(sums.places, sums[field])[sums.places]
            for field in ("share", "weight", "weighted_loss")
        )
        means = np.where(weight > 0, weighted_loss / weight, self._mean("loss"))
        scales = np.where(weight > 0, share / weight, 0.0)
        scatter = sums["spread_squares"] - 2 * means * sums["spread_loss"] + means * means * sums["spread"]
        # Rare plays can agree by luck, or not happen at all. So the variance is at least what the logged
        # chances lead one to expect, and the rounds that no reward stands for add to it.
        missed = (share - weight).clip(0)
        noise = np.fmax(sums["weighted_squares"] / weight - means * means, self._noise())
        variance = np.maximum(scatter * scales**2, noise * sums["expected_spread"]) + noise * missed**2
        # A mean of few rewards is far from normal, above all where losses are skewed.
        variance *= 1 + _FEW / (1 + np.fmax(weight**2 / sums["spread"], 0.0))
        is_unreached = sums["unreached"] > _SURE * np.sqrt(sums["unreached_variance"])
        return evolve(
            sums,
            columns={
                "rounds": sums["share"],
                "loss": sums["share"] * means + scales * (sums["weighted_loss"] - means * sums["weight"]),
                "our_loss": sums["issued_loss"],
                "variance": variance + sums["issued_variance"],
                "without_chance": is_unreached * sums["unreached"],
            },
        )
