"""A backtest's rounds as arrays, with what each forecaster made of them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from saol_es.history import History, StreamHistory
from saol_es.history.alignment import union
from saol_es.history.warm_start import follow_columns
from saol_es.model.events import (
    ABSENT,
    DECIDED,
    DECISION,
    FOREIGN,
    KIND,
    OUTCOME,
    Events,
    Floats,
    Ints,
    Layout,
    relaid,
)
from saol_es.model.losses import scalar_loss
from saol_es.model.problems.base import mean_of_present
from saol_es.model.quantile_scores import central_intervals, coverage, uncrossed
from saol_es.model.settings import Settings
from saol_es.reducer import init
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


class Contest:
    """Every round of a log, stream after stream, as an export has them."""

    def __init__(self, history: History, logged_quantiles: Floats | None) -> None:
        """Another system's quantiles have a row for each round."""
        settings, streams = history.settings, [*map(history.stream, history.tips())]
        self.settings = settings
        self.zone = zone_of(history)
        self.experts = union(one.all_columns for one in streams)
        self.names, self.stream_names = (*OTHERS, *map(row_name, self.experts)), tuple(history.tips())
        self.series_names = {0.0: ""} | {
            key: name for stream in streams for key, name in stream.texts.items()
        }
        # Each round's place among the streams, and its record as far as the issued quantiles.
        self.streams = np.repeat(np.arange(len(streams)), [one.round_count for one in streams])
        self.records = np.empty((len(self.streams), settings.layout.header), order="F")
        # These have a row for each of `names`.
        self.forecasts = np.full((len(self.names), len(self.streams)), ABSENT)
        self.quantile_scores = {field: self.forecasts.copy() for field in _OF_QUANTILES if settings.quantiles}
        places, done = {name: place for place, name in enumerate(self.experts, len(OTHERS))}, 0
        for rounds in (batch for stream in streams for batch in stream.rounds()):
            present, rows = [places[name] for name in rounds.columns], slice(done, done + len(rounds))
            done = rows.stop
            self.records[rows] = rounds.records[:, : settings.layout.header]
            self.forecasts[present, rows] = settings.layout.context(rounds.records).T
            logged = None if logged_quantiles is None else logged_quantiles[rows]
            for whose, quantiles in _quantiles(settings, rounds, present, logged):
                for field, values in _scored(settings.layout, rounds.records, quantiles).items():
                    self.quantile_scores[field][whose, rows] = values
        of_mlpol = settings.changed(meta="none", learner="mlpol", quantiles=(), expert_quantiles=False)
        mlpol = np.concatenate([_decisions_under(of_mlpol, stream) for stream in streams])
        newest = np.concatenate([*map(newest_known_outcomes, streams)])
        average, median, last = rival_forecasts(self.forecasts[len(OTHERS) :], newest)
        self.forecasts[: len(OTHERS)] = (
            self.records[:, DECISION],
            average,
            mlpol,
            median,
            last,
            self.records[:, FOREIGN],
        )
        with np.errstate(all="ignore"):
            self.losses = scalar_loss(settings)(self.forecasts, self.records[:, OUTCOME])
        self.weights = np.zeros(self.forecasts.shape)

    def weigh(self, weights: Any) -> None:
        """Fill in what takes a replay, from an Arrow table by expert."""
        for place, name in enumerate(self.experts, len(OTHERS)):
            self.weights[place] = weights[name].fill_null(0.0)

    def groups(self, by: str | None) -> tuple[Sequence[str], Ints]:
        """The groups' names in order, and each round's group. A horizon follows its own stream's calendar."""
        if by is None or by == "stream":
            return self.stream_names if by else [""], self.streams * bool(by)
        parts = (
            np.split(self.records, 1 + np.flatnonzero(np.diff(self.streams)))
            if by == "horizon"
            else [self.records]
        )
        keys = np.concatenate([grouping(by, self.settings.layout, self.zone, [part])(part) for part in parts])
        keys, groups = np.unique(keys, return_inverse=True)
        names = np.array(group_names(by, keys, self.series_names), object)
        order = names.argsort() if by == "series" else np.arange(len(names))
        return names[order].tolist(), order.argsort()[groups]

    @cached_property
    def series(self) -> Ints:
        """A number for each round's series. Those of different streams differ, even under one name."""
        numbers = numbered(self.settings.layout.series(self.records))
        return numbered(1.0 * self.streams * len(numbers) + numbers) if self.streams.any() else numbers

    @cached_property
    def scale_weights(self) -> dict[str, Floats]:
        """What puts each round's "loss", and any "wis" of the experts, in the units of its own series."""
        of_quantiles = {"wis": self.quantile_scores["wis"]} if self.settings.expert_quantiles else {}
        return {
            name: scale_weights(self.series, mean_of_present(values[len(OTHERS) :]))
            for name, values in ({"loss": self.losses} | of_quantiles).items()
        }


def row_name(expert: str) -> str:
    return f"{expert} (expert)" if expert in OTHERS else expert


def _quantiles(
    settings: Settings, rounds: Events, experts: list[int], logged: Floats | None
) -> Iterator[tuple[list[int], Floats]]:
    """The places of some forecasters, and their quantiles by round, forecaster and level."""
    if settings.quantiles:
        yield [OTHERS.index(COMBINED)], settings.layout.quantiles(rounds.records)[:, None]
    if settings.expert_quantiles:
        theirs = uncrossed(settings.layout.expert_quantiles(rounds.records))
        yield experts, theirs
        yield [OTHERS.index(AVERAGE)], average_quantiles(theirs)
    if logged is not None:
        yield [OTHERS.index(LOGGED)], uncrossed(logged)[:, None]


def _scored(layout: Layout, records: Floats, quantiles: Floats) -> dict[str, Floats]:
    """Each one's WIS beside ours, and whether its widest interval held the outcome, and how wide that was."""
    scores = dict(beside_quantiles(layout, records, (), quantiles).values)
    for widest in central_intervals(layout.levels)[:1]:
        low, high = quantiles[..., widest.low].T, quantiles[..., widest.high].T
        scores |= coverage(low, high, records[:, OUTCOME])
    return scores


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
