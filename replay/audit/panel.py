"""What an audit says of a panel: a score that is free of each series' scale."""

from collections.abc import Iterator, Sequence

import numpy as np

from saol_es.model.events import DUE, ISSUED, SERIES, TIME, Floats
from saol_es.model.problems.base import mean_of_present
from saol_es.model.settings import Settings
from saol_es.replay.audit.findings import Panel
from saol_es.replay.audit.selection import Selection
from saol_es.replay.scoring import quantile_measures
from saol_es.replay.scoring.panels import numbered, scale_weights, share_won, sums_by
from saol_es.replay.scoring.significance import p_values, statistic, steps_of


def panel_rounds(selection: Selection, by_quantiles: bool) -> Floats:
    """A column for each scored round: its series, time, issue and due moment, and then `_losses`."""
    parts = [
        np.vstack([records.T[[SERIES, TIME, ISSUED, DUE]], *some])
        for records, *some in _losses(selection, by_quantiles)
    ]
    rounds = np.hstack([np.empty((7, 0)), *parts])
    return rounds.compress(~np.isnan(rounds[4] + rounds[5]), axis=1)


def _losses(selection: Selection, by_quantiles: bool) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """Each batch's records, and in each of them our loss, the plain average's, and the experts' mean."""
    if not by_quantiles:
        for _, records, scores in selection.scored():
            yield records, scores.issued, scores.average, mean_of_present(scores.experts)
        return
    for batch in selection.batches():
        measures = quantile_measures(selection.settings, batch)
        average, experts = measures["average_quantiles"].values, measures["expert_quantiles"].values
        yield batch.records, average["our_wis"], average["wis"], mean_of_present(experts["wis"])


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
