"""The one test of a column that nobody named as an expert: could it be a forecast of this outcome?

Values never give a column a role. They can only raise a doubt, which naming the column ends. A doubt is
the rest of a sentence that begins with the column's name.
"""

import re
from collections.abc import Collection

import numpy as np

from saol_es.inputs.columns.survey import Survey
from saol_es.inputs.columns.times import holds_times, is_horizon
from saol_es.inputs.faults import quoted
from saol_es.inputs.names import as_word
from saol_es.inputs.values.ranks import first_rows, joint_ranks
from saol_es.model.events import Bools, Floats, Ints

TIMES, LEAD = "holds times", "says how far ahead a forecast looks"
# This alone refuses no table, since a poor forecast is still a forecast.
POOR = "may be no forecast, as it misses by far more than the best column or is named as made in hindsight"

OUTCOME_WORDS = re.compile(
    r"(?i)(?<![a-z])(actual|obs(?![a-z])|observ|real|true|truth|outcome|outturn|measured|result|target|flag)"
)
SERIES_NAMES = re.compile(r"store|shop|item|sku|site|station|region|zone|location|country|series|.+_id")
_BOOKKEEPING = re.compile(
    r"year|yr|hour|hr|hour_ending|quarter|month|week|day|minute|weekday|dow|doy|period|season|fold|window"
    rf"|(hour|day|week)_?of_?(day|week|month|year)|split|run|round|cycle|index|level_\d|row|{SERIES_NAMES.pattern}"
)
_STEP = re.compile(r"(?i)(?<![a-z])(?:step|horizon|lead|ahead|h)[-_ ]?(\d{1,4})$")
_OWN_ROWS = "Each horizon needs rows of its own, with their times of issue"
_SHORTEST_COUNTER = 50
# A coincidence must hold this many times.
_FEWEST = 20
# About this many numbers are compared with the outcomes, in this many rows at least.
_MOST_NUMBERS, _FEWEST_ROWS = 1 << 12, 64
# A column of errors is a poor forecast, so only this many of the poorest are compared with all the others.
_POOREST = 16
# What saving may have rounded away: in single precision, and of a typical value that was printed short.
_SINGLE, _PRINTED = 1e-6, 0.01


def doubts_of(survey: Survey) -> dict[str, str]:
    """The doubts that need no outcome."""
    found = dict.fromkeys(
        survey.judged if _may_be_horizons(survey) else (),
        f"may be one of a forecaster's horizons, in a table that has no outcomes. {_OWN_ROWS}",
    )
    # Forecasts that look further ahead were issued earlier, and would learn too soon beside the nearest.
    steps = {name: int(step[1]) for name in survey.experts if (step := _STEP.search(name))}
    nearest = min(steps.values(), default=0)
    found |= {
        name: f"is named as looking further ahead than other columns. {_OWN_ROWS}"
        for name in (survey.judged if survey.request.is_forecast else ())
        if steps.get(name, 0) > nearest
    }
    found |= dict.fromkeys(survey.spare, "has no role, and can be no expert")
    looked_at = {*survey.spare, *survey.judged}
    for name in (name for name in survey.columns if name in looked_at or not survey.has_numbers(name)):
        tests = _tests_of_numbers(name, survey) if survey.has_numbers(name) else _tests_of_text(name, survey)
        if doubt := next(filter(tests.get, tests), None):
            found[name] = doubt
    return found


def _may_be_horizons(survey: Survey) -> bool:
    """Whether columns like CPI1, CPI2 and CPI3 are all that a table has beside its times."""
    families = {re.sub(r"(\d+|(?<=.).)$", "", as_word(name)) for name in survey.experts}
    return (
        survey.request.is_forecast
        and survey.cells.columns.keys() == {"time", "expert"}
        and not (survey.request.is_beside_outcomes or survey.request.experts or survey.cells.names_of)
        and len(families) == 1
        and sum(name[-1].isdigit() for name in survey.experts) > 2
        and not re.search("^[^h]?_?$|model|expert|member|forecaster", min(families))
    )


def _tests_of_text(name: str, survey: Survey) -> dict[str, object]:
    """Each doubt with whether it holds. The first that does is the one to tell."""
    cells = survey.columns[name].drop_null()[:_FEWEST].to_pylist()
    shown = "something" if cells[0] == "\0" else quoted(cells[0])
    return {TIMES: holds_times(cells), LEAD: is_horizon(name, cells), f"holds {shown}, which is no number": 1}


