"""One series of a backtest as a plotly figure: the forecasts, the weights, and who was ahead when."""

import html
from typing import Any

import numpy as np

from saol_es.backtesting.contest import COMBINED, MLPOL, OTHERS, Contest
from saol_es.model.errors import InputError
from saol_es.model.events import DECISION, OUTCOME, ROUND, TIME, Floats, Ints
from saol_es.model.names import series_key
from saol_es.model.quantile_scores import central_intervals
from saol_es.replay.scoring.groups import horizon_name, on_clocks
from saol_es.replay.scoring.rivals import AVERAGE

_MOST_POINTS, _MOST_WEIGHT_POINTS = 20_000, 400
_BLUE, _GREY = "#1f4fd8", "#8a8a8a"
# One for each expert that is shown by name. None is near the combined forecast's blue.
_COLOURS = ("#e69f00", "#009e73", "#cc79a7", "#d55e00", "#7ec8e3", "#8c6d31", "#b5bd4c", "#7b4fa3")


def figure_of(contest: Contest, stream: str | None, series: str | None, horizon: str | None) -> Any:
    try:
        from plotly.subplots import make_subplots
    except ImportError:
        raise InputError("plot() draws with plotly. Run `pip install plotly`.") from None
    rows, title = _chosen(contest, stream, series, horizon)
    records = contest.records[rows]
    is_timed = not np.isnan(records[:, TIME]).any()
    places = on_clocks(records[:, TIME], contest.zone) if is_timed else records[:, ROUND]
    shares = dict(zip(contest.names[len(OTHERS) :], contest.weights[len(OTHERS) :, rows], strict=True))
    heaviest = sorted(
        (name for name in shares if shares[name].any()), key=lambda name: -abs(shares[name]).sum()
    )
    colours = dict(zip(heaviest, _COLOURS, strict=False))
    titles = (
        f"Forecast and outcome{_averaging(len(rows), _MOST_POINTS)}",
        f"Weight of each expert{_averaging(len(rows), _MOST_WEIGHT_POINTS)}",
        "Loss saved so far against the plain average (higher is better)",
    )
    figure = make_subplots(rows=3, shared_xaxes=True, subplot_titles=titles, vertical_spacing=0.08)
    _draw_forecasts(figure, contest, places, records)
    _draw_weights(figure, places, {name: shares[name] for name in heaviest}, colours)
    _draw_savings(figure, contest, places, rows, colours)
    figure.update_layout(title=_text(title), height=760, template="plotly_white", hovermode="x unified")
    figure.update_layout(legend_traceorder="normal", margin={"t": 80 if title else 40, "b": 40})
    figure.update_xaxes(title=f"time ({contest.zone})" if is_timed else "round", row=3)
    for row, name in enumerate(("outcome", "weight", f"{contest.settings.loss} loss"), 1):
        figure.update_yaxes(title=_text(name), row=row)
    return figure


def _chosen(
    contest: Contest, stream: str | None, series: str | None, horizon: str | None
) -> tuple[Ints, str]:
    """The rounds of one stream, series and horizon, by default the first of each, and their title."""
    if series is None and stream and contest.stream_names == ("",) and contest.settings.series:
        stream, series = None, stream  # With one stream that has no name, a name can only be a series'.
    streams = dict(zip(contest.stream_names, range(len(contest.stream_names)), strict=True))
    stream, title = _one_of("stream", stream, list(streams))
    rows = np.flatnonzero(contest.streams == streams[stream])
    keys = contest.settings.layout.series(contest.records[rows])
    names = sorted(contest.series_names.get(key, "") for key in np.unique(keys).tolist())
    series, of_series = _one_of("series", series, names)
    rows, of_horizon = rows[keys == series_key(series)], ""
    spans = contest.groups("horizon")
    horizons = {horizon_name(value): value for value in np.unique(spans[rows]).tolist()}
    times = contest.records[rows, TIME]
    # Where no time is forecast twice, the horizons follow one another along a single line.
    if horizon is not None or (len(horizons) > 1 and len(np.unique(times)) < len(times)):
        horizon, of_horizon = _one_of("horizon", horizon, list(horizons))
        rows = rows[spans[rows] == horizons[horizon]]
    title = ", ".join(filter(None, (title, of_series, of_horizon)))
    return rows[np.argsort(contest.records[rows, TIME], kind="stable")], title


