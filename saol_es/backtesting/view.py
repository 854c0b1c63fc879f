"""A backtest, as people read it: whether combining helped, and then the scores."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, Self

from saol_es.backtesting.scores import known_figure
from saol_es.display import Table, View, text_of
from saol_es.display.figures import readable
from saol_es.replay.audit import Audit
from saol_es.replay.audit.view import SERIES_TITLE
from saol_es.replay.scoring.rivals import LAST_OUTCOME
from saol_es.replay.scoring.verdict import Verdict
from saol_es.writing.receipt import Receipt

_OF_POINTS = [
    *("rmse", "mae", "bias", "mean_loss", "skill", "mean_weight", "dm", "p_value"),
    *("combined_rmse", "combined_loss", "scaled_loss", "combined_scaled_loss"),
]
_KEYS = {
    "scaled loss": (
        "Scaled scores count each series in units of its experts' mean, so that small series matter too. "
        "They are what is tested."
    ),
    "skill": "Skill is the share of the plain average's loss that is saved.",
    "WIS": "WIS is the weighted interval score: lower is better.",
    "p": "DM is the Diebold-Mariano statistic, positive where combined did better, and p is its p-value.",
}


def backtest_view(
    verdicts: Sequence[Verdict], scores: Table, split: Table | None, audit: Audit, receipt: Receipt
) -> View:
    quantiles = audit.quantiles
    streams = f" in {len(audit.streams):,} streams" if audit.streams else ""
    facts = {
        "rounds": f"{audit.rounds:,}{streams}",
        "series": audit.panel and audit.panel.series,
        "times": audit.earliest and f"{text_of(audit.earliest)} to {text_of(audit.latest)}",
        "with no outcome": audit.pending or None,
        "with no forecast": audit.unscored or None,
        "rows set aside": receipt.rejected or None,
        "rows skipped": receipt.skipped or None,
        "timing": audit.timing,
    }
    tables: dict[str, Table | None] = {
        "Scores": scores.shown(),
        "Intervals": readable(quantiles.intervals, hidden=["nominal"]) if quantiles else None,
        "Quantiles": readable(quantiles.levels) if quantiles and not quantiles.intervals else None,
    }
    if audit.series:  # A row for each forecaster in each series would be far too many to read.
        tables[SERIES_TITLE] = audit.view().tables[SERIES_TITLE]
    elif split:
        tables[f"Scores by {split.names[0]}"] = split.shown() if "name" in split.names else readable(split)
    keys = [words for name, words in _KEYS.items() if name in (tables["Scores"] or Table({})).names]
    notes = [*receipt.notices, *audit.cautions(), *keys]
    return View("Backtest", facts, tables, list(map(str, verdicts)), notes, ranked=["Scores", SERIES_TITLE])


class ScoreTable(Table):
    """Scores that are shown rounded, and without the columns that would only repeat others."""

    _hidden: Sequence[str] = ()

    @classmethod
    def of(cls, columns: Mapping[str, Any], audit: Audit) -> Self:
        scores, loss = cls(columns), audit.loss_function
        hidden = ["mean_loss"] * (known_figure(audit) != "mean_loss") + [
            "combined_loss" if loss == "square" else "combined_rmse"
        ]
        # Our figure on another's rounds matters only where some expert was absent.
        is_other = [name != LAST_OUTCOME for name in scores["name"]]
        for beside in (name for name in scores.names if name.startswith("combined_")):
            if len({*compress(scores[beside], is_other)} - {None}) <= scores["name"].count("combined"):
                hidden.append(beside)
        scores._hidden = hidden + (
            ["wis_dm", "wis_p_value", "scaled_wis", "combined_scaled_wis"] if audit.has_points else _OF_POINTS
        )
        return scores

    def shown(self) -> Table:
        figures = set(self.names) - {*self._hidden, *self.names[: self.names.index("rounds") + 1]}
        rows = [row for row in self if any(row[name] is not None for name in figures)]
        return readable(Table.from_dicts(rows), hidden=self._hidden) or Table({})