def _tests_of_numbers(name: str, survey: Survey) -> dict[str, object]:
    """Whole numbers may count rows, or say when or where a row is."""
    values, size, is_forecast = survey.columns[name], len(survey.rows), survey.request.is_forecast
    word = as_word(name) if is_forecast else ""
    if re.search(r"[_ ]0\.\d+$", word):
        return {"is named like a quantile. If it is one, name it like gam-q0.9": True}
    if (values[:_FEWEST] % 1 > 0).any() or not len(given := values[np.isfinite(values)]) or (given % 1).any():
        return {}
    are_years = re.search(r"year|(^|_)fy($|_)|\(index", word) and 1000 <= given.min() <= given.max() < 3000
    are_dates = is_forecast and len(given) >= _FEWEST and 19e6 < given.min() < 21e6
    rounds = survey.rounds.max() + 1
    return {
        LEAD: is_horizon(word),
        TIMES: (are_years and survey.rows.times is None)
        or (are_dates and holds_times([f"{day:.0f}" for day in given[:_FEWEST]])),
        "says when or where a row is": _BOOKKEEPING.fullmatch(word),
        f"counts up from {given[0]:.0f} to {given[-1]:.0f}": len(given) >= _SHORTEST_COUNTER
        and (np.diff(given) == 1).all(),
        # There is one row, and only one, for most pairs of a time and a number.
        "tells apart the rows that share a time": is_forecast
        and size >= 10
        and 1 < rounds < size
        and survey.count(survey.rounds, values) == size >= 0.75 * survey.count(values) * rounds,
    }


def doubts_beside(outcome: str | None, survey: Survey, doubted: Collection[str]) -> dict[str, str]:
    """The doubts that an outcome raises of the columns that are not yet doubted."""
    if not (survey.request.is_forecast and survey.judged and outcome and survey.has_numbers(outcome)):
        return {}
    names = [name for name in survey.experts if name not in doubted and name != outcome]
    rivals = list(filter(OUTCOME_WORDS.search, names if OUTCOME_WORDS.search(outcome) else ()))
    found = dict.fromkeys(rivals, "is named as another outcome") | {
        name: f"has an outcome of its own, {quoted(rival)}"
        for rival in rivals
        for name in names
        if rival.startswith(f"{name}_")
    }
    names = [name for name in names if name not in found]
    scored = np.flatnonzero(np.isfinite(survey.columns[outcome]))
    # Among records, or in a log that has experts, such a column is how a newcomer begins.
    for name in () if len(scored) < _FEWEST or survey.request.experts or survey.cells.names_of else names:
        is_given = np.isfinite(survey.columns[name])
        if is_given.any() and not is_given[scored].any():
            found[name] = "has no value beside any outcome, so nothing shows that it is a forecast"
    tests = _tests_of_values(names, outcome, survey, scored) if names and len(scored) else {}
    found |= {names[at]: doubt for doubt in reversed(tests) for at in np.flatnonzero(tests[doubt])}
    return {name: found[name] for name in survey.judged if name in found}


