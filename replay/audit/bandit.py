"""Estimates of what each arm would have lost, from the plays and their logged propensities."""

import numpy as np

from saol_es.model.events import FOREIGN, PAIRED, PROPENSITY, Floats
from saol_es.model.problems import issued_decisions
from saol_es.replay.audit.findings import Comparator
from saol_es.replay.audit.selection import Selection
from saol_es.replay.audit.standing import Fit, Rival

_METHOD = "each arm's loss is estimated from its plays, by self-normalised inverse propensity weights"


def _weights(records: Floats) -> tuple[Floats, Floats, Floats]:
    """Presence and importance weights, with a row for each arm and one for our own rule; and propensities."""
    shares, rounds = PAIRED.context(records).T, np.arange(len(records))
    played, is_foreign = issued_decisions(records).astype(np.int64), ~np.isnan(records[:, FOREIGN])
    our_chances = np.nan_to_num(shares[played, rounds])
    chances = np.where(is_foreign, records[:, PROPENSITY], our_chances)
    present = np.vstack([~np.isnan(shares), np.ones(len(records))])
    weights = np.zeros_like(present)
    weights[played, rounds], weights[-1] = 1 / chances, our_chances / chances
    return present, weights * present, chances


def fit(selection: Selection, rounds: int) -> Fit:
    settings, arms = selection.settings, selection.stream.columns
    low, high = settings.bounds or (0.0, 1.0)
    sums, heaviest = np.zeros((7, len(arms) + 1)), np.zeros(len(arms) + 1)
    for records, scores in selection.scored():
        present, weights, chances = _weights(records)
        excess, spreads = scores.issued - low, weights * weights * (1 - chances)
        spreads[-1] *= ~np.isnan(records[:, FOREIGN])  # Our own plays' losses are known.
        sums += [
            *(present.sum(axis=1), present @ scores.issued, weights.sum(axis=1), weights @ excess),
            *(spreads.sum(axis=1), spreads @ excess, spreads @ (excess * excess)),
        ]
        heaviest = np.maximum(heaviest, spreads.max(axis=1))
    shared, ours, mass, weighted, spread, first_moment, second_moment = sums
    played = np.flatnonzero(mass[:-1] > 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.where(mass > 0, weighted / mass, (high - low) / 2)
        scatter = np.maximum(second_moment - 2 * means * first_moment + means * means * spread, 0.0)
        variances = np.where(mass > 0, scatter * (shared / mass) ** 2, 0.0)
    # A few plays can agree by luck. So allow for one more of the rarest kind, and for the rounds that no
    # play stands for, being off by half the range.
    variances += ((high - low) / 2) ** 2 * (heaviest + np.maximum(shared - mass, 0.0) ** 2)
    columns = np.stack([shared, shared * (low + means), ours, variances]).T.tolist()
    rivals = [Rival(count, loss, our, our, variance=variance) for count, loss, our, variance in columns]
    unplayed = np.count_nonzero(shared[:-1]) - len(played)
    note = f"; arms never played ({unplayed:,}) are left out" if unplayed else ""
    return Fit(
        {arms[arm]: rivals[arm] for arm in played},
        Comparator(method=_METHOD + note, is_exact=False),
        shadow=rivals[-1],
    )
