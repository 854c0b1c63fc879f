"""A backtest, as people read it: whether combining helped, and then the scores."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

from saol_es.backtesting.contest import COMBINED
from saol_es.display import Table, View, text_of
from saol_es.display.figures import readable
from saol_es.model.problems import PROBLEMS
from saol_es.replay.audit import Audit
from saol_es.replay.audit.view import SERIES_TITLE
from saol_es.replay.scoring.rivals import LAST_OUTCOME
from saol_es.replay.scoring.verdict import Verdict
from saol_es.writing.receipt import Receipt

_OF_POINTS = [
    *("rmse", "mae", "bias", "mean_loss", "skill", "mean_weight", "dm", "p_value"),
    *("combined_rmse", "combined_loss", "scaled_loss", "combined_scaled_loss"),
]
_OF_QUANTILE_TESTS = ("wis_dm", "wis_p_value", "scaled_wis", "combined_scaled_wis")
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

    def __init__(self, columns: Mapping[str, Any], audit: Audit) -> None:
        super().__init__(columns)
        self._hidden = [
            "combined_loss" if audit.loss_function == "square" else "combined_rmse",
            *["mean_loss"] * (known_figure(audit) != "mean_loss"),
            *(_OF_QUANTILE_TESTS if audit.has_points else _OF_POINTS),
        ]

    def shown(self) -> Table:
        # Our figure on another's rounds matters only where some expert was absent.
        is_other, groups = [name != LAST_OUTCOME for name in self["name"]], self["name"].count(COMBINED)
        ours = (name for name in self.names if name.startswith("combined_"))
        hidden = self._hidden + [
            name for name in ours if len({*compress(self[name], is_other)} - {None}) <= groups
        ]
        figures = set(self.names[self.names.index("rounds") + 1 :]) - set(hidden)
        rows = [row for row in self if any(row[name] is not None for name in figures)]
        return readable(Table.from_dicts(rows), hidden=hidden) or Table({})


def known_figure(audit: Audit) -> str:
    """The column that people know its loss by."""
    name = {"square": "rmse", "absolute": "mae", "zero-one": "error_rate"}.get(audit.loss_function, "")
    return name if name in PROBLEMS[audit.problem].figures else "mean_loss"
