"""The one test of a column that nobody named as an expert: could it be a forecast of this outcome?

Values never give a column a role. They can only raise a doubt, which naming the column ends.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from saol_es.inputs.columns.times import holds_times, is_horizon
from saol_es.inputs.faults import quoted
from saol_es.inputs.names import as_word
from saol_es.model.events import Bools, Floats, Ints


class Kind(Enum):
    """What a doubted column may be, which decides the advice on it."""

    TIME = auto()
    LEAD = auto()
    KEY = auto()
    OTHER = auto()


class Doubt(NamedTuple):
    kind: Kind
    # The rest of a sentence that begins with the column's name.
    cause: str


OUTCOME_WORDS = re.compile(
    r"(?i)(?<![a-z])(actual|obs(?![a-z])|observ|real|true|truth|outcome|outturn|measured|result|flag)"
)
HINDSIGHT_WORDS = re.compile(r"(?i)adjusted|revised|error|resid")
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
        return Doubt(Kind.TIME, "holds times")
    if is_horizon(name, first_cells):
        return Doubt(Kind.LEAD, "says how far ahead a forecast looks")
    return Doubt(Kind.KEY, f"holds {quoted(first_cells[0])}, which is no number")


def doubt_by_itself(name: str, values: Floats, *, is_forecast: bool, has_time: bool) -> Doubt | None:
    """Whole numbers may count rows, or say when or where a row is."""
    word = as_word(name)
    if is_forecast and re.search(r"[_ ]0\.\d+$", word):
        return Doubt(Kind.OTHER, "is named like a quantile. If it is one, name it like gam-q0.9")
    if not len(given := values[np.isfinite(values)]) or (given[:_FEWEST] % 1).any() or (given % 1).any():
        return None
    if is_forecast and is_horizon(name):
        return Doubt(Kind.LEAD, "says how far ahead a forecast looks")
    are_years = re.search("year|(^|_)fy($|_)", word) and 1000 <= given.min() <= given.max() < 3000
    are_dates = 19e6 < given.min() < 21e6 and holds_times([f"{day:.0f}" for day in given[:_FEWEST]])
    if is_forecast and ((are_years and not has_time) or (are_dates and len(given) >= _FEWEST)):
        return Doubt(Kind.TIME, "holds times")
    if is_forecast and _BOOKKEEPING.fullmatch(word):
        return Doubt(Kind.KEY, "says when or where a row is")
    if len(given) >= _SHORTEST_COUNTER and (np.diff(given) == 1).all():
        return Doubt(Kind.OTHER, f"counts up from {given[0]:.0f} to {given[-1]:.0f}")
    return None


class Comparison:
    """Columns of numbers beside the outcomes, in some rows that have one."""

    def __init__(
        self, names: list[str], values: Floats, outcomes: Floats, series: Ints, issues: Ints
    ) -> None:
        """`series` numbers each row's series from 0, and `issues` its series and issue together."""
        self._names, self._values, self._outcomes = names, values, outcomes[:, None]
        self._series, self._issues, self._is_given = series, issues, np.isfinite(values)
        self._errors = abs(values - self._outcomes)
        self._misses = _medians(self._errors)
        deviations = abs(outcomes - self._series_means(self._outcomes)[:, 0])
        self._spreads = self._series_means(deviations[:, None])

    def doubts(self) -> Iterator[tuple[str, str]]:
        """The name of each column that could be no forecast, with the cause."""
        yield from self._made_from_the_outcome()
        yield from self._made_from_another()
        for is_doubted, cause in (
            (self._is_constant(), "never changes within a series"),
            (self._is_far(), "lies far from the outcomes"),
        ):
            names = (self._names[at] for at in np.flatnonzero(is_doubted))
            yield from ((name, cause) for name in names if not _BASELINES.search(name))

    def poor(self) -> list[str]:
        """The columns that miss by several times as much as the best, which alone raises no doubt."""
        is_poor = self._misses > max(3 * np.fmin.reduce(self._misses), self._spreads.mean() / 3)
        return [
            name
            for name, poor in zip(self._names, is_poor, strict=True)
            if poor and not _BASELINES.search(name)
        ]

    def _series_means(self, columns: Floats) -> Floats:
        """For each row, the mean of each column in the row's series."""
        sums, counts = (np.zeros((self._series.max() + 1, columns.shape[1])) for _ in range(2))
        np.add.at(sums, self._series, np.nan_to_num(columns))
        np.add.at(counts, self._series, np.isfinite(columns))
        return np.asarray((sums / counts)[self._series])

    def _is_constant(self) -> Bools:
        rows = np.unique(self._issues, return_index=True)[1]
        values, series = self._values[rows], self._series[rows]
        steps = np.diff(values, axis=0)[series[1:] == series[:-1]]
        varies = (abs(steps) > 0).any(axis=0)
        # Where all are constants, they are what there is to choose from.
        return np.asarray(
            ((steps == 0).sum(axis=0) >= _FEWEST) & ~varies & (varies.any() and self._spreads.any())
        )

    def _is_far(self) -> Bools:
        """Far is several times the series' own spread, the best column's miss, and 5% of the outcome."""
        best = np.fmin.reduce(self._series_means(self._errors), axis=1, keepdims=True)
        usual = np.fmax(np.fmax(self._spreads, best), abs(self._outcomes) / 20)
        counts = self._is_given.sum(axis=0)
        # Few rows show little of the spread.
        limits = usual * 5 * (1 + 10 / counts)
        # A noisy forecast is far in many rows too, but on either side.
        is_far = np.minimum(self._errors, abs(self._series_means(self._values - self._outcomes))) > limits
        return np.asarray((2 * is_far.sum(axis=0) > counts) & (counts > 2) & self._spreads.any())

    def _made_from_the_outcome(self) -> Iterator[tuple[str, str]]:
        outcomes, values = self._outcomes, self._values
        is_copy = np.asarray(~(self._errors > _SINGLE * np.fmin(abs(outcomes), np.ptp(outcomes))).any(axis=0))
        slopes = _exact_slopes(values, outcomes)
        is_function = np.isfinite(slopes)
        # Where all are the outcome and a constant error, they are what there is to choose from.
        if is_function.all():
            is_function = is_copy | (slopes < 0)
        for transform in (np.log, np.log1p):
            is_function |= np.isnan(slopes) & np.isfinite(_exact_slopes(values, transform(outcomes)))
        for at in np.flatnonzero(is_function):
            yield self._names[at], f"is {'a copy' if is_copy[at] else 'an exact function'} of the outcome"

    def _made_from_another(self) -> Iterator[tuple[str, str]]:
        errors, values, outcomes = self._errors, self._values, self._outcomes
        shares = errors / abs(outcomes)
        forms = (
            errors,
            errors**2,
            shares,
            100 * shares,
            outcomes / values,
            values / outcomes,
            outcomes * values,
        )
        for at in np.argsort(-self._misses)[:_POOREST].tolist():
            own = abs(values[:, at, None])
            tolerance = _PRINTED * _medians(abs(own - _medians(own)))
            for form in (*forms, outcomes + values):
                gaps = np.where(np.isfinite(form), abs(own - abs(form)), np.nan)
                sources = np.flatnonzero(~(gaps > tolerance).any(axis=0))
                # Each of the two is made from the other, and the one that misses by more is no forecast.
                for source in sources[self._misses[sources] < self._misses[at]]:
                    if len(np.unique(own[np.isfinite(gaps[:, source])])) >= _FEWEST:
                        yield self._names[at], f"is made from the outcome and {quoted(self._names[source])}"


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
