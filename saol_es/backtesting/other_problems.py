"""A backtest with no forecasts to compare: the audit's rivals, and repeating the last outcome."""

from typing import Any

import numpy as np

from saol_es.backtesting.contest import COMBINED
from saol_es.backtesting.verdicts import NOTHING_LEARNED, pair, shown
from saol_es.backtesting.view import ScoreTable, known_figure
from saol_es.display import Table
from saol_es.display.figures import compared, title_of
from saol_es.history import History
from saol_es.model.events import OUTCOME, Floats
from saol_es.model.losses import scalar_loss
from saol_es.replay.audit import Audit
from saol_es.replay.scoring.rivals import LAST_OUTCOME, RIVALS, newest_known_outcomes
from saol_es.replay.scoring.verdict import Verdict, unbeaten


def without_forecasts(history: History, audit: Audit, losses: Floats) -> tuple[Table, tuple[Verdict, ...]]:
    """The scores and the verdict, given the loss of each round."""
    streams, figure = [*map(history.stream, history.tips())], known_figure(audit)
    newest = np.concatenate([*map(newest_known_outcomes, streams)])
    informed = ~np.isnan(newest + losses)
    rows = [(COMBINED, audit.rounds, audit.loss, audit.loss), *(row[:4] for row in audit.experts.rows)]
    # An outcome is a rival only where it could be a decision.
    if informed.any() and not history.settings.layout.is_paired:
        outcomes = np.concatenate([batch.records[:, OUTCOME] for one in streams for batch in one.rounds()])
        theirs = scalar_loss(history.settings)(newest[informed], outcomes[informed])
        rows.append((LAST_OUTCOME, len(theirs), theirs.sum(), losses[informed].sum()))
    names, rounds, *sums = zip(*rows, strict=True)
    means, ours = np.array(sums) / rounds
    # Of a rival we know only the loss, which gives one of these.
    errors: dict[str, Any] = {
        name: [getattr(audit, name)] + [None] * (len(rows) - 1)
        for name in ("rmse", "mae", "bias", "error_rate")
    }
    errors[figure] = np.sqrt(means) if figure == "rmse" else means
    scores = ScoreTable(
        {"name": names, "rounds": rounds, **errors, "mean_loss": means, "combined_loss": ours}, audit
    )
    return scores, (_verdict(audit, scores, has_learned=bool(informed.any())),)


def _verdict(audit: Audit, scores: Table, has_learned: bool) -> Verdict:
    (ours, best, *rest), figure = scores, known_figure(audit)
    last = {
        row["name"]: pair(figure, row) for row in rest if audit.comparator and row["name"] == LAST_OUTCOME
    }
    stated = f"{title_of(figure)} is {shown(figure, ours)}"
    gaps = f"{compared(*pair(figure, best))} that of the best fixed choice in hindsight ({best['name']})"
    gaps += "".join(f", and {compared(*both)} that of {RIVALS[name]}" for name, both in last.items())
    if not has_learned:
        return Verdict(kind="nothing_learned", of="points", headline=NOTHING_LEARNED, detail=f"the {stated}.")
    if unbeaten(last):
        return Verdict(
            kind="not_helped",
            of="points",
            headline=f"Learning did not help against {RIVALS[LAST_OUTCOME]}",
            detail=f"its {stated}, {gaps}.",
            unbeaten=unbeaten(last),
        )
    return Verdict(kind="compared", of="points", headline=f"The {stated}", detail=f"that is {gaps}.")
