"""A backtest's rounds as arrays, with what each forecaster made of them."""

from collections.abc import Iterator
from datetime import tzinfo
from functools import cached_property
from typing import Any, Self

import numpy as np
from attrs import frozen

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
    ROUND,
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
from saol_es.replay.scoring.groups import horizons_of, monthly_series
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


@frozen(eq=False)
class Contest:
    """Every round of a log, stream after stream, as an export has them."""

    settings: Settings
    zone: tzinfo
    stream_names: tuple[str, ...]
    series_names: dict[float, str]
    experts: tuple[str, ...]
    # For each round: its stream's place, its record as far as the issued quantiles, and its offset.
    streams: Ints
    records: Floats
    offsets: Floats
    # These have a row for each of `names`, and a column for each round.
    forecasts: Floats
    weights: Floats
    quantile_scores: dict[str, Floats]

    @classmethod
    def of(cls, history: History, logged_quantiles: Floats | None) -> Self:
        """All but what `weigh` adds. Another system's quantiles have a row for each round."""
        settings, names = history.settings, tuple(history.tips())
        experts = union(history.stream(name).all_columns for name in names)
        places = {name: place for place, name in enumerate(experts, len(OTHERS))}
        size = sum(tip.rounds for tip in history.tips().values())
        forecasts = np.full((len(OTHERS) + len(experts), size), ABSENT)
        scores = {field: forecasts.copy() for field in _OF_QUANTILES if settings.quantiles}
        streams, heads, done = (
            np.empty(size, np.int64),
            np.empty((size, settings.layout.header), order="F"),
            0,
        )
        of_mlpol = settings.changed(meta="none", learner="mlpol", quantiles=(), expert_quantiles=False)
        texts: dict[float, str] = {}
        for number, stream in enumerate(map(history.stream, names)):
            texts |= stream.texts
            mlpol, newest = _decisions_under(of_mlpol, stream), newest_known_outcomes(stream)
            for rounds in stream.rounds():
                records, rows = rounds.records, slice(done, done := done + len(rounds))
                own, theirs = records[:, ROUND].astype(np.int64) - 1, settings.layout.context(records).T
                average, median, last = rival_forecasts(theirs, newest[own])
                others = records[:, DECISION], average, mlpol[own], median, last, records[:, FOREIGN]
                present = [places[name] for name in rounds.columns]
                forecasts[: len(OTHERS), rows], forecasts[present, rows] = others, theirs
                streams[rows], heads[rows] = number, records[:, : settings.layout.header]
                logged = None if logged_quantiles is None else logged_quantiles[rows]
                for whose, quantiles in _quantiles(settings, rounds, present, logged):
                    for field, values in _scored(settings.layout, records, quantiles).items():
                        scores[field][whose, rows] = values
        offsets, shares = np.zeros(size), np.zeros(forecasts.shape)
        return cls(
            settings,
            zone_of(history),
            names,
            texts,
            experts,
            streams,
            heads,
            offsets,
            forecasts,
            shares,
            scores,
        )

    def weigh(self, weights: Any, offsets: Floats) -> None:
        """Fill in what takes a replay. `weights` is an Arrow table by expert."""
        self.offsets[:] = offsets
        for place, name in enumerate(self.experts, len(OTHERS)):
            self.weights[place] = weights[name].fill_null(0.0)

    @property
    def names(self) -> tuple[str, ...]:
        return *OTHERS, *map(row_name, self.experts)

    @cached_property
    def horizons(self) -> Floats:
        layout, zone = self.settings.layout, self.zone
        return np.concatenate(
            [
                horizons_of(layout, some, zone, monthly_series(layout, [some], zone))
                for some in self._by_stream()
            ]
        )

    def _by_stream(self) -> list[Floats]:
        return np.split(self.records, 1 + np.flatnonzero(np.diff(self.streams)))

    @cached_property
    def series(self) -> Ints:
        """A number for each round's series. Those of different streams differ, even under one name."""
        numbers = numbered(self.settings.layout.series(self.records))
        return numbered(1.0 * self.streams * len(numbers) + numbers) if self.streams.any() else numbers

    @cached_property
    def losses(self) -> Floats:
        with np.errstate(all="ignore"):
            return scalar_loss(self.settings)(self.forecasts, self.records[:, OUTCOME])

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
        scores["covered"], scores["width"] = coverage(low, high, records[:, OUTCOME])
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
