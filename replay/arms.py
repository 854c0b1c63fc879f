"""How each arm of a router has fared lately, for monitoring. Nothing is replayed."""

from collections import Counter

import numpy as np

from saol_es.display import Table
from saol_es.history import History, Span
from saol_es.model.events import DECIDED, KIND, ROUND
from saol_es.model.problems import issued_decisions
from saol_es.model.sum_tables import ratio
from saol_es.replay.off_policy import sum_rewards


def arms_of(history: History, stream: str, last_rounds: int) -> Table:
    """A row for each arm that was played in a stream's last rounds, busiest first.

    A play is `overdue` if it follows the arm's newest rewarded one, and has waited twice the mean lag.
    """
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
    table = table.take(np.argsort(-table["rounds"], kind="stable"))
    return Table(
        {
            "arm": table.row_names,
            "plays": table["rounds"].astype(int),
            "rewards": table["rewards"].astype(int),
            "mean_loss": ratio(table["loss"], table["rewards"]),
            "overdue": [overdue[arm] for arm in table.row_names],
        }
    )
