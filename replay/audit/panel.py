"""What an audit says of a panel: a score that is free of each series' scale."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from saol_es.model.events import DUE, ISSUED, TIME, Floats
from saol_es.model.problems.base import mean_of_present
from saol_es.model.scores import score
from saol_es.model.settings import Settings
from saol_es.replay.audit.findings import Panel
from saol_es.replay.audit.selection import Selection
from saol_es.replay.scoring import quantile_measures
from saol_es.replay.scoring.panels import numbered, scale_weights
from saol_es.replay.scoring.significance import p_values, statistic, steps_of
from saol_es.replay.scoring.verdict import TOLERANCE


def panel_rounds(selection: Selection, by_quantiles: bool) -> list[Floats]:
    """In parts, a column for each scored round: its series, time, issue and due moment, and three losses.

    They are ours, the plain average's, and the mean of the experts'.
    """
    return [*chain(*selection.map(partial(_rounds_in, by_quantiles), selection.cut()))]


def _rounds_in(by_quantiles: bool, selection: Selection, part: tuple[int, int]) -> list[Floats]:
    found = []
    for batch in selection.between(*part).batches():
        if by_quantiles:
            measures = quantile_measures(selection.settings, batch)
            average, theirs = measures["average_quantiles"].values, measures["expert_quantiles"].values
            losses = average["our_wis"], average["wis"], mean_of_present(theirs["wis"])
        else:
            scores = score(selection.settings, batch.records)
            losses = scores.issued, scores.average, mean_of_present(scores.experts)
        series, timing = selection.settings.layout.series(batch.records), batch.records.T[[TIME, ISSUED, DUE]]
        rounds = np.vstack([series, timing, *losses])
        is_unscored = np.isnan(rounds[4] + rounds[5])
        found.append(rounds[:, ~is_unscored] if is_unscored.any() else rounds)
    return found


def panel_of(streams: Sequence[list[Floats]], settings: Settings) -> Panel | None:
    """From each stream's `panel_rounds`. One series alone needs no such score."""
    keys, times, issued, due, ours, average, typical = np.hstack([np.empty((7, 0)), *chain(*streams)])
    sizes = np.array([sum(part.shape[1] for part in parts) for parts in streams], np.int64)
    if not (series := numbered(keys, np.repeat(np.arange(len(streams)), sizes))).any():
        return None
    weights = np.fmax(scale_weights(series, typical), 0.0)
    steps, waits = steps_of(settings, series, times, issued, due)
    differences = np.bincount(steps, weights * (average - ours)).astype(np.float64)
    dm = statistic(differences, int(waits.max()))
    gains = np.bincount(series, average * (1 - TOLERANCE) - ours)
    return Panel(
        series=len(gains),
        scaled_loss=float((weights * ours).mean()),
        average_scaled_loss=float((weights * average).mean()),
        dm=None if np.isnan(dm) else dm,
        p_value=None if np.isnan(dm) else float(p_values(dm, len(differences))),
        won=float((gains > 0).mean()),
    )