def _one_of(kind: str, given: str | None, names: list[str]) -> tuple[str, str]:
    name = names[0] if given is None else str(given)
    if name not in names:
        raise InputError(f"there is no {kind} {given!r}. The first are: {', '.join(map(repr, names[:8]))}.")
    return name, f"{kind} {name} (one of {len(names):,})" if len(names) > 1 else ""


def _draw_forecasts(figure: Any, contest: Contest, places: Any, records: Floats) -> None:
    def draw(name: str, values: Floats, **style: Any) -> None:
        figure.add_scatter(**_thinned(places, values, _MOST_POINTS), name=name, row=1, col=1, **style)

    quantiles, intervals = (
        contest.settings.layout.quantiles(records),
        central_intervals(contest.settings.quantiles),
    )
    for interval in intervals[:1]:
        edge = {"mode": "lines", "line_width": 0, "legendgroup": "interval"}
        draw(f"{interval.name} from", quantiles[:, interval.low], showlegend=False, **edge)
        draw(
            f"{interval.name} interval",
            quantiles[:, interval.high],
            fill="tonexty",
            fillcolor="#c9d6fa",
            **edge,
        )
    draw("outcome", records[:, OUTCOME], mode="lines", line={"color": "black", "width": 1})
    draw(
        COMBINED,
        records[:, DECISION],
        mode="lines",
        line={"color": _BLUE, "width": 1.5},
        legendgroup=COMBINED,
    )


def _draw_weights(figure: Any, places: Any, shares: dict[str, Floats], colours: dict[str, str]) -> None:
    layers = [(name, shares[name], colour) for name, colour in colours.items()]
    if others := [shares[name] for name in shares if name not in colours]:
        layers.append((f"{len(others):,} more", np.sum(others, axis=0), "#d0d0d0"))
    # Weights below zero, as ridge regression gives, cannot be stacked.
    stack = None if any((values < 0).any() for _, values, _ in layers) else "weights"
    for name, values, colour in layers:
        figure.add_scatter(
            **_thinned(places, values, _MOST_WEIGHT_POINTS),
            name=_text(name),
            legendgroup=f"expert {_text(name)}",
            mode="lines",
            line={"color": colour, "width": 0 if stack else 1},
            fillcolor=colour,
            stackgroup=stack,
            row=2,
            col=1,
        )


def _draw_savings(figure: Any, contest: Contest, places: Any, rows: Ints, colours: dict[str, str]) -> None:
    losses, lowest, highest = dict(zip(contest.names, contest.losses[:, rows], strict=True)), [0.0], 0.0
    for name in (*colours, MLPOL, COMBINED):
        saved, is_expert = np.nancumsum(losses[AVERAGE] - losses[name]), name in colours
        line = {"color": colours[name], "width": 1} if is_expert else {"color": _BLUE, "width": 2.5}
        figure.add_scatter(
            **_thinned(places, saved, 5 * _MOST_WEIGHT_POINTS),
            name=_text(name),
            legendgroup=f"expert {_text(name)}" if is_expert else name,
            showlegend=name == MLPOL,
            mode="lines",
            line={"color": _GREY, "dash": "dot"} if name == MLPOL else line,
            row=3,
            col=1,
        )
        highest = max(highest, saved.max())
        lowest += [] if is_expert else [saved.min()]
    # A poor expert runs off the bottom, so that it does not flatten the lines that matter.
    if room := highest - min(lowest):
        figure.update_yaxes(range=[min(lowest) - room / 2, highest + room / 10], row=3)


def _thinned(places: Any, values: Floats, most: int) -> dict[str, Any]:
    starts = np.arange(0, len(values), -(-len(values) // most))
    counts = np.add.reduceat(np.isfinite(values), starts, dtype=float)
    return {
        "x": places[starts],
        "y": np.add.reduceat(np.nan_to_num(values), starts) / np.where(counts, counts, np.nan),
    }


def _averaging(points: int, most: int) -> str:
    return f", as means of {-(-points // most):,} rounds" if points > most else ""


def _text(name: str) -> str:
    """Plotly reads markup in titles and names."""
    return html.escape(name, quote=False)
