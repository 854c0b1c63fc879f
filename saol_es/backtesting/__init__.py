"""A backtest in one call: ingest into a log in memory, then score it beside the simple alternatives."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from attrs import frozen

from saol_es.backtesting import frames
from saol_es.backtesting.contest import Contest
from saol_es.backtesting.other_problems import without_forecasts
from saol_es.backtesting.plot import figure_of
from saol_es.backtesting.scores import require_split, scores_of
from saol_es.backtesting.verdicts import verdicts_on
from saol_es.backtesting.view import backtest_view
from saol_es.combining import ingested
from saol_es.display import Displayed, Table, View
from saol_es.history import History
from saol_es.model.errors import InputError
from saol_es.model.events import Floats
from saol_es.model.options import Option
from saol_es.model.quantile_scores import level_name
from saol_es.model.setting_values import SettingOptions
from saol_es.replay.audit import Audit, audit
from saol_es.replay.export import export, export_table
from saol_es.replay.report import report_of_backtest
from saol_es.replay.scoring.verdict import Verdict
from saol_es.storage import Location
from saol_es.writing.intake import Listener
from saol_es.writing.reading import ReadingOptions
from saol_es.writing.receipt import Receipt

__all__ = ["Backtest", "backtest"]


@frozen(eq=False, repr=False)
class Backtest(Displayed):
    """What combining would have given, had it run live. Print it, or show it in a notebook.

    Attributes:
        verdict, verdicts: Whether combining helped, in words; and as data, for the points and any quantiles.
        scores: A `Table` with a row for "combined", "average", "mlpol", "median", "last outcome" and each
            expert. It has `rmse`, `mae`, `bias`, `skill`, `mean_weight`, and a Diebold-Mariano test against
            "combined" (`dm`, `p_value`). Its `to_pandas()` and `to_polars()` make a data frame of it.
            A panel's leads with `scaled_loss`, which is what is tested.
        decisions: A row for each round, with its `decision`, any quantiles, `outcome` and `loss`. It is the
            kind of frame that came in, or an Arrow table. Where each round came from one row of a frame,
            the rows and the index are that frame's, and a row that made no round is blank.
        weights: The same rows, with a column for each expert.
        split: `scores_by(by)`, if the backtest was given `by`.
        audit, receipt: The `Audit` of the run, and the `Receipt` for the table.

    >>> rows = [{"y": day % 7, "high": day % 7 + 1, "low": day % 7 - 3} for day in range(100)]
    >>> result = saol_es.backtest(rows)
    >>> result.scores["name"], result.scores["rmse"][-2:]
    (('combined', 'average', 'mlpol', 'median', 'last outcome', 'high', 'low'), (1.0, 3.0))
    >>> result.verdict[:17], result.weights.column_names
    ('Combining helped:', ['high', 'low'])
    """

    verdicts: tuple[Verdict, ...]
    scores: Table
    decisions: Any
    weights: Any
    split: Table | None
    audit: Audit
    receipt: Receipt
    # Only the forecast problem has one.
    _contest: Contest | None

    __repr__ = Displayed.__str__

    def view(self) -> View:
        return backtest_view(self.verdicts, self.scores, self.split, self.audit, self.receipt)

    @property
    def verdict(self) -> str:
        """Whether combining helped, in words. It is of the quantiles, if the experts gave nothing else."""
        return str(self.verdicts[0])

    def scores_by(self, by: str) -> Table:
        """The scores within each "stream", "series", "horizon", or period from "day" to "year"."""
        require_split(by)
        return scores_of(self._forecasts("scores_by"), by)

    def plot(
        self, stream: str | None = None, horizon: str | None = None, *, series: str | None = None
    ) -> Any:
        """A plotly figure of the forecasts, the weights, and the loss saved against the plain average.

        Args:
            stream, series: Which to draw, if there are several. By default it is the first.
            horizon: Likewise, such as "2d", where a time is forecast more than once.
        """
        return figure_of(self._forecasts("plot"), stream, series, horizon)

    def _forecasts(self, method: str) -> Contest:
        if self._contest is None:
            raise InputError(f"{method} compares forecasts, and this is a backtest of {self.audit.problem}.")
        return self._contest

    def as_json(self) -> dict[str, Any]:
        shown = {
            "scores": self.scores,
            "verdict": self.verdict,
            "verdicts": self.verdicts,
            "timing": self.audit.timing,
            "split": self.split,
        }
        return {"rounds": self.audit.rounds, **shown, "audit": self.audit, "receipt": self.receipt.as_dict()}


class BacktestOptions(SettingOptions, ReadingOptions, total=False):
    append: bool
    arrival_order: bool
    corrections: bool
    rejects: bool


def backtest(
    table: Any,
    *more: Any,
    by: str | None = None,
    decisions: Location | None = None,
    report: Location | None = None,
    verbatim: bool = False,
    on_batch: Listener = None,
    **options: Unpack[BacktestOptions],
) -> Backtest:
    """Combine a table's forecasts as a live run would have, in memory, and score the result.

    Args:
        table, more: All that `Ledger.ingest` takes: data frames, files, folders, or a list of dicts.
        by: Also give the scores for each "stream", "series", "horizon", or period such as "month".
        decisions, verbatim: A file to which `export` writes every decision, with its weights.
        report: A file for the web page of `report`.
        on_batch, **options: Those of `ingest`, such as `outcome`, and those of `open`, such as `quantiles`.

    >>> rows = [{"y": day % 7, "high": day % 7 + 1, "low": day % 7 - 3} for day in range(100)]
    >>> combined, average = list(saol_es.backtest(rows, loss="absolute").scores)[:2]
    >>> combined["mae"] < average["mae"] == 1
    True
    """
    require_split(by)
    sources = [one for some in (table, *more) for one in (some if isinstance(some, list | tuple) else [some])]
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    for out in map(Path, filter(None, (decisions, report))):
        places = (out, *out.resolve().parents) if out.exists() else ()
        if str(out) == "-" or any(one.exists() and any(map(one.samefile, places)) for one in paths):
            raise InputError(f"{out} is the input or the standard output. Name another file to write to.")
    batches: list[Receipt] = []

    def note(batch: Receipt) -> None:
        batches.append(batch)
        if on_batch:
            on_batch(batch)

    with (
        ingested([table, *more], **options, on_batch=note) as (ledger, receipt),
        ThreadPoolExecutor(1) as pool,
    ):
        history = ledger.history().as_issued()
        # The weights take a replay, which runs beside the rest.
        exporting = pool.submit(export_table, history, weights=True)
        audited, contest = _audited(history, by), None
        if audited.problem == "forecast":
            # What came through a pipe cannot be read again.
            logged = None if Path("-") in paths else _logged_quantiles([table, *more], history, **options)
            contest = Contest(history, audited, logged)
        rounds, weights = frames.decisions_and_weights(exporting.result())
        framing = pool.submit(frames.like, sources[0], history, batches, rounds, weights)
        if contest:
            contest.weigh(weights)
            scores, split = scores_of(contest), by and scores_of(contest, by)
            verdicts = tuple(verdicts_on(contest, scores, rounds["offset"].to_numpy()))
        else:
            scores, verdicts = without_forecasts(history, audited, rounds["loss"].to_numpy())
            split = audited.streams if by == "stream" else audited.periods or audited.horizons
        if decisions:
            export(history, decisions, weights=True, verbatim=verbatim)
        if report:
            names = [path.resolve().name for path in paths if str(path) != "-"]
            title = " of ".join(["Backtest", *names[:1]]) + f" and {len(names) - 1:,} more" * (len(names) > 1)
            report_of_backtest(history, report, title, verdicts[0])
        rounds, weights = framing.result()
    return Backtest(verdicts, scores, rounds, weights, split or None, audited, receipt, contest)


def _audited(history: History, by: str | None) -> Audit:
    """A panel's bound would take one more replay, to say little of any but the largest series."""
    has_forecasts = history.settings.problem == "forecast"
    parts = by if by == "series" or not (has_forecasts or by == "stream") else None
    audited = audit(history, by=parts, bound=not history.settings.series).as_backtest()
    # Where a logged decision is all that a round has, the audit scores that, and we have no score.
    if not audited.rounds or (has_forecasts and not audited.experts):
        raise InputError(
            "no row has both a forecast and an outcome, so there is nothing to score. Name the outcome's "
            "column with ",
            *(Option("outcome"), ", or give the file of outcomes too."),
        )
    return audited


def _logged_quantiles(sources: Sequence[Any], history: History, **options: Any) -> Floats | None:
    """For each round, the quantiles of the model that `decision` names, if it has any.

    A log has no place for another system's quantiles, so the model is read again as a log's only expert.
    """
    model, levels = options.pop("decision", None), history.settings.quantiles
    if not (model and history.settings.expert_quantiles):
        return None
    with ingested(sources, **options | {"quantiles": levels, "columns": [model]}) as (other, _):
        alone = export_table(other.history().as_issued(), context=True)
    ours, _ = frames.decisions_and_weights(export_table(history))
    names = [f"{level_name(level)}.{model}" for level in levels]
    keys = [name for name in ("stream", "series", "id", "issued", "time") if name in ours.column_names]
    keys += [] if {"id", "time"} & set(keys) else ["round"]
    if not {*names} <= {*alone.column_names}:
        return None
    places = ours.select(keys).append_column("place", [np.arange(len(ours))])
    both = places.join(alone.select([*keys, *names]), keys).sort_by("place")
    return np.column_stack([both[name] for name in names]) if len(both) == len(ours) else None
