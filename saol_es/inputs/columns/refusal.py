"""One refusal tells all: every column's role or doubt, and the sets of options that would read the table.

No advice drops a column that may say when a forecast was made, since forecasts would then see their future.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Any

import numpy as np

from saol_es.inputs.columns.doubts import OUTCOME_WORDS, SERIES_NAMES, Doubt
from saol_es.inputs.columns.layouts import IN_LONG_TABLES
from saol_es.inputs.columns.survey import Survey
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.faults import listed, quoted
from saol_es.inputs.names import as_word
from saol_es.inputs.rows import is_there
from saol_es.inputs.table.calendars import shifted
from saol_es.model.errors import InputError
from saol_es.model.names import is_feature
from saol_es.model.options import Option
from saol_es.model.times import DAY

Advice = dict[str, Any]

_ISSUE_WORDS = re.compile(r"issue|base|origin|made|creat|run|init|vintage|cutoff|^forecast_?(date|time)")
_MOST_CHOICES, _MOST_LISTED = 8, 100
_DAYS_IN = {"h": 1 / 24, "d": 1, "w": 7, "mo": 30}
# Stands in a command for a column that the table has yet to be given.
_UNKNOWN = "COLUMN"


def refuse_doubtful_table(survey: Survey) -> None:
    rows, lacks = survey.rows, list(_lacks(survey))
    doubts = survey.doubts | survey.doubts_beside(rows.roles.outcome or "")
    if not (doubts or lacks):
        return
    outcomes = _outcomes(survey) if _lacks_outcome(survey) else [rows.roles.outcome or ""]
    choices = [] if outcomes else list(_as_labels(survey))
    for outcome in outcomes or [survey.request.stored.outcome or "y"] * (not choices):
        further = survey.doubts_beside(outcome, is_strict=True)
        doubts = further | doubts if len(outcomes) == 1 else doubts
        for timing, shape in product(_timings(survey, outcome), _shapes(survey, outcome, further)):
            advice = ({"outcome": outcome} if _lacks_outcome(survey) else {}) | timing | shape
            choices.append(_completed(survey, advice, survey.doubts | further))
    hint = ["\nA column that ", Option("columns"), " names is never doubted."]
    raise InputError(
        *(*lacks, "Its columns:" if lacks else "not every column could be a forecast."),
        *_listing(survey, doubts),
        *(hint if doubts.keys() & survey.judged else ()),
        place=rows.source,
        choices=[[Option(*pair) for pair in advice.items()] for advice in choices if advice][:_MOST_CHOICES],
    )


def _lacks(survey: Survey) -> Iterator[str | Option]:
    """Sentences on what the table must say, and does not."""
    rows, usual = survey.rows, survey.request.stored.outcome or "y"
    if _lacks_outcome(survey):
        yield from (
            *(f"no column is called {usual}. Name the outcome with ", Option("outcome"), ", or give "),
            *(Option("outcome", usual), " if it is yet to come or is in another file. "),
        )
    if rows.roles.outcome in survey.doubts:
        yield from ("for outcomes that are labels, give ", Option("problem", "classification"), ". ")
    # Known times, or outcomes that follow their decisions by id, leave no doubt of what was known when.
    is_whole = (
        rows.outcomes is not None and (is_there(rows.outcomes) & ~np.isnan(rows.values).all(axis=1)).any()
    )
    is_live = rows.ids is not None and rows.named is not None and not is_whole
    if rows.times is None and rows.issued is not None and rows.known is None and not is_live:
        yield "it says when each forecast was issued, but not the time that it is for. "
    elif rows.times is None and rows.ids is None and (rows.models is not None or survey.cells.is_target_data):
        yield from (
            "no column says which round a row belongs to. Name it with ",
            Option("time"),
            " or ",
            Option("id"),
            ". ",
        )
    if cause := survey.unsaid_issues():
        yield from (
            *(f"{cause}, but no column says when each was issued. Give that with ", Option("issued")),
            *(", or the longest horizon like ", Option("delay", "7d"), ". "),
        )


def _lacks_outcome(survey: Survey) -> bool:
    """Whether the outcome may be among the columns that would be taken as experts."""
    rows, request, stored = survey.rows, survey.request, survey.request.stored
    if rows.roles.outcome or request.roles.outcome or request.is_beside_outcomes or rows.models is not None:
        return False
    # Records may well be decisions, whose outcomes come later in a pipe or have come earlier in the log.
    may_wait = rows.named is not None and (request.is_pipe or stored.outcome)
    is_settled = request.experts and not stored.outcome
    return bool(
        survey.unnamed
        and request.has_outcome
        and request.problem != "bandit"
        and not (may_wait or is_settled)
    )


def _outcomes(survey: Survey) -> list[str]:
    """The columns of numbers that may be the outcome."""
    names = [name for name in survey.experts if name not in survey.doubts]
    is_long = not set(map(as_word, survey.doubts)).isdisjoint(IN_LONG_TABLES["model"])
    if (named := list(filter(OUTCOME_WORDS.search, names))) or is_long or len(names) == 1:
        return named or [survey.request.stored.outcome or "y"]
    if len(names) <= _MOST_CHOICES:
        return names
    # Among many it stands first or last, is not one of a numbered family, and is forecast by most others.
    families = Counter(name.rstrip("0123456789") for name in names)
    ends = (name for name in (names[0], names[-1]) if families[name.rstrip("0123456789")] == 1)
    return [name for name in ends if _is_forecast_by_most(survey, name, names)]


def _is_forecast_by_most(survey: Survey, outcome: str, names: list[str]) -> bool:
    outcomes = survey.columns[outcome]
    spread = np.nansum(abs(outcomes - np.nansum(outcomes) / max(np.isfinite(outcomes).sum(), 1)))
    return 2 * sum(np.nansum(abs(survey.columns[name] - outcomes)) < spread for name in names) > len(names)


def _as_labels(survey: Survey) -> Iterator[Advice]:
    """Each column of a few words as the outcome. Counts may be of what happened, so are left out."""
    features = [
        name for name in survey.experts if name not in survey.doubts and (survey.columns[name] % 1 > 0).any()
    ]
    for name in survey.of_kind("key") if features and not survey.request.experts else ():
        if 1 < survey.count(survey.columns[name]) <= _MOST_CHOICES and name not in survey.experts:
            yield {"problem": "classification", "outcome": name, "columns": features}


def _timings(survey: Survey, outcome: str) -> list[Advice]:
    """The ways to give a role to each column that may say when a forecast was made."""
    rows, dated = survey.rows, survey.of_kind("time")
    issues = [name for name in dated if _ISSUE_WORDS.search(as_word(name))]
    targets = [name for name in dated if name not in issues]
    advice: Advice = {"time": targets.pop(0)} if rows.times is None and targets else {}
    advice |= {"issued": issues[0]} if rows.issued is None and issues else {}
    has_time, has_issue = (
        rows.times is not None or "time" in advice,
        rows.issued is not None or "issued" in advice,
    )
    if targets and (open_roles := ["issued"] * (not has_issue) + ["known"] * (rows.known is None)):
        return [advice | {role: targets[0]} for role in open_roles]
    leads = [*survey.of_kind("lead"), *filter(is_horizon, rows.roles.subject)]
    if (has_time and has_issue) or not (leads or has_issue or survey.unsaid_issues()):
        return [advice]
    ways = _by_lead(survey, leads[0], outcome) if leads else []
    return [advice | way for way in ways or [{"issued" if has_time else "time": _UNKNOWN}]]


def _by_lead(survey: Survey, name: str, outcome: str) -> list[Advice]:
    """The readings of a lead and one column of times, under which a time has only one outcome."""
    rows, leads, moments = survey.rows, survey.columns.get(name), survey.rows.moments
    if not isinstance(leads, np.ndarray) or np.isnan(leads).all():
        return []
    outcomes = survey.columns.get(outcome) if outcome not in survey.doubts else None
    outcomes = np.zeros(len(rows)) if outcomes is None else outcomes
    # The unit that is nearest to the step between the times is the likeliest.
    step = np.fmin.reduce(np.diff(np.unique(moments)), initial=DAY * 30) / DAY
    units = sorted(_DAYS_IN, key=lambda unit: abs(np.log(_DAYS_IN[unit] / step)))
    units = [word[0] for word in ("hour", "day", "week") if word in as_word(name)] or units
    if np.isnan(moments).all() or (rows.issued is None and survey.has_one_outcome_each(moments, outcomes)):
        return [{"lead": name, "lead_unit": unit} for unit in units]
    times = {unit: shifted(moments, leads, unit, survey.request.dialect.zone) for unit in units}
    units = [unit for unit in units if survey.has_one_outcome_each(times[unit], outcomes)]
    # Outcomes that agree where two issues forecast one time bear a unit out.
    units = [unit for unit in units if survey.count(times[unit]) < survey.count(moments, leads)] or units
    return [
        {"issued": rows.roles.issued or rows.roles.time, "lead": name, "lead_unit": unit} for unit in units
    ]


def _shapes(survey: Survey, outcome: str, further: Mapping[str, Doubt]) -> list[Advice]:
    """The ways to read the columns that tell apart the rows of one time: as models, or as series."""
    rows, (keys, is_grid) = survey.rows, survey.series_keys()
    numbers = [name for name in survey.experts if name not in survey.doubts and name != outcome]
    levels = [name for name in numbers if as_word(name) in IN_LONG_TABLES["level"]]
    values = [name for name in numbers if name not in levels]
    models = [name for name in survey.of_kind("key") if as_word(name) in IN_LONG_TABLES["model"]]

    def series(names: list[str]) -> Advice:
        role = survey.request.panel_role
        return {role: [*filter(None, [getattr(rows.roles, role)]), *names]} if names else {}

    if survey.request.problem == "bandit":
        # Beside a reward, no column is an arm's loss.
        features = [*survey.of_kind("key", "other"), *(numbers if outcome else ())]
        return [{"features": [*survey.request.roles.features, *features]}, series(keys)][not features :]
    wide = [series(keys) if is_grid or rows.models is not None else {}]
    may_name_models = keys and is_grid and len(values) == 1 and not SERIES_NAMES.fullmatch(as_word(keys[-1]))
    if rows.models is not None or not (values and (models or may_name_models)):
        return wide
    model = (models or keys)[-1]
    shape = ({"level": levels[0]} if levels else {}) | series([name for name in keys if name != model])
    named = [name for name in values if as_word(name) in ("value", "mean", "yhat")]
    named = named or [name for name in values if name not in further]
    return wide * (not models) + [{"model": model, "value": value} | shape for value in named or values]


def _completed(survey: Survey, advice: Advice, doubts: Mapping[str, Doubt]) -> Advice:
    """Leave out the doubted columns that the advice gives no role."""
    used = {name for names in advice.values() for name in (names if isinstance(names, list) else [names])}
    unused = {*doubts, *(survey.experts if "model" in advice else ())} - used
    if unused and survey.rows.roles.outcome not in unused:
        return advice | {
            "ignore": [*survey.request.roles.ignore, *filter(unused.__contains__, survey.cells.header)]
        }
    return advice


def _listing(survey: Survey, doubts: Mapping[str, Doubt]) -> Iterator[str]:
    """A line for each role, and for each column that is in doubt."""
    uses = dict.fromkeys(filter(None, survey.cells.header), "left out")
    uses |= {name: role for role, parts in survey.cells.columns.items() for name, _ in parts if name}
    for name in survey.cells.experts:
        owner = survey.bounds.get(name)
        kind = "expert" if survey.request.is_forecast else "feature" if is_feature(name) else "value"
        uses[name] = f"bound of {quoted(owner.expert)}" if owner else kind
    for use in dict.fromkeys(uses.values()):
        if names := [name for name in uses if uses[name] == use and name not in doubts]:
            yield f"\n  {use}: {listed(names, _MOST_LISTED)}"
    for name in islice(filter(doubts.__contains__, uses), _MOST_LISTED):
        yield f"\n  in doubt: column {quoted(name)} {doubts[name].cause}"
