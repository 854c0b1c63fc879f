"""Estimates of what each arm would have lost, from the plays and their logged chances."""

import numpy as np

from saol_es.model.events import PAIRED
from saol_es.model.sum_tables import SumTable
from saol_es.replay.audit.findings import Comparator
from saol_es.replay.audit.selection import Selection
from saol_es.replay.audit.standing import Fit, Rival
from saol_es.replay.off_policy import Estimator, sum_rewards

_METHOD = "each arm's loss is a doubly robust estimate, which allows for the rewards that never came"


def fit(selection: Selection, rounds: int) -> Fit:
    """Each arm is the policy of playing it whenever it is offered. The shadow is this log's own rule."""
    estimator, of_arms, of_shadow = Estimator(sum_rewards(selection.batches())), [], []
    for batch in selection.batches():
        shares = PAIRED.context(batch.records).T
        of_arms.append(SumTable.of(estimator.measures(batch, np.where(np.isnan(shares), shares, 1.0))))
        of_shadow.append(SumTable.of(estimator.measures(batch, shares)))
    arms, own = SumTable.joining(of_arms), SumTable.joining(of_shadow)
    rows = zip(
        arms.row_names,
        np.column_stack([arms["share"], arms["weight"], *estimator.estimate(arms)]).tolist(),
        strict=True,
    )
    rivals = {
        arm: Rival(offered, loss, issued, issued, variance=variance)
        for arm, (offered, weight, loss, issued, variance, without_chance) in rows
        if weight and not without_chance
    }
    left_out = len(arms) - len(rivals)
    note = f"; arms with no reward, or no chance in some rounds ({left_out:,}), are left out" * bool(left_out)
    # The shadow's loss is shown beside the sum of the rewards that came, so it is put on the same rounds.
    loss, issued, variance, without_chance = (float(field.sum()) for field in estimator.estimate(own))
    scale, seen = rounds / own.total("share"), estimator.rewards.total("loss")
    shadow = Rival(rounds, seen + scale * (loss - issued), seen, seen, variance=scale * scale * variance)
    return Fit(rivals, Comparator(method=_METHOD + note, is_exact=False), None if without_chance else shadow)
