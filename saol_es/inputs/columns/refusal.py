"""One refusal tells all: what a table fails to say, every column's role or doubt, and the ways to read it."""

from collections.abc import Iterator, Mapping

import numpy as np

from saol_es.inputs.columns.choices import Choices
from saol_es.inputs.columns.doubts import LEAD, POOR, doubts_beside, doubts_of
from saol_es.inputs.columns.survey import Survey
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.faults import listed, quoted
from saol_es.inputs.names import as_word
from saol_es.inputs.rows import is_there
from saol_es.inputs.values.ranks import first_rows
from saol_es.model.errors import InputError
from saol_es.model.options import Option, Phrase

_MOST_LISTED = 100


def refuse_doubtful_table(survey: Survey) -> None:
    rows, doubts, lacks_outcome = survey.rows, doubts_of(survey), _lacks_outcome(survey)
    further = doubts_beside(rows.roles.outcome, survey, doubts)
    lacks: dict[Phrase, object] = {
        (
            "No column is named as the outcome. Name it with ",
            *(Option("outcome"), ", or give ", Option("outcome", survey.request.stored.outcome or "y")),
            " if it is yet to come or is in another file. ",
        ): lacks_outcome,
        ("For outcomes that are labels, give ", Option("problem", "classification"), ". "): (
            rows.roles.outcome in doubts
        ),
        (
            "No column says what time a row is for. Name it with ",
            *(Option("time"), *(" or ", Option("id")) * (rows.issued is None), ". "),
        ): _lacks_time(survey),
        (
            "It forecasts several horizons, but does not say when each forecast was issued. Give ",
            *(Option("issued"), ", or the longest horizon like ", Option("delay", "7d"), ". "),
        ): _lacks_issue(survey) or (LEAD in doubts.values() and rows.issued is None),
    }
    if doubts or any(lacks.values()) or set(further.values()) - {POOR}:
        choices = Choices(survey, doubts).listed(lacks_outcome=lacks_outcome)
        if lacks_outcome and len({choice["outcome"] for choice in choices}) == 1:
            further = doubts_beside(choices[0]["outcome"], survey, doubts)
        raise InputError(
            "it is not clear how to read it. ",
            *(part for phrase, holds in lacks.items() if holds for part in phrase),
            "Its columns:",
            *_listing(survey, doubts | further),
            *("\nA column that ", Option("columns"), " names is never doubted."),
            place=rows.source,
            choices=[[Option(*pair) for pair in choice.items()] for choice in choices],
        )


def _lacks_outcome(survey: Survey) -> bool:
    """Whether the outcome may be among the columns that would be taken as experts."""
    rows, request = survey.rows, survey.request
    if rows.roles.outcome or request.roles.outcome or request.is_beside_outcomes or rows.models is not None:
        return False
    # Records may well be decisions, whose outcomes come later in a pipe or have come earlier in the log.
    may_wait = rows.named is not None and (request.is_pipe or request.stored.outcome)
    needs_none = request.problem == "bandit" or (request.experts and not request.stored.outcome)
    return bool(survey.new and request.has_outcome and not (may_wait or needs_none))


def _lacks_time(survey: Survey) -> bool:
    """Ids can stand in for times, except in a backtest that says only when its forecasts were issued."""
    rows = survey.rows
    if rows.times is not None:
        return False
    if rows.issued is None or rows.known is not None:
        return rows.ids is None and (rows.models is not None or survey.cells.is_target_data)
    has_both = rows.outcomes is not None and (is_there(rows.outcomes) & ~np.isnan(rows.values).all(1)).any()
    return rows.ids is None or rows.named is None or bool(has_both)


def _lacks_issue(survey: Survey) -> bool:
    """Whether the forecasts cannot all have been issued at their times, as the default timing assumes."""
    rows, request = survey.rows, survey.request
    is_waived = any(as_word(name) in request.usual_names("issued") for name in request.selection.ignore)
    is_said = is_waived or any(each is not None for each in (rows.issued, rows.known, rows.folds))
    if is_said or rows.times is None or not (rows.names and request.log.settings.assumes_timing):
        return False
    has_horizons, count = any(map(is_horizon, rows.roles.subject)), survey.rounds.max() + 1
    if (
        has_horizons
        or count == len(rows)
        or rows.models is not None
        or not isinstance(rows.outcomes, np.ndarray)
    ):
        return has_horizons
    firsts = first_rows(survey.rounds, count)[survey.rounds]
    is_anew = (abs(rows.values - rows.values[firsts]) > 0).any(axis=1) & ~np.isnan(rows.outcomes)
    return survey.has_one_outcome_each(rows.outcomes, rows.times) and len(set(rows.outcomes[is_anew])) >= 5


def _listing(survey: Survey, doubts: Mapping[str, str]) -> Iterator[str]:
    """A line for each role, and for each column that is in doubt."""
    cells, request = survey.cells, survey.request
    uses = dict.fromkeys(filter(None, cells.header), "left out")
    uses |= {name: role for role, parts in cells.columns.items() for name, _ in parts if name}
    uses |= dict.fromkeys(cells.experts, "expert" if request.is_forecast else "value")
    uses |= dict.fromkeys(request.bounds(cells.header).keys() & cells.experts, "bound")
    sure = {name: use for name, use in uses.items() if name not in doubts}
    for use in dict.fromkeys(sure.values()):
        yield f"\n  {use}: {listed((name for name in sure if sure[name] == use), _MOST_LISTED)}"
    for name in list(filter(doubts.__contains__, uses))[:_MOST_LISTED]:
        yield f"\n  in doubt: column {quoted(name)} {doubts[name]}"
