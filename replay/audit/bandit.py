"""Estimates of what each arm would have lost, from the plays and their logged chances."""

import numpy as np

from saol_es.model.events import PAIRED
from saol_es.model.sum_tables import SumTable, Tables, joining, summed
from saol_es.replay.audit.findings import Comparator
from saol_es.replay.audit.selection import Selection
from saol_es.replay.off_policy import Estimator, sum_rewards


def estimated_arms(selection: Selection, rounds: int) -> tuple[Tables, Comparator]:
    """Each arm is the policy of playing it whenever it is offered. The "shadow" is this log's own rule."""
    estimator, parts = Estimator(sum_rewards(selection.batches())), []
    for batch in selection.batches():
        shares = PAIRED.context(batch.records).T
        policies = {"arms": np.where(np.isnan(shares), shares, 1.0), "shadow": shares}
        parts.append(summed({name: estimator.measures(batch, policy) for name, policy in policies.items()}))
    sums = joining(parts)
    arms, own = estimator.estimate(sums["arms"]), estimator.estimate(sums["shadow"]).total
    rivals = arms.take((sums["arms"]["weight"] > 0) & (arms["without_chance"] == 0))
    method = "each arm's loss is a doubly robust estimate, which allows for the rewards that never came"
    if left_out := len(arms) - len(rivals):
        method += f"; arms with no reward, or no chance in some rounds ({left_out:,}), are left out"
    # The shadow's loss is shown beside the sum of the rewards that came, so it is put on the same rounds.
    scale = np.nan if own("without_chance") else rounds / own("rounds")
    loss = estimator.rewards.total("loss") + scale * (own("loss") - own("our_loss"))
    shadow = SumTable.of_rows([""], ("own_loss", "variance"), [loss, scale * scale * own("variance")])
    return {"experts": rivals, "shadow": shadow}, Comparator(method=method, is_exact=False)
