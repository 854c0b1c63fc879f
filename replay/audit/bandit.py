"""Estimates of what each arm would have lost, from the plays and their logged chances."""

import numpy as np
from attrs import evolve

from saol_es.model.events import PAIRED
from saol_es.model.sum_tables import SumTable, Tables, joining, summed
from saol_es.replay.audit.findings import Comparator
from saol_es.replay.audit.selection import Selection
from saol_es.replay.off_policy import Estimator, sum_rewards

_METHOD = "each arm's loss is a doubly robust estimate, which allows for the rewards that never came"


def estimated_arms(selection: Selection, rounds: int) -> tuple[Tables, Comparator]:
    """Each arm is the policy of playing it whenever it is offered. The "shadow" is this log's own rule."""
    estimator, parts = Estimator(sum_rewards(selection.batches())), []
    for batch in selection.batches():
        shares = PAIRED.context(batch.records).T
        policies = {"arms": np.where(np.isnan(shares), shares, 1.0), "shadow": shares}
        parts.append(summed({name: estimator.measures(batch, policy) for name, policy in policies.items()}))
    arms, own = joining(parts).values()
    found = estimator.estimate(arms)
    columns = {
        "rounds": arms["share"],
        "loss": found.loss,
        "our_loss": found.issued_loss,
        "variance": found.variance,
    }
    rivals = evolve(arms, columns=columns).take((arms["weight"] > 0) & (found.without_chance == 0))
    left_out = len(arms) - len(rivals)
    note = f"; arms with no reward, or no chance in some rounds ({left_out:,}), are left out" * bool(left_out)
    # The shadow's loss is shown beside the sum of the rewards that came, so it is put on the same rounds.
    loss, issued, variance, without_chance = (field.sum() for field in estimator.estimate(own))
    scale = np.nan if without_chance else rounds / own.total("share")
    sums = [estimator.rewards.total("loss") + scale * (loss - issued), scale * scale * variance]
    tables = {"experts": rivals, "shadow": SumTable.of_rows([""], ("own_loss", "variance"), sums)}
    return tables, Comparator(method=_METHOD + note, is_exact=False)
