"""How each arm of a router has fared lately, for monitoring. Nothing is replayed."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from saol_es.history import History, Span
from saol_es.model.events import DECIDED, KIND, ROUND
from saol_es.model.problems import issued_decisions
from saol_es.replay.off_policy import sum_rewards


class ArmHealth(NamedTuple):
    plays: int
    rewards: int
    mean_loss: float | None
    # The plays after its newest rewarded one that have waited for over twice the stream's mean lag.
    overdue: int


def arms_of(history: History, stream: str, last_rounds: int) -> dict[str, ArmHealth]:
    """Each arm that was played in a stream's last rounds."""
    events = history.stream(stream)
    totals = events.sums()["totals"]
    overdue_before = events.round_count - 2 * totals.total("lag_rounds") / max(
        totals.total("late_outcomes"), 1
    )
    batches = list(events.rounds(Span(first=max(events.round_count - last_rounds + 1, 1))))
    table, overdue = sum_rewards(batches), Counter[str]()
    for batch in batches:
        plays = np.column_stack([issued_decisions(batch.records), batch.records[:, [KIND, ROUND]]])
        for column, kind, number in plays[~np.isnan(plays[:, 0])].tolist():
            arm = batch.columns[int(column)]
            overdue[arm] = overdue[arm] + int(number < overdue_before) if kind == DECIDED else 0
    sums = zip(table.row_names, table["rounds"], table["rewards"], table["loss"].tolist(), strict=True)
    return {
        arm: ArmHealth(int(plays), int(rewards), loss / int(rewards) if rewards else None, overdue[arm])
        for arm, plays, rewards, loss in sums
    }