def _tests_of_values(names: list[str], outcome: str, survey: Survey, rows: Ints) -> dict[str, Bools]:
    """Each doubt, with whether it holds of each column."""
    # Some whole series show each one's range, where a few rows of all would not.
    wanted = max(_FEWEST_ROWS, _MOST_NUMBERS // (len(names) + 1))
    rows = rows[(survey.series[rows] - survey.series[rows[0]]) % (len(rows) // wanted + 1) == 0]
    rows = rows[np.argsort(survey.series[rows], kind="stable")][:: len(rows) // wanted + 1]
    series, moments = joint_ranks([survey.series[rows]], len(rows))[0], survey.rows.moments[rows]
    outcomes = survey.columns[outcome][rows, None]
    values = np.column_stack([survey.columns[name][rows] for name in names])
    starts, errors = np.flatnonzero(np.diff(series, prepend=-1)), abs(values - outcomes)

    def means(columns: Floats) -> Floats:
        sums = np.add.reduceat(np.nan_to_num(columns), starts)
        return np.asarray((sums / np.add.reduceat(np.isfinite(columns) * 1, starts))[series])

    # A series whose outcomes never change, as where nothing was sold, shows no scale and no cause to move.
    ranges = (np.maximum.reduceat(outcomes, starts) - np.minimum.reduceat(outcomes, starts))[series]
    counts = (np.isfinite(values) & (ranges > 0)).sum(axis=0)
    # Far is beyond the series' own range, five times the best column's miss, and a quarter of the outcome.
    limits = np.fmax(np.fmax(ranges, 5 * np.fmin.reduce(means(errors), axis=1)[:, None]), abs(outcomes) / 4)
    # Few rows show little of the range. A noisy forecast is far in many rows too, but on either side.
    is_far = (np.minimum(errors, abs(means(values - outcomes))) > limits * (1 + 10 / counts)) & (ranges > 0)
    # A forecast of whether something happens is a probability.
    is_far |= np.isin(outcomes, (0, 1)).all() & (counts >= _FEWEST) & (ranges > 0) & (abs(values - 0.5) > 0.5)
    issues = first_rows(*joint_ranks([series, np.where(np.isnan(moments), rows, moments)], len(rows)))
    steps = np.diff(values[issues], axis=0)[(np.diff(series[issues]) == 0) & (ranges[issues[1:], 0] > 0)]
    varies, misses = (abs(steps) > 0).any(axis=0), _medians(errors)
    is_derived = _is_function_of(outcomes, values) | _is_error_of_another(outcomes, values)
    lies_far = (2 * is_far.sum(axis=0) > counts) & (counts > 2)
    best = np.fmin.reduce(misses[~(is_derived | lies_far)], initial=np.inf)
    spread = abs(outcomes - means(outcomes)).mean()
    # Benchmarks are meant to be crude.
    is_model = np.array([not re.search("(?i)average|mean|naive|zero|const|clim|baseline", n) for n in names])
    return {
        "is an exact function of the outcome, alone or with another column": is_derived,
        # Where all are constants, they are what there is to choose from.
        "never changes within a series": is_model
        & ((steps == 0).sum(axis=0) >= _FEWEST)
        & (varies.any() & ~varies),
        "lies far from the outcomes": is_model & lies_far,
        POOR: (is_model & (counts >= _FEWEST) & (misses > max(3 * best, spread / 2)))
        | [bool(re.search("(?i)adjusted|revised|error|resid", name)) for name in names],
    }


def _is_function_of(outcomes: Floats, values: Floats) -> Bools:
    """Whether each column is a multiple of the outcome or of its logarithm, plus a constant."""
    is_copy = ~(abs(values - outcomes) > _SINGLE * np.fmin(abs(outcomes), np.ptp(outcomes))).any(axis=0)
    bases = np.stack([outcomes, np.log(outcomes), np.log1p(outcomes)], axis=1)
    is_given = np.isfinite(values[:, None]) & np.isfinite(bases)
    counts = is_given.sum(axis=0)
    x, y = (np.where(is_given, side, 0.0) for side in (bases, values[:, None]))
    sizes = abs(y).max(axis=0)
    x, y = ((side - side.sum(axis=0) / counts) * is_given for side in (x, y))
    slopes = (x * y).sum(axis=0) / (x * x).sum(axis=0)
    is_exact = abs(y - slopes * x).max(axis=0) <= np.fmin(_SINGLE * sizes, _PRINTED**2 * y.std(axis=0))
    # One rare event that was forecast exactly is no proof, so the outcome must vary in several rows.
    varied = (is_given & (outcomes != _medians(outcomes))[:, None]).sum(axis=0)
    is_exact &= (counts >= _FEWEST) & (4 * varied >= _FEWEST) & (slopes != 0)
    # Where all are the outcome and a constant error, they are what there is to choose from.
    return np.asarray(is_copy | (slopes[0] < 0) if is_exact[0].all() else is_exact.any(axis=0))


def _is_error_of_another(outcomes: Floats, values: Floats) -> Bools:
    errors, found = abs(values - outcomes), np.zeros(values.shape[1], np.bool_)
    misses, shares = _medians(errors), errors / abs(outcomes)
    joint = (outcomes / values, values / outcomes, outcomes * values, outcomes + values)
    forms = abs(np.stack([errors, errors**2, shares, 100 * shares, *joint]))
    forms[np.isinf(forms)] = np.nan
    tolerances = _PRINTED * _medians(abs(abs(values) - _medians(abs(values))))
    for at in np.argsort(-misses)[:_POOREST].tolist():
        gaps = abs(forms - abs(values[:, at, None]))
        # Each of the two is made from the other, and the one that misses by more is no forecast.
        for form, source in np.argwhere(~(gaps > tolerances[at]).any(axis=1) & (misses < misses[at])):
            found[at] |= len(np.unique(abs(values[np.isfinite(gaps[form, :, source]), at]))) >= _FEWEST
    return found


def _medians(columns: Floats) -> Floats:
    """Of each column's finite values, and NaN if it has none."""
    middles = np.isfinite(columns).sum(axis=0, keepdims=True) // 2
    return np.asarray(np.take_along_axis(np.sort(columns, axis=0), middles, axis=0)[0])
