"""The one test of a column that nobody named as an expert: could it be a forecast of this outcome?

Values never give a column a role. They can only raise a doubt, which naming the column ends.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from saol_es.inputs.columns.times import holds_times, is_horizon
from saol_es.inputs.faults import quoted
from saol_es.inputs.names import as_word
from saol_es.model.events import Floats, Ints

# What a doubted column may be, which decides the advice on it.
Kind = Literal["time", "lead", "key", "other"]


class Doubt(NamedTuple):
    kind: Kind
    # The rest of a sentence that begins with the column's name.
    cause: str


OUTCOME_WORDS = re.compile(
    r"(?i)(?<![a-z])(actual|obs(?![a-z])|observ|real|true|truth|outcome|outturn|measured|result|flag)"
)
SERIES_NAMES = re.compile(r"store|shop|item|sku|site|station|region|zone|location|country|series|.+_id")
_BOOKKEEPING = re.compile(
    r"year|yr|hour|hr|hour_ending|quarter|month|week|day|minute|weekday|dow|doy|period|season|fold|window"
    rf"|(hour|day|week)_?of_?(day|week|month|year)|split|run|round|cycle|index|level_\d|row|{SERIES_NAMES.pattern}"
)
# Benchmarks that are meant to be crude.
_BASELINES = re.compile(r"(?i)average|mean|naive|zero|const|clim|baseline")

_SHORTEST_COUNTER = 50
# A coincidence must hold this many times.
_FEWEST = 20
# A column of errors is a poor forecast, so only this many of the poorest are compared with all the others.
_POOREST = 16
# What saving may have rounded away: in single precision, and of a typical value that was printed short.
_SINGLE, _PRINTED = 1e-6, 0.01


def doubt_of_text(name: str, first_cells: list[str]) -> Doubt:
    if holds_times(first_cells):
        return Doubt("time", "holds times")
    if is_horizon(name, first_cells):
        return Doubt("lead", "says how far ahead a forecast looks")
    shown = "something" if first_cells[0] == "\0" else quoted(first_cells[0])
    return Doubt("key", f"holds {shown}, which is no number")


def doubt_by_itself(name: str, values: Floats, *, is_forecast: bool, has_time: bool) -> Doubt | None:
    """Whole numbers may count rows, or say when or where a row is."""
    word = as_word(name) if is_forecast else ""
    if re.search(r"[_ ]0\.\d+$", word):
        return Doubt("other", "is named like a quantile. If it is one, name it like gam-q0.9")
    if (values[:_FEWEST] % 1 > 0).any() or not len(given := values[np.isfinite(values)]) or (given % 1).any():
        return None
    if is_horizon(word):
        return Doubt("lead", "says how far ahead a forecast looks")
    are_years = re.search("year|(^|_)fy($|_)", word) and 1000 <= given.min() <= given.max() < 3000
    are_dates = 19e6 < given.min() < 21e6 and holds_times([f"{day:.0f}" for day in given[:_FEWEST]])
    if (are_years and not has_time) or (is_forecast and are_dates and len(given) >= _FEWEST):
        return Doubt("time", "holds times")
    if _BOOKKEEPING.fullmatch(word):
        return Doubt("key", "says when or where a row is")
    is_counter = len(given) >= _SHORTEST_COUNTER and (np.diff(given) == 1).all()
    return Doubt("other", f"counts up from {given[0]:.0f} to {given[-1]:.0f}") if is_counter else None


def unlike_forecasts(
    names: list[str], values: Floats, outcomes: Floats, series: Ints, issues: Ints
) -> Iterator[tuple[str, str]]:
    """The name of each column that could be no forecast of a column of outcomes, with the cause.

    The rows are in order of `series`, which counts from 0. `issues` numbers each series' issues.
    """
    yield from _made_from_the_outcome(names, values, outcomes)
    yield from _made_from_another(names, values, outcomes)
    starts, errors = np.flatnonzero(np.diff(series, prepend=-1)), abs(values - outcomes)

    def means(columns: Floats) -> Floats:
        sums, counts = (
            np.add.reduceat(np.nan_to_num(columns), starts),
            np.add.reduceat(np.isfinite(columns) * 1, starts),
        )
        return np.asarray((sums / counts)[series])

    # A series whose outcomes never change, as where nothing was sold, shows no scale and no cause to move.
    ranges = (np.maximum.reduceat(outcomes, starts) - np.minimum.reduceat(outcomes, starts))[series]
    counts = (np.isfinite(values) & (ranges > 0)).sum(axis=0)
    # Far is beyond the series' own range, five times the best column's miss, and a quarter of the outcome.
    limits = np.fmax(np.fmax(ranges, 5 * np.fmin.reduce(means(errors), axis=1)[:, None]), abs(outcomes) / 4)
    # Few rows show little of the range. A noisy forecast is far in many rows too, but on either side.
    is_far = (np.minimum(errors, abs(means(values - outcomes))) > limits * (1 + 10 / counts)) & (ranges > 0)
    firsts = np.unique(issues, return_index=True)[1]
    steps = np.diff(values[firsts], axis=0)[(np.diff(series[firsts]) == 0) & (ranges[firsts[1:], 0] > 0)]
    varies, repeats = (abs(steps) > 0).any(axis=0), (steps == 0).sum(axis=0)
    for at in (at for at, name in enumerate(names) if not _BASELINES.search(name)):
        # Where all are constants, they are what there is to choose from.
        if repeats[at] >= _FEWEST and varies.any() and not varies[at]:
            yield names[at], "never changes within a series"
        if 2 * is_far[:, at].sum() > counts[at] > 2:
            yield names[at], "lies far from the outcomes"


def poor_forecasts(names: list[str], values: Floats, outcomes: Floats) -> list[str]:
    """The columns that miss by several times as much as the best, which alone raises no doubt."""
    misses = _medians(abs(values - outcomes))
    limit = max(3 * np.fmin.reduce(misses), abs(outcomes - outcomes.mean()).mean() / 3)
    return [
        name for name, miss in zip(names, misses, strict=True) if miss > limit and not _BASELINES.search(name)
    ]


def _made_from_the_outcome(names: list[str], values: Floats, outcomes: Floats) -> Iterator[tuple[str, str]]:
    is_copy = np.asarray(
        ~(abs(values - outcomes) > _SINGLE * np.fmin(abs(outcomes), np.ptp(outcomes))).any(axis=0)
    )
    slopes = _exact_slopes(values, outcomes)
    # Where all are the outcome and a constant error, they are what there is to choose from.
    is_function = is_copy | (slopes < 0) if np.isfinite(slopes).all() else np.isfinite(slopes)
    for transform in (np.log, np.log1p):
        is_function |= np.isnan(slopes) & np.isfinite(_exact_slopes(values, transform(outcomes)))
    for at in np.flatnonzero(is_function):
        yield names[at], f"is {'a copy' if is_copy[at] else 'an exact function'} of the outcome"


def _made_from_another(names: list[str], values: Floats, outcomes: Floats) -> Iterator[tuple[str, str]]:
    errors = abs(values - outcomes)
    misses, shares = _medians(errors), errors / abs(outcomes)
    ratios = (outcomes / values, values / outcomes)
    forms = abs(
        np.stack([errors, errors**2, shares, 100 * shares, *ratios, outcomes * values, outcomes + values])
    )
    forms[np.isinf(forms)] = np.nan
    tolerances = _PRINTED * _medians(abs(abs(values) - _medians(abs(values))))
    for at in np.argsort(-misses)[:_POOREST].tolist():
        gaps = abs(forms - abs(values[:, at, None]))
        # Each of the two is made from the other, and the one that misses by more is no forecast.
        for form, source in np.argwhere(~(gaps > tolerances[at]).any(axis=1) & (misses < misses[at])):
            if len(np.unique(abs(values[np.isfinite(gaps[form, :, source]), at]))) >= _FEWEST:
                yield names[at], f"is made from the outcome and {quoted(names[source])}"


def _medians(columns: Floats) -> Floats:
    """Of each column's finite values, and NaN if it has none."""
    middles = np.isfinite(columns).sum(axis=0, keepdims=True) // 2
    return np.asarray(np.take_along_axis(np.sort(columns, axis=0), middles, axis=0)[0])


def _exact_slopes(columns: Floats, basis: Floats) -> Floats:
    """For each column that is a multiple of the basis plus a constant, that multiple, and otherwise NaN."""
    is_given = np.isfinite(columns) & np.isfinite(basis)
    counts = is_given.sum(axis=0)
    x, y = (np.where(is_given, side, 0.0) for side in (basis, columns))
    sizes = abs(y).max(axis=0)
    x, y = ((side - side.sum(axis=0) / counts) * is_given for side in (x, y))
    slopes = (x * y).sum(axis=0) / (x * x).sum(axis=0)
    is_exact = abs(y - slopes * x).max(axis=0) <= np.fmin(_SINGLE * sizes, _PRINTED**2 * y.std(axis=0))
    # One rare event that was forecast exactly is no proof, so the basis must vary in several rows.
    varied = (is_given & (basis != _medians(basis))).sum(axis=0)
    return np.where(is_exact & (counts >= _FEWEST) & (4 * varied >= _FEWEST) & (slopes != 0), slopes, np.nan)
