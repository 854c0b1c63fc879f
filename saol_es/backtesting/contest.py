"""A backtest's rounds as arrays, with what each forecaster made of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from saol_es.history import History, StreamHistory
from saol_es.history.alignment import union
from saol_es.history.warm_start import follow_columns
from saol_es.model.events import ABSENT, DECIDED, DECISION, FOREIGN, KIND, OUTCOME, Floats, Ints, relaid
from saol_es.model.losses import scalar_loss
from saol_es.model.problems.base import mean_of_present
from saol_es.model.quantile_scores import central_intervals, coverage, uncrossed
from saol_es.model.settings import Settings
from saol_es.reducer import init
from saol_es.replay.audit import Audit
from saol_es.replay.ranges import zone_of
from saol_es.replay.scoring import average_quantiles, beside_quantiles
from saol_es.replay.scoring.groups import group_names, grouping
from saol_es.replay.scoring.panels import numbered, scale_weights
from saol_es.replay.scoring.rivals import (
    AVERAGE,
    LAST_OUTCOME,
    MEDIAN,
    newest_known_outcomes,
    rival_forecasts,
)

COMBINED, MLPOL, LOGGED = "combined", "mlpol", "issued"
# The forecasters that come before the experts.
OTHERS = (COMBINED, AVERAGE, MLPOL, MEDIAN, LAST_OUTCOME, LOGGED)
_OF_QUANTILES = ("wis", "our_wis", "covered", "width")
_CELLS_AT_ONCE = 1 << 16


class Contest:
    """Every round of a log of forecasts, stream after stream, as an export has them.

    Attributes:
        streams, series, records: Each round's stream and series by number, and its record less the experts.
        values: Matrices with a row for each of `names`: the "loss", "error" and "weight", and _OF_QUANTILES.
        scales: In a panel, what puts each round's "loss", and any "wis", in the units of its own series.
    """

    @np.errstate(all="ignore")
    def __init__(self, history: History, audit: Audit, logged_quantiles: Floats | None) -> None:
        settings, streams = history.settings, [*map(history.stream, history.tips())]
        experts = union(one.all_columns for one in streams)
        self.settings, self.audit, self.zone = settings, audit, zone_of(history)
        self.names, self.stream_names = (*OTHERS, *map(row_name, experts)), tuple(history.tips())
        self._series_names = {0.0: ""} | {key: name for one in streams for key, name in one.texts.items()}
        self.streams = np.repeat(np.arange(len(streams)), [one.round_count for one in streams])
        self.records = np.empty((len(self.streams), settings.layout.header), order="F")
        forecasts = np.full((len(self.names), len(self.streams)), ABSENT)
        # The forecasts become the errors in place, since fresh memory costs more than the arithmetic.
        self.values = {
            "loss": np.empty_like(forecasts),
            "error": forecasts,
            "weight": np.zeros(forecasts.shape),
        }
        self.values |= {field: forecasts.copy() for field in _OF_QUANTILES if settings.quantiles}
        places, rows = {name: place for place, name in enumerate(experts, len(OTHERS))}, slice(0, 0)
        for rounds in (batch for stream in streams for batch in stream.rounds()):
            present = [places[name] for name in rounds.columns]
            rows = slice(rows.stop, rows.stop + len(rounds))
            self.records[rows] = rounds.records[:, : settings.layout.header]
            forecasts[present, rows] = settings.layout.context(rounds.records).T
            if settings.quantiles:
                self._score_quantiles(COMBINED, rows, settings.layout.quantiles(rounds.records)[:, None])
            if settings.expert_quantiles:
                theirs = uncrossed(settings.layout.expert_quantiles(rounds.records))
                self._score_quantiles(present, rows, theirs)
                self._score_quantiles(AVERAGE, rows, average_quantiles(theirs))
        if logged_quantiles is not None:
            self._score_quantiles(LOGGED, slice(None), uncrossed(logged_quantiles)[:, None])
        of_mlpol = settings.changed(meta="none", learner="mlpol", quantiles=(), expert_quantiles=False)
        mlpol = np.concatenate([_decisions_under(of_mlpol, stream) for stream in streams])
        newest = np.concatenate([*map(newest_known_outcomes, streams)])
        for rows in self.parts(len(newest)):
            ours, logged, outcomes = self.records[rows].T[[DECISION, FOREIGN, OUTCOME]]
            average, median, last = rival_forecasts(forecasts[len(OTHERS) :, rows], newest[rows])
            forecasts[: len(OTHERS), rows] = ours, average, mlpol[rows], median, last, logged
            self.values["loss"][:, rows] = scalar_loss(settings)(forecasts[:, rows], outcomes)
            forecasts[:, rows] -= outcomes
        self.series = numbered(settings.layout.series(self.records), self.streams)
        self.scales = {
            field: scale_weights(self.series, mean_of_present(self.values[field][len(OTHERS) :]))
            for field in (["loss", "wis"] if settings.expert_quantiles else ["loss"])
            if audit.panel
        }

    def _score_quantiles(self, whose: str | list[int], rows: slice, quantiles: Floats) -> None:
        """Given them by round, forecaster and level: the WIS beside ours, and how the widest interval did."""
        layout, records = self.settings.layout, self.records[rows]
        scores = dict(beside_quantiles(layout, records, (), quantiles).values)
        for widest in central_intervals(layout.levels)[:1]:
            scores |= coverage(quantiles.T[widest.low], quantiles.T[widest.high], records[:, OUTCOME])
        for field, values in scores.items():
            self.values[field][[OTHERS.index(whose)] if isinstance(whose, str) else whose, rows] = values

    def parts(self, rounds: int) -> list[slice]:
        """So many rounds, cut so that the several passes over a part find it in a processor's cache."""
        size = _CELLS_AT_ONCE // len(self.names) + 1
        return [slice(start, start + size) for start in range(0, rounds, size)]

    def weigh(self, weights: Any) -> None:
        """Fill in what takes a replay, from an Arrow table with a column for each expert."""
        for row, column in zip(self.values["weight"][len(OTHERS) :], weights.columns, strict=True):
            row[:] = column.fill_null(0.0)

    def groups(self, by: str | None) -> tuple[Sequence[str], Ints]:
        """The groups' names in order, and each round's group. A horizon follows its own stream's calendar."""
        if by is None or by == "stream":
            return self.stream_names if by else [""], self.streams * bool(by)
        parts = np.split(self.records, 1 + np.flatnonzero(np.diff(self.streams)) if by == "horizon" else 1)
        keys = np.concatenate([grouping(by, self.settings.layout, self.zone, [part])(part) for part in parts])
        keys, groups = np.unique(keys, return_inverse=True)
        names = np.array(group_names(by, keys, self._series_names), object)
        order = names.argsort() if by == "series" else np.arange(len(names))
        return names[order].tolist(), order.argsort()[groups]


def row_name(expert: str) -> str:
    return f"{expert} (expert)" if expert in OTHERS else expert


def _decisions_under(settings: Settings, stream: StreamHistory) -> Floats:
    """What another rule decides in each round, when it learns each outcome at the same moment as we do."""
    state, columns, decisions = init(settings, stream.name), tuple[str, ...](), []
    for events in stream.events():
        records = relaid(events.records, stream.settings.layout, settings.layout).copy()
        follow_columns(state, columns, events.columns, ())
        columns = events.columns
        state.apply(records)
        decisions.append(records[records[:, KIND] <= DECIDED, DECISION])
    return np.concatenate(decisions)
