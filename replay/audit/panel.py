"""What an audit says of a panel: a score that is free of each series' scale."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from saol_es.model.events import DUE, ISSUED, SERIES, TIME, Floats
from saol_es.model.problems.base import mean_of_present
from saol_es.model.scores import score
from saol_es.model.settings import Settings
from saol_es.replay.audit.findings import Panel
from saol_es.replay.audit.selection import Selection
from saol_es.replay.scoring import quantile_measures
from saol_es.replay.scoring.panels import numbered, scale_weights, share_won, sums_by
from saol_es.replay.scoring.significance import p_values, statistic, steps_of

_CELLS_PER_TASK = 1 << 22


def panel_rounds(selection: Selection, by_quantiles: bool) -> Floats:
    """A column for each scored round: its series, time, issue and due moment, and three losses.

    They are ours, the plain average's, and the mean of the experts'.
    """
    parts = selection.map(partial(_rounds_in, by_quantiles), selection.cut(_CELLS_PER_TASK))
    rounds = np.hstack([np.empty((7, 0)), *chain.from_iterable(parts)])
    return rounds.compress(~np.isnan(rounds[4] + rounds[5]), axis=1)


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
        found.append(np.vstack([batch.records.T[[SERIES, TIME, ISSUED, DUE]], *losses]))
    return found


def panel_of(streams: Sequence[Floats], settings: Settings) -> Panel | None:
    """From each stream's `panel_rounds`. One series alone needs no such score."""
    numbers, count = [], 0
    for rounds in streams:
        numbers.append(count + numbered(np.nan_to_num(rounds[0])))
        count = int(numbers[-1].max(initial=count - 1)) + 1
    if count < 2:
        return None
    series, (_, times, issued, due, ours, average, typical) = np.concatenate(numbers), np.hstack(streams)
    weights = np.nan_to_num(scale_weights(series, typical))
    steps, waits = steps_of(settings, series, times, issued, due)
    differences = sums_by(steps, weights * (average - ours))
    dm = statistic(differences, int(waits.max()))
    return Panel(
        series=count,
        scaled_loss=float((weights * ours).mean()),
        average_scaled_loss=float((weights * average).mean()),
        dm=None if np.isnan(dm) else dm,
        p_value=None if np.isnan(dm) else float(p_values(dm, len(differences))),
        won=share_won(series, ours, average),
    )
