"""One series of a backtest as a plotly figure: the forecasts, the weights, and who was ahead when."""

import html
from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np

from saol_es.backtesting.contest import COMBINED, MLPOL, OTHERS, Contest
from saol_es.display.table import library
from saol_es.model.errors import InputError
from saol_es.model.events import DECISION, OUTCOME, ROUND, TIME, Floats, Ints
from saol_es.model.quantile_scores import central_intervals
from saol_es.model.sum_tables import ratio
from saol_es.replay.scoring.groups import on_clocks
from saol_es.replay.scoring.rivals import AVERAGE

# Each panel's title, and the most points that a line in it has.
_PANELS = {
    "Forecast and outcome": 20_000,
    "Weight of each expert": 400,
    "Loss saved so far against the plain average (higher is better)": 2_000,
}
_OURS = {"line": {"color": "#1f4fd8", "width": 2}, "legendgroup": COMBINED}
_EDGE = {"line_width": 0, "legendgroup": "interval", "fillcolor": "#c9d6fa"}
# One for each expert that is shown by name. None is near the combined forecast's blue.
_COLOURS = ("#e69f00", "#009e73", "#cc79a7", "#d55e00", "#7ec8e3", "#8c6d31", "#b5bd4c", "#7b4fa3")


def figure_of(contest: Contest, stream: str | None, series: str | None, horizon: str | None) -> Any:
    rows, title = _chosen(contest, stream, series, horizon)
    times, sizes = contest.records[rows, TIME], [ceil(len(rows) / most) for most in _PANELS.values()]
    places, axis = (
        (contest.records[rows, ROUND], "round")
        if np.isnan(times).any()
        else (on_clocks(times, contest.zone), f"time ({contest.zone})")
    )
    titles = [
        name + f", as means of {size:,} rounds" * (size > 1)
        for name, size in zip(_PANELS, sizes, strict=True)
    ]
    figure = library("plotly.subplots").make_subplots(
        rows=3, shared_xaxes=True, subplot_titles=titles, vertical_spacing=0.08
    )
    for row, name, values, style in _traces(contest, rows):
        starts = np.arange(0, len(rows), sizes[row - 1])
        means = ratio(*np.add.reduceat([np.nan_to_num(values), np.isfinite(values)], starts, axis=1))
        figure.add_scatter(x=places[starts], y=means, name=_text(name), mode="lines", row=row, col=1, **style)
    return figure.update_layout(
        title=_text(title),
        margin={"t": 80 if title else 40, "b": 40},
        height=760,
        template="plotly_white",
        hovermode="x unified",
        legend_traceorder="normal",
        xaxis3_title=axis,
        yaxis_title="outcome",
        yaxis2_title="weight",
        yaxis3_title=_text(f"{contest.settings.loss} loss"),
    )


def _chosen(
    contest: Contest, stream: str | None, series: str | None, horizon: str | None
) -> tuple[Ints, str]:
    """The rounds of one stream, series and horizon, by default the first of each, and their title."""
    if series is None and stream and contest.stream_names == ("",) and contest.settings.series:
        stream, series = None, stream  # With one stream that has no name, a name can only be a series'.
    rows, titles = np.argsort(contest.records[:, TIME], kind="stable"), []
    for kind, given in ("stream", stream), ("series", series), ("horizon", horizon):
        # Where no time is forecast twice, the horizons follow one another along a single line.
        if kind == "horizon" and given is None and np.diff(contest.records[rows, TIME]).all():
            break
        names, groups = contest.groups(kind)
        present = {names[group]: group for group in np.unique(groups[rows]).tolist()}
        name = next(iter(present)) if given is None else str(given)
        if name not in present:
            raise InputError(
                f"there is no {kind} {given!r}. The first are: {', '.join(map(repr, list(present)[:8]))}."
            )
        rows = rows[groups[rows] == present[name]]
        titles += [f"{kind} {name} (one of {len(present):,})"] * (len(present) > 1)
    return rows, ", ".join(titles)


def _traces(contest: Contest, rows: Ints) -> Iterator[tuple[int, str, Floats, dict[str, Any]]]:
    """Each line's panel, name, values and style."""
    records = contest.records[rows]
    losses, weights = contest.values["loss"][:, rows], contest.values["weight"][:, rows]
    for widest in central_intervals(contest.settings.quantiles)[:1]:
        low, high = contest.settings.layout.quantiles(records).T[[widest.low, widest.high]]
        yield 1, f"{widest.name} from", low, _EDGE | {"showlegend": False}
        yield 1, f"{widest.name} interval", high, _EDGE | {"fill": "tonexty"}
    yield 1, "outcome", records[:, OUTCOME], {"line": {"color": "black", "width": 1}}
    yield 1, COMBINED, records[:, DECISION], _OURS
    saved = np.nancumsum(losses[OTHERS.index(AVERAGE)] - losses, axis=1)
    heaviest = [
        place for place in np.argsort(-abs(weights).sum(axis=1), kind="stable") if weights[place].any()
    ]
    # Weights below zero, as ridge regression gives, cannot be stacked.
    stack = {"stackgroup": None if (weights < 0).any() else "weights"}
    for place, colour in zip(heaviest, _COLOURS, strict=False):
        style = {"line": {"color": colour, "width": 1}, "legendgroup": f"expert {place}"}
        yield 2, contest.names[place], weights[place], style | stack | {"fillcolor": colour}
        if saved[place, -1] > 0:  # A poor expert would flatten the lines that matter.
            yield 3, contest.names[place], saved[place], style | {"showlegend": False}
    if others := heaviest[len(_COLOURS) :]:
        yield 2, f"{len(others):,} more", weights[others].sum(axis=0), stack | {"line_color": "#d0d0d0"}
    yield 3, MLPOL, saved[OTHERS.index(MLPOL)], {"line": {"color": "#8a8a8a", "dash": "dot"}}
    yield 3, COMBINED, saved[OTHERS.index(COMBINED)], _OURS | {"showlegend": False}


def _text(name: str) -> str:
    """Plotly reads markup in titles and names."""
    return html.escape(name, quote=False)
