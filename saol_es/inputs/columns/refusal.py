"""One refusal tells all: every column's role or doubt, and the sets of options that would read the table.

No advice drops a column that may say when a forecast was made, since forecasts would then see their future.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Any

import numpy as np

from saol_es.inputs.columns.doubts import OUTCOME_WORDS, SERIES_NAMES, Doubt, Kind
from saol_es.inputs.columns.layouts import IN_LONG_TABLES
from saol_es.inputs.columns.survey import Survey
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.faults import listed, quoted
from saol_es.inputs.names import as_word
from saol_es.inputs.rows import SUBJECT_ROLES, Rows, is_there
from saol_es.inputs.table.calendars import shifted
from saol_es.model.errors import InputError
from saol_es.model.events import Floats
from saol_es.model.names import is_feature
from saol_es.model.options import Option, Phrase
from saol_es.model.times import DAY

Advice = dict[str, Any]

_ISSUE_WORDS = re.compile(r"issue|base|origin|made|creat|run|init|vintage|cutoff|^forecast_?(date|time)")
_MOST_CHOICES, _MOST_LISTED = 8, 100
_DAYS_IN = {"h": 1 / 24, "d": 1, "w": 7, "mo": 30}
# Stands in a command for a name that only the user knows.
_UNKNOWN = "COLUMN"


def refuse_doubtful_table(survey: Survey) -> None:
    rows, doubts = survey.rows, dict(survey.doubts)
    if isinstance(rows.outcomes, np.ndarray):
        doubts |= survey.doubts_beside(rows.roles.outcome or "", rows.outcomes)
    lacks = list(_lacks(survey))
    if not (doubts or lacks):
        return
    choices, outcomes = [], _outcomes(survey)
    for outcome, values in outcomes.items():
        further = {} if values is None else survey.doubts_beside(outcome or "", values, is_strict=True)
        doubts = further | doubts if len(outcomes) == 1 else doubts
        for timing, shape in product(_timings(survey, values), _shapes(survey, outcome)):
            advice = ({} if outcome == rows.roles.outcome else {"outcome": outcome}) | timing | shape
            choices.append(_completed(survey, advice, survey.doubts | further))
    parts: list[str | Option] = [part for lack in lacks for part in (*lack, " ")]
    parts += ["Its columns:" if lacks else "not every column could be a forecast."]
    parts += _listing(survey, doubts)
    if set(doubts) & set(survey.judged):
        parts += ["\nA column that ", Option("columns"), " names is never doubted."]
    raise InputError(*parts, place=rows.source, choices=list(islice(filter(None, choices), _MOST_CHOICES)))


def _lacks(survey: Survey) -> Iterator[Phrase]:
    """What the table must say, and does not."""
    rows, request = survey.rows, survey.request
    if _lacks_outcome(survey):
        usual = request.stored.outcome or "y"
        yield (
            f"no column is called {usual}. Name the outcome with ",
            Option("outcome"),
            ", or give ",
            Option("outcome", usual),
            " if it is yet to come.",
        )
    if rows.roles.outcome in survey.doubts:
        yield "for outcomes that are labels, give ", Option("problem", "classification"), "."
    # Known times, or outcomes that follow their decisions by id, leave no doubt of what was known when.
    is_live = rows.ids is not None and rows.named is not None and not _has_whole_rounds(rows)
    if rows.times is None and rows.issued is not None and rows.known is None and not is_live:
        yield ("it says when each forecast was issued, but not the time that it is for.",)
    elif rows.times is None and rows.ids is None and (rows.models is not None or survey.cells.is_target_data):
        yield (
            "no column says which round a row belongs to. Name it with ",
            Option("time"),
            " or ",
            Option("id"),
            ".",
        )
    if cause := survey.unsaid_issues():
        yield (
            f"{cause}, but no column says when each was issued. Give that with ",
            Option("issued"),
            ", or the longest horizon like ",
            Option("delay", "7d"),
            ".",
        )


def _has_whole_rounds(rows: Rows) -> bool:
    return rows.outcomes is not None and bool(
        (is_there(rows.outcomes) & ~np.isnan(rows.values).all(axis=1)).any()
    )


def _lacks_outcome(survey: Survey) -> bool:
    """Whether the outcome may be among the columns that would be taken as experts."""
    rows, request, stored = survey.rows, survey.request, survey.request.stored
    if rows.roles.outcome or request.roles.outcome or request.is_beside_outcomes or rows.models is not None:
        return False
    # Records may well be decisions, whose outcomes come later in a pipe or have come earlier in the log.
    may_wait = rows.named is not None and (request.is_pipe or stored.outcome)
    is_settled = request.experts and not stored.outcome
    has_outcome = request.has_outcome and request.problem != "bandit"
    return bool(survey.unnamed and has_outcome and not (may_wait or is_settled))


def _outcomes(survey: Survey) -> dict[str | None, Floats | None]:
    """Each column that may be the outcome, with its numbers."""
    rows = survey.rows
    if not _lacks_outcome(survey):
        return {rows.roles.outcome: rows.outcomes if isinstance(rows.outcomes, np.ndarray) else None}
    names = [name for name in survey.experts if name not in survey.doubts]
    is_long = not set(map(as_word, survey.doubts)).isdisjoint(IN_LONG_TABLES["model"])
    if (is_long or len(names) == 1) and not any(map(OUTCOME_WORDS.search, names)):
        return {survey.request.stored.outcome or "y": None}
    names = list(filter(OUTCOME_WORDS.search, names)) or names
    if not 0 < len(names) <= _MOST_CHOICES:
        return {_UNKNOWN: None}
    return {name: survey.numbers[name] for name in names}


def _timings(survey: Survey, outcomes: Floats | None) -> list[Advice]:
    """The ways to give a role to each column that may say when a forecast was made."""
    rows, dated = survey.rows, survey.of_kind(Kind.TIME)
    issues = [name for name in dated if _ISSUE_WORDS.search(as_word(name))]
    targets = [name for name in dated if name not in issues]
    advice: Advice = {"time": targets.pop(0)} if rows.times is None and targets else {}
    has_time = rows.times is not None or bool(advice)
    if rows.issued is None and issues:
        return [advice | {"issued": issues[0]} | ({} if has_time else {"time": _UNKNOWN})]
    if rows.issued is None and targets:
        return [advice | {role: targets[0]} for role in ("issued", "known")]
    if has_time and rows.issued is not None:
        return [advice | ({"known": targets[0]} if targets and rows.known is None else {})]
    leads = survey.of_kind(Kind.LEAD) + [
        name for name, _ in survey.cells.parts(*SUBJECT_ROLES) if is_horizon(name)
    ]
    if leads or rows.issued is not None:
        ways = _by_lead(survey, leads[0], outcomes) if leads else []
        return ways or [advice | {"issued" if has_time else "time": _UNKNOWN}]
    return [advice | {"issued": _UNKNOWN} if survey.unsaid_issues() else advice]


def _by_lead(survey: Survey, name: str, outcomes: Floats | None) -> list[Advice]:
    """The readings of a lead and one column of times, under which a time has only one outcome."""
    rows, leads = survey.rows, survey.numbers.get(name)
    moments = rows.times if rows.issued is None else rows.issued
    if leads is None or moments is None:
        return []
    outcomes = np.zeros(len(rows)) if outcomes is None else outcomes
    # The unit that is nearest to the step between the times is the likeliest.
    step = np.fmin.reduce(np.diff(np.unique(moments)), initial=DAY * 30) / DAY
    units = sorted(_DAYS_IN, key=lambda unit: abs(np.log(_DAYS_IN[unit] / step)))
    units = [word[0] for word in ("hour", "day", "week") if word in as_word(name)] or units
    if rows.issued is None and survey.has_one_outcome_each(moments, outcomes):
        return [{"lead": name, "lead_unit": unit} for unit in units]
    times = {unit: shifted(moments, leads, unit, survey.request.dialect.zone) for unit in units}
    units = [unit for unit in units if survey.has_one_outcome_each(times[unit], outcomes)]
    # Outcomes that agree where two issues forecast one time bear a unit out.
    units = [unit for unit in units if survey.count(times[unit]) < survey.count(moments, leads)] or units
    return [
        {"issued": rows.roles.issued or rows.roles.time, "lead": name, "lead_unit": unit} for unit in units
    ]


def _shapes(survey: Survey, outcome: str | None) -> list[Advice]:
    """The ways to read the columns that tell apart the rows of one time: as models, or as series."""
    rows, (keys, is_grid) = survey.rows, survey.series_keys()
    numbers = [name for name in survey.experts if name not in survey.doubts and name != outcome]
    levels = [name for name in numbers if as_word(name) in IN_LONG_TABLES["level"]]
    values = [name for name in numbers if name not in levels]
    models = [name for name in survey.of_kind(Kind.KEY) if as_word(name) in IN_LONG_TABLES["model"]]
    may_name_models = keys and is_grid and not SERIES_NAMES.fullmatch(as_word(keys[-1]))
    shapes: list[Advice] = []

    def series(names: list[str]) -> Advice:
        role = survey.request.panel_role
        return {role: [*filter(None, [getattr(rows.roles, role)]), *names]} if names else {}

    if survey.request.problem == "bandit":
        # Beside a reward, no column is an arm's loss.
        features = [*survey.of_kind(Kind.KEY, Kind.OTHER), *(numbers if outcome else ())]
        return [{"features": [*survey.request.roles.features, *features]}, series(keys)][not features :]
    if rows.models is None and values and (models or (may_name_models and len(values) == 1)):
        model = (models or keys)[-1]
        shape = ({"level": levels[0]} if levels else {}) | series([name for name in keys if name != model])
        named = [name for name in values if as_word(name) in ("value", "mean", "yhat")]
        shapes += [{"model": model, "value": value} | shape for value in named or values]
    if not (models and shapes):
        shapes.insert(0, series(keys) if is_grid or rows.models is not None else {})
    return shapes


def _completed(survey: Survey, advice: Advice, doubts: Mapping[str, Doubt]) -> list[Option]:
    """Leave out the doubted columns that the advice gives no role."""
    used = {name for names in advice.values() for name in (names if isinstance(names, list) else [names])}
    unused = [*doubts, *(survey.experts if "model" in advice else ())]
    unused = [name for name in survey.cells.header if name in unused and name not in used]
    if advice.get("outcome") == _UNKNOWN:
        advice = advice | {"columns": [_UNKNOWN, "..."]}
    elif unused and survey.rows.roles.outcome not in unused:
        advice = advice | {"ignore": [*survey.request.roles.ignore, *unused]}
    return [Option(keyword, value) for keyword, value in advice.items()]


def _listing(survey: Survey, doubts: Mapping[str, Doubt]) -> Iterator[str]:
    """A line for each role, and for each column that is in doubt."""
    uses = dict.fromkeys(filter(None, survey.cells.header), "left out")
    uses |= dict.fromkeys(survey.rows.names, "expert" if survey.request.is_forecast else "value")
    uses |= dict.fromkeys(filter(is_feature, survey.rows.names), "feature")
    uses |= {
        name: f"bound of {quoted(bound.expert)}"
        for name, bound in survey.bounds.items()
        if bound.level is not None
    }
    uses |= {name: role for (role, _), (name, _) in survey.cells.assigned.items()}
    for use in dict.fromkeys(uses.values()):
        if names := [name for name in uses if uses[name] == use and name not in doubts]:
            shown = ", ".join(map(quoted, names)) if len(names) <= _MOST_LISTED else listed(names)
            yield f"\n  {use}: {shown}"
    for name in islice(filter(doubts.__contains__, uses), _MOST_LISTED):
        yield f"\n  in doubt: column {quoted(name)} {doubts[name].cause}"
